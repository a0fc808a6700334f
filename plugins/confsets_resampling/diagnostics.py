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
from confsets_resampling.profile.berger_boos import BergerBoosTest
from confsets_resampling.profile.dispersion import DispersionTest
from confsets_resampling.profile.likelihood_ratio import ObservedFit
from confsets_resampling.specification import Specification

MONTE_CARLO = "Monte Carlo error"
# A judgement on time: the lack-of-fit test takes fewer label sets than the fit if they would hold
# more labels than this, or than the second if they are drawn afresh for each θ.
MAX_LABELS = 10_000_000
MAX_REDRAWN_LABELS = 100_000
# Derived: it keeps enough sets to reject at 0.025.
MIN_SETS = 40
# Judgement: a factor with this many levels, and fewer rows for each than this, is warned of. With r
# rows a level, the other log-odds ratios are too large by about 1 / (r - 1).
MANY_LEVELS = 5
FEW_ROWS = 10
# Judgement: the multiples of a projection's end at which the p-value is read, finest near the end.
RAY_MULTIPLES = np.r_[np.linspace(0.1, 0.7, 7), np.linspace(0.75, 1.3, 23), 1.4, 1.6, 2]
# Judgement: a count this many standard deviations below the critical one shows a gap in the region.
GAP_DEVIATIONS = 4


def search(
    region: Region,
    critical_count: int,
    names: Sequence[str],
    intervals: Sequence[Interval],
    test: BergerBoosTest | None,
) -> list[Check]:
    """The shape and the Monte Carlo error of the intervals: from `test`, or else projections."""
    bounds = np.array([interval.bounds for interval in intervals])
    if test:
        split = bool(region.estimate.local_modes) and len(region.pieces(critical_count)) > 1
        half_widths = _half_widths(bounds, test.observed)
        return [_shape(False, bounds, split, names), monte_carlo(intervals, half_widths, test)]
    error, has_gap = _along_rays(region, critical_count, intervals)
    pieces = region.pieces(critical_count, remote=False)
    if np.isfinite(error):
        meaning = (
            f"Another seed moves a bound by up to about {error:.0%} of its interval's half-width. "
            "The coverage allows for that; four times the m halves it."
        )
    else:
        meaning = "The Monte Carlo error of the bounds could not be measured."
    shape = _shape(not pieces, bounds, has_gap or len(pieces) > 1, names)
    return [shape, Check(MONTE_CARLO, error, meaning)]


def monte_carlo(intervals: Sequence[Interval], half_widths: Array, test: BergerBoosTest) -> Check:
    """The largest Monte Carlo standard error of a limit, over its interval's half-width."""
    errors = np.array([interval.errors for interval in intervals])
    error = float((errors[:, :2] / half_widths).max())
    if test.enumeration and not errors.any():
        meaning = "Every outcome was enumerated, so the table has no Monte Carlo error."
    else:
        meaning = (
            f"The Monte Carlo standard error is at most {error:.1%} of the half-width for a bound, "
            f"and {errors[:, 2].max():.2g} for a p-value. Four times the m halves it."
        )
    return Check(MONTE_CARLO, error, meaning)


def _half_widths(bounds: Array, observed: ObservedFit) -> Array:
    """For a half-open interval, this is the finite limit's distance from the penalised estimate."""
    estimate = observed.objective.basis @ observed.modes[0]
    half_widths = np.diff(bounds) / 2
    half_widths = np.where(np.isfinite(half_widths), half_widths, abs(bounds - estimate[:, None]))
    return np.where(half_widths > 0, half_widths, np.inf)


def dispersion(test: DispersionTest | None, overdispersion: float, binary: bool) -> list[Check]:
    """Whether rows of counts vary more than their family allows, and what was done about it."""
    if not test:
        return []
    if binary:
        distribution, size = "binomial", f"a correlation of {overdispersion:.2g} within a row"
    else:
        distribution, size = "Poisson", f"a negative binomial alpha of {overdispersion:.2g}"
    meaning = (
        f"Pearson's chi-square is {show(test.pearson)} on {test.dof} degrees of freedom; under "
        f"{distribution} variation its exact p-value is {test.pvalue:.3f}."
    )
    if overdispersion:
        meaning += (
            f" The intervals, bands and tests allow for more variation, with {size}; that "
            "allowance is approximate. The joint region (contains, rank, scan) makes none."
        )
    elif test.rejects:
        meaning += " With dispersion=False nothing allows for that, so intervals may be too short."
    ok = not (overdispersion or test.rejects)
    return [Check("dispersion", test.pearson / test.dof, meaning, ok)]


def small_levels(model: Specification) -> list[Check]:
    """Warn of incidental parameters: one for each of many small groups biases the others."""
    terms = model.sample.design.terms
    if len(terms) < 2 or not model.family.response_distribution.binary:
        return []
    checks = []
    for term in terms:
        levels = len(term.columns) + 1
        rows_per_level = model.sample.nobs / levels
        is_factor = term.categorical and len(term.variables) == 1
        if is_factor and levels >= MANY_LEVELS and rows_per_level < FEW_ROWS:
            meaning = (
                f"With {rows_per_level:.1f} rows for each level of {term.name!r}, the other "
                "estimates are too far from 0: twice as far, for pairs. If those are strata or "
                f"matched sets, take the term out and pass strata={term.variables[0]!r}."
            )
            checks.append(Check("small levels", rows_per_level, meaning, False))
    return checks


def comparisons(estimate: Estimate, names: Sequence[str], wald: Array) -> list[Check]:
    """The Wald intervals, after a warning if the estimate did not converge."""
    checks = []
    if not estimate.converged:
        meaning = (
            "The likelihood has no clear maximum, so distrust the estimate. The region and "
            "intervals do not rely on it."
        )
        checks.append(Check("estimate", "not converged", meaning, False))
    for name, (low, high) in zip(names, wald, strict=True):
        meaning = "The large-sample interval, for comparison; it has no guarantee."
        checks.append(Check(f"Wald interval: {name}", f"({show(low)}, {show(high)})", meaning))
    return checks


def separation(estimate: Estimate, names: Sequence[str]) -> Check:
    if estimate.separation is None:
        return Check("separation", "none", "No direction of θ predicts any row perfectly.")
    columns = [name for name, value in zip(names, estimate.params, strict=True) if np.isinf(value)]
    meaning = (
        f"{estimate.separation_description}, so the estimate is infinite for {listed(columns)}. "
        "Firth's is finite. The finite bounds and the p-values hold."
    )
    return Check("separation", ", ".join(columns), meaning, False)


def _shape(empty: bool, bounds: Array, split: bool, names: Sequence[str]) -> Check:
    if empty:
        meaning = "The search found no θ that the test accepts: the model fits poorly."
        return Check("region", "empty", meaning, False)
    opened = [name for name, row in zip(names, bounds, strict=True) if np.isinf(row).any()]
    if opened:
        meaning = f"The region is unbounded: the data leave a side open for {listed(opened)}."
        return Check("region", "unbounded, split" if split else "unbounded", meaning, False)
    if split:
        meaning = "The region is split or dented: an interval may span values that it rejects."
        return Check("region", "split", meaning, False)
    return Check("region", "bounded", "The region is bounded, and the search met no gap in it.")


def lack_of_fit(region: Region, critical_count: int, overdispersed: bool) -> Check:
    r"""A test of the family: the largest p-value of the `lack-of-fit` ranker over all θ.

    .. math:: p = \max_\theta N(\theta) / m

    N is as in `Region`.
    """
    max_labels = MAX_LABELS if region.labels.are_thresholded else MAX_REDRAWN_LABELS
    m = min(region.labels.m, max(max_labels // len(region.model.X), MIN_SETS))
    # The same level with these m sets, but not so small that nothing could be rejected.
    rescaled = (critical_count - 1) * m // region.labels.m + 1
    critical_count = max(rescaled, min(critical_count, 2))
    n_as_extreme = region.with_ranker(registry.ranker("lack-of-fit"), m).max_count(critical_count)
    accepted = n_as_extreme >= critical_count
    if accepted:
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
    return Check("lack of fit", n_as_extreme / m, meaning, accepted)


def _along_rays(
    region: Region, critical_count: int, intervals: Sequence[Interval]
) -> tuple[float, bool]:
    """The projections' largest relative Monte Carlo error, and whether the region has a gap.

    Along the ray to each end, the error is half the distance over which the count of extreme sets
    falls from one binomial standard deviation above the critical count to one below it.
    """
    deviation = np.sqrt(critical_count * (1 - critical_count / region.labels.m))
    errors = []
    has_gap = False
    for unit, interval in zip(np.eye(len(intervals)), intervals, strict=True):
        ends = interval.points[np.isfinite(interval.points).all(axis=1)]
        if not len(ends) or region.estimate.local_modes:
            continue
        probe = region.probe(critical_count, unit)
        if probe is None:
            continue
        for end in ends:
            ray = np.linalg.solve(probe.basis, end - probe.origin)
            counts, _ = probe(RAY_MULTIPLES[:, None] * ray)
            inside = counts[RAY_MULTIPLES < 1]
            has_gap |= bool((inside < critical_count - GAP_DEVIATIONS * deviation).any())
            inner = RAY_MULTIPLES[counts >= critical_count + deviation].max(initial=0)
            outer = RAY_MULTIPLES[counts >= critical_count - deviation].max(initial=0)
            errors.append((outer - inner) / 2)
    return float(max(errors, default=np.nan)), has_gap
