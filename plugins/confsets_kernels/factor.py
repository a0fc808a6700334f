"""Low-rank features of a kernel, by pivoted Cholesky."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
lazy from scipy.linalg.lapack import dpstrf, dtrtri

from confsets.errors import PluginError
from confsets.toolkit import Array, blocks

KernelMatrix = Callable[[Array, Array], Array]

# The most rows among which one round picks its pivots, and the rows of a triangle that one matrix
# product takes. Both are judgements about speed.
MAX_CANDIDATES = 400
PANEL_ROWS = 256
# Numerical tolerance: the least share of a kernel that a factor can leave out, given rounding.
FULL_ACCURACY = 1e-13
# Numerical tolerance: a pivot below this share of the largest residual would magnify rounding.
MIN_PIVOT_RATIO = 1e-3
# Numerical tolerance: evenly spaced inputs tie for the next pivot. Rows are scaled by up to this
# much more than 1, or rounding would pick the winner.
TIE_BREAK = 1e-3
# Numerical tolerance: a residual further below 0, relative to the diagonal, is not rounding.
INDEFINITE_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Factor:
    r"""Low-rank (Nyström) features of a kernel, which `Kernel.factor` builds.

    .. math:: \varphi(x) = L^{-1} k(Z, x), \qquad L L^\top = k(Z, Z)

    The pivots Z are chosen among the inputs by pivoted Cholesky, so that
    :math:`k(a, b) \approx \varphi(a)^\top \varphi(b)`, with equality if a or b is a pivot.

    Attributes
    ----------
    kernel : callable
        The kernel k, from (n, d) and (q, d) inputs to their (n, q) values.
    pivots : (r, d) array
        Z, the inputs whose kernel functions the features span.
    whitener : (r, r) array
        L⁻¹, the inverse of the lower Cholesky factor of the kernel on the pivots.
    left_out : float
        The mean of k(x, x) - φ(x)·φ(x) over the inputs that the features were built from.

    Examples
    --------
    A few features stand for a Gaussian kernel's matrix of 500 by 500.

    >>> import numpy as np
    >>> import confsets as cs
    >>> X = np.linspace(0, 1, 500)[:, None]
    >>> kernel = cs.kernel("gaussian", bandwidth=1)
    >>> features = kernel.factor(X, tolerance=1e-8).features(X)
    >>> features.shape
    (500, 6)
    >>> np.allclose(features @ features.T, kernel(X, X))
    True
    """

    kernel: KernelMatrix
    pivots: Array
    whitener: Array
    left_out: float

    @staticmethod
    def of(
        kernel: KernelMatrix, X: Array, diagonal: Array, tolerance: float, max_rank: int
    ) -> Factor:
        """The factor of `kernel` on `X`, given its `diagonal` there. See `Kernel.factor`."""
        return _pivoted_cholesky(kernel, X, diagonal, tolerance, max_rank)

    @property
    def rank(self) -> int:
        """r, the number of features."""
        return len(self.pivots)

    def features(self, X: Array) -> Array:
        """φ at each row of `X`, shape (n, r)."""
        return self.whiten(self.kernel(X, self.pivots))

    def missed(self, A: Array, B: Array) -> Array:
        """The residual kernel k(a, b) - φ(a)·φ(b), for each row a of `A` and b of `B`."""
        left = self.features(A)
        right = left if B is A else self.features(B)
        return np.asarray(self.kernel(A, B) - left @ right.T)

    def whiten(self, values: Array) -> Array:
        """L⁻¹v for each row v of `values`: a linear functional of k(Z, ·) as one of φ."""
        return times_lower(values, self.whitener)

    def expand(self, coef: Array) -> Array:
        """L⁻ᵀβ for each row β of `coef`: the weights on k(Z, ·) that give φ·β."""
        return np.asarray(coef @ self.whitener)


def times_lower(rows: Array, lower: Array) -> Array:
    """rows @ lower.T for a lower triangle, in panels that skip most of its zeros."""
    result = np.empty((*rows.shape[:-1], len(lower)))
    for panel in blocks(len(lower), 1, PANEL_ROWS):
        np.matmul(rows[..., : panel.stop], lower[panel, : panel.stop].T, out=result[..., panel])
    return result


def _triangular_inverse(chol: Array) -> Array:
    """Invert a lower triangle. Pivoting grades its columns, so this is as accurate as solving."""
    return np.asarray(dtrtri(np.tril(chol), lower=True)[0])


def _pivoted_cholesky(
    kernel: KernelMatrix, X: Array, diagonal: Array, tolerance: float, max_rank: int
) -> Factor:
    r"""Add pivots in rounds, until there are `max_rank` or every row has

    .. math:: k(x, x) - \lVert \varphi(x) \rVert^2 \le \text{tolerance} \cdot \max_i k(x_i, x_i)

    The left side is `residual`. In a round, LAPACK picks pivots among some candidate rows, and
    then the features of all rows are extended.
    """
    if not np.isfinite(diagonal).all():
        raise PluginError("The kernel overflows on these inputs. Use a larger bandwidth.")
    scale = float(np.abs(diagonal).max())
    if scale == 0:  # a linear kernel on inputs that are all zero
        return Factor(kernel, X[:1], np.ones((1, 1)), 0.0)
    threshold = tolerance * scale
    residual = diagonal.copy()
    max_rank = min(max_rank, len(X))
    features = np.empty((len(X), max_rank), order="F")
    pivots = np.empty(0, dtype=int)
    while len(pivots) < max_rank and residual.max() > threshold:
        rank = len(pivots)
        earlier = features[:, :rank]
        rows, min_pivot = _candidates(residual, threshold)
        schur_complement = kernel(X[rows], X[rows])
        if rank:
            schur_complement -= earlier[rows] @ earlier[rows].T
        chol, rows = _factor_block(schur_complement, rows, min_pivot, max_rank - rank)
        n_new = chol.shape[1]
        if not n_new:
            break
        new_pivots = rows[:n_new]
        columns = features[:, rank : rank + n_new]
        if len(rows) == len(X):  # LAPACK has seen every row
            columns[rows] = np.tril(chol)
        else:
            values = kernel(X, X[new_pivots])
            values -= earlier @ earlier[new_pivots].T
            columns[:] = values @ _triangular_inverse(chol[:n_new]).T
        residual -= np.einsum("ij,ij->i", columns, columns)
        residual[new_pivots] = 0
        pivots = np.concatenate([pivots, new_pivots])
    definite = residual.min() >= -INDEFINITE_TOLERANCE * scale  # False for NaN too
    if not definite or not len(pivots):
        raise PluginError(
            f"The kernel {type(kernel).__name__} is not positive definite on these inputs, so it "
            "defines no fit. confsets.testing.check_kernel tests a kernel for this."
        )
    whitener = _triangular_inverse(features[pivots, : len(pivots)])
    return Factor(kernel, X[pivots], whitener, max(float(residual.mean()), 0.0))


def _candidates(residual: Array, threshold: float) -> tuple[Array, float]:
    """The rows among which a round picks its pivots, and the smallest pivot that it may take."""
    rows = np.flatnonzero(residual > threshold)
    if len(rows) <= MAX_CANDIDATES:
        return rows, threshold
    min_pivot = max(threshold, MIN_PIVOT_RATIO * residual.max())
    rows = rows[residual[rows] > min_pivot]
    rows = rows[np.argsort(-residual[rows], kind="stable")]
    # Squaring takes more of the rows with the largest residuals.
    positions = np.linspace(0, 1, MAX_CANDIDATES) ** 2 * (len(rows) - 1)
    return rows[np.unique(positions.astype(int))], min_pivot


def _factor_block(
    block: Array, rows: Array, min_pivot: float, max_rank: int
) -> tuple[Array, Array]:
    """The pivoted Cholesky factor of `block`, which is overwritten, and `rows` in its order.

    The factor has a column for each pivot. Only its lower triangle has meaning.
    """
    # The fractional parts of the multiples of √2 are distinct, and evenly spread.
    scaling = 1 + TIE_BREAK * (rows * np.sqrt(2) % 1)
    block *= scaling
    block *= scaling[:, None]
    chol, order, rank, _ = dpstrf(block.T, tol=min_pivot, lower=True, overwrite_a=True)
    order = order - 1  # LAPACK counts from 1
    return chol[:, : min(rank, max_rank)] / scaling[order, None], rows[order]
