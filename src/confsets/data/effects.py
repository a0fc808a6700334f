"""The rows of a table of average effects."""

from dataclasses import dataclass

import numpy as np

from confsets.data.design import Design
from confsets.toolkit import Array


@dataclass(frozen=True)
class Effect:
    """A slope along one column or, with `change`, the move of some columns between two values.

    Examples
    --------
    >>> kernel_fit.model.sample.effects
    [Effect(name='x', columns=(0,), change=None)]
    """

    name: str
    columns: tuple[int, ...]
    change: tuple[Array, Array] | None = None


def effects_of(design: Design, X: Array) -> list[Effect]:
    """A slope for a number, and a first difference for a level or a column with two values.

    The design must have a dummy for every level.
    """
    effects = []
    for term in design.terms:
        if term.categorical:
            unit = np.eye(len(term.columns))
            for position, column in enumerate(term.columns):
                name = f"{term.name}[T.{design.names[column][len(term.name) + 1 :]}"
                if position != term.reference:
                    effects.append(
                        Effect(name, term.columns, (unit[term.reference], unit[position]))
                    )
            continue
        values = X[:, term.columns[0]]
        low, high = values.min(keepdims=True), values.max(keepdims=True)
        binary = low < high and ((values == low) | (values == high)).all()
        effects.append(Effect(term.name, term.columns, (low, high) if binary else None))
    return effects
