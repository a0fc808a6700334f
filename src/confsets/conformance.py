"""The assertions that the checks share. None is an `assert`, which python -O would remove."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
lazy from joblib import wrap_non_picklable_objects

from confsets.toolkit import Array

# Numerical tolerances, for a plugin's arithmetic and for the error of a central difference.
SMALLEST_SCALE = 1e-12  # keeps a relative gap finite where both sides are 0
NEGLIGIBLE_DERIVATIVE = 1e-8  # below this a difference is rounding alone
DERIVATIVE_TOLERANCE = 1e-3  # relative


def require(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


@contextmanager
def checking(plugin: object, base: Any) -> Iterator[None]:
    """Check what every plugin needs, and put the plugin's name on any failure inside."""
    require(isinstance(plugin, base), f"Expected an instance of the base class; got {plugin!r}.")
    name = type(plugin).__name__
    try:
        pickle.loads(pickle.dumps(wrap_non_picklable_objects(plugin, keep_wrapper=False)))
    except Exception as error:
        raise AssertionError(
            f"{name} cannot reach a worker: it does not pickle ({error})."
        ) from None
    try:
        yield
    except AssertionError as error:
        raise AssertionError(f"{name}: {error}") from error.__cause__
    except Exception as error:
        raise AssertionError(f"{name} raised {type(error).__name__}: {error}") from error


def require_shape(values: Any, shape: tuple[int, ...], what: str) -> Array:
    found = np.asarray(values, dtype=float)
    require(found.shape == shape, f"{what} must have shape {shape}, not {found.shape}.")
    require(not np.isnan(found).any(), f"{what} must hold no NaN.")
    return found


def require_close(got: Array, want: Array, fault: str, tolerance: float = 1e-8) -> None:
    gap = np.abs(got - want).max() / max(np.abs(want).max(), np.abs(got).max(), SMALLEST_SCALE)
    require(gap <= tolerance, f"{fault} (relative gap {gap:.2g}).")


def require_derivative(
    given: Array, function: Callable[[float], Array], what: str, step: float = 1e-5
) -> None:
    """`given` must be the derivative of `function` at 0."""
    numerical = (function(step) - function(-step)) / (2 * step)
    if max(np.abs(given).max(), np.abs(numerical).max()) > NEGLIGIBLE_DERIVATIVE:
        fault = f"{what} is not the derivative that differences give"
        require_close(given, numerical, fault, DERIVATIVE_TOLERANCE)
