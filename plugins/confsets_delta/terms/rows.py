"""The features of all the terms at the sample's rows."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from confsets.toolkit import Array, progress
from confsets_delta.design.cells import COMPILED_ROWS
from confsets_delta.design.operator import FitRows, Steps
from confsets_delta.linalg import inverse_from
from confsets_delta.terms.block_rows import BlockRows, Cubic, Indexed
from confsets_delta.terms.blocks import Block, Columns, Linear, Smooth
from confsets_delta.terms.gridded import Gridded, lattice_for
from confsets_delta.terms.inputs import Inputs
from confsets_delta.terms.products import Guests, Multiplied, Products, Tabulated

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

    @property
    def _inputs(self) -> list[Array]:
        return list(self.Z[: len(self.design.terms)])

    def with_blocks(self, terms: Sequence[Block]) -> "TermRows":
        """Other blocks at the same rows."""
        twin = TermRows(self.design, terms, self._inputs)
        twin._made = {block: self._made[block] for block in terms if block in self._made}
        return twin

    def forget(self) -> Self:
        twin = copy.copy(self)
        twin._made = {}
        vars(twin).pop("products", None)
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
        return self.products.values(coef)

    def project(self, weights: Array) -> Array:
        return self.products.project(np.atleast_2d(weights)).reshape(*weights.shape[:-1], -1)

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
            if j in self.design.transformed:
                ends = np.minimum(ends[0], self.Z[j].max()), np.maximum(ends[1], self.Z[j].min())
            for end, rise in zip(ends, (ends[0] - ends[1], ends[1] - ends[0]), strict=True):
                near = self._with_inputs({j: end}, [self.blocks[b] for b in moved])
                at_rows[row] += near.values(coef[places]) / rise
                total[row, places] += near.project(weights / rise)
        return at_rows, total

    @cached_property
    def products(self) -> Products:
        parts = list(zip(map(self.part, self.blocks), self.spans, strict=True))
        if len(self.Z[0]) < COMPILED_ROWS:
            return Multiplied(parts, len(self.Z[0]))
        if all(isinstance(part, Indexed) for part, _ in parts):
            return Tabulated(parts, len(self.Z[0]), self._guests())
        plane = len(self.Z) == len(self.design.terms) == 2 and not self.design.levels
        if plane and (lattice := lattice_for(self.blocks, self.Z)):
            return Gridded(parts, self.blocks, lattice)
        return Multiplied(parts, len(self.Z[0]))

    def _guests(self) -> Guests:
        guests = {}
        splines = [b for b in self.blocks if isinstance(self.part(b), Cubic)]
        for line, spline in product(self.blocks, splines):
            if isinstance(spline, Smooth) and (pieces := spline.pieces_of(line)) is not None:
                guests[self.part(line)] = self.part(spline), pieces
        return guests

    def gram(self, weights: Array) -> Array:
        return self.products.gram(weights)

    def leverages(self, root: Array) -> Array:
        return self.products.forms(inverse_from(root))
