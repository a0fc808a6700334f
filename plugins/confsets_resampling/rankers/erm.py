"""Algorithm I of Tamás (2020): the distance of a least-squares fit from the candidate."""

import copy
from typing import Self

import numpy as np

from confsets.toolkit import Array, compiled, read_only
from confsets_resampling.candidate import Candidate
from confsets_resampling.families.base import IndexFamily, ParametricFamily
from confsets_resampling.rankers.base import LinearRanker
from confsets_resampling.rankers.geometry import orthonormal


class LeastSquares(LinearRanker):
    r"""Algorithm I: the mean squared distance between clipped fits, (5.22) of Tamás (2020).

    .. math:: Z(y) = \frac1n \big\|\operatorname{clip} H(2y - 1) - \operatorname{clip} H f\big\|^2

    Here :math:`f = 2 p_\theta - 1`, and H projects on the family's own columns, or else on the
    inputs and a constant. In a linear family Hf is f itself. Fits are clipped to [-1, 1], or for
    counts only from below.
    """

    _features: Array

    def bind(self, family: ParametricFamily, X: Array) -> Self:
        if isinstance(family, IndexFamily):
            columns = family.design(X)
        else:
            columns = np.column_stack([np.ones(len(X)), X])
        bound = copy.copy(self)
        bound._features, _ = orthonormal(columns)
        return bound

    def features(self, X: Array) -> Array:
        return self._features

    def scores_from_sums(self, sums: Array, candidates: Candidate) -> Array:
        scores = np.empty(sums.shape[:2])
        ceiling = 2 * candidates.family.mean_span[1] - 1
        prob = read_only(candidates.prob)
        _clipped_distances(read_only(sums), prob, self._features, ceiling, scores)
        return scores


@compiled
def _clipped_distances(  # noqa: C901
    sums: Array, prob: Array, features: Array, ceiling: float, scores: Array
) -> None:
    """Fill in the scores, with fits clipped to [-1, `ceiling`].

    The features Φ are orthonormal, so without clipping the score is the squared distance between
    the coefficients Φᵀ(2y - 1) and Φᵀf. Only rows where some fit may be clipped are then corrected.
    """
    n, r = features.shape
    m = sums.shape[1]
    columns = features.T.copy()
    coefficient_errors = np.empty((r, m))
    fit_errors = np.empty(m)
    # Hf, and a bound on how far any set's fit is from it.
    fitted_f, error_bounds = np.empty(n), np.empty(n)
    for g in range(len(sums)):
        fitted_f[:] = 0
        error_bounds[:] = 0
        scores[g] = 0
        for a in range(r):
            expected = total = largest = 0.0
            for j in range(n):
                expected += prob[g, j] * columns[a, j]
                total += columns[a, j]
            coefficient = 2 * expected - total
            for i in range(m):
                coefficient_errors[a, i] = 2 * (sums[g, i, a] - expected)
                scores[g, i] += coefficient_errors[a, i] ** 2
                largest = max(largest, abs(coefficient_errors[a, i]))
            for j in range(n):
                fitted_f[j] += coefficient * columns[a, j]
                error_bounds[j] += largest * abs(columns[a, j])
        for j in range(n):
            centre = fitted_f[j]
            if centre - error_bounds[j] < -1 or centre + error_bounds[j] > ceiling:
                target = min(max(centre, -1.0), ceiling)
                fit_errors[:] = 0
                for a in range(r):
                    weight = features[j, a]
                    for i in range(m):
                        fit_errors[i] += weight * coefficient_errors[a, i]
                for i in range(m):
                    clipped = min(max(centre + fit_errors[i], -1.0), ceiling) - target
                    scores[g, i] += clipped * clipped - fit_errors[i] * fit_errors[i]
        for i in range(m):
            scores[g, i] /= n
