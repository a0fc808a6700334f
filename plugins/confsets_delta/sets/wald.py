"""The Wald set of an estimate and its covariance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confsets import limits, seeds
from confsets.core.check import Check
from confsets.core.confidence_set import ConfidenceSet
from confsets.errors import OptionError
from confsets.toolkit import Array, one_thread
from confsets_delta.inference import Inference
from confsets_delta.noise import skew
from confsets_delta.sets import quantiles


@dataclass(frozen=True)
class Shape:
    """The ellipsoid in its own coordinates. Rows of `whitener` give unit variance."""

    whitener: Array
    dimension: float
    df: float

    @classmethod
    def of(cls, inference: Inference) -> Shape:
        limits.enforce(
            "values in a joint set",
            len(inference.estimate),
            "Use conf_int(simultaneous=True), which has no such limit.",
        )
        # On the scale of correlations, flatness does not depend on the values' units.
        errors = np.sqrt(inference.variance)
        errors = np.where(errors > 0, errors, 1e-12 * np.maximum(np.abs(inference.estimate), 1e-99))
        spread, turn = np.linalg.eigh(inference.covariance / np.outer(errors, errors))
        floor = inference.resolution * max(spread[-1], 1.0)
        whitener = turn.T / errors / np.sqrt(np.maximum(spread, floor))[:, None]
        dimension = max(float(np.clip(spread / floor, 0, 1).sum()), 1.0)
        resolved = whitener[spread >= min(floor, spread[-1])]
        return cls(whitener, dimension, inference.df.mapped(resolved).joint())

    def pvalue(self, gaps: Array) -> Array:
        finite = np.isfinite(gaps).all(axis=1)
        distances = np.full(len(gaps), np.inf)
        with np.errstate(over="ignore"):
            distances[finite] = ((gaps[finite] @ self.whitener.T) ** 2).sum(axis=1)
        return quantiles.distance_pvalue(distances, self.dimension, self.df)


class WaldSet(ConfidenceSet):
    """The ellipsoid {v: (v - ψ̂)ᵀΣ⁻¹(v - ψ̂) ≤ c}, on the inference's own scale.

    The inference may be a function that gives it, which is then called at first use.
    """

    method = "Wald tests on the fit's covariance. They are asymptotic, not exact."

    def __init__(
        self,
        inference: Inference | Callable[[], Inference],
        alpha: float,
        seed: int,
        fit_checks: Sequence[Check],
    ) -> None:
        self._given, self.alpha, self.seed, self.fit_checks = inference, alpha, seed, fit_checks
        self.level = 1 - alpha

    def sibling(self, inference: Inference, alpha: float | None = None) -> WaldSet:
        """The set of another functional of the same fit."""
        return WaldSet(inference, alpha or self.alpha, self.seed, self.fit_checks)

    @cached_property
    def inference(self) -> Inference:
        return self._given() if callable(self._given) else self._given

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        return list(self.inference.names)

    @property
    def checks(self) -> Sequence[Check]:  # type: ignore[override]
        return [*self.fit_checks, *self.inference.checks]

    @cached_property
    def _shape(self) -> Shape:
        return Shape.of(self.inference)

    @cached_property
    def dof(self) -> Array | float:
        with one_thread():
            return self.inference.df.each()

    @cached_property
    def _largest(self) -> Array:
        return quantiles.largest_deviations(self.inference, seeds.stream(self.seed, "band"))

    @cached_property
    def reported(self) -> Inference:
        """The delta method's view of the values on their reported scale."""
        inference = self.inference
        if (scale := inference.scale) is None:
            return inference
        slopes = np.diag(scale.slope(inference.estimate))
        return inference.mapped(scale.forward(inference.estimate), slopes, inference.names)

    def forward(self, values: Array) -> Array:
        scale = self.inference.scale
        return values if scale is None else scale.forward(values)

    def _gaps(self, values: Array) -> Array:
        if (scale := self.inference.scale) is not None:
            with np.errstate(all="ignore"):
                values = scale.backward(values)
        return np.asarray(values - self.inference.estimate)

    @property
    def estimate(self) -> Array:  # type: ignore[override]
        return self.forward(self.inference.estimate)

    @property
    def errors(self) -> Array:
        inference = self.inference
        slopes = 1.0 if inference.scale is None else inference.scale.slope(inference.estimate)
        return np.asarray(slopes * np.sqrt(inference.variance))

    def pvalue(self, values: Array) -> Array:
        if len(self.inference.estimate) == 1 and np.any(self.inference.df.skews()):  # the interval
            return _pvalues(self.inference, self._gaps(values)[:, 0], self.dof)
        return self._shape.pvalue(self._gaps(values))

    def bounds(self, alpha: float | None, simultaneous: bool) -> Array:
        alpha = alpha or self.alpha
        if simultaneous:
            alpha = quantiles.pointwise_alpha(alpha, self._largest, len(self.inference.estimate))
        inference = self.inference
        bounds = self.forward(_intervals(inference, alpha, self.dof))
        if (scale := inference.scale) is not None and np.any(scale.pseudo_events):
            low, high = scale.forward(np.array([-np.inf, np.inf]))
            bounds[:, 0] = np.maximum(bounds[:, 0] - scale.pseudo_events, low)
            bounds[:, 1] = np.minimum(bounds[:, 1] + scale.pseudo_events * (high < np.inf), high)
        return bounds

    def pvalues(self) -> Array:
        inference = self.inference
        if inference.scale is not None and not inference.scale.regular_at_zero:
            return np.full(len(self.names), np.nan)
        null = 0.0 if inference.scale is None else inference.scale.null
        gaps = self._gaps(np.full(len(self.names), null))
        return _pvalues(inference, gaps, self.dof)

    def _combined(self, matrix: Array) -> Inference:
        return self.reported.mapped(matrix @ self.estimate, matrix, [])

    def test_each(self, matrix: Array, targets: Array, alpha: float | None, side: int) -> Array:
        # A one-sided bound is a two-sided one at twice the alpha.
        combined, alpha = self._combined(matrix), (alpha or self.alpha) * (2 if side else 1)
        df, scale = combined.df.each(), self.inference.scale
        pvalues = _pvalues(combined, targets - combined.estimate, df)
        bounds = _intervals(combined, alpha, df)
        ends = np.tile([-np.inf, np.inf], (len(matrix), 1))
        if scale is not None and not scale.regular_at_zero:
            pvalues[targets == 0] = np.nan
        elif scale is not None:  # a single value is tested on the scale of its own interval
            for row in np.flatnonzero((np.count_nonzero(matrix, 1) == 1) & (matrix.sum(1) == 1)):
                if scale.null and targets[row] <= 0:
                    raise OptionError("A ratio is positive. Test it against 1, as in 'name = 1'.")
                ends[row] = scale.forward(ends[row])
                j, gaps = matrix[row].argmax(), self._gaps(np.full(len(self.names), targets[row]))
                pvalues[row] = np.nan_to_num(_pvalues(self.inference, gaps, self.dof)[j])
                bounds[row] = self.bounds(alpha, False)[j]
        if side:
            pvalues = np.where(side * (combined.estimate - targets) > 0, pvalues, 2 - pvalues) / 2
            bounds[:, int(side > 0)] = ends[:, int(side > 0)]
        return np.column_stack([combined.estimate, bounds, pvalues])

    def test_jointly(self, matrix: Array, targets: Array) -> float:
        combined = self._combined(matrix)
        if len(matrix) == 1 and np.any(combined.df.skews()):
            return float(_pvalues(combined, targets - combined.estimate, combined.df.each())[0])
        return float(Shape.of(combined).pvalue((combined.estimate - targets)[None])[0])

    def radius(self) -> float:
        shape = self._shape
        return float(quantiles.radius_squared(self.alpha, shape.dimension, shape.df) ** 0.5)

    def axes(self) -> tuple[Array, Array]:
        radius = self.radius()
        spread, turn = np.linalg.eigh(self.reported.covariance)
        return radius * np.sqrt(np.maximum(spread, 0)), turn.T


def _intervals(inference: Inference, alpha: float, df: Array | float) -> Array:
    quantile, errors = quantiles.t_quantile(alpha, df), np.sqrt(inference.variance)
    below, above = (skew.reach(quantile, sign * inference.df.skews()) * errors for sign in (-1, 1))
    return np.column_stack([inference.estimate - below, inference.estimate + above])


def _pvalues(inference: Inference, gaps: Array, df: Array | float) -> Array:
    """For values this far above the estimates."""
    errors = quantiles.standardised(gaps, np.sqrt(inference.variance))
    return quantiles.t_pvalue(skew.quantile_at(errors, inference.df.skews()), df)
