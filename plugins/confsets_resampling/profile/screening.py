"""Which simulated label sets lie in the tail, with refits only for those that are in doubt."""

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.profile.efficient_score import ScoreDecomposition
from confsets_resampling.profile.likelihood_ratio import NullFit

# These trade time against a small bias. They are a judgement; tests/exact/test_refits.py compares a
# screened tail with one from refitting every set, and tests/studies/exact_coverage.py checks the
# coverage. This many sets are refitted in any case, to measure the approximation's errors.
INITIAL_REFITS = 64
# The range of those errors is widened by this fraction of its length at each end.
RANGE_MARGIN = 0.3
# An error counts if either root is this near the threshold's, or if they lie on opposite sides.
NEAR_THRESHOLD = 1.0
# Until a tail has this many errors, the range is widened to hold 0, and then by NEAR_THRESHOLD.
MIN_ERRORS = 12


def _signed_root(statistics: Array | float) -> Array:
    return np.asarray(np.copysign(np.sqrt(np.abs(statistics)), statistics))


class Screen:
    r"""Classifies label sets by the one-step approximation of their statistic, where it is safe.

    .. math:: \sqrt{T(Y)} = \|S_\psi(Y)\| + e(Y)

    :math:`S_\psi` is the standardised efficient score of the penalised likelihood at `point`. In a
    one-sided test both sides are signed. Refitted sets show the range of the error e, separately
    for each sign of the score. A set is refitted unless every error in that range, widened, would
    leave it on the same side of the observed :math:`\sqrt{T(y)}`.
    """

    def __init__(self, fit: NullFit, score: ScoreDecomposition, point: Array) -> None:
        self._fit, self._point = fit, point
        self._weights = score.tested_weights
        # At the expected events the likelihood score is 0, which leaves the penalty's gradient.
        _, gradients, _ = fit.observed.objective(point[None], score.means[None])
        self._score_shift = gradients[0] @ score.tested_axes - score.means @ score.tested_weights
        self._side = fit.side * score.orientation
        self._n_refitted = 0
        # For negative and for positive scores: the number of errors seen, and their range.
        self._n_errors = np.zeros(2, dtype=int)
        self._min_error = np.full(2, np.inf)
        self._max_error = np.full(2, -np.inf)

    def in_tail(self, events: Array) -> Array:
        """Whether each label set's statistic is at least the observed one."""
        fit = self._fit
        scores = events @ self._weights + self._score_shift
        groups = (scores[:, 0] > 0).astype(int)
        observed_root = _signed_root(fit.statistic)
        one_step = self._side * scores[:, 0] if self._side else np.linalg.norm(scores, axis=1)
        shortfalls = observed_root - one_step

        in_tail = np.zeros(len(events), dtype=bool)
        unfitted = np.ones(len(events), dtype=bool)
        refit = np.arange(len(events)) < INITIAL_REFITS - self._n_refitted
        while True:  # each round of refits can widen the range, and so put more sets in doubt
            if refit.any():
                statistics = fit.statistics(events[refit], self._point)
                in_tail[refit] = ~(statistics < fit.threshold)  # a failed fit, NaN, is in the tail
                unfitted[refit] = False
                excesses = _signed_root(statistics) - observed_root
                self._record_errors(groups[refit], shortfalls[refit], excesses)
            lowest, highest = self._error_range()
            clearly_in = shortfalls < lowest[groups]
            clearly_out = shortfalls > highest[groups]
            refit = unfitted & ~clearly_in & ~clearly_out
            if not refit.any():
                return np.where(unfitted, clearly_in, in_tail)

    def _record_errors(self, groups: Array, shortfalls: Array, excesses: Array) -> None:
        """The one-step roots fell short of the observed one, and the true roots exceeded it."""
        near = (abs(shortfalls) < NEAR_THRESHOLD) | (abs(excesses) < NEAR_THRESHOLD)
        relevant = near | (shortfalls * excesses > 0)
        errors = (shortfalls + excesses)[relevant]
        np.fmin.at(self._min_error, groups[relevant], errors)
        np.fmax.at(self._max_error, groups[relevant], errors)
        self._n_errors += np.bincount(groups[relevant], minlength=2)
        self._n_refitted += len(groups)

    def _error_range(self) -> tuple[Array, Array]:
        """The lowest and the highest error that is taken to be possible, in each group."""
        low, high = self._min_error, self._max_error
        known = self._n_errors >= MIN_ERRORS
        margins = RANGE_MARGIN * np.where(known, high - low, 0)
        lowest = np.where(known, low - margins, np.minimum(low, 0) - NEAR_THRESHOLD)
        highest = np.where(known, high + margins, np.maximum(high, 0) + NEAR_THRESHOLD)
        return lowest, highest
