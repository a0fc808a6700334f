"""Formulas, through formulaic, with its silent cases made loud."""

import ast
import importlib
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from confsets.data.columns import Column, require_finite
from confsets.data.encoders import Term
from confsets.data.tables import column_of
from confsets.errors import ConfsetsError, DataError
from confsets.toolkit import Array


def callers_names() -> dict[str, Any]:
    """The names in scope where the user called `from_formula`."""
    frame = sys._getframe(2)
    return {**frame.f_globals, **frame.f_locals}


@contextmanager
def _explained(formula: str) -> Iterator[None]:
    from formulaic.errors import DataMismatchWarning

    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # Otherwise an unseen level is coded as the reference level.
            warnings.simplefilter("error", DataMismatchWarning)
            yield
    except ConfsetsError:
        raise
    except DataMismatchWarning as error:
        cause = str(error).partition(". ")[0]
        raise DataError(f"The formula {formula!r} met an unseen level. {cause}.") from None
    except Exception as error:  # a formula runs the user's own code
        cause = str(error).partition("\n")[0]
        raise DataError(f"Cannot evaluate the formula {formula!r}: {cause}") from None


class Formula:
    """A parsed formula, and the columns and outside names that it uses."""

    def __init__(self, text: str, data: pd.DataFrame, scope: Mapping[str, Any]) -> None:
        import formulaic

        if not isinstance(text, str) or "~" not in text.strip()[1:]:
            raise DataError(f"A formula reads 'response ~ inputs'; got {text!r}.")
        self.text = text
        self._values: dict[str, Any] = {}
        self._modules: dict[str, str] = {}  # a module does not pickle, but its name does
        self.declared_labels: set[str] = set()
        with _explained(text):
            available = {"__formulaic_variables_available__": list(data.columns)}
            parsed: Any = formulaic.Formula.from_spec(text, context=available)
            if isinstance(parsed.rhs, tuple) or isinstance(parsed.lhs, tuple):
                raise ValueError("parts set off by | are not supported.")
            self.left = list(parsed.lhs)
            self.right = [term for term in parsed.rhs if term.degree > 0]
            self.intercept = len(self.right) < len(parsed.rhs)
            self.uses = {
                str(term): self._scan(term, data, scope) for term in self.left + self.right
            }

    @property
    def context(self) -> dict[str, Any]:
        return self._values | {k: importlib.import_module(v) for k, v in self._modules.items()}

    def variables(self, terms: list[Any]) -> list[str]:
        return list(dict.fromkeys(name for term in terms for name in self.uses[str(term)]))

    def _scan(self, term: Any, data: pd.DataFrame, scope: Mapping[str, Any]) -> tuple[str, ...]:
        """The columns that a term reads. formulaic's own list misses those under scale()."""
        from formulaic.transforms import TRANSFORMS

        used = []
        for factor in term.factors:
            code = factor.expr if factor.eval_method.value != "lookup" else f"Q({factor.expr!r})"
            tree = ast.parse(re.sub(r"`([^`]*)`", lambda m: f"Q({m[1]!r})", code), mode="eval")
            for node in ast.walk(tree):
                name = _name(node)
                if _calls(node, "C") and (inner := _name(node.args[0])):  # type: ignore[attr-defined]
                    self.declared_labels.add(inner)
                if name is None:
                    continue
                if name in data.columns or _calls(node, "Q"):
                    used.append(str(column_of(data, name).name))
                elif name in TRANSFORMS and not callable(scope.get(name)):
                    continue
                elif isinstance(scope.get(name), ModuleType):
                    self._modules[name] = scope[name].__name__
                # A stray vector in the caller's scope would not follow the rows that we drop.
                elif name in scope and getattr(scope[name], "shape", ())[:1] != (len(data),):
                    self._values[name] = scope[name]
                else:
                    column_of(data, name)
        return tuple(dict.fromkeys(used))

    def response(self, term: Any, columns: Mapping[str, pd.Series]) -> pd.Series:
        """One term of the left side."""
        import formulaic

        variables = self.uses[str(term)]
        if len(variables) == 1 and term.factors[0].expr in (variables[0], f"C({variables[0]})"):
            return columns[variables[0]]
        frame = pd.DataFrame({name: columns[name].array for name in variables})
        with _explained(self.text):
            matrix = formulaic.Formula([term]).get_model_matrix(
                frame, context=self.context, na_action="ignore"
            )
            if matrix.shape[1] != 1:
                raise ValueError(f"the response {term} makes {matrix.shape[1]} columns, not one.")
        return pd.Series(np.asarray(matrix)[:, 0], name=str(term))


def _calls(node: ast.AST, function: str) -> bool:
    return isinstance(node, ast.Call) and _name(node.func) == function and bool(node.args)


def _name(node: Any) -> str | None:
    if _calls(node, "Q") and isinstance(node.args[0], ast.Constant):
        return str(node.args[0].value)
    return node.id if isinstance(node, ast.Name) else None


class FormulaEncoder:
    """The right side of a formula, without the intercept's column."""

    def __init__(
        self, formula: Formula, columns: Mapping[str, Column], count: int, all_levels: bool
    ) -> None:
        import formulaic

        self.formula = formula
        with _explained(formula.text):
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
            )
            for term in formula.right
        ]

    def __call__(self, columns: Mapping[str, Column], count: int) -> Array:
        with _explained(self.formula.text):
            frame = pd.DataFrame(dict(columns), index=range(count))
            matrix = self.spec.get_model_matrix(frame, context=self.formula.context)
            X = np.array(matrix, dtype=float)[:, self.skip :]
        for name, column in zip(self.names, X.T, strict=True):
            require_finite(column, f"The term {name!r}", "Check the transform's domain.")
        return np.ascontiguousarray(X)
