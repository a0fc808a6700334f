"""The figure of an exact fit's mean along one column."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from scipy.interpolate import PchipInterpolator
lazy from scipy.special import logit

from confsets.core.design import two_valued
from confsets.toolkit import Array, expit, progress
from confsets_figures import data
from confsets_resampling.families.base import IndexFamily
from confsets_resampling.prediction import ExactPrediction
from confsets_resampling.rank_set import RankSet
from confsets_resampling.specification import Specification
lazy from confsets_figures import curves

POINTS = 200
# Each bound is a search, so bounds are found at a few nodes and interpolated. Those of a straight
# index are close to a hyperbola, which needs fewer.
NODES, NODES_OF_A_LINE = 25, 11
# A bound at the edge of the mean's range is moved this far in, where its link is finite.
EDGE = 1e-6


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
        terms = [term for term in self.design.terms if term.variables == (self.name,)]
        straight = sum(len(term.columns) for term in terms) == 1
        straight &= isinstance(self.model.family, IndexFamily)
        straight &= not self.rank_set.region.estimate.separation
        nodes = data.spaced(span, NODES_OF_A_LINE if straight else NODES, self.axis.logged)
        x = data.spaced(span, POINTS, self.axis.logged)
        at_nodes, at_x = (self.predict(self.design.along(self.name, v, held)) for v in (nodes, x))
        remarks = [] if self.offset is None else [f"offset = {self.offset:g}"]
        if self.model.unit_exposure is not None:
            remarks.append("per unit of exposure")
        bounds = partial(self._bounds, at_nodes, at_x.predicted_mean)
        quantity, level = self.model.sample.label, self.rank_set.level
        return curves.Trace(
            self.axis, quantity, x, at_x.predicted_mean, bounds, level, held, "; ".join(remarks)
        )

    def _bounds(self, at_nodes: ExactPrediction, mean: Array, simultaneous: bool) -> Array:
        """The nodes' bounds, joined smoothly on the scale of the log-odds or the log rate."""
        bounds = at_nodes.bounds(None, False)
        if simultaneous:
            # The band inverts another test. Widened to hold the pointwise one, it still holds.
            bounds = np.sort(np.hstack([bounds, at_nodes.bounds(None, True)]))[:, [0, -1]]
        nodes, x = np.linspace(0, 1, len(bounds)), np.linspace(0, 1, len(mean))
        if not (np.isfinite(bounds).all() and (self.binary or (bounds > 0).all())):
            return np.column_stack([np.interp(x, nodes, side) for side in bounds.T])
        if self.binary:
            joined = expit(PchipInterpolator(nodes, logit(bounds.clip(EDGE, 1 - EDGE)))(x))
        else:
            joined = np.exp(PchipInterpolator(nodes, np.log(bounds))(x))
        return np.column_stack([np.fmin(joined[:, 0], mean), np.fmax(joined[:, 1], mean)])
