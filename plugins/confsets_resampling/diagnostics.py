"""The checks on an exact fit."""

from collections.abc import Sequence

import numpy as np

from confsets.core import registry
from confsets.core.check import Check
from confsets.errors import listed
from confsets.report.summary import show
from confsets.toolkit import Array
from confsets_resampling.intervals.combination import Interval
from confsets_resampling.intervals.region import Region


def checks(
    region: Region, need: int, names: Sequence[str], intervals: Sequence[Interval], wald: Array
) -> list[Check]:
    bounds = np.array([interval.bounds for interval in intervals])
    error, split = _along_rays(region, need, intervals)
    pieces = region.pieces(need)
    found = [
        _separation(region, names),
        _shape(not pieces, bounds, split or len(pieces) > 1, names),
        _lack_of_fit(region, need),
        Check(
            "Monte Carlo error",
            error,
            f"Another seed moves a bound by up to about {error:.0%} of its interval's half-width. "
            "The coverage allows for that; four times the m halves it."
            if np.isfinite(error)
            else "No bound could be measured.",
        ),
    ]
    if not region.estimate.converged:
        meaning = "The likelihood has no clear maximum, so distrust the estimate. The region and "
        found.append(
            Check("estimate", "not converged", meaning + "intervals do not use it.", False)
        )
    for name, (low, high) in zip(names, wald, strict=True):
        meaning = "The large-sample interval, for comparison; it has no guarantee."
        found.append(Check(f"Wald interval: {name}", f"({show(low)}, {show(high)})", meaning))
    return found


def _separation(region: Region, names: Sequence[str]) -> Check:
    estimate = region.estimate
    if estimate.separation is None:
        return Check("separation", "none", "No direction of θ predicts any row perfectly.")
    columns = [name for name, value in zip(names, estimate.params, strict=True) if np.isinf(value)]
    meaning = (
        f"The model can predict {estimate.separation.rows.sum()} observations perfectly, so the "
        f"estimate is infinite for {listed(columns)}. Firth's is finite. The finite bounds and the "
        "p-values hold."
    )
    return Check("separation", ", ".join(columns), meaning, False)


def _shape(empty: bool, bounds: Array, split: bool, names: Sequence[str]) -> Check:
    if empty:
        meaning = "The search found no θ that the test accepts: the model fits poorly."
        return Check("region", "empty", meaning, False)
    opened = [name for name, row in zip(names, bounds, strict=True) if np.isinf(row).any()]
    if opened:
        meaning = f"The region is unbounded: the data leave a side open for {listed(opened)}."
        return Check("region", "unbounded" + ", split" * split, meaning, False)
    if split:
        meaning = "The region is split or dented: an interval may span values that it rejects."
        return Check("region", "split", meaning, False)
    return Check("region", "bounded", "The region is bounded, and the search met no gap in it.")


def _lack_of_fit(region: Region, need: int) -> Check:
    other = region.with_ranker(registry.ranker("lack-of-fit"))
    support = other.best_support(need)
    meaning = (
        "The largest p-value of a kernel test over all θ; a small one would reject the family."
        if support >= need
        else "A kernel test rejects every θ, so the family is likely wrong, and the guarantees "
        "need it to be right. Add terms, or use KernelModel."
    )
    return Check("lack of fit", support / region.labels.m, meaning, support >= need)


def _along_rays(region: Region, need: int, intervals: Sequence[Interval]) -> tuple[float, bool]:
    """Walk out through each bound: how blurred is the edge, and is there a gap before it?"""
    m = region.labels.m
    noise = np.sqrt(need * (1 - need / m))
    steps = np.r_[np.linspace(0.1, 0.7, 7), np.linspace(0.75, 1.3, 23), 1.4, 1.6, 2]
    errors, split = [], False
    for unit, interval in zip(np.eye(len(intervals)), intervals, strict=True):
        ends = interval.points[np.isfinite(interval.points).all(axis=1)]
        if not len(ends) or region.rivals or (probe := region.probe(need, unit)) is None:
            continue
        for end in ends:
            support = probe(steps[:, None] * np.linalg.solve(probe.basis, end - probe.origin))[0]
            split |= bool((support[steps < 1] < need - 4 * noise).any())
            inner, outer = (steps[support >= need + s * noise].max(initial=0) for s in (1, -1))
            errors.append((outer - inner) / 2)
    return float(max(errors, default=np.nan)), split
