"""Parameter values and levels, as users write them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from confsets.data import tables
from confsets.errors import DataError, OptionError, listed, nearest
from confsets.toolkit import Array, number

MAX_ALPHA = 0.8  # a judgement: from here on it is a confidence level, given by mistake

# pandas.Series takes no subscript at run time, and `help` leaves an alias unevaluated.
type FloatSeries = pd.Series[float]
type Vector = Sequence[float] | Mapping[str, float] | FloatSeries


def read_alpha(alpha: object) -> float:
    try:
        return number("alpha", alpha, 0, MAX_ALPHA)
    except OptionError as error:
        raise OptionError(f"{error} For 95% confidence pass alpha=0.05.") from None


def optional_alpha(alpha: object) -> float | None:
    return None if alpha is None else read_alpha(alpha)


def require_names(given: Sequence[str], names: Sequence[str]) -> None:
    """Refuse names that are not exactly the parameters', in some order."""
    if unknown := [name for name in given if name not in names]:
        raise DataError(
            f"There is no parameter {unknown[0]!r}.{nearest(unknown[0], names)} "
            f"The parameters are {listed(names)}."
        )
    if absent := [name for name in names if name not in given]:
        raise DataError(f"No value is given for {listed(absent)}; every parameter needs one.")


def read_values(value: Any, names: Sequence[str]) -> tuple[Array, bool]:
    """A (G, k) stack in the parameters' order, and whether `value` was a single vector."""
    if isinstance(value, pd.Series):
        value = value.to_numpy() if isinstance(value.index, pd.RangeIndex) else value.to_dict()
    if isinstance(value, Mapping) or (hasattr(value, "columns") and tables.has_names(value)):
        single = isinstance(value, Mapping) and all(np.ndim(v) == 0 for v in value.values())
        frame = tables.as_frame(value, "The value")
        require_names(list(frame.columns), names)
        value = np.column_stack([tables.column_of(frame, name) for name in names])
        value = value[0] if single else value
    try:
        values = np.array(value, dtype=float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise DataError(f"Parameter values must be numbers: {error}") from None
    if values.ndim > 2 or values.shape[-1] != len(names):
        raise DataError(
            f"Expected shape ({len(names)},) or (G, {len(names)}), for {listed(names)}; "
            f"got {values.shape}."
        )
    if not np.isfinite(values).all():
        raise DataError("Parameter values must be finite; got NaN or inf.")
    return np.atleast_2d(values), values.ndim == 1
