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
from confsets_resampling.derived.quantities import Differenced
from confsets_resampling.intervals.region import Region
from confsets_resampling.profile.null import Quantity

# In standard errors: the step of a difference, and how far apart two ways to call it are compared.
STEP, TRIAL = 1e-7, 0.1


@dataclass(frozen=True)
class UserFunction:
    """`func` takes a Series of the parameters or, with a `table`, the columns of many.

    `labels` name its outputs.
    """

    func: Callable[[Any], Any]
    names: list[str]
    labels: Sequence[str] = ()
    table: Callable[[dict[str, Array]], Any] | None = None

    def outputs(self, theta: Array) -> dict[str, float]:
        given = self.func(pd.Series(theta, self.names))
        if isinstance(given, Mapping | pd.Series):
            return {str(name): float(value) for name, value in given.items()}
        return {f"g{j}": float(value) for j, value in enumerate(np.ravel(given))}

    def __call__(self, thetas: Array) -> Array:
        """Shape (q, G)."""
        if self.table is None:
            found = np.full((len(thetas), len(self.labels)), np.nan)
            for row, theta in zip(found, thetas, strict=True):
                with suppress(ValueError, ArithmeticError):  # θ lies outside its domain
                    row[:] = list(self.outputs(theta).values())
            return found.T
        given = self.func(self.table(dict(zip(self.names, thetas.T, strict=True))))
        if isinstance(given, Mapping | pd.DataFrame):
            given = [given[name] for name in given]
        return np.array(given, dtype=float, ndmin=2)

    def one(self, row: int, thetas: Array) -> Array:
        return np.asarray(self(thetas)[row])


def transformed(
    func: Callable[[Any], Any], names: Sequence[str], region: Region
) -> dict[str, Quantity]:
    """A quantity for each of the function's outputs."""
    if not callable(func):
        raise OptionError("transform takes a function, such as lambda b: b['a'] / b['b'].")
    function, anchor = UserFunction(func, list(names)), region.estimate.anchor
    errors = np.linalg.norm(region.basis, axis=1)
    trials = anchor + TRIAL * np.vstack([np.zeros(len(names)), np.diag(errors), -np.diag(errors)])
    with np.errstate(all="ignore"):
        try:
            function = replace(function, labels=list(function.outputs(anchor)))
        except KeyError as error:
            raise OptionError(
                f"There is no parameter {error}. They are: {', '.join(names)}."
            ) from None
        except (ValueError, ArithmeticError) as error:
            raise OptionError(f"func fails near the estimate: {error}") from error
        values = function(trials)
        if not (np.isfinite(values).all() and np.ptp(values, axis=1).all()):
            raise OptionError(
                "func must be finite near the estimate, and depend on the parameters."
            )
        # Refits call it for thousands of θ, which is far quicker if it takes them all at once.
        for table in (pd.DataFrame, dict):  # the last is the quickest
            with suppress(Exception):
                found = (together := replace(function, table=table))(trials)
                if found.shape == values.shape and np.allclose(found, values, atol=0):
                    function = together
    return {
        name: Differenced(partial(function.one, j), STEP * errors)
        for j, name in enumerate(function.labels)
    }
