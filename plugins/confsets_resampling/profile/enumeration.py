"""Tail probabilities of a small design, summed over all its outcomes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.profile.fisher_scoring import Maxima, best_maxima
from confsets_resampling.profile.likelihood_ratio import FINE, NullFit, ObservedFit
from confsets_resampling.profile.outcomes import Outcomes
from confsets_resampling.profile.tail import Tail

# Numerical: outcomes that together are less likely than this are not refitted. They count as in the
# tail, so a p-value errs upwards by at most this.
NEGLIGIBLE_PROBABILITY = 1e-6
# Judgement: an outcome whose statistic is this near the observed one may be the next to pass it.
NEAR_STATISTIC = 1.0


@dataclass(frozen=True, eq=False)
class Enumeration:
    """The outcomes and their unconstrained fits, which every null hypothesis shares."""

    observed: ObservedFit
    outcomes: Outcomes

    @cached_property
    def unconstrained(self) -> Maxima:
        starts = list(self.observed.modes)
        return best_maxima(self.observed.objective, self.outcomes.events, starts, FINE)


class EnumeratedTails:
    r"""The tail probabilities under one null hypothesis, as a function of a stack of points.

    .. math:: \pi(\theta) = 1 - \sum_{y' :\, T(y') < T(y)} P_\theta(y')

    An outcome y′ is refitted when its probability first ceases to be negligible. In stratified
    2 by 2 tables, a two-sided test orders the outcomes by their probability in place of T, as the
    exact Mantel-Haenszel test does.
    """

    def __init__(self, enumeration: Enumeration, fit: NullFit) -> None:
        self._enumeration, self._fit = enumeration, fit
        self._outcomes = enumeration.outcomes
        self._statistics = np.full(len(self._outcomes.events), np.inf)  # until refitted

    def __call__(self, points: Array) -> list[Tail]:
        fit, events = self._fit, self._outcomes.events
        objective = fit.observed.objective
        natural, cumulants = objective.natural(points)
        log_masses = natural @ events.T
        log_masses -= cumulants[:, None]
        log_masses += self._outcomes.log_multiplicities
        smallest = np.log(NEGLIGIBLE_PROBABILITY / len(events))
        likely = np.flatnonzero(log_masses.max(axis=0) > smallest)
        if self._outcomes.two_by_two and not fit.side:
            statistics = self._ordered_by_probability(log_masses[0])[likely]
        else:
            statistics = self._refitted(likely, points, log_masses)

        masses = np.exp(log_masses[:, likely])
        in_tail = ~(statistics < fit.threshold)  # a failed fit, NaN, is in the tail
        probabilities = 1 - masses @ ~in_tail
        means, _ = objective.moments(points)
        gradients = masses @ (events[likely] * in_tail[:, None])
        gradients -= probabilities[:, None] * means
        just_outside = ~in_tail & (statistics > fit.statistic - NEAR_STATISTIC)
        jumps = masses[:, just_outside].max(axis=1, initial=0)
        return [
            Tail(points[g], probabilities[g], 0.0, gradients[g], jumps[g])
            for g in range(len(points))
        ]

    def _ordered_by_probability(self, log_masses: Array) -> Array:
        """Statistics that reach the observed one for the outcomes that are no more probable."""
        observed = self._fit.observed
        exposure = observed.sampling.cells.model.X
        observed_outcome = abs((self._outcomes.events - observed.events) @ exposure).argmin()
        return np.asarray(self._fit.statistic + 2 * (log_masses[observed_outcome] - log_masses))

    def _refitted(self, outcomes: Array, points: Array, log_masses: Array) -> Array:
        """These outcomes' statistics. A new one is fitted from the point where it is likeliest."""
        new = outcomes[np.isinf(self._statistics[outcomes])]
        if len(new):
            # With several modes, the unconstrained fit must start from the null surface too.
            multimodal = self._fit.observed.objective.multimodal
            unconstrained = None if multimodal else self._enumeration.unconstrained[new]
            starts = points[log_masses[:, new].argmax(axis=0)]
            events = self._outcomes.events[new]
            self._statistics[new] = self._fit.statistics(events, starts, unconstrained)
        return np.asarray(self._statistics[outcomes])
