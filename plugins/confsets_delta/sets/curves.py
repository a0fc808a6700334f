"""The set of a curve along one input, or of a surface over two."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from confsets.core.design import two_valued
from confsets.data import dates
from confsets.data.model import Model
from confsets.errors import OptionError
from confsets.report import plots
from confsets.report.forest import Estimand
from confsets.report.results import Origin
from confsets.report.summary import setting, settings
from confsets.toolkit import Array
from confsets_delta.sets.ellipsoid import Ellipsoid
from confsets_delta.sets.prediction import KernelPrediction
from confsets_delta.sets.wald import WaldSet
from confsets_figures import data
lazy from confsets_figures import curves, surfaces


@dataclass(frozen=True)
class Scene:
    """What a curve's figure shows besides the curve.

    Attributes
    ----------
    quantity : str
        The label of the curve's values.
    held : dict
        The other columns' values, as the caption gives them.
    remark : str
        The rest of the caption.
    null : float or None
        The value that means no effect.
    period : float or None
        That of a periodic curve, onto whose first cycle the data are folded.
    rows : callable, optional
        Gives the sample's rows that the curve stands for; by default all.
    observed : callable, optional
        Gives the marks for the data; by default they are a rug.
    residuals : callable, optional
        Gives the partial residuals from some of the sample's rows, and the curve at those.
    """

    model: Model
    quantity: str
    held: Mapping[str, Any] = field(default_factory=dict)
    remark: str = ""
    null: float | None = None
    period: float | None = None
    rows: Callable[[], Array] | None = None
    observed: Callable[[], data.Marks] | None = None
    residuals: Callable[[Array, Array], Array] | None = None

    def shown_rows(self) -> Array:
        return data.thinned(self.rows() if self.rows else np.ones(len(self.model.sample.y), bool))

    def marks(self, trace: curves.Trace, residuals: bool) -> data.Marks:
        along = trace.axis.name
        if self.observed and not residuals:
            return self.observed()
        rows = self.shown_rows()
        x = data.numbers(self.model, along)[rows]
        if self.period and (span := self.model.sample.design.variables[along].span):
            x = span[0] + (x - span[0]) % self.period
        if not residuals:
            return data.Marks(rug=x)
        if self.residuals is None:
            raise OptionError(
                "This curve has no partial residuals. Those of res.term and of a mean's res.curve "
                "do, but for a varying coefficient."
            )
        y = self.residuals(rows, np.interp(x, trace.x, trace.estimate))
        return data.Marks(x=x, y=y, name="partial residual")


class Curve(Ellipsoid):
    """An `Ellipsoid` whose values trace a curve along one input, or a surface over two.

    Attributes
    ----------
    grid : pandas.Index
        The input's values; for several inputs, a MultiIndex.
    held : dict
        The values at which the other columns are held.

    Examples
    --------
    >>> import confsets as cs
    >>> from statsmodels.datasets import engel
    >>> res = cs.KernelModel.from_formula("foodexp ~ income", engel.load_pandas().data).fit()
    >>> res.curve(grid=[500, 1000]).summary_frame()["mean"].round(-1).tolist()
    [350.0, 650.0]
    """

    def __init__(
        self, wald_set: WaldSet, title: str, origin: Origin, grid: pd.Index, scene: Scene
    ) -> None:
        self.held, self._scene = dict(scene.held), scene
        if self.held:
            origin = replace(origin, facts=[*origin.facts, ("Held at", settings(self.held))])
        estimand = Estimand(scene.quantity, ", ".join(map(str, grid.names)), scene.null)
        super().__init__(wald_set, title, origin, estimand=estimand)
        self.grid, self._prediction = grid, KernelPrediction(wald_set, grid)
        self._design = scene.model.sample.design

    def summary_frame(self, alpha: float | None = None, simultaneous: bool = False) -> pd.DataFrame:
        """The curve, its error and its interval at each point of the grid."""
        return self._prediction.summary_frame(alpha, simultaneous)

    @property
    def has_residuals(self) -> bool:
        """Whether `plot` can add partial residuals."""
        return self._scene.residuals is not None

    def plotted(self) -> pd.DataFrame:
        """The rows of the forest plot, named by the grid."""
        names = [
            ", ".join(map(setting, row)) for row in self.grid.to_frame().itertuples(index=False)
        ]
        return super().plotted().set_axis(names)

    def plot_intervals(
        self, ax: Axes | None = None, *, color: Any = None, numbers: bool = True
    ) -> Axes:
        """A forest plot, with a row for each point of the grid."""
        return self._captioned(super().plot_intervals(ax, color=color, numbers=numbers))

    def plot(
        self,
        ax: Axes | None = None,
        *,
        label: str | None = None,
        color: Any = None,
        band: str | None = None,
        residuals: bool = False,
        legend: bool = True,
    ) -> Axes:
        """The curve in its bands, over the data or a rug.

        A surface is drawn as contours, and a factor's levels as a forest plot.

        Parameters
        ----------
        ax : Axes, optional
            Curves that are drawn on one Axes get a colour and a legend entry each.
        label, color : optional
            The curve's name in the legend, and its matplotlib colour.
        band : "pointwise", "simultaneous" or "both", optional
            By default both for a lone curve, and pointwise for several.
        residuals : bool
            Whether to add the partial residuals: the curve plus each row's working residual.
        legend : bool
            Whether to add a legend, or a forest plot's numbers.
        """
        names = [str(name) for name in self.grid.names]
        numeric = [name for name in names if not self._design.variables[name].levels]
        draw = partial(curves.draw, color=color, with_legend=legend)
        if len(names) == len(numeric) == 1 and self._is_line(names[0]):
            trace = self._trace(names[0], np.ones(len(self.grid), dtype=bool), self.held)
            return draw(ax, trace, self._scene.marks(trace, residuals), label, band=band)
        if len(names) == len(numeric) == 2:
            return self._contours(ax, names)
        if len(names) != 2 or not numeric:
            return self.plot_intervals(ax, color=color, numbers=legend)
        (along,), (factor,) = numeric, set(names) - set(numeric)
        levels = self.grid.get_level_values(factor)
        for level in levels.unique():
            trace = self._trace(along, np.asarray(levels == level), self.held | {factor: level})
            rug = data.rug(self._scene.model, along, {factor: level})
            name = curves.label_of_level(label, factor, level)
            ax = draw(ax, trace, rug, name, band=band or "pointwise")
        assert ax is not None
        return ax

    def _is_line(self, name: str) -> bool:
        """Whether the grid has a line between its points, as an indicator's two values do not."""
        if len(self.grid) == 2:
            return not two_valued(data.numbers(self._scene.model, name))
        return len(self.grid) > 2

    def _axis(self, name: str) -> curves.Axis:
        calendar = self._design.variables[name].calendar
        return curves.Axis(name, data.is_logged(self._design, name), calendar)

    def _numbers(self, name: str) -> Array:
        """The grid's values of a numeric input; dates as days."""
        values = pd.Series(self.grid.get_level_values(name))
        calendar = self._design.variables[name].calendar
        return np.asarray(dates.days(values, calendar) if calendar else values, dtype=float)

    def _trace(self, along: str, points: Array, held: Mapping[str, Any]) -> curves.Trace:
        x, scene = self._numbers(along), self._scene
        order = np.flatnonzero(points)[np.argsort(x[points], kind="stable")]

        def bounds(simultaneous: bool) -> Array:
            return np.asarray(self._prediction.bounds(None, simultaneous)[order])

        estimate = self._prediction.predicted_mean[order]
        return curves.Trace(
            self._axis(along),
            scene.quantity,
            x[order],
            estimate,
            bounds,
            self.level,
            held,
            scene.remark,
            scene.null,
        )

    def _contours(self, ax: Axes | None, names: list[str]) -> Axes:
        scene, axes = self._scene, (self._axis(names[0]), self._axis(names[1]))
        grid = np.column_stack([self._numbers(name) for name in names])
        sides = [len(np.unique(column)) for column in grid.T]
        if min(sides) < 2 or np.prod(sides) > 2 * len(grid):  # scattered points, not a mesh
            return self.plot_intervals(ax)
        rows = np.column_stack([data.numbers(scene.model, name) for name in names])
        values, centred = self._prediction.predicted_mean, scene.null is not None
        ax = surfaces.draw(
            ax, axes, grid, values, rows[scene.shown_rows()], scene.quantity, centred
        )
        return self._captioned(ax)

    def _captioned(self, ax: Axes) -> Axes:
        if text := curves.describe(self.held, self._scene.remark):
            plots.caption(ax, text)
        return ax


class Curves(dict[Any, Curve]):
    """The `Curve` of each level of the column `by`, from `KernelResults.curve`."""

    def __init__(self, by: str, by_level: Mapping[Any, Curve]) -> None:
        super().__init__(by_level)
        self.by = by

    def summary_frame(self, alpha: float | None = None, simultaneous: bool = False) -> pd.DataFrame:
        """The curves' tables, one beneath another. A simultaneous band holds for its own curve."""
        frames = {level: curve.summary_frame(alpha, simultaneous) for level, curve in self.items()}
        table: pd.DataFrame = pd.concat(frames, names=[self.by])
        return table

    def plot(
        self,
        ax: Axes | None = None,
        *,
        label: str | None = None,
        color: Any = None,
        band: str | None = None,
        residuals: bool = False,
        legend: bool = True,
    ) -> Axes:
        """All the curves in one panel, with the options of `Curve.plot`.

        `color` may be a dict by level. A `label` goes before each level's name.
        """
        for position, (level, curve) in enumerate(self.items(), start=1):
            ax = curve.plot(
                ax,
                label=curves.label_of_level(label, self.by, level),
                color=curves.colour_of_level(color, level),
                band=band or "pointwise",
                residuals=residuals,
                legend=legend and position == len(self),
            )
        assert ax is not None
        return ax
