"""The user's own function of the parameters."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from confsets.errors import OptionError
from confsets.toolkit import Array
from confsets_resampling.derived.quantities import BlackBox
from confsets_resampling.intervals.region import Region
from confsets_resampling.profile.null import Quantity

# Numerical, in standard errors: the step of a central difference, and the distance from the
# estimate of the points at which the function is checked.
DIFFERENCE_STEP = 1e-7
CHECK_DISTANCE = 0.1


@dataclass(frozen=True)
class UserFunction:
    """A function of a Series of the parameters, as a function of a stack of θ.

    Attributes
    ----------
    func : callable
    names : list of str
        The parameters' names.
    labels : sequence of str
        The outputs' names.
    table_type : callable or None
        If given, `func` is called once, on a table of this type with a column for each parameter.
    """

    func: Callable[[Any], Any]
    names: list[str]
    labels: Sequence[str] = ()
    table_type: Callable[[dict[str, Array]], Any] | None = None

    def outputs(self, theta: Array) -> dict[str, float]:
        returned = self.func(pd.Series(theta, self.names))
        if isinstance(returned, Mapping | pd.Series):
            return {str(name): float(value) for name, value in returned.items()}
        return {f"g{j}": float(value) for j, value in enumerate(np.ravel(returned))}

    def __call__(self, thetas: Array) -> Array:
        """Shape (q, G)."""
        if self.table_type is None:
            values = np.full((len(thetas), len(self.labels)), np.nan)
            for row, theta in zip(values, thetas, strict=True):
                with suppress(ValueError, ArithmeticError):  # θ lies outside its domain
                    row[:] = list(self.outputs(theta).values())
            return values.T
        returned = self.func(self.table_type(dict(zip(self.names, thetas.T, strict=True))))
        if isinstance(returned, Mapping | pd.DataFrame):
            returned = [returned[name] for name in returned]
        return np.array(returned, dtype=float, ndmin=2)

    def component(self, j: int, thetas: Array) -> Array:
        return np.asarray(self(thetas)[j])


def transformed(
    func: Callable[[Any], Any], names: Sequence[str], region: Region
) -> dict[str, Quantity]:
    """A quantity for each of the function's outputs."""
    if not callable(func):
        raise OptionError("transform takes a function, such as lambda b: b['a'] / b['b'].")
    estimate = region.estimate.penalised_mle
    errors = np.linalg.norm(region.basis, axis=1)
    shifts = np.vstack([np.zeros(len(names)), np.diag(errors), -np.diag(errors)])
    nearby = estimate + CHECK_DISTANCE * shifts
    with np.errstate(all="ignore"):
        function = _labelled(UserFunction(func, list(names)), estimate)
        values = function(nearby)
        if not (np.isfinite(values).all() and np.ptp(values, axis=1).all()):
            raise OptionError(
                "func must be finite near the estimate, and depend on the parameters."
            )
        function = _vectorised(function, nearby, values)
    return {
        name: BlackBox(partial(function.component, j), DIFFERENCE_STEP * errors)
        for j, name in enumerate(function.labels)
    }


def _labelled(function: UserFunction, theta: Array) -> UserFunction:
    try:
        return replace(function, labels=list(function.outputs(theta)))
    except KeyError as error:
        names = ", ".join(function.names)
        raise OptionError(f"There is no parameter {error}. They are: {names}.") from None
    except (ValueError, ArithmeticError) as error:
        raise OptionError(f"func fails near the estimate: {error}") from error


def _vectorised(function: UserFunction, thetas: Array, expected: Array) -> UserFunction:
    """The quickest way to call the function that gives the expected values.

    Refits call it for thousands of θ, which is far quicker if it takes them all at once.
    """
    for table_type in (dict, pd.DataFrame):
        vectorised = replace(function, table_type=table_type)
        with suppress(Exception):  # the user's code may fail in any way on a table
            values = vectorised(thetas)
            if values.shape == expected.shape and np.allclose(values, expected, atol=0):
                return vectorised
    return function
