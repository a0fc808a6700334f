"""The inputs at which some accepted θ gives a chosen probability, as in Fieller's method."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import chdtrc

from confsets.data.parameters import FloatSeries
from confsets.errors import DataError
from confsets.report.inverse import InverseSet, invert, left_open
from confsets.report.summary import Summary, settings
from confsets.toolkit import Array, one_thread, progress
from confsets_families.links import Logit
from confsets_resampling.families.base import IndexFamily
from confsets_resampling.prediction import projected_bounds, quantity_at
from confsets_resampling.profile.inversion import ENUMERATED_WIDTH, SIMULATED_WIDTH
from confsets_resampling.profile.null import Combinations, Quantity
from confsets_resampling.profile.refits import Refits
from confsets_resampling.rank_set import RankSet
from confsets_resampling.specification import Specification

# Past the data, the set is tested at these multiples of their range.
BEYOND = np.array([0.25, 1, 4, 32, 1e3, 1e5])
# The points across the data at which the set is tested, before its ends are bisected.
POINTS = 21
# How closely the end of a formula's domain is found, as a share of the data's range.
RESOLUTION = 1e-10
# Judgement, to save time: a test is not simulated if its large-sample p-value passes these
# multiples of α. A wrong acceptance would only widen the set, so that margin is the smaller.
CLEARLY_ACCEPTED, CLEARLY_REJECTED = 6, 1e-5


class InverseSets(dict[Any, InverseSet]):
    """The `InverseSet` of each level of a column, by level. `inverse(by=)` gives it."""

    def __init__(self, by: str, sets: Mapping[Any, InverseSet]) -> None:
        super().__init__(sets)
        self.by, self._labels = by, [settings({by: level}) for level in sets]

    @property
    def params(self) -> FloatSeries:
        """Each level's estimate."""
        return pd.Series([one.estimate for one in self.values()], self._labels)

    def conf_int(self) -> pd.DataFrame:
        """For each level, the shortest interval that holds its whole set."""
        return pd.concat([one.conf_int() for one in self.values()]).set_axis(self._labels)

    def summary(self) -> Summary:
        """The estimates and the sets."""
        first = next(iter(self.values()))
        held = {name: value for name, value in first.held.items() if name != self.by}
        whole = replace(first, held=held, crossings=(0.0,), pieces=((0.0, 0.0),)).summary()
        own = {
            k: replace(one, held={}).summary()
            for k, one in zip(self._labels, self.values(), strict=True)
        }
        notes = [f"For {label}: {note}" for label, one in own.items() for note in one.notes[1:]]
        table = pd.concat([one.table for one in own.values()]).set_axis(self._labels)
        facts = [("Along", first.along), *whole.facts]
        return replace(whole, facts=facts, table=table, notes=[*whole.notes, *notes])

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def inverse_set(
    model: Specification,
    rank_set: RankSet,
    critical_count: int,
    value: float,
    along: str | None,
    at: Mapping[str, Any] | None,
    offset: float | None,
) -> InverseSet:
    r"""The inputs x at which the test does not reject :math:`\mu_\theta(x) = \text{value}`."""
    family, design, region = model.family, model.sample.design, rank_set.region
    name, (low, high) = design.numeric(along)

    def inputs(x: Array) -> Array:
        return model.inputs(design.along(name, x, at))

    def offsets(x: Array) -> Array:
        return model.offsets(design.along(name, x, at), offset, model.unit_exposure)

    def defined(x: Array) -> bool:
        try:
            inputs(x)
        except DataError:  # outside the domain of a transform, such as a logarithm
            return False
        return True

    def above(x: Array) -> Array:
        return region.estimate.means(inputs(x), offsets(x)) > value

    def accepted(x: Array) -> Array:
        X = inputs(x)
        link = family if isinstance(family, IndexFamily) else Logit()
        tests = progress(
            list(zip(X, link.link(np.array([value])) - offsets(x), strict=True)), "testing"
        )
        inside = np.array(
            [_accepts(rank_set, critical_count, row, target) for row, target in tests]
        )
        if rank_set.projected and not isinstance(family, IndexFamily):
            bounds = projected_bounds(
                region, X, np.zeros(len(x)), critical_count, True, rank_set.n_jobs
            )
            inside |= (bounds[:, 0] <= value) & (value <= bounds[:, 1])
        return inside

    grid = np.linspace(low, high, POINTS)
    inputs(grid)
    (below, first), (beyond, last) = (
        _outward(defined, *ends) for ends in [(low, high), (high, low)]
    )
    enumerated = all(test.enumeration for test in rank_set.refits.tests)
    precision = ENUMERATED_WIDTH if enumerated else SIMULATED_WIDTH
    points = np.sort([*below, *grid, *beyond])
    crossings, pieces = invert(points, above, accepted, (first, last), precision)
    if not crossings:  # then the input may lie where a spline says nothing
        pieces = left_open(
            pieces, low if not len(below) else None, high if not len(beyond) else None
        )
    return InverseSet(
        name, value, 1 - rank_set.alpha(critical_count), crossings, pieces, design.held(name, at)
    )


def _accepts(rank_set: RankSet, critical_count: int, x: Array, target: float) -> bool:
    """Whether the index at x, or else the log-odds, may equal the target."""
    region, alpha, targets = rank_set.region, rank_set.alpha(critical_count), np.array([target])
    quantity = quantity_at(region.model.family, x)
    if isinstance(quantity, Combinations) and not quantity.matrix.any():
        return target == 0
    if _test_accepts(rank_set.refits, quantity, target, alpha):
        return True
    if not (rank_set.projected and isinstance(quantity, Combinations)):
        return False
    no_hints = np.empty((0, len(region.basis)))
    return (
        region.max_count_under_null(
            quantity.matrix, targets, critical_count, no_hints, stop_early=True
        )
        >= critical_count
    )


def _test_accepts(refits: Refits, quantity: Quantity, target: float, alpha: float) -> bool:
    """`refits.accepts`, without the simulation where the statistic leaves no doubt."""
    test = refits.nominal
    if test and not (test.enumeration or refits.overdispersed or refits.estimate.separation):
        with one_thread():
            fit = test.observed.null_fit(quantity, np.array([target]), 0)
        rough = chdtrc(1, fit.ratio) if fit else np.nan
        if rough > CLEARLY_ACCEPTED * alpha or rough < CLEARLY_REJECTED * alpha:
            return bool(rough > alpha)
    return refits.accepts(quantity, target, alpha)


def _outward(defined: Callable[[Array], bool], end: float, other: float) -> tuple[Array, float]:
    """Inputs past one end of the data at which the formula is defined, and where they stop."""
    reach, endless = end - other, float(np.copysign(np.inf, end - other))
    points = end + reach * BEYOND
    if defined(points):
        return points, endless
    inner, outer = end, points[-1]
    while abs(outer - inner) > RESOLUTION * abs(reach):
        middle = (inner + outer) / 2
        if middle in (inner, outer):  # they are neighbouring floats
            break
        inner, outer = (middle, outer) if defined(np.array([middle])) else (inner, middle)
    if abs(inner - end) <= RESOLUTION * abs(reach):  # a spline, which cannot close the set there
        return np.empty(0), endless
    # A transform's own domain, such as a logarithm's, ends on a round number.
    edge = round(inner, -int(np.log10(RESOLUTION * abs(reach))) - 2) + 0.0
    return inner + (end - inner) / (1 + BEYOND), edge
