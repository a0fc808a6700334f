"""The likelihood score, standardised at the candidate."""

from dataclasses import dataclass

import numpy as np

from confsets.core.ranker import Ranker
from confsets.toolkit import Array, compiled, read_only
from confsets_resampling.candidate import Candidate
from confsets_resampling.families.base import IndexFamily, ParametricFamily
from confsets_resampling.families.conditional import Conditional
from confsets_resampling.rankers.base import QuadraticRanker, ResidualRanker
from confsets_resampling.rankers.geometry import orthonormal

# Added to each variance. Under separation the information becomes singular, and a search would
# otherwise exploit the rounding noise.
RIDGE = 1e-10
# Far in a tail, a larger weight on y - p would let RIDGE pass for information.
LARGEST_RATIO = 100.0


class Score(Ranker):
    """Q = uᵀI⁻¹u, with the likelihood score u and the information I at the candidate."""

    def bind(self, family: ParametricFamily, X: Array) -> Ranker:
        if isinstance(family, Conditional):
            return ConditionalScore()
        sufficient = family.sufficient(X)
        return (
            moving_score(family, X)
            if sufficient is None
            else FixedScore(orthonormal(sufficient)[0])
        )

    def scores(self, labels: Array, candidate: Candidate) -> Array:
        return self.bind(candidate.family, candidate.X).scores(labels, candidate)


@dataclass(frozen=True, eq=False)
class FixedScore(QuadraticRanker):
    """Where the log-odds are linear in fixed columns, the score is their sum against y - p."""

    columns: Array

    def features(self, X: Array) -> Array:
        return self.columns

    def metric(self, candidates: Candidate) -> Array:
        return _whiteners(np.ascontiguousarray(self.columns.T)[None], _variances(candidates))


@dataclass(frozen=True, eq=False)
class MovingScore(ResidualRanker):
    """In general the score weighs y - p by ∂p/∂θ / p(1 - p). `basis` only aids the rounding."""

    basis: Array | None = None

    def weights(self, candidates: Candidate) -> Array:
        prob = candidates.prob
        variance = _variances(candidates)
        sure = variance < RIDGE
        with np.errstate(all="ignore"):
            ratios = candidates.jacobian / np.where(sure, np.inf, variance)[:, :, None]
        family = candidates.family
        if isinstance(family, IndexFamily) and family.saturates and sure.any():
            # In a tail the ratio is lost to rounding, but the index still gives it.
            tails = np.minimum(np.add(*family.hazards(candidates.index[sure])), LARGEST_RATIO)
            ratios[sure] = tails[:, None] * family.design(candidates.X)[np.nonzero(sure)[1]]
            sure = np.zeros_like(sure)
        if not np.isfinite(ratios.sum()):
            ratios = np.nan_to_num(ratios, posinf=0, neginf=0)
        if self.basis is not None:
            ratios = ratios @ self.basis
        pooled = (
            ratios if candidates.trials is None else ratios * np.sqrt(candidates.trials)[:, None]
        )
        metric = _whiteners(np.ascontiguousarray(pooled.swapaxes(1, 2)), variance)
        weights: Array = ratios @ metric.swapaxes(1, 2)
        if not sure.any():
            return weights
        # There the ratio is lost to rounding, but a label against the odds must still count.
        alarm = np.where(sure, np.where(prob < 0.5, 1.0, -1.0), 0.0) / np.sqrt(RIDGE)
        return np.concatenate([weights, alarm[:, :, None]], axis=2)


def moving_score(family: ParametricFamily, X: Array) -> MovingScore:
    """The form of `Score` that suits any family, and rows with many trials too."""
    return MovingScore(
        orthonormal(family.design(X))[1] if isinstance(family, IndexFamily) else None
    )


class ConditionalScore(MovingScore):
    """Within strata the labels are dependent, and their information is the family's own."""

    def weights(self, candidates: Candidate) -> Array:
        family = candidates.family
        assert isinstance(family, Conditional)
        roots = [family.root_information(theta) for theta in candidates.theta]
        return np.asarray(family.design @ np.linalg.inv(roots))


def _variances(candidates: Candidate) -> Array:
    return candidates.family.response_distribution.variance(candidates.prob)


def _whiteners(columns: Array, variances: Array) -> Array:
    """For each candidate, the map that gives the score unit covariance."""
    whiteners = np.zeros((len(variances), columns.shape[1], columns.shape[1]))
    _whiten(columns, read_only(variances), whiteners)
    return whiteners


@compiled
def _whiten(columns: Array, variances: Array, whiteners: Array) -> None:
    """Invert the Cholesky factor of each information. `columns` is (1 or G, k, n)."""
    _, k, n = columns.shape
    root, weighted = np.empty((k, k)), np.empty(n)
    for g in range(len(variances)):
        own = g if len(columns) > 1 else 0
        for a in range(k):
            for j in range(n):
                weighted[j] = (variances[g, j] + RIDGE) * columns[own, a, j]
            for b in range(a + 1):
                entry = 0.0
                for j in range(n):
                    entry += weighted[j] * columns[own, b, j]
                left = entry
                for c in range(b):
                    left -= root[a, c] * root[b, c]
                if b < a:
                    root[a, b] = left / root[b, b]
                else:
                    root[a, a] = np.sqrt(max(left, 1e-13 * entry, 1e-100))
            whiteners[g, a, a] = 1 / root[a, a]
            for b in range(a):
                total = 0.0
                for c in range(b, a):
                    total -= root[a, c] * whiteners[g, c, b]
                whiteners[g, a, b] = total / root[a, a]
