"""Low-rank features of a kernel, by pivoted Cholesky."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from confsets.errors import PluginError
from confsets.toolkit import Array

KernelMatrix = Callable[[Array, Array], Array]

BLOCK = 400


@dataclass(frozen=True, eq=False)
class Factor:
    """Features φ(x) = L⁻¹ k(pivots, x), so that k(a, b) ≈ φ(a)·φ(b).

    Attributes
    ----------
    pivots : (r, d) array
        The inputs whose kernel functions the features span.
    root : (r, r) array
        L, the Cholesky factor of the kernel on the pivots.
    left_out : float
        The largest share of k(x, x) that the features miss on the inputs they were built from.

    Examples
    --------
    >>> X = np.linspace(0, 1, 500)[:, None]
    >>> cs.kernel("linear", bandwidth=1).factor(X).features(X).shape
    (500, 1)
    """

    kernel: KernelMatrix
    pivots: Array
    root: Array
    left_out: float

    @property
    def rank(self) -> int:
        return len(self.pivots)

    def features(self, X: Array) -> Array:
        """φ at each row, shape (n, r)."""
        return self.whiten(self.kernel(X, self.pivots))

    def whiten(self, values: Array) -> Array:
        """Carry (n, r) linear functionals of the pivots' kernel functions over to the features."""
        return _solve(self.root, values)

    def expand(self, coef: Array) -> Array:
        """Carry (..., r) weights on the features over to the pivots' kernel functions."""
        return _solve(self.root, np.atleast_2d(coef), transposed=True).reshape(coef.shape)


def _solve(root: Array, rows: Array, transposed: bool = False) -> Array:
    from scipy.linalg.blas import dtrsm

    return np.asarray(dtrsm(1.0, root, rows.T, lower=True, trans_a=transposed).T)


def pivoted_factor(
    kernel: KernelMatrix, X: Array, diagonal: Array, tolerance: float, max_rank: int
) -> Factor:
    """Factor in rounds: LAPACK picks pivots among a block of rows, then all rows are updated."""
    from scipy.linalg.lapack import dpstrf

    if not np.isfinite(diagonal).all():
        raise PluginError("The kernel overflows on these inputs. Use a larger bandwidth.")
    scale = float(np.abs(diagonal).max())
    if scale == 0:  # a linear kernel on inputs that are all zero
        return Factor(kernel, X[:1], np.ones((1, 1), order="F"), 0.0)
    floor = tolerance * scale
    missed = diagonal.copy()
    features = np.empty((len(X), 0))
    chosen = np.empty(0, dtype=int)
    while (room := min(max_rank, len(X)) - len(chosen)) and missed.max() > floor:
        rows = np.flatnonzero(missed > floor)
        stop = floor
        if len(rows) > BLOCK:
            # A pivot far smaller than what another row still misses would magnify rounding.
            stop = max(floor, 1e-3 * missed.max())
            rows = rows[missed[rows] > stop]
            rows = rows[np.argsort(-missed[rows], kind="stable")]
            rows = rows[np.unique((np.linspace(0, 1, BLOCK) ** 2 * (len(rows) - 1)).astype(int))]
        block = kernel(X[rows], X[rows])
        if len(chosen):
            block -= features[rows] @ features[rows].T
        root, order, found, _ = dpstrf(block.T, tol=stop, lower=True)
        found = min(found, room)
        if not found:
            break
        rows = rows[order[:found] - 1]
        columns = kernel(X, X[rows])
        if len(chosen):
            columns -= features @ features[rows].T
        columns = _solve(root[:found, :found], columns)
        missed -= np.einsum("ij,ij->i", columns, columns)
        missed[rows] = 0
        features, chosen = np.hstack([features, columns]), np.concatenate([chosen, rows])
    if not missed.min() >= -1e-6 * scale or not len(chosen):
        raise PluginError(
            f"The kernel {type(kernel).__name__} is not positive definite on these inputs, so it "
            "defines no fit. confsets.testing.check_kernel tests a kernel for this."
        )
    root = np.asfortranarray(np.tril(features[chosen]))
    return Factor(kernel, X[chosen], root, max(float(missed.max()), 0.0) / scale)
