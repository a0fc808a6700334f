"""Intervals for an estimate whose noise is skewed.

A sample that lacks the rare large values has a low estimate and a low error together. With γ the
estimate's skewness, the studentised error T is near symmetric only after Hall's transformation,
T + γT²/3 + γ/6. Its inverse to first order moves both bounds by γ(2q² + 1)/6 errors at the
quantile q. That is close to 3γq²/8, which unlike it leaves the estimate inside every interval.
"""

import numpy as np

from confsets.toolkit import Array

# A sample's skewness counts past this many of its standard errors under normal noise.
SIGNIFICANT = 3.0
# The short side of an interval shrinks by at most this share, where the expansion no longer holds.
MOST_SHRUNK = 0.15
BEND = 3 / 8


def skewness(residuals: Array, weights: Array) -> float:
    """Shrunk towards 0, and 0 unless it is significant."""
    count, squares = weights.sum(), weights * residuals**2
    variance = squares.sum() / count
    found = (
        float(squares @ (residuals / np.sqrt(variance)) / (count * variance)) if variance else 0.0
    )
    return found * max(1 - SIGNIFICANT**2 * 6 / (count * found**2), 0) if found else 0.0


def skewness_of_logarithm(ratios: Array, precisions: Array, weights: Array) -> float:
    """The same for a mean that is fitted by its logarithm, which takes some of the skew away:
    all of a Poisson count's, and half of a gamma amount's.

    `ratios` are the residuals over the means, and have variances in proportion to 1 / `precisions`.
    """
    variation = np.sqrt(weights @ (ratios**2 * precisions) / (weights @ precisions))
    return max(skewness(ratios * np.sqrt(precisions), weights) - variation, 0.0)


def reach(quantile: Array, skew: Array | float) -> Array:
    """How many errors above the estimate its bound lies. For the one below, negate the skew."""
    return np.asarray(quantile * np.maximum(1 + BEND * skew * quantile, 1 - MOST_SHRUNK))


def quantile_at(errors: Array, skew: Array | float) -> Array:
    """The inverse of `reach`, for a value this many errors above the estimate, or below."""
    size, bend = np.abs(errors), BEND * skew * np.sign(errors)
    with np.errstate(invalid="ignore"):
        bent = 2 * size / (1 + np.sqrt(np.maximum(1 + 4 * bend * size, 0)))
    return np.where(np.isfinite(size), np.minimum(bent, size / (1 - MOST_SHRUNK)), np.inf)
