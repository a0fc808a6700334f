"""The rows' order in time, and noise that is correlated along it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confsets.core.sample import Sample
from confsets.toolkit import Array
from confsets_delta.design.cells import distinct
from confsets_delta.options import FitOptions

# Past this many times, neighbouring ones are taken together, as batch means are.
MOST_TIMES = 10_000
# Fewer times than this cannot tell serial correlation from a trend.
FEWEST_TIMES = 20
# An input is evenly spaced if this share of its gaps are within this share of the usual one, as
# months are, and a series with a few values missing.
EVEN_SHARE, EVEN_GAP = 0.8, 0.15
# With this many more rows than times, the rows of one time show how much they have in common.
FEWEST_TIES = 10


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
    step : float
        The usual gap, in the times' units.
    tied : bool
        Whether rows share their times.
    """

    name: str
    place: Array
    gaps: Array
    step: float
    tied: bool

    @classmethod
    def of(cls, name: str, times: Array, groups: Array | None, nobs: int) -> "Timeline":
        series = np.zeros(len(times)) if groups is None else groups
        firsts, place = distinct(np.column_stack([series, times]))
        starts = np.diff(series[firsts], prepend=-1) != 0
        if (batch := -(-len(firsts) // MOST_TIMES)) > 1:
            order = np.arange(len(firsts))
            kept = (order - np.maximum.accumulate(order * starts)) % batch == 0
            firsts, starts, place = firsts[kept], starts[kept], (np.cumsum(kept) - 1)[place]
        gaps = np.where(starts, np.inf, np.diff(times[firsts], prepend=0))
        step = 1.0 if starts.all() else float(np.median(gaps[~starts]))
        return cls(name, place, gaps / step, step, nobs - len(gaps) >= FEWEST_TIES)

    def sums(self, values: Array) -> Array:
        return np.bincount(self.place, values, len(self.gaps))


def evenly_spaced(x: Array, groups: Array | None) -> bool:
    """Whether the values within each group are distinct, and about as far apart."""
    series = np.zeros(len(x)) if groups is None else groups
    # The first few rows rule out most inputs, without a sort of them all.
    few = list(zip(series[:FEWEST_TIMES].tolist(), x[:FEWEST_TIMES].tolist(), strict=True))
    if len(set(few)) < FEWEST_TIMES:
        return False
    if groups is None:
        gaps = np.diff(np.sort(x))
    else:
        order = np.lexsort([x, groups])
        gaps = np.diff(x[order])[np.diff(groups[order]) == 0]
    if len(gaps) < FEWEST_TIMES - 1 or not gaps.all():
        return False
    usual = np.median(gaps)
    return bool(np.mean(abs(gaps - usual) < EVEN_GAP * usual) >= EVEN_SHARE)


def timeline_for(sample: Sample, options: FitOptions) -> Timeline | None:
    """Along the times that were named, or else an input that is a date or is evenly spaced."""
    if options.time:
        return Timeline.of(*options.time, sample.groups, sample.nobs)
    if options.time is False:
        return None
    design, own = sample.design, sample.own_rows() if sample.response.counted else sample
    numbers = [term for term in design.terms if not term.categorical]
    calendars = [design.variables[term.variables[0]].calendar for term in numbers]
    chosen = [term for term, known in zip(numbers, calendars, strict=True) if known and known.dates]
    # Repeated rows are not distinct, whether they are written out or weighted.
    if not chosen and (sample.response.counted or sample.nobs == len(sample.y)):
        chosen = [term for term in numbers if evenly_spaced(own.X[:, term.columns[0]], own.groups)]
    if not chosen:
        return None
    found = Timeline.of(
        chosen[0].name, sample.X[:, chosen[0].columns[0]], sample.groups, sample.nobs
    )
    return found if np.isfinite(found.gaps).sum() >= FEWEST_TIMES - 1 else None


@dataclass(frozen=True, eq=False)
class Serial:
    """AR(1) noise: two times d usual gaps apart have the correlation `correlation`ᵈ.

    Attributes
    ----------
    shared : float
        The variance of a time's mean, over what independent rows would give it.
    doubt : float
        The variance of the logarithm of (1 + ρ) / (1 - ρ), by which a mean's variance grows.
    """

    timeline: Timeline
    correlation: float
    shared: float = 1.0
    doubt: float = 0.0

    @cached_property
    def carried(self) -> Array:
        """Each time's correlation with the one before."""
        return np.asarray(self.correlation**self.timeline.gaps)

    @cached_property
    def variances(self) -> Array:
        """Those of the innovations, over the noise's."""
        return np.asarray(self.shared * np.maximum(1 - self.carried**2, np.finfo(float).eps ** 0.5))

    def innovations(self, values: Array) -> Array:
        """What is new at each time in (T, k) values."""
        return np.asarray(values - self.carried[:, None] * np.roll(values, 1, axis=0))

    def felt(self, values: Array) -> Array:
        """For (T, k) weights on the noise, the weights on its innovations."""
        from scipy.linalg import solve_banded

        bands = np.array([-self.carried, np.ones(len(values))])
        return np.asarray(solve_banded((0, 1), bands, values, check_finite=False))
