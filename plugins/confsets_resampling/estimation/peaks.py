"""The peaks of a likelihood that may have several, as a nonlinear family's can."""

from dataclasses import replace

import numpy as np
lazy from scipy.linalg import null_space

from confsets.toolkit import Array, blocks, progress
from confsets_resampling.candidate import Candidate
from confsets_resampling.engine.scoring import admitted
from confsets_resampling.estimation import likelihood
from confsets_resampling.families.base import IndexFamily

DRAWS = 2000
CLIMBS = 12
MOST_PEAKS = 5
# A row is far if it has this share of the design's spread along some direction. It is in doubt at
# this probability of its own label, and sure at this many times that index.
FAR_LEVERAGE, IN_DOUBT, SURE = 0.2, 0.8, 10


def plausible_drop(model: Candidate) -> float:
    """The truth's log-likelihood is this far below the top under once in 10,000 large samples."""
    return 8.0 + len(model.theta)


def find(model: Candidate, y: Array) -> list[Array]:
    """Penalised estimates at the highest peak and at each rival, the highest first."""
    first = likelihood.maximise(model, y, model.theta, pull=1)[0]
    if model.family.linear_columns(model.X) is not None:
        return [first]
    draws = scattered(model, DRAWS)
    starts = draws[np.argsort(-_heights(model, y, draws), kind="stable")[:CLIMBS]]
    climbs = progress(starts, "looking for other peaks")
    tops = np.array([first, *(likelihood.maximise(model, y, start, pull=1)[0] for start in climbs)])
    heights = _heights(model, y, tops)
    peaks: list[Array] = []
    for j in np.argsort(-heights.round(3), kind="stable"):
        if heights[j] > heights.max() - plausible_drop(model) and not any(
            _joined(model, y, tops[j], peak) for peak in peaks
        ):
            peaks.append(tops[j])
    return peaks[:MOST_PEAKS] or [first]


def under_far_rows(model: Candidate, y: Array, top: Array) -> list[Array]:
    """For each far row that `top` predicts surely, the best fit that leaves it in doubt.

    There that row holds nearly all the information along it, so a score test sees no other row.
    """
    assert isinstance(model.family, IndexFamily)
    design, index = model.family.design(model.X), replace(model, theta=top).index
    columns, basis = likelihood.whitened(design)
    leverages = (columns**2).sum(axis=1)
    doubtful = model.family.link(np.array([1 - IN_DOUBT, IN_DOUBT]))[y.astype(int)]
    far = np.flatnonzero((leverages > FAR_LEVERAGE) & (np.abs(index) > SURE * np.abs(doubtful)))
    fits = []
    for row in far[np.argsort(-leverages[far], kind="stable")][:MOST_PEAKS]:
        start = top + basis @ columns[row] * (doubtful[row] - index[row]) / leverages[row]
        fits.append(likelihood.maximise(model, y, start, 0, basis @ null_space(columns[[row]]))[0])
    return fits


def scattered(model: Candidate, count: int) -> Array:
    """Uniform between a parameter's bounds; where it has none, widely spread around its start."""
    low, high = model.family.bounds(model.X)
    shares = np.random.default_rng(0).random((count, len(low)))
    spread = model.theta + np.where(model.theta, abs(model.theta), 1) * np.tan(
        np.pi * (shares - 0.5)
    )
    boxed = np.isfinite(high - low)
    spread[:, boxed] = low[boxed] + (high - low)[boxed] * shares[:, boxed]
    return np.asarray(spread)


def _heights(model: Candidate, y: Array, thetas: Array) -> Array:
    heights = np.full(len(thetas), -np.inf)
    for part in blocks(len(thetas), len(y)):
        keep, candidates = admitted(model, thetas[part])
        if keep.any():
            heights[part][keep] = likelihood.loglik(candidates, y, 1 - y)
    return heights


def _joined(model: Candidate, y: Array, lower: Array, higher: Array) -> bool:
    """Whether no valley lies on the line between two tops."""
    heights = _heights(model, y, np.linspace(lower, higher, 24))
    return bool(heights.min() > heights[0] - 0.5)
