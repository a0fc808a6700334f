"""The functions of θ behind an average effect or a transform."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.families.base import IndexFamily, ParametricFamily
from confsets_resampling.profile.null import Quantity

ENDLESS = np.array([-np.inf, np.inf])


@dataclass(frozen=True, eq=False)
class WeightedMeans(Quantity):
    """Σ wᵢ μ(xᵢ), over rows X with these offsets. It lies within `reach` of 0."""

    family: ParametricFamily
    X: Array
    offset: Array
    weights: Array
    reach: float = np.inf

    @classmethod
    def of(
        cls, family: ParametricFamily, X: Array, offset: Array, weights: Array, reach: float
    ) -> WeightedMeans:
        """With equal rows merged."""
        rows, place = np.unique(np.column_stack([X, offset]), axis=0, return_inverse=True)
        return cls(family, rows[:, :-1], rows[:, -1], np.bincount(place.ravel(), weights), reach)

    def values(self, thetas: Array) -> Array:
        if isinstance(family := self.family, IndexFamily):
            means = family.mean(thetas @ family.design(self.X).T + self.offset)
        else:
            means = family.prob(thetas, self.X)
        return np.asarray(means @ self.weights)[:, None]

    def gradients(self, thetas: Array) -> Array:
        if isinstance(family := self.family, IndexFamily):
            design = family.design(self.X)
            slopes = family.slope(thetas @ design.T + self.offset)
            return np.asarray(slopes @ (self.weights[:, None] * design))[:, None]
        return np.asarray(self.weights @ family.jacobian(thetas, self.X))[:, None]

    def limits(self, low: Array, high: Array) -> Array:
        return np.array([-self.reach, self.reach])

    def estimate(self, fit: Estimate) -> Array:
        with np.errstate(invalid="ignore"):
            return np.array([fit.means(self.X, self.offset) @ self.weights])


@dataclass(frozen=True, eq=False)
class LogRatio(Quantity):
    """The logarithm of one positive quantity over another."""

    above: Quantity
    below: Quantity

    def values(self, thetas: Array) -> Array:
        return np.asarray(np.log(self.above.values(thetas) / self.below.values(thetas)))

    def gradients(self, thetas: Array) -> Array:
        above, below = (
            part.gradients(thetas) / part.values(thetas)[:, :, None]
            for part in (self.above, self.below)
        )
        return np.asarray(above - below)

    def limits(self, low: Array, high: Array) -> Array:
        return ENDLESS

    def estimate(self, fit: Estimate) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(np.log(self.above.estimate(fit) / self.below.estimate(fit)))


@dataclass(frozen=True, eq=False)
class Differenced(Quantity):
    """Any function from a (G, k) stack to G values, with slopes from differences over `steps`."""

    function: Callable[[Array], Array]
    steps: Array
    has_poles = True

    def values(self, thetas: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.function(thetas)[:, None]

    def gradients(self, thetas: Array) -> Array:
        count, k = thetas.shape
        moves = np.multiply.outer([1, -1], np.diag(self.steps))
        ends = self.values((thetas + moves[:, :, None]).reshape(-1, k)).reshape(2, k, count)
        with np.errstate(invalid="ignore"):
            return np.asarray((ends[0] - ends[1]).T / (2 * self.steps))[:, None]

    def limits(self, low: Array, high: Array) -> Array:
        return ENDLESS


@dataclass(frozen=True, eq=False)
class Combined(Quantity):
    """matrix @ (the values of some quantities), or of their exponentials."""

    parts: Sequence[Quantity]
    matrix: Array
    exponential: bool = False

    @classmethod
    def of(cls, parts: Sequence[Quantity], matrix: Array, exponential: bool) -> Combined:
        """Without the parts that the matrix leaves out."""
        used = np.flatnonzero(matrix.any(axis=0))
        return cls([parts[j] for j in used.tolist()], matrix[:, used], exponential)

    @property
    def has_poles(self) -> bool:  # type: ignore[override]
        return any(part.has_poles for part in self.parts)

    def _combined(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray((np.exp(values) if self.exponential else values) @ self.matrix.T)

    def _values(self, thetas: Array) -> Array:
        return np.hstack([part.values(thetas) for part in self.parts])

    def values(self, thetas: Array) -> Array:
        return self._combined(self._values(thetas))

    def gradients(self, thetas: Array) -> Array:
        gradients = np.hstack([part.gradients(thetas) for part in self.parts])
        if self.exponential:
            gradients *= np.exp(self._values(thetas))[:, :, None]
        return np.asarray(self.matrix @ gradients)

    def limits(self, low: Array, high: Array) -> Array:
        ends = np.array([part.limits(low, high) for part in self.parts])
        ends = (np.exp(ends) if self.exponential else ends)[used := self.matrix[0] != 0]
        return np.asarray(np.sort(ends * self.matrix[0, used, None], axis=1).sum(axis=0))

    def estimate(self, fit: Estimate) -> Array:
        return self._combined(np.hstack([part.estimate(fit) for part in self.parts]))
