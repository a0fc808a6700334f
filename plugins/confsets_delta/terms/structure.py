"""Turns the terms that were declared, or the automatic model's, into blocks."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from confsets import limits
from confsets.core import registry
from confsets.core.kernel import Kernel
from confsets.core.sample import Sample
from confsets.errors import DataError
from confsets.toolkit import Array, number
from confsets_delta.options import FitOptions
from confsets_delta.terms.blocks import Block, By
from confsets_delta.terms.coordinates import Coordinates
from confsets_delta.terms.formula import Declared
from confsets_delta.terms.inputs import Inputs
from confsets_delta.terms.irregular import Heaps, OutlierSlopes
from confsets_delta.terms.linear import LinearBlocks
from confsets_delta.terms.nesting import cluster_of
from confsets_delta.terms.smooths import KernelSpec, SmoothSpec, SplineSpec, is_flexible
from confsets_delta.terms.warp import Fence, InputDistribution
from confsets_kernels import dot_product

COLUMNS = "columns in a kernel model's terms"
FEWER_COLUMNS = "Merge levels, or leave a term out."
# With more inputs than this, the automatic model leaves their bends to its surface. A choice of
# speed or memory.
MAX_CURVES = 40
# A factor with more levels than this has too few rows in each to interact with anything. A
# judgement, checked by kernel_terms.py.
MAX_INTERACTING_LEVELS = 60
# The automatic model goes on past an input's data for this share of their range, then levels off. A
# judgement, checked by kernel_real_tables.py.
EXTRAPOLATION_SHARE = 0.15
# A search for bandwidths sees one row in so many, within this range. A choice of speed or memory.
SEARCH_THINNING = 4
SEARCH_ROWS = (700, 3000)


@dataclass(frozen=True)
class ModelTerm:
    """A row of `res.terms`.

    Attributes
    ----------
    inputs : tuple of int
        The inputs along which it is drawn.
    linear : tuple of int
        Its unpenalised or random blocks. With a `by` level, it owns that level's column of each.
    smooth : int or None
        Its kernel's block.
    irregular : tuple of int
        Its blocks for far values, heaps and breaks.
    """

    name: str
    inputs: tuple[int, ...]
    linear: tuple[int, ...]
    smooth: int | None = None
    by: By | None = None
    irregular: tuple[int, ...] = ()


def is_linear(kernel: Kernel) -> bool:
    return isinstance(kernel, dot_product.Linear)


class Structure:
    """The blocks to start from, without the constant, and the terms that own them.

    Attributes
    ----------
    specs : dict
        For each smooth block, how to build it again.
    joint : Searched or None
        The automatic model's surface over all its inputs, which joins if the data favour it.
    """

    def __init__(self, design: Inputs, sample: Sample, weights: Array, options: FitOptions) -> None:
        self.design = design
        self.weights = weights
        self.options = options
        self.groups = sample.groups
        self.Z = design.expand(list(sample.X.T))
        self.blocks: list[Block] = []
        self.terms: list[ModelTerm] = []
        self.specs: dict[int, SmoothSpec] = {}
        self.automatic = not (design.explicit or is_linear(options.kernel))
        self._linear_blocks = LinearBlocks(design, self.Z, weights, options.intercept)
        self._distributions: dict[int, InputDistribution] = {}
        builders = {"linear": self._add_linear, "s": self._add_smooth, "re": self._add_random}
        for term in design.declared:
            builders[term.kind](term)
        self.joint = self._joint() if self.automatic else None

    def distribution(self, j: int) -> InputDistribution:
        if j not in self._distributions:
            self._distributions[j] = InputDistribution(self.Z[j], self.weights)
        return self._distributions[j]

    def limits(self) -> tuple[tuple[int, Fence], ...]:
        """The fences beyond which the automatic model's curves level off."""
        fences = []
        for spec in self.specs.values():
            if self.automatic and spec.flexible:
                (j,) = spec.coordinates.columns
                low, high = self.distribution(j).values[[0, -1]]
                margin = EXTRAPOLATION_SHARE * (high - low)
                fences.append((j, Fence(low - margin, high + margin, margin)))
        return tuple(fences)

    def _inputs(self, columns: Sequence[int]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(i for j in columns for i in self.design.sources[j]))

    def _add(self, block: Block) -> int:
        if block not in self.blocks:
            count = block.count + sum(other.count for other in self.blocks)
            limits.enforce(COLUMNS, count, FEWER_COLUMNS)
            self.blocks.append(block)
        return self.blocks.index(block)

    def _add_line(self, columns: Sequence[int], curved: bool = False) -> int:
        """If `curved`, it is the line of a curve in the first column."""
        fence = self.distribution(columns[0]).fence if curved else None
        fences = ((columns[0], fence),) if fence else ()
        return self._add(self._linear_blocks.fixed(columns, self.blocks, fences))

    def _add_irregular(self, spec: SmoothSpec) -> tuple[int, ...]:
        columns, by = spec.coordinates.columns, spec.by
        blocks: list[Block] = [
            OutlierSlopes.of(j, warp.fence, self.distribution(j).values)
            for j, warp in spec.coordinates.warps.items()
            if warp.fence
        ]
        heaps = self.distribution(columns[0]).heaps if spec.flexible and len(columns) == 1 else None
        if heaps is not None and len(heaps):
            read = (*columns, by.column) if by else columns
            blocks.append(Heaps(read, tuple(heaps.tolist()), by))
        return tuple(map(self._add, blocks))

    def _add_linear(self, term: Declared) -> None:
        products = itertools.product(*(self.design.places[part] for part in term.parts))
        columns = self.design.columns_of(term.parts)
        curved = self.options.kernel.universal and len(self.design.terms) <= MAX_CURVES
        if self.automatic and curved and self._can_bend(columns[0]):
            spec = self._spec(columns, None, {})
            self._add_curve(term.name, spec, (self._add_line(columns, spec.flexible),))
        else:
            owned = tuple(map(self._add_line, products))
            self.terms.append(ModelTerm(term.name, self._inputs(columns), owned))

    def _can_bend(self, j: int) -> bool:
        return j not in self.design.levels and len(self.distribution(j).values) > 2

    def _add_random(self, term: Declared) -> None:
        columns = self.design.columns_of(term.expressions)
        if term.by is not None and (len(columns) != 2 or columns[1] in self.design.levels):
            raise DataError(
                f"In {term.name}, by= must be a number. For two factors write re(g, h)."
            )
        block = self._linear_blocks.random(columns)
        self.terms.append(ModelTerm(term.name, columns[:1], (self._add(block),)))

    def _add_smooth(self, term: Declared) -> None:
        columns = self.design.columns_of(term.parts)
        levels = self.design.levels
        if len(self.design.columns_of(term.expressions)) > len(term.expressions):
            raise DataError(f"Each argument of {term.name} must be one column.")
        if all(j in levels for j in columns):
            raise DataError(f"{term.name} needs a number. A factor enters as it is, or in re().")
        times = () if term.by is None else self.design.columns_of([term.by])
        named: dict[str, By | None] = {term.name: None}
        if times:
            named = self._multipliers(term.name, times[0])
            self._add_main_effect(times[0])
        periods = _periods(term, columns)
        bends = len(columns) > 1 or self._can_bend(columns[0]) or periods
        for name, by_level in named.items():
            spec = self._spec(columns, by_level, term.options, periods)
            warped = spec.coordinates.warps
            lines = tuple(
                self._add_line((j, *times), j in warped) for j in columns if j not in periods
            )
            if bends:
                self._add_curve(name, spec, lines)
            else:
                self.terms.append(ModelTerm(name, self._inputs(columns), lines, by=by_level))

    def _multipliers(self, name: str, by: int) -> dict[str, By | None]:
        """The curves of a term with `by=`: one for a number, or one for each level of a factor."""
        if by not in self.design.levels:
            return {name: By(by)}
        return {
            f"{name}[{level}]": By(by, code) for code, level in enumerate(self.design.levels[by])
        }

    def _add_main_effect(self, by: int) -> None:
        """Each curve is centred, so what it is multiplied by needs a term of its own."""
        declared = [t for t in self.design.declared if t.kind == "linear"]
        if all(self.design.columns_of(term.parts) != (by,) for term in declared):
            known = len(self.blocks)
            main = self._add_line((by,))
            if main == known:  # it is a new block
                name = self.design.names[self.design.sources[by][0]]
                self.terms.append(ModelTerm(name, self._inputs([by]), (main,)))

    def _add_curve(self, name: str, spec: SmoothSpec, lines: tuple[int, ...]) -> None:
        place = self._add(spec.initial_block())
        inputs = self._inputs(spec.coordinates.columns)
        self.specs[place] = spec
        self.terms.append(ModelTerm(name, inputs, lines, place, spec.by, self._add_irregular(spec)))

    def _coordinates(
        self, columns: Sequence[int], kernel: Kernel | None, periods: Any
    ) -> Coordinates:
        sizes = {j: len(self.design.levels[j]) for j in columns if j in self.design.levels}
        warps = {}
        if kernel is None or is_flexible(kernel):
            for j in sorted(set(columns) - {*sizes, *periods}):
                warp = self.distribution(j).warp
                if warp is not None:
                    warps[j] = warp
        return Coordinates(tuple(columns), warps, periods, sizes)

    def _spec(
        self, columns: tuple[int, ...], by: By | None, given: Any, periods: Any = None
    ) -> SmoothSpec:
        rank = self.options.max_rank
        if "k" in given:
            rank = int(number("k in s()", given["k"], 2, whole=True))
        kernel = self.options.curve_kernel if len(columns) == 1 else self.options.kernel
        if "kernel" in given:
            kernel = registry.resolve("kernel", Kernel, given["kernel"])
        coordinates = self._coordinates(columns, kernel, periods or {})
        if kernel is None:
            return SplineSpec(
                coordinates, by, self.Z, self.weights, rank, self.distribution(columns[0])
            )
        names = [self.design.names[self.design.sources[j][0]] for j in columns]
        return self._kernel_spec(coordinates, by, rank, kernel.aligned(names))

    def _kernel_spec(
        self, coordinates: Coordinates, by: By | None, rank: int | None, kernel: Kernel
    ) -> KernelSpec:
        subset = int(np.clip(self.weights.sum() / SEARCH_THINNING, *SEARCH_ROWS))
        return KernelSpec(coordinates, by, self.Z, self.weights, rank, kernel, subset)

    def _can_interact(self, j: int) -> bool:
        count = len(self.design.levels.get(j, ()))
        x = self.Z[j]
        # What is particular to one cluster is its noise, which the covariance allows for.
        groups = self.groups
        if count and groups is not None and (cluster_of(x.astype(int), groups, count) >= 0).all():
            return False
        return bool(np.ptp(x) > 0 and count <= MAX_INTERACTING_LEVELS)

    def _joint(self) -> KernelSpec | None:
        kernel = self.options.kernel
        columns = [j for j in range(len(self.Z)) if self._can_interact(j)]
        if len(columns) < (2 if kernel.universal else 1):
            return None
        coordinates = self._coordinates(columns, kernel, {})
        return self._kernel_spec(coordinates, None, self.options.max_rank, kernel)


def _periods(term: Declared, columns: tuple[int, ...]) -> dict[int, float]:
    """`period=24`, or for several inputs `period=(24, None)`."""
    given = term.options.get("period")
    if given is None:
        return {}
    periods = list(given) if isinstance(given, tuple | list) else [given]
    if len(periods) != len(columns):
        raise DataError(f"{term.name} needs a period for each input, or None, as in (24, None).")
    return {j: number("period", p) for j, p in zip(columns, periods, strict=True) if p is not None}
