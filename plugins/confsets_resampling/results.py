"""The results of an exact fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, overload

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from confsets.core import registry
from confsets.data.parameters import FloatSeries, Vector, optional_alpha, read_values
from confsets.errors import OptionError
from confsets.report import plots
from confsets.report.inverse import InverseSet
from confsets.report.results import Origin, Results, sample_facts
from confsets.report.summary import Summary, percent
from confsets.toolkit import Array, number
from confsets_resampling.diagnostics import MONTE_CARLO
from confsets_resampling.inverse import inverse_set
from confsets_resampling.prediction import ExactPrediction, fitted_prob
from confsets_resampling.profile.firth import firth
from confsets_resampling.rank_set import RankSet
from confsets_resampling.scan import Scan
from confsets_resampling.specification import Specification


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
    >>> exact_fit.level, exact_fit.contains({"dose": 1.0, "Intercept": -2.0})
    (0.95, True)
    """

    def __init__(self, model: Specification, rank_set: RankSet) -> None:
        self.model, self._rank_set, self._region = model, rank_set, rank_set.region
        self.m, self.ranks, self.n_jobs = rank_set.m, rank_set.ranks, rank_set.n_jobs
        level, labels = percent(rank_set.level), rank_set.region.labels
        facts = [
            *sample_facts(model.sample),
            ("Events", int(model.rows.events.sum())),
            ("Family", registry.name_of(model.family)),
            ("Ranker", registry.name_of(model.ranker)),
            ("Level", level),
            ("Label sets", f"{self.m}, ranks {self.ranks[0]} to {self.ranks[1]}"),
            ("Seed", labels.seed),
        ]
        notes = [
            "If the family is right and the trials independent, the joint region holds the true "
            f"parameters with probability exactly {level}, at any sample size.",
            f"Each interval then covers with at least {level}, if a numerical search finds the "
            + (
                "region's ends."
                if rank_set.projected
                else "worst plausible values of the other parameters."
            ),
        ]
        origin = Origin(model.sample.nobs, labels.seed, facts, notes)
        super().__init__(rank_set, "Exact binary regression", origin, model.terms)

    @property
    def firth_params(self) -> FloatSeries:
        """Firth's estimate, which maximises the likelihood times Jeffreys' prior and is finite."""
        if not self.model.family.saturates:
            raise OptionError(
                "Firth's estimate needs a link that runs from 0 to 1, as 'logit' does."
            )
        return self.labelled(firth(self.model.cells, self._region.estimate))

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
        table = self.conf_int(alpha)
        table.insert(0, "odds_ratio", self._rank_set.estimate)
        with np.errstate(over="ignore"):
            return table.apply(np.exp)

    def predict(self, new: Any = None, offset: Any = None) -> Array:
        """P(Y=1 | x) at the estimate, for new inputs or for the fit's own rows.

        A model with an offset needs one here too, unless `new` has the column that it came from.
        """
        if new is None:
            return fitted_prob(self._region, *self.model.own_rows())
        return fitted_prob(self._region, self.model.inputs(new), self.model.offsets(new, offset))

    def get_prediction(self, new: Any, offset: Any = None) -> ExactPrediction:
        """P(Y=1 | x) at new inputs, with pointwise intervals or a simultaneous band."""
        model = self.model
        index = model.sample.design.frame(new).index
        return ExactPrediction(self._rank_set, model.inputs(new), model.offsets(new, offset), index)

    def inverse(
        self,
        value: float,
        along: str | None = None,
        at: Mapping[str, Any] | None = None,
        alpha: float | None = None,
        offset: float | None = None,
    ) -> InverseSet:
        """The input at which P(Y=1 | x) reaches `value`, such as an ED50, with its confidence set.

        Parameters
        ----------
        value : float
        along : str, optional
            A raw column; needed if there are several.
        at : dict, optional
            Values for the other columns; by default their means or commonest levels.
        alpha, offset : float, optional
        """
        value, need = (
            number("value", value, 0, 1),
            self._rank_set.critical_count(optional_alpha(alpha)),
        )
        return inverse_set(self.model, self._rank_set, need, value, along, at, offset)

    def summary(self) -> Summary:
        """The coefficient table, what it guarantees, and any trouble found."""
        summary, others = super().summary(), []
        if self._region.estimate.separation:
            summary.table.insert(1, "Firth", self.firth_params.to_numpy())
        if self.model.family.log_odds:
            others.append(self.odds_ratios().rename(columns={"odds_ratio": "odds ratio"}))
        (error,) = (check for check in self._rank_set.checks if check.name == MONTE_CARLO)
        notes = list(summary.notes)
        notes.insert(len(self.origin.notes), error.meaning)
        return replace(summary, notes=notes, other_tables=others)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The rank map for two parameters; otherwise a forest plot."""
        bounds = (
            self._rank_set.bounds(None, True)
            if len(self.model.exog_names) == 2
            else np.full(1, np.nan)
        )
        if not np.isfinite(bounds).all():
            return self.plot_intervals(ax)
        margins = 0.15 * np.ptp(bounds, axis=1, keepdims=True) * [-1, 1]
        axes = [np.linspace(low, high, 120) for low, high in bounds + margins]
        return self.scan(dict(zip(self.model.exog_names, axes, strict=True))).plot(ax)

    def plot_curve(
        self,
        ax: Axes | None = None,
        along: str | None = None,
        at: Mapping[str, Any] | None = None,
        offset: float | None = None,
    ) -> Axes:
        """P(Y=1 | x) along one column, with both bands. The arguments are as in `inverse`."""
        design = self.model.sample.design
        name, span = design.numeric(along)
        x = np.linspace(*span, 25)
        fitted = self.get_prediction(design.along(name, x, at), offset)
        ax = plots.canvas(ax, name, self.model.sample.label)
        plots.observations(ax, self.model.sample, name)
        pointwise, band = fitted.bounds(None, False), fitted.bounds(None, True)
        band = np.sort(np.hstack([band, pointwise]))[:, [0, -1]]  # widened, it still holds
        return plots.bands(ax, x, fitted.predicted_mean, pointwise, band, self.level)
