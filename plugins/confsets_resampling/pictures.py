"""Pictures of an exact region, in the space of parameters and of curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection
lazy from matplotlib.colors import Normalize
lazy from scipy.special import chdtri

from confsets.errors import OptionError
from confsets.report import plots
from confsets.report.summary import percent, settings
from confsets.toolkit import Array
from confsets_figures.legend import legend_beneath
from confsets_resampling.rank_set import RankSet
from confsets_resampling.specification import Specification
lazy from confsets_figures.curves import circle

MAX_CURVES = 1500


def rank_map(
    rank_set: RankSet, grid: Mapping[str, Array], ranks: Array, inside: Array, ax: Axes | None
) -> Axes:
    varied = [name for name, axis in grid.items() if len(axis) > 1]
    if len(varied) not in (1, 2):
        raise OptionError(f"A rank map needs one or two parameters that vary, not {len(varied)}.")
    orders = [np.argsort(grid[name]) for name in varied]
    axes = [grid[name][order] for name, order in zip(varied, orders, strict=True)]
    ranks, inside = (values.squeeze()[np.ix_(*orders)] for values in (ranks, inside))
    label = f"{percent(rank_set.level)} exact region"
    if len(varied) == 1:
        ax = plots.canvas(ax, varied[0], "rank")
        ax.plot(axes[0], ranks, color=plots.BLUE)
        ax.fill_between(
            axes[0], 0, rank_set.m, inside.tolist(), color=plots.SKY, alpha=0.3, label=label
        )
        return _annotated(ax, grid)
    ax = plots.canvas(ax, *varied)
    mesh = ax.pcolormesh(*axes, ranks.T, rasterized=True, **_rank_colours(rank_set.m))
    ax.figure.colorbar(mesh, ax=ax, label="rank")
    if inside.any() and not inside.all():
        ax.contour(*axes, inside.T, [0.5], colors="black", linewidths=1.2)
        ax.plot([], [], color="black", linewidth=1.2, label=label)
    ax.autoscale(False)
    _wald_slice(rank_set, grid, varied, ax)
    return _annotated(ax, grid)


def _annotated(ax: Axes, grid: Mapping[str, Array]) -> Axes:
    """Name the parameters that the grid holds fixed, and add a legend clear of the map."""
    if held := {name: float(axis[0]) for name, axis in grid.items() if len(axis) == 1}:
        plots.caption(ax, f"at {settings(held)}")
    if handles := ax.get_legend_handles_labels()[0]:
        legend_beneath(ax, handles)
    return ax


def _wald_slice(rank_set: RankSet, grid: Mapping[str, Array], varied: list[str], ax: Axes) -> None:
    """The Wald ellipsoid, cut where the grid holds the other parameters."""
    estimate, names = rank_set.region.estimate, rank_set.names
    if estimate.separation or not estimate.converged or estimate.on_boundary:
        return
    inverse = np.linalg.inv(estimate.covariance_sqrt)
    free = [names.index(name) for name in varied]
    gap = np.array([grid[name][0] for name in names]) - estimate.finite
    gap[free] = 0
    move = np.linalg.lstsq(inverse[:, free], -inverse @ gap, rcond=None)[0]
    gap[free] = move
    room = chdtri(len(names), 1 - rank_set.level) - np.sum((inverse @ gap) ** 2)
    if room > 0:
        half_axes = np.sqrt(room) * np.linalg.inv(np.linalg.qr(inverse[:, free], mode="r")).T
        outline = estimate.finite[free] + move + circle() @ half_axes
        ax.plot(*outline.T, "--", color=plots.VERMILION, linewidth=1.2, label="Wald ellipse")


def candidate_curves(
    model: Specification,
    m: int,
    thetas: Array,
    ranks: Array,
    inside: Array,
    along: str | None,
    ax: Axes | None,
) -> Axes:
    name, span = model.sample.design.numeric(along)
    x = np.linspace(*span, 200)
    X = model.inputs(model.sample.design.along(name, x))
    ranks = np.ma.filled(ranks, 0).ravel()
    shown = np.flatnonzero(ranks)
    # Rejected candidates would otherwise crowd the region's out of the sample drawn.
    groups = [shown[inside.ravel()[shown] == flag] for flag in (False, True)]
    shown = np.concatenate([group[:: 1 + 2 * len(group) // MAX_CURVES] for group in groups])
    shown = shown[np.argsort(-ranks[shown], kind="stable")]
    ax = plots.canvas(ax, name, model.sample.label)
    curves = np.clip(model.family.prob(thetas[shown], X), *model.family.mean_span)
    segments = [np.column_stack([x, curve]) for curve in curves]
    lines = LineCollection(segments, array=ranks[shown], linewidths=0.7, rasterized=True)
    lines.set(**_rank_colours(m))
    lines.set(alpha=np.where(inside.ravel()[shown], 1.0, 0.25))
    ax.add_collection(lines)
    top = 1.0 if model.family.response_distribution.binary else curves.max(initial=0) or 1.0
    ax.set(xlim=span, ylim=(-0.02 * top, 1.02 * top))
    ax.figure.colorbar(lines, ax=ax, label="rank")
    if held := model.sample.design.held(name):
        plots.caption(ax, f"at {settings(held)}")
    return ax


def _rank_colours(m: int) -> dict[str, Any]:
    """Darker is a lower rank, as in the thesis."""
    return {"cmap": "viridis", "norm": Normalize(1, m)}
