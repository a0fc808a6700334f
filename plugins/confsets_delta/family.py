"""A kernel family from a loss and two derivatives."""

from abc import abstractmethod
from typing import Self

import numpy as np

import confsets as cs
from confsets.toolkit import Array


class Loss(cs.KernelFamily):
    """A convex loss L(y, t) with two continuous derivatives in t. Write `value` and `derivatives`.

    Attributes
    ----------
    exponential_family : bool
        Whether L is a negative log-likelihood with t its natural parameter. Tuning then weighs
        rows by their own curvature, and pools rows with like inputs.
    exact_variance : bool
        Whether the variance of ∂L/∂t is ∂²L/∂t² by construction, as for a binary response.
    quadratic : bool
        Whether one Newton step reaches the optimum.
    linked : bool
        Whether `mean` is other than the identity; if so, write `link` too.
    adapts : bool
        Whether `adapted` has a width to set.

    Examples
    --------
    >>> from confsets_delta import Loss
    >>> class PseudoHuber(Loss):
    ...     def value(self, y, t):
    ...         return np.hypot(1, y - t)
    ...     def derivatives(self, y, t):
    ...         return (t - y) / np.hypot(1, y - t), np.hypot(1, y - t) ** -3
    >>> x = np.linspace(0, 5, 50)
    >>> cs.KernelModel(np.sin(x), x, family=PseudoHuber()).fit().predict([1.0]).round(2)
    array([0.84])
    """

    exponential_family = False
    exact_variance = False
    quadratic = False
    linked = False
    adapts = False

    @abstractmethod
    def value(self, y: Array, t: Array) -> Array:
        """L(y, t) for each row."""

    @abstractmethod
    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        """∂L/∂t and ∂²L/∂t² for each row."""

    def mean(self, t: Array, order: int = 0) -> Array:
        """The response-scale mean at t, or its first or second derivative."""
        return t if order == 0 else np.broadcast_to(float(order == 1), t.shape)

    def link(self, mean: Array) -> Array:
        """The inverse of `mean`."""
        return mean

    def start(self, y: Array, weights: Array) -> Array:
        """A rough t for each row, from which tuning starts."""
        return y

    def adapted(self, residuals: Array, weights: Array) -> Self:
        """A copy in which any width that the user left out suits these residuals."""
        return self

    def validate(self, y: Array, name: str) -> None:
        """Raise `DataError` if the response does not suit this loss."""

    def fit(self, sample: cs.Sample, options: cs.FitOptions) -> cs.KernelFit:
        from confsets_delta.fit import Fit

        self.validate(sample.y, sample.response.name)
        return Fit(self, sample, options)
