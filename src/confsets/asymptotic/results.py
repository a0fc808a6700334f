"""The results of a kernel fit."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from confsets import defaults, registry
from confsets.asymptotic.curves import Curve, KernelPrediction
from confsets.asymptotic.ellipsoid import Ellipsoid, Known, Origin
from confsets.data import columns, tables
from confsets.data.parameters import read_alpha
from confsets.errors import choice, listed
from confsets.interfaces.functional import FittedFunction, Functional
from confsets.interfaces.kernel_family import Inference, KernelFit
from confsets.report import plots
from confsets.report.inverse import InverseSet, invert
from confsets.report.results import sample_facts
from confsets.report.summary import Summary, show
from confsets.toolkit import Array, blocks, number, progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from confsets.asymptotic.model import KernelModel


class KernelResults(Ellipsoid):
    """A kernel fit. As an `Ellipsoid`, it is the set for the average slopes.

    Attributes
    ----------
    model : KernelModel
    penalty : float
        The λ used.
    bandwidth : (d,) array
        The bandwidth used for each input column, in its own units.

    Examples
    --------
    >>> list(kernel_fit.params.index)
    ['x']
    """

    def __init__(
        self, model: "KernelModel", fit: KernelFit, alpha: float, seed: int, covariance: str
    ) -> None:
        self.model, self._fit = model, fit
        self.penalty, self.bandwidth = fit.penalty, fit.bandwidth.copy()
        self._design = model.sample.design
        widths = [show(width) for width in self.bandwidth]
        facts = [
            *sample_facts(model.sample),
            ("Family", registry.name_of(model.family)),
            ("Kernel", registry.name_of(model.kernel)),
            ("Penalty", self.penalty),
            ("Bandwidth", ", ".join(widths[:12]) + ", ..." * (len(widths) > 12)),
            ("Covariance", covariance),
        ]
        note = f"Intervals are asymptotic, and their target is {fit.target}."
        origin = Origin(alpha, model.sample.nobs, seed, facts, note, fit.checks)
        slopes = registry.functional(defaults.TABLE_FUNCTIONAL)
        super().__init__(partial(fit.infer, slopes), "Kernel regression: average slopes", origin)

    @property
    def fitted_function(self) -> FittedFunction:
        """The fit as functionals see it."""
        return self._fit.function

    def summary(self) -> Summary:
        """The average slopes as a regression table, what they cover, and any trouble found."""
        summary = super().summary()
        changes = [effect.name for effect in self.model.sample.effects if effect.change]
        note = (
            f"For {listed(changes)} the estimate is a first difference: the average change in the "
            "mean from the first level, or the lower value."
        )
        return replace(summary, notes=[*[note] * bool(changes), *summary.notes])

    def _terms(self) -> dict[str, list[int]]:
        found = {
            term.name: [
                j
                for j, name in enumerate(self._names)
                if name == term.name or (term.categorical and name.startswith(f"{term.name}["))
            ]
            for term in self._design.terms
        }
        return {name: rows for name, rows in found.items() if rows}

    def _inferred(self, functional: str | Functional, **options: Any) -> Inference:
        return self._fit.infer(registry.resolve("functional", Functional, functional, **options))

    def conf_set(
        self, functional: str | Functional, alpha: float | None = None, **options: Any
    ) -> Ellipsoid:
        """The confidence ellipsoid of a functional.

        Parameters
        ----------
        functional : str or Functional
            Such as `"values"`, `"gradient"`, `"contrast"` or `"integral"`.
        alpha : float, optional
            One minus the level; by default the fit's.
        **options
            For a functional given by name, such as `at=`.
        """
        name = functional if isinstance(functional, str) else registry.name_of(functional)
        origin = self._origin if alpha is None else self._origin.at(read_alpha(alpha))
        inference = self._inferred(functional, **options)
        return Ellipsoid(Known(inference), f"Kernel regression: {name}", origin)

    def predict(self, new: Any = None) -> Array:
        """The fitted mean at new inputs, or at the fit's own, on the response scale."""
        f = self.fitted_function
        X = f.sample.own_rows().X if new is None else f.encode(new)
        parts = progress(blocks(len(X), len(f.coef)), "predicting")
        return f.mean(np.concatenate([f.features(X[part]) @ f.coef for part in parts]))

    def get_prediction(self, new: Any) -> KernelPrediction:
        """The fitted mean at new inputs, with pointwise intervals or a simultaneous band."""
        values = self.conf_set(defaults.VALUES_FUNCTIONAL, at=new)
        return KernelPrediction(values, self._design.frame(new).index)

    def _grid(self, column: str | None, grid: Any) -> "pd.Index[Any]":
        variable = self._design.variables.get(column or "")
        if variable and variable.levels:
            values = np.array(variable.levels if grid is None else grid, dtype=object, ndmin=1)
        else:
            column, span = self._design.numeric(column)
            given = np.linspace(*span, 100) if grid is None else grid
            values = columns.as_numbers(tables.as_column(given, "grid"))
        index: pd.Index[Any] = pd.Index(values, name=column)
        return index

    def partial_dependence(self, column: str, grid: Any = None) -> Curve:
        """The mean along one column, averaged over the observed values of the others.

        Parameters
        ----------
        column : str
            A raw column.
        grid : array, optional
            By default 100 points across its range, or its levels.
        """
        grid = self._grid(choice("column", column, self._design.variables), grid)
        name = defaults.PARTIAL_DEPENDENCE_FUNCTIONAL
        inference = self._inferred(name, column=column, grid=grid)
        return Curve(inference, f"average {self.model.sample.label}", self._origin, grid)

    def curve(
        self,
        along: str | None = None,
        grid: Any = None,
        at: Mapping[str, Any] | None = None,
        derivative: bool = False,
    ) -> Curve:
        """The mean, or its derivative, along one column while the others stay fixed.

        Parameters
        ----------
        along : str, optional
            A raw column; needed if there are several.
        grid : array, optional
            By default 100 points across its range.
        at : dict, optional
            Values for the other columns; by default their means or commonest levels.
        derivative : bool
            With respect to the input that the column makes, such as `np.log(x)`.
        """
        grid = self._grid(along, grid)
        rows = self._design.along(str(grid.name), grid, at)
        response = self.model.sample.label
        if not derivative:
            values = self._inferred(defaults.VALUES_FUNCTIONAL, at=rows)
            return Curve(values, response, self._origin, grid)
        term = next(term.name for term in self._design.terms if grid.name in term.variables)
        slopes = self._inferred(defaults.GRADIENT_FUNCTIONAL, at=rows, along=term)
        return Curve(slopes, f"d {response} / d {term}", self._origin, grid)

    def inverse(
        self,
        value: float,
        along: str | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float | None = None,
    ) -> InverseSet:
        """The input at which the mean reaches `value`, with its confidence set.

        The search covers the column's observed range; a side that reaches its end is infinite.
        If the fit never gets to `value` there, the set holds everything outside that range.
        `along` and `at` are as in `curve`.
        """
        value = number("value", value, *self.fitted_function.mean(np.array([-np.inf, np.inf])))
        name, span = self._design.numeric(along)

        def above(x: Array) -> Array:
            return self.predict(self._design.along(name, x, at)) > value

        def accepted(x: Array) -> Array:
            rows = self._design.along(name, x, at)
            low, high = self.get_prediction(rows).conf_int(alpha).to_numpy().T
            return np.asarray((low <= value) & (value <= high))

        level = self.level if alpha is None else 1 - read_alpha(alpha)
        crossings, pieces = invert(np.linspace(*span, 400), above, accepted)
        if not crossings:
            below = ((-np.inf, span[0]),) * (not pieces or pieces[0][0] > -np.inf)
            beyond = ((span[1], np.inf),) * (not pieces or pieces[-1][1] < np.inf)
            pieces = below + pieces + beyond
        return InverseSet(name, value, level, crossings, pieces)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The fit and its bands for one input; otherwise a forest plot of the average slopes."""
        variables = list(self._design.variables.values())
        if len(variables) > 1 or not variables[0].span or np.ptp(variables[0].span) == 0:
            return self.plot_intervals(ax)
        curve = self.curve()
        ax = curve.plot(ax)
        plots.observations(ax, self.model.sample, str(curve.grid.name))
        return ax
