"""The order in which a model grows: warps, serial correlation, knots, breaks, the surface."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from confsets.toolkit import Array
from confsets_delta.additive import breaks, correlation, refinement
from confsets_delta.additive.break_rows import CurveRows
from confsets_delta.additive.tuning import Tuning
from confsets_delta.noise.timeline import Timeline
from confsets_delta.terms.blocks import Block, Smooth, with_intercept
from confsets_delta.terms.irregular import Break
from confsets_delta.terms.smooths import KernelSpec, SplineSpec
from confsets_delta.terms.structure import Structure

# The breaks of each smooth block, by its position.
Breaks = dict[int, list[Break]]

# Each refinement may double a spline's knots; so many take the first 14 past `MAX_KNOTS`.
MAX_REFINEMENTS = 5
# The residuals' first autocorrelation must pass this many standard errors for a search to start. A
# judgement, checked by kernel_problems.py.
MIN_AUTOCORRELATION_Z = 1.0
# If the residuals look like AR(1) noise, so many refinements show whether they are detail. A
# judgement, checked by kernel_problems.py.
TRIAL_REFINEMENTS = 2
# Residuals below this share of the response's variance are the spline's own error, which is smooth.
# A numerical tolerance.
NOISELESS = 1e-7
# A break bends a curve that lacks one, unless it passes for serial correlation. So a curve with
# fewer degrees of freedom is not searched. A judgement, checked by kernel_problems.py.
MIN_BREAK_EDF = 2.5
# Too mild a warp hides a steep end. So a curve with this many degrees of freedom takes a sharper
# one, unless that costs this much deviance. Calibrated on curves like the skewed input of
# kernel_defaults.py.
MIN_WARP_EDF = 1.3
WARP_DEVIANCE_MARGIN = 3.0
# The joint surface is dropped if it has fewer degrees of freedom than this. A judgement, checked by
# kernel_terms.py.
MIN_JOINT_EDF = 0.2


def refine(
    tuning: Tuning, structure: Structure, timelines: Sequence[Timeline], named: bool
) -> None:
    """Improve the blocks of a first fit, and tune again after each change.

    In order: sharper warps, serial correlation, and then knots, bandwidths and breaks together.
    `named` says that the user asked for the timeline.
    """
    _sharpen_warps(tuning, structure)
    known: Breaks = {place: [] for place in structure.specs}
    estimate = None
    timeline = timelines[0] if named else _correlated_timeline(tuning, timelines)
    # A break passes for correlation, so that is measured beside the likeliest one.
    if timeline and _try_breaks(tuning, structure, known) and not named:
        timeline = _correlated_timeline(tuning, timelines)
    if timeline:
        seasons = correlation.seasonal_part(timeline, tuning.curvature, tuning.residuals())
        estimate = partial(_estimate_correlation, tuning, timeline, seasons, named)
        _find_correlation(tuning, structure, timeline, estimate)
    tried = _count_detected(*known.values())
    _refine_terms(tuning, structure, known)
    if tuning.serial and estimate and _count_detected(*known.values()) != tried:
        estimate()
    for j, term in enumerate(structure.terms):
        if term.smooth is not None:
            places = [tuning.rows.blocks.index(block) for block in known[term.smooth]]
            structure.terms[j] = replace(term, irregular=(*term.irregular, *places))


def _sharpen_warps(tuning: Tuning, structure: Structure) -> None:
    """Move each warp towards the logarithm while REML allows it.

    A curve such as log x is steepest at a skewed input's short end, which a mild warp flattens.
    """
    rows, best = tuning.rows, tuning.optimum.deviance
    for place, spec in structure.specs.items():
        if not isinstance(spec, SplineSpec) or tuning.edf[rows.blocks[place]] < MIN_WARP_EDF:
            continue
        while sharper := spec.sharper():
            block = sharper.initial_block()
            trial = rows.with_blocks([*rows.blocks[:place], block, *rows.blocks[place + 1 :]])
            deviance = tuning.deviance_with(trial)
            if deviance > best + WARP_DEVIANCE_MARGIN:
                break
            best = min(deviance, best)
            rows = trial
            spec = structure.specs[place] = sharper
            structure.blocks[place] = block
    if rows is not tuning.rows:
        tuning.converge(rows)


def _correlated_timeline(tuning: Tuning, timelines: Sequence[Timeline]) -> Timeline | None:
    """The timeline with the most autocorrelated residuals, or else one with tied times, if any."""
    if not timelines or tuning.unexplained < NOISELESS:
        return None
    # In a run with no events, the residuals are the fit itself.
    residuals = tuning.residuals() * (tuning.events.y == tuning.sample.y)
    edf = sum(tuning.edf.values()) + 1
    scores = [
        correlation.autocorrelation_z_score(line, tuning.curvature, residuals, edf)
        for line in timelines
    ]
    if max(scores) > MIN_AUTOCORRELATION_Z:
        return timelines[scores.index(max(scores))]
    return next((line for line in timelines if line.tied), None)


def _count_detected(*known: list[Break]) -> int:
    return sum(block.report.detected for some in known for block in some)


def _with_breaks(blocks: list[Block], known: Breaks, tuning: Tuning) -> list[Block]:
    break_blocks = [block for some in known.values() for block in some]
    return with_intercept([*blocks, *break_blocks], tuning.rows.intercept)


def _search_breaks(
    tuning: Tuning,
    structure: Structure,
    place: int,
    known: list[Break],
    most: int,
) -> list[Break]:
    """The breaks of the curve at this place."""
    block = tuning.rows.blocks[place]
    assert isinstance(block, Smooth)
    rows = CurveRows.of(block, structure.distribution(block.columns[0]), known, tuning)
    likely, ridge = breaks.search(rows, tuning, most) if rows else ([], None)
    tuning.block_ridges[block] = ridge or tuning.block_ridges[block]
    return likely


def _refit(tuning: Tuning, blocks: list[Block]) -> bool:
    """Tune these blocks unless they are the present ones, and say whether it did."""
    if blocks == tuning.rows.blocks:
        return False
    tuning.converge(tuning.rows.with_blocks(blocks))
    return True


def _try_breaks(tuning: Tuning, structure: Structure, known: Breaks) -> bool:
    """Fit each spline's likeliest break under white noise, if it is detected."""
    for place, spec in structure.specs.items():
        if isinstance(spec, SplineSpec) and tuning.edf[structure.blocks[place]] > MIN_BREAK_EDF:
            likely = _search_breaks(tuning, structure, place, [], 1)
            known[place] = likely if _count_detected(likely) else []
    return _refit(tuning, _with_breaks(structure.blocks, known, tuning))


def _find_correlation(
    tuning: Tuning, structure: Structure, timeline: Timeline, estimate: Callable[[], None]
) -> None:
    """Detail looks like correlation to a spline with too few knots, so it first gets plenty."""
    splines = {p: r for p, r in structure.specs.items() if isinstance(r, SplineSpec)}
    plausible = correlation.looks_autoregressive(timeline, tuning.curvature, tuning.residuals())
    for _ in range(TRIAL_REFINEMENTS if plausible else MAX_REFINEMENTS):
        blocks = list(tuning.rows.blocks)
        for place, spec in splines.items():
            block = blocks[place]
            assert isinstance(block, Smooth)
            blocks[place] = refinement.more_knots(spec, block, tuning) or block
        if not _refit(tuning, blocks):
            break
    estimate()
    blocks = list(tuning.rows.blocks)
    for place in splines:
        if tuning.serial and tuning.edf[blocks[place]] < structure.blocks[place].count / 2:
            blocks[place] = structure.blocks[place]
    _refit(tuning, blocks)


def _estimate_correlation(tuning: Tuning, timeline: Timeline, seasons: Array, named: bool) -> None:
    """Estimate the correlation apart from the `seasons`, and tune under it."""
    within = correlation.within_times(timeline, tuning.curvature, tuning.residuals())
    pooled = tuning.pooled(timeline.place).without(seasons)
    previous = tuning.serial
    # Under a set noise, or a floor on it, residuals that are merely small would seem predictable.
    pooled = replace(pooled, normal=replace(pooled.normal, noise=None, min_noise=0.0))
    tuning.serial = pooled.search(timeline, tuning.optimum.ridges, within, named)
    if previous or tuning.serial:
        tuning.converge(tuning.rows)


def _refine_terms(tuning: Tuning, structure: Structure, known: Breaks) -> None:
    """Give each smooth term the knots, the bandwidths and the breaks that the data ask for."""
    pending = sorted(known)
    for done in range(MAX_REFINEMENTS + 1):
        blocks = tuning.rows.blocks[: len(structure.blocks)]
        changed = []
        for place in pending:
            blocks[place], again = _refine_term(tuning, structure, known, place, done)
            if again:
                changed.append(place)
        _refit(tuning, _with_breaks(blocks, known, tuning))
        pending = changed
        if not pending:
            break


def _refine_term(
    tuning: Tuning, structure: Structure, known: Breaks, place: int, done: int
) -> tuple[Smooth, bool]:
    """One term's next block after `done` rounds, and whether it needs another round."""
    spec, block = structure.specs[place], tuning.rows.blocks[place]
    assert isinstance(block, Smooth)
    breakable = spec.flexible and len(spec.coordinates.columns) == 1
    detected = _count_detected(known[place])
    # Bandwidths are searched first, and again beside the first detected break.
    if isinstance(spec, KernelSpec) and (done == 0 or (done == 2 and detected)):
        searched = refinement.best_bandwidths(spec, block, tuning)
        tuning.pool_repeats(searched)
        return searched, breakable
    if breakable and (detected or tuning.serial or tuning.edf[block] > MIN_BREAK_EDF):
        most = 1 if isinstance(spec, KernelSpec) and done == 1 else breaks.MAX_BREAKS
        known[place] = _search_breaks(tuning, structure, place, known[place], most)
    # A new break changes the residuals by which the knots are judged.
    if _count_detected(known[place]) > detected:
        return block, True
    if isinstance(spec, SplineSpec) and done < MAX_REFINEMENTS:
        finer = refinement.more_knots(spec, block, tuning)
        if finer:
            return finer, breakable
    return block, False


def add_joint(tuning: Tuning, structure: Structure) -> int | None:
    """Add the automatic model's surface if the data support it, and return its position."""
    surface = structure.joint and refinement.joint(structure.joint, tuning)
    if not surface:
        return None
    additive_state = vars(tuning).copy()
    blocks: list[Block] = list(tuning.rows.blocks)
    place = len(blocks) - 1 if tuning.rows.intercept else len(blocks)
    blocks.insert(place, surface)
    tuning.without_prior.add(surface)
    tuning.pool_repeats(surface)
    tuning.converge(tuning.rows.with_blocks(blocks))
    if tuning.edf[surface] >= MIN_JOINT_EDF:
        return place
    vars(tuning).update(additive_state)
    return None
