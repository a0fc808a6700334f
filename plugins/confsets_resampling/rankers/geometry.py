"""What the rankers compute from the inputs alone."""

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array
from confsets_kernels.factor import Factor
from confsets_resampling.tolerances import SINGULAR_VALUE_FLOOR

# Judgement, to save time: a kernel's pivots are chosen among at most this many rows.
MAX_PIVOT_CANDIDATES = 3000


def nonconstant(X: Array) -> Array:
    """Which columns are not constant."""
    return np.asarray(np.ptp(X, axis=0) > 0)


def column_scales(X: Array) -> Array:
    """Each column's standard deviation, or 1 if it is constant."""
    return np.where(nonconstant(X), X.std(axis=0), 1.0)


def orthonormal(columns: Array) -> tuple[Array, Array]:
    """Orthonormal columns with the same span, and the B that gives them as `columns @ B`."""
    scales = np.linalg.norm(columns, axis=0)
    scales[scales == 0] = 1
    _, singular_values, right = np.linalg.svd(columns / scales, full_matrices=False)
    kept = singular_values > SINGULAR_VALUE_FLOOR * singular_values[0]
    basis = right[kept].T / scales[:, None] / singular_values[kept]
    # Equal rows must stay equal to the last bit, which BLAS does not promise.
    return np.einsum("nk,kr->nr", columns, basis), basis


def kernel_factor(kernel: Kernel, X: Array, tolerance: float, max_rank: int) -> Factor:
    """The kernel's low-rank factor, with pivots from evenly spaced rows if there are very many."""
    stride = 1 + len(X) // MAX_PIVOT_CANDIDATES
    factor: Factor = kernel.factor(X[::stride], tolerance, max_rank)
    return factor


def user_columns(X: Array, count: int) -> slice:
    """The columns of X that `count` values from the user refer to: they may omit the intercept."""
    omits_intercept = count == X.shape[1] - 1 and not nonconstant(X)[0]
    return slice(1, None) if omits_intercept else slice(None)
