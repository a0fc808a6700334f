"""What a fit remembers of its inputs: the raw variables, and the terms made from them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from confsets.errors import OptionError, choice, listed
from confsets.toolkit import Array


@dataclass(frozen=True)
class Calendar:
    """How a column that is fitted as days is shown: as dates in a time zone, or as durations."""

    dates: bool
    zone: Any = None

    def shown(self, days: Any) -> Any:
        """To the millisecond, which is as much as a float holds of a date."""
        ticks = np.round(np.ravel(days) * 86_400_000).astype("m8[ms]")
        found: Any = pd.Index(ticks + np.datetime64(0, "ms") if self.dates else ticks)
        found = found.tz_localize("UTC").tz_convert(self.zone) if self.zone else found
        return found if np.ndim(days) else found[0]


@dataclass(frozen=True)
class Variable:
    """A raw column: its typical value, and its range or its levels."""

    typical: Any
    span: tuple[float, float] | None = None
    levels: tuple[Any, ...] | None = None
    calendar: Calendar | None = None

    def shown(self, values: Any) -> Any:
        """Numbers as the user's own kind of value."""
        numbers = self.calendar and np.asarray(values).dtype.kind == "f"
        return self.calendar.shown(values) if self.calendar and numbers else values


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
    """A slope along one column or, with `change`, the move of some columns between two values.

    Examples
    --------
    >>> kernel_fit.model.sample.effects
    [Effect(name='x', columns=(0,), change=None)]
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
            unit, start = np.eye(len(term.columns)), len(term.name) + 1
            names = [f"{term.name}[T.{self.names[column][start:]}" for column in term.columns]
            changes = [(j, (unit[term.reference], after)) for j, after in enumerate(unit)]
            return [Effect(names[j], term.columns, c) for j, c in changes if j != term.reference]
        values = X[:, term.columns[0]]
        ends = values.min(keepdims=True), values.max(keepdims=True)
        return [Effect(term.name, term.columns, ends if two_valued(values) else None)]


def two_valued(values: Array) -> bool:
    low, high = values.min(), values.max()
    return bool(low < high and ((values == low) | (values == high)).all())
