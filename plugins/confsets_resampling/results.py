"""The results of an exact fit."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, overload

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from confsets.core import registry
from confsets.data.parameters import FloatSeries, Vector, optional_alpha, read_values
from confsets.errors import OptionError, choice
from confsets.report.forest import Estimand, forest
from confsets.report.inverse import InverseSet
from confsets.report.results import Origin, Results, sample_facts
from confsets.report.summary import Summary, percent
from confsets.toolkit import Array, number
from confsets_figures import data
from confsets_resampling.derived.derived_set import DerivedSet
from confsets_resampling.derived.effects import average_effects
from confsets_resampling.derived.transforms import transformed
from confsets_resampling.diagnostics import MONTE_CARLO
from confsets_resampling.estimation.conditional import ConditionalEstimate
from confsets_resampling.families.base import IndexFamily
from confsets_resampling.families.conditional import Conditional
from confsets_resampling.inverse import InverseSets, inverse_set
from confsets_resampling.prediction import ExactPrediction
from confsets_resampling.profile.firth import firth
from confsets_resampling.rank_set import RankSet
from confsets_resampling.scan import Scan
from confsets_resampling.specification import Specification
lazy from confsets_resampling import dose_response

WORST = "worst plausible values of the other parameters"


def _strata_facts(model: Specification) -> list[tuple[str, object]]:
    if model.sample.groups is None:
        return []
    family = model.cells.model.family
    assert isinstance(family, Conditional)
    return [("Strata", model.sample.groups.max() + 1), ("Informative", len(family.strata.totals))]


class ExactResults(Results):
    """A finite-sample confidence region; see `Results`. Everything is computed on first use.

    Attributes
    ----------
    model : ExactModel
    m : int
        The number of label sets, the observed one included.
    ranks : (int, int)
        The lowest and highest rank that the region accepts.
    n_jobs : int
        The workers that searches use.

    Examples
    --------
    >>> import confsets as cs
    >>> assay = {"dose": [1, 2, 3], "dead": [1, 5, 9], "alive": [9, 5, 1]}
    >>> res = cs.ExactModel.from_formula("dead + alive ~ dose", assay).fit(m=100, rng=0)
    >>> res.params.round(2).to_dict()
    {'Intercept': -4.39, 'dose': 2.2}
    >>> res.contains({"Intercept": 0, "dose": 0})
    False
    """

    def __init__(self, model: Specification, rank_set: RankSet) -> None:
        self.model, self._rank_set, self._region = model, rank_set, rank_set.region
        self.m, self.ranks, self.n_jobs = rank_set.m, rank_set.ranks, rank_set.n_jobs
        level, labels = percent(rank_set.level), rank_set.region.labels
        facts = [
            *sample_facts(model.sample),
            ("Events", int(model.rows.events.sum())),
            *_strata_facts(model),
            ("Family", model.family_name),
            ("Ranker", registry.name_of(model.ranker)),
            ("Level", level),
            ("Label sets", f"{self.m}, ranks {self.ranks[0]} to {self.ranks[1]}"),
            ("Seed", labels.seed),
        ]
        binary = model.family.response_distribution.binary
        notes = [
            f"If the family is right and the {'trials' if binary else 'counts'} independent, the "
            f"joint region holds the true parameters with probability exactly {level}, at any "
            "sample size.",
            f"Each interval then covers with at least {level}, if a numerical search finds the "
            + ("region's ends." if rank_set.projected else f"{WORST}."),
        ]
        kind = "conditional" if model.stratified else "binary" if binary else "count"
        title = f"Exact {kind} regression"
        origin = Origin(model.sample.nobs, labels.seed, facts, notes)
        estimand = Estimand("coefficient", "term", null=0.0)
        if not isinstance(model.family, IndexFamily):
            estimand = Estimand()
        super().__init__(rank_set, title, origin, model.terms, estimand)

    @property
    def firth_params(self) -> FloatSeries:
        """Firth's estimate, which maximises the likelihood times Jeffreys' prior and is finite."""
        if not self.model.family.saturates:
            raise OptionError(
                "Firth's estimate needs a link that runs from 0 to 1, as 'logit' does."
            )
        if isinstance(estimate := self._region.estimate, ConditionalEstimate):
            return self.labelled(estimate.firth())
        return self.labelled(firth(self.model.cells, estimate))

    @property
    def bse(self) -> FloatSeries:
        """Wald standard errors, for comparison. The intervals do not use them."""
        return self.labelled(self._region.estimate.errors)

    @property
    def tvalues(self) -> FloatSeries:
        """`params / bse`, for comparison. The p-values do not use them."""
        return self.params / self.bse

    @overload
    def rank(self, value: Vector) -> int: ...
    @overload
    def rank(self, value: Any) -> Any: ...
    def rank(self, value: Any) -> Any:
        """The observed labels' rank, 1 to m, under a vector or each row of a (G, k) stack."""
        values, single = read_values(value, self.model.exog_names)
        ranks = np.minimum(self._rank_set.ranks_of(values), self.m)
        return int(ranks[0]) if single else ranks

    def scan(self, grid: Mapping[str, Any], n_jobs: int | None = None) -> Scan:
        """Rank every candidate on a grid, given as a dict from each parameter to its values."""
        return Scan(self.model, self._rank_set, grid, self.n_jobs if n_jobs is None else n_jobs)

    def conf_int(
        self, alpha: float | None = None, simultaneous: bool = False, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """As `Results.conf_int`; `n_jobs` overrides the fit's for this search."""
        self._rank_set.bounds(optional_alpha(alpha), simultaneous, n_jobs)
        return super().conf_int(alpha, simultaneous)

    def odds_ratios(self, alpha: float | None = None) -> pd.DataFrame:
        """exp of each coefficient and of its interval, for a model of the log-odds."""
        if not self.model.family.log_odds:
            raise OptionError("Odds ratios need coefficients on the log-odds scale: use 'logit'.")
        return self._ratios("odds_ratio", alpha)

    def rate_ratios(self, alpha: float | None = None) -> pd.DataFrame:
        """exp of each coefficient and of its interval, for a model of counts."""
        if self.model.family.response_distribution.binary:
            raise OptionError("Rate ratios need a model of counts: use family='poisson'.")
        return self._ratios("rate_ratio", alpha)

    def _ratios(self, name: str, alpha: float | None) -> pd.DataFrame:
        table = self.conf_int(alpha)
        table.insert(0, name, self._rank_set.estimate)
        with np.errstate(over="ignore"):
            return table.apply(np.exp)

    def predict(self, new: Any = None, offset: Any = None, exposure: Any = None) -> Array:
        """The mean at the estimate, for new inputs or for the fit's own rows.

        An offset or an exposure is needed here too, unless `new` has the column that it came from.
        """
        if new is None and not (offset is None and exposure is None):
            raise OptionError("offset= and exposure= go with new rows. Pass the data as well.")
        if new is None:
            return self._region.estimate.means(*self.model.own_rows())
        X, offsets = self.model.inputs(new), self.model.offsets(new, offset, exposure)
        return self._region.estimate.means(X, offsets)

    def get_prediction(self, new: Any, offset: Any = None, exposure: Any = None) -> ExactPrediction:
        """The mean at new inputs, with pointwise intervals or a simultaneous band."""
        model = self.model
        index = model.sample.design.frame(new).index
        X, offsets = model.inputs(new), model.offsets(new, offset, exposure)
        return ExactPrediction(self._rank_set, X, offsets, index)

    def average_effect(
        self, column: str, kind: str = "difference", by: Any = None, subset: Any = None
    ) -> Results:
        """The average change in the mean when a column is set to each level, against the reference.

        For a binary response that is the adjusted risk difference, or risk ratio.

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
        ratio = choice("kind", kind, ["difference", "ratio"]) == "ratio"
        effects = average_effects(self.model, column, ratio, by, subset)
        note = "Each effect is an average over these rows' own inputs."
        if ratio:
            note += " Its p-value is against 1."
        derived = DerivedSet(self._rank_set, effects, ratio)
        estimand = Estimand.of_effect(kind, self.model.sample.label)
        return self._derived(derived, f"average {kind}", note, estimand)

    def transform(self, func: Callable[[Any], Any]) -> Results:
        """Intervals and tests for a smooth function of the parameters, such as a relative potency.

        Parameters
        ----------
        func : callable
            Takes the parameters as a Series. Returns a number, a vector, or a dict of numbers.
        """
        functions = transformed(func, self.model.exog_names, self._region)
        note = "Each p-value is against 0. For another value, such as a ratio of 1, use t_test."
        derived = DerivedSet(self._rank_set, functions, False)
        return self._derived(derived, "transform", note, Estimand(rows="function"))

    def _derived(self, derived: DerivedSet, title: str, note: str, estimand: Estimand) -> Results:
        guarantee = (
            f"If the family is right, each interval covers with at least {percent(self.level)} at "
            f"any sample size, if a numerical search finds the {WORST}."
        )
        facts = [fact for fact in self.origin.facts if fact[0] not in ("Ranker", "Label sets")]
        origin = replace(self.origin, facts=facts, notes=[note, guarantee])
        return Results(derived, f"{self.title}: {title}", origin, estimand=estimand)

    @overload
    def inverse(
        self,
        value: float,
        along: str | None = ...,
        at: Mapping[str, Any] | None = ...,
        alpha: float | None = ...,
        offset: float | None = ...,
    ) -> InverseSet: ...
    @overload
    def inverse(
        self,
        value: float,
        along: str | None = ...,
        at: Mapping[str, Any] | None = ...,
        alpha: float | None = ...,
        offset: float | None = ...,
        *,
        by: str,
    ) -> InverseSets: ...
    def inverse(
        self,
        value: float,
        along: str | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float | None = None,
        offset: float | None = None,
        *,
        by: str | None = None,
    ) -> InverseSet | InverseSets:
        """The input at which the mean reaches `value`, such as an ED50, with its confidence set.

        Parameters
        ----------
        value : float
        along : str, optional
            A raw column; needed if there are several.
        at : dict, optional
            Values for the other columns; by default their means or commonest levels.
        alpha, offset : float, optional
        by : str, optional
            A factor or an indicator of the model, each of whose levels gets a set.
        """
        model, count = self.model, self._rank_set.critical_count(optional_alpha(alpha))
        value = number("value", value, *model.family.mean_span)
        found = partial(inverse_set, model, self._rank_set, count, value, along, offset=offset)
        if by is None:
            return found(at)
        given = dict(at if at is not None else {})
        levels = data.levels(model, by)
        return InverseSets(by, {level: found(given | {by: level}) for level in levels})

    def summary(self) -> Summary:
        """The coefficient table, what it guarantees, and any trouble found."""
        summary, others = super().summary(), []
        if self._region.estimate.separation:
            summary.table.insert(1, "Firth", self.firth_params.to_numpy())
        if self._ratio_name:
            others.append(self._ratios(self._ratio_name, None))
        (error,) = (check for check in self._rank_set.checks if check.name == MONTE_CARLO)
        notes = list(summary.notes)
        notes.insert(len(self.origin.notes), error.meaning)
        return replace(summary, notes=notes, other_tables=others)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The figure for a report.

        With one continuous input, that is `plot_curve`. Otherwise it is `plot_ratios` for a
        model of log-odds or counts, and `plot_intervals` for any other.
        """
        if dose_response.suits(self.model):
            return self.plot_curve(ax)
        if self._ratio_name:
            return self.plot_ratios(ax)
        return self.plot_intervals(ax)

    @property
    def _ratio_name(self) -> str | None:
        """What exp of a coefficient is, if it means anything."""
        if self.model.family.log_odds:
            return "odds ratio"
        return None if self.model.family.response_distribution.binary else "rate ratio"

    def plot_ratios(
        self, ax: Axes | None = None, *, color: Any = None, numbers: bool = True
    ) -> Axes:
        """A forest plot of the odds ratios or rate ratios, on a logarithmic axis."""
        if not (name := self._ratio_name):
            raise OptionError("Ratios need family='logit' or 'poisson'. Use plot_intervals.")
        table = self._ratios(name, None)
        if list(table.index) == ["Intercept"]:  # then it is no ratio, but the odds or the rate
            estimand = Estimand(name.removesuffix(" ratio"), "term", ratio=True)
        else:
            table = table.drop("Intercept", errors="ignore")
            estimand = Estimand(name, "term", null=1.0, ratio=True)
        return forest(ax, table, estimand, self.level, color, numbers)

    def plot_curve(
        self,
        ax: Axes | None = None,
        along: str | None = None,
        at: Mapping[str, Any] | None = None,
        offset: float | None = None,
        *,
        by: str | None = None,
        label: str | None = None,
        color: Any = None,
        band: str | None = None,
    ) -> Axes:
        """The mean along one column in its bands, with the observed proportions or rates.

        The axis is logarithmic if the formula takes the column's logarithm. If the curve holds
        another continuous column fixed, no rows are like it, and the data are a rug.

        Parameters
        ----------
        ax : Axes, optional
            Curves that are drawn on one Axes get a colour and a legend entry each.
        along, at, offset, by
            As in `inverse`.
        label, color : optional
            The curve's name in the legend, and its matplotlib colour.
        band : "pointwise", "simultaneous" or "both", optional
            By default both for a lone curve, and pointwise for several.
        """
        predict = partial(self.get_prediction, offset=offset, exposure=self.model.unit_exposure)
        picture = dose_response.DoseResponse(self.model, self._rank_set, predict, along, offset)
        return picture.draw(ax, at, by, label, color, band)
