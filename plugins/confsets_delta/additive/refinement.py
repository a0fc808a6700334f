"""Better blocks for the smooth terms, given a fit: more knots, or other bandwidths."""

from dataclasses import replace

import numpy as np

from confsets.toolkit import Array
from confsets_delta.additive.tuning import Tuning
from confsets_delta.design.cells import locate, marks
from confsets_delta.smoothing import widths as bandwidths
from confsets_delta.smoothing.evidence import Evidence
from confsets_delta.smoothing.working import pooled
from confsets_delta.terms.blocks import Smooth
from confsets_delta.terms.rows import TermRows
from confsets_delta.terms.smooths import Searched, Spline

# A spline gets twice the knots if it uses this share of its first ones, or if its residuals' means
# in a few bins a knot vary too much, by this many standard deviations.
CROWDED, BINS_A_KNOT, DETAIL = 0.7, 3, 4.0
# The rank of the kernel while its bandwidths are searched, and the most in the fit, over √rows.
SEARCH_RANK, FIT_RANK = 2.5, 5.0
# The joint surface is tried at these widths, in standard deviations of the inputs as a whole.
JOINT_WIDTHS = (1.2, 0.55)
# Its bandwidths are searched if one of those gains this much deviance, and it is kept if the search
# ends this much below the additive fit, and as much again for each input.
PROMISING, CONVINCING, AN_INPUT = 1.0, 2.0, 0.5
# An idle input starts with this share of the strongest one's sharpness.
IDLE = 0.15


def more_knots(recipe: Spline, block: Smooth, tuning: Tuning) -> Smooth | None:
    """A finer spline, if the data show detail that this one cannot follow."""
    count = block.count
    if count >= recipe.most_knots:
        return None
    crowded = tuning.edf[block] > CROWDED * (count - 2) and count <= recipe.first_knots
    if not (crowded or _detail(recipe, count, tuning)):
        return None
    finer = recipe.on_knots(2 * count + 2)
    if finer.count <= count:
        return None
    # From a smooth start, the search would stay on the peak that takes the detail for noise.
    tuning.block_ridges[finer] = tuning.block_ridges[block] / (1 if crowded else 100)
    return finer


def _detail(recipe: Spline, count: int, tuning: Tuning) -> bool:
    """Whether neighbouring values of the input have residuals of one sign.

    Rows that share a value, or a cluster, may agree for other reasons, so they count as one draw.
    """
    rows, groups = recipe.rows, tuning.sample.groups
    edges = marks(recipe.values, BINS_A_KNOT * count)[1:]
    scores = tuning.curvature * (tuning.response + tuning.offset - tuning.fitted)
    scores = (scores if recipe.by is None else scores * recipe.by(recipe.Z))[rows]
    bins, size = locate(recipe.position, edges), len(edges) + 1
    sums = np.bincount(bins, scores, size)
    variances = np.bincount(bins, scores**2 / recipe.weights[rows], size)

    def excess() -> bool:
        filled = variances > 0
        statistic = (sums[filled] ** 2 / variances[filled]).sum()
        return bool(statistic > filled.sum() + DETAIL * np.sqrt(2 * filled.sum()))

    if excess():
        tied = np.bincount(np.unique(recipe.position, return_inverse=True)[1], scores)
        variances = np.bincount(locate(recipe.values, edges), tied**2, size)
    if groups is not None and excess():
        pairs, pair = np.unique(bins + groups[rows] * size, return_inverse=True)
        variances = np.maximum(variances, np.bincount(pairs % size, np.bincount(pair, scores) ** 2))
    return excess()


def _evidence(recipe: Searched, own: Smooth | None, tuning: Tuning) -> Evidence:
    """For the residuals of the terms that read other columns; the rest are integrated out."""
    rows, columns, cells = tuning.rows, recipe.coordinates.columns, recipe.cells
    assert tuning.coef is not None
    inside = [
        b
        for b, block in enumerate(rows.blocks)
        if block is own or (recipe.by is None and {*block.columns} <= {*columns})
    ]
    coef = np.zeros(rows.count)
    for b in inside:
        coef[rows.spans[b]] = tuning.coef[rows.spans[b]]
    partial = tuning.response + tuning.offset - tuning.fitted + rows.values(coef)
    times = np.ones(len(partial)) if recipe.by is None else recipe.by(recipe.Z)
    some = recipe.rows
    curvature, response = (tuning.curvature * times**2)[some], partial[some] / times[some]
    held = cells.place < len(cells.points)
    cells = replace(cells, place=cells.place[held])
    working = pooled(tuning.loss, curvature[held], response[held], cells, rows.intercept)
    background = _background(recipe, [b for b in inside if rows.blocks[b] is not own], tuning)
    working = replace(
        working,
        points=recipe.points,
        noise=tuning.noise if cells.binned or working.within[1] else working.noise,
        background=None if background is None else background * np.sqrt(working.weights.mean()),
    )
    rank = int(np.clip(SEARCH_RANK * np.sqrt(recipe.weights.sum()), 50, 250))
    owners = recipe.coordinates.owners
    return Evidence(working, recipe.kernel, *recipe.units, owners, rank, own is not None)


def _background(recipe: Searched, blocks: list[int], tuning: Tuning) -> Array | None:
    """These blocks' features at the cells, each over the root of its ridge."""
    rows, points = tuning.rows, recipe.cells.points
    Z = [points[:, 0]] * len(rows.Z)
    for j, column in zip(recipe.coordinates.columns, points.T, strict=True):
        Z[j] = column
    least = 1e-7 * tuning.gram.diagonal()  # a fainter ridge would lose the others to rounding
    scale = np.maximum(tuning.ridge, least * (tuning.ridge < 1e-2 * least)) ** -0.5
    parts = [
        rows.blocks[b].features(Z) * scale[rows.spans[b]] for b in blocks if rows.blocks[b].columns
    ]
    return np.hstack(parts) if parts else None


def _lowest(recipe: Searched) -> Array:
    owners = recipe.coordinates.owners
    lowest = bandwidths.narrowest(recipe.points, recipe.units[1])
    return np.minimum(np.bincount(owners, lowest) / np.bincount(owners), 0.4)


def _block_at(recipe: Searched, evidence: Evidence, widths: Array, tuning: Tuning) -> Smooth:
    """With the features that its prior needs: those dropped are worth little of its edf."""
    peak = evidence.peak(widths)
    tolerance = (0.03 + 0.03 * peak.edf) * recipe.cells.share / max(peak.signal, 10)
    rank = int(np.clip(FIT_RANK * np.sqrt(recipe.weights.sum()), 80, 400))
    block = recipe.at(widths, min(tolerance, 1e-2), rank)
    tuning.block_ridges[block] = peak.ridge * tuning.noise / (peak.noise or tuning.noise)
    return block


def searched(recipe: Searched, block: Smooth, tuning: Tuning) -> Smooth:
    """At the bandwidths that the evidence favours."""
    evidence = _evidence(recipe, block, tuning)
    return _block_at(recipe, evidence, bandwidths.search(evidence, _lowest(recipe), None), tuning)


def joint(recipe: Searched, tuning: Tuning) -> Smooth | None:
    """The surface over all the inputs, if there is a sign of anything that is not additive."""
    evidence, lowest = _evidence(recipe, None, tuning), _lowest(recipe)
    if not evidence.size:
        return None
    # Inputs with large effects of their own are the likeliest to interact.
    sharpness = _strengths(recipe, tuning.rows, tuning)
    sharpness = sharpness + IDLE * (sharpness.max() or 1.0)
    trials = [np.maximum(w * np.sqrt(sharpness.sum() / sharpness), lowest) for w in JOINT_WIDTHS]

    gain = evidence.gain
    widths = max(trials, key=gain)
    if gain(widths) > PROMISING and recipe.kernel.free:
        found = bandwidths.descend(evidence, lowest, widths)[0]
        if gain(found) > CONVINCING + AN_INPUT * len(found):
            return _block_at(recipe, evidence, found, tuning)
    # All the rows may show what a subset of them does not.
    if recipe.cells.share < 1 or gain(widths) > CONVINCING:
        return _block_at(
            recipe, evidence, widths if gain(widths) > PROMISING else trials[0], tuning
        )
    return None


def _strengths(recipe: Searched, rows: TermRows, tuning: Tuning) -> Array:
    """The standard deviation of each input's fitted effect."""
    assert tuning.coef is not None
    found, shares = [], tuning.curvature / tuning.curvature.sum()
    for j in recipe.coordinates.columns:
        effect = sum(
            rows.part(rows.blocks[b]).values(tuning.coef[rows.spans[b]]) for b in rows.reading([j])
        )
        found.append(np.sqrt(shares @ (effect - shares @ effect) ** 2))
    return np.array(found)
