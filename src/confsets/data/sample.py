"""The one path by which data enter a model."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from confsets.data import columns, tables
from confsets.data.design import Design, Variable
from confsets.data.effects import Effect, effects_of
from confsets.data.encoders import Encoder, PlainEncoder
from confsets.data.formula import Formula
from confsets.data.formula_encoder import FormulaEncoder
from confsets.data.response import Response, read_counts, read_response
from confsets.errors import DataError, OptionError, choice, listed
from confsets.toolkit import Array

NOT_FREQUENCIES = " Survey weights read as frequencies would make the intervals too short."


@dataclass(frozen=True)
class Sample:
    """Validated data. The arrays are private, read-only copies.

    Attributes
    ----------
    y : (n,) array
        The response; 0 or 1 if it is binary.
    X : (n, d) array
        The inputs, without an added intercept.
    weights : (n,) array or None
        How many times each row occurred.
    groups : (n,) array or None
        Cluster codes from 0 up.
    rows : (n,) array or None
        Where each row stood in the user's data, if that is not 0, 1, 2, ...

    Examples
    --------
    >>> kernel_fit.model.sample.X.shape
    (200, 1)
    """

    y: Array
    X: Array
    design: Design
    response: Response
    weights: Array | None = None
    offset: Array | None = None
    groups: Array | None = None
    rows: Array | None = None
    dropped: int = 0

    def __post_init__(self) -> None:
        for array in (self.y, self.X, self.weights, self.offset):
            if array is not None:
                array.flags.writeable = False

    @property
    def nobs(self) -> int:
        return len(self.y) if self.weights is None else int(self.weights.sum())

    @cached_property
    def effects(self) -> list[Effect]:
        """How each input's effect is measured: by a slope, or by a change of level."""
        return effects_of(self.design, self.X)

    def own_rows(self) -> "Sample":
        """One row for each of the user's: counts make two, a success and a failure."""
        return self if self.rows is None else self.take(np.unique(self.rows, return_index=True)[1])

    @property
    def label(self) -> str:
        """What the mean is, for an axis."""
        name, event = self.response.name, self.response.event
        return (
            name
            if event is None
            else f"P({event})"
            if self.response.counted
            else f"P({name} = {event})"
        )

    def take(self, rows: Array) -> "Sample":
        """The sample made of these rows, which may repeat."""
        parts = {k: getattr(self, k) for k in ("y", "X", "weights", "offset", "groups")}
        taken: dict[str, Any] = {k: v[rows] for k, v in parts.items() if v is not None}
        return replace(self, rows=rows if self.rows is None else self.rows[rows], **taken)


@dataclass(frozen=True)
class Request:
    """How a model wants its data read."""

    missing: str = "raise"
    event: Any = None
    binary: bool | None = None
    all_levels: bool = False
    extras: Mapping[str, Any] = field(default_factory=dict)

    def snapshot(self) -> "Request":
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
    def of_arrays(cls, y: Any, X: Any) -> "Source":
        if isinstance(y, str):
            raise DataError(
                f"Pass the response's values, not the text {y!r}. "
                "The models take a formula through from_formula."
            )
        return cls(tables.as_frame(X, "X"), tables.has_names(X), tables.has_index(X), y)

    @classmethod
    def of_formula(cls, formula: str, data: Any, scope: Mapping[str, Any]) -> "Source":
        if not tables.has_names(data):
            raise DataError("A formula needs a table with named columns, such as a data frame.")
        table = tables.as_frame(data, "data")
        return cls(table, True, tables.has_index(data), formula=Formula(formula, table, scope))

    def snapshot(self) -> "Source":
        """A copy that the user's later edits do not reach."""
        return replace(self, table=self.table.copy(), y=copy.deepcopy(self.y))

    def column(self, given: Any, what: str) -> pd.Series:
        """A column of the table by name, or a vector that lines up with it."""
        if isinstance(given, str):
            return tables.column_of(self.table, given)
        column = tables.as_column(given, what)
        if len(column) != len(self.table):
            raise DataError(f"{what} has {len(column)} rows but the inputs have {len(self.table)}.")
        tables.same_index({"the inputs": self.table if self.indexed else None, what: given})
        return column

    def read(self, request: Request) -> Sample:
        given = {key: value for key, value in request.extras.items() if value is not None}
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
        weights = None
        if "freq_weights" in extras:
            weights = read_counts(extras["freq_weights"][keep], NOT_FREQUENCIES)
            keep[keep] = weights > 0
            weights = weights[weights > 0]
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
        both = weights if trials is None else trials * (1 if weights is None else weights)
        X, design = replace(self, formula=formula)._read_inputs(
            inputs, len(successes), both, request.all_levels
        )
        for name, values in [(response.name, successes), *zip(design.names, X.T, strict=True)]:
            columns.require_scale(values, f"Column {name!r}")
        offset = columns.as_numbers(extras["offset"]) if "offset" in extras else None
        groups = columns.codes(extras["groups"]) if "groups" in extras else None
        sample = Sample(successes, X, design, response, weights, offset, groups, rows, dropped)
        return sample if trials is None else _split_counts(sample, trials)

    def _read_inputs(
        self, inputs: Mapping[str, pd.Series], count: int, weights: Array | None, all_levels: bool
    ) -> tuple[Array, Design]:
        declared = self.formula.declared_labels if self.formula else set()
        clean = {k: columns.read(column, as_labels=k in declared) for k, column in inputs.items()}
        encoder: Encoder = (
            FormulaEncoder(self.formula, clean, count, all_levels)
            if self.formula
            else PlainEncoder(clean, all_levels)
        )
        variables = {name: Variable.of(column, weights) for name, column in clean.items()}
        return encoder(clean, count), Design(variables, encoder, self.named)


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
