"""A loss as the estimator sees it. `losses.base` makes a family of it."""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

import numpy as np

from confsets.core.family import Distribution, Link
from confsets.errors import DataError
from confsets.toolkit import Array
from confsets_families.links import Identity


class LossFunction(ABC):
    """A convex loss L(y, t) with two continuous derivatives in t.

    Attributes
    ----------
    link_function : Link
        From t to the mean that is reported.
    distribution : Distribution or None
        If L is a negative log-likelihood with t as its natural parameter, the distribution.
    binary : bool
        Whether the response is 0 or 1.
    counts : bool
        Whether a response of whole numbers has at least the variance of a Poisson count.
    quadratic : bool
        Whether one Newton step reaches the optimum.
    adapts : bool
        Whether `suited` has a width or a shape to set.
    """

    link_function: Link = Identity()
    distribution: Distribution | None = None
    binary = False
    counts = False
    quadratic = False
    adapts = False

    @cached_property
    def exponential_family(self) -> bool:
        """Whether tuning may weigh rows by their own curvature, and pool rows with like inputs."""
        return isinstance(self.distribution, Distribution)

    @cached_property
    def exact_variance(self) -> bool:
        """Whether the variance of ∂L/∂t is ∂²L/∂t² by construction."""
        return isinstance(self.distribution, Distribution) and self.distribution.binary

    @cached_property
    def linked(self) -> bool:
        """Whether `mean` is other than the identity."""
        return not isinstance(self.link_function, Identity)

    @cached_property
    def has_information(self) -> bool:
        """Whether `scoring` differs from `derivatives`."""
        return type(self).scoring is not LossFunction.scoring

    @abstractmethod
    def value(self, y: Array, t: Array) -> Array:
        """L(y, t) for each row."""

    @abstractmethod
    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        """∂L/∂t and ∂²L/∂t² for each row."""

    def scoring(self, y: Array, t: Array) -> tuple[Array, Array]:
        """∂L/∂t, and the curvature for tuning and covariance: ∂²L/∂t², or its expectation."""
        return self.derivatives(y, t)

    def mean(self, t: Array, order: int = 0) -> Array:
        """The response-scale mean at t, or its first or second derivative."""
        return self.link_function.derivative(t, order)

    def link(self, mean: Array) -> Array:
        """The inverse of `mean`."""
        return self.link_function.link(mean)

    def start(self, y: Array, weights: Array) -> Array:
        """A rough t for each row, from which tuning starts."""
        # Halfway to the overall mean, where a link is finite.
        return self.link((y + np.average(y, weights=weights)) / 2) if self.linked else y

    def adapted(self, residuals: Array, weights: Array) -> Self:
        """A copy in which any width that the user left out suits these residuals."""
        return self

    def suited(self, y: Array, fitted: Array, weights: Array, free: Array | float) -> Self:
        """A copy whose width or shape suits a fit. `free` is 1 - h for each row's leverage h."""
        return self.adapted(y - fitted, weights)

    def blunter(self) -> Self | None:
        """A copy with a wider corner, which is easier to minimise; None if it has none to set."""
        return None

    def dispersed(self) -> Self:
        """A copy whose dispersion is estimated, as in a quasi-likelihood."""
        twin = copy.copy(self)
        twin.exact_variance = False
        return twin

    def facts(self) -> list[tuple[str, object]]:
        """What a summary says of the values that `suited` sets."""
        return []

    def validate(self, y: Array, name: str) -> None:
        """Raise `DataError` if the response does not suit this loss."""
        with np.errstate(all="ignore"):
            suits = not self.linked or np.isfinite(self.start(y, np.ones(len(y)))).all()
        if not suits:
            raise DataError(
                f"The response {name!r} runs from {y.min():g} to {y.max():g}, which the link of "
                f"{type(self).__name__} cannot reach. Use another family."
            )
