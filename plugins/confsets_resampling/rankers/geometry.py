"""What the rankers take from the inputs alone."""

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array
from confsets_kernels.factor import Factor

MOST_CANDIDATE_PIVOTS = 3000


def varying(X: Array) -> Array:
    """Which columns are not constant."""
    return np.asarray(np.ptp(X, axis=0) > 0)


def spread(X: Array) -> Array:
    """Each column's standard deviation, or 1 if it is constant."""
    return np.where(varying(X), X.std(axis=0), 1.0)


def orthonormal(columns: Array) -> tuple[Array, Array]:
    """Orthonormal columns with the same span, and the map to them: `columns @ basis`."""
    sizes = np.linalg.norm(columns, axis=0)
    sizes[sizes == 0] = 1
    _, lengths, turn = np.linalg.svd(columns / sizes, full_matrices=False)
    kept = lengths > 1e-11 * lengths[0]
    basis = turn[kept].T / sizes[:, None] / lengths[kept]
    # Equal rows must stay equal to the last bit, which BLAS does not promise.
    return np.einsum("nk,kr->nr", columns, basis), basis


def factor_on(kernel: Kernel, X: Array, tolerance: float, max_rank: int) -> Factor:
    """The kernel's factor, with pivots from evenly spaced rows if there are very many."""
    factor: Factor = kernel.factor(X[:: 1 + len(X) // MOST_CANDIDATE_PIVOTS], tolerance, max_rank)
    return factor


def described(X: Array, count: int) -> slice:
    """The columns that `count` values of the user's describe: they may omit the intercept."""
    return slice(1, None) if count == X.shape[1] - 1 and not varying(X)[0] else slice(None)
