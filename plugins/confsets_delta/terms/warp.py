"""How one input's values lie: far ones, heaps and a long tail, each of which a curve allows for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confsets.toolkit import Array

# An input with fewer distinct values has a knot at each, and needs none of this.
FEWEST_VALUES = 10
# Values are far if they are at most this share of the distinct ones, and lie past a gap this many
# times as wide as the range of the rest.
MOST_FAR, FAR_GAP = 0.1, 3.0
# A heap holds this share of the rows and this many, and so many times the usual value near it.
HEAP_SHARE, HEAP_ROWS, HEAP_RATIO, NEAR = 0.05, 8, 5.0, 4
# A tail is long if, to its 5% point, it is this many times the other; given this many values.
SKEW, SKEWED_VALUES, TAIL = 2.5, 20, 0.05
# Past this ratio the knee moves from the median towards the edge, where such an input bends most.
VERY_SKEW = 5.0


@dataclass(frozen=True)
class Fence:
    """Leaves [low, high] as it is, and draws what lies d knees beyond it to log(1 + log(1 + d))."""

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
    """Any fence, and then u = knee · log(1 + (x - edge) / knee); a negative knee suits a left tail.

    Behind the edge, where no data lie, it goes on as a parabola. Without a knee, u is x.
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

    def reach(self, x: Array) -> Array:
        """At each point, the distance along x over which the warp bends."""
        if self.knee is None:
            assert self.fence is not None
            return self.fence.knee * self.fence.stretch(x)
        ahead, behind = self._distances(x, self.knee)
        stretch = self.fence.stretch(x) if self.fence else 1.0
        return np.asarray(abs(self.knee) * stretch * (1 + ahead) / (1 - behind))


class Spread:
    """The distinct `values` of an input, and the weight at each."""

    def __init__(self, x: Array, weights: Array) -> None:
        if weights.min() == weights.max():  # several times quicker
            self.values, self.counts = np.sort(x), weights
            if len(ends := np.flatnonzero(self.values[1:] == self.values[:-1])):
                ends = np.delete(np.arange(len(x)), ends)
                self.values, self.counts = self.values[ends], np.diff(ends, prepend=-1) * weights[0]
        else:
            self.values, place = np.unique(x, return_inverse=True)
            self.counts = np.bincount(place, weights)

    @cached_property
    def fence(self) -> Fence | None:
        values = self.values
        if len(values) < FEWEST_VALUES:
            return None
        few = int(MOST_FAR * len(values))
        high = _last_near(values[-few - 1 :], values[few])
        low = -_last_near(-values[few::-1], -values[-few - 1])
        if low == -np.inf and high == np.inf:
            return None
        return Fence(low, high, (min(high, values[-1]) - max(low, values[0])) / 2)

    @cached_property
    def heaps(self) -> Array:
        """Values such as a 0 for "none", whose rows may differ in kind from those beside them."""
        counts, found = self.counts, []
        if len(counts) >= FEWEST_VALUES:
            for k in np.flatnonzero(counts >= max(HEAP_SHARE * counts.sum(), HEAP_ROWS)):
                near = np.r_[counts[max(k - NEAR, 0) : k], counts[k + 1 : k + 1 + NEAR]]
                if counts[k] >= HEAP_RATIO * near.mean():
                    found.append(k)
        return np.asarray(self.values[found])

    @cached_property
    def warp(self) -> Warp | None:
        """A long tail is compressed by a logarithm, with its knee at the median or before."""
        fence, counts = self.fence, self.counts
        if len(counts) >= SKEWED_VALUES:
            values = fence(self.values) if fence else self.values
            total = np.cumsum(
                counts * ~np.isin(self.values, self.heaps) if len(self.heaps) else counts
            )
            low, middle, high = values[total.searchsorted(total[-1] * np.r_[TAIL, 0.5, 1 - TAIL])]
            short, long = sorted([middle - low, high - middle])
            if long > SKEW * short:
                right = high - middle == long
                edge, beside, tail = (*values[:2], low) if right else (*values[:-3:-1], high)
                knee = abs(middle - edge) * min(VERY_SKEW * short / long, 1) ** 2
                knee = max(knee, abs(tail - edge), abs(beside - edge))
                return Warp(fence, edge, knee if right else -knee)
        return Warp(fence) if fence else None


def _last_near(outer: Array, start: float) -> float:
    """The last of these rising values before a far gap, or infinity. The rest begin at `start`."""
    far = np.flatnonzero(outer[1:] - outer[:-1] > FAR_GAP * (outer[:-1] - start))
    return float(outer[far[0]]) if len(far) else np.inf
