"""The measures of a validation report, each with its interval."""

from functools import cached_property

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import ndtri

from confsets.core import registry
from confsets.toolkit import Array, expit
from confsets_resampling.calibration.bounded_mean import gaffke_interval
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
UNDEFINED = np.full(2, np.nan)
# Numerical: log-odds that span less than this are equal but for rounding.
MIN_SPAN = 1e-8
# Numerical: a c-statistic of 0 or 1 is moved inwards by this over n, to bracket its other limit.
BRACKET_MARGIN = 1e-8
# A judgement on time: past this many distinct predictions, refits would take minutes to move the
# slope's limits by less than their Monte Carlo error.
MAX_REFITTED = 5_000


class Measures:
    """The `MEASURES` of predictions p (`prob`) for the labels `y`.

    The intercept and the slope leave out predictions of exactly 0 or 1.
    """

    def __init__(self, y: Array, prob: Array, m: int, seed: int) -> None:
        self._y, self._prob = y, prob
        self._m, self._seed = m, seed
        interior = (prob > 0) & (prob < 1)
        self._interior_y = y[interior]
        self._log_odds = np.log(prob[interior]) - np.log1p(-prob[interior])

    @cached_property
    def estimates(self) -> Array:
        """In the order of `MEASURES`; NaN where one is undefined."""
        slope = self._slope_fit.params[1] if self._slope_fit else np.nan
        brier = np.mean((self._y - self._prob) ** 2)
        return np.array([self._ratio, self._intercept, slope, brier, self._concordance])

    def bounds(self, alpha: float) -> Array:
        """The (5, 2) intervals, each at the level 1 - α."""
        return np.array(
            [
                self.ratio_interval(alpha),
                self.intercept_interval(alpha),
                self.slope_interval(alpha),
                self.brier_interval(alpha),
                self.concordance_interval(alpha),
            ]
        )

    @cached_property
    def _ratio(self) -> float:
        with np.errstate(all="ignore"):
            return float(self._y.sum() / self._prob.sum())

    def ratio_interval(self, alpha: float) -> Array:
        r"""Gaffke's interval for observed over expected, the ψ that solves

        .. math:: E(y - \psi\, p) = 0.
        """
        y, prob = self._y, self._prob
        if not prob.any():
            return UNDEFINED

        def values(ratio: float) -> tuple[Array, float, float]:
            return y - ratio * prob, -ratio * prob.max(), max(1 - ratio * prob.min(), 0)

        step = np.sqrt(y.sum() + 1) / prob.sum()
        return gaffke_interval(values, self._ratio, step, np.array([0, np.inf]), alpha)

    @cached_property
    def _intercept(self) -> float:
        if not len(self._log_odds):
            return np.nan
        ones = np.ones((len(self._log_odds), 1))
        model = Candidate(np.zeros(1), ones, registry.family("logit"), offset=self._log_odds)
        return float(Estimate(model, self._interior_y).params[0])

    def intercept_interval(self, alpha: float) -> Array:
        r"""Gaffke's interval for the calibration intercept, the ψ that solves

        .. math:: E\{y - \operatorname{expit}(\psi + \operatorname{logit} p)\} = 0.
        """
        y, log_odds, estimate = self._interior_y, self._log_odds, self._intercept
        if not len(y):
            return UNDEFINED

        def values(shift: float) -> tuple[Array, float, float]:
            prob = expit(log_odds + shift)
            return y - prob, -prob.max(), 1 - prob.min()

        start = estimate if np.isfinite(estimate) else -log_odds.mean()
        step = 1 / np.sqrt(1 + y.sum() * (1 - y.mean()))
        real_line = np.array([-np.inf, np.inf])
        bounds = gaffke_interval(values, start, step, real_line, alpha)
        # An infinite estimate is its own limit on that side.
        return np.where(real_line == estimate, estimate, bounds)

    @cached_property
    def _slope_cells(self) -> Cells | None:
        """The logistic regression of the labels on the log-odds, if those vary."""
        log_odds, inverse, trials = np.unique(
            self._log_odds, return_inverse=True, return_counts=True
        )
        if not (len(log_odds) and np.ptp(log_odds) > MIN_SPAN):
            return None
        X = np.column_stack([np.ones(len(log_odds)), log_odds])
        calibrated = np.array([0.0, 1.0])
        model = Candidate(calibrated, X, registry.family("logit"), trials=trials.astype(float))
        return Cells(model, np.bincount(inverse, self._interior_y))

    @cached_property
    def _slope_fit(self) -> Estimate | None:
        cells = self._slope_cells
        return Estimate(cells.model, cells.proportions) if cells else None

    def slope_interval(self, alpha: float) -> Array:
        r"""The default exact interval for the slope b in

        .. math:: \operatorname{logit} P(y = 1) = a + b \operatorname{logit} p.

        Past 5,000 distinct predictions it is the penalised profile interval.
        """
        if not (self._slope_cells and self._slope_fit):
            return UNDEFINED
        refits = Refits.of(self._slope_fit, self._slope_cells, None, self._m, self._seed)
        if len(self._slope_cells.trials) > MAX_REFITTED:
            return refits.profile_bounds(refits.tests[0], SLOPE, ndtri(alpha / 2) ** 2)
        return np.array([refits.bound(SLOPE, side, alpha).value for side in SIDES])

    def brier_interval(self, alpha: float) -> Array:
        r"""Gaffke's interval for the Brier score, the ψ that solves

        .. math:: E\{(y - p)^2 - \psi\} = 0.
        """
        losses = (self._y - self._prob) ** 2
        smallest_error = np.minimum(self._prob, 1 - self._prob).min()
        loss_range = np.array([smallest_error, 1 - smallest_error]) ** 2

        def values(score: float) -> tuple[Array, float, float]:
            return losses - score, loss_range[0] - score, loss_range[1] - score

        return gaffke_interval(values, losses.mean(), len(losses) ** -0.5, loss_range, alpha)

    @cached_property
    def _placements(self) -> tuple[Array, Array] | None:
        """The proportion of non-events below each event, and of events above each non-event."""
        events = np.sort(self._prob[self._y == 1])
        non_events = np.sort(self._prob[self._y == 0])
        if not (len(events) and len(non_events)):
            return None
        return _proportion_below(non_events, events), 1 - _proportion_below(events, non_events)

    @property
    def _concordance(self) -> float:
        return float(self._placements[0].mean()) if self._placements else np.nan

    def concordance_interval(self, alpha: float) -> Array:
        r"""The hull of two large-sample intervals for the c-statistic.

        With :math:`n_1` events, :math:`n_0` non-events and their mean :math:`\bar n`, Newcombe's
        score interval holds the c for which

        .. math::

            (c - \hat c)^2 \le z^2\, \frac{c(1 - c)}{n_0 n_1}
            \Big\{1 + (\bar n - 1)\Big(\frac{1 - c}{2 - c} + \frac{c}{1 + c}\Big)\Big\}.

        DeLong's is formed on the logit scale, from the sample variances :math:`s^2` of the two
        groups' placement values:

        .. math::

            \operatorname{logit} \hat c
            \pm z\, \frac{\sqrt{s_1^2 / n_1 + s_0^2 / n_0}}{\hat c\, (1 - \hat c)}
        """
        if not self._placements:
            return UNDEFINED
        estimate = self._concordance
        if not np.ptp(self._prob):
            return np.full(2, estimate)
        z = -ndtri(alpha / 2)
        sizes = np.array([len(group) for group in self._placements])

        def excess(c: float) -> float:
            inflation = 1 + (sizes.mean() - 1) * ((1 - c) / (2 - c) + c / (1 + c))
            return float((c - estimate) ** 2 - z**2 * c * (1 - c) * inflation / sizes.prod())

        margin = BRACKET_MARGIN / sizes.sum()
        inside = np.clip(estimate, margin, 1 - margin)
        ends = [end if end == estimate else brentq(excess, inside, end) for end in (0.0, 1.0)]
        if 0 < estimate < 1 and sizes.min() > 1:
            error = np.sqrt(sum(group.var(ddof=1) / len(group) for group in self._placements))
            half_width = z * error / (estimate * (1 - estimate))
            ends += list(expit(np.log(estimate / (1 - estimate)) + half_width * np.array(SIDES)))
        return np.array([min(ends), max(ends)])


def _proportion_below(ordered: Array, values: Array) -> Array:
    """The proportion of `ordered` below each value, with ties counted as a half."""
    below, at_most = ordered.searchsorted(values), ordered.searchsorted(values, "right")
    return np.asarray((below + at_most) / (2 * len(ordered)))
