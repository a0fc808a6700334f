"""The slices through a fit that make its curves: their grids, and what their figures show."""

from collections.abc import Container, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from confsets.core.design import two_valued
from confsets.data import columns, dates, tables
from confsets.errors import OptionError
from confsets.report.summary import setting
from confsets.toolkit import Array
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.noise.counts import success_shares
from confsets_delta.sets.curves import Scene
from confsets_delta.specification import Specification
from confsets_delta.terms.inputs import Inputs
from confsets_figures import data

# The points of a curve, and those of a surface in all.
CURVE_POINTS, MESH_POINTS = 100, 900
# A curve with a periodic term gets more, up to a limit that keeps its band quick.
POINTS_A_CYCLE, MAX_CURVE_POINTS = 24, 1500
# From this many points along one column, a set of values is easier to read as a curve.
MIN_CURVE_POINTS = 8
# The functionals with a value at each point: how its label starts, and its null.
POINTWISE = {
    "values": ("", None),
    "contrast": ("difference in ", 0.0),
    "gradient": ("slope of ", 0.0),
}
AVERAGED = "averaged over the other inputs"


class Slices:
    """Those of one fit."""

    def __init__(self, model: Specification, function: FittedFunction) -> None:
        self.model, self.function, self.design = model, function, model.sample.design

    def grid(
        self, column: str | None, given: Any, within: Mapping[str, Any] | None = None
    ) -> pd.Index:
        """The given values of a column; or its levels, or points across its range.

        That range is over the rows at the levels `within`.
        """
        variable = self.design.variables.get(column or "")
        if variable and variable.levels:
            values = np.array(variable.levels if given is None else given, dtype=object, ndmin=1)
        else:
            column, span = self.design.numeric(column)
            variable = self.design.variables[column]
            if given is None:
                span = data.span_at(self.model, column, within) if within else span
                values = data.spaced(
                    span, self._points(column, span), data.is_logged(self.design, column)
                )
            else:
                given = tables.as_column(given, "grid")
                days = dates.days(given, variable.calendar) if variable.calendar else given
                values = columns.as_numbers(days)
        index: pd.Index = pd.Index(variable.shown(values), name=column)
        return index

    def periods(self, column: str) -> dict[str, float]:
        """The periodic terms of this column alone, by name."""
        terms = self.design.declared if isinstance(self.design, Inputs) else []
        own = [term for term in terms if [part.name for part in term.parts] == [column]]
        return {t.name: float(np.squeeze(p)) for t in own if (p := t.options.get("period"))}

    def _points(self, column: str, span: tuple[float, float]) -> int:
        cycles = np.ptp(span) / min(self.periods(column).values(), default=np.inf)
        return int(np.clip(POINTS_A_CYCLE * cycles, CURVE_POINTS, MAX_CURVE_POINTS))

    def term_grid(self, term: str, names: list[str], given: Any) -> pd.Index:
        """The points of a term in these variables.

        An indicator has only its two values, and a periodic term its first cycle.
        """
        if len(names) > 1:
            return self.mesh(names, given)
        variable = self.design.variables[names[0]]
        if given is None and variable.span:
            low, high = variable.span
            if period := self.periods(names[0]).get(term):
                given = variable.shown(np.linspace(low, min(low + period, high), CURVE_POINTS))
            elif two_valued(data.numbers(self.model, names[0])):
                given = variable.shown(np.array([low, high]))
        return self.grid(names[0], given)

    def mesh(self, names: list[str], given: Any) -> pd.MultiIndex:
        """Points in several variables: the rows of the given table, or a regular grid."""
        if given is not None:
            frame = tables.as_frame(given, "grid")
            arrays = [tables.column_of(frame, name) for name in names]
            return pd.MultiIndex.from_arrays(arrays, names=names)
        count = max(int(MESH_POINTS ** (1 / len(names))), 2)
        axes = []
        for name in names:
            variable = self.design.variables[name]
            if variable.span:
                points = data.spaced(variable.span, count, data.is_logged(self.design, name))
                axes.append(variable.shown(points))
            else:
                axes.append(variable.levels or ())
        return pd.MultiIndex.from_product(axes, names=names)

    def traced(self, functional: str, options: Mapping[str, Any]) -> tuple[pd.Index, Scene] | None:
        """If a pointwise functional's points run along one column, its grid and its scene."""
        if functional not in POINTWISE or "at" not in options or "weights" in options:
            return None
        frame = self.design.frame(options["at"])[list(self.design.variables)]
        varied = [str(name) for name in frame if frame[name].nunique() > 1]
        if len(frame) < MIN_CURVE_POINTS or len(varied) != 1:
            return None
        (name,) = varied
        if self.design.variables[name].levels or not frame[name].is_unique:
            return None
        held = {str(other): frame[other].iloc[0] for other in frame if other != name}
        if "baseline" in options:
            held = self.less(held, options["baseline"])
        mean = "f" if options.get("which") == "linear" else self.model.sample.label
        label, null = POINTWISE[functional]
        scene = Scene(self.model, label + mean, held, self.remark, null)
        return self.grid(name, frame[name]), scene

    def less(self, held: Mapping[str, Any], baseline: Any) -> dict[str, Any]:
        """The held values of a difference from the points `baseline`, as "F less M"."""
        frame, found = self.design.frame(baseline), dict(held)
        for name in self.design.variables:
            value = frame[name].iloc[0]
            if name in held and frame[name].nunique() > 1:
                found[name] = f"{setting(held[name])} less various"
            elif name in held and value != held[name]:
                found[name] = f"{setting(held[name])} less {setting(value)}"
            elif name not in held and frame[name].nunique() == 1:
                found[f"baseline {name}"] = value
        return found

    @property
    def remark(self) -> str:
        """What a caption says of a curve whose offset is 0."""
        if self.model.sample.offset is None:
            return ""
        return "per unit of exposure" if self._log_link else "offset = 0"

    @property
    def _log_link(self) -> bool:
        probes = np.array([-1.0, 0.0, 1.0])
        return bool(np.allclose(self.function.mean(probes), np.exp(probes)))

    def rows_at(self, held: Mapping[str, Any]) -> Array:
        return data.rows_at(self.model, held)[0]

    def of_mean(self, along: str, held: Mapping[str, Any], at: Container[str]) -> Scene:
        """The mean's scene. Its residuals are those of the rows at the levels that `at` names."""
        return Scene(
            self.model,
            self.model.sample.label,
            held,
            self.remark,
            rows=partial(self.rows_at, {k: v for k, v in held.items() if k in at}),
            observed=partial(self._observed, along, held),
            residuals=partial(self._adjusted, along, held),
        )

    def of_average(self, at: Mapping[str, Any], baseline: Mapping[str, Any] | None) -> Scene:
        """The scene of a partial dependence, or of a difference of two."""
        held, quantity = dict(at), f"average {self.model.sample.label}"
        rows = partial(self.rows_at, dict(at))
        remark = AVERAGED if len(self.design.variables) > 1 + len(held) else ""
        if baseline is None:
            return Scene(self.model, quantity, held, remark, rows=rows)
        for name, value in baseline.items():
            held[name] = f"{setting(held.get(name, 'observed'))} less {setting(value)}"
        return Scene(self.model, f"difference in {quantity}", held, remark, 0.0, rows=rows)

    def of_change(self, quantity: str, held: Mapping[str, Any]) -> Scene:
        """The scene of a slope or a difference."""
        return Scene(self.model, quantity, held, self.remark, null=0.0)

    def _observed(self, along: str, held: Mapping[str, Any]) -> data.Marks:
        binary = self.model.sample.response.event is not None
        if binary and self.function.mean(np.array([2.0]))[0] > 1:  # a margin, not a probability
            return data.rug(self.model, along, held)
        return data.observed(self.model, along, held, rates=self._log_link)

    def _adjusted(self, along: str, held: Mapping[str, Any], rows: Array, curve: Array) -> Array:
        """The responses as they would be with the other columns at `held`."""
        f, x = self.function, data.numbers(self.model, along)[rows]
        index = f.features(f.encode(self.design.along(along, x, held))) @ f.coef
        return f.mean(index + self._working_residuals(rows))

    def partial_residuals(self, rows: Array, curve: Array) -> Array:
        """For a term, whose curve is on the scale of f."""
        return np.asarray(curve + self._working_residuals(rows))

    def _working_residuals(self, rows: Array) -> Array:
        r"""The residuals on the scale of f, :math:`(y - \mu) / \mu'(f)`."""
        f, sample = self.function, self.model.sample
        y = sample.y
        if sample.response.counted:
            shares, row = success_shares(sample)
            y = shares[row]
        index = f.features(sample.X[rows]) @ f.coef
        if sample.offset is not None:
            index = index + sample.offset[rows]
        # A row that is predicted surely has none, and is not drawn.
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray((y[rows] - f.mean(index)) / f.mean(index, 1))

    def require_two_numbers(self, x: str, y: str) -> None:
        if self.design.numeric(x)[0] == self.design.numeric(y)[0]:
            raise OptionError(f"A surface needs two different columns; got {x!r} twice.")
