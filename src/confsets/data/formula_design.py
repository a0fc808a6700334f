"""The right side of a formula as a matrix."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
lazy import formulaic
lazy from formulaic.materializers import PandasMaterializer
lazy from formulaic.transforms import C
lazy from formulaic.utils.stateful_transforms import stateful_eval

from confsets import limits
from confsets.core.design import Term, Variable
from confsets.data import columns
from confsets.data.columns import Column
from confsets.data.design import Coding, TableDesign
from confsets.data.formula import Formula, explained
from confsets.errors import DataError, listed
from confsets.toolkit import Array

# Numerical tolerance: a row encoded alone differs by no more than this from itself among the rest.
ROW_TOLERANCE: dict[str, Any] = {"rtol": 1e-9, "atol": 1e-12}


class FormulaDesign(TableDesign):
    """The right side of a formula, without the intercept's column.

    Its code sees each column as one of `types`: numbers stay numbers though C() makes them labels.
    """

    def __init__(
        self, formula: Formula, variables: dict[str, Variable], types: dict[str, Any]
    ) -> None:
        super().__init__(variables, named=True)
        self.formula, self._types = formula, types

    def learn(self, clean: Mapping[str, Column], count: int, coding: Coding) -> Array:
        formula = self.formula
        materializer = self._materializer(clean, count)
        intercept = ["1"] if formula.intercept else []
        with explained(formula.text):
            self._require_room(materializer, coding)
            matrix = materializer.get_model_matrix(
                formulaic.Formula(intercept + formula.right),
                na_action="ignore",
                ensure_full_rank=not coding.all_levels,
                output="numpy",
            )
        spec = self._spec = matrix.model_spec
        self._skip = len(intercept)
        self.names = list(spec.column_names)[self._skip :]
        self.terms = [
            Term(
                str(term),
                tuple(j - self._skip for j in spec.term_indices[term]),
                tuple(formula.variables([term])),
                any(factor in spec.factor_contrasts for factor in term.factors),
                self._reference(term),
            )
            for term in formula.right
        ]
        for name, labels in self._known_levels(materializer).items():
            if empty := list(labels.categories.delete(np.unique(labels.codes))):
                raise DataError(f"No row of {name!r} has the level {listed(empty)}. Drop it.")
        X = self._checked(matrix)
        computed = [t for t in formula.right if not all(map(_is_column, t.factors))]
        self._rowwise = Rowwise(clean, X, formula.variables(computed))
        return X

    def _require_room(self, materializer: Any, coding: Coding) -> None:
        """Refuse a matrix with too many columns, before it is built."""
        terms = self.formula.right
        factors = {factor for term in terms for factor in term.factors}
        widths = {factor: _width(_evaluated(factor, materializer, {})) for factor in factors}
        least = {term: math.prod(widths[factor] for factor in term.factors) for term in terms}
        if coding.require_room:
            coding.require_room(sum(least.values()))
        for term, width in least.items():
            limits.enforce("levels of a categorical input", width, f"Simplify the term {term}.")

    def _materializer(self, clean: Mapping[str, Column], count: int) -> Any:
        frame = pd.DataFrame(dict(clean), index=range(count)).astype(self._types)

        def labelled(data: Any, *args: Any, **options: Any) -> Any:
            """C(), which gives a column's levels the labels that they were read with."""
            name = str(getattr(data, "name", ""))
            whole = name in self.formula.labels & set(clean) and frame[name].equals(data)
            return C(pd.Series(clean[name]) if whole else data, *args, **options)

        return PandasMaterializer(frame, {"C": labelled} | self.formula.context(frame))

    def _reference(self, term: Any) -> int:
        """The position of a factor's reference level."""
        state = self._spec.factor_contrasts.get(term.factors[0])
        if not state:
            return 0
        levels, base = list(state.levels), getattr(state.contrasts, "base", None)
        return levels.index(base) if base in levels else 0

    def _known_levels(self, materializer: Any) -> dict[str, pd.Categorical]:
        """Each factor's values. formulaic would code an unknown one as the reference level."""
        found = {}
        for factor, state in self._spec.factor_contrasts.items():
            with explained(self.formula.text):
                values = _evaluated(factor, materializer, self._spec.transform_state)
            name = str(factor)
            found[name] = columns.read_known(pd.Series(values, name=name), state.levels)
        return found

    def _checked(self, matrix: Any) -> Array:
        with explained(self.formula.text):
            X = np.array(np.asarray(matrix)[:, self._skip :], dtype=float, order="C")
        for name, column in zip(self.names, X.T, strict=True):
            columns.require_finite(column, f"The term {name!r}", "Check the transform's domain.")
        return X

    def matrix(self, clean: Mapping[str, Column], count: int) -> Array:
        self._rowwise.require(self._encode_row, self.names)
        materializer = self._materializer(clean, count)
        self._known_levels(materializer)
        with explained(self.formula.text):
            return self._checked(materializer.get_model_matrix(self._spec))

    def _encode_row(self, row: Mapping[str, Column]) -> Array:
        with explained(self.formula.text):
            matrix = self._materializer(row, 1).get_model_matrix(self._spec)
            return np.array(matrix, float)[:, self._skip :]


class Rowwise:
    """A few rows that differ in `variables`, to learn if a row encodes alike without the rest."""

    def __init__(self, clean: Mapping[str, Column], X: Array, variables: Iterable[str]) -> None:
        rows = sorted({row for name in variables for row in _probe_rows(clean[name])})
        self._unchecked = [({k: v[[row]] for k, v in clean.items()}, X[[row]]) for row in rows]

    def require(self, encode: Callable[[Mapping[str, Column]], Array], names: list[str]) -> None:
        for row, expected in self._unchecked:
            alike = np.isclose(encode(row), expected, **ROW_TOLERANCE)[0]
            if not alike.all():
                raise DataError(
                    f"The term {names[alike.argmin()]!r} depends on the whole column, so it "
                    "would mean something else on new data. Use center() or scale(), which "
                    "remember the fit's values, or compute the column beforehand."
                )
        self._unchecked = []


def _probe_rows(column: Column) -> list[int]:
    """The rows with a column's lowest value, the nearest to its mean, and its highest."""
    x = column.codes if isinstance(column, pd.Categorical) else column
    return [int(x.argmin()), int(np.abs(x - x.mean()).argmin()), int(x.argmax())]


def _is_column(factor: Any) -> bool:
    return bool(factor.eval_method.value == "lookup")


def _evaluated(factor: Any, materializer: Any, state: dict[str, Any]) -> Any:
    """A factor's values, before they are coded as columns; those under C() as categories."""
    names = materializer.layered_context
    if _is_column(factor):
        return names[factor.expr]
    values = stateful_eval(factor.expr, names, {}, state, None)
    if getattr(getattr(values, "__formulaic_metadata__", None), "encoder", None):
        return pd.Series(values.__wrapped__).astype("category")
    return values


def _width(values: Any) -> int:
    """The fewest columns that a factor can make."""
    if isinstance(values, pd.Series | pd.Categorical) and not pd.api.types.is_numeric_dtype(values):
        return max(len(values.unique()) - 1, 0)
    return 1
