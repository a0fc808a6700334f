"""The built-in kernels."""

from confsets.core.hookspecs import hookimpl
from confsets.core.kernel import Kernel
from confsets_kernels.dot_product import Exponential, Linear, Polynomial
from confsets_kernels.stationary import Gaussian, Laplacian, Matern32, Matern52


@hookimpl
def confsets_kernels() -> dict[str, type[Kernel]]:
    return {
        "gaussian": Gaussian,
        "laplacian": Laplacian,
        "matern32": Matern32,
        "matern52": Matern52,
        "linear": Linear,
        "polynomial": Polynomial,
        "exponential": Exponential,
    }
