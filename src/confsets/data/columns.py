"""One raw column, as numbers or as labels, with every doubtful case refused."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from confsets import limits
from confsets.errors import DataError, listed
from confsets.toolkit import Array

Column = Array | pd.Categorical

LARGEST = 1e50
NUMERIC_KINDS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}
TIME_KINDS = {"date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64"}
# "1,5", "12 kg", "$3", "<0.1", "2024-01-31"; but not "18-25" or "1st".
LOOKS_NUMERIC = re.compile(
    r"""[\s'"=$€£<>~(+−–-]*(?:
        \d{1,4}([-/.])\w{1,3}\1\d{1,4}(?:[\sT].*)?
        | [.,]?\d[\d.,'’_\s]*(?:e[-+]?\d+)?(?!\d|st$|nd$|rd$|th$)\D{0,12}
    )""",
    re.VERBOSE | re.IGNORECASE,
)


def is_missing(column: pd.Series) -> Array:
    """Which rows hold no value. A cell of blanks holds none."""
    missing = column.isna().to_numpy()
    if pd.api.types.is_float_dtype(column.dtype) and not isinstance(column.dtype, np.dtype):
        # Arrow tells NaN from null.
        return np.asarray(np.isnan(column.to_numpy(float, na_value=np.nan)))
    if not pd.api.types.is_numeric_dtype(column.dtype):
        blanks = [v for v in column.dropna().unique() if isinstance(v, str) and not v.strip()]
        if blanks:
            return np.asarray(missing | column.isin(blanks).to_numpy(bool))
    return missing


def kind_of(column: pd.Series) -> str:
    """ "numbers", "labels" (declared as categories) or "text"."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "labels"
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind in TIME_KINDS or column.dtype.kind in "mM":
        raise DataError(
            f"Column {column.name!r} holds dates or times. Convert it to a number first, such as "
            "the days since a starting date."
        )
    if kind == "complex":
        raise DataError(f"Column {column.name!r} holds complex numbers; pass real ones.")
    return "numbers" if kind in NUMERIC_KINDS or column.dtype.kind in "biuf" else "text"


def as_numbers(column: pd.Series) -> Array:
    """A private float64 copy."""
    if kind_of(column) == "labels":
        column = column.astype(object)
    if kind_of(column) != "numbers":
        raise DataError(
            f"Column {column.name!r} must hold numbers, but holds text: {_odd_first(column)}. "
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
        labels = pd.Categorical(column).remove_unused_categories()
    elif kind == "numbers":
        values = as_numbers(column)
        if not as_labels:
            return values
        whole = (values == np.round(values)).all() and np.abs(values).max() < 2**53
        is_bool = pd.api.types.infer_dtype(column) == "boolean"
        labels = pd.Categorical(values.astype(bool if is_bool else np.int64 if whole else float))
    else:
        if not as_labels:
            _refuse_numbers_as_text(column)
        labels = pd.Categorical(column.astype(str).to_numpy(object))
        _refuse_respellings(str(column.name), list(labels.categories))
    limits.enforce(
        "levels of a categorical input",
        len(labels.categories),
        f"Leave column {column.name!r} out, or merge its levels.",
    )
    return labels


def read_known(column: pd.Series, levels: Sequence[Any]) -> pd.Categorical:
    """New values of a column whose levels the fit has fixed."""
    position = {level: code for code, level in enumerate(levels)}
    codes, found = pd.factorize(column.to_numpy(object))
    unseen = [value for value in found if value not in position]
    if unseen:
        swapped = isinstance(levels[0], str) != isinstance(unseen[0], str)
        cause = "has changed between text and numbers" if swapped else "has unseen levels"
        raise DataError(
            f"Column {column.name!r} {cause}: {listed(unseen)}. "
            f"Use the levels that the fit saw: {listed(levels)}."
        )
    known = np.array([position[value] for value in found], dtype=int)
    return pd.Categorical.from_codes(known[codes], pd.Index(levels))


def _odd_first(column: pd.Series) -> str:
    """The distinct values, led by those that are not plain numbers."""
    values = pd.Series(column.astype(str).unique()[:10_000])
    odd = pd.to_numeric(values, errors="coerce").isna()
    return listed([*values[odd], *values[~odd]], 5)


def _refuse_numbers_as_text(column: pd.Series) -> None:
    shares = column.astype(str).value_counts(normalize=True).head(10_000)
    numeric = np.array([bool(LOOKS_NUMERIC.fullmatch(str(value))) for value in shares.index])
    if numeric.mean() >= 0.5 or shares[numeric].sum() >= 0.5:
        raise DataError(
            f"Column {column.name!r} looks like numbers or dates stored as text: "
            f"{_odd_first(column)}. Convert it (pd.to_numeric, or read_csv's decimal= and "
            "na_values=); if these are labels, say so with .astype('category')."
        )


def _refuse_respellings(name: str, levels: list[str]) -> None:
    spellings = defaultdict(list)
    for level in levels:
        spellings[" ".join(level.split()).casefold()].append(level)
    if any(len(alike) > 1 for alike in spellings.values()):
        found = [level for alike in sorted(spellings.values(), key=len)[::-1] for level in alike]
        raise DataError(
            f"Column {name!r} has labels that differ only in case or spaces; the values found are "
            f"{listed(found)}. Merge them with .str.strip().str.lower(), or keep them apart with "
            ".astype('category')."
        )


def codes(column: pd.Series) -> Array:
    """Cluster labels of any type, as codes from 0 up."""
    found, labels = pd.factorize(column)
    if isinstance(labels[0], str) and not isinstance(column.dtype, pd.CategoricalDtype):
        _refuse_respellings(str(column.name), [str(label) for label in labels])
    return found
