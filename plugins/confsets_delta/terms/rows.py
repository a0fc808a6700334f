"""The features of all the terms at the sample's rows."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from confsets.toolkit import Array, blocks, progress
from confsets_delta.design.operator import FitRows, Steps
from confsets_delta.linalg import inverse_from
from confsets_delta.terms.block_rows import BlockRows, Indexed
from confsets_delta.terms.blocks import Block, Columns, Linear
from confsets_delta.terms.inputs import Inputs

# Past this many levels a factor is summed by group, and its dummies are never formed.
MOST_DUMMIES = 24
# The entries of the rows handled at once, which stay in the processor's cache; and the most that
# are kept, past which making them again is as quick as reading them.
ENTRIES_AT_ONCE, MOST_KEPT = 2**17, 2**21
# A central difference over this share of `steps` is a slope to about eight digits.
DIFFERENCE = 0.005


def spans_of(terms: Sequence[Block]) -> list[slice]:
    """Each block's coefficients."""
    ends = np.cumsum([block.count for block in terms]).tolist()
    return [slice(end - block.count, end) for end, block in zip(ends, terms, strict=True)]


class TermRows(FitRows):
    """Φ, with the blocks side by side. A constant comes last."""

    def __init__(self, design: Inputs, terms: Sequence[Block], inputs: Sequence[Array]) -> None:
        self.design, self.blocks, self.spans = design, list(terms), spans_of(terms)
        self.Z: Columns = design.expand(inputs)
        self.count, self.intercept = self.spans[-1].stop, terms[-1] == Linear()
        self.penalty = np.zeros(self.count)
        self._made: dict[Block, BlockRows] = {}

    def part(self, block: Block) -> BlockRows:
        if block not in self._made:
            self._made[block] = block.rows(self.Z)
        return self._made[block]

    def _parts(self) -> list[tuple[BlockRows, slice]]:
        return list(zip(map(self.part, self.blocks), self.spans, strict=True))

    @property
    def _inputs(self) -> list[Array]:
        return list(self.Z[: len(self.design.terms)])

    def with_blocks(self, terms: Sequence[Block]) -> "TermRows":
        """Other blocks at the same rows."""
        twin = TermRows(self.design, terms, self._inputs)
        twin._made = {block: self._made[block] for block in terms if block in self._made}
        return twin

    def forget(self) -> Self:
        """A copy that keeps no features."""
        twin = copy.copy(self)
        twin._made = {}
        vars(twin).pop("_kept", None)
        return twin

    def at(self, X: Array) -> "TermRows":
        return TermRows(self.design, self.blocks, list(X.T))

    def reading(self, inputs: Iterable[int]) -> list[int]:
        """The blocks that depend on any of these inputs."""
        moved, sources = set(inputs), self.design.sources
        return [
            b
            for b, block in enumerate(self.blocks)
            if any(moved.intersection(sources[j]) for j in block.columns)
        ]

    def _with_inputs(self, changed: Mapping[int, Array], terms: Sequence[Block]) -> "TermRows":
        return TermRows(self.design, terms, [changed.get(j, x) for j, x in enumerate(self._inputs)])

    def holding(self, held: Mapping[int, float]) -> "TermRows":
        constants = {j: np.full(len(self.Z[0]), float(value)) for j, value in held.items()}
        twin, moved = self._with_inputs(constants, self.blocks), self.reading(held)
        twin._made = {k: self.part(k) for b, k in enumerate(self.blocks) if b not in moved}
        return twin

    def features(self, X: Array) -> Array:
        Z = self.design.expand(list(X.T))
        return np.hstack([block.features(Z) for block in self.blocks])

    def values(self, coef: Array) -> Array:
        if "_kept" in vars(self) and self._kept is not None:
            total, parts = self._kept @ coef[self._dense], self.grouped
        else:
            total, parts = np.zeros(len(self.Z[0])), list(self._parts())
        for part, span in parts:
            total += part.values(coef[span])
        return np.asarray(total)

    def project(self, weights: Array) -> Array:
        stack = np.atleast_2d(weights)
        found, parts = np.empty((len(stack), self.count)), self._parts()
        if "_kept" in vars(self) and self._kept is not None:
            found[:, self._dense], parts = stack @ self._kept, list(self.grouped)
        for part, span in parts:
            found[:, span] = part.project(stack)
        return found.reshape(*weights.shape[:-1], -1)

    def slopes(
        self, columns: Sequence[int], coef: Array, weights: Array, steps: Steps
    ) -> tuple[Iterable[Array], Array]:
        at_rows = np.zeros((len(columns), len(weights)))
        total = np.zeros((len(columns), self.count))
        sizes = steps(np.column_stack(self._inputs))
        for row, j in enumerate(progress(columns, "averaging")):
            moved, step = self.reading([j]), DIFFERENCE * sizes[:, j]
            places = np.r_[*(self.spans[b] for b in moved)]
            ends = self.Z[j] + step, self.Z[j] - step
            for end, rise in zip(ends, (ends[0] - ends[1], ends[1] - ends[0]), strict=True):
                near = self._with_inputs({j: end}, [self.blocks[b] for b in moved])
                at_rows[row] += near.values(coef[places]) / rise
                total[row, places] += near.project(weights / rise)
        return at_rows, total

    @property
    def grouped(self) -> list[tuple[Indexed, slice]]:
        """The factors that are summed by group."""
        many = [(part, span) for part, span in self._parts() if part.count > MOST_DUMMIES]
        return [(part, span) for part, span in many if isinstance(part, Indexed)]

    @cached_property
    def _dense(self) -> Array:
        """The other columns."""
        dense = np.ones(self.count, dtype=bool)
        for _, span in self.grouped:
            dense[span] = False
        return np.flatnonzero(dense)

    def _filled(self, rows: slice | Array) -> Array:
        out, start = np.empty((len(self.Z[0][rows]), len(self._dense))), 0
        for part, _ in self._parts():
            if not (isinstance(part, Indexed) and part.count > MOST_DUMMIES):
                part.fill(rows, out, start)
                start += part.count
        return out

    @cached_property
    def _kept(self) -> Array | None:
        few = len(self.Z[0]) * len(self._dense) <= MOST_KEPT
        return self._filled(slice(None)) if few else None

    def _dense_rows(self, rows: slice | Array) -> Array:
        return self._filled(rows) if self._kept is None else self._kept[rows]

    def _chunks(self) -> Iterator[tuple[slice, Array]]:
        width = min(len(self._dense), ENTRIES_AT_ONCE // 2048)  # BLAS needs long runs of rows
        for rows in progress(blocks(len(self.Z[0]), width, ENTRIES_AT_ONCE), "fitting"):
            yield rows, self._dense_rows(rows)

    def matrix(self, rows: Array) -> Array:
        """Φ at some of the rows."""
        found = np.empty((len(rows), self.count))
        found[:, self._dense] = self._dense_rows(rows)
        for part, span in self.grouped:
            part.fill(rows, found, span.start)
        return found

    def touched(self, rows: Array) -> tuple[Array, Array]:
        """The columns that can be nonzero in these rows, and the features there."""
        places, features = [self._dense], [self._dense_rows(rows)]
        for part, span in self.grouped:
            levels = np.unique(part.index[rows])
            places.append(span.start + levels)
            features.append((part.index[rows, None] == levels) * part.entries[rows, None])
        return np.concatenate(places), np.hstack(features)

    def gram(self, weights: Array) -> Array:
        dense, grouped, roots = self._dense, self.grouped, np.sqrt(weights)
        inner = np.zeros((len(dense),) * 2)
        crosses = [np.zeros((part.count, len(dense))) for part, _ in grouped]
        for rows, features in self._chunks():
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
        """Σ weightᵢ φᵢ over the rows of each group."""
        count = int(groups.max()) + 1
        total, dense = np.zeros((count, self.count)), np.zeros((count, len(self._dense)))
        for rows, features in self._chunks():
            present, index = np.unique(groups[rows], return_inverse=True)
            dense[present] += _sums(index, weights[rows], features, len(present))
        total[:, self._dense] = dense
        for part, span in self.grouped:
            total[:, span] = _table(groups, count, part, weights)
        return total

    def leverages(self, root: Array) -> Array:
        inverse, dense, grouped = inverse_from(root), self._dense, self.grouped
        inner = inverse[np.ix_(dense, dense)] if grouped else inverse
        crosses = [2 * inverse[span][:, dense] for _, span in grouped]
        found = np.empty(len(self.Z[0]))
        for rows, features in self._chunks():
            pulled = features @ inner
            for cross, (part, _) in zip(crosses, grouped, strict=True):
                pulled += cross.take(part.index[rows], axis=0) * part.entries[rows, None]
            found[rows] = np.einsum("ij,ij->i", pulled, features)
        for (a, down), (b, across) in combinations_with_replacement(grouped, 2):
            pairs = inverse[down.start + a.index, across.start + b.index]
            found += (1 if a is b else 2) * pairs * a.entries * b.entries
        return found


def _sums(index: Array, weights: Array, features: Array, count: int) -> Array:
    from scipy.sparse import csc_array

    members = csc_array((weights, index, np.arange(len(index) + 1)), (count, len(index)))
    return np.asarray(members @ features)


def _table(index: Array, count: int, part: Indexed, weights: Array) -> Array:
    """The cross-tabulation of `index` with a factor."""
    cells = np.bincount(index * part.count + part.index, weights * part.entries, count * part.count)
    return cells.reshape(count, part.count)
