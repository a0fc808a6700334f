"""The one path by which data enter a model."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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

Columns = Mapping[str, pd.Series]
PLAIN_TYPES = {"numbers": float, "text": object}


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
        """Validate the data, drop the rows that are missing or weigh nothing, and encode them."""
        given = {key: value for key, value in request.extras.items() if value is not None}
        tables.same_index({"y": self.y, **given})
        extras: Columns = {key: self.column(value, key) for key, value in given.items()}
        taken = [value for value in given.values() if isinstance(value, str)]
        source = replace(self, formula=self.formula.without(taken)) if self.formula else self
        outputs, inputs = source._raw_columns(taken)

        complete = _complete_rows([*outputs.values(), *inputs.values(), *extras.values()], request)
        rows, weights, importance = _weighted_rows(complete, extras)
        outputs, inputs, extras = (_take(part, rows) for part in (outputs, inputs, extras))

        y, trials, response = _read_sides(source._left_side(outputs), request)
        factors = [part for part in (weights, trials, importance) if part is not None]
        total_weights = np.prod(factors, axis=0) if factors else None
        X, design = source._read_inputs(inputs, len(y), total_weights, request.coding)
        for name, values in [(response.name, y), *zip(design.names, X.T, strict=True)]:
            columns.require_scale(values, f"Column {name!r}")
        offset = _offset(extras)
        grouping = extras.get("groups", extras.get("strata"))
        groups = None if grouping is None else columns.codes(grouping)
        if importance is not None:
            importance /= np.average(importance, weights=weights)
        dropped = int((~complete).sum())
        sample = Sample(y, X, design, response, weights, offset, groups, rows, dropped, importance)
        return sample if trials is None else _split_counts(sample, trials)

    def _raw_columns(self, taken: list[str]) -> tuple[Columns, Columns]:
        """The columns behind the response, and those behind the inputs."""
        if formula := self.formula:
            names = formula.variables(formula.right)
            outputs = {name: self.column(name, name) for name in formula.variables(formula.left)}
        else:
            names = [name for name in self.table.columns if name not in taken]
            outputs = {"y": self.column(self.y, "y")}
        return outputs, {name: self.column(name, name) for name in names}

    def _left_side(self, outputs: Columns) -> list[pd.Series]:
        if self.formula:
            return [self.formula.response(term, outputs) for term in self.formula.left]
        return [outputs["y"]]

    def _read_inputs(
        self, inputs: Columns, count: int, weights: Array | None, coding: Coding
    ) -> tuple[Array, Design]:
        labels = self.formula.labels if self.formula else set()
        clean, variables, types = {}, {}, {}
        for name, column in inputs.items():
            calendar = None
            if coding.dates and dates.is_temporal(column):
                calendar = None if name in labels else dates.calendar(column)
                column = dates.days(column) if calendar else column.astype("category")
            clean[name] = columns.read(column, as_labels=name in labels)
            variables[name] = replace(variable_of(clean[name], weights), calendar=calendar)
            types[name] = PLAIN_TYPES.get(columns.kind_of(column), clean[name].dtype)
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
    frame = design.frame(new)
    extras = {}
    source = Source(frame, named=True, indexed=tables.has_index(new))
    for what, value in given.items():
        if value is None and isinstance(fitted[what], str) and fitted[what] in frame.columns:
            value = fitted[what]
        if (value is None) != (fitted[what] is None):
            state = f"no {what}" if value is not None else f"an {what}, so pass {what}="
            raise DataError(f"The model has {state}: predictions must match it.")
        if value is not None:
            constant = np.ndim(value) == 0 and not isinstance(value, str)
            extras[what] = source.column(np.full(len(frame), value) if constant else value, what)
    offset = _offset(extras)
    return np.zeros(len(frame)) if offset is None else offset


def _offset(extras: Columns) -> Array | None:
    """The offset plus the logarithm of the exposure."""
    offset = columns.as_numbers(extras["offset"]) if "offset" in extras else None
    if "exposure" not in extras:
        return offset
    exposure = columns.as_numbers(extras["exposure"])
    if exposure.min() <= 0:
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


def _weighted_rows(complete: Array, extras: Columns) -> tuple[Array | None, ...]:
    """The complete rows of positive weight (None for all), with frequency and sampling weights."""
    weights = {}
    if "freq_weights" in extras:
        advice = " For sampling weights, use prob_weights=."
        weights["freq"] = read_counts(extras["freq_weights"][complete], advice)
    if "prob_weights" in extras:
        weights["prob"] = read_weights(extras["prob_weights"][complete])
    positive = np.all([np.ones(complete.sum()), *weights.values()], axis=0)
    if not positive.any():
        raise DataError("There are no rows to fit: the data are empty, missing or weigh zero.")
    rows = None if complete.all() and positive.all() else np.flatnonzero(complete)[positive]
    kept = {kind: values[positive] for kind, values in weights.items()}
    return rows, kept.get("freq"), kept.get("prob")


def _take(table: Columns, rows: Array | None) -> Columns:
    return table if rows is None else {name: column.iloc[rows] for name, column in table.items()}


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
    groups = sample.groups
    if groups is not None:  # renumbered, since a cluster whose counts are all zero is gone
        groups = np.unique(groups[rows], return_inverse=True)[1]
    return replace(sample.take(rows), y=1.0 - failed, weights=counts[rows, failed], groups=groups)
