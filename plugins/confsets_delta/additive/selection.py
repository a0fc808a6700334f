"""The order in which a model grows: warps, serial correlation, knots, breaks, the surface."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from confsets.toolkit import Array
from confsets_delta.additive import breaks, correlation, refinement
from confsets_delta.additive.break_rows import CurveRows
from confsets_delta.additive.tuning import Tuning
from confsets_delta.noise.timeline import Timeline
from confsets_delta.terms.blocks import Block, Linear, Smooth
from confsets_delta.terms.irregular import Break
from confsets_delta.terms.smooths import Searched, Spline
from confsets_delta.terms.structure import Structure

# The breaks of each smooth block, by its place.
Known = dict[int, list[Break]]

# Each refinement may double a spline's knots.
MOST_REFINEMENTS = 5
# The residuals' first autocorrelation must pass this many standard errors for a search to start.
SUSPICIOUS = 1.0
# If the residuals look like AR(1) noise, so many show whether they are detail after all.
TRIAL_REFINEMENTS = 2
# Residuals below this share of the response's variance are the spline's own error, which is smooth.
NOISELESS = 1e-7
# A break bends a curve that has none, unless it passes for serial correlation. So a curve with
# fewer degrees of freedom is not searched.
LEAST_BENT_EDF = 2.5
# Too blunt a warp hides a steep end. So a curve with this many degrees of freedom takes a sharper
# one, unless that costs this much deviance.
LEAST_WARPED_EDF, WARP_DOUBT = 1.3, 3.0
# The joint surface is dropped if it has fewer degrees of freedom than this.
LEAST_JOINT_EDF = 0.2


def refine(
    tuning: Tuning, structure: Structure, timelines: Sequence[Timeline], named: bool
) -> None:
    """`named` says that the user asked for the timeline."""
    _sharpen_warps(tuning, structure)
    known: Known = {place: [] for place in structure.recipes}
    estimate = None
    timeline = timelines[0] if named else _suspect(tuning, timelines)
    # A break passes for correlation, so that is measured beside the likeliest one.
    if timeline and _try_breaks(tuning, structure, known) and not named:
        timeline = _suspect(tuning, timelines)
    if timeline:
        seasons = correlation.seasons(timeline, tuning.curvature, tuning.residuals())
        estimate = partial(_estimate, tuning, timeline, seasons, named)
        _find_correlation(tuning, structure, timeline, estimate)
    tried = _plain(*known.values())
    _refine_terms(tuning, structure, known)
    if tuning.serial and estimate and _plain(*known.values()) != tried:
        estimate()
    for j, term in enumerate(structure.terms):
        own = [] if term.smooth is None else map(tuning.rows.blocks.index, known[term.smooth])
        structure.terms[j] = replace(term, irregular=(*term.irregular, *own))


def _sharpen_warps(tuning: Tuning, structure: Structure) -> None:
    """A curve such as log x is steepest at a skewed input's short end, and its slopes show it."""
    rows, best = tuning.rows, tuning.optimum.deviance
    for place, recipe in structure.recipes.items():
        if not isinstance(recipe, Spline) or tuning.edf[rows.blocks[place]] < LEAST_WARPED_EDF:
            continue
        while sharper := recipe.sharper():
            block = sharper.first()
            trial = rows.with_blocks([*rows.blocks[:place], block, *rows.blocks[place + 1 :]])
            if (deviance := tuning.deviance_with(trial)) > best + WARP_DOUBT:
                break
            recipe, rows, best = sharper, trial, min(deviance, best)
            structure.recipes[place], structure.blocks[place] = recipe, block
    if rows is not tuning.rows:
        tuning.settle(rows)


def _suspect(tuning: Tuning, timelines: Sequence[Timeline]) -> Timeline | None:
    """The one along which the residuals agree most, if they do or its times are shared."""
    if not timelines or tuning.unexplained < NOISELESS:
        return None
    # In a run with no events, the residuals are the fit itself.
    residuals = tuning.residuals() * (tuning.events.y == tuning.sample.y)
    edf = sum(tuning.edf.values()) + 1
    scores = [correlation.suspicion(line, tuning.curvature, residuals, edf) for line in timelines]
    if max(scores) > SUSPICIOUS:
        return timelines[scores.index(max(scores))]
    return next((line for line in timelines if line.tied), None)


def _plain(*known: list[Break]) -> int:
    return sum(block.report.plain for some in known for block in some)


def _with_breaks(blocks: list[Block], known: Known, tuning: Tuning) -> list[Block]:
    found = [block for some in known.values() for block in some]
    return [*blocks, *found, *[Linear()] * tuning.rows.intercept]


def _search(
    tuning: Tuning,
    structure: Structure,
    place: int,
    known: list[Break],
    most: int,
) -> list[Break]:
    """The breaks of the curve at this place."""
    block = tuning.rows.blocks[place]
    assert isinstance(block, Smooth)
    rows = CurveRows.of(block, structure.spread(block.columns[0]), known, tuning)
    found, ridge = breaks.search(rows, tuning, most) if rows else ([], None)
    tuning.block_ridges[block] = ridge or tuning.block_ridges[block]
    return found


def _take(tuning: Tuning, blocks: list[Block]) -> bool:
    """Tune these blocks, if they are not the present ones."""
    if changed := blocks != tuning.rows.blocks:
        tuning.settle(tuning.rows.with_blocks(blocks))
    return changed


def _try_breaks(tuning: Tuning, structure: Structure, known: Known) -> bool:
    """Fit each spline's likeliest break under white noise, if it is plain."""
    for place, recipe in structure.recipes.items():
        if isinstance(recipe, Spline) and tuning.edf[structure.blocks[place]] > LEAST_BENT_EDF:
            found = _search(tuning, structure, place, [], 1)
            known[place] = found if _plain(found) else []
    return _take(tuning, _with_breaks(structure.blocks, known, tuning))


def _find_correlation(
    tuning: Tuning, structure: Structure, timeline: Timeline, estimate: Callable[[], None]
) -> None:
    """Detail looks like correlation to a spline with too few knots, so it first gets plenty."""
    splines = {p: r for p, r in structure.recipes.items() if isinstance(r, Spline)}
    plausible = correlation.looks_autoregressive(timeline, tuning.curvature, tuning.residuals())
    for _ in range(TRIAL_REFINEMENTS if plausible else MOST_REFINEMENTS):
        blocks = list(tuning.rows.blocks)
        for place, recipe in splines.items():
            block = blocks[place]
            assert isinstance(block, Smooth)
            blocks[place] = refinement.more_knots(recipe, block, tuning) or block
        if not _take(tuning, blocks):
            break
    estimate()
    blocks = list(tuning.rows.blocks)
    for place in splines:
        if tuning.serial and tuning.edf[blocks[place]] < structure.blocks[place].count / 2:
            blocks[place] = structure.blocks[place]
    _take(tuning, blocks)


def _estimate(tuning: Tuning, timeline: Timeline, seasons: Array, named: bool) -> None:
    """Estimate the correlation apart from the `seasons`, and tune under it."""
    within = correlation.within_times(timeline, tuning.curvature, tuning.residuals())
    pooled, known = tuning.pooled(timeline.place).without(seasons), tuning.serial
    # Under a set noise, or a floor on it, residuals that are merely small would seem predictable.
    pooled = replace(pooled, normal=replace(pooled.normal, noise=None, least_noise=0.0))
    tuning.serial = pooled.search(timeline, tuning.optimum.ridges, within, named)
    if known or tuning.serial:
        tuning.settle(tuning.rows)


def _refine_terms(tuning: Tuning, structure: Structure, known: Known) -> None:
    """Give each smooth term the knots, the bandwidths and the breaks that the data ask for."""
    count, pending = len(structure.blocks), set(known)
    for done in range(MOST_REFINEMENTS + 1):
        blocks, changed = tuning.rows.blocks[:count], set()
        for place in sorted(pending):
            recipe, block, before = structure.recipes[place], blocks[place], _plain(known[place])
            assert isinstance(block, Smooth)
            columns = recipe.coordinates.columns
            breakable = recipe.flexible and len(columns) == 1
            # Bandwidths are searched first, and again beside the first plain break.
            searching = isinstance(recipe, Searched) and (not done or (done == 2 and before))
            bent = before or tuning.serial or tuning.edf[block] > LEAST_BENT_EDF
            if breakable and not searching and bent:
                most = 1 if isinstance(recipe, Searched) and done == 1 else breaks.MOST_BREAKS
                known[place] = _search(tuning, structure, place, known[place], most)
            # A plain break changes the residuals by which the rest is judged.
            broken = _plain(known[place]) > before
            if isinstance(recipe, Searched) and searching:
                blocks[place] = refinement.searched(recipe, block, tuning)
                tuning.pool(blocks[place])
            elif isinstance(recipe, Spline) and not broken and done < MOST_REFINEMENTS:
                blocks[place] = refinement.more_knots(recipe, block, tuning) or block
            if broken or (breakable and blocks[place] is not block):
                changed.add(place)
        _take(tuning, _with_breaks(blocks, known, tuning))
        if not (pending := changed):
            break


def add_joint(tuning: Tuning, structure: Structure) -> int | None:
    """The place of the automatic model's surface among the blocks, if it earns one."""
    surface = structure.joint and refinement.joint(structure.joint, tuning)
    if not surface:
        return None
    additive, place = vars(tuning).copy(), len(tuning.rows.blocks) - tuning.rows.intercept
    blocks: list[Block] = list(tuning.rows.blocks)
    blocks.insert(place, surface)
    tuning.unfloored.add(surface)
    tuning.pool(surface)
    tuning.settle(tuning.rows.with_blocks(blocks))
    if tuning.edf[surface] >= LEAST_JOINT_EDF:
        return place
    vars(tuning).update(additive)
    return None
