"""Cycles in a series, such as its seasons. They are part of the mean, but pass for correlation."""

import numpy as np
lazy from scipy.fft import next_fast_len, rfft
lazy from scipy.ndimage import median_filter

from confsets.toolkit import Array

# A cycle's power is this many times the median of so many frequencies around it. For noise with
# any smooth spectrum, about one frequency in 100,000 gets that far.
PEAK, NEIGHBOURS = 28.0, 21
# Fewer repeats are a curve like any other.
FEWEST_REPEATS, MOST_CYCLES = 5, 6
# Frequencies are tried this many times as finely as a series can tell them apart.
PADDING = 8
# A series must fill this share of an even grid.
LEAST_FILLED = 0.5


def cycles(noise: Array, gaps: Array) -> tuple[Array, list[float]]:
    """The sum of the sinusoids that stand out from one series' periodogram, and their periods."""
    times, left = np.append(0, np.cumsum(gaps[1:])), noise.copy()
    periods: list[float] = []
    if not times[-1] * LEAST_FILLED < len(times):  # as when there are several series
        return noise - left, periods
    length = next_fast_len(int(PADDING * (times[-1] + 1)), real=True)
    for _ in range(MOST_CYCLES):
        power = abs(rfft(np.bincount(times.round().astype(np.intp), left), length)) ** 2
        usual = median_filter(power[::PADDING], NEIGHBOURS).repeat(PADDING)[: len(power)]
        power[: FEWEST_REPEATS * PADDING] = 0
        if not (peaks := power * (power > PEAK * usual)).any():
            break
        periods.append(length / int(peaks.argmax()))
        phases = 2 * np.pi / periods[-1] * times.round()
        waves = np.column_stack([np.cos(phases), np.sin(phases)])
        waves = np.hstack([waves, waves * (times / times[-1])[:, None]])  # its size may drift
        left -= waves @ np.linalg.lstsq(waves, left, rcond=None)[0]
    return noise - left, periods
