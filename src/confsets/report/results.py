"""The results that every fit returns: a confidence set, labelled, tabulated and drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from confsets.core.check import diagnostics_table, warning_notes
from confsets.core.confidence_set import ConfidenceSet
from confsets.core.sample import Sample
from confsets.data.hypotheses import independent, read_hypotheses
from confsets.data.parameters import FloatSeries, Vector, optional_alpha, read_values
from confsets.errors import OptionError, choice
from confsets.report.forest import Estimand, forest
from confsets.report.summary import Summary, counted
from confsets.report.tests import Tests
from confsets.toolkit import Array

ALTERNATIVES = {"two-sided": 0, "greater": 1, "less": -1}


@dataclass(frozen=True)
class Origin:
    """What results report of the fit that they came from."""

    nobs: int
    seed: int
    facts: Sequence[tuple[str, object]]
    notes: Sequence[str]


def sample_facts(sample: Sample) -> list[tuple[str, object]]:
    """What every summary says of the data."""
    facts: list[tuple[str, object]] = [("Response", sample.response), ("Observations", sample.nobs)]
    if sample.dropped:
        facts.append(("Missing", f"{counted(sample.dropped, 'row')} dropped"))
    return facts


class Results:
    """A confidence set for a vector of parameters.

    Attributes
    ----------
    level : float
        The coverage level.
    nobs : int
        The observations used.
    seed : int
        Pass it as `rng` to get the same results again.
    """

    def __init__(
        self,
        confidence_set: ConfidenceSet,
        title: str,
        origin: Origin,
        terms: Mapping[str, list[int]] | None = None,
        estimand: Estimand | None = None,
    ) -> None:
        self._set, self._terms = confidence_set, terms
        self._estimand = estimand or Estimand()
        self.title, self.origin = title, origin
        self.level, self.nobs, self.seed = confidence_set.level, origin.nobs, origin.seed

    def labelled(self, values: Array) -> FloatSeries:
        """One value a parameter, under the parameters' names."""
        return pd.Series(values, index=list(self._set.names), dtype=float, copy=True)

    @property
    def params(self) -> FloatSeries:
        """The estimate."""
        return self.labelled(self._set.estimate)

    @property
    def pvalues(self) -> FloatSeries:
        """The p-value of each parameter against zero."""
        return self.labelled(self._set.pvalues())

    @overload
    def contains(self, value: Vector) -> bool: ...
    @overload
    def contains(self, value: Any) -> Any: ...
    def contains(self, value: Any) -> Any:
        """Whether the set holds a vector (a bool), or each row of a (G, k) stack (an array).

        A dict, Series or frame is matched to the parameters by name.
        """
        values, single = read_values(value, self._set.names)
        inside = self._set.contains(values)
        return bool(inside[0]) if single else inside

    @overload
    def pvalue(self, value: Vector) -> float: ...
    @overload
    def pvalue(self, value: Any) -> Any: ...
    def pvalue(self, value: Any) -> Any:
        """The p-value of the test that `contains` inverts, for a vector or a stack."""
        values, single = read_values(value, self._set.names)
        pvalues = self._set.pvalue(values)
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
        bounds = self._set.bounds(optional_alpha(alpha), simultaneous)
        return pd.DataFrame(
            bounds, index=list(self._set.names), columns=["lower", "upper"], copy=True
        )

    def t_test(
        self, hypotheses: Any, alpha: float | None = None, alternative: str = "two-sided"
    ) -> Tests:
        """Test linear combinations one at a time, and give their intervals.

        Parameters
        ----------
        hypotheses : str, dict, array or (array, values)
            Such as `"a - b"`, `"a = 1, 2*b = a"`, `"a = b = 0"`, `{"a": 1}` or `[0, 1, -1]`.
        alpha : float, optional
        alternative : "two-sided", "greater" or "less"
            Where the combination lies if the test rejects. A one-sided test has a one-sided
            interval, with the whole of alpha on that side.
        """
        matrix, targets, labels = read_hypotheses(hypotheses, self._set.names)
        side = ALTERNATIVES[choice("alternative", alternative, ALTERNATIVES)]
        alpha = optional_alpha(alpha)
        level = self.level if alpha is None else 1 - alpha
        if side and level <= 0.5:
            raise OptionError("A one-sided test needs an alpha below 0.5.")
        rows = self._set.test_each(matrix, targets, alpha, side)
        table = pd.DataFrame(rows, index=labels, columns=["estimate", "lower", "upper", "pvalue"])
        table.insert(3, "null", targets)
        title = "Tests of linear combinations" + (f", against {alternative}" if side else "")
        return Tests(title, table, self._set.method, self._set.least_pvalue, level)

    def wald_test(self, hypotheses: Any) -> Tests:
        """Test several linear hypotheses at once, by this result's own method.

        They are written as for `t_test`. Any that follow from the others are not counted.
        """
        matrix, targets, labels = read_hypotheses(hypotheses, self._set.names)
        label = ", ".join(
            f"{name} = {value:g}" for name, value in zip(labels, targets, strict=True)
        )
        rows = independent(matrix, targets)
        pvalue = self._set.test_jointly(matrix[rows], targets[rows])
        table = pd.DataFrame({"df_constraint": len(rows), "pvalue": pvalue}, [label])
        return Tests("Joint test", table, self._set.method, self._set.least_pvalue, self.level)

    def wald_test_terms(self) -> Tests:
        """Test each term against zero, a factor's levels jointly, by this result's own method."""
        unit, single = np.eye(len(self._set.names)), self._set.pvalues()
        terms = self._terms or {name: [j] for j, name in enumerate(self._set.names)}
        rows = {}
        for term, js in terms.items():
            zeros = np.zeros(len(js))
            pvalue = single[js[0]] if len(js) == 1 else self._set.test_jointly(unit[js], zeros)
            rows[term] = len(js), pvalue
        table = pd.DataFrame(list(rows.values()), list(rows), ["df_constraint", "pvalue"])
        method = self._set.method
        if self._terms and any(":" in term for term in terms):
            method += " A term within an interaction is tested at the other's reference, or at 0."
        return Tests("Tests of terms", table, method, self._set.least_pvalue, self.level)

    @property
    def axes(self) -> pd.DataFrame:
        """The ellipsoid's axes, longest first, as `half_length` and then the unit direction."""
        lengths, directions = self._set.axes()
        largest = np.take_along_axis(directions, np.abs(directions).argmax(axis=1)[:, None], 1)
        table = np.column_stack([lengths, directions * np.where(largest < 0, -1, 1)])
        order = np.argsort(-lengths, kind="stable")
        return pd.DataFrame(table[order], columns=["half_length", *self._set.names]).rename_axis(
            "axis"
        )

    @property
    def diagnostics(self) -> pd.DataFrame:
        """Each check, its value, whether it passed, and what it means for you."""
        return diagnostics_table(self._set.checks)

    def summary(self) -> Summary:
        """The results as a table, with what they guarantee and any trouble found."""
        table = self.conf_int()
        table.insert(0, "estimate", self._set.estimate)
        table["p-value"] = self._set.pvalues()
        notes = [*self.origin.notes, *warning_notes(self._set.checks)]
        return Summary(self.title, self.origin.facts, table, notes, self._set.least_pvalue)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the figure that suits these results, and return its Axes."""
        return self.plot_intervals(ax)

    def plot_intervals(
        self, ax: Axes | None = None, *, color: Any = None, numbers: bool = True
    ) -> Axes:
        """A forest plot of the intervals, with their `numbers`. Ratios get a logarithmic axis."""
        return forest(ax, self.plotted(), self._estimand, self.level, color, numbers)

    def plotted(self) -> pd.DataFrame:
        """The rows of the forest plot: `estimate`, `lower` and `upper`."""
        table = self.conf_int()
        table.insert(0, "estimate", self._set.estimate)
        # On the scale of an intercept, the slopes' intervals would be dots.
        return table.drop("Intercept", errors="ignore") if len(table) > 2 else table

    def __repr__(self) -> str:
        size = counted(len(self._set.names), "parameter")
        return f"<{type(self).__name__}: {size}; see .summary()>"
