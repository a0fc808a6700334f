"""The rows of a model, as a figure shows them beside a curve."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from confsets.core.design import Design, two_valued
from confsets.data import columns, dates
from confsets.data.model import Model
from confsets.errors import OptionError, choice
from confsets.toolkit import Array

# More points than this hide one another, and make a vector file large.
MAX_POINTS = 3000
# Fewer rows than this show nothing of a curve. A factor with more levels is no set of groups.
MIN_ROWS, FEW_LEVELS = 3, 12
# A proportion of fewer trials than this is mostly noise, so rows are then pooled in bins.
MIN_TRIALS = 4
# Such a bin holds at least this many trials, and there are at most this many bins.
TRIALS_A_BIN, MAX_BINS = 8, 10


@dataclass(frozen=True)
class Marks:
    """What is drawn of the data.

    Attributes
    ----------
    rug, top_rug : array or None
        Inputs to tick along the lower and the upper edge: of a binary response, the others
        and the events.
    x, y : array or None
        Points, which the legend calls `name`.
    trials : array or None
        For proportions, how many trials each rests on.
    """

    rug: Array | None = None
    top_rug: Array | None = None
    x: Array | None = None
    y: Array | None = None
    trials: Array | None = None
    name: str = "observed"

    def within(self, low: float, high: float) -> Marks:
        """Those over a curve's own range."""

        def kept(values: Array | None, x: Array | None) -> Array | None:
            return None if values is None or x is None else values[(low <= x) & (x <= high)]

        rugs = [kept(rug, rug) for rug in (self.rug, self.top_rug)]
        x, y, trials = (kept(values, self.x) for values in (self.x, self.y, self.trials))
        return Marks(rugs[0], rugs[1], x, y, trials, self.name)


def is_logged(design: Design, name: str) -> bool:
    """Whether the formula takes the logarithm of this positive column."""
    span = design.variables[name].span
    logarithm = re.compile(rf"\blog(2|10)?\(\s*`?{re.escape(name)}`?\s*[)/*]")
    return bool(span and span[0] > 0 and any(logarithm.search(t.name) for t in design.terms))


def spaced(span: tuple[float, float], count: int, logged: bool) -> Array:
    """Points that are evenly spaced on the axis."""
    return np.asarray(np.geomspace(*span, count) if logged else np.linspace(*span, count))


def numbers(model: Model, name: str) -> Array:
    """A numeric raw column at the sample's rows; dates as days."""
    column, calendar = model.column(name, name), model.sample.design.variables[name].calendar
    return columns.as_numbers(dates.days(column, calendar) if calendar else column)


def levels(model: Model, name: str) -> tuple[Any, ...]:
    """Those of a factor, or the two values of an indicator."""
    variables = model.sample.design.variables
    variable = variables[choice("column", name, variables)]
    if variable.levels:
        return variable.levels
    if not (variable.span and two_valued(numbers(model, name))):
        raise OptionError(f"{name!r} is continuous, so it has no levels. Pass its value in at=.")
    return variable.span


def rows_at(model: Model, held: Mapping[str, Any]) -> tuple[Array, bool]:
    """The rows at the held levels, and whether nothing else sets them apart from the curve.

    If hardly any are, as for one unit in one year, only the factors with few levels are matched.
    """
    variables, every = model.sample.design.variables, np.ones(len(model.sample.y), dtype=bool)
    matches = {name: _matches(model, name, value) for name, value in held.items()}
    discrete = {name: rows for name, rows in matches.items() if rows is not None}
    kept = np.all([every, *discrete.values()], axis=0)
    if kept.sum() >= MIN_ROWS:
        return kept, len(discrete) == len(held)
    few = [rows for k, rows in discrete.items() if len(variables[k].levels or ()) <= FEW_LEVELS]
    kept = np.all([every, *few], axis=0)
    return (kept if kept.any() else every), False


def _matches(model: Model, name: str, value: Any) -> Array | None:
    """The rows at that value of a factor or an indicator; None for a continuous column."""
    variable = model.sample.design.variables[name]
    if not variable.levels:
        x = numbers(model, name)
        return None if variable.calendar or len(np.unique(x)) > 2 else np.asarray(x == value)
    if value == variable.typical and value not in variable.levels:  # a random factor's average
        return np.ones(len(model.sample.y), dtype=bool)
    known = columns.read_known(model.column(name, name), variable.levels)
    return np.asarray(pd.Series(known) == value)


def span_at(model: Model, along: str, held: Mapping[str, Any]) -> tuple[float, float]:
    """The range of a column among the rows at the held levels, if it has one there."""
    x = numbers(model, along)[rows_at(model, held)[0]]
    return (float(x.min()), float(x.max())) if np.ptp(x) else model.sample.design.numeric(along)[1]


def thinned(rows: Array) -> Array:
    """The positions of the marked rows, or of a fixed random choice of them."""
    found = np.flatnonzero(rows)
    if len(found) <= MAX_POINTS:
        return found
    return np.sort(np.random.default_rng(0).choice(found, MAX_POINTS, replace=False))


def rug(model: Model, along: str, held: Mapping[str, Any]) -> Marks:
    """The inputs alone."""
    return Marks(rug=numbers(model, along)[thinned(rows_at(model, held)[0])])


def observed(model: Model, along: str, held: Mapping[str, Any], rates: bool) -> Marks:
    """The responses that a curve of the mean stands for, or else a rug.

    With `rates`, the link is a logarithm and the curve has no offset, so the responses are
    divided by their exposures.
    """
    sample, (rows, comparable) = model.sample, rows_at(model, held)
    x = numbers(model, along)
    if not comparable or (sample.offset is not None and not rates):
        return Marks(rug=x[thinned(rows)])
    if sample.response.event is not None:
        logged = is_logged(sample.design, along)
        return _proportions(x[rows], sample.y[rows], sample.masses[rows], logged)
    shown = thinned(rows)
    exposure = 1.0 if sample.offset is None else np.exp(sample.offset[shown])
    return Marks(x=x[shown], y=sample.y[shown] / exposure)


def _proportions(x: Array, y: Array, trials: Array, logged: bool) -> Marks:
    """The share of events at each input or, where those are sparse, in bins of equal size."""
    distinct, cell = np.unique(x, return_inverse=True)
    sizes = np.bincount(cell, trials)
    if np.median(sizes) >= MIN_TRIALS and len(distinct) <= MAX_POINTS:
        shares = np.bincount(cell, trials * y) / sizes
        return Marks(x=distinct, y=shares, trials=sizes, name="observed proportion")
    count = np.clip(sizes.sum() // TRIALS_A_BIN, 1, MAX_BINS)
    bins = count * (np.cumsum(sizes) - sizes / 2) // sizes.sum()
    cell = np.unique(bins, return_inverse=True)[1][cell]
    sizes = np.bincount(cell, trials)
    centres = np.bincount(cell, trials * (np.log(x) if logged else x)) / sizes
    return Marks(
        rug=x[thinned(y == 0)],
        top_rug=x[thinned(y == 1)],
        x=np.exp(centres) if logged else centres,
        y=np.bincount(cell, trials * y) / sizes,
        trials=sizes,
        name="observed proportion, binned",
    )
