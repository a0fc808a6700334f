"""What a fit remembers of its inputs, so that it reads new data as it read the old."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from confsets.data import columns, tables
from confsets.data.columns import Column
from confsets.data.encoders import Encoder, Term
from confsets.errors import DataError, OptionError, choice, listed
from confsets.toolkit import Array


@dataclass(frozen=True)
class Variable:
    """A raw column: its mean or commonest level, and its range or its levels."""

    typical: Any
    span: tuple[float, float] | None = None
    levels: tuple[Any, ...] | None = None

    @classmethod
    def of(cls, column: Column, weights: Array | None) -> "Variable":
        if isinstance(column, pd.Categorical):
            levels = tuple(column.categories)
            return cls(levels[np.bincount(column.codes, weights).argmax()], levels=levels)
        span = float(column.min()), float(column.max())
        return cls(float(np.average(column, weights=weights)), span)


@dataclass(frozen=True)
class Design:
    """The map from raw columns to the matrix of inputs, which never holds an added intercept."""

    variables: dict[str, Variable]
    encoder: Encoder
    named: bool

    @property
    def names(self) -> list[str]:
        return self.encoder.names

    @property
    def terms(self) -> list[Term]:
        return self.encoder.terms

    def frame(self, new: Any) -> pd.DataFrame:
        """New data under the fit's raw column names: by name if both have names, else in order."""
        names = list(self.variables)
        if isinstance(new, pd.Series) and names and set(names) <= set(new.index):
            new = new.to_dict()  # one row of a frame
        frame = tables.as_frame(new, "The new data")
        if frame.shape == (len(names), 1) and not tables.has_names(new) and np.ndim(new) == 1:
            frame = tables.as_frame([list(new)], "The new data")  # one point
        if tables.has_names(new) and set(names) <= set(frame.columns):
            return frame
        if tables.has_names(new) and self.named:
            tables.column_of(frame, next(name for name in names if name not in frame.columns))
        if frame.shape[1] != len(names):
            raise DataError(
                f"The new data have shape {frame.shape}, but the fit needs one row a point and "
                f"{len(names)} columns: {listed(names)}."
            )
        frame.columns = pd.Index(names)
        return frame

    def encode(self, new: Any) -> Array:
        """The matrix of inputs for new data."""
        frame = self.frame(new)
        if not len(frame):
            raise DataError("The new data have no rows.")
        self.encoder.require_rowwise()
        clean: dict[str, Column] = {}
        for name, variable in self.variables.items():
            column = tables.column_of(frame, name)
            if (missing := columns.is_missing(column)).any():
                raise DataError(
                    f"Column {name!r} of the new data is missing (NaN) in {missing.sum()} rows. "
                    "Drop or fill them."
                )
            levels = variable.levels
            clean[name] = (
                columns.read_known(column, levels) if levels else columns.as_numbers(column)
            )
        return self.encoder(clean, len(frame))

    def numeric(self, name: str | None) -> tuple[str, tuple[float, float]]:
        """A numeric raw column and its range. The name may be left out if only one varies."""
        spans = {k: v.span for k, v in self.variables.items() if v.span and v.span[0] < v.span[1]}
        if name is None and len(spans) != 1:
            raise OptionError(f"Name a numeric column to vary; there are: {listed(spans) or 0}.")
        name = choice("numeric column", name or next(iter(spans)), spans)
        return name, spans[name]

    def along(self, name: str, values: Any, at: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Rows in which one column varies and the others stay at `at`, or else typical."""
        fixed = {name: variable.typical for name, variable in self.variables.items()}
        if at is not None:
            row = tables.as_frame(dict(at) if isinstance(at, pd.Series) else at, "at")
            if len(row) != 1 or not tables.has_names(row):
                raise OptionError("at must give one value for each column that it names.")
            fixed |= {choice("column", key, fixed): row[key].iloc[0] for key in row.columns}
        return pd.DataFrame(fixed | {name: values})
