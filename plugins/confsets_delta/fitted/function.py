"""The view of a fit that functionals are given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from confsets.core.check import Check
from confsets.core.sample import Sample
from confsets.errors import OptionError
from confsets.toolkit import Array
from confsets_delta.design.operator import AnyRows
from confsets_delta.fitted import averages, sums
from confsets_delta.fitted.averages import Reading
from confsets_delta.fitted.evaluator import STEP_SHARE, Evaluator
from confsets_delta.linearisation import Linearisation, outside_the_data
from confsets_kernels.factor import Factor


class FittedFunction(ABC):
    """A fitted f(x) = features(x) @ coef, on the scale of the loss.

    A family writes the four abstract methods, and the built-in functionals need no more.

    Attributes
    ----------
    coef : (r,) array
        The weights of the features; the intercept, if there is one, is the last.
    sample : Sample
        The data.

    Examples
    --------
    >>> import confsets as cs
    >>> from statsmodels.datasets import engel
    >>> res = cs.KernelModel.from_formula("foodexp ~ income", engel.load_pandas().data).fit()
    >>> f = res.fitted_function
    >>> f.mean(f.features(f.encode([500, 1000])) @ f.coef).round()
    array([354., 648.])
    """

    coef: Array
    sample: Sample

    def encode(self, at: Any) -> Array:
        """Points given as raw columns, as a (q, d) matrix of inputs."""
        return self.sample.design.encode(at)

    @abstractmethod
    def features(self, X: Array) -> Array:
        """The features at each row, shape (q, r)."""

    @abstractmethod
    def feature_slopes(self, X: Array) -> Array:
        """Their derivatives along each input column, shape (q, d, r)."""

    @abstractmethod
    def mean(self, index: Array, order: int = 0) -> Array:
        """The response-scale mean at values of f, or its first or second derivative."""

    def unseen(self, A: Array, B: Array) -> Array:
        """k(a, b) - φ(a)ᵀφ(b), the part of the kernel that the features miss; by default none."""
        return np.zeros((len(A), len(B)))

    def outside(self, X: Array) -> Check:
        """How many of these points lie beyond the range of an input."""
        rows = self.sample.X
        return outside_the_data(X, np.array([rows.min(axis=0), rows.max(axis=0)]), has_prior=False)

    def without_intercept(self, features: Array) -> Array:
        """(q, r) features, as those of f less its intercept."""
        return np.asarray(features * (self.rkhs_weights() > 0))

    @abstractmethod
    def with_coef(self, coef: Array) -> Self:
        """The same features with other weights."""

    def weighted_sum(
        self,
        points: Array,
        values: Any = None,
        slopes: Any = None,
        names: Sequence[str] | None = None,
        which: str = "mean",
        coarse: tuple[Array, Any] | None = None,
    ) -> Linearisation:
        """k sums of the mean μ and its slopes at fixed points; with no weights, μ at each point.

        Parameters
        ----------
        points : (q, d) array
            From `encode`.
        values : (q,) or (k, q) array, optional
            The weights on μ.
        slopes : (q, d) or (k, q, d) array, optional
            The weights on its slopes. A sparse matrix has q times d columns.
        names : sequence of str, optional
        which : "mean" or "linear"
            Whether μ is the mean, or f itself.
        coarse : (points, values), optional
            Nearly the same sums on fewer points, for the unseen part, which costs q².
        """
        fit = self.evaluator().on(which)
        if values is None and slopes is None:
            return replace(sums.each_value(fit, points), names=names)
        if coarse is None:
            return replace(sums.weighted_sum(fit, points, values, slopes), names=names)
        linear = sums.weighted_sum(replace(fit, unseen=None), points, values, slopes)
        return replace(linear, names=names, unseen=sums.weighted_sum(fit, *coarse, None).unseen)

    def population_average(
        self,
        readings: Sequence[Reading | Sequence[Reading]],
        names: Sequence[str] | None = None,
        which: str = "mean",
        subset: Any = None,
        most_rows: int | None = None,
    ) -> Linearisation:
        """k averages over the population that the rows were drawn from.

        Their errors count the sampling of the inputs, and the shrinkage of an effect.

        Parameters
        ----------
        readings : list
            For each average a `Reading`, or a list of them to add up.
        names, which
            As for `weighted_sum`.
        subset : (n,) bool array, optional
            The rows of `sample` that belong to the population; by default all.
        most_rows : int, optional
            To save work, average over at most this many, chosen at random.
        """
        lists = [[part] if isinstance(part, Reading) else part for part in readings]
        subset = None if subset is None else np.asarray(subset)
        linear = averages.population_average(self.evaluator().on(which), lists, subset, most_rows)
        return replace(linear, names=names)

    def rkhs_factor(self) -> Factor:
        """The kernel's factor, if the features are its own, followed by any intercept."""
        raise OptionError(
            f"Norms and inner products need the fit's RKHS, and {type(self).__name__} gives none. "
            "Its family's author can write rkhs_factor."
        )

    def rkhs_weights(self) -> Array:
        """‖f‖² = Σ weightsⱼ coefⱼ². A feature outside the RKHS, as the intercept is, has 0."""
        return 1.0 * (np.arange(len(self.coef)) < self.rkhs_factor().rank)

    def rkhs_members(self, functions: Sequence[Callable[[Array], Any]]) -> Array:
        """The (k, r) coefficients of the projections of these functions on the features."""
        factor = self.rkhs_factor()
        coef = factor.whiten(values_of(functions, factor.pivots))
        return np.pad(coef, ((0, 0), (0, len(self.coef) - factor.rank)))

    def evaluator(self) -> Evaluator:
        """What sums and averages are derived from. Override it only to make them faster."""
        rows = AnyRows(self.features, self.feature_slopes, len(self.coef), self.sample.X)
        unseen = None if type(self).unseen is FittedFunction.unseen else self.unseen
        functions = self.features, self.feature_slopes, self.mean, unseen
        return Evaluator(self.sample, self.coef, *functions, rows, partial(_steps, self.sample.X))


def values_of(functions: Sequence[Callable[[Array], Any]], X: Array) -> Array:
    values = np.array([np.ravel(h(X)) for h in functions], dtype=float)
    if values.shape[1] != len(X):
        raise OptionError("h must map (n, d) inputs to n values.")
    return values


def _steps(rows: Array, points: Array) -> Array:
    span = np.ptp(rows, axis=0)
    return np.broadcast_to(STEP_SHARE * np.where(span > 0, span, 1), points.shape)
