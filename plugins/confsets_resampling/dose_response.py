"""The figure of an exact fit's mean along one column."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from scipy.interpolate import PchipInterpolator

from confsets.core.design import two_valued
from confsets.toolkit import Array, progress
from confsets_figures import data
from confsets_resampling.families.base import IndexFamily
from confsets_resampling.prediction import MIN_POOLED_POINTS, ExactPrediction
from confsets_resampling.rank_set import RankSet
from confsets_resampling.specification import Specification
lazy from confsets_figures import curves

POINTS = 200
# Each bound is a search, so bounds are found at a few nodes and interpolated. For a straight index
# their distance in standard errors changes slowly, which needs fewer.
NODES, NODES_OF_A_LINE = 25, 6
# Nearer than this to the edge of the mean's range, a bound's link is lost to rounding.
EDGE = 1e-12


def suits(model: Specification) -> bool:
    """Whether one curve tells all: the model has one continuous input, and nothing else."""
    sample, variables = model.sample, model.sample.design.variables
    if model.stratified or sample.offset is not None or len(variables) != 1:
        return False
    ((name, variable),) = variables.items()
    if not (isinstance(model.family, IndexFamily) and variable.span and np.ptp(variable.span)):
        return False
    return not two_valued(data.numbers(model, name))


class DoseResponse:
    """The curves along one column. `predict` gives the mean at rows, with the `offset`."""

    def __init__(
        self,
        model: Specification,
        rank_set: RankSet,
        predict: Callable[[pd.DataFrame], ExactPrediction],
        along: str | None,
        offset: float | None,
    ) -> None:
        self.model, self.rank_set, self.predict, self.offset = model, rank_set, predict, offset
        self.design = model.sample.design
        self.name, self.span = self.design.numeric(along)
        self.axis = curves.Axis(self.name, data.is_logged(self.design, self.name))
        self.binary = model.family.response_distribution.binary

    def draw(
        self,
        ax: Axes | None,
        at: Mapping[str, Any] | None,
        by: str | None,
        label: str | None,
        color: Any,
        band: str | None,
    ) -> Axes:
        held = self.design.held(self.name, at)
        if by is None:
            return curves.draw(
                ax, self._trace(held, self.span), self._marks(held), label, color, band
            )
        for level in progress(data.levels(self.model, by), "curves"):
            own = held | {by: level}
            trace = self._trace(own, data.span_at(self.model, self.name, {by: level}))
            name = curves.label_of_level(label, by, level)
            own_colour = curves.colour_of_level(color, level)
            ax = curves.draw(ax, trace, self._marks(own), name, own_colour, band or "pointwise")
        assert ax is not None
        return ax

    def _marks(self, held: Mapping[str, Any]) -> data.Marks:
        return data.observed(self.model, self.name, held, rates=not (self.binary or self.offset))

    def _trace(self, held: Mapping[str, Any], span: tuple[float, float]) -> curves.Trace:
        def rows(count: int) -> pd.DataFrame:
            return self.design.along(self.name, data.spaced(span, count, self.axis.logged), held)

        remarks = [] if self.offset is None else [f"offset = {self.offset:g}"]
        if self.model.unit_exposure is not None:
            remarks.append("per unit of exposure")
        band = Band(self.model, self.rank_set, rows, self.predict, self.offset)
        return curves.Trace(
            self.axis,
            self.model.sample.label,
            data.spaced(span, POINTS, self.axis.logged),
            band.at(POINTS).predicted_mean,
            partial(band.bounds, self._is_straight()),
            self.rank_set.level,
            held,
            "; ".join(remarks),
        )

    def _is_straight(self) -> bool:
        """Whether the index is a line along the axis, with a finite slope."""
        terms = [term for term in self.design.terms if term.variables == (self.name,)]
        names = [self.design.names[j] for term in terms for j in term.columns]
        as_drawn = self.axis.logged or names == [self.name]
        return len(names) == 1 and as_drawn and not self.rank_set.region.estimate.separation


class Band:
    """A curve's bounds, joined between nodes. `rows` gives so many, evenly spaced on the axis."""

    def __init__(
        self,
        model: Specification,
        rank_set: RankSet,
        rows: Callable[[int], pd.DataFrame],
        predict: Callable[[pd.DataFrame], ExactPrediction],
        offset: float | None,
    ) -> None:
        self.model, self.rows, self.offset = model, rows, offset
        self.estimate = rank_set.region.estimate
        self.at = cache(lambda count: predict(rows(count)))

    def bounds(self, straight: bool, simultaneous: bool) -> Array:
        """The (POINTS, 2) bounds."""
        pointwise = self._between_nodes(straight, False)
        if not simultaneous:
            return pointwise
        # The band inverts another test. Widened to hold the pointwise one, it still holds.
        return np.sort(np.hstack([pointwise, self._between_nodes(straight, True)]))[:, [0, -1]]

    def _between_nodes(self, straight: bool, simultaneous: bool) -> Array:
        family = self.model.family
        if straight and isinstance(family, IndexFamily):
            count = MIN_POOLED_POINTS if simultaneous else NODES_OF_A_LINE
            bounds = self.at(count).bounds(None, simultaneous)
            low, high = family.mean_span
            index, errors = self._index(family, count)
            if ((low + EDGE < bounds) & (bounds < high - EDGE) & (errors > 0)).all():
                distances = _joined((family.link(bounds) - index) / errors)
                index, errors = self._index(family, POINTS)
                return family.mean(index + distances * errors)
        low, high = _joined(self.at(NODES).bounds(None, simultaneous)).T
        mean = self.at(POINTS).predicted_mean
        return np.column_stack([np.minimum(low, mean), np.maximum(high, mean)])

    def _index(self, family: IndexFamily, count: int) -> tuple[Array, Array]:
        """The fitted index at so many points, and its standard error, each as a column."""
        rows = self.rows(count)
        design = family.design(self.model.inputs(rows))
        offsets = self.model.offsets(rows, self.offset, self.model.unit_exposure)
        errors = np.linalg.norm(design @ self.estimate.covariance_sqrt, axis=1)
        return (design @ self.estimate.finite + offsets)[:, None], errors[:, None]


def _joined(values: Array) -> Array:
    """Two columns at even nodes, at POINTS even points: smoothly, if they are finite."""
    nodes, x = np.linspace(0, 1, len(values)), np.linspace(0, 1, POINTS)
    if np.isfinite(values).all():
        return np.asarray(PchipInterpolator(nodes, values)(x))
    return np.column_stack([np.interp(x, nodes, side) for side in values.T])
