"""The built-in kernels."""

import confsets as cs
from confsets_kernels.dot_product import Exponential, Linear, Polynomial
from confsets_kernels.stationary import Gaussian, Laplacian, Matern32, Matern52


@cs.hookimpl
def confsets_kernels() -> dict[str, type[cs.Kernel]]:
    return {
        "gaussian": Gaussian,
        "laplacian": Laplacian,
        "matern32": Matern32,
        "matern52": Matern52,
        "linear": Linear,
        "polynomial": Polynomial,
        "exponential": Exponential,
    }
