"""A function of two inputs, as contours over the data."""

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import CenteredNorm
lazy from scipy.spatial import KDTree

from confsets.report import plots
from confsets.toolkit import Array
lazy from confsets_figures.curves import Axis

# Further from every row than this share of the axes, a surface is guesswork and is left blank.
TOO_FAR = 0.1
LEVELS = 10


def draw(
    ax: Axes | None,
    axes: tuple[Axis, Axis],
    grid: Array,
    values: Array,
    rows: Array,
    quantity: str,
    centred: bool,
) -> Axes:
    """Filled contours of the `values` at the (q, 2) `grid`, with the data's `rows` as dots.

    The colours of a `centred` surface diverge from 0.
    """
    ax = plots.canvas(ax, axes[0].label, axes[1].label)
    (x, across), (y, down) = (np.unique(column, return_inverse=True) for column in grid.T)
    heights = np.full((len(y), len(x)), np.nan)
    near = _near(grid, rows, [axis.logged for axis in axes])
    heights[down[near], across[near]] = values[near]
    mesh = axes[0].shown(x), axes[1].shown(y), np.ma.masked_invalid(heights)
    if centred:
        filled = ax.contourf(*mesh, LEVELS, cmap="RdBu_r", norm=CenteredNorm(), alpha=0.8)
    else:
        filled = ax.contourf(*mesh, LEVELS, cmap="viridis", alpha=0.7)
    ax.contour(*mesh, filled.levels, colors="black", linewidths=0.4, linestyles="solid")
    dots = axes[0].shown(rows[:, 0]), axes[1].shown(rows[:, 1])
    ax.scatter(*dots, np.clip(1000 / len(rows), 1, 8), color="black", alpha=0.5, linewidths=0)
    # As an inset, the colour bar leaves the figure one Axes a panel.
    ax.figure.colorbar(
        filled, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=plots.readable(quantity)
    )
    if axes[0].logged:
        plots.log_axis(ax, x[0], x[-1], "x")
    if axes[1].logged:
        plots.log_axis(ax, y[0], y[-1], "y")
    return ax


def _near(grid: Array, rows: Array, logged: list[bool]) -> Array:
    """The points of the grid that have data nearby; all of them, if none has."""
    points = np.vstack([grid, rows])
    points[:, logged] = np.log(points[:, logged])
    points /= np.ptp(points, axis=0)
    near = KDTree(points[len(grid) :]).query(points[: len(grid)])[0] <= TOO_FAR
    return np.asarray(near | (not near.any()))
