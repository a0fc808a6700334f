"""The one path by which data enter a model."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from confsets import limits
from confsets.core.design import Design
from confsets.core.sample import Response, Sample
from confsets.data import columns, dates, tables
from confsets.data.design import Coding, PlainDesign, variable_of
from confsets.data.formula import Formula
from confsets.data.formula_design import FormulaDesign
from confsets.data.response import read_counts, read_response, read_weights
from confsets.errors import DataError, OptionError, choice, listed
from confsets.toolkit import Array

PLAIN_TYPES = {"numbers": float, "text": object}
WEIGHTS: dict[str, Callable[[pd.Series], Array]] = {
    "freq_weights": partial(read_counts, advice=" For sampling weights, use prob_weights=."),
    "prob_weights": read_weights,
}


@dataclass(frozen=True)
class Request:
    """How a model wants its data read."""

    missing: str = "raise"
    event: Any = None
    binary: bool | None = None
    coding: Coding = field(default_factory=Coding)
    extras: Mapping[str, Any] = field(default_factory=dict)

    def snapshot(self) -> Request:
        return replace(self, extras=copy.deepcopy(dict(self.extras)))


@dataclass(frozen=True)
class Source:
    """The user's data, not yet read."""

    table: pd.DataFrame
    named: bool
    indexed: bool
    y: Any = None
    formula: Formula | None = None

    @classmethod
    def of_arrays(cls, y: Any, X: Any) -> Source:
        if isinstance(y, str):
            raise DataError(
                f"Pass the response's values, not the text {y!r}. "
                "The models take a formula through from_formula."
            )
        return cls(tables.as_frame(X, "X"), tables.has_names(X), tables.has_index(X), y)

    @classmethod
    def of_formula(cls, formula: str, data: Any, scope: Mapping[str, Any]) -> Source:
        if not tables.has_names(data):
            raise DataError("A formula needs a table with named columns, such as a data frame.")
        table = tables.as_frame(data, "data")
        return cls(table, True, tables.has_index(data), formula=Formula(formula, table, scope))

    def snapshot(self) -> Source:
        """A copy that the user's later edits do not reach."""
        return replace(self, table=self.table.copy(), y=copy.deepcopy(self.y))

    def column(self, given: Any, what: str) -> pd.Series:
        """A column of the table by name, or a vector that lines up with it."""
        if isinstance(given, str):
            return tables.column_of(self.table, given)
        column = tables.as_column(given, what)
        if len(column) < len(self.table) and column.isin(self.table.columns).all() and len(column):
            raise OptionError(f"{what} takes one column. Join {listed(column)} into one first.")
        if len(column) != len(self.table):
            raise DataError(f"{what} has {len(column)} rows but the inputs have {len(self.table)}.")
        tables.same_index({"the inputs": self.table if self.indexed else None, what: given})
        return column

    def read(self, request: Request) -> Sample:
        given = {key: value for key, value in request.extras.items() if value is not None}
        tables.same_index({"y": self.y, **given})
        extras = {key: self.column(value, key) for key, value in given.items()}
        taken = [value for value in given.values() if isinstance(value, str)]
        formula = self.formula and self.formula.without(taken)
        if formula:
            names = formula.variables(formula.right)
            outputs = {name: self.column(name, name) for name in formula.variables(formula.left)}
        else:
            names = [name for name in self.table.columns if name not in taken]
            outputs = {"y": self.column(self.y, "y")}
        inputs = {name: self.column(name, name) for name in names}

        keep = _complete_rows([*outputs.values(), *inputs.values(), *extras.values()], request)
        dropped = int((~keep).sum())
        masses = {k: read(extras[k][keep]) for k, read in WEIGHTS.items() if k in extras}
        positive = np.all([np.ones(keep.sum()), *masses.values()], axis=0)
        keep[keep] = positive
        weights, importance = (masses[k][positive] if k in masses else None for k in WEIGHTS)
        if not keep.any():
            raise DataError("There are no rows to fit: the data are empty, missing or weigh zero.")
        rows = None if keep.all() else np.flatnonzero(keep)
        if rows is not None:
            inputs, outputs, extras = (
                {name: column.iloc[rows] for name, column in part.items()}
                for part in (inputs, outputs, extras)
            )

        sides = [formula.response(t, outputs) for t in formula.left] if formula else [outputs["y"]]
        successes, trials, response = _read_sides(sides, request)
        factors = [part for part in (weights, trials, importance) if part is not None]
        both = np.prod(factors, axis=0) if factors else None
        X, design = replace(self, formula=formula)._read_inputs(
            inputs, len(successes), both, request.coding
        )
        for name, values in [(response.name, successes), *zip(design.names, X.T, strict=True)]:
            columns.require_scale(values, f"Column {name!r}")
        offset = _offset(extras)
        groups = next((columns.codes(extras[k]) for k in ("groups", "strata") if k in extras), None)
        if importance is not None:
            importance /= np.average(importance, weights=weights)
        sample = Sample(
            successes, X, design, response, weights, offset, groups, rows, dropped, importance
        )
        return sample if trials is None else _split_counts(sample, trials)

    def _read_inputs(
        self, inputs: Mapping[str, pd.Series], count: int, weights: Array | None, coding: Coding
    ) -> tuple[Array, Design]:
        labels = self.formula.labels if self.formula else set()
        dated = {k: dates.calendar(v) for k, v in inputs.items() if coding.dates and dates.holds(v)}
        inputs = {
            k: (v.astype("category") if k in labels else dates.days(v)) if k in dated else v
            for k, v in inputs.items()
        }
        clean = {k: columns.read(column, as_labels=k in labels) for k, column in inputs.items()}
        variables = {name: variable_of(column, weights) for name, column in clean.items()}
        variables |= {k: replace(variables[k], calendar=dated[k]) for k in dated.keys() - labels}
        types = {k: PLAIN_TYPES.get(columns.kind_of(inputs[k]), v.dtype) for k, v in clean.items()}
        if coding.design:
            design = coding.design(self.formula, variables, types, self.named)
            return design.learn(clean, count, coding), design
        for name, variable in variables.items():
            remedy = f"Leave column {name!r} out, or merge its levels."
            limits.enforce("levels of a categorical input", len(variable.levels or ()), remedy)
        design = PlainDesign(variables, self.named)
        if self.formula:
            design = FormulaDesign(self.formula, variables, types)
        return design.learn(clean, count, coding), design


def new_offset(design: Design, new: Any, fitted: Mapping[str, Any], **given: Any) -> Array:
    """The offset for new rows: as `given`, or from the columns that the `fitted` ones came from."""
    frame, found = design.frame(new), {}
    source = Source(frame, named=True, indexed=tables.has_index(new))
    for what, value in given.items():
        if value is None and isinstance(fitted[what], str) and fitted[what] in frame.columns:
            value = fitted[what]
        if (value is None) != (fitted[what] is None):
            state = f"no {what}" if value is not None else f"an {what}, so pass {what}="
            raise DataError(f"The model has {state}: predictions must match it.")
        if value is not None:
            constant = np.ndim(value) == 0 and not isinstance(value, str)
            found[what] = source.column(np.full(len(frame), value) if constant else value, what)
    return np.zeros(len(frame)) if (offset := _offset(found)) is None else offset


def _offset(extras: Mapping[str, pd.Series]) -> Array | None:
    """The offset plus the logarithm of the exposure."""
    offset = columns.as_numbers(extras["offset"]) if "offset" in extras else None
    if "exposure" not in extras:
        return offset
    if (exposure := columns.as_numbers(extras["exposure"])).min() <= 0:
        raise DataError(
            f"The exposure must be positive, but holds {exposure.min():g}. Correct or drop the "
            f"{np.count_nonzero(exposure <= 0)} rows that have none."
        )
    return np.asarray(np.log(exposure) + (0 if offset is None else offset))


def _complete_rows(used: list[pd.Series], request: Request) -> Array:
    drop = choice("value of missing", request.missing, ["raise", "drop"]) == "drop"
    keep = np.ones(len(used[0]), dtype=bool)
    for column in used:
        missing = columns.is_missing(column)
        if missing.any() and not drop:
            raise DataError(
                f"Column {column.name!r} is missing (NaN) in {missing.sum()} rows, the first at "
                f"position {missing.argmax()}. Fill them, or pass missing='drop'."
            )
        keep &= ~missing
    return keep


def _read_sides(sides: list[pd.Series], request: Request) -> tuple[Array, Array | None, Response]:
    """The response, or the successes and the trials."""
    if len(sides) == 1:
        y, response = read_response(sides[0], request.event, request.binary)
        return y, None, response
    names = [str(side.name) for side in sides]
    if len(sides) != 2 or request.binary is False:
        raise DataError(
            f"The response is {listed(names)}. Give one column, or with a binary family "
            "'successes + failures'."
        )
    if request.event is not None:
        raise OptionError("With counts the event is the first column; leave event= out.")
    successes, failures = map(read_counts, sides)
    if not (successes + failures).any():
        raise DataError("There are no rows to fit: every count is zero.")
    return successes, successes + failures, Response(" + ".join(names), names[0], counted=True)


def _split_counts(sample: Sample, trials: Array) -> Sample:
    """Turn each row of counts into a weighted success and a weighted failure."""
    counts = np.column_stack([sample.y, trials - sample.y])
    if sample.weights is not None:
        counts *= sample.weights[:, None]
    rows, failed = np.nonzero(counts)
    # A cluster whose counts are all zero is gone.
    groups = (
        None if sample.groups is None else np.unique(sample.groups[rows], return_inverse=True)[1]
    )
    return replace(sample.take(rows), y=1.0 - failed, weights=counts[rows, failed], groups=groups)
