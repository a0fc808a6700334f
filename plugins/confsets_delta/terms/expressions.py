"""Evaluates the expressions of a formula, as numbers or as a factor."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
lazy from formulaic.transforms import TRANSFORMS
lazy from formulaic.utils.sentinels import UNSET
lazy from formulaic.utils.stateful_transforms import stateful_eval

from confsets.data import columns, syntax
from confsets.data.columns import Column
from confsets.data.formula import Formula, explained
from confsets.errors import DataError
from confsets.toolkit import Array
from confsets_delta.terms.formula import Expression


@dataclass(frozen=True)
class Labels:
    """A factor's values, and the reference level if the formula names one."""

    values: Any
    base: Any = None


class Expressions:
    """Remembers what `center()` and its like learn from the first rows that they see.

    Code sees each column as one of `types`: numbers stay numbers though C() makes them labels.
    """

    def __init__(self, formula: Formula | None, types: Mapping[str, Any]) -> None:
        self._formula, self._types = formula, types
        self._state: dict[str, Any] = {}

    def value(self, expression: Expression, clean: Mapping[str, Column]) -> Array | Labels:
        """(n,) or (n, k) numbers, or labels."""
        if expression.labels:
            return Labels(_crossed([pd.Categorical(clean[v]) for v in expression.variables]))
        if expression.code is None:
            name = expression.variables[0]
            column = clean[name]
            numbers = self._types[name] is float or not isinstance(column, pd.Categorical)
            return np.asarray(column, dtype=float) if numbers else Labels(pd.Categorical(column))
        value = self._run(expression, expression.code, clean)
        if not isinstance(value, Labels):
            what = f"The term {expression.name!r}"
            columns.require_finite(value, what, "Check the transform's domain.")
        return value

    def _run(
        self, expression: Expression, code: str, clean: Mapping[str, Column]
    ) -> Array | Labels:
        name = plain_labels(code)
        if name in clean:
            return Labels(pd.Categorical(clean[str(name)]))
        assert self._formula is not None
        raw = {v: pd.Series(clean[v], name=v).astype(self._types[v]) for v in expression.variables}
        names = {**TRANSFORMS, "C": partial(_labels, raw, clean), **self._formula.context(raw)}
        with explained(self._formula.text):
            value = stateful_eval(code, names | raw, {}, self._state, None)
            return value if isinstance(value, Labels) else _read(value, expression.name)


def plain_labels(code: str) -> str | None:
    """The column g, if the code is just C(g)."""
    node: Any = syntax.python(code).body
    bare = syntax.calls(node, "C") and len(node.args) == 1 and not node.keywords
    return syntax.name_of(node.args[0]) if bare else None


def _labels(
    raw: Mapping[str, pd.Series],
    clean: Mapping[str, Column],
    data: Any,
    contrasts: Any = None,
    *,
    levels: Any = None,
) -> Labels:
    """C(), which gives a column's levels the labels that they were read with."""
    name = next((name for name, column in raw.items() if column is data), None)
    values = pd.Series(getattr(data, "__wrapped__", data) if name is None else clean[name])
    values.name = name or "C()"
    labels = pd.Categorical(values) if levels is None else columns.read_known(values, list(levels))
    base = getattr(contrasts, "base", None)
    return Labels(labels, None if base is UNSET else base)


def _read(value: Any, name: str) -> Array | Labels:
    value = getattr(value, "__wrapped__", value)
    if isinstance(value, Mapping):  # a spline basis, a column at a time
        value = np.column_stack([v for k, v in value.items() if not str(k).startswith("__")])
    if np.ndim(value) == 0:
        raise DataError(f"The term {name!r} is a constant, not a column.")
    if np.ndim(value) == 1:
        column = pd.Series(value, name=name)
        if columns.kind_of(column) != "numbers":
            return Labels(pd.Categorical(column))
    numbers = np.asarray(value, dtype=float)
    return numbers[:, 0] if numbers.shape[1:] == (1,) else numbers


def _crossed(factors: list[pd.Categorical]) -> pd.Categorical:
    """One factor whose levels are the combinations that occur."""
    if len(factors) == 1:
        return factors[0]
    codes, combinations = pd.MultiIndex.from_arrays(factors).factorize(sort=True)
    return pd.Categorical.from_codes(codes, pd.Index(list(combinations), tupleize_cols=False))
