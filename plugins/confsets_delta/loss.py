"""A loss as the estimator sees it. `losses.base` makes a family of it."""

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
        The law whose negative log-likelihood L is, with t its natural parameter, if there is one.
    binary : bool
        Whether the response is 0 or 1.
    quadratic : bool
        Whether one Newton step reaches the optimum.
    adapts : bool
        Whether `adapted` has a width to set.
    """

    link_function: Link = Identity()
    distribution: Distribution | None = None
    binary = False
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

    @abstractmethod
    def value(self, y: Array, t: Array) -> Array:
        """L(y, t) for each row."""

    @abstractmethod
    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        """∂L/∂t and ∂²L/∂t² for each row."""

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

    def validate(self, y: Array, name: str) -> None:
        """Raise `DataError` if the response does not suit this loss."""
        with np.errstate(all="ignore"):
            suits = not self.linked or np.isfinite(self.start(y, np.ones(len(y)))).all()
        if not suits:
            raise DataError(
                f"The response {name!r} runs from {y.min():g} to {y.max():g}, which the link of "
                f"{type(self).__name__} cannot reach. Use another family."
            )
