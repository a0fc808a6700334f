"""The pictures' shared parts. Colours are Okabe and Ito's, which suit colour-blind readers."""

import numpy as np
lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes

from confsets.core.sample import Sample
from confsets.data.parameters import FloatSeries
from confsets.errors import OptionError
from confsets.report.summary import percent
from confsets.toolkit import Array

BLUE, SKY, VERMILION, GREY = "#0072B2", "#56B4E9", "#D55E00", "#666666"
MOST_POINTS = 3000


def plain(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def canvas(ax: Axes | None, xlabel: object, ylabel: object) -> Axes:
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise OptionError(
            f"ax must be a matplotlib Axes; got {ax!r}. For one column, draw its curve."
        )
    ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes) -> None:
    ax.legend(fontsize="small", framealpha=0.85, edgecolor="none")


def forest(ax: Axes | None, estimate: FloatSeries, bounds: Array, label: str) -> Axes:
    """A line for each interval, with an arrow where a side is open."""
    ax = canvas(ax, label, "parameter")
    finite = np.array([*estimate, *bounds.ravel()])
    finite = finite[np.isfinite(finite)]
    # Zero is the reference for effects, but would only squeeze a set of levels far from it.
    if len(finite) < 2 or np.abs(finite).min() < 2 * np.ptp(finite):
        ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
        finite = np.append(finite, 0)
    margin = 0.1 * (np.ptp(finite) or 1.0)
    ends = finite.min() - margin, finite.max() + margin
    rows = np.arange(len(estimate))
    ax.hlines(rows, *np.clip(bounds, *ends).T, color=BLUE, linewidth=2)
    for side, arrow in enumerate("<>"):
        opened = rows[np.isinf(bounds[:, side])]
        ax.plot(np.full(len(opened), ends[side]), opened, arrow, color=BLUE)
    ax.plot(estimate.to_numpy(), rows, "o", color=VERMILION)
    ax.set_yticks(rows, [plain(name) for name in estimate.index])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    return ax


def bands(
    ax: Axes, x: Array, mean: Array, pointwise: Array, simultaneous: Array, level: float
) -> Axes:
    """A curve inside its two bands."""
    for bounds, opacity, kind in [
        (simultaneous, 0.25, "simultaneous"),
        (pointwise, 0.6, "pointwise"),
    ]:
        label = f"{percent(level)} {kind}"
        ax.fill_between(x, *bounds.T, color=SKY, alpha=opacity, linewidth=0, label=label)
    ax.plot(x, mean, color=BLUE, label="estimate")
    legend(ax)
    return ax


def observations(ax: Axes, sample: Sample, column: str) -> None:
    """The data, thinned if many, if `column` is the only input and enters as it is.

    With an offset they are on another scale than the curve, and are left out.
    """
    if sample.design.names != [column] or sample.offset is not None:
        return
    x, y = sample.X[:, 0], sample.y
    if sample.response.counted and sample.rows is not None and sample.weights is not None:
        _, first, row = np.unique(sample.rows, return_index=True, return_inverse=True)
        x, y = x[first], np.bincount(row, sample.weights * y) / np.bincount(row, sample.weights)
    shown = np.random.default_rng(0).permutation(len(y))[:MOST_POINTS]
    ax.plot(x[shown], y[shown], ".", color=GREY, markersize=3 if len(y) > 30 else 7, alpha=0.6)


def circle() -> Array:
    angles = np.linspace(0, 2 * np.pi, 200)
    return np.column_stack([np.cos(angles), np.sin(angles)])
