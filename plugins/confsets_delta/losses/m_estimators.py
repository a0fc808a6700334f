"""Losses that are no likelihood: a margin, robust centres and quantiles."""

import copy
from abc import abstractmethod
from typing import Self

import numpy as np
lazy from scipy.special import ndtri

from confsets.toolkit import Array, expit, number
from confsets_delta.losses.base import Loss, require_both_labels
from confsets_families.distributions import softplus

QUARTILES = (0.25, 0.5, 0.75)
# Derived: the interquartile range of a standard normal.
NORMAL_IQR = 1.349
# The default widths of the rounded corners, over the noise; for the pinball loss, also over the
# cube root of n. A judgement, checked by kernel_defaults.py.
LOGCOSH_WIDTH = 0.5
EPSILON_WIDTH = 0.4
PINBALL_WIDTH = 0.8
# Starting values are clipped this many robust deviations from the median. A judgement.
START_DEVIATIONS = 4
# The least noise of a rounded response, in its steps. A judgement, checked by
# kernel_real_tables.py.
TIED_FLOOR = 0.3
# Otherwise it is these shares of the response's spread and of its size, below which the corner
# would be too sharp for Newton's method. A numerical tolerance.
SPREAD_FLOOR = 1e-4
SIZE_FLOOR = 1e-7
# A corner on which Newton's method fails is made this many times wider.
WIDENING = 10.0


class SmoothHinge(Loss):
    r"""The hinge loss with its corner rounded over w = `scale`. The fit is the margin t.

    .. math::

        L(y, t) = w \log\bigl(1 + e^{(1 - y t) / w}\bigr), \qquad y = \pm 1
    """

    binary = True

    def __init__(self, scale: float = 0.5) -> None:
        self.scale = number("scale", scale)

    def value(self, y: Array, t: Array) -> Array:
        return self.scale * softplus((1 - (2 * y - 1) * t) / self.scale)

    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        sign = 2 * y - 1
        short = expit((1 - sign * t) / self.scale)
        return -sign * short, short * (1 - short) / self.scale

    def start(self, y: Array, weights: Array) -> Array:
        return np.asarray(2 * y - 1)

    def validate(self, y: Array, name: str) -> None:
        require_both_labels(y, name)


def _centre_and_spread(values: Array, weights: Array) -> tuple[float, float]:
    """The median, and a standard deviation that outliers do not move."""
    low, centre, high = np.quantile(values, QUARTILES, weights=weights, method="inverted_cdf")
    others = values != centre
    if low == high and others.any():  # most values are tied
        gaps = np.abs(values[others] - centre)
        high = low + np.quantile(gaps, 0.5, weights=weights[others], method="inverted_cdf")
    return float(centre), float(high - low) / NORMAL_IQR


def _noise_floor(y: Array, weights: Array, centre: float, spread: float) -> float:
    """The least noise that a corner's width is ever set from."""
    floor = max(SPREAD_FLOOR * spread, SIZE_FLOOR * abs(centre)) or SIZE_FLOOR
    values = np.unique(y)
    if 1 < len(values) < weights.sum() / 2:
        # The rows tie on a rounded response, and the corner would sharpen on them without end.
        return max(floor, TIED_FLOOR * float(np.median(np.diff(values))))
    return floor


class Rounded(Loss):
    """A loss of the residual with corners rounded over `scale`, by default set from the noise."""

    quantile = 0.5

    def __init__(self, scale: float | None = None) -> None:
        self.scale = None if scale is None else number("scale", scale)
        self.floor = 0.0
        self.width = self.scale or 1.0
        self.adapts = scale is None

    @abstractmethod
    def default_width(self, noise: float, count: float) -> float:
        """The width for this standard deviation of the noise, and this many rows."""

    def start(self, y: Array, weights: Array) -> Array:
        centre, spread = _centre_and_spread(y, weights)
        return np.clip(y, centre - START_DEVIATIONS * spread, centre + START_DEVIATIONS * spread)

    def noise_at_corner(self, residuals: Array, weights: Array) -> float | None:
        """A measure of the noise that suits this loss better than the interquartile range."""
        return None

    def adapted(self, residuals: Array, weights: Array) -> Self:
        if not self.adapts:
            return self
        centre, noise = _centre_and_spread(residuals, weights)
        noise = self.noise_at_corner(residuals, weights) or noise
        twin = copy.copy(self)
        if self.floor:  # a corner that no residual is near would have no curvature
            miss = np.quantile(residuals, self.quantile, weights=weights, method="inverted_cdf")
            noise = max(noise, abs(miss))
        else:  # the first call, which sees the response itself
            twin.floor = _noise_floor(residuals, weights, centre, noise)
        twin.width = self.default_width(max(noise, twin.floor), float(weights.sum()))
        return twin

    def blunter(self) -> Self | None:
        if not self.adapts:
            return None
        twin = copy.copy(self)
        twin.width = WIDENING * self.width
        twin.floor = max(self.floor, twin.width)
        return twin


class LogCosh(Rounded):
    r"""Hable's logistic loss for regression, with the width w = `scale`.

    .. math::

        L(y, t) = 2 w \log\cosh\frac{y - t}{2 w}
    """

    def default_width(self, noise: float, count: float) -> float:
        return LOGCOSH_WIDTH * noise

    def value(self, y: Array, t: Array) -> Array:
        u = (t - y) / self.width
        return np.asarray(self.width * (2 * softplus(u) - u - 2 * np.log(2)))

    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        slope = np.tanh((t - y) / (2 * self.width))
        return slope, (1 - slope**2) / (2 * self.width)


class SmoothEpsilon(Rounded):
    r"""The ε-insensitive loss, its corners rounded over w = `scale`. `epsilon` is by default w.

    .. math::

        L(y, t) = w \log\bigl(1 + e^{(y - t - \varepsilon) / w}\bigr) + w \log\bigl(1 + e^{(t - y
        - \varepsilon) / w}\bigr)
    """

    def __init__(self, epsilon: float | None = None, scale: float | None = None) -> None:
        super().__init__(scale)
        self.epsilon = None if epsilon is None else number("epsilon", epsilon)

    def default_width(self, noise: float, count: float) -> float:
        return EPSILON_WIDTH * noise

    def _excesses(self, y: Array, t: Array) -> tuple[Array, Array]:
        epsilon = self.epsilon or self.width
        return (t - y - epsilon) / self.width, (y - t - epsilon) / self.width

    def value(self, y: Array, t: Array) -> Array:
        above, below = self._excesses(y, t)
        return np.asarray(self.width * (softplus(above) + softplus(below)))

    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        above, below = map(expit, self._excesses(y, t))
        return above - below, (above * (1 - above) + below * (1 - below)) / self.width


class SmoothPinball(Rounded):
    r"""The pinball loss of the `quantile` τ, its corner rounded over w = `scale`.

    .. math::

        L(y, t) = w \log\bigl(1 + e^{(t - y) / w}\bigr) + \tau (y - t)

    By default w shrinks with n.
    """

    def __init__(self, quantile: float = 0.5, scale: float | None = None) -> None:
        super().__init__(scale)
        self.quantile = number("quantile", quantile, 0, 1)

    def default_width(self, noise: float, count: float) -> float:
        # The rounding's bias goes as the width squared, and must vanish faster than the error.
        return float(PINBALL_WIDTH * noise * count ** (-1 / 3))

    def noise_at_corner(self, residuals: Array, weights: Array) -> float:
        """The deviation of a normal that is as dense at the quantile. Quiet rows dominate it."""
        levels = self.quantile + np.array([-0.5, 0.5]) * min(self.quantile, 1 - self.quantile)
        span = np.quantile(residuals, levels, weights=weights, method="inverted_cdf")
        return float(np.ptp(span) / np.ptp(ndtri(levels)))

    def value(self, y: Array, t: Array) -> Array:
        return np.asarray(self.width * softplus((t - y) / self.width) - self.quantile * (t - y))

    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        above = expit((t - y) / self.width)
        return above - self.quantile, above * (1 - above) / self.width
