"""The penalised conditional log-likelihood of many label sets at once."""

import numpy as np

from confsets.toolkit import Array, compiled
from confsets_resampling.candidate import Candidate
from confsets_resampling.estimation.conditional import null_means, prior_weight
from confsets_resampling.estimation.likelihood import whiten
from confsets_resampling.families.conditional import Conditional
from confsets_resampling.profile.information import invert
from confsets_resampling.profile.penalised import PenalisedLikelihood
from confsets_resampling.tolerances import TINY


class ConditionalLikelihood(PenalisedLikelihood):
    r"""The log-likelihood given the strata's totals, with a conjugate prior as its penalty.

    .. math::

        \ell^*(\theta; y) = \ell_c(\theta; y) + \kappa\, \ell_c(\theta; y_0),
        \qquad \ell_c(\theta; y) = y^\top X\theta - \sum_s \log Z_s(\theta)

    Here :math:`y_0` is `null_means`, the events expected at θ = 0, and κ is `prior_weight`, which
    gives each parameter the weight of one matched pair. For pairs and one binary exposure, this is
    Firth's penalty. :math:`Z_s` is as in `Strata`.
    """

    def __init__(self, model: Candidate) -> None:
        super().__init__(model)
        assert isinstance(model.family, Conditional)
        self._family, self._strata = model.family, model.family.strata
        self.basis = whiten(self._family.information_sqrt(model.theta))[1]
        self._design = self._family.design @ self.basis
        self._prior_weight = prior_weight(self._family)
        self._pseudo_counts = self._prior_weight * null_means(self._family)

    def _index(self, points: Array) -> Array:
        return np.asarray(points @ self._design.T + self._family.offset)

    def evaluate(self, points: Array, events: Array) -> tuple[Array, Array, Array]:
        strata, k = self._strata, len(self.basis)
        total_weight = 1 + self._prior_weight
        cumulants, means = strata.moments(self._index(points))
        sufficient = (events + self._pseudo_counts) @ self._design
        values = (sufficient * points).sum(axis=1) - total_weight * cumulants
        gradients = sufficient - total_weight * (means @ self._design)

        information = np.zeros((len(points), k * (k + 1) // 2))
        _information(means, self._design, strata.ends, strata.totals, strata.trials, information)
        covariances, _ = invert(total_weight * information, k)
        covariances = np.broadcast_to(covariances, (len(events), information.shape[1]))
        return values, gradients, np.array(covariances, order="C")

    def natural(self, points: Array) -> tuple[Array, Array]:
        index = self._index(points)
        cumulants, _ = self._strata.moments(index)
        return index, cumulants

    def logliks(self, points: Array, events: Array) -> Array:
        index, cumulants = self.natural(np.nan_to_num(points))
        return np.where(np.isnan(points).any(axis=1), np.nan, index @ events - cumulants)

    def moments(self, points: Array) -> tuple[Array, Array]:
        """The conditional means, and the variances that independent trials would have."""
        _, means = self._strata.moments(self._index(points))
        return means, means * (1 - means / self._strata.trials).clip(0)

    def information_sqrt(self, point: Array) -> Array:
        return np.asarray(self._family.information_sqrt(self.basis @ point) @ self.basis)

    def score_weights(self, point: Array, variances: Array) -> tuple[Array, Array]:
        _, whitener = whiten(self.information_sqrt(point))
        return self._design @ whitener, whitener


@compiled
def _information(
    means: Array, design: Array, ends: Array, totals: Array, trials: Array, information: Array
) -> None:
    r"""Add each stratum's conditional information to the packed matrices.

    .. math:: f \sum_c w_c (x_c - \bar x)(x_c - \bar x)^\top

    Here :math:`\bar x` is the w-weighted mean. With one event, w = μ and f = 1, which is exact.
    With more, w = μ(1 - μ/t) and f = N/(N - 1) for the stratum's N trials. That is Hájek's
    approximation, and it only steers the optimiser.
    """
    k = design.shape[1]
    centre, weights = np.empty(k), np.empty(len(trials))
    for g in range(len(means)):
        for s in range(len(totals)):
            several_events = totals[s] > 1
            centre[:] = 0.0
            total_weight, size = TINY, 0.0
            for c in range(ends[s], ends[s + 1]):
                complement = 1 - means[g, c] / trials[c] if several_events else 1.0
                weights[c] = means[g, c] * complement
                total_weight += weights[c]
                size += trials[c]
                for a in range(k):
                    centre[a] += weights[c] * design[c, a]
            for a in range(k):
                centre[a] /= total_weight
            factor = size / (size - 1) if several_events else 1.0
            for c in range(ends[s], ends[s + 1]):
                at = 0
                for a in range(k):
                    weighted = factor * weights[c] * (design[c, a] - centre[a])
                    for b in range(a + 1):
                        information[g, at] += weighted * (design[c, b] - centre[b])
                        at += 1
