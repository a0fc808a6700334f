"""The marginal likelihood as a function of the ridge: one eigendecomposition serves them all."""

from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array

# The prior's variance over that of the mean of all the rows: the range that the ridge may span.
SIGNALS = np.exp(np.arange(np.log(1e-2), np.log(1e12), 0.5))


@dataclass(frozen=True)
class Peak:
    """The best ridge for one set of features, with the standardised residuals there."""

    deviance: float
    ridge: float
    noise: float
    signal: float
    at_edge: bool
    edf: float
    residuals: Array | None = None


def best_ridge(
    spread: Array,
    pulls: Array,
    total: float,
    count: float,
    noise: float | None,
    information: float,
    stiffness: float,
) -> Peak:
    """Search the ridge, given the features' Gram eigenvalues and their products with the response.

    `total` is the response's sum of squares, on `count` degrees of freedom. The deviance is
    raised by `stiffness` over the signal; see `caution.floors`.
    """

    def profile(signals: Array) -> tuple[Array, Array]:
        ridges = information / signals[:, None]
        left = np.maximum(
            total - (pulls**2 / (spread + ridges)).sum(axis=1), 1e-13 * total + 1e-300
        )
        misfit = left / noise if noise else count * np.log(left)
        return misfit + np.log1p(spread / ridges).sum(axis=1) + stiffness / signals, left

    best = int(profile(SIGNALS)[0].argmin())
    signal = SIGNALS[best]
    if 0 < best < len(SIGNALS) - 1:
        for step in (0.5, 0.1):
            signal *= np.exp(step * vertex(profile(signal * np.exp([-step, 0, step]))[0]))
    (deviance,), (left,) = profile(np.array([signal]))
    ridge = information / signal
    edf = float((spread / (spread + ridge)).sum())
    return Peak(deviance, ridge, noise or left / count, signal, best == len(SIGNALS) - 1, edf)


def vertex(heights: Array) -> float:
    """Where a parabola through heights at -1, 0 and 1 is lowest, within that range."""
    bend = heights[0] - 2 * heights[1] + heights[2]
    return (
        float(np.clip((heights[0] - heights[2]) / (2 * bend), -1, 1)) if 0 < bend < np.inf else 0.0
    )
