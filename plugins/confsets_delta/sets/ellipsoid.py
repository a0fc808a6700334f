"""The confidence ellipsoid of a functional."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from confsets.data.parameters import FloatSeries
from confsets.errors import OptionError
from confsets.report import plots
from confsets.report.forest import Estimand
from confsets.report.results import Origin, Results
from confsets.report.summary import Summary, percent
from confsets.toolkit import Array
from confsets_delta.sets import quantiles
from confsets_delta.sets.wald import WaldSet
from confsets_figures.legend import legend
lazy from confsets_figures.curves import circle

# The step of a central difference is this share of a value's error, plus this share of its size.
STEP_OF_ERROR, STEP_OF_SIZE = 1e-5, 1e-9


class Ellipsoid(Results):
    """An asymptotic confidence set for a functional of a kernel fit; see `Results`.

    Examples
    --------
    >>> import confsets as cs
    >>> from statsmodels.datasets import engel
    >>> res = cs.KernelModel.from_formula("foodexp ~ income", engel.load_pandas().data).fit()
    >>> slopes = res.conf_set("gradient", at=[600, 1500])
    >>> slopes.contains([0.6, 0.5]), slopes.contains([0.0, 0.0])
    (True, False)
    """

    def __init__(
        self,
        wald_set: WaldSet,
        title: str,
        origin: Origin,
        terms: Mapping[str, list[int]] | None = None,
        estimand: Estimand | None = None,
    ) -> None:
        facts = [*origin.facts, ("Level", percent(wald_set.level)), ("Seed", origin.seed)]
        super().__init__(wald_set, title, replace(origin, facts=facts), terms, estimand)
        self._wald_set, self._origin = wald_set, origin

    @property
    def bse(self) -> FloatSeries:
        """The standard errors."""
        return self.labelled(self._wald_set.errors)

    @property
    def tvalues(self) -> FloatSeries:
        """Each estimate over its standard error; for a ratio, its logarithm's."""
        inference = self._wald_set.inference
        if inference.scale is None or not inference.scale.null:
            return self.labelled(
                quantiles.standardised(self._wald_set.estimate, self._wald_set.errors)
            )
        gaps = inference.estimate - inference.scale.backward(np.array(inference.scale.null))
        return self.labelled(quantiles.standardised(gaps, np.sqrt(inference.variance)))

    @property
    def df(self) -> FloatSeries:
        """The degrees of freedom of each interval; infinite for a normal quantile."""
        return self.labelled(self._wald_set.dof + np.zeros(len(self._wald_set.names)))

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`."""
        return pd.DataFrame(
            self._wald_set.reported.covariance,
            index=self._wald_set.names,
            columns=self._wald_set.names,
        )

    def transform(self, func: Callable[[Any], Any]) -> Ellipsoid:
        """The set for a differentiable function of the values, by the delta method.

        Parameters
        ----------
        func : callable
            Takes the values as an array, in the order of `params`. Returns a number, a vector,
            or a dict of named numbers.
        """
        centre = np.array(self._wald_set.estimate)
        output = func(centre.copy())

        def numbers(result: Any) -> Array:
            values = list(result.values()) if isinstance(result, Mapping) else result
            return np.asarray(values, dtype=float).ravel()

        steps = STEP_OF_ERROR * self._wald_set.errors + STEP_OF_SIZE * np.abs(centre)
        steps += np.finfo(float).tiny
        jacobian = np.column_stack(
            [numbers(func(centre + step)) - numbers(func(centre - step)) for step in np.diag(steps)]
        ) / (2 * steps)
        if not (np.isfinite(jacobian).all() and np.isfinite(numbers(output)).all()):
            raise OptionError("func must be finite and differentiable at the estimate.")
        named = isinstance(output, Mapping | pd.Series)
        names = list(map(str, output.keys())) if named else [f"g{j}" for j in range(len(jacobian))]
        inference = self._wald_set.reported.mapped(numbers(output), jacobian, names)
        return Ellipsoid(
            self._wald_set.sibling(inference), f"Function of: {self.title}", self._origin
        )

    def summary(self) -> Summary:
        """The values with their errors, tests and intervals, and what they cover."""
        summary = super().summary()
        table = summary.table
        table["std err"], table["t"] = self.bse.to_numpy(), self.tvalues.to_numpy()
        return replace(
            summary, table=table[["estimate", "std err", "t", "p-value", "lower", "upper"]]
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """The ellipse and its axes for two values; otherwise a forest plot."""
        if len(self._wald_set.names) != 2:
            return self.plot_intervals(ax)
        ax = plots.canvas(ax, *self._wald_set.names)
        centre = self._wald_set.inference.estimate
        eigenvalues, eigenvectors = np.linalg.eigh(self._wald_set.inference.covariance)
        lengths = self._wald_set.radius() * np.sqrt(np.maximum(eigenvalues, 0))
        half_axes = lengths[:, None] * eigenvectors.T
        outline = self._wald_set.forward(centre + circle() @ half_axes).T
        ax.fill(*outline, color=plots.SKY, alpha=0.4, label=f"{percent(self.level)} set")
        for half, label in zip(half_axes, ["axes", None], strict=True):
            line = self._wald_set.forward(centre + np.linspace(-1, 1, 21)[:, None] * half)
            ax.plot(*line.T, color=plots.BLUE, linewidth=1, label=label)
        ax.plot(*self._wald_set.estimate, "o", color=plots.VERMILION, label="estimate")
        legend(ax)
        return ax


class Effects(Ellipsoid):
    """Effects that are read one at a time, so that even two are drawn as a forest plot."""

    def plot(self, ax: Axes | None = None) -> Axes:
        """A forest plot."""
        return self.plot_intervals(ax)
