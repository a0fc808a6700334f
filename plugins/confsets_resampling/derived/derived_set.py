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
from confsets_resampling.rank_set import REFITTED, RankSet


class DerivedSet(ConfidenceSet):
    """The values that the profile test accepts. `ratios` are held as their logarithms."""

    def __init__(self, fit: RankSet, quantities: Mapping[str, Quantity], ratios: bool) -> None:
        self._fit, self._parts, self._ratios = fit, list(quantities.values()), ratios
        self.names, self.level, self.least_pvalue = list(quantities), fit.level, fit.least_pvalue
        self._unit = np.eye(len(self.names))
        self._tables: dict[int, list[Interval]] = {}
        self.estimate = self._shown(
            np.hstack([part.estimate(fit.region.estimate) for part in self._parts])
        )

    @property
    def method(self) -> str:  # type: ignore[override]
        return REFITTED + self._fit.allowance

    def _shown(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(values) if self._ratios else values)

    def _table(self, need: int) -> list[Interval]:
        if need not in self._tables:
            self._tables[need] = self._fit.refitted([(part, 0.0) for part in self._parts], need, 0)
        return self._tables[need]

    def bounds(self, alpha: float | None, simultaneous: bool) -> Array:
        if simultaneous:  # Bonferroni's
            alpha = (alpha or 1 - self.level) / len(self.names)
        table = self._table(self._fit.critical_count(alpha))
        return self._shown(np.array([row.bounds for row in table]))

    def pvalues(self) -> Array:
        return np.array([row.pvalue for row in self._table(self._fit.critical_count(None))])

    def test_each(self, matrix: Array, targets: Array, alpha: float | None, side: int) -> Array:
        found, need = [], self._fit.critical_count(alpha)
        for row, target in zip(matrix[:, None], targets[:, None], strict=True):
            quantity, logged = self._quantity(row, target)
            null = np.log(target[0]) if logged else target[0]
            (one,) = self._fit.refitted([(quantity, null)], need, side)
            values = np.append(quantity.estimate(self._fit.region.estimate), one.bounds)
            found.append([*(self._shown(values) if logged else values), one.pvalue])
        return np.array(found)

    def _quantity(self, matrix: Array, targets: Array) -> tuple[Quantity, bool]:
        """`matrix @ values`, and whether it is held as a logarithm."""
        picks = (np.count_nonzero(matrix, axis=1) == 1) & (matrix.sum(axis=1) == 1)
        if (logged := self._ratios and bool(picks.all())) and targets.min() <= 0:
            raise OptionError("A ratio is positive. Test it against 1, as in 'name = 1'.")
        return Combined.of(self._parts, matrix, self._ratios and not logged), logged

    def test_jointly(self, matrix: Array, targets: Array) -> float:
        quantity, logged = self._quantity(matrix, targets)
        test = self._fit.own_refits.pvalue(quantity, np.log(targets) if logged else targets)
        return max(test.value, self.least_pvalue)

    def pvalue(self, values: Array) -> Array:
        possible = np.isfinite(values).all(axis=1) & ((values > 0).all(axis=1) | (not self._ratios))
        pvalues = np.zeros(len(values))
        pvalues[possible] = [self.test_jointly(self._unit, row) for row in values[possible]]
        return pvalues

    def contains(self, values: Array) -> Array:
        return self.pvalue(values) > self._fit.alpha(self._fit.critical_count(None))

    def axes(self) -> tuple[Array, Array]:
        """Those of the delta method's ellipsoid, at the penalised estimate."""
        region = self._fit.region
        everything = Combined(self._parts, self._unit, self._ratios)
        root = everything.gradients(region.estimate.anchor[None])[0] @ region.basis
        variances, directions = np.linalg.eigh(root @ root.T)
        return np.sqrt(variances.clip(0) * chdtri(len(root), 1 - self.level)), directions.T

    @cached_property
    def checks(self) -> Sequence[Check]:  # type: ignore[override]
        table = self._table(self._fit.critical_count(None))
        bounds = np.array([row.bounds for row in table])
        # For an interval that is open on one side, a half-width is unknown.
        halves = np.where(np.diff(bounds) > 0, np.diff(bounds) / 2, np.inf)
        error = diagnostics.monte_carlo(table, halves, self._fit.own_refits.tests[0])
        return [error, *self._fit.model_checks]
