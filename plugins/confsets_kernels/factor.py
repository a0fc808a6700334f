"""Low-rank features of a kernel, by pivoted Cholesky."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
lazy from scipy.linalg.lapack import dpstrf, dtrtri

from confsets.errors import PluginError
from confsets.toolkit import Array, blocks

KernelMatrix = Callable[[Array, Array], Array]

BLOCK = 400
# The least share of a kernel that a factor can leave out, given rounding.
FULL_ACCURACY = 1e-13


@dataclass(frozen=True, eq=False)
class Factor:
    """Features φ(x) = L⁻¹ k(pivots, x), so that k(a, b) ≈ φ(a)·φ(b).

    Attributes
    ----------
    pivots : (r, d) array
        The inputs whose kernel functions the features span.
    whitener : (r, r) array
        L⁻¹, where L is the Cholesky factor of the kernel on the pivots.
    left_out : float
        The mean of what the features miss of k(x, x), on the inputs that they were built from.

    Examples
    --------
    >>> X = np.linspace(0, 1, 500)[:, None]
    >>> cs.kernel("linear", bandwidth=1).factor(X).features(X).shape
    (500, 1)
    """

    kernel: KernelMatrix
    pivots: Array
    whitener: Array
    left_out: float

    @staticmethod
    def of(
        kernel: KernelMatrix, X: Array, diagonal: Array, tolerance: float, max_rank: int
    ) -> Factor:
        """The factor on X; see `Kernel.factor`."""
        return _pivoted_cholesky(kernel, X, diagonal, tolerance, max_rank)

    @property
    def rank(self) -> int:
        return len(self.pivots)

    def features(self, X: Array) -> Array:
        """φ at each row, shape (n, r)."""
        return self.whiten(self.kernel(X, self.pivots))

    def missed(self, A: Array, B: Array) -> Array:
        """k(a, b) - φ(a)·φ(b): the part of the kernel that the features do not span."""
        left = self.features(A)
        return np.asarray(self.kernel(A, B) - left @ (left if B is A else self.features(B)).T)

    def whiten(self, values: Array) -> Array:
        """Carry (n, r) linear functionals of the pivots' kernel functions over to the features."""
        return times_lower(values, self.whitener)

    def expand(self, coef: Array) -> Array:
        """Carry (..., r) weights on the features over to the pivots' kernel functions."""
        return np.asarray(coef @ self.whitener)


def times_lower(rows: Array, lower: Array) -> Array:
    """rows @ lower.T for a lower triangle, in panels that skip most of its zeros."""
    result = np.empty((*rows.shape[:-1], len(lower)))
    for panel in blocks(len(lower), 1, 256):
        np.matmul(rows[..., : panel.stop], lower[panel, : panel.stop].T, out=result[..., panel])
    return result


def _inverse(root: Array) -> Array:
    """Of a lower triangle. Pivoting grades its columns, so this is as accurate as solving."""
    return np.asarray(dtrtri(np.tril(root), lower=True)[0])


def _pivoted_cholesky(
    kernel: KernelMatrix, X: Array, diagonal: Array, tolerance: float, max_rank: int
) -> Factor:
    """Factor in rounds: LAPACK picks pivots among a block of rows, then all rows are updated."""
    if not np.isfinite(diagonal).all():
        raise PluginError("The kernel overflows on these inputs. Use a larger bandwidth.")
    scale = float(np.abs(diagonal).max())
    if scale == 0:  # a linear kernel on inputs that are all zero
        return Factor(kernel, X[:1], np.ones((1, 1)), 0.0)
    floor = tolerance * scale
    missed = diagonal.copy()
    most = min(max_rank, len(X))
    features = np.empty((len(X), most), order="F")
    chosen = np.empty(0, dtype=int)
    while (room := most - len(chosen)) and missed.max() > floor:
        rows = np.flatnonzero(missed > floor)
        stop = floor
        if len(rows) > BLOCK:
            # A pivot far smaller than what another row still misses would magnify rounding.
            stop = max(floor, 1e-3 * missed.max())
            rows = rows[missed[rows] > stop]
            rows = rows[np.argsort(-missed[rows], kind="stable")]
            rows = rows[np.unique((np.linspace(0, 1, BLOCK) ** 2 * (len(rows) - 1)).astype(int))]
        known = features[:, : len(chosen)]
        block = kernel(X[rows], X[rows])
        if len(chosen):
            block -= known[rows] @ known[rows].T
        # Evenly spaced inputs tie for the next pivot. Tilt them, or rounding would pick the winner.
        tilt = 1 + 1e-3 * (rows * np.sqrt(2) % 1)
        block *= tilt
        block *= tilt[:, None]
        root, order, found, _ = dpstrf(block.T, tol=stop, lower=True, overwrite_a=True)
        found, rows = min(found, room), rows[order - 1]
        root = root[:, :found] / tilt[order - 1, None]
        if not found:
            break
        columns = features[:, len(chosen) : len(chosen) + found]
        if len(rows) == len(X):  # LAPACK has seen every row
            columns[rows] = np.tril(root)
        else:
            values = kernel(X, X[rows[:found]])
            values -= known @ known[rows[:found]].T
            columns[:] = values @ _inverse(root[:found]).T
        missed -= np.einsum("ij,ij->i", columns, columns)
        missed[rows[:found]] = 0
        chosen = np.concatenate([chosen, rows[:found]])
    if not missed.min() >= -1e-6 * scale or not len(chosen):
        raise PluginError(
            f"The kernel {type(kernel).__name__} is not positive definite on these inputs, so it "
            "defines no fit. confsets.testing.check_kernel tests a kernel for this."
        )
    whitener = _inverse(features[chosen, : len(chosen)])
    return Factor(kernel, X[chosen], whitener, max(float(missed.mean()), 0.0))
