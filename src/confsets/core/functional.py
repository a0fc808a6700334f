"""The functional base class."""

from abc import ABC, abstractmethod
from typing import Any


class Functional(ABC):
    """A finite list of numbers that depend smoothly on the fitted function. Write `linearise`.

    Say what the functional is, and `fit.weighted_sum` or `fit.population_average` derives the rest.
    One that is no such sum gives its own value and derivative, which treat its points as fixed.

    Examples
    --------
    >>> import numpy as np
    >>> import confsets as cs
    >>> class Change(cs.Functional):  # f(2) - f(1)
    ...     def linearise(self, fit):
    ...         return fit.weighted_sum(fit.encode([1.0, 2.0]), values=[-1, 1], names=["change"])
    >>> x = np.linspace(0, 3, 100)
    >>> y = x**2 + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> cs.KernelModel(y, x).fit().conf_set(Change()).params.round().to_dict()
    {'change': 3.0}
    """

    @abstractmethod
    def linearise(self, fit: Any) -> Any:
        """The value and derivative, as a `Linearisation`, at `fit`, a `FittedFunction`."""
