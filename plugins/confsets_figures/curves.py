"""Curves in their bands. Those that share a panel get a colour and a legend entry each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from confsets.core.design import Calendar
from confsets.errors import choice
from confsets.report import plots
from confsets.report.summary import percent, settings
from confsets.toolkit import Array
from confsets_figures.data import Marks
from confsets_figures.legend import STYLE, columns_within, legend

# Okabe and Ito's, less the yellow that is faint on paper. Dashes tell the curves apart in grey.
COLOURS = (plots.BLUE, plots.VERMILION, "#009E73", "#CC79A7", "#E69F00", plots.SKY, "#000000")
DASHES: tuple[Any, ...] = ("-", "--", "-.", ":")
BANDS = {
    "both": ("simultaneous", "pointwise"),
    "pointwise": ("pointwise",),
    "simultaneous": ("simultaneous",),
}
OPACITY = {"simultaneous": 0.13, "pointwise": 0.22}
# The length of a rug's ticks, as a share of the axes' height.
RUG_LENGTH = 0.02
# The y axis follows a simultaneous band this share of the way beyond the pointwise ones' range.
MAX_OVERHANG = 0.2


@dataclass(frozen=True)
class Axis:
    """The input along which a curve runs. Its values are numbers, or days with a `calendar`."""

    name: str
    logged: bool = False
    calendar: Calendar | None = None

    @property
    def label(self) -> str:
        return f"{self.name}, days" if self.calendar and not self.calendar.dates else self.name

    def shown(self, x: Array) -> Any:
        """The values as matplotlib should get them."""
        if self.calendar and self.calendar.dates:
            return self.calendar.shown(x).tz_localize(None).to_numpy()
        return x


@dataclass(frozen=True)
class Trace:
    """A curve to draw.

    Attributes
    ----------
    bounds : callable
        Given whether they are simultaneous, the (q, 2) bounds. It is called only if they are drawn.
    held : dict
        The other columns' values.
    remark : str
        What else the caption says, such as the exposure.
    null : float or None
        The value that means no effect, at which a line is drawn.
    """

    axis: Axis
    quantity: str
    x: Array
    estimate: Array
    bounds: Callable[[bool], Array]
    level: float
    held: Mapping[str, Any] = field(default_factory=dict)
    remark: str = ""
    null: float | None = None


class CurveLine(Line2D):
    """The line of a trace, which remembers what later curves in its panel need to know."""

    held: Mapping[str, Any]
    given_label: str | None
    keys: dict[str, Artist]
    # A band that was not asked for, and that a second curve would make hard to read.
    spare_band: Artist | None = None
    caption = ""


def draw(
    ax: Axes | None,
    trace: Trace,
    marks: Marks,
    label: object,
    color: Any,
    band: str | None,
    with_legend: bool = True,
) -> Axes:
    """Add a curve to a panel, and renew the panel's caption and legend."""
    kinds = BANDS[choice("band", band or "both", BANDS)]
    ax = plots.canvas(ax, trace.axis.label, trace.quantity)
    earlier = [line for line in ax.lines if isinstance(line, CurveLine)]
    if earlier and band is None:
        kinds = BANDS["pointwise"]
    _drop_spare_bands(earlier)
    color = _colour(len(earlier)) if color is None else color
    x = trace.axis.shown(trace.x)
    ax.xaxis.update_units(x)
    line = CurveLine(x, trace.estimate, color=color, linestyle=DASHES[len(earlier) % len(DASHES)])
    line.held, line.keys = trace.held, {}
    line.given_label = None if label is None else str(label)
    for kind in kinds:
        name = f"{percent(trace.level)} {kind}"
        fill = _fill(ax, trace, kind, color)
        fill.set_gid(name)
        # The pointwise band lies on the other, so its key is as dark as the two together.
        darkness = sum(OPACITY[k] for k in kinds[: kinds.index(kind) + 1])
        line.keys[name] = Patch(color=color, alpha=darkness, linewidth=0, label=name)
        if band is None and kind == "simultaneous":
            line.spare_band = fill
    ax.add_line(line)
    line.keys |= _draw_marks(ax, trace.axis, marks.within(trace.x.min(), trace.x.max()), color)
    if not earlier:
        _set_axes(ax, trace)
    _name_curves(ax, [*earlier, line], trace.remark)
    if with_legend:
        legend(ax, _handles(ax))
    return ax


def share_legend(figure: Figure) -> None:
    """One legend beneath all the panels of a figure, if any holds a curve."""
    handles = [*{h.get_label(): h for ax in figure.axes for h in _handles(ax)}.values()]
    if handles:
        columns = columns_within(figure.get_figwidth(), handles)
        figure.legend(handles=handles, loc="outside lower center", ncols=columns, **STYLE)


def _colour(position: int) -> Any:
    if position < len(COLOURS):
        return COLOURS[position]
    return colormaps["tab20b"](3 * position % 20)


def _fill(ax: Axes, trace: Trace, kind: str, color: Any) -> Artist:
    bounds, limits = trace.bounds(kind == "simultaneous"), ax.dataLim.frozen()
    x = trace.axis.shown(trace.x)
    fill = ax.fill_between(x, *bounds.T, color=color, alpha=OPACITY[kind], linewidth=0)
    if kind == "simultaneous" and np.isfinite(pointwise := trace.bounds(False)).all():
        # Beside a lone last row the band can be vast, and would flatten everything else.
        room = MAX_OVERHANG * np.ptp(pointwise)
        kept = bounds.clip(pointwise.min() - room, pointwise.max() + room).ravel()
        ax.dataLim.intervaly = limits.intervaly
        ax.update_datalim(np.column_stack([kept, kept]), updatex=False)
    return fill


def _drop_spare_bands(lines: list[CurveLine]) -> None:
    for line in lines:
        if line.spare_band is not None:
            del line.keys[str(line.spare_band.get_gid())]
            line.spare_band.remove()
            line.spare_band = None


def _set_axes(ax: Axes, trace: Trace) -> None:
    if trace.axis.logged and trace.x.min() > 0:
        plots.log_axis(ax, trace.x.min(), trace.x.max())
    if trace.axis.calendar and trace.axis.calendar.dates:
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    if trace.null is not None:
        ax.axhline(trace.null, color=plots.GREY, linewidth=0.8, linestyle=":", zorder=1)


def _draw_marks(ax: Axes, axis: Axis, marks: Marks, color: Any) -> dict[str, Artist]:
    """Draw the data, and return the legend's key to them."""
    for inputs, start in [(marks.rug, 0), (marks.top_rug, 1 - RUG_LENGTH)]:
        if inputs is not None:
            ticks = ax.convert_xunits(axis.shown(np.unique(inputs)))
            style: dict[str, Any] = {"color": color, "alpha": 0.5, "linewidth": 0.6, "gid": "rug"}
            ax.vlines(ticks, start, start + RUG_LENGTH, transform=ax.get_xaxis_transform(), **style)
    if marks.x is None or marks.y is None or not len(marks.x):
        return {}
    if marks.trials is None:
        areas, opacity = np.clip(1500 / len(marks.x), 3, 20), 0.8 if len(marks.x) < 50 else 0.45
    else:
        areas, opacity = 6 + 30 * marks.trials / marks.trials.max(), 0.9
    x = axis.shown(marks.x)
    ax.scatter(x, marks.y, areas, color=color, alpha=opacity, linewidths=0, gid=marks.name)
    key = Line2D([], [], color=color, marker="o", markersize=4, linestyle="", label=marks.name)
    return {marks.name: key}


def _name_curves(ax: Axes, lines: list[CurveLine], remark: str) -> None:
    """Held values that all the curves share go in the caption, and the others in the legend."""
    shared = {
        name: value
        for name, value in lines[0].held.items()
        if all(name in line.held and line.held[name] == value for line in lines)
    }
    for position, line in enumerate(lines, start=1):
        own = settings({name: value for name, value in line.held.items() if name not in shared})
        unnamed = "estimate" if len(lines) == 1 else f"curve {position}"
        line.set_label(plots.plain(line.given_label or own or unnamed))
    if ax.get_title() in ("", *(line.caption for line in lines)):  # not the user's own title
        plots.caption(ax, describe(shared, remark))
        lines[-1].caption = ax.get_title()


def _handles(ax: Axes) -> list[Artist]:
    """The legend's entries: each curve, each kind of band or point once, and the user's own."""
    lines = [line for line in ax.lines if isinstance(line, CurveLine)]
    keys = {name: key for line in lines for name, key in line.keys.items()}
    if len(lines) > 1:
        for key in keys.values():
            key.set(color=plots.GREY)
    others = [h for h in ax.get_legend_handles_labels()[0] if not isinstance(h, CurveLine)]
    return [*lines, *keys.values(), *others]


def describe(held: Mapping[str, Any], remark: str) -> str:
    """Such as "at sex = F, age = 40; per unit of exposure"."""
    parts = [f"at {settings(held)}" if held else "", remark]
    return "; ".join(part for part in parts if part)


def label_of_level(label: object, by: str, level: Any) -> str:
    """Such as "sex = F", after the label that all the levels share, if there is one."""
    name = settings({by: level})
    return name if label is None else f"{label}, {name}"


def colour_of_level(color: Any, level: Any) -> Any:
    """The user's colour, which may be a dict by level; None leaves the choice to `draw`."""
    return color.get(level) if isinstance(color, Mapping) else color


def circle() -> Array:
    """Points around the unit circle, for drawing ellipses."""
    angles = np.linspace(0, 2 * np.pi, 200)
    return np.column_stack([np.cos(angles), np.sin(angles)])
