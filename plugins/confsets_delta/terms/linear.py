"""Builds linear blocks that are far from collinear, without changing the model that they span."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from confsets.toolkit import Array
from confsets_delta.terms.blocks import Block, Columns, Linear, fenced
from confsets_delta.terms.inputs import Inputs
from confsets_delta.terms.warp import Fence

# A derived column, such as a power of a year, is orthogonalised against its fellows if they leave
# less than this share of its square. Below the second share it is exactly spanned. A numerical
# tolerance.
NEARLY_SPANNED = 1e-4
SPANNED = np.finfo(float).eps ** 1.5


class LinearBlocks:
    """Makes the `Linear` blocks. `present` holds each product that is an unpenalised term."""

    def __init__(self, design: Inputs, Z: Columns, weights: Array, intercept: bool) -> None:
        self.design = design
        self.Z = Z
        self.weights = weights
        self.mass = weights.sum()
        self.present: set[frozenset[int]] = set()
        for term in design.declared:
            if term.kind == "linear":
                places = [design.places[part] for part in term.parts]
                self.present |= {frozenset(columns) for columns in product(*places)}
            elif term.kind == "s" and term.by is not None:
                self.present.add(frozenset(design.places[term.by]))
        if intercept or any(columns <= design.levels.keys() for columns in self.present):
            self.present.add(frozenset())

    def _mean(self, values: Array) -> float:
        return float(values[0] + self.weights @ (values - values[0]) / self.mass)

    def _can_centre(self, columns: Sequence[int], some: Sequence[int]) -> bool:
        """Whether the model holds every product that centring these columns subtracts."""
        parts = (part for size in range(len(some)) for part in combinations(some, size + 1))
        return all(frozenset(columns) - set(part) in self.present for part in parts)

    def random(self, columns: Sequence[int]) -> Linear:
        return replace(self._scaled(self._product(columns, (), self.Z)), penalised=True)

    def fixed(
        self, columns: Sequence[int], others: Sequence[Block], fences: tuple[tuple[int, Fence], ...]
    ) -> Linear:
        """The product of these columns. `others` are the blocks so far."""
        numbers = [j for j in columns if j not in self.design.levels]
        choices = [numbers, *([j] for j in numbers), []]
        centred = next(c for c in choices if self._can_centre(columns, c))
        block = replace(self._product(columns, centred, fenced(self.Z, fences)), fences=fences)
        if len(block.numbers) > 1 and not block.factors and frozenset() in self.present:
            block = replace(block, origin=self._mean(block.entries(self.Z)))
        return self._orthogonalised(self._scaled(block), others)

    def _product(self, columns: Sequence[int], centred: Sequence[int], Z: Columns) -> Linear:
        levels = self.design.levels
        factors = tuple(sorted(j for j in columns if j in levels))
        numbers = tuple(sorted(j for j in columns if j not in levels))
        centres = tuple(self._mean(Z[j]) if j in centred else 0.0 for j in numbers)
        return Linear(numbers, factors, tuple(len(levels[j]) for j in factors), centres)

    def _scaled(self, block: Linear) -> Linear:
        if not block.numbers:
            return block
        block = replace(block, scale=1.0)
        square = self.weights @ block.entries(self.Z) ** 2 / self.mass
        return replace(block, scale=math.sqrt(square) or 1.0)

    def _orthogonalised(self, block: Linear, others: Sequence[Block]) -> Linear:
        sources = self.design.sources
        if len(block.columns) != 1 or block.columns[0] < len(self.design.terms):
            return block
        alike = [
            other
            for other in others
            if isinstance(other, Linear) and len(other.numbers) == len(other.columns) == 1
            if sources[other.numbers[0]] == sources[block.numbers[0]] and other != block
        ]
        if not alike:
            return block
        roots = np.sqrt(self.weights)
        own = block.entries(self.Z)
        basis = np.column_stack([other.entries(self.Z) for other in alike])
        coef = np.linalg.lstsq(basis * roots[:, None], own * roots, rcond=None)[0]
        residual_share = self.weights @ (own - basis @ coef) ** 2 / self.mass
        if not SPANNED < residual_share < NEARLY_SPANNED:
            return block
        less = tuple(zip(alike, (coef * block.scale).tolist(), strict=True))
        return self._scaled(replace(block, less=less))
