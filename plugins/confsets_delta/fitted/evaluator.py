"""What the derivation of a functional needs of a fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from confsets.core.sample import Sample
from confsets.errors import choice
from confsets.toolkit import Array, blocks
from confsets_delta.design.cells import Cells
from confsets_delta.design.operator import RowOperator, Steps
from confsets_delta.linearisation import Scale
from confsets_delta.memory import ROWS_AT_ONCE
from confsets_families.links import Identity

# A difference stands for a slope over this share of the bandwidth or the inputs' range. A numerical
# tolerance.
STEP_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Evaluator:
    """A fit's functions, on one scale. The first six fields are those of `FittedFunction`.

    Attributes
    ----------
    mean, unseen
        None if the mean is f itself, and if the unseen part is not wanted.
    rows : RowOperator
        The features at the sample's rows.
    steps : callable
        For each point and input, a distance that is short beside the fit's bends.
    cells : Cells or None
        A small stand-in for the rows, if the fit has one.
    value_scale : Scale or None
        The map from f to the mean, if sets for single values are to be formed on f's scale.
    offset : (n,) array or None
        What the sample's rows add to f before the link.
    seen : (2, d) array or None
        The inputs' range, if the fit's slopes and levels are unpenalised. Averages are then not
        shrunk, and within it they lose nothing to the unseen part.
    unseen_variances : callable or None
        The diagonal of `unseen` from points and their features, if the fit has a short cut.
    """

    sample: Sample
    coef: Array
    features: Callable[[Array], Array]
    feature_slopes: Callable[[Array], Array]
    mean: Callable[[Array, int], Array] | None
    unseen: Callable[[Array, Array], Array] | None
    rows: RowOperator
    steps: Steps
    cells: Cells | None = None
    value_scale: Scale | None = None
    offset: Array | None = None
    seen: Array | None = None
    unseen_variances: Callable[[Array, Array], Array] | None = None

    def on(self, which: str) -> Self:
        """The evaluator of the mean (`"mean"`), or of f itself (`"linear"`)."""
        if read_which(which) == "mean":
            return self
        return replace(self, mean=None, value_scale=None, offset=None)

    def link(self, index: Array, order: int = 0) -> Array:
        """The mean at values of f, or its first or second derivative."""
        if self.mean is None:
            return Identity().derivative(index, order)
        values = np.empty(len(index))
        for part in blocks(len(index), 1, ROWS_AT_ONCE):
            values[part] = self.mean(index[part], order)
        return values


def read_which(which: object) -> str:
    return choice("value of which", which, ["mean", "linear"])
