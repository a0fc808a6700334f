"""One block's features at many rows, each kind in the form that is cheapest to multiply."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confsets.toolkit import Array, blocks, compiled
from confsets_delta.design.cells import COMPILED_ROWS
from confsets_delta.design.operator import BLOCK_ENTRIES
from confsets_delta.design.rows import MOST_CACHED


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
    def fill(self, rows: slice | Array, out: Array, start: int) -> None:
        """Write these rows of Φ into `out`, from column `start` on."""


@dataclass(frozen=True, eq=False)
class Single(BlockRows):
    """One column."""

    column: Array
    count: int = 1

    def values(self, coef: Array) -> Array:
        return np.asarray(self.column * coef[0])

    def project(self, weights: Array) -> Array:
        return np.asarray(weights @ self.column)[:, None]

    def fill(self, rows: slice | Array, out: Array, start: int) -> None:
        out[:, start] = self.column[rows]


@dataclass(frozen=True, eq=False)
class Indexed(BlockRows):
    """Row i holds `entries[i]` in column `index[i]`, and zeros elsewhere."""

    index: Array
    entries: Array
    count: int

    def values(self, coef: Array) -> Array:
        return np.asarray(coef[self.index] * self.entries)

    def project(self, weights: Array) -> Array:
        return np.array([np.bincount(self.index, w * self.entries, self.count) for w in weights])

    def fill(self, rows: slice | Array, out: Array, start: int) -> None:
        out[:, start : start + self.count] = 0
        out[np.arange(len(out)), start + self.index[rows]] = self.entries[rows]


@dataclass(frozen=True, eq=False)
class Tabled(BlockRows):
    """Row i is `below[i] * table[index[i]] + above[i] * table[index[i] + 1]`."""

    table: Array
    index: Array
    below: Array
    above: Array
    count: int

    def values(self, coef: Array) -> Array:
        at_nodes = self.table @ coef
        found = at_nodes.take(self.index) * self.below
        found += at_nodes[1:].take(self.index) * self.above
        return np.asarray(found)

    def project(self, weights: Array) -> Array:
        spread = np.zeros((len(weights), len(self.table)))
        for row, w in zip(spread, weights, strict=True):
            row[:-1] = np.bincount(self.index, w * self.below, len(row) - 1)
            row[1:] += np.bincount(self.index, w * self.above, len(row) - 1)
        return np.asarray(spread @ self.table)

    def fill(self, rows: slice | Array, out: Array, start: int) -> None:
        index, below, above = self.index[rows], self.below[rows], self.above[rows]
        if len(self.index) >= COMPILED_ROWS:
            _interpolate(self.table, index, below, above, out, start)
            return
        found = self.table.take(index, axis=0) * below[:, None]
        if above.any():
            found += self.table[1:].take(index, axis=0) * above[:, None]
        out[:, start : start + self.count] = found


@compiled
def _interpolate(
    table: Array, index: Array, below: Array, above: Array, out: Array, start: int
) -> None:
    for i in range(len(index)):
        low, high, row, a, b = (
            table[index[i]],
            table[index[i] + 1],
            out[i, start:],
            below[i],
            above[i],
        )
        for j in range(len(low)):
            row[j] = a * low[j] + b * high[j]


@dataclass(frozen=True, eq=False)
class Computed(BlockRows):
    """Features that are computed from the rows, and kept if they are few enough."""

    features: Callable[[slice | Array], Array]
    length: int
    count: int

    @cached_property
    def _kept(self) -> Array | None:
        if self.length * self.count > MOST_CACHED:
            return None
        parts = [self.features(part) for part in blocks(self.length, self.count, BLOCK_ENTRIES)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _parts(self) -> list[slice]:
        return blocks(self.length, self.count, MOST_CACHED if self._kept is not None else 2**20)

    def _at(self, rows: slice | Array) -> Array:
        return self.features(rows) if self._kept is None else self._kept[rows]

    def values(self, coef: Array) -> Array:
        return np.concatenate([self._at(part) @ coef for part in self._parts()])

    def project(self, weights: Array) -> Array:
        return np.asarray(sum(weights[:, part] @ self._at(part) for part in self._parts()))

    def fill(self, rows: slice | Array, out: Array, start: int) -> None:
        out[:, start : start + self.count] = self._at(rows)
