"""Linear hypotheses, as statsmodels reads them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
lazy from patsy import DesignInfo, PatsyError

from confsets.data import syntax
from confsets.data.parameters import read_values
from confsets.errors import DataError, listed
from confsets.toolkit import Array, number


def read_hypotheses(given: Any, names: Sequence[str]) -> tuple[Array, Array, list[str]]:
    """R, q and a label for each row of Rθ = q, from text such as "a - b = 1", a dict or numbers."""
    if isinstance(given, Mapping):
        given = [
            f"{name} = {number(f'The value of {name}', v, -np.inf)!r}" for name, v in given.items()
        ]
    if isinstance(given, list | tuple) and given and all(isinstance(g, str) for g in given):
        given = ", ".join(given)
    if isinstance(given, str):
        matrix, targets = _parse(given, names)
    else:
        matrix, targets = _read_numbers(given, names)
    if not matrix.any(axis=1).all():
        raise DataError(f"The hypothesis {given!r} involves no parameter.")
    if not (np.isfinite(matrix).all() and np.isfinite(targets).all()):
        raise DataError(f"The hypothesis {given!r} must hold finite numbers.")
    return matrix, targets, [_label(row, names) for row in matrix]


def independent(matrix: Array, targets: Array) -> list[int]:
    """The rows of Rθ = q that do not follow from earlier ones."""
    # Parameters may be in very different units.
    scaled = np.column_stack([matrix, targets])
    scaled /= np.where(scaled.any(axis=0), abs(scaled).max(axis=0), 1)
    rows: list[int] = []
    for j in range(len(matrix)):
        if np.linalg.matrix_rank(scaled[[*rows, j], :-1]) > len(rows):
            rows.append(j)
    if np.linalg.matrix_rank(scaled) > len(rows):
        raise DataError("The hypotheses contradict one another, so no value meets them all.")
    return rows


def _read_numbers(given: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """R and q from the pair (R, q), or from R alone with q = 0."""
    pair = isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) > 0
    weights, target = given if pair else (given, 0.0)
    if isinstance(weights, pd.Series) and not isinstance(weights.index, pd.RangeIndex):
        weights = dict.fromkeys(names, 0.0) | dict(weights)
    matrix = read_values(weights, names)[0]
    if np.size(target) not in (1, len(matrix)):
        raise DataError(f"There are {np.size(target)} values for {len(matrix)} hypotheses.")
    return matrix, np.broadcast_to(np.ravel(target).astype(float), len(matrix))


def _parse(text: str, names: Sequence[str]) -> tuple[Array, Array]:
    # Each name becomes a plain alias: first as it is printed, then as a formula could spell it.
    aliases = [f"\0{j}\0" for j in range(len(names))]
    printed = dict(zip(names, aliases, strict=True))
    spelled = dict(zip(map(syntax.spelling, names), aliases, strict=True))
    for plain in (_aliased(text, printed), _aliased(syntax.spelling(text), spelled)):
        with suppress(PatsyError, IndexError), np.errstate(all="ignore"):
            parsed = DesignInfo(aliases).linear_constraint(re.sub(r"(?<=\d)\.(?!\d)", ".0", plain))
            return parsed.coefs + 0.0, parsed.constants[:, 0] + 0.0  # which turns -0 into 0
    raise DataError(f"Cannot read {text!r} as a linear combination of {listed(names, 20)}.")


def _aliased(text: str, aliases: Mapping[str, str]) -> str:
    names = "|".join(re.escape(name) for name in sorted(aliases, key=len, reverse=True))
    # Where a name that is a number stands in backticks, a bare number is only a number.
    quote = "`" if re.search(r"`\d+`", text) else "`?"
    pattern = rf"{quote}(?<![\w.])({names})(?![\w.]){quote}|(?<![\w.])(?!\d)({names})(?![\w.])"
    return re.sub(pattern, lambda found: aliases[found[1] or found[2]], text)


def _label(row: Array, names: Sequence[str]) -> str:
    parts = []
    for weight, name in zip(row, names, strict=True):
        if weight:
            sign = "-" if weight < 0 else "+"
            multiple = "" if abs(weight) == 1 else f"{abs(weight):g}*"
            parts.append(f"{sign} {multiple}{name}")
    return " ".join(parts).removeprefix("+ ")
