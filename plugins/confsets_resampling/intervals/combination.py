"""An interval and a test for one quantity, made to agree with each other."""

from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.intervals.region import Region
from confsets_resampling.profile.calibrated import Estimated
from confsets_resampling.profile.null import Combinations, Quantity
from confsets_resampling.profile.refits import SIDES, Refits


@dataclass(frozen=True)
class Interval:
    """Bounds, and the p-value of the null value.

    Attributes
    ----------
    points : (2, k) array
        The θ at each end of a projection; NaN if there is none.
    errors : (3,) array
        The refits' Monte Carlo standard errors, for the bounds and then the p-value.
    """

    bounds: Array
    pvalue: float
    points: Array
    errors: Array


def hull(*bounds: Array) -> Array:
    """The shortest intervals that hold all of these, of which some may be NaN."""
    stack = np.array(bounds)
    return np.stack([np.fmin.reduce(stack[..., 0]), np.fmax.reduce(stack[..., 1])], axis=-1)


def interval(
    region: Region | None,
    refits: Refits,
    need: int,
    m: int,
    side: int,
    hypothesis: tuple[Quantity, float],
) -> Interval:
    """Join what the refits accept and, if a region is given, its projection.

    `side` is that of a one-sided test's alternative, or 0.
    """
    (quantity, null), alpha = hypothesis, (need - 1) / m
    ends = [
        Estimated(end * np.inf) if end == side else refits.bound(quantity, end, alpha, bool(side))
        for end in SIDES
    ]
    test = refits.pvalue(quantity, np.array([null]), side)
    bounds, pvalue = np.array([end.value for end in ends]), max(test.value, 1 / m)
    points = np.full((2, len(refits.estimate.finite)), np.nan)
    if quantity.has_poles and not side and refits.wraps_around(quantity, bounds, alpha):
        bounds = np.array(SIDES) * np.inf
    elif region:
        assert isinstance(quantity, Combinations)
        projection = region.project(quantity.matrix[0], need, focused=True)
        bounds, points = hull(bounds, projection.bounds), projection.points
        pvalue = max(test.value, _support(region, need, (quantity.matrix[0], null), points) / m)
    # Two searches can disagree near a bound. Either's acceptance stands, which errs wide.
    if bounds[0] <= null <= bounds[1] and not (quantity.has_poles and np.isinf(bounds).all()):
        pvalue = pvalue if pvalue > alpha else need / m
    elif pvalue > alpha:
        bounds = hull(bounds, np.full(2, null))
    return Interval(bounds, pvalue, points, np.array([one.error for one in (*ends, test)]))


def _support(region: Region, need: int, hypothesis: tuple[Array, float], ends: Array) -> int:
    """The largest support on the null plane, looked for on the way to the projection's ends too."""
    combination, null = hypothesis
    centre = region.centre[0]
    with np.errstate(all="ignore"):
        shares = (null - combination @ centre) / ((ends - centre) @ combination)
    near = (shares > 0) & (shares < 2)
    hints = centre + shares[near, None] * (ends[near] - centre)
    return region.support(combination[None], np.array([null]), need, hints)
