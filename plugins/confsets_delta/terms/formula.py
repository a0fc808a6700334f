"""Reads the terms of a formula: bare ones, `s()` and `re()`."""

import ast
import keyword
import re as regex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from confsets.data import syntax
from confsets.data.formula import Formula, explained
from confsets.errors import DataError, listed

OPTIONS = {"s": ("by", "kernel", "period", "k"), "re": ("by",)}
# What mgcv's users type, and what it is here.
FROM_MGCV = " For bs='re' write re(g); for bs='cc', period=; any other basis is a kernel=."
QUOTED_BY = regex.compile(r"""(\bby\s*=\s*)(['"])(.+?)\2""")
# An argument that may be a column's name in R, though not in Python: `Solar.R`, `class`.
ARGUMENT = regex.compile(r"((?:[(,]|\bby\s*=)\s*)`?([^\W\d][\w.]*)`?(?=\s*[,)])")
QUOTED = regex.compile(r"Q\('([^\W\d][\w.]*)'\)")


@dataclass(frozen=True)
class Expression:
    """Python `code` that reads some raw columns or, with no code, one column as it is.

    With `labels`, each of the columns is read as labels, and their combination is one factor.
    """

    name: str
    variables: tuple[str, ...]
    code: str | None = None
    labels: bool = False


@dataclass(frozen=True)
class Declared:
    """A term as it was written. `kind` is `"s"`, `"re"`, or `"linear"` for a product of `parts`."""

    name: str
    kind: str
    parts: tuple[Expression, ...]
    by: Expression | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return self.parts if self.by is None else (*self.parts, self.by)


def whole_term(*args: Any, **options: Any) -> None:
    """What `s` and `re` are, should a formula's code come to call them."""
    raise DataError("s() and re() are whole terms: join them to the others with +.")


def with_terms(text: str, scope: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The formula and its scope, made to know `s` and `re` unless the user has such functions."""
    if not isinstance(text, str):
        return text, dict(scope)
    called = [name for name in OPTIONS if regex.search(rf"(?<![\w.]){name}\(", text)]
    ours = {name: whole_term for name in called if not callable(scope.get(name))}
    if regex.search(r"(?<![\w.])offset\(", text) and not callable(scope.get("offset")):
        raise DataError("An offset is no term here: pass offset= or exposure= to the model.")

    def quoted(argument: regex.Match[str]) -> str:
        first, dot, _ = argument[2].partition(".")
        if dot:  # an attribute of a known name, as in np.pi, is code
            is_column = first not in (*scope, "np")
        else:
            is_column = first.islower() and keyword.iskeyword(first)
        return f"{argument[1]}Q({argument[2]!r})" if is_column else argument[0]

    pieces = []
    for piece, _ in syntax.pieces(text):
        if piece.partition("(")[0] in ours:
            piece = ARGUMENT.sub(quoted, QUOTED_BY.sub(r"\1`\3`", piece))
        pieces.append(piece)
    return "".join(pieces), {**scope, **ours}


def of_columns(names: Collection[str]) -> list[Declared]:
    return [Declared(name, "linear", (Expression(name, (name,)),)) for name in names]


def declared(formula: Formula) -> list[Declared]:
    with explained(formula.text):
        return [_declared(term, formula) for term in formula.right]


def _declared(term: Any, formula: Formula) -> Declared:
    name = str(term)
    columns = formula.variables([term])
    context = formula.context({})
    parts = []
    for factor in term.factors:
        if factor.eval_method.value == "lookup":
            parts.append(Expression(str(factor), (factor.expr,)))
            continue
        node = syntax.python(factor.expr).body
        kind = syntax.name_of(node.func) if isinstance(node, ast.Call) else None
        if isinstance(node, ast.Call) and kind and context.get(kind) is whole_term:
            if len(term.factors) > 1:
                raise ValueError(f"{kind}() cannot be multiplied; write {kind}(x, by=g).")
            return _special(QUOTED.sub(r"\1", name), kind, node, columns, context)
        parts.append(_expression(node, columns, str(factor)))
    return Declared(name, "linear", tuple(parts))


def _special(
    name: str, kind: str, call: ast.Call, columns: list[str], context: dict[str, Any]
) -> Declared:
    """The term for a call of `s` or `re`."""
    given = {str(option.arg): option.value for option in call.keywords}
    if unknown := [option for option in given if option not in OPTIONS[kind]]:
        hint = FROM_MGCV if "bs" in unknown else ""
        raise ValueError(f"{kind}() takes {listed(OPTIONS[kind])}, not {listed(unknown)}.{hint}")
    parts = tuple(_expression(node, columns) for node in call.args)
    if not (parts and all(part.variables for part in parts)) or len(set(parts)) < len(parts):
        raise ValueError(f"the arguments of {name} must be different columns.")
    if kind == "re":
        variables = [_grouping(node, name) for node in call.args]
        parts = (Expression(":".join(variables), tuple(variables), labels=True),)
    by = _expression(given.pop("by"), columns) if "by" in given else None
    options = {
        option: eval(ast.unparse(node), {"np": np} | context) for option, node in given.items()
    }
    return Declared(name, kind, parts, by, options)


def _grouping(node: Any, term: str) -> str:
    column = syntax.name_of(node.args[0] if syntax.calls(node, "C") else node)
    if column is None:
        raise ValueError(f"{term} takes columns as they are, as in re(school) or re(school, room).")
    return column


def _expression(node: ast.AST, columns: list[str], name: str | None = None) -> Expression:
    column = syntax.name_of(node)
    if column in columns:
        return Expression(str(column), (str(column),))
    functions = [call.func for call in ast.walk(node) if isinstance(call, ast.Call)]
    names = {syntax.name_of(part) for part in ast.walk(node) if part not in functions}
    code = ast.unparse(node)
    return Expression(name or code, tuple(c for c in columns if c in names), code)
