"""The contract that every fit's results keep."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd

from confsets.data.parameters import Vector, read_alpha, read_hypotheses, read_values
from confsets.data.sample import Sample
from confsets.interfaces.check import Check
from confsets.report import plots
from confsets.report.summary import Summary, percent
from confsets.report.tests import Tests
from confsets.toolkit import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Report(ABC):
    """Anything with a summary and diagnostics."""

    @abstractmethod
    def summary(self) -> Summary:
        """The results as a table, with what they guarantee and any trouble found."""

    @abstractmethod
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the natural picture of the results."""

    @property
    @abstractmethod
    def _checks(self) -> Sequence[Check]: ...

    @property
    def diagnostics(self) -> pd.DataFrame:
        """Each check, its value, whether it passed, and what it means for you."""
        rows = [(check.value, check.ok, check.meaning) for check in self._checks]
        names = pd.Index([check.name for check in self._checks], name="check")
        return pd.DataFrame(rows, index=names, columns=["value", "ok", "meaning"])

    def _warnings(self) -> list[str]:
        return [f"Warning ({c.name}): {c.meaning}" for c in self._checks if not c.ok]


def sample_facts(sample: Sample) -> list[tuple[str, object]]:
    """What every summary says of the data."""
    facts: list[tuple[str, object]] = [("Response", sample.response), ("Observations", sample.nobs)]
    if sample.dropped:
        facts.append(("Missing", f"{sample.dropped} row{'s' * (sample.dropped > 1)} dropped"))
    return facts


class Results(Report):
    """A confidence set for a vector of parameters.

    Attributes
    ----------
    level : float
        The coverage level.
    nobs : int
        The observations used.
    seed : int
        Pass it as `rng` to get the same results again.

    Examples
    --------
    >>> isinstance(exact_fit, cs.Results) and isinstance(kernel_fit, cs.Results)
    True
    """

    level: float
    nobs: int
    seed: int
    _names: list[str]
    _test_method: str

    @property
    @abstractmethod
    def _estimate(self) -> Array: ...

    @abstractmethod
    def _contains(self, values: Array) -> Array: ...

    @abstractmethod
    def _pvalue(self, values: Array) -> Array: ...

    @abstractmethod
    def _bounds(self, alpha: float | None, simultaneous: bool) -> Array: ...

    @abstractmethod
    def _zero_pvalues(self) -> Array: ...

    @abstractmethod
    def _test_each(self, matrix: Array, targets: Array, alpha: float | None) -> Array:
        """For each row of matrix @ θ = targets: the estimate, the two bounds and the p-value."""

    @abstractmethod
    def _test_jointly(self, matrix: Array) -> float:
        """The p-value of matrix @ θ = 0."""

    @abstractmethod
    def _axes(self) -> tuple[Array, Array]:
        """The half-lengths, and the unit directions as rows."""

    def _terms(self) -> dict[str, list[int]]:
        return {name: [j] for j, name in enumerate(self._names)}

    def _series(self, values: Array) -> "pd.Series[float]":
        return pd.Series(values, index=self._names, dtype=float, copy=True)

    @property
    def params(self) -> "pd.Series[float]":
        """The estimate."""
        return self._series(self._estimate)

    @property
    def pvalues(self) -> "pd.Series[float]":
        """The p-value of each parameter against zero."""
        return self._series(self._zero_pvalues())

    @overload
    def contains(self, value: Vector) -> bool: ...
    @overload
    def contains(self, value: Any) -> Any: ...
    def contains(self, value: Any) -> Any:
        """Whether the set holds a vector (a bool), or each row of a (G, k) stack (an array).

        A dict, Series or frame is matched to the parameters by name.
        """
        values, single = read_values(value, self._names)
        inside = self._contains(values)
        return bool(inside[0]) if single else inside

    @overload
    def pvalue(self, value: Vector) -> float: ...
    @overload
    def pvalue(self, value: Any) -> Any: ...
    def pvalue(self, value: Any) -> Any:
        """The p-value of the test that `contains` inverts, for a vector or a stack."""
        values, single = read_values(value, self._names)
        pvalues = self._pvalue(values)
        return float(pvalues[0]) if single else pvalues

    def conf_int(self, alpha: float | None = None, simultaneous: bool = False) -> pd.DataFrame:
        """An interval for each parameter, in columns `lower` and `upper`.

        Parameters
        ----------
        alpha : float, optional
            One minus the level; by default the fit's.
        simultaneous : bool
            Whether all the intervals must hold at once.
        """
        bounds = self._bounds(None if alpha is None else read_alpha(alpha), simultaneous)
        return pd.DataFrame(bounds, index=self._names, columns=["lower", "upper"], copy=True)

    def t_test(self, hypotheses: Any, alpha: float | None = None) -> Tests:
        """Test linear combinations one at a time, and give their intervals.

        Parameters
        ----------
        hypotheses : str, array or (array, values)
            Such as `"a - b"`, `"a = 1, 2*b = a"` or `[0, 1, -1]`.
        alpha : float, optional
        """
        matrix, targets, labels = read_hypotheses(hypotheses, self._names)
        rows = self._test_each(matrix, targets, None if alpha is None else read_alpha(alpha))
        table = pd.DataFrame(rows, index=labels, columns=["estimate", "lower", "upper", "pvalue"])
        table.insert(3, "null", targets)
        level = self.level if alpha is None else 1 - alpha
        return Tests("Tests of linear combinations", table, self._test_method, level)

    def wald_test_terms(self) -> Tests:
        """Test each term against zero, a factor's levels jointly, by this result's own method."""
        unit, single = np.eye(len(self._names)), self._zero_pvalues()
        rows = {
            term: (len(js), single[js[0]] if len(js) == 1 else self._test_jointly(unit[js]))
            for term, js in self._terms().items()
        }
        table = pd.DataFrame(list(rows.values()), list(rows), ["df_constraint", "pvalue"])
        return Tests("Tests of terms", table, self._test_method, self.level)

    @property
    def axes(self) -> pd.DataFrame:
        """The ellipsoid's axes, longest first: `half_length`, then the unit direction."""
        lengths, directions = self._axes()
        largest = np.take_along_axis(directions, np.abs(directions).argmax(axis=1)[:, None], 1)
        table = np.column_stack([lengths, directions * np.where(largest < 0, -1, 1)])
        order = np.argsort(-lengths, kind="stable")
        return pd.DataFrame(table[order], columns=["half_length", *self._names]).rename_axis("axis")

    def _plotted(self) -> list[str]:
        return self._names

    def plot_intervals(self, ax: "Axes | None" = None) -> "Axes":
        """A forest plot of the intervals."""
        names, label = self._plotted(), f"estimate and {percent(self.level)} interval"
        return plots.forest(ax, self.params[names], self.conf_int().loc[names].to_numpy(), label)

    def __repr__(self) -> str:
        count = len(self._names)
        return f"<{type(self).__name__}: {count} parameter{'s' * (count > 1)}; see .summary()>"
