"""Averages over the population of inputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from confsets.errors import OptionError, choice
from confsets.toolkit import Array
from confsets_delta.fitted.averages import Reading
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.functionals.base import OnScale, shown
from confsets_delta.functionals.pointwise import Values
from confsets_delta.linearisation import Linearisation

# Kernel values that a partial dependence may use; past that it averages over fewer rows.
MOST_WORK = 3e8


def _held(columns: Sequence[int], values: Array) -> dict[int, float]:
    return dict(zip(columns, values.tolist(), strict=True))


class AverageSlopes(OnScale):
    """The average slope of each input; for a binary or categorical one, the first difference."""

    def linearise(self, fit: FittedFunction) -> Linearisation:
        effects, readings = fit.sample.effects, []
        for effect in effects:
            if effect.change is None:
                readings.append([Reading(along=effect.columns[0])])
            else:
                before, after = (_held(effect.columns, values) for values in effect.change)
                readings.append([Reading(held=before, weight=-1), Reading(held=after)])
        return fit.population_average(readings, [effect.name for effect in effects], self.which)


class PartialDependence(OnScale):
    """The mean at each value of `grid` in a raw `column`, averaged over the other inputs."""

    def __init__(self, column: str, grid: Any, which: str = "mean") -> None:
        super().__init__(which)
        self.column, self.grid = column, grid

    def linearise(self, fit: FittedFunction) -> Linearisation:
        design = fit.sample.design
        at = design.along(choice("column", self.column, design.variables), self.grid)
        if len(design.variables) == 1:
            return Values(at, self.which).linearise(fit)
        term = next(term for term in design.terms if self.column in term.variables)
        if len(term.variables) > 1:
            raise OptionError(f"{self.column!r} shares the input {term.name!r}; use res.curve.")
        points = fit.encode(at)
        readings = [Reading(held=_held(term.columns, values)) for values in points[:, term.columns]]
        names = [f"{self.column} = {shown(value)}" for value in at[self.column]]
        most = max(int(MOST_WORK / len(points) / max(len(fit.coef), 100)), 1000)
        linear = fit.population_average(readings, names, self.which, most_rows=most)
        return replace(linear, points=points)
