"""An interval and a test for one quantity, made to agree with each other."""

from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.intervals.region import Region
from confsets_resampling.profile.berger_boos import MonteCarloValue
from confsets_resampling.profile.null import Combinations, Quantity
from confsets_resampling.profile.refits import SIDES, Refits


@dataclass(frozen=True)
class Interval:
    """Confidence limits, and the p-value of the null value.

    Attributes
    ----------
    bounds : (2,) array
    pvalue : float
    points : (2, k) array
        The θ at each end of a projection; NaN if there is none.
    errors : (3,) array
        The refits' Monte Carlo standard errors, for the two limits and then the p-value.
    """

    bounds: Array
    pvalue: float
    points: Array
    errors: Array


def hull(*bounds: Array) -> Array:
    """The shortest intervals that contain all of these, of which some may be NaN."""
    stack = np.array(bounds)
    return np.stack([np.fmin.reduce(stack[..., 0]), np.fmax.reduce(stack[..., 1])], axis=-1)


def interval(
    region: Region | None,
    refits: Refits,
    critical_count: int,
    m: int,
    side: int,
    hypothesis: tuple[Quantity, float],
) -> Interval:
    r"""One row of the table: what the refits accept, joined with the region's projection if given.

    The level is :math:`\alpha` = (`critical_count` - 1)/m, and no p-value is below 1/m. The limits
    and the p-value come from separate searches, which can disagree near a limit. Then the interval
    is widened or the p-value raised, so that

    .. math:: \psi_0 \in [L, U] \iff p > \alpha.

    `side` is that of a one-sided test's alternative, or 0.
    """
    quantity, null = hypothesis
    alpha = (critical_count - 1) / m

    def limit(end: int) -> MonteCarloValue:
        if end == side:
            return MonteCarloValue(end * np.inf)
        return refits.bound(quantity, end, alpha, one_sided=side != 0)

    lower, upper = map(limit, SIDES)
    test = refits.pvalue(quantity, np.array([null]), side)
    bounds = np.array([lower.value, upper.value])
    pvalue = max(test.value, 1 / m)
    points = np.full((2, len(refits.estimate.finite)), np.nan)
    if quantity.has_poles and not side and refits.has_second_piece(quantity, bounds, alpha):
        bounds = np.array([-np.inf, np.inf])
    elif region:
        assert isinstance(quantity, Combinations)
        combination = quantity.matrix[0]
        projection = region.project(combination, critical_count, focused=True)
        bounds, points = hull(bounds, projection.bounds), projection.points
        n_as_extreme = _max_count_under_null(region, critical_count, combination, null, points)
        pvalue = max(test.value, n_as_extreme / m)

    # Two unbounded pieces are reported as the whole line, though values between them are rejected.
    may_have_gap = quantity.has_poles and np.isinf(bounds).all()
    if pvalue > alpha:
        bounds = hull(bounds, np.full(2, null))
    elif bounds[0] <= null <= bounds[1] and not may_have_gap:
        pvalue = critical_count / m
    return Interval(bounds, pvalue, points, np.array([lower.error, upper.error, test.error]))


def _max_count_under_null(
    region: Region, critical_count: int, combination: Array, null: float, ends: Array
) -> int:
    """m times the largest p-value on the null plane.

    The search also starts where the lines from the centre to the projection's ends meet the plane.
    """
    centre = region.centre.theta
    with np.errstate(all="ignore"):
        fractions = (null - combination @ centre) / ((ends - centre) @ combination)
    near = (fractions > 0) & (fractions < 2)
    hints = centre + fractions[near, None] * (ends[near] - centre)
    return region.max_count_under_null(combination[None], np.array([null]), critical_count, hints)
