"""The input at which the mean reaches a value, by inverting a test along one column."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from confsets.data.parameters import FloatSeries
from confsets.report.summary import Summary, percent, settings, show
from confsets.toolkit import Array, progress

Pieces = tuple[tuple[float, float], ...]
# Halvings of the grid's step. A crossing is cheap, and is found to rounding; each step towards a
# bound costs a test, and these leave it within 1/4,000 of the step.
CROSSING_STEPS, BOUND_STEPS = 44, 12


@dataclass(frozen=True, repr=False)
class InverseSet:
    """Where the mean reaches a value, such as an ED50, and the confidence set for that.

    Attributes
    ----------
    crossings : tuple of float
        Every input at which the fitted mean equals the value.
    pieces : tuple of (float, float)
        The intervals that make up the set. It may be empty, split or unbounded.
    held : dict
        The values at which the other columns are held.

    Examples
    --------
    >>> import confsets as cs
    >>> from statsmodels.datasets import engel
    >>> res = cs.KernelModel.from_formula("foodexp ~ income", engel.load_pandas().data).fit()
    >>> res.inverse(500).conf_int().round(-2)  # the income at which food costs 500
            lower  upper
    income  700.0  800.0
    """

    along: str
    value: float
    level: float
    crossings: tuple[float, ...]
    pieces: Pieces
    held: Mapping[str, Any] = field(default_factory=dict)

    @property
    def estimate(self) -> float:
        """The first crossing; NaN if there is none."""
        return self.crossings[0] if self.crossings else np.nan

    @property
    def lower(self) -> float:
        """The lowest point of the set; NaN if it is empty."""
        return self.pieces[0][0] if self.pieces else np.nan

    @property
    def upper(self) -> float:
        """The highest point of the set; NaN if it is empty."""
        return self.pieces[-1][1] if self.pieces else np.nan

    @property
    def params(self) -> FloatSeries:
        """The estimate, under the column's name."""
        return pd.Series([self.estimate], index=[self.along])

    def conf_int(self) -> pd.DataFrame:
        """The shortest interval that holds the whole set."""
        return pd.DataFrame({"lower": self.lower, "upper": self.upper}, index=[self.along])

    def contains(self, value: float) -> bool:
        """Whether one of the pieces holds this input."""
        return any(low <= value <= high for low, high in self.pieces)

    def summary(self) -> Summary:
        """The estimate and the set."""
        table = self.conf_int()
        table.insert(0, "estimate", self.estimate)
        notes = ["The set holds each input at which the test does not reject that mean."]
        if len(self.crossings) != 1:
            places = ", ".join(map(show, self.crossings)) or "no input searched"
            notes.append(f"The fitted mean reaches the value at: {places}.")
        if len(self.pieces) != 1:
            spans = ", ".join(f"({show(low)}, {show(high)})" for low, high in self.pieces)
            notes.append(f"The set is in pieces: {spans}." if spans else "The set is empty.")
        title = f"Input at which the mean is {self.value:g}"
        if self.held:
            notes.append(f"The other columns are held at {settings(self.held)}.")
        return Summary(title, [("Level", percent(self.level))], table, notes)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def invert(
    grid: Array,
    above: Callable[[Array], Array],
    accepted: Callable[[Array], Array],
    ends: tuple[float, float] = (-np.inf, np.inf),
    precision: float = 0.0,
) -> tuple[tuple[float, ...], Pieces]:
    """The crossings of the fitted mean, and the pieces of the set.

    A piece that reaches an end of the grid is taken to run on to `ends`. A bound is
    rounded outwards, by at most the share `precision` of its distance from a crossing.
    """
    crossings = _edges(grid, above(grid), above, CROSSING_STEPS)[0]
    # A set narrower than the grid's step still holds its crossing.
    grid = np.union1d(grid, crossings)
    inside = accepted(grid)

    def tolerances(x: Array) -> Array:
        distances = np.abs(x[:, None] - np.array(crossings or x))
        return np.asarray(precision * distances.min(axis=1))

    edges = _edges(grid, inside, accepted, BOUND_STEPS, tolerances)[1]
    if inside[0]:
        edges.insert(0, ends[0])
    if inside[-1]:
        edges.append(ends[1])
    return tuple(crossings), tuple(pairwise(edges))[::2]


def left_open(pieces: Pieces, low: float | None, high: float | None) -> Pieces:
    """The pieces, and all beyond each end of the search that is given and that they do not pass."""
    if low is not None and not (pieces and pieces[0][0] == -np.inf):
        pieces = ((-np.inf, low), *pieces)
    if high is not None and not (pieces and pieces[-1][1] == np.inf):
        pieces = (*pieces, (high, np.inf))
    return pieces


def _edges(
    grid: Array,
    flags: Array,
    flag: Callable[[Array], Array],
    steps: int,
    tolerances: Callable[[Array], Array] = np.zeros_like,
) -> tuple[list[float], list[float]]:
    """Bisect each place where the flag changes: the ends at which it holds, and fails."""
    changes = np.flatnonzero(flags[1:] != flags[:-1])
    true, false = grid[changes + ~flags[changes]], grid[changes + flags[changes]]
    for _ in progress(range(steps if len(changes) else 0), "bisecting"):
        wide = np.flatnonzero(np.abs(true - false) > tolerances(true))
        if not len(wide):
            break
        middle = (true[wide] + false[wide]) / 2
        holds = flag(middle)
        true[wide[holds]], false[wide[~holds]] = middle[holds], middle[~holds]
    return true.tolist(), false.tolist()
