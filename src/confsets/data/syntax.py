"""The text of formulas: its factors, their spellings, and what parses but not as was meant."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from confsets.errors import DataError

NAME = r"\s*[\w.]+\s*"
TOKEN = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*"|\{[^{}]*\}|(?<![\w.])[\w.]*\(|[()]""")


def pieces(text: str) -> Iterator[tuple[str, bool]]:
    """The text cut up, and whether each piece is one factor: a call, a quoted name or {code}."""
    start = depth = 0
    for token in TOKEN.finditer(text):
        opens = token[0].endswith("(") and (depth or len(token[0]) > 1)
        if not depth and (opens or token[0] not in "()"):
            yield text[start : token.start()], False
            start = token.start()
        elif not depth:
            continue  # a bracket that only groups
        if opens:
            depth += 1
        elif token[0] == ")":
            depth -= 1
        if not depth:
            yield text[start : token.end()], True
            start = token.end()
    yield text[start:], False


def outline(text: str) -> str:
    """The formula with each such factor as one plain name."""
    return "".join("q" if whole else piece for piece, whole in pieces(text))


def python(code: str) -> ast.Expression:
    """A factor's code, with each name in backticks as a call of Q."""
    quoted = TOKEN.sub(lambda t: f"Q({t[0][1:-1]!r})" if t[0][0] == "`" else t[0], code)
    return ast.parse(quoted.strip(), mode="eval")


def calls(node: ast.AST, function: str) -> bool:
    return isinstance(node, ast.Call) and name_of(node.func) == function and bool(node.args)


def name_of(node: Any) -> str | None:
    """The name that a node of `python` stands for, if it is one."""
    if calls(node, "Q") and isinstance(node.args[0], ast.Constant):
        return str(node.args[0].value)
    return node.id if isinstance(node, ast.Name) else None


def spelling(text: str) -> str:
    """One spelling for all the ways to type a name: with any quotes, and any spaces in a call."""

    def spelled(piece: str) -> str:
        try:
            tree = python(piece[1:-1] if piece[0] == "{" else piece).body
        except SyntaxError:
            return piece
        return name_of(tree) or ast.unparse(tree)

    return "".join(spelled(piece) if whole else piece for piece, whole in pieces(text))


def refuse_arithmetic(text: object) -> None:
    """In a formula, `a - b` means "a without b", and `x**2` means x."""
    if not isinstance(text, str) or "~" not in text.strip()[1:]:
        raise DataError(f"A formula reads 'response ~ inputs'; got {text!r}.")
    left, _, right = outline(text).partition("~")
    has_number = re.search(r"(^|\+)\s*[\d.]+\s*(\+|$)", left)
    if has_number or not re.fullmatch(rf"{NAME}(\+{NAME})?", left):
        raise DataError(
            f"The left side of {text!r} must be one response, or 'successes + failures'. Put "
            "arithmetic inside I(), as in 'I(post - pre) ~ x' or 's + I(n - s) ~ x'."
        )
    if re.search(r"[\w.]\s*(\*\*|\^)", right):
        raise DataError(f"In {text!r}, a power of one term is the term itself. Write I(x**2).")
