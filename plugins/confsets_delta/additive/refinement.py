"""Better blocks for the smooth terms, given a fit: more knots, or other bandwidths."""

from dataclasses import replace

import numpy as np

from confsets.toolkit import Array
from confsets_delta.additive.tuning import Tuning
from confsets_delta.design.cells import locate, marks
from confsets_delta.smoothing import widths as bandwidths
from confsets_delta.smoothing.evidence import MOST_RANK, Evidence
from confsets_delta.smoothing.working import pooled
from confsets_delta.terms.blocks import Smooth
from confsets_delta.terms.smooths import Searched, Spline

# Every constant here was chosen on the development tables of tests/studies/kernel_terms.py.
# A spline gets twice the knots if it uses this share of its first ones, or this of later ones, or
# if its residuals' means in a few bins a knot vary too much, by this many standard deviations.
CROWDED, FULL, BINS_A_KNOT, DETAIL = 0.7, 0.9, 3, 4.0
# A kernel's rank over the root of the rows, and its range: while searched, and in the fit.
SEARCH_RANK, SEARCH_RANKS = 1.4, (40, 150)
FIT_RANK, FIT_RANKS = 5.0, (80, 400)
# A search that runs out of cells or features is repeated with twice as many, up to this factor.
FINEST = 4
# In the search an unpenalised column has this ridge: a fainter one would lose the rest to rounding.
FAINTEST = 1e-7
# The fit drops the directions that are worth less than this share of its edf.
DROPPED = 0.03

# The joint surface is tried at these widths, in standard deviations of the inputs as a whole. The
# last two are dear, so they need few inputs, and neighbouring residuals that agree.
JOINT_WIDTHS, MOST_DETAILED_INPUTS = (1.2, 0.55, 0.25, 0.12), 3
# An idle input starts with this share of the strongest one's sharpness.
IDLE = 0.15
# The surface joins at any gain in deviance past the first of these: a stricter test would hide
# faint interactions from the intervals. Past the second its bandwidths are searched, and the search
# is believed if it gains as much, and a little more for each input.
POSSIBLE, PROMISING, AN_INPUT = 0.2, 2.0, 0.5
JOINT_STEPS = 2


def more_knots(recipe: Spline, block: Smooth, tuning: Tuning) -> Smooth | None:
    """A finer spline, if the data show detail that this one cannot follow."""
    count = block.count
    if count >= recipe.most_knots:
        return None
    crowded = tuning.edf[block] > (CROWDED if count <= recipe.first_knots else FULL) * (count - 2)
    if not (crowded or (tuning.serial is None and _detail(recipe, count, tuning))):
        return None
    finer = recipe.on_knots(2 * count + 2)
    if finer.count <= count:
        return None
    # From a smooth start, the search would stay on the peak that takes the detail for noise.
    # A cubic spline's ridge goes as its degrees of freedom to the power -4.
    freed = 1 if crowded else min(max(tuning.edf[block], 1) / count, 1) ** 4
    tuning.block_ridges[finer] = tuning.block_ridges[block] * freed
    return finer


def _detail(recipe: Spline, count: int, tuning: Tuning) -> bool:
    """Whether neighbouring values of the input have residuals of one sign.

    Rows that share a value, or a cluster, may agree for other reasons, so they count as one draw.
    """
    rows, groups = recipe.rows, tuning.sample.groups
    edges = marks(recipe.values, BINS_A_KNOT * count)[1:]
    scores = tuning.curvature * tuning.residuals()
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


class Pilot:
    """The fit at a recipe's cells, as far as it reads only the recipe's columns.

    Attributes
    ----------
    features, fits : dict
        For each such block, by its place: its features at the cells, and its part of the fit.
    """

    def __init__(self, recipe: Searched, own: Smooth | None, tuning: Tuning) -> None:
        assert tuning.coef is not None
        self.recipe, self.own, self.tuning = recipe, own, tuning
        rows, by = tuning.rows, recipe.by
        points, columns = recipe.cells.points, recipe.coordinates.columns
        Z = [points[:, 0]] * len(rows.Z)
        if by is not None:
            Z[by.column] = np.full(len(points), by.unit)
        for j, column in zip(columns, points.T, strict=True):
            Z[j] = column
        self.features = {
            b: block.features(Z)
            for b, block in enumerate(rows.blocks)
            if block is own or (by is None and block.columns and {*block.columns} <= {*columns})
        }
        self.fits = {b: F @ tuning.coef[rows.spans[b]] for b, F in self.features.items()}

    def evidence(self) -> Evidence:
        """For the residuals of the blocks that read other columns; the rest are integrated out."""
        recipe, tuning, cells = self.recipe, self.tuning, self.recipe.cells
        curvature, residuals = tuning.curvature[recipe.rows], tuning.residuals()[recipe.rows]
        if recipe.by is not None:
            times = recipe.by(recipe.Z)[recipe.rows]
            curvature, residuals = curvature * times**2, residuals / times
        held = cells.place < len(cells.points) if cells.share < 1 else slice(None)
        cells = replace(cells, place=cells.place[held])
        working = pooled(
            tuning.loss, curvature[held], residuals[held], cells, tuning.rows.intercept
        )
        working = replace(
            working,
            points=recipe.points,
            response=working.response + sum(self.fits.values()),
            noise=tuning.slow_noise
            if cells.binned or working.within[1] or not tuning.plain_noise
            else working.noise,
            background=self._background(float(working.weights.mean())),
        )
        # Each level of a factor needs features of its own.
        rank = SEARCH_RANK * np.sqrt(recipe.weights.sum()) + sum(recipe.coordinates.sizes.values())
        rank = min(int(np.clip(rank, *SEARCH_RANKS)) * recipe.fineness, MOST_RANK)
        owners, floors = recipe.coordinates.owners, self.own is not None
        return Evidence(working, recipe.kernel, *recipe.units, owners, rank, floors)

    def _background(self, mass: float) -> Array | None:
        tuning, parts = self.tuning, []
        for b, features in self.features.items():
            block, span = tuning.rows.blocks[b], tuning.rows.spans[b]
            least = 0.0 if block.penalised else FAINTEST * tuning.gram.diagonal()[span]
            if block is not self.own:
                parts.append(features * np.sqrt(mass / np.maximum(tuning.ridge[span], least)))
        return np.hstack(parts) if parts else None

    def strengths(self) -> Array:
        """The standard deviation of each input's fitted effect."""
        counts, rows = self.recipe.cells.counts, self.tuning.rows
        effects = [
            sum(self.fits[b] for b in rows.reading([j])) for j in self.recipe.coordinates.columns
        ]
        return np.sqrt([np.cov(effect, aweights=counts, ddof=0) for effect in effects])


def _lowest(recipe: Searched) -> Array:
    owners = recipe.coordinates.owners
    lowest = bandwidths.narrowest(recipe.points, recipe.units[1])
    return np.minimum(np.bincount(owners, lowest) / np.bincount(owners), 0.4)


def _block_at(recipe: Searched, evidence: Evidence, widths: Array, tuning: Tuning) -> Smooth:
    """With the features that its prior needs: those dropped are worth little of its edf."""
    peak = evidence.peak(widths)
    tolerance = DROPPED * (1 + peak.edf) * recipe.cells.share / max(peak.signal, 1)
    rank = int(np.clip(FIT_RANK * np.sqrt(recipe.weights.sum()), *FIT_RANKS)) * recipe.fineness
    block = recipe.at(widths, min(tolerance, DROPPED), rank)
    tuning.block_ridges[block] = peak.ridge * tuning.noise / (peak.noise or tuning.noise)
    return block


def _finer(recipe: Searched, evidence: Evidence, widths: Array) -> Searched | None:
    """The recipe with more cells and features, if the search has run out of either."""
    peak = evidence.peak(widths)
    short = peak.edf > CROWDED * evidence.most_rank
    short = short or (recipe.cells.binned and evidence.misses_detail(peak))
    return (
        replace(recipe, fineness=2 * recipe.fineness)
        if short and recipe.fineness < FINEST
        else None
    )


def searched(recipe: Searched, block: Smooth, tuning: Tuning) -> Smooth:
    """At the bandwidths that the evidence favours."""
    evidence = Pilot(recipe, block, tuning).evidence()
    widths = bandwidths.search(evidence, _lowest(recipe), None)
    if finer := _finer(recipe, evidence, widths):
        return searched(finer, block, tuning)
    return _block_at(recipe, evidence, widths, tuning)


def joint(recipe: Searched, tuning: Tuning) -> Smooth | None:
    """The surface over all the inputs, if there is a sign of anything that is not additive."""
    pilot = Pilot(recipe, None, tuning)
    evidence, lowest = pilot.evidence(), _lowest(recipe)
    if not evidence.size:
        return None
    # Inputs with large effects of their own are the likeliest to interact.
    sharpness = pilot.strengths()
    sharpness += IDLE * (sharpness.max() or 1.0)
    trials = [np.maximum(w * np.sqrt(sharpness.sum() / sharpness), lowest) for w in JOINT_WIDTHS]
    gain, few = evidence.gain, len(lowest) <= MOST_DETAILED_INPUTS
    widths = max(trials[:2], key=gain)
    if few and evidence.misses_detail(evidence.peak(widths)):
        widths = max(trials, key=gain)
    if gain(widths) > PROMISING and recipe.kernel.free:
        # The more there is to gain, the more steps are worth their time.
        steps = int(JOINT_STEPS + np.log(gain(widths)))
        found = bandwidths.descend(evidence, lowest, widths, steps)[0]
        if gain(found) > PROMISING + AN_INPUT * len(found):
            finer = _finer(recipe, evidence, found) if few else None
            return joint(finer, tuning) if finer else _block_at(recipe, evidence, found, tuning)
    if gain(widths) > POSSIBLE:
        return _block_at(recipe, evidence, widths, tuning)
    # All the rows may show what a subset of them does not.
    return _block_at(recipe, evidence, trials[0], tuning) if recipe.cells.share < 0.5 else None
