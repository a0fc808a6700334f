"""Parameter values, hypotheses and levels, as users write them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from confsets.data import tables
from confsets.errors import DataError, OptionError, listed, nearest
from confsets.toolkit import Array, number

Vector: TypeAlias = "Sequence[float] | Mapping[str, float] | pd.Series[float]"


def read_alpha(alpha: object) -> float:
    try:
        return number("alpha", alpha, 0, 0.8)  # a larger one is a level, given by mistake
    except OptionError as error:
        raise OptionError(f"{error} For 95% confidence pass alpha=0.05.") from None


def optional_alpha(alpha: object) -> float | None:
    return None if alpha is None else read_alpha(alpha)


def require_names(given: Sequence[str], names: Sequence[str]) -> None:
    """Refuse names that are not exactly the parameters', in some order."""
    if unknown := [name for name in given if name not in names]:
        raise DataError(
            f"There is no parameter {unknown[0]!r}.{nearest(unknown[0], names)} "
            f"The parameters are {listed(names)}."
        )
    if absent := [name for name in names if name not in given]:
        raise DataError(f"No value is given for {listed(absent)}; every parameter needs one.")


def read_values(value: Any, names: Sequence[str]) -> tuple[Array, bool]:
    """A (G, k) stack in the parameters' order, and whether `value` was a single vector."""
    if isinstance(value, pd.Series):
        value = value.to_numpy() if isinstance(value.index, pd.RangeIndex) else value.to_dict()
    if isinstance(value, Mapping) or (hasattr(value, "columns") and tables.has_names(value)):
        single = isinstance(value, Mapping) and all(np.ndim(v) == 0 for v in value.values())
        frame = tables.as_frame(value, "The value")
        require_names(list(frame.columns), names)
        value = frame[list(names)].iloc[0] if single else frame[list(names)]
    try:
        values = np.array(value, dtype=float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise DataError(f"Parameter values must be numbers: {error}") from None
    if values.ndim > 2 or values.shape[-1] != len(names):
        raise DataError(
            f"Expected shape ({len(names)},) or (G, {len(names)}), for {listed(names)}; "
            f"got {values.shape}."
        )
    if not np.isfinite(values).all():
        raise DataError("Parameter values must be finite; got NaN or inf.")
    return np.atleast_2d(values), values.ndim == 1


def read_hypotheses(given: Any, names: Sequence[str]) -> tuple[Array, Array, list[str]]:
    """R, q and a label for each row of Rθ = q, from text such as "a - b = 1" or from numbers."""
    if isinstance(given, list | tuple) and given and all(isinstance(g, str) for g in given):
        given = ", ".join(given)
    if isinstance(given, str):
        matrix, targets = _parse(given, names)
    else:
        pair = isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) > 0
        weights, target = given if pair else (given, 0.0)
        if isinstance(weights, Mapping | pd.Series):
            weights = dict.fromkeys(names, 0.0) | dict(weights)
        matrix = read_values(weights, names)[0]
        if np.size(target) not in (1, len(matrix)):
            raise DataError(f"There are {np.size(target)} values for {len(matrix)} hypotheses.")
        targets = np.broadcast_to(np.asarray(target, dtype=float), len(matrix))
    if not matrix.any(axis=1).all():
        raise DataError(f"The hypothesis {given!r} involves no parameter.")
    return matrix, targets, [_label(row, names) for row in matrix]


def _parse(text: str, names: Sequence[str]) -> tuple[Array, Array]:
    from formulaic.utils.constraints import LinearConstraints

    # Names such as C(race)[T.2] would read as arithmetic, so each gets a plain alias.
    alias = {name: f"p{j}_" for j, name in enumerate(names)}
    spelled = "|".join(re.escape(name) for name in sorted(names, key=len, reverse=True))
    plain = re.sub(rf"`?(?<![\w.])({spelled})(?![\w.])`?", lambda m: alias[m[1]], text)
    try:
        parsed = LinearConstraints.from_spec(plain, list(alias.values()))
    except Exception:
        raise DataError(
            f"Cannot read {text!r} as a linear combination of {listed(names, 20)}."
        ) from None
    return parsed.constraint_matrix.astype(float), parsed.constraint_values.astype(float)


def _label(row: Array, names: Sequence[str]) -> str:
    parts = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g}*'}{name}"
        for weight, name in zip(row, names, strict=True)
        if weight
    ]
    return " ".join(parts).removeprefix("+ ")
