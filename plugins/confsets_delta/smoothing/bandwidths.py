"""The search for the bandwidths that REML favours. All are in the inputs' standard deviations."""

import numpy as np
lazy from scipy.optimize import Bounds, minimize

from confsets.toolkit import Array, progress
from confsets_delta.smoothing.reml import KernelREML
from confsets_delta.smoothing.ridge import vertex

# The constants of this module only steer the search, and are judgements.
MIN_WIDTH = 1e-12
MAX_WIDTH = 1e4
# With several inputs, the points are taken to fill the range between these quantiles, up to so many
# deviations.
BULK = (0.9, 0.1)
MAX_BULK = 3
# The variances of clusters' random intercepts that are tried, over the noise's.
VARIANCE_RATIOS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)

# One input: the step of the grid of log bandwidths. Its scan ends where the deviance is this far
# above its least, but not before this step.
GRID_STEP = 0.5
DEVIANCE_MARGIN = 12
LAST_SURE_STEP = -4

# Several inputs: the starts, over the root of their number. The narrow ones are slow.
WIDE_STARTS = (1.2, 0.5)
NARROW_STARTS = (0.2, 0.08)
# An input seems irrelevant past this width, over that root. It is then tried at this width, with
# other wide ones so many times wider, and the search restarts if that is within this deviance.
IRRELEVANT_WIDTH = 1.4
RETRY_WIDTH = 0.6
RETRY_WIDENING = 1.5
RETRY_MARGIN = 4
# The longest first step in a log bandwidth, and the deviance's usual curvature along one.
FIRST_STEP = 0.7
TYPICAL_CURVATURE = 10.0
# The descent ends once a step gains less deviance than this an input, and no slope is steeper than
# this. The data cannot tell such bandwidths apart, and each further step is a factorisation.
MIN_GAIN = 0.1
GENTLE_SLOPE = 2.5
# It takes at most this many steps, and two more for each input.
BASE_STEPS = 30
# A line search gives up after this many: the low-rank deviance is slightly rough.
MAX_TRIALS = 8


def narrowest(points: Array, scale: Array) -> Array:
    """The smallest bandwidths that these points can resolve, in standard deviations."""
    gaps = [np.diff(np.unique(column)) for column in (points / scale).T]
    typical = np.array([np.median(gap) if len(gap) else 1.0 for gap in gaps])
    if points.shape[1] > 1:
        bulk = np.subtract(*np.quantile(points / scale, BULK, axis=0))
        typical = np.maximum(typical, np.minimum(bulk, MAX_BULK) / np.sqrt(len(points)) / 2)
    return np.asarray(np.exp(np.round(np.log(np.clip(typical, MIN_WIDTH, 1.0)), 2)))


def search(reml: KernelREML, min_widths: Array, start: Array | None) -> Array:
    """The best bandwidths in standard deviations, with clusters' correlation set on the way."""
    if reml.working.groups is None:
        return _search(reml, min_widths, start)
    # Starting from none, a narrow kernel would take the clusters' effects for signal.
    reml.set_variance_ratio(1.0)
    widths = _search(reml, min_widths, start)
    deviances = []
    for ratio in VARIANCE_RATIOS:
        reml.set_variance_ratio(ratio)
        deviances.append(reml.optimum_at(widths).deviance)
    reml.set_variance_ratio(VARIANCE_RATIOS[int(np.argmin(deviances))])
    return _search(reml, min_widths, widths)


def _search(reml: KernelREML, min_widths: Array, start: Array | None) -> Array:
    if not (reml.kernel.free and reml.size and reml.varying.any()):
        return np.ones(len(min_widths))
    if reml.varying.sum() == 1:
        return _scan(reml, float(min_widths[reml.varying][0]), start)
    if start is not None:
        return descend(reml, min_widths, start)[0]
    return _multistart(reml, min_widths)


def _multistart(reml: KernelREML, min_widths: Array) -> Array:
    """Several inputs: descend from the better wide start, and from others that look promising."""
    root_d = np.sqrt(len(min_widths))

    def deviance(widths: Array) -> float:
        return reml.optimum_at(widths).deviance

    start = min((np.maximum(w * root_d, min_widths) for w in WIDE_STARTS), key=deviance)
    best, least = descend(reml, min_widths, start)
    for width in NARROW_STARTS:
        trial = np.maximum(width * root_d, min_widths)
        if reml.residuals_correlated(reml.optimum_at(best)) and deviance(trial) < least:
            best, least = descend(reml, min_widths, trial)
    # An input with a wavy effect looks irrelevant to a wide kernel, and no small step reveals it.
    for j in progress(np.flatnonzero(min_widths < RETRY_WIDTH), "tuning"):
        if best[j] > IRRELEVANT_WIDTH * root_d:
            trial = best * np.where(best > 2, RETRY_WIDENING, 1)
            trial[j] = RETRY_WIDTH
            if deviance(trial) < least + RETRY_MARGIN:
                widths, reached = descend(reml, min_widths, trial)
                if reached < least:
                    best, least = widths, reached
    return best


def _scan(reml: KernelREML, min_width: float, start: Array | None) -> Array:
    """One input: the best step on a grid of log bandwidths, refined by a parabola."""
    bottom = int(np.ceil(np.log(min_width) / GRID_STEP))
    top = int(np.log(MAX_WIDTH) / GRID_STEP)

    def widths_at(step: float) -> Array:
        return np.where(reml.varying, np.exp(GRID_STEP * step), 1.0)

    def deviance(step: int) -> float:
        return reml.optimum_at(widths_at(step)).deviance if bottom <= step <= top else np.inf

    def coarse_scan() -> int:
        best = 2
        for step in range(0, bottom - 1, -2):
            best = min(best, step, key=deviance)
            far_worse = deviance(step) > deviance(best) + DEVIANCE_MARGIN and step <= LAST_SURE_STEP
            if far_worse and not reml.residuals_correlated(reml.optimum_at(widths_at(best))):
                return best
        return min(best, bottom, key=deviance)

    if start is None:
        best = coarse_scan()
    else:
        best = max(round(np.log(start[reml.varying][0]) / GRID_STEP), bottom)
    while (lower := min(best, best - 1, best + 1, key=deviance)) != best:
        best = lower
    return widths_at(best + vertex(np.array([deviance(best + step) for step in (-1, 0, 1)])))


def descend(
    reml: KernelREML, min_widths: Array, start: Array, most: int | None = None
) -> tuple[Array, float]:
    """Several inputs: L-BFGS-B on the log bandwidths, until its steps stop paying, or `most`."""
    low, high = np.log(min_widths), np.log(MAX_WIDTH)
    origin = np.clip(np.log(start), low, high)
    current, gradient = reml.with_gradient(origin)
    tried = [(current, gradient, origin)]
    # L-BFGS-B first steps by the whole gradient, so it works in units in which that is short.
    unit = np.sqrt(FIRST_STEP / np.maximum(np.abs(gradient), TYPICAL_CURVATURE * FIRST_STEP))
    most = most or BASE_STEPS + 2 * len(origin)
    steps = progress(range(most), "tuning")

    def deviance(move: Array) -> tuple[float, Array]:
        if move.any():
            log_widths = origin + unit * move
            tried.append((*reml.with_gradient(log_widths), log_widths))
        value, slopes, _ = tried[-1 if move.any() else 0]
        return value, unit * slopes

    def stop_when_flat(move: Array) -> None:
        nonlocal current
        value, slopes, _ = tried[-1]
        gain = current - value
        current = value
        if gain < MIN_GAIN * len(origin) and np.abs(slopes).max() < GENTLE_SLOPE:
            raise StopIteration
        next(steps, None)

    minimize(
        deviance,
        np.zeros(len(origin)),
        method="L-BFGS-B",
        jac=True,
        bounds=Bounds((low - origin) / unit, (high - origin) / unit),
        callback=stop_when_flat,
        options={"maxiter": most, "maxls": MAX_TRIALS, "gtol": MIN_GAIN * unit.min()},
    )
    # After a line search that runs out, SciPy returns its start, though a trial may be far better.
    value, _, best = min(tried, key=lambda trial: trial[0])
    return np.exp(best), value
