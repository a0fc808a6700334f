"""One block's features at many rows, each kind in the form that is cheapest to multiply."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array

from confsets.toolkit import Array, blocks, read_only
from confsets_delta.design.operator import BLOCK_ENTRIES
from confsets_delta.design.rows import MAX_CACHED


class BlockRows(ABC):
    """Φ, of shape (n, count)."""

    count: int

    @abstractmethod
    def values(self, coef: Array) -> Array:
        """Φ @ coef."""

    @abstractmethod
    def project(self, weights: Array) -> Array:
        """weights @ Φ, for (k, n) weights."""

    @abstractmethod
    def at(self, rows: slice | Array) -> Array:
        """These rows of Φ."""


class Indexed(BlockRows):
    """Row i holds `entries[i]` in column `index[i]`, and zeros elsewhere."""

    def __init__(self, index: Array, entries: Array, count: int) -> None:
        self.index, self.entries = read_only(index), read_only(entries)
        self.count = count
        self.cells = count

    def values(self, coef: Array) -> Array:
        return np.asarray((coef[0] if self.count == 1 else coef.take(self.index)) * self.entries)

    def project(self, weights: Array) -> Array:
        if self.count == 1:
            return np.asarray(weights @ self.entries)[:, None]
        return np.array([np.bincount(self.index, w * self.entries, self.count) for w in weights])

    def at(self, rows: slice | Array) -> Array:
        entries = self.entries[rows, None]
        if self.count == 1:
            return entries
        return np.asarray((self.index[rows, None] == np.arange(self.count)) * entries)


class Cubic(Indexed):
    """Row i is `entries[i]` times the cubic of the gap `index[i]`, at `place[i]`.

    `pieces` has four rows for each gap: the features' coefficients on 1, t, t² and t³.
    """

    def __init__(self, index: Array, entries: Array, place: Array, pieces: Array) -> None:
        super().__init__(index, entries, pieces.shape[1])
        self.place = read_only(place)
        self.pieces = pieces
        self.cells = len(pieces) // 4

    def values(self, coef: Array) -> Array:
        powers = (self.pieces @ coef).reshape(-1, 4).T
        values = powers[3].take(self.index)
        for power in powers[2::-1]:
            values *= self.place
            values += power.take(self.index)
        return np.asarray(np.multiply(values, self.entries, out=values))

    def project(self, weights: Array) -> Array:
        moments = np.empty((len(weights), self.cells, 4))
        for sums, w in zip(moments, weights, strict=True):
            term = w * self.entries
            for power in sums.T:
                power[:] = np.bincount(self.index, term, self.cells)
                term *= self.place
        return np.asarray(moments.reshape(len(weights), -1) @ self.pieces)

    def at(self, rows: slice | Array) -> Array:
        index = self.index[rows]
        powers = np.repeat(self.entries[rows], 4).reshape(-1, 4)
        for power in range(1, 4):
            powers[:, power] = powers[:, power - 1] * self.place[rows]
        columns = (4 * index[:, None] + np.arange(4)).ravel()
        starts = 4 * np.arange(len(index) + 1)
        shape = len(index), len(self.pieces)
        return np.asarray(csr_array((powers.ravel(), columns, starts), shape) @ self.pieces)


@dataclass(frozen=True, eq=False)
class Computed(BlockRows):
    """Features that are computed from the rows, and kept if they are few enough."""

    features: Callable[[slice | Array], Array]
    length: int
    count: int

    @cached_property
    def _cached(self) -> Array | None:
        if self.length * self.count > MAX_CACHED:
            return None
        parts = [self.features(part) for part in blocks(self.length, self.count, 2**16)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _parts(self) -> list[slice]:
        return blocks(
            self.length, self.count, BLOCK_ENTRIES if self._cached is None else MAX_CACHED
        )

    def at(self, rows: slice | Array) -> Array:
        return self.features(rows) if self._cached is None else self._cached[rows]

    def values(self, coef: Array) -> Array:
        return np.concatenate([self.at(part) @ coef for part in self._parts()])

    def project(self, weights: Array) -> Array:
        return np.asarray(sum(weights[:, part] @ self.at(part) for part in self._parts()))
