"""Intervals for an estimate whose noise is skewed.

A sample that lacks the rare large values has a low estimate and a low error together. With γ the
estimate's skewness, the studentised error T is near symmetric only after Hall's transformation, T +
γT²/3 + γ/6. Its inverse to first order moves both bounds by γ(2q² + 1)/6 errors at the quantile q.
That is close to 3γq²/8, which unlike it leaves the estimate inside every interval.
"""

import numpy as np

from confsets.toolkit import Array

# A sample's skewness counts past this many of its standard errors under normal noise. A judgement,
# checked by kernel_problems.py.
MIN_Z_SCORE = 3.0
# The short side of an interval shrinks by at most this share, where the expansion no longer holds.
# Calibrated on kernel_problems.py.
MAX_SHORTENING = 0.15
# Derived: 3q²/8 is within 1% of Hall's (2q² + 1)/6 at q = 1.96.
SKEW_SHIFT = 3 / 8


def skewness(residuals: Array, weights: Array) -> float:
    r"""The residuals' skewness, shrunk towards 0, and 0 unless it passes three standard errors.

    .. math::

        g \max\Bigl(1 - \frac{3^2 \cdot 6/n}{g^2}, 0\Bigr), \qquad g = \frac{m_3}{m_2^{3/2}}

    The m are moments about 0, and 6/n is the variance of g under normal noise.
    """
    count = weights.sum()
    squares = weights * residuals**2
    variance = squares.sum() / count
    if not variance:
        return 0.0
    raw = float(squares @ (residuals / np.sqrt(variance)) / (count * variance))
    if not raw:
        return 0.0
    return float(raw * max(1 - MIN_Z_SCORE**2 * 6 / (count * raw**2), 0))


def skewness_of_logarithm(ratios: Array, precisions: Array, weights: Array) -> float:
    r"""`skewness` less the coefficient of variation, for a mean that is fitted by its logarithm.

    .. math::

        \max\Bigl\{g(r\sqrt{p}) - \sqrt{\textstyle\sum w p r^2 / \sum w p},\ 0\Bigr\}

    The logarithm takes away all of a Poisson count's skew, and half of a gamma amount's. The
    `ratios` r are the residuals over the means, with variances in proportion to 1 / `precisions` p.
    """
    variation = np.sqrt(weights @ (ratios**2 * precisions) / (weights @ precisions))
    return max(skewness(ratios * np.sqrt(precisions), weights) - variation, 0.0)


def skewed_quantile(quantile: Array, skew: Array | float) -> Array:
    r"""How many standard errors above the estimate its upper bound lies, for γ = `skew`.

    .. math::

        c(q, \gamma) = q \max\bigl(1 + \tfrac{3}{8}\gamma q,\ 0.85\bigr)

    For the lower bound, negate the skew.
    """
    return np.asarray(quantile * np.maximum(1 + SKEW_SHIFT * skew * quantile, 1 - MAX_SHORTENING))


def symmetric_quantile(errors: Array, skew: Array | float) -> Array:
    """The q at which `skewed_quantile` reaches a value this many errors above the estimate."""
    size = np.abs(errors)
    shift = SKEW_SHIFT * skew * np.sign(errors)
    with np.errstate(invalid="ignore"):
        quantile = 2 * size / (1 + np.sqrt(np.maximum(1 + 4 * shift * size, 0)))
    return np.where(np.isfinite(size), np.minimum(quantile, size / (1 - MAX_SHORTENING)), np.inf)
