"""The default ranker: Rao's score statistic at the candidate."""

from dataclasses import dataclass

import numpy as np

from confsets.core.ranker import Ranker
from confsets.toolkit import Array, compiled, read_only
from confsets_resampling.candidate import Candidate
from confsets_resampling.families.base import IndexFamily, ParametricFamily
from confsets_resampling.families.conditional import Conditional
from confsets_resampling.rankers.base import QuadraticRanker, ResidualRanker
from confsets_resampling.rankers.geometry import orthonormal

# All of these are numerical. This is added to each variance: under separation the information
# becomes singular, and a search would otherwise exploit the rounding error.
RIDGE = 1e-10
# Far in a tail, a larger weight on y - p would let RIDGE pass for information.
MAX_TAIL_WEIGHT = 100.0
# A squared Cholesky pivot is at least this fraction of its diagonal entry, and at least MIN_PIVOT.
MIN_RELATIVE_PIVOT = 1e-13
MIN_PIVOT = 1e-100


class Score(Ranker):
    r"""Rao's score statistic, with the likelihood score u and the information I at the candidate.

    .. math::

        Z(y) = u^\top I^{-1} u, \qquad u = \sum_j \frac{y_j - \mu_j}{V(\mu_j)}\, \nabla\mu_j,
        \qquad I = \sum_j \frac{\nabla\mu_j\, \nabla\mu_j^\top}{V(\mu_j)}

    `bind` chooses the fastest form of it that suits the family.
    """

    def bind(self, family: ParametricFamily, X: Array) -> Ranker:
        if isinstance(family, Conditional):
            return ConditionalScore()
        sufficient = family.sufficient(X)
        if sufficient is None:
            return VaryingScore.for_family(family, X)
        return FixedScore(orthonormal(sufficient)[0])

    def scores(self, labels: Array, candidate: Candidate) -> Array:
        return self.bind(candidate.family, candidate.X).scores(labels, candidate)


@dataclass(frozen=True, eq=False)
class FixedScore(QuadraticRanker):
    """`Score` where the natural parameter is linear in fixed columns Φ, so that u = Φᵀ(y - μ)."""

    columns: Array

    def features(self, X: Array) -> Array:
        return self.columns

    def metric(self, candidates: Candidate) -> Array:
        return _whiteners(np.ascontiguousarray(self.columns.T)[None], _variances(candidates))


@dataclass(frozen=True, eq=False)
class VaryingScore(ResidualRanker):
    """`Score` for any family, and for rows with many trials: the weights ∇μ / V(μ) vary with θ.

    `basis` changes the parameters' coordinates, which only reduces rounding error.
    """

    basis: Array | None = None

    @classmethod
    def for_family(cls, family: ParametricFamily, X: Array) -> VaryingScore:
        return cls(orthonormal(family.design(X))[1] if isinstance(family, IndexFamily) else None)

    def weights(self, candidates: Candidate) -> Array:
        variances = _variances(candidates)
        score_weights, lost = _score_weights(candidates, variances)
        if self.basis is not None:
            score_weights = score_weights @ self.basis
        pooled = score_weights
        if candidates.trials is not None:
            pooled = score_weights * np.sqrt(candidates.trials)[:, None]
        whiteners = _whiteners(np.ascontiguousarray(pooled.swapaxes(1, 2)), variances)
        weights: Array = score_weights @ whiteners.swapaxes(1, 2)
        if not lost.any():
            return weights
        # A label that is all but impossible must still count, so it gets a column of its own.
        signs = np.where(candidates.prob < 0.5, 1.0, -1.0)
        impossible = np.where(lost, signs, 0.0) / np.sqrt(RIDGE)
        return np.concatenate([weights, impossible[:, :, None]], axis=2)


class ConditionalScore(VaryingScore):
    """`Score` within strata: u = Xᵀ(y - μ), with the conditional mean and information."""

    def weights(self, candidates: Candidate) -> Array:
        family = candidates.family
        assert isinstance(family, Conditional)
        information_sqrts = [family.information_sqrt(theta) for theta in candidates.theta]
        return np.asarray(family.design @ np.linalg.inv(information_sqrts))


def _variances(candidates: Candidate) -> Array:
    return candidates.family.response_distribution.variance(candidates.prob)


def _score_weights(candidates: Candidate, variances: Array) -> tuple[Array, Array]:
    """∇μ / V(μ), shape (G, n, k), and the (G, n) rows where it is lost to rounding and set to 0."""
    lost = variances < RIDGE
    with np.errstate(all="ignore"):
        weights = candidates.jacobian / np.where(lost, np.inf, variances)[:, :, None]
    family = candidates.family
    if isinstance(family, IndexFamily) and family.saturates and lost.any():
        # The linear index still gives it.
        event_hazard, zero_hazard = family.hazards(candidates.index[lost])
        factors = np.minimum(event_hazard + zero_hazard, MAX_TAIL_WEIGHT)
        _, rows = np.nonzero(lost)
        weights[lost] = factors[:, None] * family.design(candidates.X)[rows]
        lost = np.zeros_like(lost)
    if not np.isfinite(weights.sum()):
        weights = np.nan_to_num(weights, posinf=0, neginf=0)
    return weights, lost


def _whiteners(columns: Array, variances: Array) -> Array:
    """For each candidate, the inverse Cholesky factor of the information Σ vⱼxⱼxⱼᵀ.

    `columns` holds the x, with shape (1 or G, k, n).
    """
    whiteners = np.zeros((len(variances), columns.shape[1], columns.shape[1]))
    _fill_whiteners(columns, read_only(variances), whiteners)
    return whiteners


@compiled
def _fill_whiteners(columns: Array, variances: Array, whiteners: Array) -> None:
    _, k, n = columns.shape
    cholesky, weighted = np.empty((k, k)), np.empty(n)
    for g in range(len(variances)):
        row = g if len(columns) > 1 else 0
        for a in range(k):
            for j in range(n):
                weighted[j] = (variances[g, j] + RIDGE) * columns[row, a, j]
            for b in range(a + 1):
                entry = 0.0
                for j in range(n):
                    entry += weighted[j] * columns[row, b, j]
                remainder = entry
                for c in range(b):
                    remainder -= cholesky[a, c] * cholesky[b, c]
                if b < a:
                    cholesky[a, b] = remainder / cholesky[b, b]
                else:
                    cholesky[a, a] = np.sqrt(max(remainder, MIN_RELATIVE_PIVOT * entry, MIN_PIVOT))
            whiteners[g, a, a] = 1 / cholesky[a, a]
            for b in range(a):
                total = 0.0
                for c in range(b, a):
                    total -= cholesky[a, c] * whiteners[g, c, b]
                whiteners[g, a, b] = total / cholesky[a, a]
