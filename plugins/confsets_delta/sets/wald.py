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

# A value with no error gets this share of its size as one, and at least this size. A numerical
# tolerance.
MIN_RELATIVE_ERROR = 1e-12
MIN_SIZE = 1e-99


@dataclass(frozen=True)
class Mahalanobis:
    r"""The squared Mahalanobis distance of a joint set, with its reference distribution.

    .. math::

        d^2 = (v - \hat\psi)^\top \Sigma^{-1} (v - \hat\psi) = \lVert W (v - \hat\psi) \rVert^2

    W is `whitener`. The eigenvalues of the correlation matrix are first raised to a floor, which is
    `Inference.resolution` times the largest. One below the floor counts towards `dimension` only by
    its share of the floor.
    """

    whitener: Array
    dimension: float
    df: float

    @classmethod
    def of(cls, inference: Inference) -> Mahalanobis:
        limits.enforce(
            "values in a joint set",
            len(inference.estimate),
            "Use conf_int(simultaneous=True), which has no such limit.",
        )
        # On the scale of correlations, flatness does not depend on the values' units.
        errors = np.sqrt(inference.variance)
        sizes = np.maximum(np.abs(inference.estimate), MIN_SIZE)
        errors = np.where(errors > 0, errors, MIN_RELATIVE_ERROR * sizes)
        eigenvalues, eigenvectors = np.linalg.eigh(inference.covariance / np.outer(errors, errors))
        floor = inference.resolution * max(eigenvalues[-1], 1.0)
        whitener = eigenvectors.T / errors / np.sqrt(np.maximum(eigenvalues, floor))[:, None]
        dimension = max(float(np.clip(eigenvalues / floor, 0, 1).sum()), 1.0)
        resolved = whitener[eigenvalues >= min(floor, eigenvalues[-1])]
        return cls(whitener, dimension, inference.df.mapped(resolved).joint())

    def pvalue(self, gaps: Array) -> Array:
        finite = np.isfinite(gaps).all(axis=1)
        distances = np.full(len(gaps), np.inf)
        with np.errstate(over="ignore"):
            distances[finite] = ((gaps[finite] @ self.whitener.T) ** 2).sum(axis=1)
        return quantiles.distance_pvalue(distances, self.dimension, self.df)


class WaldSet(ConfidenceSet):
    r"""The Wald set, on the inference's own scale.

    .. math::

        \{v : (v - \hat\psi)^\top \Sigma^{-1} (v - \hat\psi) \le c\}

    c is `quantiles.radius_squared`. The inference may be a function that gives it, which is then
    called at first use.
    """

    method = "Wald tests on the fit's covariance. They are asymptotic, not exact."

    def __init__(
        self,
        inference: Inference | Callable[[], Inference],
        alpha: float,
        seed: int,
        fit_checks: Sequence[Check],
    ) -> None:
        self._given = inference
        self.alpha = alpha
        self.seed = seed
        self.fit_checks = fit_checks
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
    def _mahalanobis(self) -> Mahalanobis:
        return Mahalanobis.of(self.inference)

    @cached_property
    def dof(self) -> Array | float:
        with one_thread():
            return self.inference.df.each()

    @cached_property
    def _largest_deviations(self) -> Array:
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
        # The set of one skewed value is its interval.
        if len(self.inference.estimate) == 1 and np.any(self.inference.df.skews()):
            return interval_pvalues(self.inference, self._gaps(values)[:, 0], self.dof)
        return self._mahalanobis.pvalue(self._gaps(values))

    def bounds(self, alpha: float | None, simultaneous: bool) -> Array:
        """The (k, 2) intervals on the reported scale: `interval_bounds`, through any `Scale`.

        A band takes each interval at `quantiles.pointwise_alpha`. Where the fit added
        pseudo-events, the lower bound falls by their rate; so does a probability's upper bound
        rise.
        """
        alpha = alpha or self.alpha
        if simultaneous:
            alpha = quantiles.pointwise_alpha(
                alpha, self._largest_deviations, len(self.inference.estimate)
            )
        inference = self.inference
        bounds = self.forward(interval_bounds(inference, alpha, self.dof))
        if (scale := inference.scale) is not None and np.any(scale.pseudo_events):
            low, high = scale.forward(np.array([-np.inf, np.inf]))
            bounds[:, 0] = np.maximum(bounds[:, 0] - scale.pseudo_events, low)
            if high < np.inf:
                bounds[:, 1] = np.minimum(bounds[:, 1] + scale.pseudo_events, high)
        return bounds

    def pvalues(self) -> Array:
        inference = self.inference
        if inference.scale is not None and not inference.scale.regular_at_zero:
            return np.full(len(self.names), np.nan)
        null = 0.0 if inference.scale is None else inference.scale.null
        gaps = self._gaps(np.full(len(self.names), null))
        return interval_pvalues(inference, gaps, self.dof)

    def _combined(self, matrix: Array) -> Inference:
        return self.reported.mapped(matrix @ self.estimate, matrix, [])

    def test_each(self, matrix: Array, targets: Array, alpha: float | None, side: int) -> Array:
        """The estimate, bounds and p-value of each row of `matrix @ ψ = targets`."""
        alpha = alpha or self.alpha
        if side:  # a one-sided bound is a two-sided one at twice the alpha
            alpha *= 2
        combined = self._combined(matrix)
        df = combined.df.each()
        pvalues = interval_pvalues(combined, targets - combined.estimate, df)
        bounds = interval_bounds(combined, alpha, df)
        ends = np.tile([-np.inf, np.inf], (len(matrix), 1))
        scale = self.inference.scale
        if scale is not None and not scale.regular_at_zero:
            pvalues[targets == 0] = np.nan
        elif scale is not None:  # a single value is tested on the scale of its own interval
            single = (np.count_nonzero(matrix, 1) == 1) & (matrix.sum(1) == 1)
            for row in np.flatnonzero(single):
                if scale.null and targets[row] <= 0:
                    raise OptionError("A ratio is positive. Test it against 1, as in 'name = 1'.")
                j = matrix[row].argmax()
                gaps = self._gaps(np.full(len(self.names), targets[row]))
                pvalues[row] = np.nan_to_num(interval_pvalues(self.inference, gaps, self.dof)[j])
                bounds[row] = self.bounds(alpha, False)[j]
                ends[row] = scale.forward(ends[row])
        if side:
            pvalues = np.where(side * (combined.estimate - targets) > 0, pvalues, 2 - pvalues) / 2
            open_side = 1 if side > 0 else 0
            bounds[:, open_side] = ends[:, open_side]
        return np.column_stack([combined.estimate, bounds, pvalues])

    def test_jointly(self, matrix: Array, targets: Array) -> float:
        combined = self._combined(matrix)
        if len(matrix) == 1 and np.any(combined.df.skews()):
            return float(
                interval_pvalues(combined, targets - combined.estimate, combined.df.each())[0]
            )
        return float(Mahalanobis.of(combined).pvalue((combined.estimate - targets)[None])[0])

    def radius(self) -> float:
        distance = self._mahalanobis
        return float(quantiles.radius_squared(self.alpha, distance.dimension, distance.df) ** 0.5)

    def axes(self) -> tuple[Array, Array]:
        radius = self.radius()
        eigenvalues, eigenvectors = np.linalg.eigh(self.reported.covariance)
        return radius * np.sqrt(np.maximum(eigenvalues, 0)), eigenvectors.T


def interval_bounds(inference: Inference, alpha: float, df: Array | float) -> Array:
    r"""Each value's interval, before any link.

    .. math::

        \bigl[\hat\psi - c(q, -\gamma)\,\mathrm{se},\ \hat\psi + c(q, \gamma)\,\mathrm{se}\bigr],
        \qquad \mathrm{se} = \sqrt{\Sigma_{jj}}, \qquad q = t_\nu^{-1}(1 - \alpha/2)

    ν is `df`, γ the estimate's skewness, and c is `skew.skewed_quantile`, which is q if γ = 0.
    """
    quantile = quantiles.t_quantile(alpha, df)
    errors = np.sqrt(inference.variance)
    skewness = inference.df.skews()
    lower = inference.estimate - skew.skewed_quantile(quantile, -skewness) * errors
    upper = inference.estimate + skew.skewed_quantile(quantile, skewness) * errors
    return np.column_stack([lower, upper])


def interval_pvalues(inference: Inference, gaps: Array, df: Array | float) -> Array:
    """The α at which a bound of `interval_bounds` lies `gaps` above the estimate."""
    statistics = quantiles.standardised(gaps, np.sqrt(inference.variance))
    return quantiles.t_pvalue(skew.symmetric_quantile(statistics, inference.df.skews()), df)
