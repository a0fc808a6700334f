"""The measures of a validation report, each with its interval."""

from functools import cached_property

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import ndtri

from confsets.core import registry
from confsets.toolkit import Array, expit
from confsets_resampling.calibration import bounded_mean
from confsets_resampling.candidate import Candidate
from confsets_resampling.cells import Cells
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.profile.null import Combinations
from confsets_resampling.profile.refits import SIDES, Refits

# Each measure's ideal value, if it has one to be tested against, and what it means.
MEASURES: dict[str, tuple[float | None, str]] = {
    "observed / expected": (1, "Above 1, events are commoner than predicted."),
    "calibration intercept": (0, "The shift in log-odds that fits best; 0 is ideal."),
    "calibration slope": (1, "Below 1, predictions are too extreme; 1 is ideal."),
    "Brier score": (None, "The mean squared error; lower is better."),
    "c-statistic": (None, "The chance that an event has a higher prediction than a non-event."),
}
SLOPE = Combinations(np.array([[0.0, 1.0]]))
# Log-odds that span less than this are equal but for rounding.
FLAT = 1e-8
# Past this many distinct predictions, refits would take minutes to move the slope's bounds by under
# their own error.
MOST_REFITTED = 5_000
UNKNOWN = np.full(2, np.nan)


class Measures:
    """Of predictions `prob` for the labels `y`. The intercept and slope leave out sure ones."""

    def __init__(self, y: Array, prob: Array, m: int, seed: int) -> None:
        self._y, self._prob, self._m, self._seed = y, prob, m, seed
        unsure = (prob > 0) & (prob < 1)
        self._labels, self._odds = y[unsure], np.log(prob[unsure]) - np.log1p(-prob[unsure])

    @cached_property
    def _line(self) -> Cells | None:
        """The logistic regression of the labels on the log-odds."""
        odds, place, trials = np.unique(self._odds, return_inverse=True, return_counts=True)
        if not (len(odds) and np.ptp(odds) > FLAT):
            return None
        X, logit = np.column_stack([np.ones(len(odds)), odds]), registry.family("logit")
        model = Candidate(np.array([0.0, 1.0]), X, logit, trials=1.0 * trials)
        return Cells(model, np.bincount(place, self._labels))

    @cached_property
    def _fit(self) -> Estimate | None:
        return Estimate(self._line.model, self._line.shares) if self._line else None

    @cached_property
    def estimates(self) -> Array:
        y, prob, intercept = self._y, self._prob, np.nan
        if len(self._odds):
            ones, logit = np.ones((len(self._odds), 1)), registry.family("logit")
            shift = Candidate(np.zeros(1), ones, logit, self._odds)
            intercept = Estimate(shift, self._labels).params[0]
        with np.errstate(all="ignore"):
            ratio = y.sum() / prob.sum()
        slope = self._fit.params[1] if self._fit else np.nan
        concordance = self._placements[0].mean() if self._placements else np.nan
        return np.array([ratio, intercept, slope, np.mean((y - prob) ** 2), concordance])

    def bounds(self, alpha: float) -> Array:
        each = self._ratio, self._intercept, self._slope, self._brier, self._concordance
        return np.array([bounds(alpha) for bounds in each])

    def _ratio(self, alpha: float) -> Array:
        y, prob = self._y, self._prob
        if not prob.any():
            return UNKNOWN

        def values(ratio: float) -> tuple[Array, float, float]:
            return y - ratio * prob, -ratio * prob.max(), max(1 - ratio * prob.min(), 0)

        step = np.sqrt(y.sum() + 1) / prob.sum()
        return bounded_mean.bounds(values, self.estimates[0], step, np.array([0, np.inf]), alpha)

    def _intercept(self, alpha: float) -> Array:
        y, odds, estimate = self._labels, self._odds, self.estimates[1]
        if not len(y):
            return UNKNOWN

        def values(shift: float) -> tuple[Array, float, float]:
            prob = expit(odds + shift)
            return y - prob, -prob.max(), 1 - prob.min()

        start = estimate if np.isfinite(estimate) else -odds.mean()
        step, endless = 1 / np.sqrt(1 + y.sum() * (1 - y.mean())), np.inf * np.array(SIDES)
        found = bounded_mean.bounds(values, start, step, endless, alpha)
        return np.where(endless == estimate, estimate, found)

    def _slope(self, alpha: float) -> Array:
        if not (self._line and self._fit):
            return UNKNOWN
        refits = Refits.of(self._fit, self._line, None, self._m, self._seed)
        if len(self._line.trials) > MOST_REFITTED:
            return refits.profile_bounds(refits.tests[0], SLOPE, ndtri(alpha / 2) ** 2)
        return np.array([refits.bound(SLOPE, side, alpha).value for side in SIDES])

    def _brier(self, alpha: float) -> Array:
        errors = (self._y - self._prob) ** 2
        nearest = np.minimum(self._prob, 1 - self._prob).min()
        span = np.array([nearest, 1 - nearest]) ** 2

        def values(score: float) -> tuple[Array, float, float]:
            return errors - score, span[0] - score, span[1] - score

        return bounded_mean.bounds(values, errors.mean(), len(errors) ** -0.5, span, alpha)

    @cached_property
    def _placements(self) -> tuple[Array, Array] | None:
        """The share of non-events below each event, and of events above each non-event."""
        events, others = np.sort(self._prob[self._y == 1]), np.sort(self._prob[self._y == 0])
        if not (len(events) and len(others)):
            return None
        return _share_below(others, events), 1 - _share_below(events, others)

    def _concordance(self, alpha: float) -> Array:
        """Whatever DeLong's interval on the logit scale holds, or Newcombe's score interval."""
        if not self._placements:
            return UNKNOWN
        estimate, z = self.estimates[4], -ndtri(alpha / 2)
        if not np.ptp(self._prob):
            return np.full(2, estimate)
        sizes = np.array([len(part) for part in self._placements])

        def excess(c: float) -> float:
            spread = 1 + (sizes.mean() - 1) * ((1 - c) / (2 - c) + c / (1 + c))
            return float((c - estimate) ** 2 - z**2 * c * (1 - c) * spread / sizes.prod())

        inside = np.clip(estimate, FLAT / sizes.sum(), 1 - FLAT / sizes.sum())
        ends = [end if end == estimate else brentq(excess, inside, end) for end in (0.0, 1.0)]
        if 0 < estimate < 1 and sizes.min() > 1:
            error = np.sqrt(sum(part.var(ddof=1) / len(part) for part in self._placements))
            half = z * error / (estimate * (1 - estimate))
            ends += list(expit(np.log(estimate / (1 - estimate)) + half * np.array(SIDES)))
        return np.array([min(ends), max(ends)])


def _share_below(pool: Array, values: Array) -> Array:
    """Ties count a half."""
    return np.asarray(
        (pool.searchsorted(values) + pool.searchsorted(values, "right")) / (2 * len(pool))
    )
