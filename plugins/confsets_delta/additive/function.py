"""The fitted function of a sum of terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from confsets.limits import enforce
from confsets.toolkit import Array
from confsets_delta.design.cells import Cells
from confsets_delta.fitted.evaluator import STEP_SHARE, Evaluator
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.fitted.function import values_of
from confsets_delta.linalg import RANK_TOLERANCE, cholesky_solve
from confsets_delta.solver import penalised_cholesky
from confsets_delta.terms.blocks import Smooth
from confsets_delta.terms.rows import DIFFERENCE, TermRows

# The rows that represent the sample in the degrees of freedom, without and with clusters. A choice
# of speed or memory.
REPRESENTATIVES = 600
CLUSTERED_REPRESENTATIVES = 3000
# A warp counts as a bandwidth of this many times its length scale. A judgement.
WARP_BANDWIDTH = 3
# The ridge on the RKHS norm that picks the least-norm interpolant. A numerical tolerance.
INTERPOLATION_RIDGE = 1e-9


@dataclass(frozen=True, eq=False)
class Additive(LossExpansion):
    """f = Σ over the blocks. Its RKHS is that of the penalised ones' kernels, summed.

    `cached_cell_features` are kept if they are few enough. `prior` is τ², and `pseudo_events` is as
    in `Scale`.
    """

    rows: TermRows
    cached_cell_features: Array | None
    prior: float
    pseudo_events: float

    def cell_features(self) -> Array:
        return (
            super().cell_features()
            if self.cached_cell_features is None
            else self.cached_cell_features
        )

    def bandwidths(self) -> Array:
        """Each input's narrowest bandwidth, or inf if no kernel reads it."""
        widths = np.full(self.box.shape[1], np.inf)
        for block in self._smooths():
            for j, width in zip(block.coordinates.columns, block.bandwidths, strict=True):
                if self.rows.design.sources[j] == (j,):
                    widths[j] = min(widths[j], width)
        return widths

    def _smooths(self) -> list[Smooth]:
        return [block for block in self.rows.blocks if isinstance(block, Smooth)]

    def steps(self, X: Array) -> Array:
        span = np.ptp(self.box, axis=0)
        sizes = np.minimum(np.where(span > 0, span, 1), self.bandwidths()) * np.ones(X.shape)
        for block in self._smooths():
            for j, warp in block.coordinates.warps.items():
                if j < len(span):
                    width = WARP_BANDWIDTH * warp.length_scale(X[:, j])
                    sizes[:, j] = width if warp.fence else np.minimum(sizes[:, j], width)
        # A derived column, such as a logarithm, may bend ever faster towards zero.
        for j in self.rows.design.transformed:
            if self.box[0, j] > 0:
                sizes[:, j] = np.minimum(sizes[:, j], np.maximum(X[:, j], self.box[0, j]))
        return np.asarray(STEP_SHARE * sizes)

    def _clipped_to_data(self, X: Array) -> Array:
        """Points that a difference has taken just past the data, moved back for derived columns."""
        columns = self.rows.design.transformed
        if not columns:
            return X
        X = X.copy()
        inside = X.clip(*self.box)[:, columns]
        near = np.abs(inside - X[:, columns]) < 2 * STEP_SHARE * np.ptp(self.box, axis=0)[columns]
        X[:, columns] = np.where(near, inside, X[:, columns])
        return X

    def feature_slopes(self, X: Array) -> Array:
        enforce("values times features in one set", X.size * len(self.coef), "Ask in batches.")
        for block in self._smooths():
            if not block.kernel.differentiable:
                block.kernel.slopes(
                    block.factor.pivots, block.factor.pivots
                )  # raises the kernel's error
        slopes = np.zeros((*X.shape, len(self.coef)))
        steps = DIFFERENCE * self.steps(X)
        seen = (self.box[0] <= X) & (self.box[1] >= X)
        for j in set(range(X.shape[1])) - set(self.rows.design.levels):
            step = steps * np.eye(X.shape[1])[j]
            after, before = (
                np.where(seen, self._clipped_to_data(x), x) for x in (X + step, X - step)
            )
            ends = [self.rows.expanded(list(x.T)) for x in (before, after)]
            rise = np.hstack([block.rise(*ends) for block in self.rows.blocks])
            slopes[:, j] = rise / (after - before)[:, [j]]
        return slopes

    def _extrapolation_gap(self, X: Array) -> Array:
        """The fit without its limits less the fit with them, in units of τ."""
        if not any(limit.passed(X[:, j]) for j, limit in self.rows.limits):
            return np.zeros(len(X))
        gaps = (self.rows.with_limits(()).features(X) - self.rows.features(X)) @ self.coef
        return np.asarray(gaps / np.sqrt(self.prior))

    def unseen(self, A: Array, B: Array) -> Array:
        r"""The prior covariance that the features do not span, over τ².

        .. math::

            U(x, x') = \sum_j \frac{C_j}{P_j} \bigl\{k_j(x, x') - \varphi_j(x)^\top
            \varphi_j(x')\bigr\} + \frac{d(x)\, d(x')}{\tau^2}

        j runs over the penalised blocks. d is what the automatic model gives up by levelling off
        beyond the data.
        """
        rows = self.rows
        total = np.outer(self._extrapolation_gap(A), self._extrapolation_gap(B))
        left = rows.design.expand(list(self._clipped_to_data(A).T))
        right = left if B is A else rows.design.expand(list(self._clipped_to_data(B).T))
        for block, span in zip(rows.blocks, rows.spans, strict=True):
            if block.penalised:
                total += block.unseen(left, right) * rows.prior_variance(span)
        return total

    def unseen_variances(self, X: Array, features: Array) -> Array:
        rows = self.rows
        total = self._extrapolation_gap(X) ** 2
        if total.any():
            features = rows.with_limits(()).features(X)
        Z = rows.design.expand(list(X.T))
        for block, span in zip(rows.blocks, rows.spans, strict=True):
            if block.penalised:
                total += block.unseen_variances(Z, features[:, span]) * rows.prior_variance(span)
        return total

    def without_intercept(self, features: Array) -> Array:
        """A wide kernel holds much of any constant, so the intercept is the mean over the rows."""
        shares = self.weights / self.weights.sum()
        return (
            features - self.rows.without_cache().project(shares)
            if self.rows.intercept
            else features
        )

    def rkhs_weights(self) -> Array:
        blocks = self.rows.blocks
        penalised = np.repeat([block.penalised for block in blocks], [b.count for b in blocks])
        return np.asarray(self.rows.penalty * penalised)

    def rkhs_members(self, functions: Sequence[Callable[[Array], Any]]) -> Array:
        """The least norm that reproduces each function at the rows."""
        rows = self.rows.without_cache()
        gram = rows.gram(self.weights)
        ridges = np.maximum(
            INTERPOLATION_RIDGE * self.rkhs_weights(), RANK_TOLERANCE * gram.diagonal()
        )
        rhs = rows.project(values_of(functions, self.sample.X) * self.weights)
        return cholesky_solve(penalised_cholesky(gram, ridges, 1.0), rhs.T).T

    def evaluator(self) -> Evaluator:
        evaluator = super().evaluator()
        scale = evaluator.value_scale and replace(
            evaluator.value_scale, pseudo_events=self.pseudo_events
        )
        return replace(evaluator, rows=self.rows.without_cache(), seen=self.box, value_scale=scale)


def representatives(
    X: Array, weights: Array, leverages: Array, groups: Array | None
) -> tuple[Cells, Array]:
    """Cells of rows with like leverage, each with one of its rows, and those rows' positions.

    A row of high leverage, as in a rare level, is a cell by itself.
    """
    most = REPRESENTATIVES if groups is None else CLUSTERED_REPRESENTATIVES
    place = chosen = np.arange(len(X))
    if len(X) > most:
        # Rounded, leverages that are equal in theory sort alike however they were summed.
        order = np.argsort(leverages.astype(np.float32))
        mass = np.cumsum((weights * (leverages + leverages.mean()))[order])
        cell = np.floor(mass * (most / mass[-1]))
        starts = np.flatnonzero(np.diff(cell, prepend=-1))
        sizes = np.diff(starts, append=len(X))
        chosen = order[starts + sizes // 2]
        place = np.empty(len(X), dtype=np.intp)
        place[order] = np.repeat(np.arange(len(starts)), sizes)
    clusters = None if groups is None else np.unique(groups[chosen], return_inverse=True)[1]
    return Cells(X[chosen], np.bincount(place, weights), place, clusters, True, 1.0), chosen
