"""The smoothed event rate along the prediction, over a histogram of the predictions."""

import numpy as np
lazy from matplotlib.axes import Axes

from confsets.report import plots
from confsets.report.summary import percent
from confsets.toolkit import Array
from confsets_figures.legend import legend
from confsets_resampling.engine.labels import Labels

# The histogram's bins, and how far its tallest bar reaches from its baseline below the curve.
BINS, BAR, BASELINE = 50, 0.08, -0.11
# The usual n^(-1/5) rate of a smoother's bandwidth, and the least one, in radians.
BANDWIDTH_RATE, MIN_BANDWIDTH = -0.2, 0.02
# The variance of one trial at even odds. It is added to each count's, or one rare event would set
# the envelope everywhere.
ADDED_VARIANCE = 0.25


def plot(labels: Labels, prob: Array, top: int, ax: Axes | None) -> Axes:
    # On the arcsine scale a rate's noise is the same everywhere, so one width suits all.
    angles = np.arcsin(np.sqrt(prob))
    grid = np.linspace(angles.min(), angles.max(), 80)
    width = max(angles.std() * len(prob) ** BANDWIDTH_RATE, MIN_BANDWIDTH)
    hits = np.zeros((labels.m, len(grid)))
    mass, expected, variance = np.zeros((3, len(grid)))
    for part, block in labels.stream(prob):
        window = np.exp(-np.minimum(((angles[part, None] - grid) / width) ** 2 / 2, 200))
        hits += block @ window
        mass += window.sum(axis=0)
        expected += prob[part] @ window
        variance += (prob[part] * (1 - prob[part])) @ window**2
    seen = mass >= min(2, mass.max())
    deviation = np.sqrt(variance + ADDED_VARIANCE)
    largest = np.sort((np.abs(hits - expected) / deviation)[:, seen].max(axis=1))[top - 1]
    x, rate, half = (
        np.where(seen, total / mass, np.nan)
        for total in (expected, hits[labels.position], largest * deviation)
    )
    ax = plots.canvas(ax, "predicted probability", "observed event rate, smoothed")
    label = f"{percent(top / labels.m)} envelope if calibrated"
    low, high = np.clip([x - half, x + half], 0, 1)
    ax.fill_between(x, low, high, color=plots.SKY, alpha=0.4, linewidth=0, label=label)
    ax.plot([0, 1], [0, 1], color=plots.GREY, linewidth=0.8, linestyle=":")
    if np.ptp(prob) == 0:
        ax.vlines(x, low, high, color=plots.SKY, linewidth=6)
    marker = "o" if np.ptp(prob) == 0 else ""
    ax.plot(x, rate, color=plots.BLUE, marker=marker, label="observed")
    if (off := np.abs(rate - x) > half).any():
        ax.plot(x[off], rate[off], ".", color=plots.VERMILION, label="outside the envelope")
    _histogram(ax, labels.y, prob)
    legend(ax)
    return ax


def _histogram(ax: Axes, y: Array, prob: Array) -> None:
    """Events point up, and the others down."""
    edges = np.linspace(0, 1, BINS + 1)
    counts = np.array([np.histogram(prob[y == label], edges)[0] for label in (1, 0)])
    for heights, name, colour in [
        (counts[0], "events", plots.BLUE),
        (-counts[1], "non-events", plots.GREY),
    ]:
        tops = BASELINE + BAR * heights / counts.max()
        ax.stairs(
            tops, edges, baseline=BASELINE, fill=True, color=colour, label=f"number of {name}"
        )
    ax.set_yticks(np.linspace(0, 1, 6))
