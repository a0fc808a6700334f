"""How many degrees of freedom a sandwich estimate has, from the design alone.

A value that rests on few rows has a variance estimated from few residuals. The formulas match
the first two moments of that estimate to a χ² or Wishart (Satterthwaite's method).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from confsets.toolkit import Array, blocks
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.inference import DegreesOfFreedom
from confsets_delta.solver import Solution

# A variance that rests on one residual has already been enlarged for that row's leverage.
FEWEST = 2.0
# An estimate more skewed than this is past what an expansion can correct.
MOST_SKEW = 1.5


@dataclass(frozen=True, eq=False)
class Units:
    """The independent pieces of a covariance, whose shares of it are estimated.

    Attributes
    ----------
    noise : (q, r) array
        For each cell: its features times the deviation of L′, summed in squares over its rows.
    groups : (q,) int array or None
        Each cell's unit, if cells share one.
    wobble : array
        For each unit, the relative variance of its estimate, as a share of a squared normal's.
    """

    noise: Array
    groups: Array | None
    wobble: Array

    def summed(self, values: Array) -> Array:
        """(q, k) values, summed within the units."""
        if self.groups is None:
            return values
        order = np.argsort(self.groups, kind="stable")
        starts = np.flatnonzero(np.diff(self.groups[order], prepend=-1))
        return np.add.reduceat(values[order], starts)


@dataclass(frozen=True, eq=False, kw_only=True)
class Satterthwaite(DegreesOfFreedom):
    """The degrees of freedom of the values with these `sources`.

    Attributes
    ----------
    value : float
        The most that they can be, whatever the design.
    variances : (q,) array
        A model for the variance of L' in each cell.
    unrest : (q,) array
        How many times noisier its estimate is than for normal errors and a known Hessian.
    pull, unseen
        The prior's part of the variance, which counts as known.
    drawn : sequence
        For each random effect, a root of its part of the covariance, and its degrees of freedom.
    common : float
        The wobble of a factor that scales the whole variance.
    skew : float
        The skewness of one row's noise.
    """

    function: LossExpansion
    variances: Array
    unrest: Array
    pull: Array
    sources: Array
    unseen: Array
    drawn: Sequence[tuple[Array, float]] = ()
    common: float = 0.0
    skew: float = 0.0

    @classmethod
    def of(cls, function: LossExpansion, found: Solution, row_unrest: Array | None) -> Self:
        """With no values yet."""
        weights, cells = function.weights, function.cells
        variances, unrest = score_variances(function, found)
        if cells.groups is not None:
            unrest = np.ones(len(unrest))
        unrest *= curvature_noise(function, found)
        if row_unrest is not None:
            unrest *= cells.sums(weights * row_unrest) / cells.counts
        return cls(
            function=function,
            variances=variances,
            unrest=unrest,
            pull=np.empty(0),
            sources=np.empty(0),
            unseen=np.empty(0),
        )

    def mapped(self, matrix: Array) -> Self:
        drawn = [(matrix @ root, dof) for root, dof in self.drawn]
        return replace(
            self, sources=matrix @ self.sources, unseen=matrix**2 @ self.unseen, drawn=drawn
        )

    def units(self, features: Array) -> Units:
        """Given the features at the cells."""
        cells = self.function.cells
        counts = cells.counts / cells.share
        noise = features * np.sqrt(self.variances * counts)[:, None]
        if cells.groups is None:
            return Units(noise, None, self.unrest / counts)
        return Units(noise, cells.groups, np.full(cells.groups.max() + 1, self.unrest[0]))

    def within_range(self, wobble: Array | float) -> Array:
        """The degrees of freedom of a variance with this relative wobble."""
        groups = self.function.sample.groups
        count = self.function.weights.sum() - 1 if groups is None else groups.max()
        most = min(self.value, float(count))
        return np.asarray(1 / np.clip(wobble + self.common, 1 / most, 1 / min(FEWEST, most)))

    def each(self) -> Array:
        return self._moments[0]

    def skews(self) -> Array | float:
        return self._moments[1].clip(-MOST_SKEW, MOST_SKEW) if self.skew else 0.0

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        units, skews = self.units(self.function.cell_features()), np.zeros(len(self.sources))
        cells = self.function.cells
        drawn = [((root**2).sum(axis=1), dof) for root, dof in self.drawn]
        found = self.sources**2 @ self.pull + self.unseen + sum(variance for variance, _ in drawn)
        for part in blocks(len(found), len(units.noise), 2**16):
            squares = units.noise @ self.sources[part].T
            if self.skew:
                skews[part] = np.sqrt(cells.share / cells.counts) @ (squares * squares * squares)
            squares = units.summed(np.square(squares, out=squares))
            total = found[part] + squares.sum(axis=0)
            total[total <= 0] = 1
            squares /= total
            skews[part] *= self.skew / total / np.sqrt(total)
            found[part] = units.wobble @ np.square(squares, out=squares)
            found[part] += sum((variance[part] / total) ** 2 / dof for variance, dof in drawn)
        return self.within_range(found), skews

    def joint(self) -> float:
        units, k = self.units(self.function.cell_features()), len(self.sources)
        loadings = units.noise @ self.sources.T
        total = loadings.T @ loadings + (self.sources * self.pull) @ self.sources.T
        total += sum(root @ root.T for root, _ in self.drawn)
        spread, turn = np.linalg.eigh(total + np.diag(self.unseen))
        whitener = turn / np.sqrt(np.maximum(spread, 1e-12 * spread[-1] + 1e-300))
        loadings = loadings @ whitener
        traces = units.summed((loadings**2).sum(axis=1))
        squares = traces**2
        if units.groups is not None:
            members = [loadings[units.groups == g] for g in range(len(traces))]
            squares = np.array([((m.T @ m if len(m) > k else m @ m.T) ** 2).sum() for m in members])
        wobble = units.wobble @ (traces**2 + squares)
        for root, dof in self.drawn:  # one variance scales the whole of its share
            share = whitener.T @ root @ root.T @ whitener
            wobble += 2 * (share**2).sum() / dof
        return float(self.within_range(wobble / (k * (k + 1))))


def variance_shape(function: LossExpansion, found: Solution) -> Array:
    """The model's variance of L′ at each row, up to a factor: even or, with a link, L″."""
    sample = function.sample
    shape = found.second if function.loss.linked else np.broadcast_to(1.0, sample.y.shape)
    averaged = sample.response.averaged and sample.importance is not None
    return np.asarray(shape / sample.importance) if averaged else shape


def score_variances(function: LossExpansion, found: Solution) -> tuple[Array, Array]:
    """Each cell's variance of its summed L′ over its weight, and how unevenly its rows share it."""
    weights, cells, importance = function.weights, function.cells, function.sample.importance
    shape = variance_shape(function, found)
    noise = np.einsum("i,i,i", weights, found.first, found.first) / (weights @ shape + 1e-300)
    if importance is None and not function.loss.linked:
        return np.full(len(cells.counts), noise), np.ones(len(cells.counts))
    parts = weights * shape * (1 if importance is None else importance)
    sums, uneven = cells.sums(parts), np.ones(len(cells.counts))
    if importance is not None:
        uneven = (
            cells.sums(parts**2 / function.sample.frequencies) * cells.counts / (sums**2 + 1e-300)
        )
    return noise * sums / cells.counts, uneven


def curvature_noise(function: LossExpansion, found: Solution) -> float:
    """max(1, 2 var(L″) / mean(L″)²): unless the loss is a likelihood, the response moves H."""
    if function.loss.exponential_family:
        return 1.0
    weights, second = function.weights, found.second
    ratio = weights @ second**2 * weights.sum() / (weights @ second + 1e-300) ** 2
    return max(1.0, 2 * float(ratio - 1))
