"""How many degrees of freedom a sandwich estimate has, from the design alone.

A value that rests on few rows has a variance estimated from few residuals. The formulas match
the first two moments of that estimate to a χ² or Wishart (Satterthwaite's method).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from confsets.toolkit import Array, blocks
from confsets_delta.fitted.expansion import Expansion
from confsets_delta.inference import DegreesOfFreedom
from confsets_delta.solver import Solution

# A variance that rests on one residual has already been enlarged for that row's leverage.
FEWEST = 2.0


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
    bias, unseen
        The prior's part of the variance, which counts as known.
    """

    function: Expansion
    variances: Array
    unrest: Array
    bias: float
    sources: Array
    unseen: Array

    @classmethod
    def of(cls, function: Expansion, found: Solution, own: Array | None) -> Self:
        """With no values yet. `own` is the share of each row's variance from its own residual."""
        weights, cells = function.weights, function.cells
        unrest = np.full(len(cells.counts), curvature_noise(function, found))
        if own is not None:
            unrest *= cells.sums(weights * own**2) / cells.counts
        return cls(
            function=function,
            variances=score_variances(function, found),
            unrest=unrest,
            bias=0.0,
            sources=np.empty(0),
            unseen=np.empty(0),
        )

    def mapped(self, matrix: Array) -> Self:
        return replace(self, sources=matrix @ self.sources, unseen=matrix**2 @ self.unseen)

    def _noise(self) -> tuple[Array, Array]:
        """For each cell: its features times one row's deviation of L', and its number of rows."""
        function, cells = self.function, self.function.cells
        features = function.rows.features(cells.points)
        return features * np.sqrt(self.variances)[:, None], cells.counts / cells.share

    def _most(self) -> float:
        groups = self.function.sample.groups
        return min(
            self.value, float(self.function.weights.sum() - 1 if groups is None else groups.max())
        )

    def each(self) -> Array:
        noise, counts = self._noise()
        groups, rank = self.function.cells.groups, self.function.factor.rank
        found = self.bias**2 * (self.sources[:, :rank] ** 2).sum(axis=1) + self.unseen
        for part in blocks(len(found), len(noise), 2**16):
            squares = (noise @ self.sources[part].T) ** 2
            total = found[part] + counts @ squares
            squares /= np.where(total > 0, total, 1)
            if groups is None:
                found[part] = (counts * self.unrest) @ np.square(squares, out=squares)
            else:
                found[part] = self.unrest[0] * (
                    _by_cluster(groups, counts[:, None] * squares) ** 2
                ).sum(axis=0)
        return np.asarray(1 / np.clip(found, 1 / self._most(), 1 / min(FEWEST, self._most())))

    def joint(self) -> float:
        noise, counts = self._noise()
        groups, k = self.function.cells.groups, len(self.sources)
        loadings, steady = noise @ self.sources.T, self.sources[:, : self.function.factor.rank]
        total = (loadings.T * counts) @ loadings + self.bias**2 * steady @ steady.T
        spread, turn = np.linalg.eigh(total + np.diag(self.unseen))
        loadings = loadings @ turn / np.sqrt(np.maximum(spread, 1e-12 * spread[-1] + 1e-300))
        if groups is None:
            wobble = 2 * (counts * self.unrest) @ (loadings**2).sum(axis=1) ** 2
        else:
            loadings *= np.sqrt(counts)[:, None]
            shares = [
                loadings[groups == g].T @ loadings[groups == g] for g in range(groups.max() + 1)
            ]
            wobble = self.unrest[0] * sum(
                np.trace(share) ** 2 + (share**2).sum() for share in shares
            )
        return float(
            1 / np.clip(wobble / (k * (k + 1)), 1 / self._most(), 1 / min(FEWEST, self._most()))
        )


def score_variances(function: Expansion, found: Solution) -> Array:
    """σ² in each cell: even or, with a link, in proportion to L″."""
    weights, cells = function.weights, function.cells
    total = np.einsum("i,i,i", weights, found.first, found.first)
    if not function.loss.linked:
        return np.full(len(cells.counts), total / weights.sum())
    curvatures = cells.sums(weights * found.second) / cells.counts
    return np.asarray(total * curvatures / (weights @ found.second + 1e-300))


def curvature_noise(function: Expansion, found: Solution) -> float:
    """max(1, 2 var(L″) / mean(L″)²): unless the loss is a likelihood, the response moves H."""
    if function.loss.exponential_family:
        return 1.0
    weights, second = function.weights, found.second
    ratio = weights @ second**2 * weights.sum() / (weights @ second + 1e-300) ** 2
    return max(1.0, 2 * float(ratio - 1))


def _by_cluster(groups: Array, values: Array) -> Array:
    order = np.argsort(groups, kind="stable")
    return np.add.reduceat(values[order], np.flatnonzero(np.diff(groups[order], prepend=-1)))
