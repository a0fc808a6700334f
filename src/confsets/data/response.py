"""The response: numbers, two labels, or counts of successes and failures."""

from typing import Any

import numpy as np
import pandas as pd

from confsets.core.design import two_valued
from confsets.core.sample import Response
from confsets.data import columns
from confsets.errors import DataError, OptionError, listed
from confsets.toolkit import Array


def read_response(column: pd.Series, event: Any, binary: bool | None) -> tuple[Array, Response]:
    """Code a response. With `binary=None`, it is binary if it has two values."""
    name = str(column.name)
    numeric = columns.kind_of(column) == "numbers"
    if binary is False:
        if event is not None:
            raise OptionError("event= is for a binary family; this family takes numbers.")
        return columns.as_numbers(column), Response(name)
    values = columns.read(column)
    if binary is None and event is None and numeric and not two_valued(np.asarray(values)):
        return np.asarray(values), Response(name)
    found = list(values.categories) if isinstance(values, pd.Categorical) else np.unique(values)
    if len(found) > 2:
        shown = [_show(value, column) for value in found] if numeric else found
        raise DataError(
            f"The response {name!r} must have two values, but has {len(found)}: {listed(shown)}. "
            "Check the arguments' order, recode it, or give counts as 'successes + failures'."
        )
    levels = list(found) if len(found) == 2 else _both_levels(column, found[0], event)
    if event is None:
        event = levels[1]
    elif event not in levels:
        raise OptionError(f"event={event!r} is not a value of {name!r}: {listed(levels)}.")
    return np.asarray(values == event, dtype=float), Response(name, _show(event, column))


def _both_levels(column: pd.Series, only: Any, event: Any) -> list[Any]:
    """The two levels of a response in which only one occurs."""
    if isinstance(column.dtype, pd.CategoricalDtype) and len(column.cat.categories) == 2:
        return list(column.cat.categories)
    if event is not None:
        return [only, event]
    if only in (-1, 0, 1):
        return [min(only, 0), 1]
    raise DataError(
        f"The response {column.name!r} is always {listed([only])}. Say which value is the event "
        "with event=."
    )


def _show(value: Any, column: pd.Series) -> str:
    if pd.api.types.infer_dtype(column) == "boolean":
        return str(bool(value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def read_counts(column: pd.Series, advice: str = "") -> Array:
    """Whole numbers from 0 up."""
    values = columns.as_numbers(column)
    wrong = (values < 0) | (values != np.round(values))
    if wrong.any():
        raise DataError(
            f"{column.name!r} must hold counts (whole numbers from 0 up); found "
            f"{listed(values[wrong], 3)}.{advice}"
        )
    return values


def read_weights(column: pd.Series) -> Array:
    if (values := columns.as_numbers(column)).min(initial=0) < 0:
        raise DataError(f"{column.name!r} must hold weights of 0 or more; found {values.min():g}.")
    return values
