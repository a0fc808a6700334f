"""Better blocks for the smooth terms, given a fit: more knots, or other bandwidths."""

from dataclasses import replace

import numpy as np

from confsets.toolkit import Array
from confsets_delta.additive.tuning import Tuning
from confsets_delta.design.cells import locate, spaced_values
from confsets_delta.smoothing import bandwidths
from confsets_delta.smoothing.reml import MAX_RANK, KernelREML
from confsets_delta.smoothing.working import pooled
from confsets_delta.terms.blocks import Smooth
from confsets_delta.terms.smooths import KernelSpec, SplineSpec

# The constants of this module were chosen on the development tables of kernel_terms.py.
# A spline gets twice the knots if its edf pass this share of its first ones, or this of later ones.
CROWDED = 0.7
FULL = 0.9
# It also does if its residuals' means, in so many bins a knot, vary too much by so many deviations.
BINS_PER_KNOT = 3
LACK_OF_FIT_Z = 4.0
# A kernel's rank over the root of the rows, and its range: while searched, and in the fit.
SEARCH_RANK = 1.4
SEARCH_RANKS = (40, 150)
FIT_RANK = 5.0
FIT_RANKS = (80, 400)
# A search that runs out of cells or features is repeated with twice as many, up to this factor.
MAX_FINENESS = 4
# A search may go down to this bandwidth, in standard deviations, however sparse the inputs.
ALWAYS_RESOLVED = 0.4
# In the search an unpenalised column has this ridge: a smaller one would lose the rest to rounding.
SEARCH_JITTER = 1e-7
# The fit drops the directions that are worth less than this share of its edf.
DROPPED_EDF_SHARE = 0.03

# The joint surface is tried at these widths, in standard deviations of the inputs as a whole. The
# last two are slow, so they need at most so many inputs, and correlated neighbouring residuals.
JOINT_WIDTHS = (1.2, 0.55, 0.25, 0.12)
MAX_DETAILED_INPUTS = 3
# Each input's relevance, one over its squared width, is raised by this share of the largest.
BASE_RELEVANCE = 0.15
# The surface joins at this gain in deviance: a stricter test would hide weak interactions from the
# intervals.
MIN_GAIN = 0.2
# Past this gain its bandwidths are searched, in so many steps and a few more. The search is
# accepted if it gains as much, and a little more for each input.
SEARCH_GAIN = 2.0
JOINT_STEPS = 2
GAIN_PER_INPUT = 0.5


def more_knots(spec: SplineSpec, block: Smooth, tuning: Tuning) -> Smooth | None:
    """A finer spline, if the data show detail that this one cannot follow."""
    count = block.count
    if count >= spec.max_knots:
        return None
    share = CROWDED if count <= spec.initial_knots else FULL
    crowded = tuning.edf[block] > share * (count - 2)
    if not (crowded or (tuning.serial is None and lacks_fit(spec, count, tuning))):
        return None
    finer = spec.on_knots(2 * count + 2)
    if finer.count <= count:
        return None
    # From a smooth start, the search would stay at the optimum that takes the detail for noise.
    # A cubic spline's ridge goes as its degrees of freedom to the power -4.
    ridge_share = 1 if crowded else min(max(tuning.edf[block], 1) / count, 1) ** 4
    tuning.block_ridges[finer] = tuning.block_ridges[block] * ridge_share
    return finer


def lacks_fit(spec: SplineSpec, count: int, tuning: Tuning) -> bool:
    r"""Whether the residuals' sums Sᵦ in B narrow bins of the input are larger than noise.

    .. math::

        \sum_b S_b^2 / V_b > B + 4 \sqrt{2B}

    Vᵦ sums the squared scores. Rows that share a value, or a cluster, may agree for other reasons,
    so they are first added up as one draw.
    """
    rows, groups = spec.rows, tuning.sample.groups
    edges = spaced_values(spec.values, BINS_PER_KNOT * count)[1:]
    scores = tuning.curvature * tuning.residuals()
    if spec.by is not None:
        scores = scores * spec.by(spec.Z)
    scores = scores[rows]
    bins = locate(spec.position, edges)
    size = len(edges) + 1
    sums = np.bincount(bins, scores, size)
    variances = np.bincount(bins, scores**2 / spec.weights[rows], size)

    def significant() -> bool:
        filled = variances > 0
        statistic = (sums[filled] ** 2 / variances[filled]).sum()
        return bool(statistic > filled.sum() + LACK_OF_FIT_Z * np.sqrt(2 * filled.sum()))

    if significant():
        tied = np.bincount(np.unique(spec.position, return_inverse=True)[1], scores)
        variances = np.bincount(locate(spec.values, edges), tied**2, size)
    if groups is not None and significant():
        pairs, pair = np.unique(bins + groups[rows] * size, return_inverse=True)
        variances = np.maximum(variances, np.bincount(pairs % size, np.bincount(pair, scores) ** 2))
    return significant()


class Pilot:
    """The fit at a smooth term's cells, as far as it reads only that term's columns.

    Attributes
    ----------
    features, fits : dict
        For each such block, by its place: its features at the cells, and its part of the fit.
    """

    def __init__(self, spec: KernelSpec, own: Smooth | None, tuning: Tuning) -> None:
        assert tuning.coef is not None
        self.spec, self.own, self.tuning = spec, own, tuning
        rows, by = tuning.rows, spec.by
        points, columns = spec.cells.points, spec.coordinates.columns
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

    def reml(self) -> KernelREML:
        """The criterion for this term's bandwidths, on the partial residuals of the other terms.

        The blocks that read only this term's columns are integrated out.
        """
        spec, tuning, cells = self.spec, self.tuning, self.spec.cells
        curvature = tuning.curvature[spec.rows]
        residuals = tuning.residuals()[spec.rows]
        if spec.by is not None:
            multiplier = spec.by(spec.Z)[spec.rows]
            curvature = curvature * multiplier**2
            residuals = residuals / multiplier
        held = cells.place < len(cells.points) if cells.share < 1 else slice(None)
        cells = replace(cells, place=cells.place[held])
        working = pooled(
            tuning.loss, curvature[held], residuals[held], cells, tuning.rows.intercept
        )
        noise = working.noise
        if cells.binned or working.within[1] or not tuning.noise_is_white:
            noise = tuning.long_run_noise
        working = replace(
            working,
            points=spec.points,
            response=working.response + sum(self.fits.values()),
            noise=noise,
            background=self._background(float(working.weights.mean())),
        )
        # Each level of a factor needs features of its own.
        rank = SEARCH_RANK * np.sqrt(spec.weights.sum()) + sum(spec.coordinates.sizes.values())
        rank = min(int(np.clip(rank, *SEARCH_RANKS)) * spec.fineness, MAX_RANK)
        owners = spec.coordinates.owners
        return KernelREML(working, spec.kernel, *spec.units, owners, rank, self.own is not None)

    def _background(self, mass: float) -> Array | None:
        tuning = self.tuning
        parts = []
        for b, features in self.features.items():
            block, span = tuning.rows.blocks[b], tuning.rows.spans[b]
            least = 0.0 if block.penalised else SEARCH_JITTER * tuning.gram.diagonal()[span]
            if block is not self.own:
                parts.append(features * np.sqrt(mass / np.maximum(tuning.ridge[span], least)))
        return np.hstack(parts) if parts else None

    def effect_sizes(self) -> Array:
        """The standard deviation of each input's fitted effect."""
        counts, rows = self.spec.cells.counts, self.tuning.rows
        effects = [
            sum(self.fits[b] for b in rows.blocks_using([j])) for j in self.spec.coordinates.columns
        ]
        return np.sqrt([np.cov(effect, aweights=counts, ddof=0) for effect in effects])


def _min_widths(spec: KernelSpec) -> Array:
    owners = spec.coordinates.owners
    min_widths = bandwidths.narrowest(spec.points, spec.units[1])
    return np.minimum(np.bincount(owners, min_widths) / np.bincount(owners), ALWAYS_RESOLVED)


def _block_at(spec: KernelSpec, reml: KernelREML, widths: Array, tuning: Tuning) -> Smooth:
    """With the features that its prior needs: those dropped are worth little of its edf."""
    optimum = reml.optimum_at(widths)
    tolerance = DROPPED_EDF_SHARE * (1 + optimum.edf) * spec.cells.share / max(optimum.signal, 1)
    rank = int(np.clip(FIT_RANK * np.sqrt(spec.weights.sum()), *FIT_RANKS)) * spec.fineness
    block = spec.at(widths, min(tolerance, DROPPED_EDF_SHARE), rank)
    tuning.block_ridges[block] = optimum.ridge * tuning.noise / (optimum.noise or tuning.noise)
    return block


def _finer(spec: KernelSpec, reml: KernelREML, widths: Array) -> KernelSpec | None:
    """The term with more cells and features, if the search has run out of either."""
    optimum = reml.optimum_at(widths)
    few_features = optimum.edf > CROWDED * reml.max_rank
    too_coarse = few_features or (spec.cells.binned and reml.residuals_correlated(optimum))
    if too_coarse and spec.fineness < MAX_FINENESS:
        return replace(spec, fineness=2 * spec.fineness)
    return None


def best_bandwidths(spec: KernelSpec, block: Smooth, tuning: Tuning) -> Smooth:
    """The block at the bandwidths that REML favours, given the other terms."""
    reml = Pilot(spec, block, tuning).reml()
    widths = bandwidths.search(reml, _min_widths(spec), None)
    if finer := _finer(spec, reml, widths):
        return best_bandwidths(finer, block, tuning)
    return _block_at(spec, reml, widths, tuning)


def joint(spec: KernelSpec, tuning: Tuning) -> Smooth | None:
    """The surface over all the inputs, if there is a sign of anything that is not additive."""
    pilot = Pilot(spec, None, tuning)
    reml = pilot.reml()
    min_widths = _min_widths(spec)
    if not reml.size:
        return None
    # Inputs with large effects of their own are the likeliest to interact.
    relevance = pilot.effect_sizes()
    relevance += BASE_RELEVANCE * (relevance.max() or 1.0)
    trials = [
        np.maximum(w * np.sqrt(relevance.sum() / relevance), min_widths) for w in JOINT_WIDTHS
    ]
    gain = reml.gain
    few_inputs = len(min_widths) <= MAX_DETAILED_INPUTS
    widths = max(trials[:2], key=gain)
    if few_inputs and reml.residuals_correlated(reml.optimum_at(widths)):
        widths = max(trials, key=gain)
    if gain(widths) > SEARCH_GAIN and spec.kernel.free:
        # The more there is to gain, the more steps are worth their time.
        steps = int(JOINT_STEPS + np.log(gain(widths)))
        searched = bandwidths.descend(reml, min_widths, widths, steps)[0]
        if gain(searched) > SEARCH_GAIN + GAIN_PER_INPUT * len(searched):
            finer = _finer(spec, reml, searched) if few_inputs else None
            return joint(finer, tuning) if finer else _block_at(spec, reml, searched, tuning)
    if gain(widths) > MIN_GAIN:
        return _block_at(spec, reml, widths, tuning)
    # All the rows may show what a subset of them does not.
    return _block_at(spec, reml, trials[0], tuning) if spec.cells.share < 0.5 else None
