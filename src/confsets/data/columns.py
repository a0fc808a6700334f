"""One raw column, as numbers or as labels, with every doubtful case refused."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from confsets.data.text import odd_first, refuse_numbers_as_text, refuse_respellings
from confsets.errors import DataError, listed
from confsets.toolkit import Array

Column = Array | pd.Categorical

LARGEST = 1e50  # numerical: up to its sixth power, a value of this size is a finite float
NUMERIC_KINDS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}
TIME_KINDS = {"date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64"}


def is_missing(column: pd.Series) -> Array:
    """Which rows hold no value. A cell of blanks holds none."""
    if column.dtype.kind == "f":  # pandas' nullable floats tell NaN from NA
        return np.asarray(np.isnan(column.array.to_numpy(float, na_value=np.nan)))
    if column.dtype.kind in "biumM" or isinstance(column.dtype, pd.PeriodDtype):
        return np.asarray(pd.isna(column.array))
    try:
        codes, values = pd.factorize(cast(Any, column.values))
    except TypeError:  # they cannot be hashed
        raise DataError(
            f"Column {column.name!r} holds lists or records. Give each part its own column."
        ) from None
    blank = [isinstance(value, str) and not value.strip() for value in values.tolist()]
    return np.asarray(np.array([*blank, True])[codes])  # a null has the code -1


def kind_of(column: pd.Series) -> str:
    """What a column holds: "numbers", "labels" (declared as categories) or "text"."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "labels"
    if column.dtype.kind in "biuf":
        return "numbers"
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind in TIME_KINDS or column.dtype.kind in "mM":
        raise DataError(
            f"Column {column.name!r} holds dates or times. Convert it to a number first, such as "
            "the days since a starting date."
        )
    if kind == "complex":
        raise DataError(f"Column {column.name!r} holds complex numbers; pass real ones.")
    return "numbers" if kind in NUMERIC_KINDS else "text"


def as_numbers(column: pd.Series) -> Array:
    """A private float64 copy."""
    if kind_of(column) == "labels":
        column = column.astype(object)
    if kind_of(column) != "numbers":
        raise DataError(
            f"Column {column.name!r} must hold numbers, but holds text: {odd_first(column)}. "
            "Convert it with pd.to_numeric."
        )
    values = column.to_numpy(np.float64, copy=True, na_value=np.nan)
    require_finite(values, f"Column {column.name!r}", "Correct or drop those rows.")
    return values


def require_finite(values: Array, what: str, remedy: str) -> None:
    size = max(values.max(initial=0), -values.min(initial=0))
    if not np.isfinite(size):
        rows = np.flatnonzero(~np.isfinite(values))
        raise DataError(
            f"{what} is infinite or NaN in {len(rows)} rows, the first at position {rows[0]} "
            f"({values[rows[0]]}). {remedy}"
        )
    if size > LARGEST:
        raise DataError(f"{what} holds {size:.3g}, past the limit of {LARGEST:g}. Rescale it.")


def require_scale(values: Array, what: str) -> None:
    """Refuse a column to fit whose powers would underflow."""
    if 0 < np.ptp(values) < 1 / LARGEST:
        raise DataError(f"{what} spans only {np.ptp(values):.3g}, too little to fit. Rescale it.")


def read(column: pd.Series, *, as_labels: bool = False) -> Column:
    """Numbers as float64 and anything else as categories.

    `as_labels` says that the user asked for categories, with C().
    """
    kind = kind_of(column)
    if kind == "labels":
        return pd.Categorical(column).remove_unused_categories()
    if kind == "numbers":
        return _numbers_as_labels(column) if as_labels else as_numbers(column)
    text: Any = column.astype(str) if column.dtype == object else column
    codes, distinct = pd.factorize(text.values)
    levels, order = np.unique(np.array(distinct.tolist(), dtype=object), return_inverse=True)
    labels = pd.Categorical.from_codes(order[codes], pd.Index(levels.tolist()), validate=False)
    if not as_labels:
        refuse_numbers_as_text(column, levels, np.bincount(labels.codes))
    refuse_respellings(str(column.name), levels.tolist())
    return labels


def _numbers_as_labels(column: pd.Series) -> pd.Categorical:
    values: Any = as_numbers(column)
    if pd.api.types.infer_dtype(column) == "boolean":
        return pd.Categorical(values.astype(bool))
    whole = (values == np.round(values)).all() and np.abs(values).max() < 2**53
    return pd.Categorical(values.astype(np.int64) if whole else values)


def read_known(column: pd.Series, levels: Sequence[Any]) -> pd.Categorical:
    """New values of a column whose levels the fit has fixed."""
    position = {level: code for code, level in enumerate(levels)}
    codes, found = pd.factorize(cast(Any, column.values), use_na_sentinel=False)
    found = found.tolist()
    unseen = [value for value in found if value not in position]
    if unseen:
        same_kind = isinstance(levels[0], str) == isinstance(unseen[0], str)
        swapped = not (same_kind or pd.isna(unseen[0]))
        cause = "has changed between text and numbers" if swapped else "has unseen levels"
        raise DataError(
            f"Column {column.name!r} {cause}: {listed(unseen)}. "
            f"Use the levels that the fit saw: {listed(levels)}."
        )
    known = np.array([position[value] for value in found], dtype=int)
    return pd.Categorical.from_codes(known[codes], pd.Index(levels), validate=False)


def codes(column: pd.Series) -> Array:
    """Cluster labels of any type, as codes from 0 up."""
    found, labels = pd.factorize(column, sort=True)  # so that the rows' order does not matter
    if isinstance(labels[0], str) and not isinstance(column.dtype, pd.CategoricalDtype):
        refuse_respellings(str(column.name), [str(label) for label in labels])
    return found
