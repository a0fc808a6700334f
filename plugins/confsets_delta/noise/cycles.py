"""Cycles in a series, such as its seasons. They are part of the mean, but pass for correlation."""

import numpy as np
lazy from scipy.fft import next_fast_len, rfft
lazy from scipy.ndimage import median_filter

from confsets.toolkit import Array

# A cycle's power is this many times the median of so many frequencies around it. For noise with any
# smooth spectrum, about one frequency in 100,000 gets that far.
PEAK_RATIO = 28.0
NEIGHBOURS = 21
# A wave with fewer repeats is left to the curve. A judgement.
MIN_REPEATS = 5
MAX_CYCLES = 6
# Frequencies are tried this many times as finely as a series can tell them apart.
PADDING = 8
# A series must fill this share of an even grid. A judgement.
MIN_FILLED = 0.5


def cycles(noise: Array, gaps: Array) -> tuple[Array, list[float]]:
    """The sum of the sinusoids that stand out from one series' periodogram, and their periods."""
    times = np.append(0, np.cumsum(gaps[1:]))
    residuals = noise.copy()
    periods: list[float] = []
    if not times[-1] * MIN_FILLED < len(times):  # as when there are several series
        return noise - residuals, periods
    length = next_fast_len(int(PADDING * (times[-1] + 1)), real=True)
    for _ in range(MAX_CYCLES):
        power = abs(rfft(np.bincount(times.round().astype(np.intp), residuals), length)) ** 2
        local_median = median_filter(power[::PADDING], NEIGHBOURS).repeat(PADDING)[: len(power)]
        power[: MIN_REPEATS * PADDING] = 0
        peaks = power * (power > PEAK_RATIO * local_median)
        if not peaks.any():
            break
        periods.append(length / int(peaks.argmax()))
        phases = 2 * np.pi / periods[-1] * times.round()
        waves = np.column_stack([np.cos(phases), np.sin(phases)])
        waves = np.hstack([waves, waves * (times / times[-1])[:, None]])  # its size may drift
        residuals -= waves @ np.linalg.lstsq(waves, residuals, rcond=None)[0]
    return noise - residuals, periods
