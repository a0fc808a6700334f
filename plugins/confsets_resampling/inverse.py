"""The inputs at which some accepted θ gives a chosen probability, as in Fieller's method."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from confsets.errors import DataError
from confsets.report.inverse import InverseSet, invert
from confsets.toolkit import Array, progress
from confsets_resampling.families.base import IndexFamily
from confsets_resampling.intervals.region import Region
from confsets_resampling.prediction import fitted_prob, prob_bounds
from confsets_resampling.specification import Specification

BEYOND = np.array([0.25, 1, 4, 32, 1e3, 1e5])


def inverse_set(
    model: Specification,
    region: Region,
    need: int,
    value: float,
    along: str | None,
    at: Mapping[str, Any] | None,
    offset: float | None,
    n_jobs: int,
) -> InverseSet:
    family, design = model.family, model.sample.design
    name, (low, high) = design.numeric(along)

    def inputs(x: Array) -> Array:
        return model.inputs(design.along(name, x, at))

    def offsets(x: Array) -> Array:
        return model.offsets(design.along(name, x, at), offset)

    def defined(x: Array) -> bool:
        try:
            inputs(x)
        except DataError:  # outside the domain of a transform, such as a logarithm
            return False
        return True

    def above(x: Array) -> Array:
        return fitted_prob(region, inputs(x), offsets(x)) > value

    def accepted(x: Array) -> Array:
        if not isinstance(family, IndexFamily):
            bounds = prob_bounds(region, inputs(x), np.zeros(len(x)), need, True, n_jobs)
            return np.asarray((bounds[:, 0] <= value) & (value <= bounds[:, 1]))
        targets = family.link(np.array([value])) - offsets(x)
        no_hints = np.empty((0, len(region.basis)))
        tests = progress(list(zip(family.design(inputs(x)), targets, strict=True)), "testing")
        return np.array(
            [
                region.support(row[None], np.array([target]), need, no_hints, settle=True) >= need
                if row.any()
                else target == 0
                for row, target in tests
            ]
        )

    grid = np.linspace(low, high, 21)
    inputs(grid)
    below, beyond, ends = (
        low - (high - low) * BEYOND,
        high + (high - low) * BEYOND,
        [-np.inf, np.inf],
    )
    if not defined(below) and low > 0:
        below, ends[0] = low / (1 + BEYOND), 0.0
    grid = np.sort(np.concatenate([grid, *filter(defined, [below, beyond])]))
    crossings, pieces = invert(grid, above, accepted, (ends[0], ends[1]))
    return InverseSet(name, value, 1 - (need - 1) / region.labels.m, crossings, pieces)
