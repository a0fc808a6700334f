"""Two classes whose inputs share a shape and a scale but not a location (thesis, 5.3)."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from confsets.errors import DataError, OptionError
from confsets.toolkit import Array
from confsets_resampling.families.base import ParametricFamily

EDGE = 1e-9


class Mixture(ParametricFamily):
    """The log-odds are logit(p) + evidence(x) / scale ** power."""

    power: int

    def __init__(self, locations: Sequence[float] = (1, -1)) -> None:
        if (
            np.shape(locations) != (2,)
            or not np.isfinite(locations).all()
            or np.ptp(locations) == 0
        ):
            raise OptionError(f"locations must be two different numbers; got {locations!r}.")
        self.locations = tuple(locations)

    @abstractmethod
    def evidence(self, x: Array) -> Array: ...

    def names(self, columns: Sequence[str]) -> Sequence[str]:
        if len(columns) != 1:
            raise DataError(f"A mixture family takes one input column; got {len(columns)}.")
        return ["p", "scale"]

    def start(self, X: Array) -> Array:
        return np.array([0.5, np.ptp(self.locations)])

    def bounds(self, X: Array) -> tuple[Array, Array]:
        return np.array([EDGE, EDGE * np.ptp(self.locations)]), np.array([1 - EDGE, np.inf])

    def prob(self, thetas: Array, X: Array) -> Array:
        p, scale = thetas.T[:, :, None]
        # The likelihood ratio against the event, in place: a scan spends a third of its time here.
        against = np.einsum("g,n->gn", -(scale[:, 0] ** -self.power), self.evidence(X[:, 0]))
        with np.errstate(over="ignore"):
            np.exp(against, out=against)
        against += (odds := p / (1 - p))
        return np.asarray(np.divide(odds, against, out=against))

    def jacobian(self, thetas: Array, X: Array) -> Array:
        p, scale = thetas.T[:, :, None]
        prob = self.prob(thetas, X)
        variance = prob * (1 - prob)
        by_scale = -self.power * scale ** (-self.power - 1) * self.evidence(X[:, 0])
        return np.stack([variance / (p * (1 - p)), variance * by_scale], axis=2)

    def sufficient(self, X: Array) -> Array:
        return np.column_stack([np.ones(len(X)), self.evidence(X[:, 0])])


class LaplaceMixture(Mixture):
    """Laplace classes: the event's, with share p, at the first location."""

    power = 1

    def evidence(self, x: Array) -> Array:
        return np.asarray(np.abs(x - self.locations[1]) - np.abs(x - self.locations[0]))


class GaussianMixture(Mixture):
    """Normal classes with standard deviation `scale`: the event's, with share p, first."""

    power = 2

    def evidence(self, x: Array) -> Array:
        first, second = self.locations
        return np.asarray((first - second) * (x - (first + second) / 2))
