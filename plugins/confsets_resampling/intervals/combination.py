"""An interval and a test for one linear combination, made to agree with each other."""

from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.intervals.region import Region


@dataclass(frozen=True)
class Interval:
    """Bounds, the θ at each (NaN if it is infinite), and the p-value of the null value."""

    bounds: Array
    points: Array
    pvalue: float


def interval(region: Region, need: int, hypothesis: tuple[Array, float]) -> Interval:
    """Project the region focused on a combination, and test that it equals a value."""
    combination, null = hypothesis
    projection = region.project(combination, need, focused=True)
    low, high = projection.bounds
    centre = region.centre[0]
    ends = projection.points[np.isfinite(projection.bounds)]
    with np.errstate(all="ignore"):
        shares = (null - combination @ centre) / ((ends - centre) @ combination)
    near = (shares > 0) & (shares < 2)
    hints = centre + shares[near, None] * (ends[near] - centre)
    support = region.support(combination[None], np.array([null]), need, hints)
    # Two searches can disagree near a bound. Either's acceptance stands, which errs wide.
    if low <= null <= high:
        support = max(support, need)
    elif support >= need:
        low, high = np.fmin(low, null), np.fmax(high, null)
    return Interval(np.array([low, high]), projection.points, support / region.labels.m)
