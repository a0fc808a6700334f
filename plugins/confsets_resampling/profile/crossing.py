"""Where a p-value falls to α along a ray, from few and perhaps noisy evaluations."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

MOST_STEPS = 60
# Without a bracket, the first step changes the distance by at most this factor.
GROWTH = 1.6


@dataclass(frozen=True)
class Crossing:
    """A distance along the ray, and how fast the function rises there."""

    distance: float
    slope: float


def cross(
    excess: Callable[[float], float], start: Crossing, far: float, tolerance: float, width: float
) -> Crossing:
    """Where `excess`, negative at 0, turns positive; at infinity if it has not by `far`.

    It stops with a last Newton step once the excess is within `tolerance`. At a jump it stops at
    the outer end of a bracket, when that is narrower than the share `width` of the distance.
    """
    inner, outer, slope = 0.0, np.inf, start.slope
    distance, before = min(start.distance, far), None
    widths = [np.inf, np.inf]
    for step in range(MOST_STEPS):
        value = excess(distance)
        if before and np.isfinite(rise := value - before[1]) and abs(rise) > 2 * tolerance:
            secant = rise / (distance - before[0])
            slope = secant if secant > 0 else slope
        if abs(value) < tolerance and slope * distance > 0.5:
            return Crossing(distance - value / slope, slope)
        inner, outer = (distance, outer) if value < 0 else (inner, distance)
        if inner >= far:
            return Crossing(np.inf, slope)
        if outer - inner < width * inner or outer < 1e-14 * start.distance:
            break
        before, guess, reach = (distance, value), distance - value / slope, GROWTH ** (1 + step)
        if outer == np.inf:
            distance = min(np.clip(guess, distance * (1 + width * 2**step), distance * reach), far)
        elif inner == 0:
            distance = np.clip(guess, distance / reach, distance / (1 + width * 2**step))
        else:
            stalled = outer - inner > widths[-2] / 3 or not inner < guess < outer
            distance = np.sqrt(inner * outer) if stalled else guess
        widths.append(outer - inner)
    return Crossing(outer, slope)
