"""What a fit remembers of its inputs: the raw variables, and the terms made from them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from confsets.errors import OptionError, choice, listed
from confsets.toolkit import Array

MILLISECONDS_PER_DAY = 86_400_000


@dataclass(frozen=True)
class Calendar:
    """How a column that is fitted as days is shown: as dates in a time zone, or as durations."""

    dates: bool
    zone: Any = None

    def shown(self, days: Any) -> Any:
        """Days as dates or durations, to the millisecond, which is all that a float holds."""
        ticks = np.round(np.ravel(days) * MILLISECONDS_PER_DAY).astype("m8[ms]")
        times: Any = pd.Index(ticks + np.datetime64(0, "ms") if self.dates else ticks)
        if self.zone:
            times = times.tz_localize("UTC").tz_convert(self.zone)
        return times if np.ndim(days) else times[0]


@dataclass(frozen=True)
class Variable:
    """A raw column: its typical value, and its range or its levels."""

    typical: Any
    span: tuple[float, float] | None = None
    levels: tuple[Any, ...] | None = None
    calendar: Calendar | None = None

    def shown(self, values: Any) -> Any:
        """The values for display: days as dates or durations, if the column held those."""
        if self.calendar and np.asarray(values).dtype.kind == "f":
            return self.calendar.shown(values)
        return values


@dataclass(frozen=True)
class Term:
    """The columns of the matrix that one input makes, and the raw variables behind them."""

    name: str
    columns: tuple[int, ...]
    variables: tuple[str, ...]
    categorical: bool = False
    reference: int = 0


@dataclass(frozen=True)
class Effect:
    """How one input's effect is measured: by a slope, or by a first difference.

    Attributes
    ----------
    name, columns
        Its label in tables, and the positions in `Sample.X` of the columns that it moves.
    change : (array, array) or None
        Those columns' values before and after, for a first difference; None for a slope.
    """

    name: str
    columns: tuple[int, ...]
    change: tuple[Array, Array] | None = None


class Design(ABC):
    """The map from raw columns to the matrix of inputs, which never holds an added intercept."""

    variables: dict[str, Variable]
    names: list[str]
    terms: list[Term]

    @abstractmethod
    def frame(self, new: Any) -> pd.DataFrame:
        """New data under the fit's raw column names: by name if both have names, else in order."""

    @abstractmethod
    def encode(self, new: Any) -> Array:
        """The matrix of inputs for new data."""

    @abstractmethod
    def along(self, name: str, values: Any, at: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Rows in which one column varies and the others stay at `at`, or else typical."""

    def held(self, name: str, at: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The values at which `along` keeps the other columns."""
        row = self.along(name, [self.variables[name].typical], at)
        return {other: row[other].iloc[0] for other in self.variables if other != name}

    def numeric(self, name: str | None) -> tuple[str, tuple[float, float]]:
        """A numeric raw column and its range. The name may be left out if only one varies."""
        spans = {k: v.span for k, v in self.variables.items() if v.span and v.span[0] < v.span[1]}
        if name is None and len(spans) != 1:
            raise OptionError(f"Name a numeric column to vary; there are: {listed(spans) or 0}.")
        name = choice("numeric column", name or next(iter(spans)), spans)
        return name, spans[name]

    def effects(self, term: Term, X: Array) -> list[Effect]:
        """A slope for a number, and a first difference for a level or a column with two values.

        A factor must have a dummy for every level.
        """
        if term.categorical:
            dummies = np.eye(len(term.columns))
            start = len(term.name) + 1  # "g[a]" becomes "g[T.a]"
            names = [f"{term.name}[T.{self.names[column][start:]}" for column in term.columns]
            return [
                Effect(name, term.columns, (dummies[term.reference], dummies[j]))
                for j, name in enumerate(names)
                if j != term.reference
            ]
        values = X[:, term.columns[0]]
        change = values.min(keepdims=True), values.max(keepdims=True)
        return [Effect(term.name, term.columns, change if two_valued(values) else None)]


def two_valued(values: Array) -> bool:
    low, high = values.min(), values.max()
    return bool(low < high and ((values == low) | (values == high)).all())
