"""Descriptions of how predictions match outcomes: the usual measures, and a smooth curve."""

from collections.abc import Sequence

import numpy as np
lazy from matplotlib.axes import Axes

from confsets.core import registry
from confsets.core.check import Check
from confsets.report import plots
from confsets.report.summary import percent
from confsets.toolkit import Array
from confsets_resampling.candidate import Candidate
from confsets_resampling.engine.labels import Labels
from confsets_resampling.estimation.estimate import Estimate


def measures(y: Array, prob: Array) -> Sequence[Check]:
    unsure = (prob > 0) & (prob < 1)
    odds = np.log(prob[unsure]) - np.log1p(-prob[unsure])
    ones, logit = np.ones((len(odds), 1)), registry.family("logit")
    intercept = slope = np.nan
    if len(odds):
        intercept = Estimate(Candidate(np.zeros(1), ones, logit, odds), y[unsure]).params[0]
    if len(odds) and np.ptp(odds) > 1e-8:
        line = Candidate(np.array([0.0, 1.0]), np.column_stack([ones, odds]), logit)
        slope = Estimate(line, y[unsure]).params[1]
    with np.errstate(all="ignore"):
        ratio = float(y.sum() / prob.sum())
    found = [
        Check("observed / expected", ratio, "Above 1, events are commoner than predicted."),
        Check(
            "calibration intercept", intercept, "The shift in log-odds that fits best; 0 is ideal."
        ),
        Check("calibration slope", slope, "Below 1, predictions are too extreme; 1 is ideal."),
        Check(
            "Brier score", float(np.mean((y - prob) ** 2)), "The mean squared error; 0 is ideal."
        ),
    ]
    if wrong := int(np.count_nonzero(y[~unsure] != prob[~unsure])):
        meaning = "Some outcomes were given a probability of exactly 0, which alone rejects."
        found.append(Check("impossible outcomes", wrong, meaning, False))
    return found


def plot(labels: Labels, prob: Array, top: int, ax: Axes | None) -> Axes:
    # On the arcsine scale a rate's noise is the same everywhere, so one width suits all.
    angles = np.arcsin(np.sqrt(prob))
    grid = np.linspace(angles.min(), angles.max(), 80)
    width = max(angles.std() * len(prob) ** -0.2, 0.02)
    hits, mass, expected, variance = np.zeros((labels.m, len(grid))), *np.zeros((3, len(grid)))
    for part, block in labels.stream(prob):
        window = np.exp(-np.minimum(((angles[part, None] - grid) / width) ** 2 / 2, 200))
        hits += block @ window
        mass += window.sum(axis=0)
        expected += prob[part] @ window
        variance += (prob[part] * (1 - prob[part])) @ window**2
    seen = mass >= min(2, mass.max())
    # Half an event is added to the spread, or a rare one would set the envelope everywhere.
    spread = np.sqrt(variance + 0.25)
    largest = np.sort((np.abs(hits - expected) / spread)[:, seen].max(axis=1))[top - 1]
    x, rate, half = (
        np.where(seen, total / mass, np.nan)
        for total in (expected, hits[labels.position], largest * spread)
    )
    ax = plots.canvas(ax, "predicted probability", "observed event rate, smoothed")
    label = f"{percent(top / labels.m)} envelope if calibrated"
    low, high = np.clip([x - half, x + half], 0, 1)
    ax.fill_between(x, low, high, color=plots.SKY, alpha=0.4, linewidth=0, label=label)
    ax.plot([0, 1], [0, 1], color=plots.GREY, linewidth=0.8, linestyle=":")
    if np.ptp(prob) == 0:
        ax.vlines(x, low, high, color=plots.SKY, linewidth=6)
    ax.plot(x, rate, color=plots.BLUE, marker="o" * bool(np.ptp(prob) == 0), label="observed")
    if (off := np.abs(rate - x) > half).any():
        ax.plot(x[off], rate[off], ".", color=plots.VERMILION, label="outside the envelope")
    plots.legend(ax)
    return ax
