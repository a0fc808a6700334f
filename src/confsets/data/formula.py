"""Formulas, read by formulaic, with an error where it would silently do something else."""

import ast
import builtins
import copy
import importlib
import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import LazyImportType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
lazy import formulaic
lazy from formulaic.transforms import TRANSFORMS

from confsets.data import syntax
from confsets.data.tables import column_of
from confsets.errors import ConfsetsError, DataError

DOT = re.compile(r"(?<![\w.)\]])\.(?![\w.])")
# For the functions of R's formulas.
SMOOTH_HINT = " Smooth terms are KernelModel's, and read s(a) or s(a, b)."
HINTS = dict.fromkeys(["s", "te", "ti"], SMOOTH_HINT)
HINTS |= {"strata": " Pass strata= to ExactModel.", "offset": " Pass offset= or exposure=."}


def callers_names() -> dict[str, Any]:
    """The names in scope where the user called `from_formula`."""
    frame: Any = inspect.currentframe()
    frame = frame.f_back.f_back
    return {**frame.f_globals, **frame.f_locals}


@contextmanager
def explained(formula: str) -> Iterator[None]:
    """Turn any failure inside into a `DataError` that quotes the formula."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ConfsetsError:
        raise
    except Exception as error:  # a formula runs the user's own code
        cause = str(error).partition("\n")[0]
        raise DataError(f"Cannot evaluate the formula {formula!r}: {cause}") from None


class Formula:
    """A parsed formula, the outside names that it uses, and its columns: `labels` those in C()."""

    def __init__(self, text: str, data: pd.DataFrame, scope: Mapping[str, Any]) -> None:
        syntax.refuse_arithmetic(text)
        self.text = text
        self._values: dict[str, Any] = {}
        self._modules: dict[str, str] = {}  # a module does not pickle, but its name does
        self._uses: dict[str, tuple[str, ...]] = {}
        self.labels: set[str] = set()
        with explained(text):
            self._columns = list(data.columns)
            self.left, self.right, self.intercept = self._parse([])
            self._uses |= {str(term): self._scan(term, data, scope) for term in self.left}
            # formulaic's own dot misses a response under a transform, such as scale(y).
            if DOT.search(text):
                self.right = self._parse(self.variables(self.left))[1]
            self._uses |= {str(term): self._scan(term, data, scope) for term in self.right}

    def _parse(self, taken: list[str]) -> tuple[list[Any], list[Any], bool]:
        """Each side's terms, and whether there is an intercept. A dot leaves out `taken`."""
        available = [name for name in self._columns if name not in taken]
        if "1" in available and ("`1`" in self.text or DOT.search(self.text)):
            raise ValueError("the column '1' would pass for the intercept. Rename it.")
        context = {"__formulaic_variables_available__": available}
        parsed: Any = formulaic.Formula.from_spec(self.text, context=context)
        if isinstance(parsed.rhs, tuple) or isinstance(parsed.lhs, tuple):
            raise ValueError("parts set off by | are not supported.")
        right = [term for term in parsed.rhs if term.degree > 0]
        return list(parsed.lhs), right, len(right) < len(parsed.rhs)

    def context(self, frame: pd.DataFrame | Mapping[str, pd.Series]) -> dict[str, Any]:
        """What the formula's code can name, beside the columns of `frame`."""
        modules = {alias: importlib.import_module(name) for alias, name in self._modules.items()}
        # formulaic's exp10 is the tenth power of its argument, and its Q fails inside center().
        corrected = {"exp10": partial(np.power, 10.0), "Q": frame.__getitem__}
        return corrected | self._values | modules

    def without(self, columns: list[str]) -> Formula:
        """A copy in which a dot leaves out these columns, as they have another job."""
        formula = copy.copy(self)
        if columns and DOT.search(self.text):
            formula.right = self._parse([*self.variables(self.left), *columns])[1]
        return formula

    def variables(self, terms: list[Any]) -> list[str]:
        """The columns that these terms read."""
        return list(dict.fromkeys(name for term in terms for name in self._uses[str(term)]))

    def _scan(self, term: Any, data: pd.DataFrame, scope: Mapping[str, Any]) -> tuple[str, ...]:
        """The columns that a term reads. formulaic's own list misses those under scale()."""
        used = []
        for factor in term.factors:
            tree = _tree(factor)
            functions = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
            bound = [node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)]
            for node in ast.walk(tree):
                name = syntax.name_of(node)
                if syntax.calls(node, "C") and (inner := syntax.name_of(node.args[0])):  # type: ignore[attr-defined]
                    self.labels.add(inner)
                if name is None or name in bound:
                    continue
                if (name in self._columns and node not in functions) or syntax.calls(node, "Q"):
                    used.append(name if name in self._columns else str(column_of(data, name).name))
                else:
                    self._capture(name, node in functions, data, scope)
        return tuple(dict.fromkeys(used))

    def _capture(
        self, name: str, called: bool, data: pd.DataFrame, scope: Mapping[str, Any]
    ) -> None:
        """Keep what a name that is no column means in the caller's scope, or refuse the name."""
        value = scope.get(name)
        value = value.resolve() if isinstance(value, LazyImportType) else value
        if isinstance(value, ModuleType) and not called:
            self._modules[name] = value.__name__
        elif name in TRANSFORMS and not callable(value):
            return
        # A stray vector in the caller's scope would not follow the rows that we drop.
        elif name in scope and getattr(value, "shape", ())[:1] != (len(data),):
            self._values[name] = value
        elif not hasattr(builtins, name):
            if called:
                raise ValueError(f"there is no function {name!r}.{HINTS.get(name, '')}")
            column_of(data, name)  # which raises, and suggests the nearest column

    def response(self, term: Any, columns: Mapping[str, pd.Series]) -> pd.Series:
        """One term of the left side."""
        variables = self.variables([term])
        node = _tree(term.factors[0]).body
        if syntax.name_of(node.args[0] if syntax.calls(node, "C") else node):
            return columns[variables[0]]
        frame = pd.DataFrame({name: columns[name].array for name in variables})
        # In its own type, a difference of unsigned or short integers would wrap around.
        numeric = [name for name in frame if frame[name].infer_objects().dtype.kind in "iuf"]
        frame = frame.astype(dict.fromkeys(numeric, float))
        with explained(self.text):
            matrix = formulaic.Formula([term]).get_model_matrix(
                frame, context=self.context(frame), na_action="ignore"
            )
            if matrix.shape[1] != 1:
                raise ValueError(f"the response {term} makes {matrix.shape[1]} columns, not one.")
        return pd.Series(np.asarray(matrix)[:, 0], name=str(term))


def _tree(factor: Any) -> Any:
    lookup = factor.eval_method.value == "lookup"
    return syntax.python(f"Q({factor.expr!r})" if lookup else factor.expr)
