"""A legend that covers no data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import PathCollection
lazy from matplotlib.transforms import Bbox, ScaledTranslation

from confsets.report.plots import CHARACTERS_AN_INCH
from confsets.toolkit import Array

CORNERS: tuple[Any, ...] = ("upper left", "upper right", "lower right", "lower left")
STYLE: dict[str, Any] = {"fontsize": "small", "frameon": False}
# In font sizes: the gap to the frame, which clears a rug.
INSET = 1.0
# The box is taken to be this much larger, since the figure's layout may yet shrink the axes.
ALLOWANCE = 1.15
# The y axis grows by at most this share to free a corner. Past that, the legend goes beneath.
MAX_GROWTH = 0.25
# In inches: the room that the x axis' ticks and label take, and that an entry's key does.
AXIS_DEPTH, KEY_WIDTH = 0.5, 0.55
# A line is checked at this many points between two vertices.
SUBDIVISIONS = 8


def legend(ax: Axes, handles: Sequence[Any] | None = None) -> None:
    """Put the legend in the emptiest corner, and lengthen the y axis until that is free."""
    handles = list(ax.get_legend_handles_labels()[0] if handles is None else handles)
    if not handles:
        return
    if earlier := ax.get_legend():
        earlier.remove()
    ax.autoscale_view()
    figure = ax.get_figure(root=True)
    if figure and len(figure.axes) == 1 and (engine := figure.get_layout_engine()):
        engine.execute(figure)  # which gives the axes their size; with many, it would be slow
    points = _inked(ax)
    growths = {}
    for corner in CORNERS:
        box = ax.legend(handles=handles, loc=corner, borderaxespad=INSET, **STYLE)
        extent = box.get_window_extent().transformed(ax.transAxes.inverted())
        growths[corner] = _growth(points, extent, corner)
    corner = min(growths, key=lambda name: growths[name])
    growth = growths[corner]
    if growth > (MAX_GROWTH if ax.get_autoscaley_on() else 0):
        legend_beneath(ax, handles)
        return
    ax.legend(handles=handles, loc=corner, borderaxespad=INSET, **STYLE)
    if growth > 0:
        edge = (0.5, 1 + growth if corner.startswith("upper") else -growth)
        ax.update_datalim([(ax.transAxes - ax.transData).transform(edge)], updatex=False)
        ax.autoscale_view()


def legend_beneath(ax: Axes, handles: Sequence[Any]) -> None:
    """Put the legend under the x axis."""
    below = ScaledTranslation(0, -AXIS_DEPTH, ax.figure.dpi_scale_trans)
    ax.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + below,
        ncols=columns_within(ax.bbox.width / ax.figure.dpi, handles),
        **STYLE,
    )


def columns_within(inches: float, handles: Sequence[Any]) -> int:
    """How many columns of these entries fit that width."""
    longest = max(len(handle.get_label()) for handle in handles)
    return max(int(inches / (KEY_WIDTH + longest / CHARACTERS_AN_INCH)), 1)


def _growth(points: Array, box: Bbox, corner: str) -> float:
    """The share by which the y axis must lengthen for the box to clear the points."""
    upper, left = corner.startswith("upper"), corner.endswith("left")
    width = ALLOWANCE * (box.x1 if left else 1 - box.x0)
    depth = ALLOWANCE * (1 - box.y0 if upper else box.y1)
    if depth >= 1 or width > ALLOWANCE:
        return np.inf
    x, y = points.T
    beside = (x if left else 1 - x) < width
    reach = np.max((y if upper else 1 - y)[beside], initial=0)
    return max(float(reach / (1 - depth) - 1), 0.0)


def _inked(ax: Axes) -> Array:
    """Points on all that is drawn in data coordinates, as fractions of the axes."""
    found = [np.empty((0, 2))]
    for line in ax.lines:
        if line.get_transform() is ax.transData:
            vertices = np.asarray(line.get_xydata())
            found.append(vertices if line.get_linestyle() == "None" else _subdivided(vertices))
    for collection in ax.collections:
        if isinstance(collection, PathCollection):
            found.append(np.asarray(collection.get_offsets()))
        elif collection.get_transform() is ax.transData:
            found += [_subdivided(np.asarray(path.vertices)) for path in collection.get_paths()]
    for patch in ax.patches:
        found.append(_subdivided(patch.get_patch_transform().transform(patch.get_path().vertices)))
    points = np.vstack(found)
    points = points[np.isfinite(points).all(axis=1)]
    return np.asarray((ax.transData - ax.transAxes).transform(points))


def _subdivided(vertices: Array) -> Array:
    shares = np.linspace(0, 1, SUBDIVISIONS)[:, None, None]
    return np.reshape((1 - shares) * vertices[:-1] + shares * vertices[1:], (-1, 2))
