"""The average effect of one column, over the sample's rows or some of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from confsets.core.design import two_valued
from confsets.data import columns
from confsets.errors import DataError, OptionError, choice
from confsets.toolkit import Array
from confsets_resampling.derived.quantities import LogRatio, WeightedMeans
from confsets_resampling.profile.null import Quantity
from confsets_resampling.specification import Specification

# Numerical: a slope is a central difference over this fraction of its column's range, or of a
# smaller positive value.
RELATIVE_STEP = 1e-5
# Numerical: over that step, only a discontinuous term moves by this fraction of its own range.
JUMP = 1e-2


@dataclass(frozen=True)
class Contrasts:
    """The values that a column is set to: its reference, and another for each named effect.

    For a slope they are the ends of each row's finite difference, which are `steps` apart.
    """

    reference: Any
    others: dict[str, Any]
    steps: Array | None = None


def average_effects(
    model: Specification, column: str, ratio: bool, by: Any, subset: Any
) -> dict[str, Quantity]:
    r"""A quantity for each level of the column against its reference, in each group of rows.

    .. math::

        \psi(\theta) = \bar\mu_1 - \bar\mu_0 \quad \text{or} \quad \log(\bar\mu_1 / \bar\mu_0),
        \qquad \bar\mu_a = \sum_i w_i\, \mu_\theta(x_i^{(a)})

    Here :math:`x_i^{(a)}` is row i with the column set to the level (`X1`) or the reference (`X0`),
    and the `weights` w are the rows' frequencies, scaled to add up to 1. For a continuous column
    the two settings are a small step apart, and w is divided by it, which gives the average slope.
    """
    sample, family = model.sample, model.family
    column = choice("column", column, sample.design.variables)
    frame = pd.DataFrame({name: model.column(name, name).array for name in sample.design.variables})
    offset = np.zeros(len(frame)) if sample.offset is None else sample.offset
    contrasts = _contrasts(model, column, frame[column])
    if contrasts.steps is not None and ratio:
        raise OptionError(f"{column!r} is continuous, so its effect is a slope, not a ratio.")

    def inputs_at(value: Any) -> Array:
        return model.inputs(frame.assign(**{column: value}))

    X0 = inputs_at(contrasts.reference)
    settings = {name: inputs_at(value) for name, value in contrasts.others.items()}
    _, bound = family.mean_span
    if contrasts.steps is not None:
        settings = {column: _without_jumps(column, X0, settings[column])}
        bound = np.inf

    effects: dict[str, Quantity] = {}
    for label, rows in _groups(model, by, subset):
        weights = sample.frequencies[rows] / sample.frequencies[rows].sum()
        if contrasts.steps is not None:
            weights = weights / contrasts.steps[rows]
        for name, X1 in settings.items():
            if ratio:
                effects[name + label] = LogRatio(
                    WeightedMeans.of(family, X1[rows], offset[rows], weights, bound),
                    WeightedMeans.of(family, X0[rows], offset[rows], weights, bound),
                )
            else:
                X, signed = np.vstack([X1[rows], X0[rows]]), np.append(weights, -weights)
                offsets = np.tile(offset[rows], 2)
                effects[name + label] = WeightedMeans.of(family, X, offsets, signed, bound)
    return effects


def _contrasts(model: Specification, column: str, values: pd.Series) -> Contrasts:
    variable = model.sample.design.variables[column]
    if variable.levels:
        reference, *others = variable.levels
        if not others:
            raise DataError(f"{column!r} has one level, so it has no effect.")
        return Contrasts(reference, {f"{column}[T.{level}]": level for level in others})
    x = columns.as_numbers(values)
    if not np.ptp(x):
        raise DataError(f"{column!r} has one value, so it has no effect.")
    if two_valued(x):
        return Contrasts(x.min(), {column: x.max()})
    # The ends stay within the data, where any transform is defined.
    step = RELATIVE_STEP * np.where(x > 0, np.minimum(x, np.ptp(x)), np.ptp(x))
    low = np.maximum(x - step, x.min())
    high = np.minimum(x + step, x.max())
    return Contrasts(low, {column: high}, high - low)


def _without_jumps(column: str, X0: Array, X1: Array) -> Array:
    """X1, less what an indicator such as I(x > 65) adds at its threshold, which is no slope."""
    jumps = abs(X1 - X0) > JUMP * np.ptp(np.vstack([X0, X1]), axis=0)
    X1 = np.where(jumps, X0, X1)
    if np.array_equal(X1, X0):
        raise OptionError(
            f"{column!r} enters the model only in steps, so it has no slope. Make the indicator or "
            "the classes a column of the table, and ask for that column's effect."
        )
    return X1


def _groups(model: Specification, by: Any, subset: Any) -> Iterator[tuple[str, Array]]:
    """Each group's label, and its rows."""
    kept = np.ones(len(model.sample.y), dtype=bool) if subset is None else model.subset(subset)
    if not kept.any():
        raise DataError("subset holds no rows.")
    if by is None:
        yield "", kept
        return
    groups = model.groups(by)
    for level in groups[kept].cat.remove_unused_categories().cat.categories:
        yield f" | {groups.name} = {level}", kept & (groups == level).to_numpy()
