"""The rows' order in time."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from confsets.core.sample import Sample
from confsets.toolkit import Array
from confsets_delta.design.cells import distinct
from confsets_delta.options import FitOptions, Times

# Past this many times, neighbouring ones are taken together, as batch means are. A choice of speed
# or memory.
MAX_TIMES = 10_000
# Fewer times than this cannot tell serial correlation from a trend. A judgement.
MIN_TIMES = 20
# An input is evenly spaced if this share of its gaps are within this share of the usual one, as
# months are, and a series with a few values missing. A judgement.
EVEN_SHARE = 0.8
EVEN_GAP = 0.15
# With this many more rows than times, the rows of one time show how much they have in common. A
# judgement.
MIN_TIES = 10


@dataclass(frozen=True, eq=False)
class Timeline:
    """The distinct times of each series in order, one series after another.

    Attributes
    ----------
    name : str
    place : (n,) int array
        Each row's time.
    gaps : (T,) array
        From the time before, in usual gaps; infinite at the start of a series.
    step : float or Timedelta
        The usual gap.
    tied : bool
        Whether rows share their times.
    """

    name: str
    place: Array
    gaps: Array
    step: float | pd.Timedelta
    tied: bool

    @classmethod
    def of(cls, given: Times, groups: Array | None, nobs: int) -> Timeline:
        times = given.values
        series = np.zeros(len(times)) if groups is None else groups
        firsts, place = distinct(np.column_stack([series, times]))
        starts = np.diff(series[firsts], prepend=-1) != 0
        batch = math.ceil(len(firsts) / MAX_TIMES)
        if batch > 1:
            order = np.arange(len(firsts))
            kept = (order - np.maximum.accumulate(order * starts)) % batch == 0
            firsts, starts = firsts[kept], starts[kept]
            place = (np.cumsum(kept) - 1)[place]
        gaps = np.where(starts, np.inf, np.diff(times[firsts], prepend=0))
        step = 1.0 if starts.all() else float(np.median(gaps[~starts]))
        shown = pd.Timedelta(days=step).round("ms") if given.days else step
        return cls(given.name, place, gaps / step, shown, nobs - len(gaps) >= MIN_TIES)

    def sums(self, values: Array) -> Array:
        return np.bincount(self.place, values, len(self.gaps))


def evenly_spaced(x: Array, groups: Array | None) -> bool:
    """Whether the values within each group are distinct, and about as far apart."""
    series = np.zeros(len(x)) if groups is None else groups
    # The first few rows rule out most inputs, without a sort of them all.
    few = list(zip(series[:MIN_TIMES].tolist(), x[:MIN_TIMES].tolist(), strict=True))
    if len(set(few)) < MIN_TIMES:
        return False
    if groups is None:
        gaps = np.diff(np.sort(x))
    else:
        order = np.lexsort([x, groups])
        gaps = np.diff(x[order])[np.diff(groups[order]) == 0]
    if len(gaps) < MIN_TIMES - 1 or not gaps.all():
        return False
    usual = np.median(gaps)
    return bool(np.mean(abs(gaps - usual) < EVEN_GAP * usual) >= EVEN_SHARE)


def timelines_for(sample: Sample, options: FitOptions) -> list[Timeline]:
    """Along the times that were named, or else each input that is a date or is evenly spaced."""
    if options.time:
        return [Timeline.of(options.time, sample.groups, sample.nobs)]
    if options.time is False:
        return []
    design = sample.design
    own = sample.own_rows() if sample.response.counted else sample
    # Repeated rows are not distinct, whether they are written out or weighted.
    once = sample.response.counted or sample.nobs == len(sample.y)
    timelines = []
    for term in design.terms:
        if term.categorical:
            continue
        calendar = design.variables[term.variables[0]].calendar
        j = term.columns[0]
        if (calendar and calendar.dates) or (once and evenly_spaced(own.X[:, j], own.groups)):
            times = Times(term.name, sample.X[:, j], calendar is not None)
            timelines.append(Timeline.of(times, sample.groups, sample.nobs))
    return [line for line in timelines if np.isfinite(line.gaps).sum() >= MIN_TIMES - 1]
