"""The penalised conditional log-likelihood of many label sets at once."""

import numpy as np

from confsets.toolkit import Array, compiled
from confsets_resampling.candidate import Candidate
from confsets_resampling.estimation.conditional import null_means, prior_weight
from confsets_resampling.estimation.likelihood import whitened
from confsets_resampling.families.conditional import Conditional
from confsets_resampling.profile.information import invert
from confsets_resampling.profile.penalised import Penalised


class ConditionalLikelihood(Penalised):
    """ℓ(θ; y) + κ ℓ(θ; y₀), where y₀ are the events expected at θ = 0.

    κ gives each parameter one matched pair's worth. For pairs and one exposure, that is Firth's.
    """

    def __init__(self, model: Candidate) -> None:
        super().__init__(model)
        assert isinstance(model.family, Conditional)
        self._family, self._strata = model.family, model.family.strata
        self.basis = whitened(self._family.root_information(model.theta))[1]
        self._columns = self._family.design @ self.basis
        self._weight = prior_weight(self._family)
        self._added = self._weight * null_means(self._family)

    def _index(self, points: Array) -> Array:
        return np.asarray(points @ self._columns.T + self._family.offset)

    def _evaluate(self, points: Array, events: Array) -> tuple[Array, Array, Array]:
        strata, k, total = self._strata, len(self.basis), 1 + self._weight
        cumulants, means = strata.moments(self._index(points))
        sums = (events + self._added) @ self._columns
        heights = (sums * points).sum(axis=1) - total * cumulants
        information = np.zeros((len(points), k * (k + 1) // 2))
        _information(means, self._columns, strata.ends, strata.totals, strata.trials, information)
        covariances = np.broadcast_to(
            invert(total * information, k)[0], (len(events), information.shape[1])
        )
        return heights, sums - total * (means @ self._columns), np.array(covariances, order="C")

    def natural(self, points: Array) -> tuple[Array, Array]:
        return (index := self._index(points)), self._strata.moments(index)[0]

    def logliks(self, points: Array, events: Array) -> Array:
        index, cumulants = self.natural(np.nan_to_num(points))
        return np.where(np.isnan(points).any(axis=1), np.nan, index @ events - cumulants)

    def moments(self, points: Array) -> tuple[Array, Array]:
        """The variances are those of independent trials."""
        means = self._strata.moments(self._index(points))[1]
        return means, means * (1 - means / self._strata.trials).clip(0)

    def root_information(self, point: Array) -> Array:
        return np.asarray(self._family.root_information(self.basis @ point) @ self.basis)

    def standardised(self, point: Array, variances: Array) -> tuple[Array, Array]:
        basis = whitened(self.root_information(point))[1]
        return self._columns @ basis, basis


@compiled
def _information(
    means: Array, columns: Array, ends: Array, totals: Array, trials: Array, found: Array
) -> None:
    """Exact for one event a stratum. For more it is Hájek's approximation, enough to climb by."""
    k = columns.shape[1]
    centre, weights = np.empty(k), np.empty(len(trials))
    for g in range(len(means)):
        for s in range(len(totals)):
            centre[:], mass, size = 0.0, 1e-300, 0.0
            for c in range(ends[s], ends[s + 1]):
                weights[c] = means[g, c] * (1 - (totals[s] > 1) * means[g, c] / trials[c])
                mass, size = mass + weights[c], size + trials[c]
                for a in range(k):
                    centre[a] += weights[c] * columns[c, a]
            for a in range(k):
                centre[a] /= mass
            factor = size / (size - 1) if totals[s] > 1 else 1.0
            for c in range(ends[s], ends[s + 1]):
                at = 0
                for a in range(k):
                    own = factor * weights[c] * (columns[c, a] - centre[a])
                    for b in range(a + 1):
                        found[g, at] += own * (columns[c, b] - centre[b])
                        at += 1
