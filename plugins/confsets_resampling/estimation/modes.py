"""The local maxima of a likelihood that may have several, as a nonlinear family's can."""

from dataclasses import replace

import numpy as np
lazy from scipy.linalg import null_space

from confsets.toolkit import Array, blocks, progress
from confsets_resampling.candidate import Candidate
from confsets_resampling.engine.scoring import admitted
from confsets_resampling.estimation import likelihood
from confsets_resampling.families.base import IndexFamily

# The effort of the search, a judgement: Newton's method runs from the best few of many random
# points, and at most MAX_MODES of its results are kept.
RANDOM_STARTS = 2000
REFINED_STARTS = 12
MAX_MODES = 5
# Numerical: modes whose log-likelihoods agree to this many decimals keep their order.
LOGLIK_DECIMALS = 3
# Judgement: two maxima are one mode unless, at one of so many points between them, the
# log-likelihood is this far below the lower one.
SEGMENT_POINTS = 24
VALLEY_DEPTH = 0.5
# Derived: χ² on k degrees of freedom exceeds 2(8 + k) with a probability under 1 in 10,000.
PLAUSIBLE_DROP = 8.0

# A row is far if its leverage in the design exceeds FAR_LEVERAGE. Its label is uncertain when the
# fit gives it UNCERTAIN_PROBABILITY, and certain at CERTAIN_FACTOR times that index. These are a
# judgement, checked by the projections of tests/studies/exact_search.py.
FAR_LEVERAGE = 0.2
UNCERTAIN_PROBABILITY = 0.8
CERTAIN_FACTOR = 10


def plausible_drop(model: Candidate) -> float:
    """How far below its maximum the log-likelihood of the true θ can plausibly be: 8 + k."""
    return PLAUSIBLE_DROP + len(model.theta)


def find(model: Candidate, y: Array) -> list[Array]:
    """The penalised estimate at each plausible mode of the likelihood, the highest first."""

    def penalised_fit(start: Array) -> Array:
        return likelihood.maximise(model, y, start, prior_weight=1)[0]

    first = penalised_fit(model.theta)
    if model.family.linear_columns(model.X) is not None:
        return [first]
    draws = random_starts(model, RANDOM_STARTS)
    starts = draws[np.argsort(-_logliks(model, y, draws), kind="stable")[:REFINED_STARTS]]
    maxima = np.array([first, *map(penalised_fit, progress(starts, "looking for other modes"))])
    logliks = _logliks(model, y, maxima)
    modes: list[Array] = []
    for j in np.argsort(-logliks.round(LOGLIK_DECIMALS), kind="stable"):
        plausible = logliks[j] > logliks.max() - plausible_drop(model)
        if plausible and not any(_same_mode(model, y, maxima[j], mode) for mode in modes):
            modes.append(maxima[j])
    return modes[:MAX_MODES] or [first]


def far_row_fits(model: Candidate, y: Array, theta: Array) -> list[Array]:
    """For each far row that θ predicts with certainty, the best fit that leaves it uncertain.

    There that row holds nearly all the information in its direction, so a score test sees no other
    row, and the joint region can have a separate piece.
    """
    assert isinstance(model.family, IndexFamily)
    index = replace(model, theta=theta).index
    orthonormal, whitener = likelihood.whiten(model.family.design(model.X))
    leverages = (orthonormal**2).sum(axis=1)
    by_label = model.family.link(np.array([1 - UNCERTAIN_PROBABILITY, UNCERTAIN_PROBABILITY]))
    uncertain_index = by_label[y.astype(int)]
    certain = np.abs(index) > CERTAIN_FACTOR * np.abs(uncertain_index)
    far = np.flatnonzero((leverages > FAR_LEVERAGE) & certain)
    fits = []
    for row in far[np.argsort(-leverages[far], kind="stable")][:MAX_MODES]:
        change = uncertain_index[row] - index[row]
        start = theta + whitener @ orthonormal[row] * change / leverages[row]
        keeping_index = whitener @ null_space(orthonormal[[row]])
        fits.append(likelihood.maximise(model, y, start, 0, keeping_index)[0])
    return fits


def random_starts(model: Candidate, count: int) -> Array:
    """Each parameter is uniform between its bounds or, if it lacks one, Cauchy about its start."""
    low, high = model.family.bounds(model.X)
    uniforms = np.random.default_rng(0).random((count, len(low)))
    scales = np.where(model.theta != 0, abs(model.theta), 1)
    starts = model.theta + scales * np.tan(np.pi * (uniforms - 0.5))
    bounded = np.isfinite(high - low)
    starts[:, bounded] = low[bounded] + (high - low)[bounded] * uniforms[:, bounded]
    return np.asarray(starts)


def _logliks(model: Candidate, y: Array, thetas: Array) -> Array:
    logliks = np.full(len(thetas), -np.inf)
    for part in blocks(len(thetas), len(y)):
        keep, candidates = admitted(model, thetas[part])
        if keep.any():
            logliks[part][keep] = likelihood.loglik(candidates, y, 1 - y)
    return logliks


def _same_mode(model: Candidate, y: Array, lower: Array, higher: Array) -> bool:
    logliks = _logliks(model, y, np.linspace(lower, higher, SEGMENT_POINTS))
    return bool(logliks.min() > logliks[0] - VALLEY_DEPTH)
