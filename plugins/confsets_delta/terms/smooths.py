"""How a smooth term's block is built: on knots, or from a kernel whose bandwidths are searched."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array
from confsets_delta.design.cells import Cells, cells_of, marks
from confsets_delta.terms.blocks import By, Columns, Smooth
from confsets_delta.terms.coordinates import Coordinates
from confsets_delta.terms.warp import Spread
from confsets_kernels.factor import FULL_ACCURACY, Factor
from confsets_kernels.stationary import Matern32

# A Matérn kernel this many times as wide as the input's range is all but a cubic spline, which
# has no bandwidth to search.
SPLINE_WIDTH = 3.0
# The same for a periodic input, in periods.
CIRCLE_WIDTH = 0.4
FIRST_TOLERANCE, FIRST_RANK = 1e-4, 30
MOST_KNOTS = 400
# A knee moves towards the edge by this factor a step, while it leaves so many values before it.
KNEE_STEP, KNEE_VALUES = 4.0, 3


def is_flexible(kernel: Kernel) -> bool:
    """Whether a curve of this kernel may be warped and broken.

    A bandwidth that is given is in the data's own units, and a polynomial must stay one.
    """
    return kernel.universal and not kernel.fixed


@dataclass(frozen=True, eq=False)
class Recipe(ABC):
    """A smooth of the rows Z. `rows` marks those that it applies to."""

    coordinates: Coordinates
    by: By | None
    Z: Columns
    weights: Array
    most_rank: int | None

    @cached_property
    def rows(self) -> slice | Array:
        return slice(None) if self.by is None else self.by(self.Z) != 0

    @property
    def flexible(self) -> bool:
        return True

    def block(self, kernel: Kernel, factor: Factor, knots: Array | None = None) -> Smooth:
        """With `by`, it is centred, which leaves the groups' levels to their own term."""
        block = Smooth(self.coordinates, kernel, factor, knots=knots)
        if self.by is None:
            return block
        shares = self.weights[self.rows] / self.weights[self.rows].sum()
        centre = block.rows([x[self.rows] for x in self.Z]).project(shares[None])[0]
        return replace(block, by=self.by, centre=centre)

    @abstractmethod
    def first(self) -> Smooth:
        """The block to start from."""


@dataclass(frozen=True, eq=False)
class Spline(Recipe):
    """The default for one input: a wide Matérn 3/2 kernel, with features at a few knots."""

    spread: Spread

    @cached_property
    def position(self) -> Array:
        return self.coordinates.unwound(self.Z[self.coordinates.columns[0]][self.rows])

    @cached_property
    def values(self) -> Array:
        if self.by or self.coordinates.periods:
            return np.unique(self.position)
        return self.coordinates.unwound(self.spread.values)

    @property
    def most_knots(self) -> int:
        return min(len(self.values), self.most_rank or MOST_KNOTS)

    def sharper(self) -> Self | None:
        """With a long tail's warp nearer to the logarithm, if it has values to resolve there."""
        column = self.coordinates.columns[0]
        warp = self.coordinates.warps.get(column)
        if warp is None or warp.knee is None:
            return None
        knee = warp.knee / KNEE_STEP
        if np.count_nonzero(abs(self.spread.values - warp.edge) < abs(knee)) < KNEE_VALUES:
            return None
        warps = {column: replace(warp, knee=knee)}
        return replace(self, coordinates=replace(self.coordinates, warps=warps))

    def on_knots(self, count: int) -> Smooth:
        knots = marks(self.values, min(count, self.most_knots))
        points, near = self.coordinates.of_unwound(knots), knots[[0, -1]]
        if (fence := self.spread.fence) and self.coordinates.warps:
            near = self.coordinates.unwound(self.spread.values[[0, -1]].clip(fence.low, fence.high))
        width = SPLINE_WIDTH * np.ptp(near) or 1.0
        for period in self.coordinates.periods.values():
            # On a circle the features are less like cubics, so these get shorter gaps.
            knots = np.union1d(knots, np.linspace(0, period, 4 * count))
            width = CIRCLE_WIDTH * period
        kernel = Matern32().scaled(points[0], np.array(width))
        factor = kernel.factor(points, FULL_ACCURACY)
        return self.block(kernel, factor, knots if len(knots) > 1 else None)

    @property
    def first_knots(self) -> int:
        """A cubic spline's degrees of freedom grow as about the fifth root of the rows."""
        return int(min(max(2.2 * self.weights[self.rows].sum() ** 0.2, 14), 30))

    def first(self) -> Smooth:
        return self.on_knots(self.first_knots)


@dataclass(frozen=True, eq=False)
class Searched(Recipe):
    """Any kernel, of any inputs. Bandwidths are in multiples of `scale`, one for each input."""

    kernel: Kernel
    subset: int
    fineness: int = 1

    @property
    def flexible(self) -> bool:
        return is_flexible(self.kernel)

    @cached_property
    def cells(self) -> Cells:
        """The rows in the inputs' own values."""
        columns, sizes = self.coordinates.columns, self.coordinates.sizes
        X = np.column_stack([self.Z[j][self.rows] for j in columns])
        weights = self.weights[self.rows]
        # Bins would average a factor's codes or a period's phases; a third column rules them out.
        if len(columns) < 3 and (sizes or self.coordinates.periods):
            cells = cells_of(X[:, [0, -1, -1]], weights, None, self.fineness, self.subset)
            return replace(cells, points=cells.points[:, : len(columns)])
        return cells_of(X, weights, None, self.fineness, self.subset)

    @cached_property
    def points(self) -> Array:
        return self.coordinates(
            dict(zip(self.coordinates.columns, self.cells.points.T, strict=True))
        )

    @cached_property
    def units(self) -> tuple[Array, Array]:
        """Each coordinate's mean, and its input's standard deviation."""
        owners, counts = self.coordinates.owners, self.cells.counts
        origin = counts @ self.points / counts.sum()
        variances = np.bincount(owners, counts @ (self.points - origin) ** 2 / counts.sum())
        return origin, np.where(variances > 0, np.sqrt(variances), 1)[owners]

    def at(self, widths: Array, tolerance: float, rank: int) -> Smooth:
        origin, scale = self.units
        kernel = self.kernel.scaled(origin, scale * widths[self.coordinates.owners])
        factor = kernel.factor(self.points, max(tolerance, FULL_ACCURACY), self.most_rank or rank)
        return self.block(kernel, factor)

    def first(self) -> Smooth:
        count = len(self.coordinates.columns)
        return self.at(np.full(count, 0.7 * np.sqrt(count)), FIRST_TOLERANCE, FIRST_RANK)
