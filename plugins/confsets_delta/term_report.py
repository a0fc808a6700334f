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
from confsets.data import syntax
from confsets.errors import OptionError, choice, listed
from confsets.report.summary import show, show_pvalue
from confsets.toolkit import Array, progress
from confsets_delta.additive.fit import AdditiveFit
from confsets_delta.additive.term_tests import JOINT
from confsets_delta.family import KernelFit
from confsets_delta.functionals.base import shown
from confsets_delta.functionals.terms import CentredDependence, OwnCurve
from confsets_delta.sets.curves import Curve, Scene
from confsets_delta.slices import AVERAGED, Slices
from confsets_delta.terms.inputs import Inputs
from confsets_delta.terms.structure import ModelTerm
lazy from confsets_figures.curves import share_legend

__all__ = ["JOINT", "METHOD", "TermCurve", "drawn", "figure", "left_out", "printed"]

METHOD = (
    "Each test is of any effect, of any shape. They are asymptotic, and allow for changing noise."
)
# A factor with more levels gets no rows in a summary, and no panel in a figure.
MAX_SHOWN_LEVELS = 12
# In inches.
PANEL_WIDTH, PANEL_HEIGHT = 3.8, 3.0
PANELS_A_ROW = 3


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
    many = [t.name for t in factors if _levels(design, t.columns) > MAX_SHOWN_LEVELS]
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
        self.term: ModelTerm | None = None
        # In the automatic model's surface, an input has no part of the fit to itself.
        self.entangled = True
        if isinstance(fit, AdditiveFit):
            self.term = next(term for term in fit.model_terms if term.name == self.name)
            reading = fit.function.rows.blocks_using(self.term.inputs)
            self.entangled = fit.joint is not None and fit.joint in reading

    def at(self, grid: pd.Index) -> Functional:
        values = grid.to_frame(index=False)
        rows = self.design.along(self.variables[0], values[self.variables[0]]).assign(**values)
        names = [", ".join(map(shown, row)) for row in values.itertuples(index=False)]
        if self.term and not self.entangled:
            return OwnCurve(self.term, rows, names)
        if len(self.variables) > 1:
            raise OptionError(f"The input {self.name!r} reads several columns; use res.curve.")
        return CentredDependence(self.columns, rows, names)

    def scene(self, slices: Slices) -> Scene:
        by = self.term.by if self.term else None
        varying = by is not None and by.level is None
        remark = AVERAGED if self.entangled and len(self.design.variables) > 1 else ""
        return Scene(
            slices.model,
            self.name if self.name.startswith(("s(", "re(")) else f"effect of {self.name}",
            remark=remark,
            null=0.0,
            period=slices.periods(self.variables[0]).get(self.name),
            rows=self._own_rows,
            residuals=None if varying else slices.partial_residuals,
        )

    def _own_rows(self) -> Array:
        """The rows that the term applies to: with `by=`, those of its level."""
        X, by = self.fit.function.sample.X, self.term.by if self.term else None
        if by is None or by.level is None:
            return np.ones(len(X), dtype=bool)
        return np.asarray(X[:, by.column] == by.level)


def drawn(fit: KernelFit) -> list[str]:
    design = fit.function.sample.design
    curves = [TermCurve(fit, name) for name in _inputs_by_term(fit)]
    most = 2 if isinstance(fit, AdditiveFit) and not fit.automatic else 1
    found = []
    for curve in curves:
        variables = [design.variables[name] for name in curve.variables]
        numbers = [v for v in variables if v.span and v.span[0] < v.span[1]]
        small = len(variables) == 1 and 0 < len(variables[0].levels or ()) <= MAX_SHOWN_LEVELS
        if small or len(numbers) == len(variables) <= most:
            found.append(curve.name)
    if not found:
        raise OptionError(
            "No term is a curve or a small factor; draw one with res.term(name).plot()."
        )
    return found


def figure(curves: Sequence[Curve], residuals: bool, color: Any) -> Figure:
    """A panel for each curve, with one legend beneath them all."""
    across = 2 if len(curves) == 4 else min(len(curves), PANELS_A_ROW)
    down = math.ceil(len(curves) / across)
    found = pyplot.figure(figsize=(PANEL_WIDTH * across, PANEL_HEIGHT * down), layout="constrained")
    # In a subfigure of its own, a panel's names, numbers or colour bar take no room from others.
    panels = found.subfigures(down, across, squeeze=False)
    for curve, panel in zip(progress(curves, "drawing"), panels.flat, strict=False):
        curve.plot(
            panel.subplots(), color=color, residuals=residuals and curve.has_residuals, legend=False
        )
    share_legend(found)
    return found
