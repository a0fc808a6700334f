"""Designs that read tables, and the one that takes each column as it is."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from confsets.core.design import Design, Term, Variable, two_valued
from confsets.data import columns, dates, tables
from confsets.data.columns import Column
from confsets.errors import DataError, OptionError, choice, listed
from confsets.toolkit import Array


@dataclass(frozen=True)
class Coding:
    """How a model wants its matrix of inputs: with a dummy for `all_levels`, or not the first.

    `require_room` is told the fewest columns that it can have, and may refuse before it is built.
    `design` builds a design of the model's own, from the formula, variables, types and `named`.
    With `dates`, those are read as days.
    """

    all_levels: bool = False
    require_room: Callable[[int], None] | None = None
    design: Callable[..., TableDesign] | None = None
    dates: bool = False


class TableDesign(Design):
    """A design that reads new data as it read the old. `named` says whether those had names."""

    def __init__(self, variables: dict[str, Variable], named: bool) -> None:
        self.variables, self.named = variables, named

    @abstractmethod
    def learn(self, clean: Mapping[str, Column], count: int, coding: Coding) -> Array:
        """Set the names and terms from the fit's own rows, and return their matrix."""

    @abstractmethod
    def matrix(self, clean: Mapping[str, Column], count: int) -> Array:
        """The matrix of inputs for `count` rows of clean columns."""

    def frame(self, new: Any) -> pd.DataFrame:
        names = list(self.variables)
        if isinstance(new, pd.Series) and set(names) & set(new.index):
            new = new.to_dict()  # one row of a frame
        frame = tables.as_frame(new, "The new data")
        if frame.shape == (len(names), 1) and not tables.has_names(new) and np.ndim(new) == 1:
            frame = tables.as_frame([list(new)], "The new data")  # one point
        if tables.has_names(new) and set(names) <= set(frame.columns.tolist()):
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
        frame = self.frame(new)
        if not len(frame):
            raise DataError("The new data have no rows.")
        clean: dict[str, Column] = {}
        for name, variable in self.variables.items():
            column = tables.column_of(frame, name)
            if (missing := columns.is_missing(column)).any():
                raise DataError(
                    f"Column {name!r} of the new data is missing (NaN) in {missing.sum()} rows. "
                    "Drop or fill them."
                )
            column = dates.days(column, variable.calendar) if variable.calendar else column
            clean[name] = self.labels(column) if variable.levels else columns.as_numbers(column)
        return self.matrix(clean, len(frame))

    def labels(self, column: pd.Series) -> pd.Categorical:
        """A factor's column in new data."""
        return columns.read_known(column, self.variables[str(column.name)].levels or ())

    def along(self, name: str, values: Any, at: Mapping[str, Any] | None = None) -> pd.DataFrame:
        fixed = {name: known.shown(known.typical) for name, known in self.variables.items()}
        if at is not None:
            row = tables.as_frame(dict(at) if isinstance(at, pd.Series) else at, "at")
            if len(row) != 1 or not tables.has_names(row):
                raise OptionError("at must give one value for each column that it names.")
            fixed |= {
                choice("column", key, fixed): tables.column_of(row, key).iloc[0]
                for key in row.columns
            }
        return pd.DataFrame(fixed | {name: self.variables[name].shown(values)})


def variable_of(column: Column, weights: Array | None) -> Variable:
    if isinstance(column, pd.Categorical):
        levels = tuple(column.categories)
        return Variable(levels[np.bincount(column.codes, weights).argmax()], levels=levels)
    low, high = float(column.min()), float(column.max())
    mean = float(np.average(column, weights=weights))
    # No row lies between the two values of an indicator, so the commoner one is typical.
    commoner = high if mean > (low + high) / 2 else low
    return Variable(commoner if two_valued(column) else mean, (low, high))


class PlainDesign(TableDesign):
    """Numbers as they are, and dummies for the levels of a factor."""

    def learn(self, clean: Mapping[str, Column], count: int, coding: Coding) -> Array:
        self.names, self.terms = [], []
        self.first_level = 0 if coding.all_levels else 1
        prefix = "" if coding.all_levels else "T."
        for name, column in clean.items():
            categorical = isinstance(column, pd.Categorical)
            names = [name]
            if isinstance(column, pd.Categorical):
                names = [
                    f"{name}[{prefix}{level}]" for level in column.categories[self.first_level :]
                ]
            positions = tuple(range(len(self.names), len(self.names) + len(names)))
            self.terms.append(Term(name, positions, (name,), categorical))
            self.names += names
        if coding.require_room:
            coding.require_room(len(self.names))
        return self.matrix(clean, count)

    def matrix(self, clean: Mapping[str, Column], count: int) -> Array:
        parts: Sequence[Array] = [
            column.codes[:, None] == np.arange(self.first_level, len(column.categories))
            if isinstance(column, pd.Categorical)
            else column[:, None]
            for column in clean.values()
        ]
        return np.hstack([np.empty((count, 0)), *parts], dtype=float)
