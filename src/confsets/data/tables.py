"""Any table or vector that users hold, as pandas."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from confsets.data import foreign
from confsets.errors import DataError, listed, nearest


def has_names(data: Any) -> bool:
    """Whether `data` carries column names of its own."""
    if isinstance(data, pd.DataFrame):
        return not isinstance(data.columns, pd.RangeIndex)
    if isinstance(data, list | tuple):
        first = data[0] if data else None
        is_record = isinstance(first, Mapping | pd.Series) or hasattr(first, "_fields")
        return is_record and has_names(pd.DataFrame([first]))
    if isinstance(data, np.ndarray):
        return bool(data.dtype.names)
    return isinstance(data, Mapping) or hasattr(data, "columns") or bool(_own_name(data))


def has_index(data: Any) -> bool:
    return isinstance(data, pd.Series | pd.DataFrame)


def _own_name(data: Any) -> str:
    name = getattr(data, "name", None)
    return name if isinstance(name, str) else ""


def as_frame(data: Any, what: str) -> pd.DataFrame:
    """A frame with text column names. Unnamed columns become x1, x2, ..."""
    try:
        frame = _convert(data)
    except (ValueError, TypeError, AttributeError, NotImplementedError) as error:
        raise DataError(f"{what} is not a table of shape (n,) or (n, d): {error}") from None
    frame = frame.copy(deep=False)
    if isinstance(data, pd.DataFrame) and all(type(name) is str for name in data.columns.tolist()):
        return frame
    if has_names(data):
        names = [_own_name(data)] if isinstance(data, pd.Series) else map(str, frame.columns)
    else:
        names = [f"x{j + 1}" for j in range(frame.shape[1])]
    frame.columns = pd.Index(list(names), dtype=object)
    return frame


def _convert(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(data).to_frame()
    if isinstance(data, Mapping):
        same_index({str(name): column for name, column in data.items()})
        columns = {
            k: foreign.as_pandas(v).iloc[:, 0].array if foreign.is_foreign(v) else v
            for k, v in data.items()
        }
        scalars = all(np.ndim(column) == 0 for column in columns.values())
        return pd.DataFrame(columns, index=[0] if scalars else None)
    if isinstance(data, np.ndarray):
        return pd.DataFrame(np.atleast_1d(data), copy=False)
    if np.isscalar(data):
        return pd.DataFrame([data])
    if isinstance(data, list | tuple | range):
        if len({np.shape(row) for row in data if isinstance(row, list | tuple | np.ndarray)}) > 1:
            raise ValueError("its rows differ in length.")
        return pd.DataFrame(list(data))
    if not foreign.is_foreign(data):
        raise TypeError(f"it is a {type(data).__name__}.")
    return foreign.as_pandas(data)


def as_column(data: Any, what: str) -> pd.Series:
    """A vector or a one-column table, under its own name or else `what`."""
    frame = as_frame(data, what)
    if frame.shape[1] != 1 and len(frame):
        raise DataError(f"{what} must be one column; got shape {frame.shape}.")
    column = frame.iloc[:, 0] if frame.shape[1] else pd.Series([], dtype=float)
    column.name = column.name if has_names(data) else what
    return foreign.without_arrow(column)


def column_of(frame: pd.DataFrame, name: str) -> pd.Series:
    """One column by name."""
    found = frame.columns.tolist().count(name)
    if found > 1:
        raise DataError(f"{found} columns are named {name!r}. Rename or drop all but one.")
    if not found:
        raise DataError(
            f"There is no column {name!r}.{nearest(name, frame.columns)} The columns are "
            f"{listed(frame.columns)}; if that is odd, check the file's separator and header."
        )
    return foreign.without_arrow(frame[name])


def same_index(parts: Mapping[str, Any]) -> None:
    """Refuse pandas objects whose rows are labelled differently: pairing them is a guess."""
    labelled = [(k, v.index) for k, v in parts.items() if has_index(v)]
    for name, index in labelled[1:]:
        if len(index) == len(labelled[0][1]) and not index.equals(labelled[0][1]):
            raise DataError(
                f"The indexes of {labelled[0][0]} and {name} disagree. Align them with "
                ".reindex(), or pass .to_numpy() to pair the rows by position."
            )
