"""Confidence limits for a parameter at which some bounded values have mean 0, by Gaffke's test."""

from collections.abc import Callable

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import ndtr

from confsets.toolkit import Array

# At a value of the parameter: the observed values, and the least and the most that one can be.
type EstimatingFunction = Callable[[float], tuple[Array, float, float]]

# Numerical: for a smaller signed root, the saddlepoint's correction is lost to rounding.
MIN_ROOT = 1e-3
# Numerical: a limit is bracketed by doubling a step, and found to this fraction of the step.
MAX_DOUBLINGS = 64
TOLERANCE = 1e-7


def probability_positive(values: Array) -> float:
    r"""Barndorff-Nielsen's saddlepoint approximation, for independent standard exponentials E.

    .. math::

        P\Big(\sum_i E_i z_i > 0\Big) \approx \Phi\Big(-r - \frac1r \log\frac{v}{r}\Big),
        \qquad r = \operatorname{sign}(s) \sqrt{-2 K(s)}, \quad v = s \sqrt{K''(s)}

    Here z is `values`, :math:`K(t) = -\sum_i \log(1 - t z_i)` is the sum's cumulant generating
    function, and the `saddlepoint` s solves K′(s) = 0. `signed_root` is r, and `wald` is v.
    """
    low, high = values.min(), values.max()
    if low >= 0 or high <= 0:
        return float(high > 0)
    # At the saddlepoint, the n weights 1 / (1 - s z) add up to n, which bounds each.
    margin = 1 - 1 / (2 * len(values))
    saddlepoint = brentq(lambda t: (values / (1 - t * values)).sum(), margin / low, margin / high)
    deviance = 2 * np.log1p(-saddlepoint * values).sum()
    signed_root = np.sign(saddlepoint) * np.sqrt(max(deviance, 0))
    wald = saddlepoint * np.linalg.norm(values / (1 - saddlepoint * values))
    correction = np.log(wald / signed_root) / signed_root if abs(signed_root) > MIN_ROOT else 0
    return float(ndtr(-signed_root - correction))


def gaffke_interval(
    values: EstimatingFunction, start: float, step: float, limits: Array, alpha: float
) -> Array:
    r"""The parameters ψ at which neither one-sided test of E z(ψ) = 0 rejects at α/2.

    Gaffke's p-value against a negative mean adds one value :math:`z^*`, as large as any can be:

    .. math:: p = P\Big(\sum_{i=1}^n E_i z_i + E_0 z^* > 0\Big)

    The E are independent exponentials. Against a positive mean, the signs are reversed. For values
    that are 0 or 1 this is Clopper and Pearson's test, and in large samples it is the t test.

    Parameters
    ----------
    values : callable
        z at a given ψ, with its bounds. It must decrease in ψ.
    start : float
        In the interval, or near it.
    step : float
        About a standard error.
    limits : (2,) array
        The range of ψ.
    alpha : float
    """

    def excess_pvalue(parameter: float, side: int) -> float:
        observed, least, most = values(parameter)
        extreme = most if side > 0 else least
        return probability_positive(side * np.append(observed, extreme)) - alpha / 2

    def end(side: int, limit: float) -> float:
        starts_inside = excess_pvalue(start, side) > 0
        direction = side if starts_inside else -side
        previous = start
        for doublings in range(MAX_DOUBLINGS):
            current = float(np.clip(start + direction * step * 2**doublings, *limits))
            if (excess_pvalue(current, side) > 0) != starts_inside:
                return float(brentq(excess_pvalue, previous, current, (side,), TOLERANCE * step))
            previous = current
        return limit

    return np.array([end(-1, limits[0]), end(1, limits[1])])
