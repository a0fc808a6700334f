"""The part of a design that turns clean columns into a matrix."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from confsets.data.columns import Column
from confsets.toolkit import Array


@dataclass(frozen=True)
class Term:
    """The columns of the matrix that one input makes, and the raw variables behind them."""

    name: str
    columns: tuple[int, ...]
    variables: tuple[str, ...]
    categorical: bool = False
    reference: int = 0


class Encoder(ABC):
    names: list[str]
    terms: list[Term]

    @abstractmethod
    def __call__(self, columns: Mapping[str, Column], count: int) -> Array: ...

    def require_rowwise(self) -> None:  # noqa: B027  (most encoders have nothing to refuse)
        """Refuse new data if a row's encoding depends on the other rows."""


class PlainEncoder(Encoder):
    """Numbers as they are, and a dummy for each level but the first unless `all_levels`."""

    def __init__(self, columns: Mapping[str, Column], all_levels: bool) -> None:
        self.names: list[str] = []
        self.terms: list[Term] = []
        self.first_level = 0 if all_levels else 1
        for name, column in columns.items():
            categorical = isinstance(column, pd.Categorical)
            made = [name]
            if isinstance(column, pd.Categorical):
                made = [f"{name}[{'T.' * self.first_level}{level}]" for level in column.categories]
                made = made[self.first_level :]
            positions = tuple(range(len(self.names), len(self.names) + len(made)))
            self.terms.append(Term(name, positions, (name,), categorical))
            self.names += made

    def __call__(self, columns: Mapping[str, Column], count: int) -> Array:
        parts: Sequence[Array] = [
            column.codes[:, None] == np.arange(self.first_level, len(column.categories))
            if isinstance(column, pd.Categorical)
            else column[:, None]
            for column in columns.values()
        ]
        return np.hstack([np.empty((count, 0)), *parts], dtype=float)
