"""Looks for kinks and jumps in a term of one input, given the fit of the other terms."""

from dataclasses import replace

import numpy as np

from confsets.toolkit import Array
from confsets_delta.additive.break_posterior import Posterior, Scale
from confsets_delta.additive.break_rows import FIRST_LEVELS, Bins, CurveRows
from confsets_delta.additive.tuning import Tuning
from confsets_delta.terms.irregular import Break, BreakReport

# A second break is looked for past the first of these probabilities. Each joins the fit past the
# second.
POSSIBLE, LIKELY = 0.4, 0.6
MOST_BREAKS = 3
# The share of the prior on jumps. A real one is plain anyway, and a steep rise resembles one.
JUMPS = 0.1
# With less of the posterior than this on jumps, a break is a kink.
LEAST_JUMP = 0.15
# A break needs this many rows, and this share of the prior's scale, on each side.
SIDE_ROWS, SIDE_SHARE = 6, 0.04
# While one place holds more than this share of the posterior, the gaps beside the likely ones are
# cut into so many parts.
RESOLVED, PARTS, MOST_ZOOMS = 0.25, 4, 10
# Places with less of the posterior than this share of the likeliest's are left out.
NEGLIGIBLE = 1e-3
# The deviations that are kept, and the least share of the largest one's variance.
MOST_DOUBTS, LEAST_DOUBT = 6, 0.02
# The posterior is far from normal, with a long tail, so its variance counts this many times.
DOUBT = 2.0
REPORTED_LEVEL = 0.95


def search(rows: CurveRows, tuning: Tuning, most: int) -> tuple[list[Break], float | None]:
    """The likely breaks and, if any is plain, a ridge for the curve beside them."""
    shares = rows.frequencies / rows.frequencies.sum()
    levels, variance = FIRST_LEVELS, shares @ rows.t**2 - (shares @ rows.t) ** 2
    for _ in range(MOST_ZOOMS):
        bins = rows.bins(levels)
        units = np.repeat([1 / variance, 1], len(levels))
        scale = Scale(
            rows.frequencies.sum(), float(bins.roots @ bins.roots), units, tuning.loss.linked
        )
        posteriors = _posteriors(bins, _prior(bins, scale.count, rows.axis.periodic), scale, most)
        masses = [each.probabilities.reshape(2, -1).sum(axis=0) for each in posteriors]
        if not (coarse := [mass for mass in masses if mass.max() > RESOLVED]):
            break
        likely = np.flatnonzero(np.max(coarse, axis=0) > RESOLVED / PARTS)
        cuts = np.unique(likely[:, None] + np.arange(1 - PARTS, PARTS) / PARTS)
        levels = np.union1d(levels, np.interp(cuts, np.arange(len(levels)), levels))
    blocks = [_block(rows, bins, each, tuning.noise) for each in posteriors]
    plain = any(block.report.plain for block in blocks)
    return blocks, posteriors[0].broken_ridge * tuning.noise if plain else None


def _prior(bins: Bins, count: float, periodic: bool) -> Array:
    """Over the hinges and then the steps."""
    levels = bins.levels
    shares = np.diff(np.concatenate([[0], (levels[1:] + levels[:-1]) / 2, [1]]))
    if not periodic:
        shares *= np.minimum(bins.before, count - bins.before) >= SIDE_ROWS
        shares *= np.minimum(levels, 1 - levels) > SIDE_SHARE
    return np.outer([1 - JUMPS, JUMPS], shares / (shares.sum() or 1.0)).ravel()


def _posteriors(bins: Bins, prior: Array, scale: Scale, most: int) -> list[Posterior]:
    """One for each likely break. One may show only once another is allowed for."""

    def given(others: list[Posterior]) -> Posterior:
        held, allowed = [int(other.probabilities.argmax()) for other in others], prior.copy()
        for kind, place in (divmod(shape, len(bins.places)) for shape in held):
            # Two of a kind with a few rows between them would only fit those rows.
            allowed.reshape(2, -1)[kind, abs(bins.before - bins.before[place]) < SIDE_ROWS] = 0
        fixed = np.hstack([bins.line, bins.shapes[:, held]])
        return Posterior.of(bins, fixed, allowed, scale)

    found = [given([])]
    while len(found) < most and found[-1].probability > POSSIBLE:
        more = [*found, given(found)]
        if more[-1].probability < LIKELY:
            break
        for j in range(len(found)):
            more[j] = given(more[:j] + more[j + 1 :])
        if min(each.probability for each in more) < LIKELY:
            break
        found = more
    return [each for each in found if each.probability > LIKELY]


def _block(rows: CurveRows, bins: Bins, posterior: Posterior, noise: float) -> Break:
    report, (kinks, jumps) = _report(rows, bins, posterior), posterior.probabilities.reshape(2, -1)
    if not (stepped := bool(jumps.sum() > LEAST_JUMP * report.probability)):  # its slopes are exact
        kinks = kinks * report.probability / kinks.sum()
        posterior = replace(posterior, probabilities=np.append(kinks, 0 * jumps))
    mass, mean = posterior.probabilities, posterior.mean * report.plain
    weights, ridge, share = _doubts(bins, posterior, mean), None, 1.0
    if report.plain:
        weights = np.column_stack([mean, weights])
        ridge = noise * mass.sum() * mass @ (posterior.sizes**2 / posterior.variances)
        share = min(posterior.ridge / posterior.broken_ridge, 1)
    used = mass.reshape(2, -1).sum(axis=0) > NEGLIGIBLE * mass.max()
    pieces = Break.pieces_of(rows.axis, bins.places[used], weights[np.tile(used, 2)])
    return Break(
        rows.axis, rows.smooth.by, bins.places[used], pieces, stepped, ridge, share, report
    )


def _doubts(bins: Bins, posterior: Posterior, fitted: Array) -> Array:
    """Weights on the shapes: the largest deviations from the `fitted` that the curve misses."""
    mass = posterior.probabilities
    used = np.flatnonzero(mass > NEGLIGIBLE * mass.max())
    # A column for each model; the last has no break.
    deviations = np.zeros((len(mass), len(used) + 1))
    deviations[used, np.arange(len(used))] = posterior.sizes[used]
    deviations -= fitted[:, None]
    deviations *= np.sqrt(DOUBT * np.append(mass[used], max(1 - mass.sum(), 0)))
    at_rows = bins.unwhitened(posterior.rough(posterior.shapes @ deviations))
    # Between two rows a step moves no bin, but it does move the function.
    between = np.cumsum(deviations[len(bins.places) :], axis=0)[:-1][np.diff(bins.before) == 0]
    variances, directions = np.linalg.eigh(at_rows.T @ at_rows + between.T @ between)
    kept = np.flatnonzero(variances > LEAST_DOUBT * variances[-1])[-MOST_DOUBTS:]
    return np.asarray(deviations @ directions[:, kept])


def _report(rows: CurveRows, bins: Bins, posterior: Posterior) -> BreakReport:
    kinks, jumps = posterior.probabilities.reshape(2, -1)
    jump, tail = bool(jumps.sum() > kinks.sum()), (1 - REPORTED_LEVEL) / 2
    mass = jumps if jump else kinks
    size = posterior.mean.reshape(2, -1)[int(jump)].sum() / mass.sum()
    # Each place stands for the stretch halfway to its neighbours.
    edges = np.concatenate(
        [bins.places[:1], (bins.places[1:] + bins.places[:-1]) / 2, bins.places[-1:]]
    )
    shares = np.append(0, np.cumsum(mass)) / mass.sum()
    place, lower, upper = rows.axis.input_at(np.interp([0.5, tail, 1 - tail], shares, edges))
    kind, unit = ("jump", 1.0) if jump else ("kink", rows.axis.unit)
    return BreakReport(kind, place, lower, upper, size / unit, posterior.probability)
