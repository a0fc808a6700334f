"""The outcome of `t_test`, `wald_test` and `wald_test_terms`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from confsets.data.parameters import FloatSeries
from confsets.errors import OptionError
from confsets.report.summary import Summary, percent
from confsets.toolkit import Array


@dataclass(frozen=True, repr=False, eq=False)
class Tests:
    """A table of tests, and the method behind them.

    Attributes
    ----------
    table : DataFrame
        A row a test. From `t_test`: `estimate`, `lower`, `upper`, `null` and `pvalue`.
    """

    __test__ = False

    title: str
    table: pd.DataFrame
    method: str
    least_pvalue: float
    level: float

    def _combinations(self) -> pd.DataFrame:
        if "estimate" not in self.table:
            raise OptionError(
                "A joint test has no one estimate or interval. Use the results' own "
                "params and conf_int(), or t_test."
            )
        return self.table

    @property
    def effect(self) -> Array:
        """The estimate of each combination."""
        return self._combinations()["estimate"].to_numpy()

    @property
    def pvalue(self) -> Any:
        """The p-value, as a float for one test and an array for several."""
        values = self.table["pvalue"].to_numpy()
        return float(values[0]) if len(values) == 1 else values

    @property
    def pvalues(self) -> FloatSeries:
        """The p-values, by name."""
        return self.table["pvalue"].copy()

    def conf_int(self) -> pd.DataFrame:
        """The interval of each combination, at the level that `t_test` was given."""
        return self._combinations()[["lower", "upper"]].copy()

    def summary_frame(self) -> pd.DataFrame:
        """A copy of the table."""
        return self.table.copy()

    def summary(self) -> Summary:
        """The table, with the method."""
        facts = [("Level", percent(self.level))]
        return Summary(self.title, facts, self.table, [self.method], self.least_pvalue)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
