"""Algorithm I of the thesis: the distance of a least-squares fit from the candidate."""

import copy
from typing import Self

import numpy as np

from confsets.toolkit import Array, compiled, read_only
from confsets_resampling.candidate import Candidate
from confsets_resampling.families.base import IndexFamily, ParametricFamily
from confsets_resampling.rankers.base import LinearRanker
from confsets_resampling.rankers.geometry import orthonormal


class LeastSquares(LinearRanker):
    """Algorithm I: the mean square of f minus the clipped least-squares fit to y (5.22).

    The fit is on the family's own columns, or else on the inputs and a constant. It is compared
    with the same fit to f, which for a linear family is f itself.
    """

    _features: Array

    def bind(self, family: ParametricFamily, X: Array) -> Self:
        if isinstance(family, IndexFamily):
            columns = family.design(X)
        else:
            columns = np.column_stack([np.ones(len(X)), X])
        bound = copy.copy(self)
        bound._features = orthonormal(columns)[0]
        return bound

    def features(self, X: Array) -> Array:
        return self._features

    def scores_from_sums(self, sums: Array, candidates: Candidate) -> Array:
        scores = np.empty(sums.shape[:2])
        top = 2 * candidates.family.mean_span[1] - 1
        _clipped_distances(read_only(sums), read_only(candidates.prob), self._features, top, scores)
        return scores


@compiled
def _clipped_distances(
    sums: Array, prob: Array, features: Array, top: float, scores: Array
) -> None:
    """Compare fits on the ±1 scale, in which labels y have the coefficients Φᵀ(2y - 1).

    Fits are clipped at -1 and `top`.
    """
    n, r = features.shape
    m = sums.shape[1]
    columns = features.T.copy()
    gaps, fitted, own = np.empty((r, m)), np.empty(m), np.empty(r)
    centre, reach = np.empty(n), np.empty(n)
    for g in range(len(sums)):
        centre[:], reach[:], scores[g] = 0, 0, 0
        for a in range(r):
            expected = total = widest = 0.0
            for j in range(n):
                expected += prob[g, j] * columns[a, j]
                total += columns[a, j]
            own[a] = 2 * expected - total
            for i in range(m):
                gaps[a, i] = 2 * (sums[g, i, a] - expected)
                scores[g, i] += gaps[a, i] ** 2
                widest = max(widest, abs(gaps[a, i]))
            for j in range(n):
                centre[j] += own[a] * columns[a, j]
                reach[j] += widest * abs(columns[a, j])
        # The columns are orthonormal, so that is the score but for the rows where a fit is clipped.
        for j in range(n):
            if centre[j] - reach[j] < -1 or centre[j] + reach[j] > top:
                here, target = centre[j], min(max(centre[j], -1.0), top)
                fitted[:] = 0
                for a in range(r):
                    weight = features[j, a]
                    for i in range(m):
                        fitted[i] += weight * gaps[a, i]
                for i in range(m):
                    clipped = min(max(here + fitted[i], -1.0), top) - target
                    scores[g, i] += clipped * clipped - fitted[i] * fitted[i]
        for i in range(m):
            scores[g, i] /= n
