"""How the terms of a fit are shown: their table, their curves and their figure."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure

from confsets.core.design import Design
from confsets.core.functional import Functional
from confsets.data import syntax, tables
from confsets.errors import OptionError, choice, listed
from confsets.report.summary import show, show_pvalue
from confsets_delta.additive.fit import AdditiveFit
from confsets_delta.additive.term_tests import JOINT
from confsets_delta.family import KernelFit
from confsets_delta.functionals.base import shown
from confsets_delta.functionals.terms import CentredDependence, OwnCurve
from confsets_delta.sets.curves import Curve
from confsets_delta.terms.inputs import Inputs

__all__ = ["JOINT", "METHOD", "TermCurve", "drawn", "figure", "left_out", "printed"]

METHOD = (
    "Each test is of any effect, of any shape. They are asymptotic, and allow for changing noise."
)
# A factor with more levels gets no rows in a summary, and no panel in a figure.
MOST_SHOWN_LEVELS = 12
MESH_POINTS = 900


def printed(terms: pd.DataFrame) -> pd.DataFrame:
    """The table of terms as text, blank where a figure does not apply."""

    def text(values: pd.Series, form: Any) -> list[str]:
        return ["" if np.isnan(value) else form(value) for value in values]

    cells = {
        "edf": text(terms["edf"], "{:.1f}".format),
        "bandwidth": text(terms["bandwidth"], show),
    }
    for label, column in {"any effect: p": "pvalue", "bend: p": "pvalue_bend"}.items():
        cells[label] = text(terms[column], lambda p: show_pvalue(p, 0.0))
    return pd.DataFrame(cells, terms.index)


def left_out(design: Design, rows: Mapping[str, list[int]]) -> tuple[set[int], list[str]]:
    """The rows of average slopes that a summary does not print, and a note that says so."""
    random = design.random if isinstance(design, Inputs) else set()
    factors = [t for t in design.terms if t.categorical and t.columns[0] not in random]
    many = [t.name for t in factors if _levels(design, t.columns) > MOST_SHOWN_LEVELS]
    note = f"The levels of {listed(many)} are fitted but not shown; average_effect gives them."
    return {j for name in many for j in rows.get(name, [])}, [note] if many else []


def _levels(design: Design, columns: Sequence[int]) -> int:
    if isinstance(design, Inputs):
        return math.prod(len(design.levels.get(j, [0])) for j in columns)
    return len(columns)


def _inputs_by_term(fit: KernelFit) -> dict[str, tuple[int, ...]]:
    if isinstance(fit, AdditiveFit):
        return {term.name: term.inputs for term in fit.model_terms}
    return {term.name: term.columns for term in fit.function.sample.design.terms}


class TermCurve:
    """The term called `name`, and the raw `variables` along which it is drawn."""

    def __init__(self, fit: KernelFit, name: str) -> None:
        self.fit, self.design, known = fit, fit.function.sample.design, _inputs_by_term(fit)
        spelled = {syntax.spelling(term): term for term in known}
        self.name = choice("term", spelled.get(syntax.spelling(str(name)), name), known)
        self.columns = known[self.name]
        inputs = [term for term in self.design.terms if term.columns[0] in self.columns]
        self.variables = list(dict.fromkeys(v for term in inputs for v in term.variables))

    def mesh(self, given: Any) -> pd.MultiIndex:
        """Points in several variables: those given, or a regular grid."""
        if given is not None:
            frame = tables.as_frame(given, "grid")
            columns = [tables.column_of(frame, name) for name in self.variables]
            return pd.MultiIndex.from_arrays(columns, names=self.variables)
        count = max(int(MESH_POINTS ** (1 / len(self.variables))), 2)
        variables = [self.design.variables[name] for name in self.variables]
        axes = [
            v.shown(np.linspace(*v.span, count)) if v.span else v.levels or () for v in variables
        ]
        return pd.MultiIndex.from_product(axes, names=self.variables)

    def at(self, grid: pd.Index) -> Functional:
        values = grid.to_frame(index=False)
        rows = self.design.along(self.variables[0], values[self.variables[0]]).assign(**values)
        names = [", ".join(map(shown, row)) for row in values.itertuples(index=False)]
        fit = self.fit
        if isinstance(fit, AdditiveFit):
            term = next(term for term in fit.model_terms if term.name == self.name)
            if fit.joint is None or fit.joint not in fit.function.rows.reading(term.inputs):
                return OwnCurve(term, rows, names)
        if len(self.variables) > 1:
            raise OptionError(f"The input {self.name!r} reads several columns; use res.curve.")
        return CentredDependence(self.columns, rows, names)


def drawn(fit: KernelFit) -> list[str]:
    design = fit.function.sample.design
    curves = [TermCurve(fit, name) for name in _inputs_by_term(fit)]
    most = 2 if isinstance(fit, AdditiveFit) and not fit.automatic else 1
    found = []
    for curve in curves:
        variables = [design.variables[name] for name in curve.variables]
        numbers = [v for v in variables if v.span and v.span[0] < v.span[1]]
        small = len(variables) == 1 and 0 < len(variables[0].levels or ()) <= MOST_SHOWN_LEVELS
        if small or len(numbers) == len(variables) <= most:
            found.append(curve.name)
    if not found:
        raise OptionError(
            "No term is a curve or a small factor; draw one with res.term(name).plot()."
        )
    return found


def figure(curves: Sequence[Curve]) -> Figure:
    """A panel for each curve, three to a row."""
    across = min(len(curves), 3)
    down = math.ceil(len(curves) / across)
    size = 3.8 * across, 3.0 * down
    found, axes = pyplot.subplots(down, across, figsize=size, squeeze=False, layout="constrained")
    for curve, ax in zip(curves, axes.flat, strict=False):
        curve.plot(ax)
    for ax in axes.flat[len(curves) :]:
        ax.remove()
    for ax in [ax for ax in found.axes if ax.get_legend()][1:]:
        ax.legend().remove()
    return found
