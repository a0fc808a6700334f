"""Quasi-likelihoods with a log link, for counts and amounts whose variance grows with the mean."""

import copy
from abc import abstractmethod
from typing import Self

import numpy as np
lazy from scipy.optimize import brentq

from confsets.errors import DataError, listed
from confsets.toolkit import Array, number
from confsets_delta.losses.base import Loss
from confsets_families.links import Log

# The range of the negative binomial's α. At the least, it is the Poisson.
LEAST_ALPHA, MOST_ALPHA = 1e-8, 1e3
# Tweedie's power is chosen from these, under a normal prior about 1.5 with this deviation.
POWERS, POWER_DEVIATION = np.linspace(1.1, 1.9, 33), 0.2


def require_amounts(y: Array, name: str, family: str) -> None:
    if y.min() < 0 or y.max() == 0:
        raise DataError(
            f"A {family} response must be 0 or more, and not all 0; {name!r} has "
            f"{listed(np.unique(y), 3)}. Use family='squared'."
        )


class LogLinked(Loss):
    """L′ = (μ - y) μ / V(μ), with μ = exp(t). Write `value`, `derivatives` and `relative`."""

    link_function = Log()
    exponential_family = True

    @abstractmethod
    def relative(self, mean: Array) -> Array:
        """V(μ) / μ."""

    def scoring(self, y: Array, t: Array) -> tuple[Array, Array]:
        mean = self.mean(t) + np.finfo(float).tiny
        return (mean - y) / self.relative(mean), mean / self.relative(mean)


class NegativeBinomial(LogLinked):
    """Counts with the variance μ + αμ². `alpha` is by default estimated."""

    known_as = ("negativebinomial", "negative_binomial", "nb", "nbinom")
    counts = True

    def __init__(self, alpha: float | None = None) -> None:
        self.alpha = None if alpha is None else number("alpha", alpha)
        self.shape, self.adapts = self.alpha or 1.0, alpha is None

    def relative(self, mean: Array) -> Array:
        return 1 + self.shape * mean

    def value(self, y: Array, t: Array) -> Array:
        return np.asarray((y + 1 / self.shape) * np.logaddexp(0, t + np.log(self.shape)) - y * t)

    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        first, information = self.scoring(y, t)
        return first, information * self.relative(y) / self.relative(self.mean(t))

    def suited(self, y: Array, fitted: Array, weights: Array, free: Array | float) -> Self:
        """The α at which Pearson's statistic is its degrees of freedom."""
        if not self.adapts:
            return self
        mean, dof = self.mean(fitted) + np.finfo(float).tiny, (weights * free).sum()
        squares = weights * (y - mean) ** 2 / mean

        def excess(log_alpha: float) -> float:
            return float(squares @ (1 / (1 + np.exp(log_alpha) * mean)) - dof)

        twin, (low, high) = copy.copy(self), np.log([LEAST_ALPHA, MOST_ALPHA])
        root = low if excess(low) <= 0 else high if excess(high) >= 0 else brentq(excess, low, high)
        twin.shape = float(np.exp(root))
        return twin

    def facts(self) -> list[tuple[str, object]]:
        return [("Alpha", self.shape)]

    def validate(self, y: Array, name: str) -> None:
        require_amounts(y, name, "negative binomial")


class Tweedie(LogLinked):
    """Amounts with zeros, whose variance goes as μᵖ. `power` is by default estimated."""

    def __init__(self, power: float | None = None) -> None:
        self.power = None if power is None else number("power", power, 1, 2)
        self.shape, self.adapts = self.power or float(POWERS.mean()), power is None

    def relative(self, mean: Array) -> Array:
        return np.asarray(mean ** (self.shape - 1))

    def _falling(self, y: Array, t: Array) -> Array:
        return np.asarray(y * self.mean((1 - self.shape) * t * (y > 0)))

    def value(self, y: Array, t: Array) -> Array:
        up, down = 2 - self.shape, self.shape - 1
        return np.asarray(self.mean(up * t) / up + self._falling(y, t) / down)

    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        up, down = 2 - self.shape, self.shape - 1
        rising, falling = self.mean(up * t), self._falling(y, t)
        return rising - falling, up * rising + down * falling

    def suited(self, y: Array, fitted: Array, weights: Array, free: Array | float) -> Self:
        """The power under which the squared residuals are likeliest, were they normal."""
        if not self.adapts:
            return self
        centred = fitted - np.average(fitted, weights=weights)
        squares = weights * (y - self.mean(fitted)) ** 2 / free
        totals = np.array([squares @ np.exp(-power * centred) for power in POWERS])
        # Skewed residuals say about half as much as normal ones would.
        deviances = weights.sum() / 2 * np.log(totals + np.finfo(float).tiny)
        twin = copy.copy(self)
        twin.shape = float(
            POWERS[(deviances + ((POWERS - POWERS.mean()) / POWER_DEVIATION) ** 2).argmin()]
        )
        return twin

    def facts(self) -> list[tuple[str, object]]:
        return [("Power", self.shape)]

    def validate(self, y: Array, name: str) -> None:
        require_amounts(y, name, "Tweedie")


class Gamma(LogLinked):
    """y exp(-t) + t: positive amounts whose deviation is in proportion to the mean."""

    def relative(self, mean: Array) -> Array:
        return mean

    def value(self, y: Array, t: Array) -> Array:
        return np.asarray(y * self.mean(-t) + t)

    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        ratio = y * self.mean(-t)
        return 1 - ratio, ratio

    def validate(self, y: Array, name: str) -> None:
        if y.min() <= 0:
            raise DataError(
                f"A gamma response must be above 0; {name!r} has {listed(np.unique(y), 3)}. For "
                "amounts with zeros, use family='tweedie'."
            )
