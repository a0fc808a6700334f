"""Formulas, through formulaic, with its silent cases made loud."""

import ast
import copy
import importlib
import inspect
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from confsets.data import syntax
from confsets.data.tables import column_of
from confsets.errors import ConfsetsError, DataError


def callers_names() -> dict[str, Any]:
    """The names in scope where the user called `from_formula`."""
    frame: Any = inspect.currentframe()
    frame = frame.f_back.f_back
    return {**frame.f_globals, **frame.f_locals}


@contextmanager
def explained(formula: str) -> Iterator[None]:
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

        syntax.refuse_arithmetic(text)
        self.text = text
        self._values: dict[str, Any] = {}
        self._modules: dict[str, str] = {}  # a module does not pickle, but its name does
        self.declared_labels: set[str] = set()
        with explained(text):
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

    def without(self, columns: list[str]) -> "Formula":
        """A copy in which a dot leaves out these columns, as they have another job."""
        twin = copy.copy(self)
        unnamed = {name for name in columns if not re.search(rf"\b{re.escape(name)}\b", self.text)}
        twin.right = [term for term in self.right if not unnamed & set(self.uses[str(term)])]
        return twin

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
                elif any(_calls(call, name) for call in ast.walk(tree)):
                    hint = " List the variable itself: KernelModel smooths every input."
                    raise ValueError(
                        f"there is no function {name!r}." + hint * (name in ("s", "te"))
                    )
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
        with explained(self.text):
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
