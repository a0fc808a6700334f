"""The results of a kernel fit."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from confsets.core import registry
from confsets.core.functional import Functional
from confsets.core.sample import Sample
from confsets.data import columns, tables
from confsets.data.model import Model
from confsets.data.parameters import optional_alpha, read_alpha
from confsets.errors import choice, listed
from confsets.report import plots
from confsets.report.inverse import InverseSet, invert, left_open
from confsets.report.results import Origin, sample_facts
from confsets.report.summary import Summary, show
from confsets.toolkit import Array, blocks, number, progress
from confsets_delta.family import KernelFit
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.functionals.averages import AverageSlopes, PartialDependence
from confsets_delta.functionals.pointwise import Gradient, Values
from confsets_delta.sets.curves import Curve, KernelPrediction
from confsets_delta.sets.ellipsoid import Ellipsoid
from confsets_delta.sets.wald import WaldSet

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        self, model: Model, fit: KernelFit, alpha: float, seed: int, choices: Mapping[str, str]
    ) -> None:
        """`choices` names the family, the kernel and the covariance."""
        self.model, self._fit, self._design = model, fit, model.sample.design
        self.penalty, self.bandwidth = fit.penalty, np.array(fit.bandwidth, ndmin=1)
        widths = [show(width) for width in self.bandwidth]
        facts = [
            *sample_facts(model.sample),
            ("Family", choices["family"]),
            ("Kernel", choices["kernel"]),
            ("Penalty", self.penalty),
            ("Bandwidth", ", ".join(widths[:12]) + ", ..." * (len(widths) > 12)),
            ("Covariance", choices["covariance"]),
        ]
        note = f"Intervals are asymptotic, and their target is {fit.target}."
        self._fit_origin = Origin(model.sample.nobs, seed, facts, [note])
        self._slopes = WaldSet(partial(fit.infer, AverageSlopes()), alpha, seed, fit.checks)
        title = "Kernel regression: average slopes"
        super().__init__(self._slopes, title, self._fit_origin, _rows_of_terms(model.sample))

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
            "mean from the reference level, or the lower value."
        )
        return replace(summary, notes=[*[note] * bool(changes), *summary.notes])

    def _set_of(self, functional: Functional, alpha: float | None = None) -> WaldSet:
        return self._slopes.sibling(self._fit.infer(functional), optional_alpha(alpha))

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
        chosen = registry.resolve("functional", Functional, functional, **options)
        return Ellipsoid(
            self._set_of(chosen, alpha), f"Kernel regression: {name}", self._fit_origin
        )

    def predict(self, new: Any = None) -> Array:
        """The fitted mean at new inputs, or at the fit's own, on the response scale."""
        f = self.fitted_function
        X = f.sample.own_rows().X if new is None else f.encode(new)
        parts = progress(blocks(len(X), len(f.coef)), "predicting")
        return f.mean(np.concatenate([f.features(X[part]) @ f.coef for part in parts]))

    def get_prediction(self, new: Any) -> KernelPrediction:
        """The fitted mean at new inputs, with pointwise intervals or a simultaneous band."""
        values = self._set_of(Values(new))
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
        averages = self._set_of(PartialDependence(column, grid))
        return Curve(averages, f"average {self.model.sample.label}", self._fit_origin, grid)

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
            values = self._set_of(Values(rows))
            return Curve(values, response, self._fit_origin, grid)
        term = next(term.name for term in self._design.terms if grid.name in term.variables)
        slopes = self._set_of(Gradient(rows, along=term))
        return Curve(slopes, f"d {response} / d {term}", self._fit_origin, grid)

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
        low, high = self.fitted_function.mean(np.array([-np.inf, np.inf]))
        # A link that is defined on only part of the line does not show its range at the ends.
        value = number("value", value, *((low, high) if low < high else (-np.inf, np.inf)))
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
            pieces = left_open(pieces, *span)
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


def _rows_of_terms(sample: Sample) -> dict[str, list[int]]:
    """Each term's rows in the table of average slopes."""
    names = {term.columns: term.name for term in sample.design.terms}
    rows = defaultdict(list)
    for j, effect in enumerate(sample.effects):
        rows[names[effect.columns]].append(j)
    return dict(rows)
