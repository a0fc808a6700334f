"""The results of an exact fit."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd

from confsets import parallel, registry
from confsets.data.parameters import Vector, read_alpha, read_values
from confsets.errors import OptionError
from confsets.exact import diagnostics
from confsets.exact.intervals import Interval, interval
from confsets.exact.inverse import inverse_set
from confsets.exact.labels import top_rank
from confsets.exact.prediction import ExactPrediction, fitted_prob
from confsets.exact.region import Region
from confsets.exact.scan import Scan, ranks_of
from confsets.interfaces.check import Check
from confsets.report import plots
from confsets.report.inverse import InverseSet
from confsets.report.results import Results, sample_facts
from confsets.report.summary import Summary, percent
from confsets.toolkit import Array, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from confsets.exact.model import ExactModel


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

    _test_method = (
        "Finite-sample rank tests, not Wald tests: each p-value is the largest that a numerical "
        "search finds under the null hypothesis."
    )

    def __init__(
        self, model: "ExactModel", region: Region, ranks: tuple[int, int], n_jobs: int
    ) -> None:
        self.model, self._region, self.ranks, self.n_jobs = model, region, ranks, n_jobs
        self.m, self.seed, self.nobs = region.labels.m, region.labels.seed, model.sample.nobs
        self.level = (ranks[1] - ranks[0] + 1) / self.m
        self._names = model.exog_names
        self._unit = np.eye(len(self._names))
        self._tables: dict[int, list[Interval]] = {}
        self._projections: dict[int, Array] = {}

    def _need(self, alpha: float | None) -> int:
        """The support at which a search accepts a candidate."""
        return self.m + 1 - (self.ranks[1] if alpha is None else top_rank(alpha, self.m))

    def _accepts(self, ranks: Array) -> Array:
        return np.asarray((self.ranks[0] <= ranks) & (ranks <= self.ranks[1]))

    @property
    def _estimate(self) -> Array:
        return self._region.estimate.params

    @property
    def bse(self) -> "pd.Series[float]":
        """Wald standard errors, for comparison. The intervals do not use them."""
        return self._series(self._region.estimate.errors)

    @property
    def tvalues(self) -> "pd.Series[float]":
        """`params / bse`, for comparison. The p-values do not use them."""
        return self.params / self.bse

    @overload
    def rank(self, value: Vector) -> int: ...
    @overload
    def rank(self, value: Any) -> Any: ...
    def rank(self, value: Any) -> Any:
        """The observed labels' rank, 1 to m, under a vector or each row of a (G, k) stack."""
        values, single = read_values(value, self._names)
        ranks = np.minimum(ranks_of(self._region, values), self.m)
        return int(ranks[0]) if single else ranks

    def _contains(self, values: Array) -> Array:
        return self._accepts(ranks_of(self._region, values))

    def _pvalue(self, values: Array) -> Array:
        return np.asarray((self.m + 1 - ranks_of(self._region, values)) / self.m)

    def scan(self, grid: Mapping[str, Any], n_jobs: int | None = None) -> Scan:
        """Rank every candidate on a grid, given as a dict from each parameter to its values."""
        return Scan(self, grid, self.n_jobs if n_jobs is None else n_jobs)

    def _intervals(self, matrix: Array, targets: Array, need: int, n_jobs: int) -> list[Interval]:
        self._region.warm_up(need)
        hypotheses = list(zip(matrix, targets, strict=True))
        return parallel.run(partial(interval, self._region, need), hypotheses, n_jobs, "intervals")

    def _table(self, need: int, n_jobs: int | None = None) -> list[Interval]:
        if need not in self._tables:
            zeros = np.zeros(len(self._unit))
            self._tables[need] = self._intervals(self._unit, zeros, need, n_jobs or self.n_jobs)
        return self._tables[need]

    def _bounds(self, alpha: float | None, simultaneous: bool, n_jobs: int | None = None) -> Array:
        need, region = self._need(alpha), self._region
        if not (simultaneous and region.focuses):
            return np.array([row.bounds for row in self._table(need, n_jobs)])
        if need not in self._projections:
            region.warm_up(need)
            project = partial(region.project, need=need, focused=False)
            found = parallel.run(project, list(self._unit), n_jobs or self.n_jobs, "intervals")
            self._projections[need] = np.array([projection.bounds for projection in found])
        return self._projections[need]

    def conf_int(
        self, alpha: float | None = None, simultaneous: bool = False, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """As `Results.conf_int`; `n_jobs` overrides the fit's for this search."""
        self._bounds(None if alpha is None else read_alpha(alpha), simultaneous, n_jobs)
        return super().conf_int(alpha, simultaneous)

    def _zero_pvalues(self) -> Array:
        return np.array([row.pvalue for row in self._table(self._need(None))])

    def _test_each(self, matrix: Array, targets: Array, alpha: float | None) -> Array:
        rows = self._intervals(matrix, targets, self._need(alpha), self.n_jobs)
        found = [[*row.bounds, row.pvalue] for row in rows]
        return np.column_stack([self._region.estimate.of(matrix), found])

    def _test_jointly(self, matrix: Array) -> float:
        hints = self._region.centre[0][None]
        return self._region.support(matrix, np.zeros(len(matrix)), self._need(None), hints) / self.m

    def _terms(self) -> dict[str, list[int]]:
        return self.model.terms

    def _axes(self) -> tuple[Array, Array]:
        return self._region.axes(self._need(None))

    def odds_ratios(self, alpha: float | None = None) -> pd.DataFrame:
        """exp of each coefficient and of its interval, for a model of the log-odds."""
        if not getattr(self.model.family, "log_odds", False):
            raise OptionError("Odds ratios need coefficients on the log-odds scale: use 'logit'.")
        table = self.conf_int(alpha)
        table.insert(0, "odds_ratio", self._estimate)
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
        return ExactPrediction(self, model.inputs(new), model.offsets(new, offset), index)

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
        need = self._need(None if alpha is None else read_alpha(alpha))
        return inverse_set(self, number("value", value, 0, 1), along, at, offset, need)

    @cached_property
    def _checks(self) -> Sequence[Check]:
        from scipy.special import ndtri

        estimate, need = self._region.estimate, self._need(None)
        half = ndtri((1 + self.level) / 2) * estimate.errors
        wald = estimate.finite[:, None] + np.outer(half, [-1, 1])
        return diagnostics.checks(self._region, need, self._names, self._table(need), wald)

    def summary(self) -> Summary:
        """The coefficient table, what it guarantees, and any trouble found."""
        table = self.conf_int()
        table.insert(0, "estimate", self._estimate)
        table["p-value"] = self._zero_pvalues()
        if getattr(self.model.family, "log_odds", False):
            table["odds ratio"] = self.odds_ratios()["odds_ratio"].to_numpy()
        level = percent(self.level)
        facts = [
            *sample_facts(self.model.sample),
            ("Events", int(self._region.labels.y.sum())),
            ("Family", registry.name_of(self.model.family)),
            ("Ranker", registry.name_of(self.model.ranker)),
            ("Level", level),
            ("Label sets", f"{self.m}, ranks {self.ranks[0]} to {self.ranks[1]}"),
            ("Seed", self.seed),
        ]
        notes = [
            f"If the family is right, the joint region holds the true parameters with probability "
            f"exactly {level}, at any sample size. Each interval covers with at least {level}.",
            "Bounds and p-values come from a numerical search. The ellipsoid in .axes is a "
            "description of the region, not the region.",
        ]
        return Summary("Exact binary regression", facts, table, notes + self._warnings())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The rank map for two parameters; otherwise a forest plot."""
        bounds = self._bounds(None, True) if len(self._names) == 2 else np.full(1, np.nan)
        if not np.isfinite(bounds).all():
            return self.plot_intervals(ax)
        margins = 0.15 * np.ptp(bounds, axis=1, keepdims=True) * [-1, 1]
        axes = [np.linspace(low, high, 120) for low, high in bounds + margins]
        return self.scan(dict(zip(self._names, axes, strict=True))).plot(ax)

    def _plotted(self) -> list[str]:
        # On the scale of an intercept, the slopes' intervals would be dots.
        slopes = [name for name in self._names if name != "Intercept"]
        return slopes if len(slopes) > 1 else self._names

    def plot_curve(
        self,
        ax: "Axes | None" = None,
        along: str | None = None,
        at: Mapping[str, Any] | None = None,
        offset: float | None = None,
    ) -> "Axes":
        """P(Y=1 | x) along one column, with both bands. The arguments are as in `inverse`."""
        design = self.model.sample.design
        name, span = design.numeric(along)
        x = np.linspace(*span, 25)
        fitted = self.get_prediction(design.along(name, x, at), offset)
        ax = plots.canvas(ax, name, self.model.sample.label)
        plots.observations(ax, self.model.sample, name)
        pointwise, band = fitted._bounds(None, False), fitted._bounds(None, True)
        band = np.sort(np.hstack([band, pointwise]))[:, [0, -1]]  # widened, it still holds
        return plots.bands(ax, x, fitted.predicted_mean, pointwise, band, self.level)
