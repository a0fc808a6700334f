"""The checks on an exact fit."""

from collections.abc import Sequence

import numpy as np

from confsets.core import registry
from confsets.core.check import Check
from confsets.errors import listed
from confsets.report.summary import show
from confsets.toolkit import Array
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.intervals.combination import Interval
from confsets_resampling.intervals.region import Region
from confsets_resampling.profile.calibrated import ProfileTest
from confsets_resampling.profile.dispersion import Dispersion
from confsets_resampling.profile.ratio import Observed
from confsets_resampling.specification import Specification

MONTE_CARLO = "Monte Carlo error"
# The kernel test takes fewer label sets than the fit if their labels would be more than this, but
# no fewer than it needs to reject at 0.025.
MOST_LABELS, FEWEST_SETS = 10_000_000, 40
# The same for labels that are drawn afresh for each θ.
MOST_DRAWN = 100_000
# Among this many levels, with fewer rows each than this, other log-odds are a tenth too large.
MANY_LEVELS, FEW_ROWS = 5, 10


def search(
    region: Region,
    need: int,
    names: Sequence[str],
    intervals: Sequence[Interval],
    test: ProfileTest | None,
) -> list[Check]:
    """The shape and the Monte Carlo error of what `test` gave, or without one the projections."""
    bounds = np.array([interval.bounds for interval in intervals])
    if test:
        shape = _shape(False, bounds, bool(region.rivals) and len(region.pieces(need)) > 1, names)
        return [shape, monte_carlo(intervals, _half_widths(bounds, test.observed), test)]
    blur, split = _along_rays(region, need, intervals)
    pieces = region.pieces(need, whole=False)
    meaning = (
        f"Another seed moves a bound by up to about {blur:.0%} of its interval's half-width. "
        "The coverage allows for that; four times the m halves it."
        if np.isfinite(blur)
        else "The Monte Carlo error of the bounds could not be measured."
    )
    shape = _shape(not pieces, bounds, split or len(pieces) > 1, names)
    return [shape, Check(MONTE_CARLO, blur, meaning)]


def monte_carlo(intervals: Sequence[Interval], halves: Array, test: ProfileTest) -> Check:
    """The error of the refits' intervals, which have these half-widths."""
    errors = np.array([interval.errors for interval in intervals])
    error = float((errors[:, :2] / halves).max())
    meaning = (
        f"The Monte Carlo standard error is at most {error:.1%} of the half-width for a bound, "
        f"and {errors[:, 2].max():.2g} for a p-value. Four times the m halves it."
        if errors.any() or not test.enumeration
        else "Every outcome was enumerated, so the table has no Monte Carlo error."
    )
    return Check(MONTE_CARLO, error, meaning)


def _half_widths(bounds: Array, observed: Observed) -> Array:
    """For an interval that is open on one side, its other bound's distance from the peak."""
    peak = observed.law.objective.basis @ observed.peaks[0]
    halves = np.diff(bounds) / 2
    halves = np.where(np.isfinite(halves), halves, abs(bounds - peak[:, None]))
    return np.where(halves > 0, halves, np.inf)


def variation(dispersion: Dispersion | None, extra: float, binary: bool) -> list[Check]:
    """Whether rows of counts vary more than their family allows, and what was done about it."""
    if not dispersion:
        return []
    meaning = (
        f"Pearson's chi-square is {show(dispersion.pearson)} on {dispersion.dof} degrees of "
        f"freedom; under {'binomial' if binary else 'Poisson'} variation its exact p-value is "
        f"{dispersion.pvalue:.3f}. "
    )
    if extra:
        size = f"a correlation of {extra:.2g} within a row"
        size = size if binary else f"a negative binomial alpha of {extra:.2g}"
        meaning += (
            f"The intervals, bands and tests allow for more variation, with {size}; that "
            "allowance is approximate. The joint region (contains, rank, scan) makes none."
        )
    elif dispersion.excessive:
        meaning += "With dispersion=False nothing allows for that, so intervals may be too short."
    ok = not (extra or dispersion.excessive)
    return [Check("dispersion", dispersion.pearson / dispersion.dof, meaning.strip(), ok)]


def small_levels(model: Specification) -> list[Check]:
    """A parameter for each of many small groups biases the others, however many there are."""
    sample, found = model.sample, []
    for term in sample.design.terms if model.family.response_distribution.binary else []:
        levels = len(term.columns) + 1
        many = term.categorical and levels >= MANY_LEVELS and len(sample.design.terms) > 1
        if many and (each := sample.nobs / levels) < FEW_ROWS and len(term.variables) == 1:
            meaning = (
                f"With {each:.1f} rows for each level of {term.name!r}, the other estimates are "
                "too far from 0: twice as far, for pairs. If those are strata or matched sets, "
                f"take the term out and pass strata={term.variables[0]!r}."
            )
            found.append(Check("small levels", each, meaning, False))
    return found


def comparisons(estimate: Estimate, names: Sequence[str], wald: Array) -> list[Check]:
    found = []
    if not estimate.converged:
        meaning = "The likelihood has no clear maximum, so distrust the estimate. The region and "
        found.append(
            Check("estimate", "not converged", meaning + "intervals do not rely on it.", False)
        )
    for name, (low, high) in zip(names, wald, strict=True):
        meaning = "The large-sample interval, for comparison; it has no guarantee."
        found.append(Check(f"Wald interval: {name}", f"({show(low)}, {show(high)})", meaning))
    return found


def separation(estimate: Estimate, names: Sequence[str]) -> Check:
    if estimate.separation is None:
        return Check("separation", "none", "No direction of θ predicts any row perfectly.")
    columns = [name for name, value in zip(names, estimate.params, strict=True) if np.isinf(value)]
    meaning = (
        f"{estimate.separated}, so the estimate is infinite for {listed(columns)}. Firth's is "
        "finite. The finite bounds and the p-values hold."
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


def lack_of_fit(region: Region, need: int, overdispersed: bool) -> Check:
    most = MOST_LABELS if region.labels.turn_singly else MOST_DRAWN
    m = min(region.labels.m, max(most // len(region.model.X), FEWEST_SETS))
    need = max((need - 1) * m // region.labels.m + 1, min(need, 2))
    support = region.with_ranker(registry.ranker("lack-of-fit"), m).best_support(need)
    if support >= need:
        meaning = (
            "The largest p-value of a kernel test over all θ; a small one would reject the family."
        )
    elif overdispersed:
        meaning = (
            "A kernel test rejects every θ. The extra variation may be the cause, or the family "
            "may be wrong, which no allowance repairs."
        )
    else:
        meaning = (
            "A kernel test rejects every θ, so the family is likely wrong, and the guarantees "
            "need it to be right. Add terms, or use KernelModel."
        )
    return Check("lack of fit", support / m, meaning, support >= need)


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
