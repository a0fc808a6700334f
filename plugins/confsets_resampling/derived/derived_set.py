"""Intervals and tests for some smooth functions of the parameters, from refits."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
lazy from scipy.special import chdtri

from confsets.core.check import Check
from confsets.core.confidence_set import ConfidenceSet
from confsets.errors import OptionError
from confsets.toolkit import Array
from confsets_resampling import diagnostics
from confsets_resampling.derived.quantities import Combined
from confsets_resampling.intervals.combination import Interval
from confsets_resampling.profile.null import Quantity
from confsets_resampling.rank_set import REFIT_METHOD, RankSet


class DerivedSet(ConfidenceSet):
    r"""The values of some quantities ψ(θ) that the penalised likelihood-ratio test accepts.

    .. math:: \{\psi_0 : p(\psi_0) > \alpha\}

    The p-value is that of `BergerBoosTest`, whatever the model's ranker. Simultaneous intervals
    are Bonferroni's. With `log_scale`, the quantities are the logarithms of what is reported.
    """

    def __init__(self, fit: RankSet, quantities: Mapping[str, Quantity], log_scale: bool) -> None:
        self.names = list(quantities)
        self.quantities = list(quantities.values())
        self.level, self.least_pvalue = fit.level, fit.least_pvalue
        self._fit = fit
        self._log_scale = log_scale
        self._identity = np.eye(len(self.names))
        self._tables: dict[int, list[Interval]] = {}
        estimates = [quantity.estimate(fit.region.estimate) for quantity in self.quantities]
        self.estimate = self._reported(np.hstack(estimates))

    @property
    def method(self) -> str:  # type: ignore[override]
        return REFIT_METHOD + self._fit.overdispersion_note

    def _reported(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(values) if self._log_scale else values)

    def _table(self, alpha: float | None = None) -> list[Interval]:
        critical_count = self._fit.critical_count(alpha)
        if critical_count not in self._tables:
            hypotheses = [(quantity, 0.0) for quantity in self.quantities]
            self._tables[critical_count] = self._fit.refit_intervals(hypotheses, critical_count, 0)
        return self._tables[critical_count]

    def bounds(self, alpha: float | None, simultaneous: bool) -> Array:
        if simultaneous:
            alpha = (alpha or 1 - self.level) / len(self.names)
        return self._reported(np.array([row.bounds for row in self._table(alpha)]))

    def pvalues(self) -> Array:
        return np.array([row.pvalue for row in self._table()])

    def test_each(self, matrix: Array, targets: Array, alpha: float | None, side: int) -> Array:
        critical_count = self._fit.critical_count(alpha)
        rows = []
        for row, target in zip(matrix, targets, strict=True):
            quantity, logged = self._combination(row[None], np.array([target]))
            null = np.log(target) if logged else target
            (interval,) = self._fit.refit_intervals([(quantity, null)], critical_count, side)
            values = np.append(quantity.estimate(self._fit.region.estimate), interval.bounds)
            if logged:
                values = self._reported(values)
            rows.append([*values, interval.pvalue])
        return np.array(rows)

    def _combination(self, matrix: Array, targets: Array) -> tuple[Quantity, bool]:
        """The quantity for `matrix @ (the reported values)`, and whether it is their logarithm.

        Ratios stay on the log scale if each row of the matrix just selects one.
        """
        selects_one = (np.count_nonzero(matrix, axis=1) == 1) & (matrix.sum(axis=1) == 1)
        logged = self._log_scale and bool(selects_one.all())
        if logged and targets.min() <= 0:
            raise OptionError("A ratio is positive. Test it against 1, as in 'name = 1'.")
        return Combined.of(self.quantities, matrix, self._log_scale and not logged), logged

    def test_jointly(self, matrix: Array, targets: Array) -> float:
        quantity, logged = self._combination(matrix, targets)
        pvalue = self._fit.full_refits.pvalue(quantity, np.log(targets) if logged else targets)
        return max(pvalue.value, self.least_pvalue)

    def pvalue(self, values: Array) -> Array:
        possible = np.isfinite(values).all(axis=1)
        if self._log_scale:
            possible &= (values > 0).all(axis=1)
        pvalues = np.zeros(len(values))
        pvalues[possible] = [self.test_jointly(self._identity, row) for row in values[possible]]
        return pvalues

    def contains(self, values: Array) -> Array:
        return self.pvalue(values) > self._fit.alpha(self._fit.critical_count(None))

    def axes(self) -> tuple[Array, Array]:
        """Those of the delta method's ellipsoid, at the penalised estimate."""
        region = self._fit.region
        reported = Combined(self.quantities, self._identity, self._log_scale)
        covariance_sqrt = reported.gradients(region.estimate.penalised_mle[None])[0] @ region.basis
        variances, directions = np.linalg.eigh(covariance_sqrt @ covariance_sqrt.T)
        cutoff = chdtri(len(self.names), 1 - self.level)
        return np.sqrt(variances.clip(0) * cutoff), directions.T

    @cached_property
    def checks(self) -> Sequence[Check]:  # type: ignore[override]
        table = self._table()
        widths = np.diff(np.array([row.bounds for row in table]))
        # No error is reported against a width that is 0, infinite or unknown.
        half_widths = np.where(widths > 0, widths / 2, np.inf)
        error = diagnostics.monte_carlo(table, half_widths, self._fit.full_refits.tests[0])
        return [error, *self._fit.model_checks]
