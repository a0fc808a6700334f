"""What both models have before they are fitted."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd

from confsets.core.sample import Sample
from confsets.data import columns
from confsets.data.formula import callers_names
from confsets.data.source import Source
from confsets.errors import DataError, OptionError
from confsets.toolkit import Array


class Model:
    """A sample and a family. A subclass takes `(y, X, ...)`, where X may be a `Source`."""

    sample: Sample
    exog_names: list[str]
    _source: Source

    @classmethod
    def from_formula(cls, formula: str, data: Any, *args: Any, **options: Any) -> Self:
        """Build the model from a formula and a table. The other arguments are the model's own.

        Parameters
        ----------
        formula : str
            Such as `"y ~ x + C(g)"`, or for counts `"successes + failures ~ x"`.
        data : DataFrame, dict of columns, or a polars or Arrow table
            Holds the columns that the formula names.
        """
        build: Callable[..., Self] = cls
        return build(None, Source.of_formula(formula, data, callers_names()), *args, **options)

    @property
    def endog_names(self) -> str:
        """The response's name."""
        return self.sample.response.name

    def column(self, given: Any, what: str) -> pd.Series:
        """A column's name or a vector, `given` as the option `what`, at the sample's rows."""
        column = self._source.column(given, what)
        column = column if self.sample.rows is None else column.iloc[self.sample.rows]
        if (missing := columns.is_missing(column)).any():
            raise DataError(f"{what} is missing (NaN) in {missing.sum()} rows. Fill them.")
        return column

    def groups(self, given: Any) -> pd.Series:
        """The labels that `by=` stands for."""
        column = self.column(given, "by")
        return pd.Series(columns.read(column, as_labels=True), name=column.name)

    def subset(self, given: Any) -> Array:
        """The rows that `subset=` stands for."""
        column = self.column(given, "subset")
        marks = columns.as_numbers(column) if columns.kind_of(column) == "numbers" else None
        if marks is None or not np.isin(marks, (0, 1)).all():
            raise OptionError("subset must be True or False for each row, as `data.g == 'a'` is.")
        return np.asarray(marks == 1)
