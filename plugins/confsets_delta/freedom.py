"""How many degrees of freedom a sandwich estimate has, from the design alone.

A value that rests on few rows has a variance estimated from few residuals. The formulas match
the first two moments of that estimate to a χ² or Wishart (Satterthwaite's method).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

import confsets as cs
from confsets.toolkit import Array, blocks
from confsets_delta.function import Expansion


@dataclass(frozen=True, eq=False, kw_only=True)
class Satterthwaite(cs.DegreesOfFreedom):
    """`variances` are those of L' in each cell. The prior's `bias` and `unseen` count as known.

    `unrest` is how many times noisier the estimate is than for normal errors and a known Hessian.
    """

    function: Expansion
    variances: Array
    sources: Array
    bias: float
    unseen: Array
    unrest: float

    def mapped(self, matrix: Array) -> Self:
        return replace(self, sources=matrix @ self.sources, unseen=matrix**2 @ self.unseen)

    def _noise(self) -> tuple[Array, Array]:
        """For each cell: its features times one row's deviation of L', and its number of rows."""
        function, cells = self.function, self.function.cells
        features = function.rows.features(cells.points)
        return features * np.sqrt(self.variances)[:, None], cells.counts / cells.share

    def _most(self) -> float:
        groups = self.function.sample.groups
        return float(self.function.weights.sum() - 1 if groups is None else groups.max())

    def each(self) -> Array:
        noise, counts = self._noise()
        groups, rank = self.function.cells.groups, self.function.factor.rank
        found = self.bias**2 * (self.sources[:, :rank] ** 2).sum(axis=1) + self.unseen
        for part in blocks(len(found), len(noise), 2**16):
            squares = (noise @ self.sources[part].T) ** 2
            total = found[part] + counts @ squares
            squares /= np.where(total > 0, total, 1)
            if groups is None:
                found[part] = counts @ np.square(squares, out=squares)
            else:
                found[part] = (_by_cluster(groups, counts[:, None] * squares) ** 2).sum(axis=0)
        return np.asarray(1 / np.clip(self.unrest * found, 1 / self._most(), 1))

    def joint(self) -> float:
        noise, counts = self._noise()
        groups, k = self.function.cells.groups, len(self.sources)
        loadings, steady = noise @ self.sources.T, self.sources[:, : self.function.factor.rank]
        total = (loadings.T * counts) @ loadings + self.bias**2 * steady @ steady.T
        spread, turn = np.linalg.eigh(total + np.diag(self.unseen))
        loadings = loadings @ turn / np.sqrt(np.maximum(spread, 1e-12 * spread[-1] + 1e-300))
        if groups is None:
            wobble = 2 * counts @ (loadings**2).sum(axis=1) ** 2
        else:
            loadings *= np.sqrt(counts)[:, None]
            shares = [
                loadings[groups == g].T @ loadings[groups == g] for g in range(groups.max() + 1)
            ]
            wobble = sum(np.trace(share) ** 2 + (share**2).sum() for share in shares)
        return float(1 / np.clip(self.unrest * wobble / (k * (k + 1)), 1 / self._most(), 1))


def _by_cluster(groups: Array, values: Array) -> Array:
    order = np.argsort(groups, kind="stable")
    return np.add.reduceat(values[order], np.flatnonzero(np.diff(groups[order], prepend=-1)))
