"""The forest plot: an interval a row, with its numbers beside it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from confsets.report import plots
from confsets.report.summary import percent
from confsets.toolkit import Array

# In inches: a row, and the axis with its labels.
ROW_HEIGHT, FRAME_HEIGHT = 0.3, 1.1
# More rows than this would not fit a page; they are sorted, and drawn without names or numbers.
MAX_NAMED_ROWS = 30
LONG_NAME = 32
# As shares of the range of the finite values.
MARGIN, OPEN_MARGIN = 0.08, 0.4
# A logarithmic axis overflows not far beyond this.
LARGEST_RATIO = 1e100


@dataclass(frozen=True)
class Estimand:
    """What a set's values are, and what its `rows` are.

    `null` is the value that means no effect, if there is one. Ratios get a logarithmic axis.
    """

    name: str = "estimate"
    rows: str = "parameter"
    null: float | None = None
    ratio: bool = False

    @classmethod
    def of_effect(cls, kind: str, response: str) -> Estimand:
        """An average "difference" or "ratio" of means."""
        ratio = kind == "ratio"
        name = f"ratio of average {response}" if ratio else f"difference in average {response}"
        return cls(name, "effect", 1.0 if ratio else 0.0, ratio)


def forest(
    ax: Axes | None,
    table: pd.DataFrame,
    estimand: Estimand,
    level: float,
    color: Any,
    numbers: bool,
) -> Axes:
    """Draw a table of estimates and their two bounds. An arrow marks an open side."""
    named = len(table) <= MAX_NAMED_ROWS
    if not named:
        table = table.sort_values(table.columns[0])
    names = [_wrapped(plots.readable(name)) for name in table.index]
    lines = max(name.count("\n") + 2 for name in names) / 2
    height = FRAME_HEIGHT + ROW_HEIGHT * lines * len(table) if named else plots.HEIGHT
    ax = plots.canvas(ax, estimand.name, estimand.rows, height=height)
    values, rows, color = table.to_numpy(float), np.arange(len(table)), color or plots.BLUE
    low, high = _limits(values, estimand)
    if estimand.ratio:
        plots.log_axis(ax, low, high)
    else:
        ax.locator_params(axis="x", nbins=5 if numbers else 3)
    if estimand.null is not None:
        ax.axvline(estimand.null, color=plots.GREY, linewidth=0.8, linestyle=":")
    estimate, lower, upper = values.T
    ends = lower.clip(low, high), upper.clip(low, high)
    ax.hlines(rows, *ends, color=color, linewidth=1.5 if named else 0.5)
    for end, opened, arrow in [(low, lower < low, "<"), (high, upper > high, ">")]:
        if opened.any():
            ax.plot(np.full(opened.sum(), end), rows[opened], arrow, color=color, clip_on=False)
    finite = (low <= estimate) & (estimate <= high)
    ax.plot(estimate[finite], rows[finite], "s", color=color, markersize=5 if named else 2)
    ax.set(xlim=(low, high), ylim=(len(rows) - 0.5, -0.5))
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0, pad=8)
    if named:
        ax.set_yticks(rows, names)
    else:
        ax.set(yticks=[], ylabel=plots.plain(f"{estimand.rows}, in order of the estimate"))
    if named and numbers:
        _write_numbers(
            ax, values, f"estimate ({percent(level)} CI)", 0 if estimand.ratio else -np.inf
        )
    else:
        ax.set_xlabel(f"{ax.get_xlabel()} ({percent(level)} CI)")
    return ax


def _wrapped(name: str) -> str:
    """A long name, broken before its subgroup or at its interaction."""
    return name.replace(" | ", "\n| ").replace(":", ":\n") if len(name) > LONG_NAME else name


def _limits(values: Array, estimand: Estimand) -> tuple[float, float]:
    """The finite values and the null, with a margin that is wider where a side is open."""
    shown = np.append(values, np.nan if estimand.null is None else estimand.null)
    with np.errstate(divide="ignore", over="ignore"):
        shown = np.log(shown) if estimand.ratio else shown
        margins = np.where([-np.inf in shown, np.inf in shown], OPEN_MARGIN, MARGIN)
        shown = shown[np.isfinite(shown)] if np.isfinite(shown).any() else np.zeros(1)
        margins *= np.ptp(shown) or abs(shown[0]) or 1.0
        ends = np.array([shown.min() - margins[0], shown.max() + margins[1]])
        low, high = np.exp(ends).clip(1 / LARGEST_RATIO, LARGEST_RATIO) if estimand.ratio else ends
    return float(low), float(high)


def _number(value: float) -> str:
    """Three significant digits, with a true minus sign."""
    if np.isinf(value) or value == 0:
        text = f"{value + 0.0:g}".replace("inf", "∞")
    else:
        text = f"{value:,.0f}" if 99.95 <= abs(value) < 1e7 else f"{value:#.3g}"
    return text.replace("-", "−")


def _write_numbers(ax: Axes, values: Array, heading: str, lowest: float) -> None:
    """A column of numbers right of the axes. The y label becomes the heading of the names."""
    place: dict[str, Any] = {"xytext": (10, 0), "textcoords": "offset points"}
    texts = [ax.annotate(heading, (1, 1), xycoords="axes fraction", weight="bold", **place)]
    for row, numbers in enumerate(values):
        text = "{} ({}, {})".format(*map(_number, numbers))
        if (numbers[1], numbers[2]) == (lowest, np.inf):
            text = "not estimable"  # even the estimate's sign is arbitrary
        texts.append(
            ax.annotate(text, (1, row), xycoords=ax.get_yaxis_transform(), va="center", **place)
        )
    ax.set_ylabel(ax.get_ylabel(), rotation=0, ha="right", va="baseline", weight="bold")
    ax.yaxis.set_label_coords(-0.01, 1)
    if (figure := ax.get_figure(root=True)) and figure.get_layout_engine() is None:
        # Nothing else will make room for the numbers.
        needed = max(text.get_window_extent().x1 for text in texts) - ax.bbox.x1
        ax.set_position(ax.get_position().shrunk(max(1 - needed / ax.bbox.width, 0.3), 1))
        ax.set_in_layout(True)
