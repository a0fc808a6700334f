"""The right side of a formula as a matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from confsets.core.design import Term
from confsets.data.columns import Column, require_finite
from confsets.data.design import TableDesign
from confsets.data.formula import Formula, explained
from confsets.errors import DataError
from confsets.toolkit import Array


class FormulaDesign(TableDesign):
    """The right side of a formula, without the intercept's column."""

    def __init__(
        self,
        formula: Formula,
        columns: Mapping[str, Column],
        count: int,
        weights: Array | None,
        all_levels: bool,
    ) -> None:
        import formulaic

        super().__init__(columns, weights, named=True)
        self.formula = formula
        with explained(formula.text):
            matrix = formulaic.Formula(["1"] * formula.intercept + formula.right).get_model_matrix(
                pd.DataFrame(dict(columns), index=range(count)),
                context=formula.context,
                na_action="ignore",
                ensure_full_rank=not all_levels,
                output="numpy",
            )
        self.spec: Any = matrix.model_spec
        self.skip = int(formula.intercept)
        self.names = list(self.spec.column_names)[self.skip :]
        self.terms = [
            Term(
                str(term),
                tuple(j - self.skip for j in self.spec.term_indices[term]),
                formula.uses[str(term)],
                any(factor in self.spec.factor_contrasts for factor in term.factors),
                self._reference(term),
            )
            for term in formula.right
        ]
        # The extreme rows, to learn later whether a row encodes alike without the others.
        computed = [
            t for t in formula.right if any(f.eval_method.value == "python" for f in t.factors)
        ]
        numbers = [columns[name] for name in formula.variables(computed)]
        ends = {
            int(end(x))
            for x in numbers
            if isinstance(x, np.ndarray)
            for end in (np.argmin, np.argmax)
        }
        self._unchecked = [
            (
                {name: column[[row]] for name, column in columns.items()},
                np.array(matrix[row : row + 1])[:, self.skip :],
            )
            for row in sorted(ends)
        ]

    def _reference(self, term: Any) -> int:
        state = self.spec.factor_contrasts.get(term.factors[0])
        base = getattr(state and state.contrasts, "base", None)
        return int(list(state.levels).index(base)) if state and base in list(state.levels) else 0

    def _matrix(self, columns: Mapping[str, Column], count: int) -> Array:
        with explained(self.formula.text):
            frame = pd.DataFrame(dict(columns), index=range(count))
            matrix = self.spec.get_model_matrix(frame, context=self.formula.context)
            return np.ascontiguousarray(np.array(matrix, dtype=float)[:, self.skip :])

    def matrix(self, clean: Mapping[str, Column], count: int) -> Array:
        X = self._matrix(clean, count)
        for name, column in zip(self.names, X.T, strict=True):
            require_finite(column, f"The term {name!r}", "Check the transform's domain.")
        return X

    def encode(self, new: Any) -> Array:
        self._require_rowwise()
        return super().encode(new)

    def _require_rowwise(self) -> None:
        for row, expected in self._unchecked:
            alike = np.isclose(self._matrix(row, 1), expected.astype(float), rtol=1e-9, atol=1e-12)[
                0
            ]
            if not alike.all():
                raise DataError(
                    f"The term {self.names[alike.argmin()]!r} depends on the whole column, so it "
                    "would mean something else on new data. Use center() or scale(), which "
                    "remember the fit's values, or compute the column beforehand."
                )
        self._unchecked = []
