"""Two classes whose inputs share a shape and a scale but not a location (Tamás 2020, 5.3)."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from confsets.errors import DataError, OptionError
from confsets.toolkit import Array
from confsets_resampling.families.base import ParametricFamily

# Numerical: keeps p from 0 and 1, and the scale from 0, where the log-odds are infinite.
MARGIN = 1e-9


class Mixture(ParametricFamily):
    r"""Bayes' rule for two classes, of which the event has the prior probability p.

    .. math:: \operatorname{logit} P(Y = 1 \mid x) = \operatorname{logit} p + r(x) / \sigma^b

    Here σ is `scale`, b is `power`, and r is `log_density_ratio`.
    """

    power: int

    def __init__(self, locations: Sequence[float] = (1, -1)) -> None:
        is_pair = np.shape(locations) == (2,)
        if not (is_pair and np.isfinite(locations).all() and np.ptp(locations) > 0):
            raise OptionError(f"locations must be two different numbers; got {locations!r}.")
        self.locations = tuple(locations)

    @abstractmethod
    def log_density_ratio(self, x: Array) -> Array:
        """The log of the event's density over the other class's, at a scale of 1."""

    def names(self, columns: Sequence[str]) -> Sequence[str]:
        if len(columns) != 1:
            raise DataError(f"A mixture family takes one input column; got {len(columns)}.")
        return ["p", "scale"]

    def start(self, X: Array) -> Array:
        return np.array([0.5, np.ptp(self.locations)])

    def bounds(self, X: Array) -> tuple[Array, Array]:
        return np.array([MARGIN, MARGIN * np.ptp(self.locations)]), np.array([1 - MARGIN, np.inf])

    def prob(self, thetas: Array, X: Array) -> Array:
        p, scale = thetas.T[:, :, None]
        odds = p / (1 - p)
        # odds / (odds + exp(-r / σᵇ)), in place, since a scan spends a third of its time here.
        log_ratio = self.log_density_ratio(X[:, 0])
        result = np.einsum("g,n->gn", -(scale[:, 0] ** -self.power), log_ratio)
        with np.errstate(over="ignore"):
            np.exp(result, out=result)
        result += odds
        return np.asarray(np.divide(odds, result, out=result))

    def jacobian(self, thetas: Array, X: Array) -> Array:
        p, scale = thetas.T[:, :, None]
        prob = self.prob(thetas, X)
        variance = prob * (1 - prob)
        by_scale = -self.power * scale ** (-self.power - 1) * self.log_density_ratio(X[:, 0])
        return np.stack([variance / (p * (1 - p)), variance * by_scale], axis=2)

    def sufficient(self, X: Array) -> Array:
        return np.column_stack([np.ones(len(X)), self.log_density_ratio(X[:, 0])])


class LaplaceMixture(Mixture):
    r"""Laplace classes, with the event's at the first location :math:`a_1`.

    .. math:: r(x) / \sigma = (|x - a_2| - |x - a_1|) / \sigma
    """

    power = 1

    def log_density_ratio(self, x: Array) -> Array:
        return np.asarray(np.abs(x - self.locations[1]) - np.abs(x - self.locations[0]))


class GaussianMixture(Mixture):
    r"""Normal classes, with the event's at the first location :math:`a_1`.

    .. math:: r(x) / \sigma^2 = (a_1 - a_2)\, \{x - (a_1 + a_2)/2\} / \sigma^2
    """

    power = 2

    def log_density_ratio(self, x: Array) -> Array:
        first, second = self.locations
        return np.asarray((first - second) * (x - (first + second) / 2))
