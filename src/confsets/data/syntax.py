"""Formulas that parse, but not as their author meant."""

import re

from confsets.errors import DataError

NAME = r"\s*[\w.]+\s*"


def outline(text: str) -> str:
    """The formula with each quoted name, braced expression and function call as one plain name."""
    text = re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"|\{[^{}]*\}", "q", text)
    kept, depth = "", 0
    for character in text:
        if depth or (character == "(" and re.search(r"[\w.]$", kept)):
            depth += (character == "(") - (character == ")")
        else:
            kept += character
    return kept


def refuse_arithmetic(text: object) -> None:
    """In a formula, `a - b` means "a without b", and `x**2` means x."""
    if not isinstance(text, str) or "~" not in text.strip()[1:]:
        raise DataError(f"A formula reads 'response ~ inputs'; got {text!r}.")
    left, _, right = outline(text).partition("~")
    if not re.fullmatch(rf"{NAME}(\+{NAME})?", left) or re.search(
        r"(^|\+)\s*[\d.]+\s*(\+|$)", left
    ):
        raise DataError(
            f"The left side of {text!r} must be one response, or 'successes + failures'. Put "
            "arithmetic inside I(), as in 'I(post - pre) ~ x' or 's + I(n - s) ~ x'."
        )
    if re.search(r"[\w.]\s*(\*\*|\^)", right):
        raise DataError(f"In {text!r}, a power of one term is the term itself. Write I(x**2).")
