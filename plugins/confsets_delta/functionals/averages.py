"""Averages over the population of inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from confsets.core.design import Design, Term
from confsets.errors import OptionError, choice
from confsets.toolkit import Array
from confsets_delta.design.operator import holding
from confsets_delta.fitted.averages import Reading
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.functionals.base import OnScale, shown
from confsets_delta.functionals.pointwise import Values
from confsets_delta.linearisation import Linearisation
from confsets_delta.terms.inputs import Inputs

# The kernel values that a partial dependence may use; past that it averages over fewer rows, but at
# least this many. A row costs at least as much as so many features. A choice of speed or memory.
MAX_WORK = 3e8
MIN_AVERAGED_ROWS = 1000
MIN_ROW_COST = 100


def held_at(columns: Sequence[int], values: Array) -> dict[int, float]:
    return dict(zip(columns, values.tolist(), strict=True))


class AverageSlopes(OnScale):
    r"""The average slope of each input; for a binary or categorical one, the first difference.

    .. math::

        \frac1n \sum_i \partial_j \mu(x_i) \qquad \text{or} \qquad
        \frac1n \sum_i \{\mu(x_i \mid x_j = b) - \mu(x_i \mid x_j = a)\}
    """

    def linearise(self, fit: FittedFunction) -> Linearisation:
        effects = fit.sample.effects
        readings = []
        if not effects:  # every factor is random, or too large to tabulate
            return fit.population_average([Reading()], ["mean"], self.which)
        for effect in effects:
            if effect.change is None:
                readings.append([Reading(along=effect.columns[0])])
            else:
                before, after = (held_at(effect.columns, values) for values in effect.change)
                readings.append([Reading(held=before, weight=-1), Reading(held=after)])
        return fit.population_average(readings, [effect.name for effect in effects], self.which)


class PartialDependence(OnScale):
    r"""The mean at each value v of `grid` in a raw `column` j, averaged over the other inputs.

    .. math::

        \frac1n \sum_i \mu(x_i \mid x_j = v)

    The columns in `at` are set to its values in every row. With a `baseline`, the same average
    with those values in place of `at`'s is subtracted.
    """

    def __init__(
        self,
        column: str,
        grid: Any,
        which: str = "mean",
        at: Mapping[str, Any] | None = None,
        baseline: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(which)
        self.column, self.grid = column, grid
        self.at, self.baseline = dict(at if at is not None else {}), baseline

    def linearise(self, fit: FittedFunction) -> Linearisation:
        design = fit.sample.design
        rows = design.along(choice("column", self.column, design.variables), self.grid)
        at = self._held(fit, self.at)
        if len(design.variables) == 1 and fit.sample.offset is None and self.baseline is None:
            return Values(rows, self.which).linearise(fit)
        points, held = settings(fit, self.column, self.grid)
        names = [f"{self.column} = {shown(value)}" for value in rows[self.column]]
        readings = [[Reading(held=at | values)] for values in held]
        if self.baseline is not None:
            other = at | self._held(fit, self.baseline)
            for parts, values in zip(readings, held, strict=True):
                parts.append(Reading(held=other | values, weight=-1))
        most = most_rows(fit, sum(map(len, readings)))
        linear = fit.population_average(readings, names, self.which, most_rows=most)
        return replace(linear, points=holding(points, at))

    def _held(self, fit: FittedFunction, values: Mapping[str, Any]) -> dict[int, float]:
        """The input columns that these raw values set."""
        others = [name for name in fit.sample.design.variables if name != self.column]
        held: dict[int, float] = {}
        for name, value in values.items():
            held |= settings(fit, choice("other column", name, others), [value])[1][0]
        return held


def inputs_of(design: Design, column: str) -> list[Term]:
    """The inputs that move with a raw column. A random effect of it and others stays as it is."""
    random = design.random if isinstance(design, Inputs) else set()
    own = [term for term in design.terms if column in term.variables]
    own = [t for t in own if len(t.variables) == 1 or t.columns[0] not in random] or own
    if shared := [term.name for term in own if len(term.variables) > 1]:
        raise OptionError(f"{column!r} shares the input {shared[0]!r}; use res.curve.")
    return own


def settings(fit: FittedFunction, column: str, values: Any) -> tuple[Array, list[dict[int, float]]]:
    """Typical rows with a raw column at each value, and what its inputs are held at there."""
    design = fit.sample.design
    columns = [j for term in inputs_of(design, column) for j in term.columns]
    points = fit.encode(design.along(column, values))
    return points, [held_at(columns, row) for row in points[:, columns]]


def most_rows(fit: FittedFunction, averages: int) -> int:
    """How many rows each of so many averages can afford."""
    return max(int(MAX_WORK / averages / max(len(fit.coef), MIN_ROW_COST)), MIN_AVERAGED_ROWS)
