"""Losses that are no likelihood: a margin, robust centres and quantiles."""

import copy
from abc import abstractmethod
from typing import Self

import numpy as np
lazy from scipy.special import ndtri

from confsets.toolkit import Array, expit, number
from confsets_delta.losses.base import Loss, require_both_labels
from confsets_families.distributions import softplus

# The least noise of a rounded response, in its steps.
TIED_FLOOR = 0.3
# A corner on which Newton's method fails is made this many times wider.
BLUNTER = 10.0


class SmoothHinge(Loss):
    """max(0, 1 - yt) with y = ±1, its corner rounded over `scale`. The fit is the margin t."""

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
    low, centre, high = np.quantile(
        values, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf"
    )
    if low == high and (others := values != centre).any():  # most values are tied
        gaps = np.abs(values[others] - centre)
        high = low + np.quantile(gaps, 0.5, weights=weights[others], method="inverted_cdf")
    return float(centre), float(high - low) / 1.349


class Rounded(Loss):
    """A loss of the residual with corners rounded over `scale`, by default set from the noise."""

    quantile = 0.5

    def __init__(self, scale: float | None = None) -> None:
        self.scale = None if scale is None else number("scale", scale)
        self.floor = 0.0
        self.width, self.adapts = self.scale or 1.0, scale is None

    @abstractmethod
    def default_width(self, noise: float, count: float) -> float: ...

    def start(self, y: Array, weights: Array) -> Array:
        centre, spread = _centre_and_spread(y, weights)
        return np.clip(y, centre - 4 * spread, centre + 4 * spread)

    def noise_at_corner(self, residuals: Array, weights: Array) -> float | None:
        """A measure of the noise that suits this loss better than the interquartile range."""
        return None

    def adapted(self, residuals: Array, weights: Array) -> Self:
        if not self.adapts:
            return self
        centre, noise = _centre_and_spread(residuals, weights)
        noise = self.noise_at_corner(residuals, weights) or noise
        if self.floor:  # a corner that no residual is near would have no curvature
            noise = max(
                noise,
                abs(np.quantile(residuals, self.quantile, weights=weights, method="inverted_cdf")),
            )
        twin = copy.copy(self)
        # The first call sees the response itself. Far below its spread, or near its rounding,
        # the corner would be too sharp for Newton's method.
        twin.floor = self.floor or max(1e-4 * noise, 1e-7 * abs(centre)) or 1e-7
        if not self.floor and len(values := np.unique(residuals)) < weights.sum() / 2:
            # The rows tie on a rounded response, and the corner would sharpen on them without end.
            twin.floor = max(
                twin.floor, TIED_FLOOR * np.median(np.diff(values)) if len(values) > 1 else 0
            )
        twin.width = self.default_width(max(noise, twin.floor), float(weights.sum()))
        return twin

    def blunter(self) -> Self | None:
        if not self.adapts:
            return None
        twin = copy.copy(self)
        twin.width = BLUNTER * self.width
        twin.floor = max(self.floor, twin.width)
        return twin


class LogCosh(Rounded):
    """2σ log cosh((y - t) / 2σ), the paper's logistic loss for regression; σ is `scale`."""

    def default_width(self, noise: float, count: float) -> float:
        return 0.5 * noise

    def value(self, y: Array, t: Array) -> Array:
        u = (t - y) / self.width
        return np.asarray(self.width * (2 * softplus(u) - u - 2 * np.log(2)))

    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        slope = np.tanh((t - y) / (2 * self.width))
        return slope, (1 - slope**2) / (2 * self.width)


class SmoothEpsilon(Rounded):
    """max(0, |y - t| - epsilon), its corners rounded; `epsilon` is by default the rounding."""

    def __init__(self, epsilon: float | None = None, scale: float | None = None) -> None:
        super().__init__(scale)
        self.epsilon = None if epsilon is None else number("epsilon", epsilon)

    def default_width(self, noise: float, count: float) -> float:
        return 0.4 * noise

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
    """The pinball loss of a `quantile`, its corner rounded over a width that shrinks with n."""

    def __init__(self, quantile: float = 0.5, scale: float | None = None) -> None:
        super().__init__(scale)
        self.quantile = number("quantile", quantile, 0, 1)

    def default_width(self, noise: float, count: float) -> float:
        # The rounding's bias goes as the width squared, and must vanish faster than the error.
        return float(0.8 * noise * count ** (-1 / 3))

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
