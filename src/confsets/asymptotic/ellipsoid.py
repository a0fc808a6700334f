"""The confidence ellipsoid of a functional."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from confsets import limits, seeds
from confsets.asymptotic import quantiles
from confsets.errors import OptionError
from confsets.interfaces.check import Check
from confsets.interfaces.kernel_family import Inference
from confsets.report import plots
from confsets.report.results import Results
from confsets.report.summary import Summary, percent
from confsets.toolkit import Array, one_thread

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Origin:
    """What a set reports of the fit that it came from."""

    alpha: float
    nobs: int
    seed: int
    facts: Sequence[tuple[str, object]]
    note: str
    checks: Sequence[Check]

    def at(self, alpha: float) -> "Origin":
        return replace(self, alpha=alpha)


@dataclass(frozen=True)
class Shape:
    """The ellipsoid in its own coordinates. Rows of `whitener` give unit variance."""

    whitener: Array
    dimension: float
    df: float

    @classmethod
    def of(cls, inference: Inference) -> "Shape":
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


class Ellipsoid(Results):
    """An asymptotic confidence set for a functional of a kernel fit; see `Results`.

    Examples
    --------
    >>> values = kernel_fit.conf_set("values", at=[1.0, 2.0])
    >>> values.contains(np.sin([1.0, 2.0])), values.contains([0.0, 0.0])
    (True, False)
    """

    _test_method = "Wald tests on the fit's covariance. They are asymptotic, not exact."

    def __init__(self, infer: Callable[[], Inference], title: str, origin: Origin) -> None:
        self._infer, self._title, self._origin = infer, title, origin
        self.level, self.nobs, self.seed = 1 - origin.alpha, origin.nobs, origin.seed

    @cached_property
    def _inference(self) -> Inference:
        return self._infer()

    @cached_property
    def _names(self) -> list[str]:  # type: ignore[override]
        return list(self._inference.names)

    @cached_property
    def _shape(self) -> Shape:
        return Shape.of(self._inference)

    @cached_property
    def _df(self) -> Array | float:
        with one_thread():
            return self._inference.df.each()

    @cached_property
    def _largest(self) -> Array:
        return quantiles.largest_deviations(self._inference, seeds.stream(self.seed, "band"))

    @cached_property
    def _reported(self) -> Inference:
        """The delta method's view of the values on their reported scale."""
        inference = self._inference
        if (scale := inference.scale) is None:
            return inference
        slopes = np.diag(scale.slope(inference.estimate))
        return inference.mapped(scale.forward(inference.estimate), slopes, inference.names)

    def _forward(self, values: Array) -> Array:
        scale = self._inference.scale
        return values if scale is None else scale.forward(values)

    def _gaps(self, values: Array) -> Array:
        if (scale := self._inference.scale) is not None:
            with np.errstate(all="ignore"):
                values = scale.backward(values)
        return np.asarray(values - self._inference.estimate)

    @property
    def _estimate(self) -> Array:
        return self._forward(self._inference.estimate)

    @property
    def _errors(self) -> Array:
        inference = self._inference
        slopes = 1.0 if inference.scale is None else inference.scale.slope(inference.estimate)
        return np.asarray(slopes * np.sqrt(inference.variance))

    @property
    def bse(self) -> "pd.Series[float]":
        """The standard errors."""
        return self._series(self._errors)

    @property
    def tvalues(self) -> "pd.Series[float]":
        """Each estimate over its standard error."""
        return self._series(quantiles.standardised(self._estimate, self._errors))

    @property
    def df(self) -> "pd.Series[float]":
        """The degrees of freedom of each interval; infinite for a normal quantile."""
        return self._series(self._df + np.zeros(len(self._names)))

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`."""
        return pd.DataFrame(self._reported.covariance, index=self._names, columns=self._names)

    def _pvalue(self, values: Array) -> Array:
        return self._shape.pvalue(self._gaps(values))

    def _contains(self, values: Array) -> Array:
        return self._pvalue(values) >= self._origin.alpha

    def _bounds(self, alpha: float | None, simultaneous: bool) -> Array:
        alpha = alpha or self._origin.alpha
        if simultaneous:
            alpha = quantiles.pointwise_alpha(alpha, self._largest, len(self._inference.estimate))
        return self._forward(_intervals(self._inference, alpha, self._df))

    def _zero_pvalues(self) -> Array:
        inference = self._inference
        if inference.scale is not None and not inference.scale.regular_at_zero:
            return np.full(len(self._names), np.nan)
        gaps = self._gaps(np.zeros(len(self._names)))
        return quantiles.t_pvalue(gaps, np.sqrt(inference.variance), self._df)

    def _combined(self, matrix: Array) -> Inference:
        return self._reported.mapped(matrix @ self._estimate, matrix, [])

    def _test_each(self, matrix: Array, targets: Array, alpha: float | None) -> Array:
        combined = self._combined(matrix)
        df = combined.df.each()
        pvalues = quantiles.t_pvalue(combined.estimate - targets, np.sqrt(combined.variance), df)
        if (scale := self._inference.scale) is not None and not scale.regular_at_zero:
            pvalues[targets == 0] = np.nan
        bounds = _intervals(combined, alpha or self._origin.alpha, df)
        return np.column_stack([combined.estimate, bounds, pvalues])

    def _test_jointly(self, matrix: Array) -> float:
        combined = self._combined(matrix)
        return float(Shape.of(combined).pvalue(combined.estimate[None])[0])

    def _radius(self) -> float:
        shape = self._shape
        return float(quantiles.radius_squared(self._origin.alpha, shape.dimension, shape.df) ** 0.5)

    def _axes(self) -> tuple[Array, Array]:
        radius = self._radius()
        spread, turn = np.linalg.eigh(self._reported.covariance)
        return radius * np.sqrt(np.maximum(spread, 0)), turn.T

    def transform(self, func: Callable[[Any], Any]) -> "Ellipsoid":
        """The set for a differentiable function of the values, by the delta method.

        Parameters
        ----------
        func : callable
            Takes the values as an array, in the order of `params`. Returns a number, a vector,
            or a dict of named numbers.
        """
        centre = np.array(self._estimate)
        output = func(centre.copy())

        def numbers(result: Any) -> Array:
            values = list(result.values()) if isinstance(result, Mapping) else result
            return np.asarray(values, dtype=float).ravel()

        steps = 1e-5 * self._errors + 1e-9 * np.abs(centre) + 1e-300
        jacobian = np.column_stack(
            [numbers(func(centre + step)) - numbers(func(centre - step)) for step in np.diag(steps)]
        ) / (2 * steps)
        if not (np.isfinite(jacobian).all() and np.isfinite(numbers(output)).all()):
            raise OptionError("func must be finite and differentiable at the estimate.")
        named = isinstance(output, Mapping | pd.Series)
        names = list(map(str, output.keys())) if named else [f"g{j}" for j in range(len(jacobian))]
        inference = self._reported.mapped(numbers(output), jacobian, names)
        return Ellipsoid(Known(inference), f"Function of: {self._title}", self._origin)

    @property
    def _checks(self) -> Sequence[Check]:
        return [*self._origin.checks, *self._inference.checks]

    def summary(self) -> Summary:
        """The values with their errors, tests and intervals, and what they cover."""
        table = pd.DataFrame({"estimate": self._estimate, "std err": self._errors}, self._names)
        table["t"], table["p-value"] = self.tvalues.to_numpy(), self._zero_pvalues()
        table[["lower", "upper"]] = self._bounds(None, False)
        facts = [*self._origin.facts, ("Level", percent(self.level)), ("Seed", self.seed)]
        return Summary(self._title, facts, table, [self._origin.note, *self._warnings()])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The ellipse and its axes for two values; otherwise a forest plot."""
        if len(self._names) != 2:
            return self.plot_intervals(ax)
        ax = plots.canvas(ax, *self._names)
        centre = self._inference.estimate
        spread, turn = np.linalg.eigh(self._inference.covariance)
        half_axes = self._radius() * np.sqrt(np.maximum(spread, 0))[:, None] * turn.T
        outline = self._forward(centre + plots.circle() @ half_axes).T
        ax.fill(*outline, color=plots.SKY, alpha=0.4, label=f"{percent(self.level)} set")
        for half, label in zip(half_axes, ["axes", None], strict=True):
            line = self._forward(centre + np.linspace(-1, 1, 21)[:, None] * half)
            ax.plot(*line.T, color=plots.BLUE, linewidth=1, label=label)
        ax.plot(*self._estimate, "o", color=plots.VERMILION, label="estimate")
        plots.legend(ax)
        return ax


@dataclass(frozen=True)
class Known:
    """An inference that is already worked out; unlike a lambda, it pickles."""

    inference: Inference

    def __call__(self) -> Inference:
        return self.inference


def _intervals(inference: Inference, alpha: float, df: Array | float) -> Array:
    half = quantiles.t_quantile(alpha, df) * np.sqrt(inference.variance)
    return np.column_stack([inference.estimate - half, inference.estimate + half])
