"""The average effect of one column, over the sample's rows or some of them."""

from collections.abc import Iterator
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

# A slope is a central difference over this share of its column's range, or of a positive value.
STEP = 1e-5
# Over that step, no smooth term moves by this share of its own range.
JUMP = 1e-2


def average_effects(
    model: Specification, column: str, ratio: bool, by: Any, subset: Any
) -> dict[str, Quantity]:
    """A quantity for each level against the reference, in each group."""
    sample, family = model.sample, model.family
    column = choice("column", column, sample.design.variables)
    frame = pd.DataFrame({name: model.column(name, name).array for name in sample.design.variables})
    offset = np.zeros(len(frame)) if sample.offset is None else sample.offset
    reference, others, runs = _settings(model, column, frame[column])
    if runs is not None and ratio:
        raise OptionError(f"{column!r} is continuous, so its effect is a slope, not a ratio.")
    reach = 1.0 if family.response_distribution.binary and runs is None else np.inf
    below = model.inputs(frame.assign(**{column: reference}))
    settings = {name: model.inputs(frame.assign(**{column: v})) for name, v in others.items()}
    if runs is not None:
        settings = {column: _without_jumps(column, below, settings[column])}
    found: dict[str, Quantity] = {}
    for label, rows in _groups(model, by, subset):
        shares = sample.frequencies[rows] / sample.frequencies[rows].sum()
        shares = shares if runs is None else shares / runs[rows]
        for name, above in settings.items():
            if ratio:
                ends = (
                    WeightedMeans.of(family, X[rows], offset[rows], shares, reach)
                    for X in (above, below)
                )
                found[name + label] = LogRatio(*ends)
            else:
                X, weights = np.vstack([above[rows], below[rows]]), np.append(shares, -shares)
                found[name + label] = WeightedMeans.of(
                    family, X, np.tile(offset[rows], 2), weights, reach
                )
    return found


def _settings(
    model: Specification, column: str, values: pd.Series
) -> tuple[Any, dict[str, Any], Array | None]:
    """The column's reference value, each effect's other value, and for a slope their distance."""
    variable = model.sample.design.variables[column]
    if variable.levels:
        reference, *others = variable.levels
        if not others:
            raise DataError(f"{column!r} has one level, so it has no effect.")
        return reference, {f"{column}[T.{level}]": level for level in others}, None
    x = columns.as_numbers(values)
    if not np.ptp(x):
        raise DataError(f"{column!r} has one value, so it has no effect.")
    if two_valued(x):
        return x.min(), {column: x.max()}, None
    # The ends stay within the data, where any transform is defined.
    step = STEP * np.where(x > 0, np.minimum(x, np.ptp(x)), np.ptp(x))
    low, high = ((x + sign * step).clip(x.min(), x.max()) for sign in (-1, 1))
    return low, {column: high}, high - low


def _without_jumps(column: str, below: Array, above: Array) -> Array:
    """A slope leaves out what an indicator such as I(x > 65) adds at its threshold."""
    above = np.where(
        abs(above - below) > JUMP * np.ptp(np.vstack([below, above]), axis=0), below, above
    )
    if (above == below).all():
        raise OptionError(
            f"{column!r} enters the model only in steps, so it has no slope. Make the indicator or "
            "the classes a column of the table, and ask for that column's effect."
        )
    return above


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
