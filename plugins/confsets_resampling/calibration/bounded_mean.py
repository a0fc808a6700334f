"""Bounds on a parameter that sets the mean of bounded values to zero, by Gaffke's test.

To reject that the mean is 0 or more, add one value as large as any can be, weigh all by
independent exponentials, and take the chance that their sum is positive. For values that are 0 or
1 that is Clopper and Pearson's test, and in large samples it is the t test.
"""

from collections.abc import Callable

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import ndtr

from confsets.toolkit import Array

# At a parameter: the observed values, and the least and the most that one can be.
type Values = Callable[[float], tuple[Array, float, float]]

# Nearer than this many errors to the mean, the saddlepoint's correction is lost to rounding.
CENTRAL = 1e-3
MOST_DOUBLINGS, TOLERANCE = 64, 1e-7


def chance_positive(values: Array) -> float:
    """P(Σ Eᵢ valuesᵢ > 0) for standard exponentials, by Barndorff-Nielsen's saddlepoint formula."""
    low, high = values.min(), values.max()
    if low >= 0 or high <= 0:
        return float(high > 0)
    inside = 1 - 1 / (2 * len(values))  # at the saddlepoint no weight passes the whole
    saddle = brentq(lambda t: (values / (1 - t * values)).sum(), inside / low, inside / high)
    root = np.sign(saddle) * np.sqrt(max(2 * np.log1p(-saddle * values).sum(), 0))
    wald = saddle * np.linalg.norm(values / (1 - saddle * values))
    return float(ndtr(-root - (np.log(wald / root) / root if abs(root) > CENTRAL else 0)))


def bounds(values: Values, start: float, step: float, limits: Array, alpha: float) -> Array:
    """For values that fall as the parameter rises. `start` lies in the interval, or near it."""

    def excess(parameter: float, side: int) -> float:
        observed, least, most = values(parameter)
        return chance_positive(side * np.append(observed, most if side > 0 else least)) - alpha / 2

    def end(side: int, limit: float) -> float:
        outward = side if excess(start, side) > 0 else -side
        inner = start
        for doublings in range(MOST_DOUBLINGS):
            outer = float(np.clip(start + outward * step * 2**doublings, *limits))
            if (excess(outer, side) > 0) != (outward == side):
                return float(brentq(excess, inner, outer, (side,), TOLERANCE * step))
            inner = outer
        return limit

    return np.array([end(-1, limits[0]), end(1, limits[1])])
