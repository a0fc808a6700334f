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
MIN_ALPHA = 1e-8
MAX_ALPHA = 1e3
# Tweedie's power is chosen from these, under a normal prior about 1.5 with this deviation. A
# judgement, checked by kernel_problems.py.
POWERS = np.linspace(1.1, 1.9, 33)
POWER_DEVIATION = 0.2


def require_amounts(y: Array, name: str, family: str) -> None:
    if y.min() < 0 or y.max() == 0:
        raise DataError(
            f"A {family} response must be 0 or more, and not all 0; {name!r} has "
            f"{listed(np.unique(y), 3)}. Use family='squared'."
        )


class LogLinked(Loss):
    r"""A quasi-likelihood with a log link. Write `value`, `derivatives` and `variance_over_mean`.

    .. math::

        \mu = e^t, \qquad L' = \frac{(\mu - y)\, \mu}{V(\mu)}, \qquad
        \mathrm{E}[L''] = \frac{\mu^2}{V(\mu)}

    The tuning and the covariance use that expectation.
    """

    link_function = Log()
    exponential_family = True

    @abstractmethod
    def variance_over_mean(self, mean: Array) -> Array:
        """V(μ) / μ."""

    def scoring(self, y: Array, t: Array) -> tuple[Array, Array]:
        mean = self.mean(t) + np.finfo(float).tiny
        return (mean - y) / self.variance_over_mean(mean), mean / self.variance_over_mean(mean)


class NegativeBinomial(LogLinked):
    r"""Counts with the variance μ + αμ². `alpha` is by default estimated.

    .. math::

        L(y, t) = (y + 1/\alpha) \log(1 + \alpha e^t) - y t
    """

    known_as = ("negativebinomial", "negative_binomial", "nb", "nbinom")
    counts = True

    def __init__(self, alpha: float | None = None) -> None:
        self.alpha = None if alpha is None else number("alpha", alpha)
        self.shape = self.alpha or 1.0
        self.adapts = alpha is None

    def variance_over_mean(self, mean: Array) -> Array:
        return 1 + self.shape * mean

    def value(self, y: Array, t: Array) -> Array:
        return np.asarray((y + 1 / self.shape) * np.logaddexp(0, t + np.log(self.shape)) - y * t)

    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        score, information = self.scoring(y, t)
        return score, information * self.variance_over_mean(y) / self.variance_over_mean(
            self.mean(t)
        )

    def suited(self, y: Array, fitted: Array, weights: Array, free: Array | float) -> Self:
        r"""The α at which Pearson's statistic is its degrees of freedom.

        .. math::

            \sum_i \frac{(y_i - \mu_i)^2}{\mu_i + \alpha \mu_i^2} = \sum_i (1 - h_i)
        """
        if not self.adapts:
            return self
        mean = self.mean(fitted) + np.finfo(float).tiny
        dof = (weights * free).sum()
        squares = weights * (y - mean) ** 2 / mean

        def excess(log_alpha: float) -> float:
            return float(squares @ (1 / (1 + np.exp(log_alpha) * mean)) - dof)

        low, high = np.log([MIN_ALPHA, MAX_ALPHA])
        if excess(low) <= 0:
            log_alpha = low
        elif excess(high) >= 0:
            log_alpha = high
        else:
            log_alpha = brentq(excess, low, high)
        twin = copy.copy(self)
        twin.shape = float(np.exp(log_alpha))
        return twin

    def facts(self) -> list[tuple[str, object]]:
        return [("Alpha", self.shape)]

    def validate(self, y: Array, name: str) -> None:
        require_amounts(y, name, "negative binomial")


class Tweedie(LogLinked):
    r"""Amounts with zeros, whose variance goes as μᵖ. `power` is by default estimated.

    .. math::

        L(y, t) = \frac{\mu^{2 - p}}{2 - p} + \frac{y\, \mu^{1 - p}}{p - 1}, \qquad \mu = e^t
    """

    def __init__(self, power: float | None = None) -> None:
        self.power = None if power is None else number("power", power, 1, 2)
        self.shape = self.power or float(POWERS.mean())
        self.adapts = power is None

    def variance_over_mean(self, mean: Array) -> Array:
        return np.asarray(mean ** (self.shape - 1))

    def _response_term(self, y: Array, t: Array) -> Array:
        """yμ¹⁻ᵖ, which is 0 for y = 0 however small the mean."""
        return np.asarray(y * self.mean((1 - self.shape) * t * (y > 0)))

    def value(self, y: Array, t: Array) -> Array:
        mean_power, response_power = 2 - self.shape, self.shape - 1
        return np.asarray(
            self.mean(mean_power * t) / mean_power + self._response_term(y, t) / response_power
        )

    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        mean_power, response_power = 2 - self.shape, self.shape - 1
        mean_term, response_term = self.mean(mean_power * t), self._response_term(y, t)
        return mean_term - response_term, mean_power * mean_term + response_power * response_term

    def suited(self, y: Array, fitted: Array, weights: Array, free: Array | float) -> Self:
        r"""The power under which the squared residuals are likeliest. It minimises

        .. math::

            \frac{n}{2} \log \sum_i \frac{(y_i - \mu_i)^2}{1 - h_i}\, e^{-p (t_i - \bar t)}
            + \Bigl(\frac{p - 1.5}{0.2}\Bigr)^2
        """
        if not self.adapts:
            return self
        centred = fitted - np.average(fitted, weights=weights)
        squares = weights * (y - self.mean(fitted)) ** 2 / free
        totals = np.array([squares @ np.exp(-power * centred) for power in POWERS])
        # Skewed residuals say about half as much as normal ones would.
        deviances = weights.sum() / 2 * np.log(totals + np.finfo(float).tiny)
        prior = ((POWERS - POWERS.mean()) / POWER_DEVIATION) ** 2
        twin = copy.copy(self)
        twin.shape = float(POWERS[(deviances + prior).argmin()])
        return twin

    def facts(self) -> list[tuple[str, object]]:
        return [("Power", self.shape)]

    def validate(self, y: Array, name: str) -> None:
        require_amounts(y, name, "Tweedie")


class Gamma(LogLinked):
    """Positive amounts whose standard deviation is in proportion to the mean.

    .. math::

        L(y, t) = y e^{-t} + t
    """

    def variance_over_mean(self, mean: Array) -> Array:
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
