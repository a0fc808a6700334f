"""Arrow and polars data as pandas, with their nulls and the order of their levels."""

from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals as nw
lazy import pyarrow as pa

PANDAS_INDEX = r"__index_level_\d+__"


def is_foreign(data: Any) -> bool:
    """Whether this is a table or a column of Arrow's, or of a library with its interface."""
    exports = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
    return exports and not isinstance(data, pd.Series | pd.DataFrame)


def as_pandas(data: Any) -> pd.DataFrame:
    """A pandas frame. Arrow columns are wrapped without a copy; `without_arrow` converts one."""
    if not type(data).__module__.startswith("pyarrow"):
        return _from_narwhals(data)
    if not hasattr(data, "schema"):
        return pd.DataFrame({"": pd.arrays.ArrowExtensionArray(data)})
    frame: pd.DataFrame = data.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    # A table that pandas saved notes which columns had levels in an order of the user's choosing.
    for saved in (data.schema.pandas_metadata or {}).get("columns", []):
        if saved["pandas_type"] == "categorical" and (name := saved["field_name"]) in frame:
            frame[name] = without_arrow(frame[name], ordered=True)
    return frame.loc[:, ~frame.columns.str.fullmatch(PANDAS_INDEX)]


def without_arrow(column: pd.Series, ordered: bool = False) -> pd.Series:
    """The column in one of pandas' own types. A dictionary with no declared order is sorted."""
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    data = pa.table({"": column.array})[0]
    if not pa.types.is_dictionary(data.type):
        return pd.Series(
            data.to_pandas(integer_object_nulls=True).array, column.index, name=column.name
        )
    # Each chunk has a dictionary of its own, which may hold a null.
    levels = [
        pd.Index(chunk.dictionary.to_pandas(integer_object_nulls=True)) for chunk in data.chunks
    ]
    values = [
        np.array([*known, None], dtype=object)[chunk.indices.cast("int64").fill_null(-1)]
        for known, chunk in zip(levels, data.chunks, strict=True)
    ]
    declared = None
    if ordered or data.type.ordered:
        declared = list(dict.fromkeys(level for known in levels for level in known.dropna()))
    labels = pd.Categorical(np.concatenate([[], *values]), declared, data.type.ordered)
    return pd.Series(labels, column.index, name=column.name)


def _from_narwhals(data: Any) -> pd.DataFrame:
    """Column by column, since polars' own `to_pandas` needs pyarrow."""

    def converted(column: Any) -> Any:
        if column.dtype.is_nested():  # slow to convert, and refused if it is used
            return pd.Series([[]] * len(column))
        if isinstance(column.dtype, nw.Enum):
            return pd.Categorical(column.to_list(), column.dtype.categories, ordered=True)
        if column.dtype.is_integer() and (column.null_count() or column.dtype == nw.Int128):
            return pd.array(column.to_list())  # as floats, long identifiers would merge
        values = column.to_numpy()
        return pd.Categorical(values) if isinstance(column.dtype, nw.Categorical) else values

    table = nw.from_native(data, eager_only=True, allow_series=True)
    columns = [table] if isinstance(table, nw.Series) else table.iter_columns()
    return pd.DataFrame({column.name: converted(column) for column in columns})
