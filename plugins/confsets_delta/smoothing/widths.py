"""The search for the bandwidths that the evidence favours."""

import numpy as np
lazy from scipy.optimize import Bounds, minimize

from confsets.toolkit import Array, progress
from confsets_delta.smoothing.evidence import Evidence
from confsets_delta.smoothing.ridge import vertex

WIDEST = 1e4
STEP = 0.5
# The longest first step in a log bandwidth, and the deviance's usual curvature along one.
FIRST_STEP, TYPICAL_CURVATURE = 0.7, 10.0
# The descent ends once a step gains less deviance than this an input, and no slope is steeper.
# The data cannot tell such bandwidths apart, and each further step is a factorisation.
LEAST_GAIN, GENTLE_SLOPE = 0.1, 2.5
# A line search gives up after this many: the low-rank deviance is slightly rough.
MOST_TRIALS = 8
CORRELATIONS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)


def narrowest(points: Array, scale: Array) -> Array:
    """The smallest bandwidths that these points can resolve, in standard deviations."""
    gaps = [np.diff(np.unique(column)) for column in (points / scale).T]
    typical = np.array([np.median(gap) if len(gap) else 1.0 for gap in gaps])
    if points.shape[1] > 1:
        bulk = np.subtract(*np.quantile(points / scale, [0.9, 0.1], axis=0))
        typical = np.maximum(typical, np.minimum(bulk, 3) / np.sqrt(len(points)) / 2)
    return np.asarray(np.exp(np.round(np.log(np.clip(typical, 1e-12, 1.0)), 2)))


def search(evidence: Evidence, lowest: Array, start: Array | None) -> Array:
    """The best bandwidths in standard deviations, with clusters' correlation set on the way."""
    if evidence.working.groups is None:
        return _search(evidence, lowest, start)
    # Starting from none, a narrow kernel would take the clusters' effects for signal.
    evidence.correlate(1.0)
    widths = _search(evidence, lowest, start)
    deviances = []
    for correlation in CORRELATIONS:
        evidence.correlate(correlation)
        deviances.append(evidence.peak(widths).deviance)
    evidence.correlate(CORRELATIONS[int(np.argmin(deviances))])
    return _search(evidence, lowest, widths)


def _search(evidence: Evidence, lowest: Array, start: Array | None) -> Array:
    d = len(lowest)
    if not (evidence.kernel.free and evidence.size and evidence.varying.any()):
        return np.ones(d)
    if evidence.varying.sum() == 1:
        return _scan(evidence, float(lowest[evidence.varying][0]), start)
    if start is not None:
        return descend(evidence, lowest, start)[0]
    trials = [np.maximum(width * np.sqrt(d), lowest) for width in (1.2, 0.5, 0.2, 0.08)]
    start = min(trials[:2], key=lambda widths: evidence.peak(widths).deviance)
    widths, height = descend(evidence, lowest, start)
    # Narrow kernels are dear, so they are tried only while there is a sign of finer detail.
    for trial in trials[2:]:
        if evidence.misses_detail(evidence.peak(widths)) and evidence.peak(trial).deviance < height:
            widths, height = descend(evidence, lowest, trial)
    # An input with a wavy effect looks idle to a wide kernel, and no small step reveals it.
    for j in progress(np.flatnonzero(lowest < 0.6), "tuning"):
        if widths[j] > 1.4 * np.sqrt(d):
            trial = np.where(
                np.arange(d) == j, max(0.6, lowest[j]), widths * np.where(widths > 2, 1.5, 1)
            )
            if evidence.peak(trial).deviance < height + 4:
                widths, height = min(
                    (widths, height), descend(evidence, lowest, trial), key=lambda pair: pair[1]
                )
    return widths


def _scan(evidence: Evidence, lowest: float, start: Array | None) -> Array:
    """One input: walk a ladder of bandwidths down until the deviance is hopeless."""
    bottom, top = int(np.ceil(np.log(lowest) / STEP)), int(np.log(WIDEST) / STEP)

    def at(rung: float) -> Array:
        return np.where(evidence.varying, np.exp(STEP * rung), 1.0)

    def height(rung: int) -> float:
        return evidence.peak(at(rung)).deviance if bottom <= rung <= top else np.inf

    best = 2
    if start is not None:
        best = max(round(np.log(start[evidence.varying][0]) / STEP), bottom)
    for rung in range(0, bottom - 1, -2) if start is None else []:
        best = min(best, rung, key=height)
        hopeless = height(rung) > height(best) + 12 and rung <= -4
        if hopeless and not evidence.misses_detail(evidence.peak(at(best))):
            break
    else:
        best = min(best, bottom, key=height) if start is None else best
    while (lower := min(best, best - 1, best + 1, key=height)) != best:
        best = lower
    return at(best + vertex(np.array([height(best + step) for step in (-1, 0, 1)])))


def descend(
    evidence: Evidence, lowest: Array, start: Array, most: int | None = None
) -> tuple[Array, float]:
    """Several inputs: L-BFGS-B on the log bandwidths, until its steps stop paying, or `most`."""
    low, high = np.log(lowest), np.log(WIDEST)
    origin = np.clip(np.log(start), low, high)
    height, gradient = evidence.with_gradient(origin)
    tried = [(height, gradient, origin)]
    # L-BFGS-B first steps by the whole gradient, so it works in units in which that is short.
    unit = np.sqrt(FIRST_STEP / np.maximum(np.abs(gradient), TYPICAL_CURVATURE * FIRST_STEP))
    most = most or 30 + 2 * len(origin)
    steps = progress(range(most), "tuning")

    def deviance(move: Array) -> tuple[float, Array]:
        if move.any():
            there = origin + unit * move
            tried.append((*evidence.with_gradient(there), there))
        value, slopes, _ = tried[-1 if move.any() else 0]
        return value, unit * slopes

    def stop_when_flat(move: Array) -> None:
        nonlocal height
        value, slopes, _ = tried[-1]
        gain, height = height - value, value
        if gain < LEAST_GAIN * len(origin) and np.abs(slopes).max() < GENTLE_SLOPE:
            raise StopIteration
        next(steps, None)

    minimize(
        deviance,
        np.zeros(len(origin)),
        method="L-BFGS-B",
        jac=True,
        bounds=Bounds((low - origin) / unit, (high - origin) / unit),
        callback=stop_when_flat,
        options={"maxiter": most, "maxls": MOST_TRIALS, "gtol": LEAST_GAIN * unit.min()},
    )
    # After a line search that runs out, SciPy returns its start, though a trial may be far better.
    value, _, best = min(tried, key=lambda trial: trial[0])
    return np.exp(best), value
