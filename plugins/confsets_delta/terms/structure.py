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
from confsets_delta.terms.irregular import Far, Heaps
from confsets_delta.terms.lines import Lines
from confsets_delta.terms.nesting import cluster_of
from confsets_delta.terms.smooths import Recipe, Searched, Spline, is_flexible
from confsets_delta.terms.warp import Fence, Spread
from confsets_kernels import dot_product

COLUMNS = "columns in a kernel model's terms"
FEWER_COLUMNS = "Merge levels, or leave a term out."
# With more inputs than this, the automatic model leaves their bends to its surface.
MOST_CURVES = 40
# A factor with more levels than this has too few rows in each to interact with anything.
MOST_INTERACTING_LEVELS = 60
# The automatic model goes on past an input's data for this share of their range, then levels off.
HORIZON = 0.15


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
    recipes : dict
        For each smooth block, how to build it again.
    joint : Searched or None
        The automatic model's surface over all its inputs, which joins if the data favour it.
    """

    def __init__(self, design: Inputs, sample: Sample, weights: Array, options: FitOptions) -> None:
        self.design, self.weights, self.options = design, weights, options
        self.Z, self.groups = design.expand(list(sample.X.T)), sample.groups
        self.blocks: list[Block] = []
        self.terms: list[ModelTerm] = []
        self.recipes: dict[int, Recipe] = {}
        self.automatic = not (design.explicit or is_linear(options.kernel))
        self._lines = Lines(design, self.Z, weights, options.intercept)
        self._spreads: dict[int, Spread] = {}
        builders = {"linear": self._add_linear, "s": self._add_smooth, "re": self._add_random}
        for term in design.declared:
            builders[term.kind](term)
        self.joint = self._joint() if self.automatic else None

    def spread(self, j: int) -> Spread:
        if j not in self._spreads:
            self._spreads[j] = Spread(self.Z[j], self.weights)
        return self._spreads[j]

    def horizons(self) -> tuple[tuple[int, Fence], ...]:
        """Where the automatic model's curves level off. No one asked for them to go on straight."""
        found = []
        for recipe in self.recipes.values():
            if self.automatic and recipe.flexible:
                (j,) = recipe.coordinates.columns
                low, high = self.spread(j).values[[0, -1]]
                margin = HORIZON * (high - low)
                found.append((j, Fence(low - margin, high + margin, margin)))
        return tuple(found)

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
        fence = self.spread(columns[0]).fence if curved else None
        return self._add(
            self._lines.fixed(columns, self.blocks, ((columns[0], fence),) if fence else ())
        )

    def _add_irregular(self, recipe: Recipe) -> tuple[int, ...]:
        columns, by = recipe.coordinates.columns, recipe.by
        blocks: list[Block] = [
            Far.of(j, warp.fence, self.spread(j).values)
            for j, warp in recipe.coordinates.warps.items()
            if warp.fence
        ]
        if recipe.flexible and len(columns) == 1 and len(heaps := self.spread(columns[0]).heaps):
            read = (*columns, by.column) if by else columns
            blocks.append(Heaps(read, tuple(heaps.tolist()), by))
        return tuple(map(self._add, blocks))

    def _add_linear(self, term: Declared) -> None:
        products = itertools.product(*(self.design.places[part] for part in term.parts))
        columns = self.design.columns_of(term.parts)
        curved = self.options.kernel.universal and len(self.design.terms) <= MOST_CURVES
        if self.automatic and curved and self._can_bend(columns[0]):
            recipe = self._recipe(columns, None, {})
            self._add_curve(term.name, recipe, (self._add_line(columns, recipe.flexible),))
        else:
            owned = tuple(map(self._add_line, products))
            self.terms.append(ModelTerm(term.name, self._inputs(columns), owned))

    def _can_bend(self, j: int) -> bool:
        return j not in self.design.levels and len(self.spread(j).values) > 2

    def _add_random(self, term: Declared) -> None:
        columns = self.design.columns_of(term.expressions)
        if term.by is not None and (len(columns) != 2 or columns[1] in self.design.levels):
            raise DataError(
                f"In {term.name}, by= must be a number. For two factors write re(g, h)."
            )
        block = self._lines.random(columns)
        self.terms.append(ModelTerm(term.name, columns[:1], (self._add(block),)))

    def _add_smooth(self, term: Declared) -> None:
        columns, levels = self.design.columns_of(term.parts), self.design.levels
        if len(self.design.columns_of(term.expressions)) > len(term.expressions):
            raise DataError(f"Each argument of {term.name} must be one column.")
        if all(j in levels for j in columns):
            raise DataError(f"{term.name} needs a number. A factor enters as it is, or in re().")
        named: dict[str, By | None] = {term.name: None}
        times = () if term.by is None else self.design.columns_of([term.by])
        if times:
            by = times[0]
            named = {term.name: By(by)}
            if by in levels:
                named = {f"{term.name}[{v}]": By(by, code) for code, v in enumerate(levels[by])}
            self._add_main_effect(by)
        periods = _periods(term, columns)
        bends = len(columns) > 1 or self._can_bend(columns[0]) or periods
        for name, by_level in named.items():
            recipe = self._recipe(columns, by_level, term.options, periods)
            warped = recipe.coordinates.warps
            lines = tuple(
                self._add_line((j, *times), j in warped) for j in columns if j not in periods
            )
            if bends:
                self._add_curve(name, recipe, lines)
            else:
                self.terms.append(ModelTerm(name, self._inputs(columns), lines, by=by_level))

    def _add_main_effect(self, by: int) -> None:
        """Each curve is centred, so what it is multiplied by needs a term of its own."""
        declared = [t for t in self.design.declared if t.kind == "linear"]
        if all(self.design.columns_of(term.parts) != (by,) for term in declared):
            known = len(self.blocks)
            if (main := self._add_line((by,))) == known:
                self.terms.append(
                    ModelTerm(
                        self.design.names[self.design.sources[by][0]], self._inputs([by]), (main,)
                    )
                )

    def _add_curve(self, name: str, recipe: Recipe, lines: tuple[int, ...]) -> None:
        place, inputs = self._add(recipe.first()), self._inputs(recipe.coordinates.columns)
        self.recipes[place] = recipe
        self.terms.append(
            ModelTerm(name, inputs, lines, place, recipe.by, self._add_irregular(recipe))
        )

    def _coordinates(
        self, columns: Sequence[int], kernel: Kernel | None, periods: Any
    ) -> Coordinates:
        sizes = {j: len(self.design.levels[j]) for j in columns if j in self.design.levels}
        warps = {}
        if kernel is None or is_flexible(kernel):
            for j in sorted(set(columns) - {*sizes, *periods}):
                if (warp := self.spread(j).warp) is not None:
                    warps[j] = warp
        return Coordinates(tuple(columns), warps, periods, sizes)

    def _recipe(
        self, columns: tuple[int, ...], by: By | None, given: Any, periods: Any = None
    ) -> Recipe:
        rank = self.options.max_rank
        if "k" in given:
            rank = int(number("k in s()", given["k"], 2, whole=True))
        kernel = self.options.curve_kernel if len(columns) == 1 else self.options.kernel
        if "kernel" in given:
            kernel = registry.resolve("kernel", Kernel, given["kernel"])
        coordinates = self._coordinates(columns, kernel, periods or {})
        if kernel is None:
            return Spline(coordinates, by, self.Z, self.weights, rank, self.spread(columns[0]))
        names = [self.design.names[self.design.sources[j][0]] for j in columns]
        return self._searched(coordinates, by, rank, kernel.aligned(names))

    def _searched(
        self, coordinates: Coordinates, by: By | None, rank: int | None, kernel: Kernel
    ) -> Searched:
        # The search sees more of a larger sample, whose fit can afford it and needs it.
        subset = int(np.clip(self.weights.sum() / 4, 700, 3000))
        return Searched(coordinates, by, self.Z, self.weights, rank, kernel, subset)

    def _can_interact(self, j: int) -> bool:
        count, x = len(self.design.levels.get(j, ())), self.Z[j]
        # What is particular to one cluster is its noise, which the covariance allows for.
        groups = self.groups
        if count and groups is not None and (cluster_of(x.astype(int), groups, count) >= 0).all():
            return False
        return bool(np.ptp(x) > 0 and count <= MOST_INTERACTING_LEVELS)

    def _joint(self) -> Searched | None:
        kernel = self.options.kernel
        columns = [j for j in range(len(self.Z)) if self._can_interact(j)]
        if len(columns) < (2 if kernel.universal else 1):
            return None
        coordinates = self._coordinates(columns, kernel, {})
        return self._searched(coordinates, None, self.options.max_rank, kernel)


def _periods(term: Declared, columns: tuple[int, ...]) -> dict[int, float]:
    """`period=24`, or for several inputs `period=(24, None)`."""
    if (given := term.options.get("period")) is None:
        return {}
    periods = list(given) if isinstance(given, tuple | list) else [given]
    if len(periods) != len(columns):
        raise DataError(f"{term.name} needs a period for each input, or None, as in (24, None).")
    return {j: number("period", p) for j, p in zip(columns, periods, strict=True) if p is not None}
