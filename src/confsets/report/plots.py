"""What all figures share. The colours are Okabe and Ito's, which suit colour-blind readers."""

import re
import textwrap
from typing import Literal

import numpy as np
lazy from matplotlib import pyplot, ticker
lazy from matplotlib.axes import Axes

from confsets.errors import OptionError

BLUE, SKY, VERMILION, GREY = "#0072B2", "#56B4E9", "#D55E00", "#666666"
# In inches: a journal's text width, which is also about that of a notebook's cell.
WIDTH, HEIGHT = 6.4, 4.2
# Of the small type in which a figure names the values that it holds fixed.
CHARACTERS_AN_INCH = 15


def plain(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def readable(name: object) -> str:
    """A formula's name as a reader would write it: "C(g)[T.b]" as "g = b", "np.log" as "log"."""
    text = re.sub(r"\bC\((\w+)(, [^\[]*)?\)", r"\1", str(name))
    text = re.sub(r"\[T\.(.*?)\](?=:|$| \|)", r" = \1", text)
    return plain(re.sub(r"\bnp\.(?=\w+\()", "", text))


def canvas(ax: Axes | None, xlabel: object, ylabel: object, *, height: float = HEIGHT) -> Axes:
    """The user's axes, or new ones, with their labels."""
    if ax is None:
        ax = pyplot.subplots(figsize=(WIDTH, height), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise OptionError(
            f"ax must be a matplotlib Axes; got {ax!r}. Name a column by keyword, as along=."
        )
    ax.set(xlabel=readable(xlabel), ylabel=readable(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def caption(ax: Axes, text: str) -> None:
    """A small title, wrapped to the width of its own panel."""
    width = max(int(CHARACTERS_AN_INCH * ax.bbox.width / ax.figure.dpi), 1)
    ax.set_title(plain(textwrap.fill(text, width)), fontsize="small")


def log_axis(ax: Axes, low: float, high: float, axis: Literal["x", "y"] = "x") -> None:
    """A logarithmic axis over that range, whose ticks are plain numbers."""
    ax.set(**{f"{axis}scale": "log"})
    ticks = ax.xaxis if axis == "x" else ax.yaxis
    decades = np.log10(high) - np.log10(low)
    if decades < 0.7:
        ticks.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        multiples = (1, 2, 5) if decades < 2 else (1,)
        ticks.set_major_locator(ticker.LogLocator(subs=multiples, numticks=8))
    ticks.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    ticks.set_minor_locator(ticker.NullLocator())
