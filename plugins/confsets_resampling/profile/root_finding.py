"""A safeguarded secant method for a function that is costly, and may be noisy or discontinuous."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# All of these are numerical safeguards. They affect the number of evaluations, not the root.
MAX_STEPS = 60
# Without a bracket, step s = 0, 1, ... changes the distance by at most this to the power s + 1.
EXPANSION = 1.6
# A bracket that has not shrunk by this factor in two steps is bisected.
REQUIRED_SHRINKAGE = 3
# A bracket that ends within this fraction of the starting distance is at 0, up to rounding.
ZERO_DISTANCE = 1e-14


@dataclass(frozen=True)
class Root:
    """A distance from 0, and the function's slope there."""

    distance: float
    slope: float


def find_root(
    function: Callable[[float], float],
    start: Root,
    max_distance: float,
    tolerance: float,
    relative_width: float,
) -> Root:
    """The distance at which a function that is negative at 0 turns positive.

    Parameters
    ----------
    function : callable
    start : Root
        A first guess.
    max_distance : float
        If the function is still negative here, the root is reported at infinity.
    tolerance : float
        Once the function is this near 0, one last secant step is returned unchecked.
    relative_width : float
        At a discontinuity the search returns the outer end of its bracket, once the bracket is
        narrower than this fraction of the distance.
    """
    inner, outer = 0.0, np.inf
    distance = min(start.distance, max_distance)
    slope = start.slope
    previous = None
    widths = [np.inf, np.inf]
    for step in range(MAX_STEPS):
        value = function(distance)
        if previous:
            previous_distance, previous_value = previous
            rise = value - previous_value
            # A smaller rise may be noise.
            if np.isfinite(rise) and abs(rise) > 2 * tolerance:
                secant = rise / (distance - previous_distance)
                slope = secant if secant > 0 else slope
        if abs(value) < tolerance and slope * distance > 0.5:
            return Root(distance - value / slope, slope)

        if value < 0:
            inner = distance
        else:
            outer = distance
        if inner >= max_distance:
            return Root(np.inf, slope)
        if outer - inner < relative_width * inner or outer < ZERO_DISTANCE * start.distance:
            break

        previous = distance, value
        guess = distance - value / slope
        least_factor = 1 + relative_width * 2**step
        greatest_factor = EXPANSION ** (1 + step)
        if outer == np.inf:
            guess = np.clip(guess, distance * least_factor, distance * greatest_factor)
            distance = min(guess, max_distance)
        elif inner == 0:
            distance = np.clip(guess, distance / greatest_factor, distance / least_factor)
        else:
            stalled = outer - inner > widths[-2] / REQUIRED_SHRINKAGE or not inner < guess < outer
            distance = np.sqrt(inner * outer) if stalled else guess
        widths.append(outer - inner)
    return Root(outer, slope)
