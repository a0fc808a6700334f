"""The order in which a model grows: knots, serial correlation, breaks, and the joint surface."""

from dataclasses import replace

from confsets_delta.additive import breaks, correlation, refinement
from confsets_delta.additive.break_rows import CurveRows
from confsets_delta.additive.tuning import Tuning
from confsets_delta.noise.timeline import Timeline
from confsets_delta.terms.blocks import Block, Linear, Smooth
from confsets_delta.terms.irregular import Break
from confsets_delta.terms.smooths import Searched, Spline
from confsets_delta.terms.structure import Structure

# Each refinement may double a spline's knots.
MOST_REFINEMENTS = 5
# If the residuals look like AR(1) noise, so many show whether they are detail after all.
TRIAL_REFINEMENTS = 2
# Residuals below this share of the response's variance are the spline's own error, which is smooth.
NOISELESS = 1e-7
# A break bends a curve that has none, so one with fewer degrees of freedom is not searched.
LEAST_BROKEN_EDF = 2.5
# The joint surface is dropped if it has fewer degrees of freedom than this.
LEAST_JOINT_EDF = 0.2


def refine(tuning: Tuning, structure: Structure, timeline: Timeline | None, named: bool) -> None:
    """`named` says that the user asked for the timeline."""
    if timeline and (named or _suspected(tuning, timeline)):
        _find_correlation(tuning, structure, timeline, named)
    known = _refine_terms(tuning, structure)
    if timeline and tuning.serial and any(map(_plain, known.values())):
        _estimate(tuning, timeline, named)
    for j, term in enumerate(structure.terms):
        own = [] if term.smooth is None else map(tuning.rows.blocks.index, known[term.smooth])
        structure.terms[j] = replace(term, irregular=(*term.irregular, *own))


def _suspected(tuning: Tuning, timeline: Timeline) -> bool:
    if tuning.unexplained < NOISELESS:
        return False
    edf = sum(tuning.edf.values()) + 1
    return timeline.tied or correlation.suspected(
        timeline, tuning.curvature, tuning.residuals(), edf
    )


def _plain(known: list[Break]) -> int:
    return sum(block.report.plain for block in known)


def _take(tuning: Tuning, blocks: list[Block]) -> bool:
    """Tune these blocks, if they are not the present ones."""
    if changed := blocks != tuning.rows.blocks:
        tuning.settle(tuning.rows.with_blocks(blocks))
    return changed


def _find_correlation(
    tuning: Tuning, structure: Structure, timeline: Timeline, named: bool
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
    _estimate(tuning, timeline, named)
    blocks = list(tuning.rows.blocks)
    for place in splines:
        if tuning.serial and tuning.edf[blocks[place]] < structure.blocks[place].count / 2:
            blocks[place] = structure.blocks[place]
    _take(tuning, blocks)


def _estimate(tuning: Tuning, timeline: Timeline, named: bool) -> None:
    """Estimate the correlation, and tune under it."""
    within, known = (
        correlation.within_times(timeline, tuning.curvature, tuning.residuals()),
        tuning.serial,
    )
    tuning.serial = tuning.pooled(timeline.place).search(
        timeline, tuning.optimum.ridges, within, named
    )
    if known or tuning.serial:
        tuning.settle(tuning.rows)


def _refine_terms(tuning: Tuning, structure: Structure) -> dict[int, list[Break]]:
    """Give each smooth term the knots, the bandwidths and the breaks that the data ask for."""
    constant, count = [Linear()] * tuning.rows.intercept, len(structure.blocks)
    known: dict[int, list[Break]] = {place: [] for place in structure.recipes}
    pending = set(known)
    for done in range(MOST_REFINEMENTS + 1):
        blocks, changed = tuning.rows.blocks[:count], set()
        for place in sorted(pending):
            recipe, block, before = structure.recipes[place], blocks[place], _plain(known[place])
            assert isinstance(block, Smooth)
            columns = recipe.coordinates.columns
            breakable = recipe.flexible and len(columns) == 1
            # Bandwidths are searched first, and again beside the first plain break.
            searching = isinstance(recipe, Searched) and (not done or (done == 2 and before))
            if breakable and not searching and (before or tuning.edf[block] > LEAST_BROKEN_EDF):
                most = 1 if isinstance(recipe, Searched) and done == 1 else breaks.MOST_BREAKS
                rows = CurveRows.of(block, structure.spread(columns[0]), known[place], tuning)
                known[place], ridge = breaks.search(rows, tuning, most) if rows else ([], None)
                tuning.block_ridges[block] = ridge or tuning.block_ridges[block]
            # A plain break changes the residuals by which the rest is judged.
            broken = _plain(known[place]) > before
            if isinstance(recipe, Searched) and searching:
                blocks[place] = refinement.searched(recipe, block, tuning)
                tuning.pool(blocks[place])
            elif isinstance(recipe, Spline) and not broken and done < MOST_REFINEMENTS:
                blocks[place] = refinement.more_knots(recipe, block, tuning) or block
            if broken or (breakable and blocks[place] is not block):
                changed.add(place)
        _take(tuning, [*blocks, *(block for some in known.values() for block in some), *constant])
        if not (pending := changed):
            break
    return known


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
