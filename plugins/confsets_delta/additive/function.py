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
from confsets_delta.linalg import solve_with
from confsets_delta.solver import penalised_root
from confsets_delta.terms.blocks import Smooth
from confsets_delta.terms.rows import DIFFERENCE, TermRows

# The rows that stand in for the sample when degrees of freedom are worked out.
STAND_INS, CLUSTERED_STAND_INS = 600, 3000


@dataclass(frozen=True, eq=False)
class Additive(LossExpansion):
    """f = Σ over the blocks. Its RKHS is that of the penalised ones' kernels, summed.

    `stand_ins` are the features at the cells, if they are few enough to keep. `prior` is τ², and
    `pseudo_events` is as in `Scale`.
    """

    rows: TermRows
    stand_ins: Array | None
    prior: float
    pseudo_events: float

    def cell_features(self) -> Array:
        return super().cell_features() if self.stand_ins is None else self.stand_ins

    def bandwidths(self) -> Array:
        """Each input's narrowest bandwidth, or inf if no kernel reads it."""
        found, sources = np.full(self.box.shape[1], np.inf), self.rows.design.sources
        for block in self.rows.blocks:
            if isinstance(block, Smooth):
                for j, width in zip(block.coordinates.columns, block.bandwidths, strict=True):
                    if sources[j] == (j,):
                        found[j] = min(found[j], width)
        return found

    def steps(self, X: Array) -> Array:
        span = np.ptp(self.box, axis=0)
        sizes = np.minimum(np.where(span > 0, span, 1), self.bandwidths()) * np.ones(X.shape)
        for block in self.rows.blocks:
            for j, warp in block.coordinates.warps.items() if isinstance(block, Smooth) else []:
                if j < len(span):
                    sizes[:, j] = (
                        3 * warp.reach(X[:, j])
                        if warp.fence
                        else np.minimum(sizes[:, j], 3 * warp.reach(X[:, j]))
                    )
        # A derived column, such as a logarithm, may bend ever faster towards zero.
        for j in self.rows.design.transformed:
            if self.box[0, j] > 0:
                sizes[:, j] = np.minimum(sizes[:, j], np.maximum(X[:, j], self.box[0, j]))
        return np.asarray(STEP_SHARE * sizes)

    def _kept_inside(self, X: Array) -> Array:
        """Points that a difference has taken just past the data, moved back for derived columns."""
        if not (columns := self.rows.design.transformed):
            return X
        X, inside = X.copy(), X.clip(*self.box)[:, columns]
        near = np.abs(inside - X[:, columns]) < 2 * STEP_SHARE * np.ptp(self.box, axis=0)[columns]
        X[:, columns] = np.where(near, inside, X[:, columns])
        return X

    def feature_slopes(self, X: Array) -> Array:
        enforce("values times features in one set", X.size * len(self.coef), "Ask in batches.")
        for block in self.rows.blocks:
            if isinstance(block, Smooth) and not block.kernel.differentiable:
                block.kernel.slopes(block.factor.pivots, block.factor.pivots)  # which refuses
        slopes, steps = np.zeros((*X.shape, len(self.coef))), DIFFERENCE * self.steps(X)
        seen = (self.box[0] <= X) & (self.box[1] >= X)
        for j in set(range(X.shape[1])) - set(self.rows.design.levels):
            step = steps * np.eye(X.shape[1])[j]
            after, before = (np.where(seen, self._kept_inside(x), x) for x in (X + step, X - step))
            ends = [self.rows.expanded(list(x.T)) for x in (before, after)]
            rise = np.hstack([block.rise(*ends) for block in self.rows.blocks])
            slopes[:, j] = rise / (after - before)[:, [j]]
        return slopes

    def _forgone(self, X: Array) -> Array:
        """How far the fit would have gone on, had it not levelled off, in units of τ."""
        if not any(horizon.passed(X[:, j]) for j, horizon in self.rows.horizons):
            return np.zeros(len(X))
        gaps = (self.rows.levelled(()).features(X) - self.rows.features(X)) @ self.coef
        return np.asarray(gaps / np.sqrt(self.prior))

    def unseen(self, A: Array, B: Array) -> Array:
        rows, total = self.rows, np.outer(self._forgone(A), self._forgone(B))
        left = rows.design.expand(list(self._kept_inside(A).T))
        right = left if B is A else rows.design.expand(list(self._kept_inside(B).T))
        for block, span in zip(rows.blocks, rows.spans, strict=True):
            if block.penalised:
                total += block.unseen(left, right) * rows.prior_variance(span)
        return total

    def unseen_variances(self, X: Array, features: Array) -> Array:
        rows, total = self.rows, self._forgone(X) ** 2
        if total.any():
            features = rows.levelled(()).features(X)
        Z = rows.design.expand(list(X.T))
        for block, span in zip(rows.blocks, rows.spans, strict=True):
            if block.penalised:
                total += block.unseen_variances(Z, features[:, span]) * rows.prior_variance(span)
        return total

    def without_intercept(self, features: Array) -> Array:
        """A wide kernel holds much of any constant, so the intercept is the mean over the rows."""
        shares = self.weights / self.weights.sum()
        return features - self.rows.forget().project(shares) if self.rows.intercept else features

    def rkhs_weights(self) -> Array:
        blocks = self.rows.blocks
        penalised = np.repeat([block.penalised for block in blocks], [b.count for b in blocks])
        return np.asarray(self.rows.penalty * penalised)

    def rkhs_members(self, functions: Sequence[Callable[[Array], Any]]) -> Array:
        """The least norm that reproduces each function at the rows."""
        rows = self.rows.forget()
        gram = rows.gram(self.weights)
        ridges = np.maximum(1e-9 * self.rkhs_weights(), 1e-12 * gram.diagonal())
        pulls = rows.project(values_of(functions, self.sample.X) * self.weights)
        return solve_with(penalised_root(gram, ridges, 1.0), pulls.T).T

    def evaluator(self) -> Evaluator:
        found = super().evaluator()
        scale = found.value_scale and replace(found.value_scale, pseudo_events=self.pseudo_events)
        return replace(found, rows=self.rows.forget(), seen=self.box, value_scale=scale)


def stand_ins(
    X: Array, weights: Array, leverages: Array, groups: Array | None
) -> tuple[Cells, Array]:
    """Cells of rows with like leverage, each with one of its rows, and those rows' positions.

    A row of high leverage, as in a rare level, is a cell by itself.
    """
    most = STAND_INS if groups is None else CLUSTERED_STAND_INS
    place = chosen = np.arange(len(X))
    if len(X) > most:
        # Rounded, leverages that are equal in theory sort alike however they were summed.
        order = np.argsort(leverages.astype(np.float32))
        mass = np.cumsum((weights * (leverages + leverages.mean()))[order])
        cell = np.floor(mass * (most / mass[-1]))
        starts = np.flatnonzero(np.diff(cell, prepend=-1))
        sizes = np.diff(starts, append=len(X))
        chosen, place = order[starts + sizes // 2], np.empty(len(X), dtype=np.intp)
        place[order] = np.repeat(np.arange(len(starts)), sizes)
    clusters = None if groups is None else np.unique(groups[chosen], return_inverse=True)[1]
    return Cells(X[chosen], np.bincount(place, weights), place, clusters, True, 1.0), chosen
