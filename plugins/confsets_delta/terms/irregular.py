"""The blocks that take up what is not smooth in a curve: far values, heaps, kinks and jumps."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from confsets.toolkit import Array
from confsets_delta.design.cells import locate
from confsets_delta.memory import ones
from confsets_delta.terms.block_rows import BlockRows, Computed, Cubic, Indexed
from confsets_delta.terms.blocks import MANY_ROWS, Block, By, Columns
from confsets_delta.terms.warp import Fence

# A break is fitted, and reported, past this probability. Many a smooth peak gets a lower one.
# Calibrated on kernel_problems.py.
DETECTION_PROBABILITY = 0.85


@dataclass(frozen=True)
class OutlierSlopes(Block):
    """What a fence takes off the input, over `scales`: a slope for each side that has far values.

    So the function may stay straight all the way out, but the far rows do not set its slope.
    """

    columns: tuple[int, ...]
    fence: Fence
    scales: tuple[float, ...]
    penalised = False

    @classmethod
    def of(cls, column: int, fence: Fence, values: Array) -> OutlierSlopes:
        ends = values[[0, -1]]
        excess = abs(ends - fence(ends))
        return cls((column,), fence, tuple(excess[excess > 0].tolist()))

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.scales)

    def rows(self, Z: Columns) -> BlockRows:
        excess = Z[self.columns[0]] - self.fence(Z[self.columns[0]])
        side = np.where(excess > 0, self.count - 1, 0)
        return Indexed(side, excess / np.take(self.scales, side), self.count)


@dataclass(frozen=True)
class Heaps(Block):
    """A random effect for each heaped value. It is no part of any slope."""

    columns: tuple[int, ...]
    values: tuple[float, ...]
    by: By | None = None
    penalised = True

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.values)

    def rows(self, Z: Columns) -> BlockRows:
        x = Z[self.columns[0]]
        index = np.searchsorted(self.values, x).clip(max=self.count - 1)
        entries = 1.0 * (x == np.take(self.values, index))
        return Indexed(index, entries if self.by is None else entries * self.by(Z), self.count)

    def rise(self, before: Columns, after: Columns) -> Array:
        return np.zeros((len(before[0]), self.count))


@dataclass(frozen=True)
class Axis:
    """An input's position t: (x - origin) / unit behind any fence, or its phase in a period."""

    column: int
    origin: float
    unit: float
    periodic: bool = False
    fence: Fence | None = None

    def __call__(self, x: Array) -> Array:
        t = ((self.fence(x) if self.fence else x) - self.origin) / self.unit
        return t % 1 if self.periodic else t

    def input_at(self, t: Array) -> Array:
        return self.origin + self.unit * t

    def shapes(self, places: Array) -> tuple[Array, Array]:
        """A hinge and then a step at each place, as coefficients on 1, t and t², shape (3, 2q).

        The first array counts only past the place. The second counts throughout: it closes a
        periodic shape on itself.
        """
        past, always = np.zeros((2, 3, 2, len(places)))
        past[0, 0] = -places  # the hinge t - c
        past[1, 0] = 1
        past[0, 1] = 1  # the step
        if self.periodic:
            always[1, 0] = places - 0.5
            always[2, 0] = -0.5
            always[1, 1] = -1
        return past.reshape(3, -1), always.reshape(3, -1)


@dataclass(frozen=True)
class BreakReport:
    """A break in the input's units. `size` is the jump, or the change of slope, before any link."""

    kind: str
    place: float
    lower: float
    upper: float
    size: float
    probability: float

    @property
    def detected(self) -> bool:
        return self.probability > DETECTION_PROBABILITY


@dataclass(frozen=True, eq=False)
class Break(Block):
    """Hinges and steps at `places`, in a few sums.

    For a detected break, the first is its posterior mean, and is fitted at `ridge`. The others are
    the posterior's principal deviations from the fit. They are pinned at 0 with a prior variance of
    1, so that the uncertainty about the break enters every covariance as a bias would.

    Attributes
    ----------
    has_steps : bool
        Whether any of its shapes are steps.
    ridge_share : float
        The part of its tuned ridge that the curve keeps, since it may have no break after all.
    pieces : (q + 1, 3, k) array
        Between places, the features' coefficients on 1, t and t².
    """

    axis: Axis
    by: By | None
    places: Array
    pieces: Array
    has_steps: bool
    ridge: float | None
    ridge_share: float
    report: BreakReport
    penalised = False

    @staticmethod
    def pieces_of(axis: Axis, places: Array, weights: Array) -> Array:
        """For (2q, k) weights on the axis's shapes."""
        past, always = axis.shapes(places)
        gains = (past.T[:, :, None] * weights[:, None]).reshape(2, len(places), 3, -1).sum(axis=0)
        return np.cumsum(np.concatenate([(always @ weights)[None], gains]), axis=0)

    @property
    def columns(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self.axis.column, self.by.column) if self.by else (self.axis.column,)

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self.pieces.shape[2])

    @property
    def pinned(self) -> Array:
        """Which coefficients stay at 0: all but the posterior mean's."""
        fitted = 0 if self.ridge is None else 1
        return np.arange(self.count) >= fitted

    def _on_pieces(self, Z: Columns, t: Array, inside: Array) -> Array:
        """The features at t, by the pieces that hold the positions `inside`."""
        pieces = self.pieces[self.places.searchsorted(inside, "right")]
        t = t[:, None]
        features: Array = pieces[:, 0] + t * (pieces[:, 1] + t * pieces[:, 2])
        return features if self.by is None else features * self.by(Z)[:, None]

    def features(self, Z: Columns, rows: slice | Array = slice(None)) -> Array:
        t = self.axis(Z[self.axis.column][rows])
        return self._on_pieces([column[rows] for column in Z], t, t)

    def rise(self, before: Columns, after: Columns) -> Array:
        """A slope at a point leaves the jumps out."""
        start, end = (self.axis(Z[self.axis.column]) for Z in (before, after))
        if self.axis.periodic:  # a step may cross the end of the period
            end = end - np.round(end - start)
        return self._on_pieces(after, end, start) - self._on_pieces(before, start, start)

    def rows(self, Z: Columns) -> BlockRows:
        if len(Z[0]) <= MANY_ROWS:
            return Computed(partial(self.features, Z), len(Z[0]), self.count)
        t = self.axis(Z[self.axis.column])
        entries = ones(len(t)) if self.by is None else self.by(Z)
        cubics = np.pad(self.pieces, ((0, 0), (0, 1), (0, 0))).reshape(-1, self.count)
        return Cubic(locate(t, self.places), entries, t, cubics)
