"""The results of a kernel fit."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, overload

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from confsets.core import registry
from confsets.core.functional import Functional
from confsets.core.sample import Sample
from confsets.data.parameters import FloatSeries, optional_alpha, read_alpha
from confsets.errors import OptionError, choice, listed
from confsets.report.forest import Estimand
from confsets.report.inverse import InverseSet, invert, left_open
from confsets.report.results import Origin, sample_facts
from confsets.report.summary import Summary, show
from confsets.report.tests import Tests
from confsets.toolkit import Array, blocks, number, progress
from confsets_delta import term_report
from confsets_delta.additive.findings import BREAK_COLUMNS
from confsets_delta.additive.fit import AdditiveFit
from confsets_delta.family import KernelFit
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.functionals.averages import AverageSlopes, PartialDependence
from confsets_delta.functionals.effects import AverageEffect
from confsets_delta.functionals.pointwise import Contrast, Gradient, Values
from confsets_delta.observation import Observations
from confsets_delta.sets.curves import Curve, Curves, Scene
from confsets_delta.sets.dated import DatedInverse
from confsets_delta.sets.ellipsoid import Effects, Ellipsoid
from confsets_delta.sets.prediction import KernelPrediction, Means, pointwise
from confsets_delta.sets.wald import WaldSet
from confsets_delta.slices import Slices
from confsets_delta.specification import Specification
from confsets_figures import data

MAX_SHOWN_BANDWIDTHS = 12
# Judgement: below this, the t quantile is over 1.4 times the normal one, and the summary says so.
MIN_STEADY_DOF = 4
# The points at which `inverse` looks for crossings, before it bisects.
INVERSE_POINTS = 400


class KernelResults(Ellipsoid):
    """A kernel fit. As an `Ellipsoid`, it is the set for the average slopes.

    Attributes
    ----------
    model : KernelModel
    penalty : float
        The λ used; with several terms, the least of theirs.
    bandwidth : (d,) array
        The bandwidth used for each input column, in its own units; inf if it enters linearly.
    edf : float
        The effective degrees of freedom: about how many parameters the fit uses.

    Examples
    --------
    >>> import confsets as cs
    >>> from statsmodels.datasets import engel
    >>> res = cs.KernelModel.from_formula("foodexp ~ income", engel.load_pandas().data).fit()
    >>> res.params.round(1).to_dict()  # the share of extra income that goes on food
    {'income': 0.6}
    """

    def __init__(
        self,
        model: Specification,
        fit: KernelFit,
        alpha: float,
        seed: int,
        choices: Mapping[str, str],
    ) -> None:
        """`choices` names the family, the kernel and the covariance."""
        self.model, self._fit, self._design = model, fit, model.sample.design
        self.penalty, self.bandwidth = fit.penalty, np.array(fit.bandwidth, ndmin=1)
        self.edf = fit.edf
        facts = [*sample_facts(model.sample), ("Family", choices["family"])]
        if not isinstance(fit, AdditiveFit):
            widths = [show(width) for width in self.bandwidth[:MAX_SHOWN_BANDWIDTHS]]
            if len(widths) < len(self.bandwidth):
                widths.append("...")
            facts += [
                ("Kernel", choices["kernel"]),
                ("Penalty", self.penalty),
                ("Bandwidth", ", ".join(widths)),
            ]
        elif model.options.curve_kernel is not None:
            facts.append(("Kernel", choices["kernel"]))
        facts.append(("Covariance", choices["covariance"]))
        note = f"Intervals are asymptotic, and their target is {fit.target}."
        self._fit_origin = Origin(model.sample.nobs, seed, [*facts, *fit.facts], [*fit.notes, note])
        self._slopes = WaldSet(partial(fit.infer, AverageSlopes()), alpha, seed, fit.checks)
        title = "Kernel regression: average slopes"
        self._rows_of_terms = _rows_of_terms(model.sample)
        self._slices = Slices(model, fit.function)
        estimand = Estimand(f"average effect on {model.sample.label}", "input", null=0.0)
        super().__init__(self._slopes, title, self._fit_origin, self._rows_of_terms, estimand)

    @property
    def fitted_function(self) -> FittedFunction:
        """The fit as functionals see it."""
        return self._fit.function

    @cached_property
    def _term_table(self) -> pd.DataFrame | None:
        return self._fit.term_table()

    @property
    def terms(self) -> pd.DataFrame:
        """A row for each term, or for each input of the automatic model.

        The columns are `edf`, `bandwidth` (the narrowest, for several inputs), the p-values
        against no effect (`pvalue`) and against a straight line (`pvalue_bend`), and a random
        effect's standard deviation before the link (`sd`).
        """
        if self._term_table is None:
            raise OptionError(
                "This fit is one kernel over all the inputs, so it has no terms. Leave out the "
                "penalty and the bandwidth."
            )
        return self._term_table.drop(columns="df_constraint")

    @property
    def breaks(self) -> pd.DataFrame:
        """A row for each kink or jump that was found in a term of one input.

        The columns are its `term`, `kind`, `place` with a 95% interval (`lower`, `upper`), `size`
        before any link (the jump, or the change of slope) and posterior `probability`.
        """
        found = self._fit.breaks if isinstance(self._fit, AdditiveFit) else []
        return pd.DataFrame(found, columns=BREAK_COLUMNS)

    def wald_test_terms(self) -> Tests:
        """Test whether each term, or input, has an effect of any shape.

        With a given penalty or bandwidth, the tests are of the average slopes.
        """
        if self._term_table is None:
            return replace(super().wald_test_terms(), title="Tests of average slopes, by term")
        tested = self._term_table.drop(term_report.JOINT, errors="ignore")
        table = tested[["df_constraint", "pvalue"]].copy()
        return Tests("Tests of terms", table, term_report.METHOD, 0.0, self.level)

    @property
    def fittedvalues(self) -> FloatSeries:
        """The fitted mean at each row used, with its offset."""
        return pd.Series(self.predict(), self.model.row_labels())

    @property
    def resid(self) -> FloatSeries:
        """The response, or a row's share of successes, less `fittedvalues`."""
        return pd.Series(self.model.observed() - self.predict(), self.model.row_labels())

    @cached_property
    def deviance_explained(self) -> float:
        """The share of a constant's deviance that the fit removes; R² for least squares."""
        return self._fit.deviance_explained()

    def summary(self) -> Summary:
        """The average slopes and the terms as tables, what they cover, and any trouble found."""
        summary, effects = super().summary(), self.model.sample.effects
        hidden, notes = term_report.left_out(self._design, self._rows_of_terms)
        shown = [j for j in range(len(summary.table)) if j not in hidden]
        changed = {j for j in shown if effects and effects[j].change}
        if changes := [term for term, rows in self._rows_of_terms.items() if changed & set(rows)]:
            note = (
                f"For {listed(changes)} the estimate is a first difference: the average change in "
                "the mean from the reference level, or the lower value."
            )
            notes = [note, *notes]
        dof = self.df.iloc[shown]
        if shaky := list(dof.index[dof < MIN_STEADY_DOF]):
            notes.append(
                f"For {listed(shaky)} the error rests on a few rows or clusters, so the interval "
                f"has under {MIN_STEADY_DOF} degrees of freedom. See .df."
            )
        facts: list[tuple[str, object]] = [("Total edf", self.edf)] if self.edf > 0 else []
        if np.isfinite(self.deviance_explained):
            facts.append(("Explained", f"{self.deviance_explained:.1%} of the deviance"))
        if self._term_table is not None:
            facts += [(f"SD of {k}", v) for k, v in self._term_table["sd"].dropna().items()]
        return replace(
            summary,
            facts=[*summary.facts, *facts],
            table=summary.table.iloc[shown],
            notes=[*notes, *summary.notes],
            other_tables=[] if self._term_table is None else [term_report.printed(self.terms)],
        )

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
            For a functional given by name, such as `at=`. If those points run along one column,
            the result is a `Curve`.
        """
        name = functional if isinstance(functional, str) else registry.name_of(functional)
        chosen = registry.resolve("functional", Functional, functional, **options)
        values, title = self._set_of(chosen, alpha), f"Kernel regression: {name}"
        null = 0.0 if isinstance(chosen, Contrast | Gradient | AverageSlopes) else None
        traced = self._slices.traced(name, options)
        if traced and len(traced[0]) == len(values.names):
            return Curve(values, title, self._fit_origin, *traced)
        return Ellipsoid(values, title, self._fit_origin, estimand=Estimand(name, "value", null))

    def predict(self, new: Any = None, offset: Any = None, exposure: Any = None) -> Array:
        """The fitted mean at new inputs, or at the fit's own, on the response scale.

        A model with an offset or an exposure needs one here too, unless `new` has the column that
        it came from. `exposure=1` gives the rate.
        """
        if new is None and (offset is not None or exposure is not None):
            raise OptionError("With offset= or exposure=, pass the rows to predict at too.")
        if new is not None:
            X = self._design.encode(new)
            return self._means(X, self.model.offsets(new, len(X), offset, exposure))
        own = self.model.sample.own_rows()
        return self._means(own.X, 0.0 if own.offset is None else own.offset)

    def _means(self, X: Array, offset: Array | float) -> Array:
        f = self.fitted_function
        parts = progress(blocks(len(X), len(f.coef)), "predicting")
        return f.mean(np.concatenate([f.features(X[part]) @ f.coef for part in parts]) + offset)

    def get_prediction(
        self, new: Any, offset: Any = None, exposure: Any = None
    ) -> KernelPrediction:
        """The mean as in `predict`, with pointwise intervals or a simultaneous band."""
        frame = self._design.frame(new)
        X = self._design.encode(frame)
        offsets = self.model.offsets(new, len(X), offset, exposure)
        values = self._slopes.sibling(pointwise(self._fit, X, offsets))
        jointly = partial(self._set_of, Means(X, offsets, True))
        return KernelPrediction(values, frame.index, jointly, partial(self._observed, X, values))

    @cached_property
    def _observations(self) -> Observations:
        return Observations(self._fit)

    def _observed(self, X: Array, values: WaldSet, alpha: float) -> Array:
        return self._observations.bounds(X, values.estimate, values.errors, alpha)

    def average_effect(
        self, column: str, kind: str = "difference", by: Any = None, subset: Any = None
    ) -> Ellipsoid:
        """The average change in the mean when a column is set to each level, against the reference.

        Parameters
        ----------
        column : str
            For a continuous one, the effect is its average slope.
        kind : "difference" or "ratio"
            A ratio's p-value is against 1.
        by : column name or array, optional
            Groups of rows, each of which gets its own effect.
        subset : column name or array, optional
            True for the rows to average over, such as the treated.
        """
        if kind == "ratio" and re.match(r"(np\.|numpy\.)?log\w*\(", self.model.endog_names):
            raise OptionError(
                f"The response {self.model.endog_names} is a logarithm, and a ratio of its means "
                "would depend on the units. Take the difference, whose antilogarithm is a ratio of "
                "geometric means; or fit the response itself with family='gamma'."
            )
        groups = None if by is None else self.model.groups(by)
        rows = None if subset is None else self.model.subset(subset)
        effects = self._set_of(AverageEffect(column, kind, groups, rows))
        estimand = Estimand.of_effect(kind, self.model.sample.label)
        title = f"Kernel regression: average {kind}"
        return Effects(effects, title, self._fit_origin, estimand=estimand)

    def term(self, name: str, grid: Any = None) -> Curve:
        """A term's curve before any link, centred on its mean over the rows.

        For an input of the automatic model, it is the centred partial dependence.

        Parameters
        ----------
        name : str
            A row of `terms`.
        grid : array, optional
            By default 100 points across its range or its period, or its levels. For several
            inputs, a table.
        """
        curve = term_report.TermCurve(self._fit, name)
        points = self._slices.term_grid(curve.name, curve.variables, grid)
        values = self._set_of(curve.at(points))
        return Curve(values, curve.name, self._fit_origin, points, curve.scene(self._slices))

    def plot_terms(self, *, residuals: bool = False, color: Any = None) -> Figure:
        """A panel for each term that is a curve, a surface or a small factor.

        With `residuals`, each curve has its partial residuals in place of a rug.
        """
        names = progress(term_report.drawn(self._fit), "terms")
        return term_report.figure([self.term(name) for name in names], residuals, color)

    @overload
    def partial_dependence(
        self,
        column: str,
        grid: Any = ...,
        at: Mapping[str, Any] | None = ...,
        baseline: Mapping[str, Any] | None = ...,
    ) -> Curve: ...
    @overload
    def partial_dependence(
        self,
        column: str,
        grid: Any = ...,
        at: Mapping[str, Any] | None = ...,
        baseline: Mapping[str, Any] | None = ...,
        *,
        by: str,
    ) -> Curves: ...
    def partial_dependence(
        self,
        column: str,
        grid: Any = None,
        at: Mapping[str, Any] | None = None,
        baseline: Mapping[str, Any] | None = None,
        *,
        by: str | None = None,
    ) -> Curve | Curves:
        """The mean along one column, averaged over the observed values of the others.

        Parameters
        ----------
        column : str
            A raw column.
        grid : array, optional
            By default 100 points across its range, or its levels.
        at : dict, optional
            Values to which some other columns are set, in every row.
        baseline, by : optional
            As in `curve`. Each level's curve is an average over all the rows, set to that level.
        """
        column = choice("column", column, self._design.variables)
        return self._by_level(partial(self._dependence, baseline), column, grid, at, baseline, by)

    def _dependence(
        self, baseline: Mapping[str, Any] | None, grid: pd.Index, at: Mapping[str, Any]
    ) -> Curve:
        averages = self._set_of(PartialDependence(str(grid.name), grid, "mean", at, baseline))
        scene = self._slices.of_average(at, baseline)
        return Curve(averages, scene.quantity, self._fit_origin, grid, scene)

    def _by_level(
        self,
        curve: Callable[[pd.Index, Any], Curve],
        along: str | None,
        grid: Any,
        at: Mapping[str, Any] | None,
        baseline: Mapping[str, Any] | None,
        by: str | None,
    ) -> Curve | Curves:
        """`curve(grid, at)`, or one for each level of `by`."""
        at = {} if at is None else at
        if by is None:
            return curve(self._slices.grid(along, grid), at)
        along, found = self._design.numeric(along)[0], {}
        for level in progress(data.levels(self.model, by), "curves"):
            if baseline is None or dict(baseline) != {by: level}:
                points = self._slices.grid(along, grid, within={by: level})
                found[level] = curve(points, dict(at) | {by: level})
        return Curves(by, found)

    @overload
    def curve(
        self,
        along: str | None = ...,
        grid: Any = ...,
        at: Mapping[str, Any] | None = ...,
        derivative: bool = ...,
        baseline: Mapping[str, Any] | None = ...,
    ) -> Curve: ...
    @overload
    def curve(
        self,
        along: str | None = ...,
        grid: Any = ...,
        at: Mapping[str, Any] | None = ...,
        derivative: bool = ...,
        baseline: Mapping[str, Any] | None = ...,
        *,
        by: str,
    ) -> Curves: ...
    def curve(
        self,
        along: str | None = None,
        grid: Any = None,
        at: Mapping[str, Any] | None = None,
        derivative: bool = False,
        baseline: Mapping[str, Any] | None = None,
        *,
        by: str | None = None,
    ) -> Curve | Curves:
        """The mean, or its derivative, along one column while the others stay fixed.

        Parameters
        ----------
        along : str, optional
            A raw column; needed if there are several.
        grid : array, optional
            By default 100 points across its range, evenly spaced in its logarithm if the formula
            takes that.
        at : dict, optional
            Values for the other columns; by default their means, or their commonest levels. An
            offset is 0, so that with an exposure the curve is a rate.
        derivative : bool
            With respect to the input that the column makes, such as `np.log(x)`.
        baseline : dict, optional
            Values that replace some of `at`. The curve is then the difference from that one.
        by : str, optional
            A factor or an indicator of the model. Each level gets a curve over its own rows' range,
            but for the baseline's level, whose difference is 0.
        """
        if derivative and baseline is not None:
            raise OptionError("Give a curve derivative= or baseline=, not both.")
        curve = partial(self._curve, derivative=derivative, baseline=baseline)
        return self._by_level(curve, along, grid, at, baseline, by)

    def _curve(
        self,
        grid: pd.Index,
        at: Mapping[str, Any],
        derivative: bool,
        baseline: Mapping[str, Any] | None,
    ) -> Curve:
        column, mean = str(grid.name), self.model.sample.label
        given = at if len(at) else None
        rows, held = self._design.along(column, grid, given), self._design.held(column, given)
        functional: Functional
        if derivative:
            inputs = [t for t in self._design.terms if column in t.variables]
            term = next((t for t in inputs if t.name == column), inputs[0]).name
            functional = Gradient(rows, along=term)
            scene = self._slices.of_change(f"d {mean} / d {term}", held)
        elif baseline is not None:
            other = self._design.along(column, grid, held | dict(baseline))
            functional = Contrast(rows, other)
            scene = self._slices.of_change(f"difference in {mean}", self._slices.less(held, other))
        else:
            functional, scene = (
                Values(rows),
                self._slices.of_mean(column, held, at),
            )
        return Curve(self._set_of(functional), scene.quantity, self._fit_origin, grid, scene)

    def surface(
        self, x: str, y: str, grid: Any = None, at: Mapping[str, Any] | None = None
    ) -> Curve:
        """The mean over two numeric columns while the others stay fixed. Its plot has contours.

        Parameters
        ----------
        x, y : str
            Raw columns.
        grid : table, optional
            Points, in columns of those names; by default 30 by 30 across their ranges.
        at : dict, optional
            As in `curve`.
        """
        self._slices.require_two_numbers(x, y)
        points = self._slices.mesh([x, y], grid)
        values = points.to_frame(index=False)
        rows = self._design.along(x, values[x], at).assign(**{y: values[y]})
        held = {name: value for name, value in self._design.held(x, at).items() if name != y}
        scene = Scene(self.model, self.model.sample.label, held, self._slices.remark)
        return Curve(self._set_of(Values(rows)), scene.quantity, self._fit_origin, points, scene)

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
            return self._means(self._design.encode(self._design.along(name, x, at)), 0.0) > value

        def accepted(x: Array) -> Array:
            X = self._design.encode(self._design.along(name, x, at))
            low, high = self._set_of(Means(X, 0 * x, joint=False), alpha).bounds(None, False).T
            return np.asarray((low <= value) & (value <= high))

        level = self.level if alpha is None else 1 - read_alpha(alpha)
        crossings, pieces = invert(np.linspace(*span, INVERSE_POINTS), above, accepted)
        if not crossings:
            pieces = left_open(pieces, *span)
        found = InverseSet(name, value, level, crossings, pieces, self._design.held(name, at))
        calendar = self._design.variables[name].calendar
        return DatedInverse.of(found, calendar) if calendar else found

    def plot(self, ax: Axes | None = None) -> Axes:
        """The fit over the data for one input; otherwise a forest plot of the average slopes."""
        variables = list(self._design.variables.values())
        if len(variables) > 1 or not variables[0].span or np.ptp(variables[0].span) == 0:
            return self.plot_intervals(ax)
        return self.curve().plot(ax)

    def plot_curve(
        self,
        ax: Axes | None = None,
        along: str | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        by: str | None = None,
        label: str | None = None,
        color: Any = None,
        band: str | None = None,
    ) -> Axes:
        """Draw `curve(along, at=at, by=by)`, with the options of `Curve.plot`."""
        curves = self.curve(along, at=at) if by is None else self.curve(along, at=at, by=by)
        return curves.plot(ax, label=label, color=color, band=band)

    def plotted(self) -> pd.DataFrame:
        """The rows of the forest plot: as in the summary, without the levels of a large factor."""
        table = super().plotted()
        hidden, _ = term_report.left_out(self._design, self._rows_of_terms)
        shown = [j for j in range(len(table)) if j not in hidden]
        return table.iloc[shown] if shown else table


def _rows_of_terms(sample: Sample) -> dict[str, list[int]]:
    """Each term's rows in the table of average slopes."""
    names = {term.columns: term.name for term in sample.design.terms}
    rows = defaultdict(list)
    for j, effect in enumerate(sample.effects):
        rows[names[effect.columns]].append(j)
    return dict(rows)
