"""The set of a curve along one input, or of a term over two."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from confsets.report import plots
from confsets.report.results import Origin
from confsets.report.summary import settings
from confsets_delta.sets.ellipsoid import Ellipsoid
from confsets_delta.sets.prediction import KernelPrediction
from confsets_delta.sets.wald import WaldSet


class Curve(Ellipsoid):
    """An `Ellipsoid` whose values trace a curve along one input.

    Attributes
    ----------
    grid : pandas.Index
        The input's values; for a term of several inputs, a MultiIndex.
    held : dict
        The values at which the other columns are held.

    Examples
    --------
    >>> kernel_fit.partial_dependence("x", grid=[1.0, 2.0, 3.0]).summary_frame().shape
    (3, 4)
    """

    def __init__(
        self,
        wald_set: WaldSet,
        title: str,
        origin: Origin,
        grid: pd.Index,
        held: Mapping[str, Any] | None = None,
    ) -> None:
        self.held = dict(held or {})
        self._caption = settings(self.held)
        if self.held:
            origin = replace(origin, facts=[*origin.facts, ("Held at", self._caption)])
        super().__init__(wald_set, title, origin)
        self.grid, self._prediction = grid, KernelPrediction(wald_set, grid)

    def summary_frame(self, alpha: float | None = None, simultaneous: bool = False) -> pd.DataFrame:
        """The curve, its error and its interval at each point of the grid."""
        return self._prediction.summary_frame(alpha, simultaneous)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The curve with its pointwise and simultaneous bands; for two inputs, its contours."""
        if self.grid.nlevels == 2 and all(
            map(pd.api.types.is_float_dtype, self.grid.to_frame().dtypes)
        ):
            return self._contours(ax)
        if self.grid.dtype.kind in "fMm":
            ax = plots.canvas(ax, self.grid.name, self.title)
            pointwise, band = (self._prediction.bounds(None, joint) for joint in (False, True))
            x = self.grid.to_numpy()
            x = x / np.timedelta64(1, "D") if x.dtype.kind == "m" else x
            plots.bands(ax, x, self.params.to_numpy(), pointwise, band, self.level)
        else:
            ax = self.plot_intervals(ax)
        if self.held:
            ax.set_title(plots.plain(f"at {self._caption}"), fontsize="small", wrap=True)
        return ax

    def _contours(self, ax: Axes | None) -> Axes:
        ax = plots.canvas(ax, *self.grid.names)
        table = pd.Series(self.params.to_numpy(), self.grid).unstack().T
        ax.clabel(
            ax.contour(table.columns, table.index, table, colors=plots.BLUE), fontsize="small"
        )
        ax.set_title(plots.plain(self.title), fontsize="small")
        return ax
