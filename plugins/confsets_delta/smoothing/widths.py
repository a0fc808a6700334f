"""The search for the bandwidths that the evidence favours."""

import numpy as np

from confsets.toolkit import Array, progress
from confsets_delta.smoothing.evidence import Evidence
from confsets_delta.smoothing.ridge import vertex

WIDEST = 1e4
STEP = 0.5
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
        return _descend(evidence, lowest, start)[0]
    trials = [np.maximum(width * np.sqrt(d), lowest) for width in (1.2, 0.5, 0.2, 0.08)]
    start = min(trials[:2], key=lambda widths: evidence.peak(widths).deviance)
    widths, height = _descend(evidence, lowest, start)
    # Narrow kernels are dear, so they are tried only while there is a sign of finer detail.
    for trial in trials[2:]:
        if evidence.misses_detail(evidence.peak(widths)) and evidence.peak(trial).deviance < height:
            widths, height = _descend(evidence, lowest, trial)
    # An input with a wavy effect looks idle to a wide kernel, and no small step reveals it.
    for j in progress(np.flatnonzero(lowest < 0.6), "tuning"):
        if widths[j] > 1.4 * np.sqrt(d):
            trial = np.where(
                np.arange(d) == j, max(0.6, lowest[j]), widths * np.where(widths > 2, 1.5, 1)
            )
            if evidence.peak(trial).deviance < height + 4:
                widths, height = min(
                    (widths, height), _descend(evidence, lowest, trial), key=lambda pair: pair[1]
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


def _descend(evidence: Evidence, lowest: Array, start: Array) -> tuple[Array, float]:
    """Several inputs: quasi-Newton steps on the log bandwidths, until they stop paying."""
    low, high = np.log(lowest), np.log(WIDEST)
    here = np.clip(np.log(start), low, high)
    height, gradient = evidence.with_gradient(here)
    inverse = np.diag(0.7 / np.maximum(np.abs(gradient), 7))
    for _ in progress(range(30 + 2 * len(here)), "tuning"):
        blocked = ((here <= low) & (gradient > 0)) | ((here >= high) & (gradient < 0))
        step = -(inverse @ (gradient * ~blocked)) * ~blocked
        if -(gradient @ step) < 0.2 * len(here) and np.abs(gradient * ~blocked).max() < 2.5:
            break
        step /= max(np.abs(step).max() / 1.2, 1)
        for size in (1, 0.3, 0.08):
            there = np.clip(here + size * step, low, high)
            new_height, new_gradient = evidence.with_gradient(there)
            if new_height < height:
                break
        else:
            break
        moved, change = there - here, new_gradient - gradient
        if (bend := moved @ change) > 1e-3 * np.linalg.norm(moved) * np.linalg.norm(change):
            shear = np.eye(len(here)) - np.outer(moved, change) / bend
            stretch = max(bend / (change @ inverse @ change), 1)
            inverse = shear @ inverse @ shear.T * min(stretch, 3) + np.outer(moved, moved) / bend
        else:
            inverse *= 3
        here, height, gradient = there, new_height, new_gradient
    return np.exp(here), height
