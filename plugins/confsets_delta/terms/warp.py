"""How one input's values lie: far ones, heaps and a long tail, each of which a curve allows for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confsets.toolkit import Array

# An input with fewer distinct values has a knot at each, and needs none of this.
MIN_VALUES = 10
# Values are outliers if they are at most this share of the distinct ones, and lie past a gap this
# many times as wide as the range of the rest. A judgement, checked by kernel_real_tables.py.
MAX_OUTLIER_SHARE = 0.1
OUTLIER_GAP = 3.0
# A heap holds this share of the rows and this many, and so many times the mean count of so many
# values on each side. A judgement, checked by kernel_terms.py.
HEAP_SHARE = 0.05
HEAP_ROWS = 8
HEAP_RATIO = 5.0
HEAP_NEIGHBOURS = 4
# The warp's constants were calibrated on curves like the skewed input of kernel_defaults.py.
# A tail is long if, to its 5% point, it is this many times the other; given this many values.
TAIL = 0.05
LONG_TAIL_RATIO = 2.5
MIN_SKEWED_VALUES = 20
# Past this ratio the knee moves from the median towards the edge, where such an input bends most.
VERY_LONG_TAIL_RATIO = 5.0


@dataclass(frozen=True)
class Fence:
    r"""Leaves [low, high] as it is, and draws in a value that lies a distance d beyond it, to

    .. math::

        \text{knee} \cdot \log\{1 + \log(1 + d / \text{knee})\}
    """

    low: float
    high: float
    knee: float

    def passed(self, x: Array) -> bool:
        return bool(x.min() < self.low or x.max() > self.high)

    def _beyond(self, x: Array) -> tuple[Array, Array]:
        inside = x.clip(self.low, self.high)
        return inside, (x - inside) / self.knee

    def __call__(self, x: Array) -> Array:
        inside, beyond = self._beyond(x)
        return np.asarray(inside + self.knee * np.copysign(np.log1p(np.log1p(abs(beyond))), beyond))

    def stretch(self, x: Array) -> Array:
        """dx/du at each point."""
        beyond = abs(self._beyond(x)[1])
        return np.asarray((1 + beyond) * (1 + np.log1p(beyond)))


@dataclass(frozen=True)
class Warp:
    r"""Any fence, and then a logarithm that compresses a long tail.

    .. math::

        u = \text{knee} \cdot \log\Bigl(1 + \frac{x - \text{edge}}{\text{knee}}\Bigr)

    A negative knee suits a left tail. Behind the edge, where no data lie, it goes on as a parabola.
    Without a knee, u is x.
    """

    fence: Fence | None
    edge: float = 0.0
    knee: float | None = None

    def _distances(self, x: Array, knee: float) -> tuple[Array, Array]:
        distances = ((self.fence(x) if self.fence else x) - self.edge) / knee
        return np.maximum(distances, 0), np.minimum(distances, 0)

    def __call__(self, x: Array) -> Array:
        if self.knee is None:
            return self.fence(x) if self.fence else x
        ahead, behind = self._distances(x, self.knee)
        return np.asarray(self.knee * (np.log1p(ahead) + behind - behind**2 / 2))

    def length_scale(self, x: Array) -> Array:
        """At each point, the distance along x over which the warp bends."""
        if self.knee is None:
            assert self.fence is not None
            return self.fence.knee * self.fence.stretch(x)
        ahead, behind = self._distances(x, self.knee)
        stretch = self.fence.stretch(x) if self.fence else 1.0
        return np.asarray(abs(self.knee) * stretch * (1 + ahead) / (1 - behind))


class InputDistribution:
    """The distinct `values` of an input, and the weight at each."""

    def __init__(self, x: Array, weights: Array) -> None:
        if weights.min() == weights.max():  # several times quicker
            self.values = np.sort(x)
            self.counts = weights
            repeated = np.flatnonzero(self.values[1:] == self.values[:-1])
            if len(repeated):
                ends = np.delete(np.arange(len(x)), repeated)
                self.values = self.values[ends]
                self.counts = np.diff(ends, prepend=-1) * weights[0]
        else:
            self.values, place = np.unique(x, return_inverse=True)
            self.counts = np.bincount(place, weights)

    @cached_property
    def fence(self) -> Fence | None:
        """The fence between the bulk of the values and any outliers."""
        values = self.values
        if len(values) < MIN_VALUES:
            return None
        few = int(MAX_OUTLIER_SHARE * len(values))
        high = _last_near(values[-few - 1 :], values[few])
        low = -_last_near(-values[few::-1], -values[-few - 1])
        if low == -np.inf and high == np.inf:
            return None
        return Fence(low, high, (min(high, values[-1]) - max(low, values[0])) / 2)

    @cached_property
    def heaps(self) -> Array:
        """Values such as a 0 for "none", whose rows may differ in kind from those beside them."""
        counts = self.counts
        heaped = []
        if len(counts) >= MIN_VALUES:
            for k in np.flatnonzero(counts >= max(HEAP_SHARE * counts.sum(), HEAP_ROWS)):
                before = counts[max(k - HEAP_NEIGHBOURS, 0) : k]
                near = np.r_[before, counts[k + 1 : k + 1 + HEAP_NEIGHBOURS]]
                if counts[k] >= HEAP_RATIO * near.mean():
                    heaped.append(k)
        return np.asarray(self.values[heaped])

    @cached_property
    def warp(self) -> Warp | None:
        """A long tail is compressed by a logarithm, with its knee at the median or before."""
        fence, counts = self.fence, self.counts
        unwarped = Warp(fence) if fence else None
        if len(counts) < MIN_SKEWED_VALUES:
            return unwarped
        values = fence(self.values) if fence else self.values
        if len(self.heaps):
            counts = counts * ~np.isin(self.values, self.heaps)
        total = np.cumsum(counts)
        low, median, high = values[total.searchsorted(total[-1] * np.r_[TAIL, 0.5, 1 - TAIL])]
        short, long = sorted([median - low, high - median])
        if not long > LONG_TAIL_RATIO * short:
            return unwarped
        right_tail = high - median == long
        edge, beside_edge = values[[0, 1]] if right_tail else values[[-1, -2]]
        short_end = low if right_tail else high
        knee = abs(median - edge) * min(VERY_LONG_TAIL_RATIO * short / long, 1) ** 2
        knee = max(knee, abs(short_end - edge), abs(beside_edge - edge))
        return Warp(fence, edge, knee if right_tail else -knee)


def _last_near(outer: Array, start: float) -> float:
    """The last of these rising values before a far gap, or infinity. The rest begin at `start`."""
    far = np.flatnonzero(outer[1:] - outer[:-1] > OUTLIER_GAP * (outer[:-1] - start))
    return float(outer[far[0]]) if len(far) else np.inf
