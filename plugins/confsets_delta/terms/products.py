"""The Gram matrix and the leverages of some blocks, in two ways."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
lazy from scipy.sparse import csc_array

from confsets.toolkit import Array, blocks, progress, read_only
from confsets_delta.memory import ones
from confsets_delta.terms import tabulation
from confsets_delta.terms.block_rows import BlockRows, Cubic, Indexed

Parts = Sequence[tuple[BlockRows, slice]]
# For a single column: a spline on whose gaps it is a cubic, and its coefficients there.
Embedded = Mapping[Any, tuple[Any, Array]]

# The constants of this module only affect speed and memory.
# Past this many levels a factor is summed by group, and its dummies are never formed.
MAX_DUMMIES = 24
# BLAS needs long runs of rows.
ROWS_AT_ONCE = 2048
# Past this many entries, computing the features again is as quick as reading them.
MAX_CACHED_ENTRIES = 2**21


class Products(ABC):
    """`grouped` are the factors of many levels, and `dense` the other blocks' columns."""

    def __init__(self, parts: Parts, length: int) -> None:
        self.parts = parts
        self.length = length
        self.count = parts[-1][1].stop
        self.grouped: list[tuple[Indexed, slice]] = []
        self.others: list[BlockRows] = []
        dense = np.ones(self.count, dtype=bool)
        for part, span in parts:
            if type(part) is Indexed and part.count > MAX_DUMMIES:
                self.grouped.append((part, span))
                dense[span] = False
            else:
                self.others.append(part)
        self.dense = np.flatnonzero(dense)

    def dense_rows(self, rows: slice | Array) -> Array:
        if not self.others:
            return np.empty((len(self.grouped[0][0].index[rows]), 0))
        return np.hstack([part.at(rows) for part in self.others])

    def matrix(self, rows: Array) -> Array:
        """Φ at some of the rows."""
        result = np.empty((len(rows), self.count))
        result[:, self.dense] = self.dense_rows(rows)
        for part, span in self.grouped:
            result[:, span] = part.at(rows)
        return result

    def touched(self, rows: Array) -> tuple[Array, Array]:
        """The columns that can be nonzero in these rows, and the features there."""
        places, features = [self.dense], [self.dense_rows(rows)]
        for part, span in self.grouped:
            levels = np.unique(part.index[rows])
            places.append(span.start + levels)
            features.append((part.index[rows, None] == levels) * part.entries[rows, None])
        return np.concatenate(places), np.hstack(features)

    def values(self, coef: Array) -> Array:
        """Φ @ coef."""
        total = np.zeros(self.length)
        for part, span in self.parts:
            total += part.values(coef[span])
        return total

    def project(self, weights: Array) -> Array:
        """weights @ Φ, for (k, n) weights."""
        return np.hstack([part.project(weights) for part, _ in self.parts])

    @abstractmethod
    def gram(self, weights: Array) -> Array:
        """Φᵀ diag(weights) Φ."""

    @abstractmethod
    def group_sums(self, groups: Array, weights: Array) -> Array:
        """Σ weightᵢ φᵢ over the rows of each group."""

    @abstractmethod
    def quadratic_forms(self, matrix: Array) -> Array:
        """φᵀ matrix φ for each row, for a symmetric matrix."""


class Tabulated(Products):
    """For many rows of terms with one input each: a table for each pair of blocks.

    A line, or the constant, is a cubic too. So it joins a spline's table, and needs no other.
    """

    def __init__(self, parts: Parts, length: int, embedded: Embedded) -> None:
        super().__init__(parts, length)
        self.embedded = embedded

    @cached_property
    def _tables(self) -> list[tuple[Indexed, Array]]:
        """The parts that are tabulated, each with its columns."""
        tables = {p: (p, np.r_[span]) for p, span in self.parts if isinstance(p, Indexed)}
        for line, (spline, pieces) in self.embedded.items():
            wider, places = tables[spline]
            assert isinstance(wider, Cubic)
            wider = Cubic(wider.index, wider.entries, wider.place, np.c_[wider.pieces, pieces])
            tables[spline] = wider, np.r_[places, tables.pop(line)[1]]
        return list(tables.values())

    def _pairs(self) -> Iterator[tuple[Indexed, Indexed, tuple[Array, ...]]]:
        pairs = list(combinations_with_replacement(self._tables, 2))
        for (a, down), (b, across) in progress(pairs, "fitting"):
            yield a, b, np.ix_(down, across)

    @cached_property
    def _constant(self) -> Indexed:
        return Indexed(np.zeros(self.length, dtype=np.intp), ones(self.length), 1)

    def values(self, coef: Array) -> Array:
        result = np.zeros(self.length)
        for part, places in self._tables:
            tabulation.add_forms(part, self._constant, coef[places, None], result)
        return result

    def _sums(self, members: Indexed, weights: Array) -> Array:
        result = np.empty((members.count, self.count))
        weights = read_only(weights)
        for part, places in self._tables:
            result[:, places] = tabulation.cross_products(members, part, weights)
        return result

    def project(self, weights: Array) -> Array:
        return np.vstack([self._sums(self._constant, row) for row in weights])

    def group_sums(self, groups: Array, weights: Array) -> Array:
        return self._sums(Indexed(groups, self._constant.entries, int(groups.max()) + 1), weights)

    def gram(self, weights: Array) -> Array:
        total = np.empty((self.count, self.count))
        weights = read_only(weights)
        for a, b, places in self._pairs():
            total[places] = total.T[places] = tabulation.cross_products(a, b, weights)
        return total

    def quadratic_forms(self, matrix: Array) -> Array:
        forms = np.zeros(self.length)
        for a, b, places in self._pairs():
            tabulation.add_forms(a, b, (1 if a is b else 2) * matrix[places], forms)
        return forms


class Multiplied(Products):
    """For any blocks: matrix products of their rows, a run at a time."""

    @cached_property
    def _cached(self) -> Array | None:
        few = self.length * len(self.dense) <= MAX_CACHED_ENTRIES
        return super().dense_rows(slice(None)) if few else None

    def dense_rows(self, rows: slice | Array) -> Array:
        return super().dense_rows(rows) if self._cached is None else self._cached[rows]

    def project(self, weights: Array) -> Array:
        kept = vars(self).get("_cached")  # only if it has been computed already
        if self.grouped or kept is None:
            return super().project(weights)
        return np.asarray(weights @ kept)

    def _runs(self) -> Iterator[tuple[slice, Array]]:
        for rows in progress(blocks(self.length, 1, ROWS_AT_ONCE), "fitting"):
            yield rows, self.dense_rows(rows)

    def gram(self, weights: Array) -> Array:
        dense, grouped = self.dense, self.grouped
        roots = np.sqrt(weights)
        inner = np.zeros((len(dense),) * 2)
        crosses = [np.zeros((part.count, len(dense))) for part, _ in grouped]
        for rows, features in self._runs():
            scaled = features * roots[rows, None]
            inner += scaled.T @ scaled
            for cross, (part, _) in zip(crosses, grouped, strict=True):
                cross += _sums(
                    part.index[rows], part.entries[rows] * roots[rows], scaled, len(cross)
                )
        if not grouped:
            return inner
        total = np.zeros((self.count,) * 2)
        total[np.ix_(dense, dense)] = inner
        for cross, (_, span) in zip(crosses, grouped, strict=True):
            total[span, dense], total[dense, span] = cross, cross.T
        for (a, down), (b, across) in combinations_with_replacement(grouped, 2):
            table = _table(a.index, a.count, b, weights * a.entries)
            total[down, across], total[across, down] = table, table.T
        return total

    def group_sums(self, groups: Array, weights: Array) -> Array:
        count = int(groups.max()) + 1
        total = np.zeros((count, self.count))
        dense = np.zeros((count, len(self.dense)))
        for rows, features in self._runs():
            present, index = np.unique(groups[rows], return_inverse=True)
            dense[present] += _sums(index, weights[rows], features, len(present))
        total[:, self.dense] = dense
        for part, span in self.grouped:
            total[:, span] = _table(groups, count, part, weights)
        return total

    def quadratic_forms(self, matrix: Array) -> Array:
        dense, grouped = self.dense, self.grouped
        inner = matrix[np.ix_(dense, dense)] if grouped else matrix
        crosses = [2 * matrix[span][:, dense] for _, span in grouped]
        forms = np.empty(self.length)
        for rows, features in self._runs():
            transformed = features @ inner
            for cross, (part, _) in zip(crosses, grouped, strict=True):
                transformed += cross.take(part.index[rows], axis=0) * part.entries[rows, None]
            forms[rows] = np.einsum("ij,ij->i", transformed, features)
        for (a, down), (b, across) in combinations_with_replacement(grouped, 2):
            pairs = matrix[down.start + a.index, across.start + b.index]
            forms += (1 if a is b else 2) * pairs * a.entries * b.entries
        return forms


def _sums(index: Array, weights: Array, features: Array, count: int) -> Array:
    members = csc_array((weights, index, np.arange(len(index) + 1)), (count, len(index)))
    return np.asarray(members @ features)


def _table(index: Array, count: int, part: Indexed, weights: Array) -> Array:
    """The cross-tabulation of `index` with a factor."""
    cells = np.bincount(index * part.count + part.index, weights * part.entries, count * part.count)
    return cells.reshape(count, part.count)
