"""The features of all the terms at the sample's rows."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from confsets.toolkit import Array, blocks, progress
from confsets_delta.design.cells import COMPILED_ROWS
from confsets_delta.design.operator import FitRows, Steps
from confsets_delta.linalg import cholesky_inverse
from confsets_delta.terms.block_rows import BlockRows, Cubic, Indexed
from confsets_delta.terms.blocks import Block, Columns, Linear, Smooth, fenced
from confsets_delta.terms.gridded import Gridded, lattice_for
from confsets_delta.terms.inputs import Inputs
from confsets_delta.terms.irregular import Break, Heaps
from confsets_delta.terms.products import Embedded, Multiplied, Parts, Products, Tabulated
from confsets_delta.terms.warp import Fence

# For some inputs, the fence beyond which the fit levels off.
Limits = Sequence[tuple[int, Fence]]

# A central difference over this share of `steps` is a slope to about eight digits.
DIFFERENCE = 0.005
# Half the window in which a jump counts towards an average slope, in interquartile ranges of the
# distinct values, over the cube root of their number: too narrow for its bias to show. A judgement.
JUMP_WINDOW = 0.8
# The rows whose slopes are taken together. A choice of speed or memory.
SLOPES_AT_ONCE = 2**17


def spans_of(terms: Sequence[Block]) -> list[slice]:
    """Each block's coefficients."""
    ends = np.cumsum([block.count for block in terms]).tolist()
    return [slice(end - block.count, end) for end, block in zip(ends, terms, strict=True)]


def _is_discontinuous(block: Block) -> bool:
    return isinstance(block, Heaps) or (isinstance(block, Break) and block.has_steps)


def _window(x: Array) -> Array:
    """A jump adds its size times the input's density there, as it does to a steep smooth rise.

    The window is a whole number of the usual gaps, so that it holds its share of a rounded input.
    """
    values = np.unique(x)
    count = len(values)
    gap = np.median(np.diff(values)) if count > 1 else 1.0
    width = JUMP_WINDOW * (values[3 * count // 4] - values[count // 4]) / np.cbrt(count)
    return np.asarray(gap * max(np.round(width / gap), 1))


class TermRows(FitRows):
    """Φ, with the blocks side by side. A constant comes last."""

    prior_scale: Array

    def __init__(
        self,
        design: Inputs,
        terms: Sequence[Block],
        inputs: Sequence[Array],
        limits: Limits = (),
    ) -> None:
        self.design = design
        self.blocks = list(terms)
        self.spans = spans_of(terms)
        self.limits = limits
        self._inputs = list(inputs)
        self.Z = self.expanded(inputs)
        self.count = self.spans[-1].stop
        self.intercept = terms[-1] == Linear()
        self.penalty = np.zeros(self.count)
        self.prior_scale = np.ones(self.count)
        self._block_rows: dict[Block, BlockRows] = {}

    def part(self, block: Block) -> BlockRows:
        if block not in self._block_rows:
            self._block_rows[block] = block.rows(self.Z)
        return self._block_rows[block]

    def expanded(self, inputs: Sequence[Array]) -> Columns:
        passed = [(j, h) for j, h in self.limits if h.passed(inputs[j])]
        return fenced(self.design.expand(inputs), passed)

    def with_limits(self, limits: Limits) -> Self:
        """A copy whose inputs are drawn in where they pass these fences. Its own rows do not."""
        twin = copy.copy(self)
        twin.limits = limits
        return twin

    def with_blocks(self, terms: Sequence[Block]) -> TermRows:
        """Other blocks at the same rows."""
        twin = TermRows(self.design, terms, self._inputs, self.limits)
        twin._block_rows = {
            block: self._block_rows[block] for block in terms if block in self._block_rows
        }
        return twin

    def prior_variance(self, span: slice) -> float:
        """C/P: the prior variance of a penalised block's coefficients, over the fit's τ²."""
        return float(self.prior_scale[span.start] / self.penalty[span.start])

    def without_cache(self) -> Self:
        twin = copy.copy(self)
        twin._block_rows = {}
        vars(twin).pop("products", None)
        return twin

    def at(self, X: Array) -> TermRows:
        return TermRows(self.design, self.blocks, list(X.T), self.limits)

    def blocks_using(self, inputs: Iterable[int]) -> list[int]:
        """The blocks that depend on any of these inputs."""
        moved = set(inputs)
        sources = self.design.sources
        return [
            b
            for b, block in enumerate(self.blocks)
            if any(moved.intersection(sources[j]) for j in block.columns)
        ]

    def _with_inputs(self, changed: Mapping[int, Array], terms: Sequence[Block]) -> TermRows:
        return TermRows(
            self.design,
            terms,
            [changed.get(j, x) for j, x in enumerate(self._inputs)],
            self.limits,
        )

    def holding(self, held: Mapping[int, float]) -> TermRows:
        constants = {j: np.full(len(self.Z[0]), float(value)) for j, value in held.items()}
        twin = self._with_inputs(constants, self.blocks)
        moved = self.blocks_using(held)
        twin._block_rows = {k: self.part(k) for b, k in enumerate(self.blocks) if b not in moved}
        return twin

    def features(self, X: Array) -> Array:
        Z = self.expanded(list(X.T))
        return np.hstack([block.features(Z) for block in self.blocks])

    def values(self, coef: Array) -> Array:
        return self.products.values(coef)

    def project(self, weights: Array) -> Array:
        return self.products.project(np.atleast_2d(weights)).reshape(*weights.shape[:-1], -1)

    def slopes(
        self, columns: Sequence[int], coef: Array, weights: Array, steps: Steps
    ) -> tuple[Iterable[Array], Array]:
        """By central differences of the continuous blocks; `across_jumps` has the steps."""
        at_rows = np.zeros((len(columns), len(weights)))
        total = np.zeros((len(columns), self.count))
        for row, j in enumerate(progress(columns, "averaging")):
            moved = [b for b in self.blocks_using([j]) if not _is_discontinuous(self.blocks[b])]
            places = np.r_[*(self.spans[b] for b in moved)]
            terms = [self.blocks[b] for b in moved]
            for part, inputs, run in self._shifted_inputs(j, steps):
                near = TermRows(self.design, terms, inputs, self.limits)
                at_rows[row, part] += near.values(coef[places]) / run
                total[row, places] += near.project(weights[part] / run)
        return at_rows, total

    def _shifted_inputs(self, j: int, steps: Steps) -> Iterator[tuple[slice, list[Array], Array]]:
        """For each run of rows, its inputs at the two ends of a difference along column j."""
        heaps = [k.values for k in self.blocks if isinstance(k, Heaps) and k.columns[0] == j]
        window = _window(self.Z[j]) if heaps else 0.0
        for part in blocks(len(self.Z[j]), 1, SLOPES_AT_ONCE):
            inputs = [values[part] for values in self._inputs]
            x = self.Z[j][part]
            step = DIFFERENCE * steps(np.column_stack(inputs))[:, j]
            heaped: Array | bool = False
            if heaps:  # the slope at one point is too uncertain to count for a whole heap
                heaped = np.isin(x, heaps[0])
                step = np.where(heaped, window, step)
            for end, run in self._ends(j, x, step, heaped):
                yield part, [*inputs[:j], end, *inputs[j + 1 :]], run

    def _ends(
        self, j: int, x: Array, step: Array, inside: Array | bool = False
    ) -> Iterable[tuple[Array, Array]]:
        """The two ends of a central difference at x, each with what it is divided by.

        They stay within the data where `inside`, and wherever another column derives from this.
        """
        ends = [x + step, x - step]
        inside = inside | (j in self.design.transformed)
        if np.any(inside):
            low, high = self.Z[j].min(), self.Z[j].max()
            ends = [np.where(inside, end.clip(low, high), end) for end in ends]
        return zip(ends, (ends[0] - ends[1], ends[1] - ends[0]), strict=True)

    def across_jumps(self, column: int) -> Iterator[tuple[TermRows, Array]]:
        reading = [self.blocks[b] for b in self.blocks_using([column])]
        jumps = [block for block in reading if isinstance(block, Break) and block.has_steps]
        if not jumps:
            return
        x = self.Z[column]
        for end, run in self._ends(column, x, _window(x)):
            moved = self._with_inputs({column: end}, jumps)
            twin = self.with_blocks(self.blocks)
            twin._block_rows = {k: (moved if k in jumps else self).part(k) for k in self.blocks}
            twin.products = Multiplied(twin._parts(), len(end))
            yield twin, run

    def _parts(self) -> Parts:
        return list(zip(map(self.part, self.blocks), self.spans, strict=True))

    @cached_property
    def products(self) -> Products:
        """The quickest way to multiply by these blocks, for this many rows."""
        parts = self._parts()
        if len(self.Z[0]) < COMPILED_ROWS:
            return Multiplied(parts, len(self.Z[0]))
        if all(isinstance(part, Indexed) for part, _ in parts):
            return Tabulated(parts, len(self.Z[0]), self._embedded_lines())
        plane = len(self.Z) == len(self.design.terms) == 2 and not self.design.levels
        if plane and (lattice := lattice_for(self.blocks, self.Z)):
            return Gridded(parts, self.blocks, lattice)
        return Multiplied(parts, len(self.Z[0]))

    def _embedded_lines(self) -> Embedded:
        embedded = {}
        splines = [b for b in self.blocks if isinstance(self.part(b), Cubic)]
        for line, spline in product(self.blocks, splines):
            if isinstance(spline, Smooth) and (pieces := spline.pieces_of(line)) is not None:
                embedded[self.part(line)] = self.part(spline), pieces
        return embedded

    def gram(self, weights: Array) -> Array:
        return self.products.gram(weights)

    def quadratic_forms(self, chol: Array) -> Array:
        return self.products.quadratic_forms(cholesky_inverse(chol))
