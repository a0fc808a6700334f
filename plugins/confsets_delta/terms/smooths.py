"""How a smooth term's block is built: on knots, or from a kernel whose bandwidths are searched."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array
from confsets_delta.design.cells import Cells, cells_of, spaced_values
from confsets_delta.terms.blocks import By, Columns, Smooth
from confsets_delta.terms.coordinates import Coordinates
from confsets_delta.terms.warp import InputDistribution
from confsets_kernels.factor import FULL_ACCURACY, Factor
from confsets_kernels.stationary import Matern32

# A Matérn kernel this many times as wide as the input's range is all but a cubic spline, which has
# no bandwidth to search. Then the same for a periodic input, in periods. A judgement, checked by
# kernel_terms.py.
SPLINE_WIDTH = 3.0
CIRCLE_WIDTH = 0.4
# A spline starts with 2.2 n^0.2 knots, from 14 to 30, since its edf grow about as fast. A
# judgement, checked by kernel_terms.py.
KNOT_FACTOR = 2.2
KNOT_POWER = 0.2
INITIAL_KNOTS = (14, 30)
# The most knots, unless `max_rank` is given. A choice of speed or memory.
MAX_KNOTS = 400
# A periodic spline's features are less like cubics, so they are interpolated on this many times as
# many gaps.
PERIODIC_GAPS = 4
# A kernel's search starts from this bandwidth, in standard deviations times the root of the number
# of inputs, with a factor of this tolerance and rank. A judgement.
INITIAL_WIDTH = 0.7
INITIAL_TOLERANCE = 1e-4
INITIAL_RANK = 30
# A knee moves towards the edge by this factor a step, while it leaves so many values before it.
# Calibrated on curves like the skewed input of kernel_defaults.py.
KNEE_STEP = 4.0
KNEE_VALUES = 3


def is_flexible(kernel: Kernel) -> bool:
    """Whether a curve of this kernel may be warped and broken.

    A bandwidth that is given is in the data's own units, and a polynomial must stay one.
    """
    return kernel.universal and not kernel.fixed


@dataclass(frozen=True, eq=False)
class SmoothSpec(ABC):
    """How to build the block of a smooth term, at the inputs Z. `rows` are those it applies to."""

    coordinates: Coordinates
    by: By | None
    Z: Columns
    weights: Array
    max_rank: int | None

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
    def initial_block(self) -> Smooth:
        """The block to start from."""


@dataclass(frozen=True, eq=False)
class SplineSpec(SmoothSpec):
    r"""The default for one input: a wide Matérn 3/2 kernel, with features at a few knots.

    .. math::

        k(x, x') = (1 + d)\, e^{-d}, \qquad
        d = \frac{\sqrt3\, \lvert x - x' \rvert}{3 \cdot \text{range}}

    The features are the Nyström ones at the knots, after any `Warp` of x.
    """

    distribution: InputDistribution

    @cached_property
    def position(self) -> Array:
        return self.coordinates.unrolled(self.Z[self.coordinates.columns[0]][self.rows])

    @cached_property
    def values(self) -> Array:
        if self.by or self.coordinates.periods:
            return np.unique(self.position)
        return self.coordinates.unrolled(self.distribution.values)

    @property
    def max_knots(self) -> int:
        return min(len(self.values), self.max_rank or MAX_KNOTS)

    def sharper(self) -> Self | None:
        """With a long tail's warp nearer to the logarithm, if it has values to resolve there."""
        column = self.coordinates.columns[0]
        warp = self.coordinates.warps.get(column)
        if warp is None or warp.knee is None:
            return None
        knee = warp.knee / KNEE_STEP
        if np.count_nonzero(abs(self.distribution.values - warp.edge) < abs(knee)) < KNEE_VALUES:
            return None
        warps = {column: replace(warp, knee=knee)}
        return replace(self, coordinates=replace(self.coordinates, warps=warps))

    def on_knots(self, count: int) -> Smooth:
        knots = spaced_values(self.values, min(count, self.max_knots))
        points = self.coordinates.of_unrolled(knots)
        near = knots[[0, -1]]
        fence = self.distribution.fence
        if fence and self.coordinates.warps:  # outliers do not count in the range
            near = self.coordinates.unrolled(
                self.distribution.values[[0, -1]].clip(fence.low, fence.high)
            )
        width = SPLINE_WIDTH * np.ptp(near) or 1.0
        for period in self.coordinates.periods.values():
            knots = np.union1d(knots, np.linspace(0, period, PERIODIC_GAPS * count))
            width = CIRCLE_WIDTH * period
        kernel = Matern32().scaled(points[0], np.array(width))
        factor = kernel.factor(points, FULL_ACCURACY)
        return self.block(kernel, factor, knots if len(knots) > 1 else None)

    @property
    def initial_knots(self) -> int:
        count = KNOT_FACTOR * self.weights[self.rows].sum() ** KNOT_POWER
        return int(np.clip(count, *INITIAL_KNOTS))

    def initial_block(self) -> Smooth:
        return self.on_knots(self.initial_knots)


@dataclass(frozen=True, eq=False)
class KernelSpec(SmoothSpec):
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
        factor = kernel.factor(self.points, max(tolerance, FULL_ACCURACY), self.max_rank or rank)
        return self.block(kernel, factor)

    def initial_block(self) -> Smooth:
        count = len(self.coordinates.columns)
        widths = np.full(count, INITIAL_WIDTH * np.sqrt(count))
        return self.at(widths, INITIAL_TOLERANCE, INITIAL_RANK)
