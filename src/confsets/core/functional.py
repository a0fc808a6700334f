"""The functional base class."""

from abc import ABC, abstractmethod
from typing import Any


class Functional(ABC):
    """A finite list of numbers that depend smoothly on the fitted function. Write `linearise`.

    Say what the functional is, and `fit.weighted_sum` or `fit.population_average` derives the rest.
    One that is no such sum gives its own value and derivative, which treat its points as fixed.

    Examples
    --------
    >>> class Ratio(cs.Functional):
    ...     def linearise(self, fit):
    ...         top, bottom = fit.features(fit.encode([1.0, 2.0]))
    ...         a, b = top @ fit.coef, bottom @ fit.coef
    ...         return cs.Linearisation(np.array([a / b]), np.array([top / b - a * bottom / b**2]))
    >>> kernel_fit.conf_set(Ratio()).conf_int().shape
    (1, 2)
    """

    @abstractmethod
    def linearise(self, fit: Any) -> Any:
        """The `Linearisation` at a `FittedFunction`."""
