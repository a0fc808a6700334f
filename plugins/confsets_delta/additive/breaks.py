"""Looks for kinks and jumps in a term of one input, given the fit of the other terms."""

from dataclasses import replace

import numpy as np

from confsets.toolkit import Array
from confsets_delta.additive.break_posterior import Posterior, SizePrior
from confsets_delta.additive.break_rows import FIRST_LEVELS, Bins, CurveRows
from confsets_delta.additive.tuning import Tuning
from confsets_delta.terms.irregular import Break, BreakReport

# A second break is looked for past the first of these probabilities. Each enters the covariance
# past the second. Calibrated on kernel_problems.py.
POSSIBLE = 0.4
LIKELY = 0.6
# The share of the prior on jumps. A real one is clear anyway, and a steep rise resembles one.
# Calibrated on kernel_problems.py.
JUMP_PRIOR = 0.1
# The posterior is far from normal, with a long tail, so its variance counts this many times.
# Calibrated on kernel_problems.py.
VARIANCE_INFLATION = 2.0

# The rest are judgements, checked by kernel_problems.py.
MAX_BREAKS = 3
# With less of the posterior than this on jumps, a break is a kink.
MIN_JUMP_SHARE = 0.15
# A break needs this many rows, and this share of the prior's scale, on each side.
SIDE_ROWS = 6
SIDE_SHARE = 0.04
# While one place holds more than this share of the posterior, the gaps beside the likely ones are
# cut into so many parts, at most so often.
RESOLVED = 0.25
PARTS = 4
MAX_SUBDIVISIONS = 10
# Places with less of the posterior than this share of the likeliest's are left out.
NEGLIGIBLE = 1e-3
# The principal components of the posterior that are kept, and their least share of the first's
# variance.
MAX_COMPONENTS = 6
MIN_COMPONENT_SHARE = 0.02
REPORTED_LEVEL = 0.95


def search(rows: CurveRows, tuning: Tuning, most: int) -> tuple[list[Break], float | None]:
    """The likely breaks and, if any is detected, a ridge for the curve beside them."""
    shares = rows.frequencies / rows.frequencies.sum()
    levels = FIRST_LEVELS
    variance = shares @ rows.t**2 - (shares @ rows.t) ** 2
    for _ in range(MAX_SUBDIVISIONS):
        bins = rows.bins(levels)
        units = np.repeat([1 / variance, 1], len(levels))
        size_prior = SizePrior(
            rows.frequencies.sum(), float(bins.roots @ bins.roots), units, tuning.loss.linked
        )
        posteriors = _posteriors(
            bins, _prior(bins, size_prior.count, rows.axis.periodic), size_prior, most
        )
        masses = [each.probabilities.reshape(2, -1).sum(axis=0) for each in posteriors]
        coarse = [mass for mass in masses if mass.max() > RESOLVED]
        if not coarse:
            break
        likely = np.flatnonzero(np.max(coarse, axis=0) > RESOLVED / PARTS)
        cuts = np.unique(likely[:, None] + np.arange(1 - PARTS, PARTS) / PARTS)
        levels = np.union1d(levels, np.interp(cuts, np.arange(len(levels)), levels))
    blocks = [_block(rows, bins, each, tuning.noise) for each in posteriors]
    detected = any(block.report.detected for block in blocks)
    return blocks, posteriors[0].ridge_given_break * tuning.noise if detected else None


def _prior(bins: Bins, count: float, periodic: bool) -> Array:
    """The prior over the hinges and then the steps: even in `levels`, but 0 near the ends."""
    levels = bins.levels
    shares = np.diff(np.concatenate([[0], (levels[1:] + levels[:-1]) / 2, [1]]))
    if not periodic:
        shares *= np.minimum(bins.before, count - bins.before) >= SIDE_ROWS
        shares *= np.minimum(levels, 1 - levels) > SIDE_SHARE
    return np.outer([1 - JUMP_PRIOR, JUMP_PRIOR], shares / (shares.sum() or 1.0)).ravel()


def _posteriors(bins: Bins, prior: Array, size_prior: SizePrior, most: int) -> list[Posterior]:
    """One for each likely break. One may show only once another is allowed for."""

    def given(others: list[Posterior]) -> Posterior:
        held = [int(other.probabilities.argmax()) for other in others]
        allowed = prior.copy()
        for kind, place in (divmod(shape, len(bins.places)) for shape in held):
            # Two of a kind with a few rows between them would only fit those rows.
            allowed.reshape(2, -1)[kind, abs(bins.before - bins.before[place]) < SIDE_ROWS] = 0
        fixed = np.hstack([bins.line, bins.shapes[:, held]])
        return Posterior.of(bins, fixed, allowed, size_prior)

    posteriors = [given([])]
    while len(posteriors) < most and posteriors[-1].probability > POSSIBLE:
        more = [*posteriors, given(posteriors)]
        if more[-1].probability < LIKELY:
            break
        for j in range(len(posteriors)):
            more[j] = given(more[:j] + more[j + 1 :])
        if min(each.probability for each in more) < LIKELY:
            break
        posteriors = more
    return [each for each in posteriors if each.probability > LIKELY]


def _block(rows: CurveRows, bins: Bins, posterior: Posterior, noise: float) -> Break:
    """The columns that carry one break's posterior into the fit and its covariance."""
    report = _report(rows, bins, posterior)
    kinks, jumps = posterior.probabilities.reshape(2, -1)
    has_steps = bool(jumps.sum() > MIN_JUMP_SHARE * report.probability)
    if not has_steps:  # all the mass goes to hinges, so that the slopes are exact
        kinks = kinks * report.probability / kinks.sum()
        posterior = replace(posterior, probabilities=np.append(kinks, np.zeros_like(jumps)))
    mass = posterior.probabilities
    fitted = posterior.mean if report.detected else np.zeros(len(mass))
    weights = principal_deviations(bins, posterior, fitted)
    ridge = None
    ridge_share = 1.0
    if report.detected:
        weights = np.column_stack([fitted, weights])
        ridge = noise * mass.sum() * mass @ (posterior.sizes**2 / posterior.variances)
        ridge_share = min(posterior.ridge / posterior.ridge_given_break, 1)
    used = mass.reshape(2, -1).sum(axis=0) > NEGLIGIBLE * mass.max()
    places = bins.places[used]
    pieces = Break.pieces_of(rows.axis, places, weights[np.tile(used, 2)])
    return Break(rows.axis, rows.smooth.by, places, pieces, has_steps, ridge, ridge_share, report)


def principal_deviations(bins: Bins, posterior: Posterior, fitted: Array) -> Array:
    r"""The leading principal components of the break's posterior, as weights on the shapes.

    .. math::

        2 \sum_m p_m (h_m - \hat h)(h_m - \hat h)^\top

    Model m has the probability pₘ and the shape hₘ, which is 0 for no break. ĥ is the `fitted`
    shape. The components are ranked by what the smooth curve cannot follow of them.
    """
    mass = posterior.probabilities
    used = np.flatnonzero(mass > NEGLIGIBLE * mass.max())
    # A column for each model; the last has no break.
    deviations = np.zeros((len(mass), len(used) + 1))
    deviations[used, np.arange(len(used))] = posterior.sizes[used]
    deviations -= fitted[:, None]
    deviations *= np.sqrt(VARIANCE_INFLATION * np.append(mass[used], max(1 - mass.sum(), 0)))
    at_rows = bins.unwhitened(posterior.residuals(posterior.shapes @ deviations))
    # Between two rows a step moves no bin, but it does move the function.
    between = np.cumsum(deviations[len(bins.places) :], axis=0)[:-1][np.diff(bins.before) == 0]
    variances, directions = np.linalg.eigh(at_rows.T @ at_rows + between.T @ between)
    kept = np.flatnonzero(variances > MIN_COMPONENT_SHARE * variances[-1])[-MAX_COMPONENTS:]
    return np.asarray(deviations @ directions[:, kept])


def _report(rows: CurveRows, bins: Bins, posterior: Posterior) -> BreakReport:
    kinks, jumps = posterior.probabilities.reshape(2, -1)
    jump = bool(jumps.sum() > kinks.sum())
    tail = (1 - REPORTED_LEVEL) / 2
    mass = jumps if jump else kinks
    on_hinges, on_steps = posterior.mean.reshape(2, -1)
    size = (on_steps if jump else on_hinges).sum() / mass.sum()
    # Each place stands for the stretch halfway to its neighbours.
    edges = np.concatenate(
        [bins.places[:1], (bins.places[1:] + bins.places[:-1]) / 2, bins.places[-1:]]
    )
    shares = np.append(0, np.cumsum(mass)) / mass.sum()
    place, lower, upper = rows.axis.input_at(np.interp([0.5, tail, 1 - tail], shares, edges))
    kind, unit = ("jump", 1.0) if jump else ("kink", rows.axis.unit)
    return BreakReport(kind, place, lower, upper, size / unit, posterior.probability)
