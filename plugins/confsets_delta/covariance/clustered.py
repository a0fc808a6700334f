"""Estimators for independent clusters of rows."""

from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.linalg.blas import dtrsm

from confsets.toolkit import Array, progress
from confsets_delta.covariance.estimator import CovarianceEstimator, Meat, Optimum, Scores
from confsets_delta.covariance.satterthwaite import Satterthwaite
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.linearisation import Linearisation
from confsets_delta.population import cluster_sums

# Keeps the jackknife finite for a cluster that alone fixes some direction of the fit. A numerical
# tolerance.
JITTER = 1e-9


def members_of(groups: Array) -> list[Array]:
    """Each cluster's rows."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def centred(sums: Array, groups: Array, weights: Array) -> Array:
    r"""The clusters' scores, each less its share of their total.

    .. math::

        \tilde u_g = u_g - \frac{n_g}{n} \sum_l u_l
    """
    shares = np.bincount(groups, weights) / weights.sum()
    return np.asarray(sums - np.outer(shares, sums.sum(axis=0)))


@dataclass(frozen=True, eq=False)
class ClusterScores(Scores):
    """Each cluster's summed scores, shape (G, r)."""

    sums: Array

    def cross_covariance(self, function: LossExpansion, linear: Linearisation) -> Array:
        return np.asarray(self.sums.T @ cluster_sums(linear, function.sample).T)


class CR0(CovarianceEstimator):
    r"""The empirical covariance of the clusters' scores.

    .. math::

        M = \sum_g \tilde u_g \tilde u_g^\top, \qquad u_g = \Phi_g^\top L'_g

    The tilde stands for `centred`.
    """

    def adjusted(self, score: Array, features: Array, curvature: Array) -> Array:
        """A cluster's score, given its (r, n_g) features, in coordinates where H is I."""
        return score

    def meat(self, optimum: Optimum) -> Meat:
        function, solution = optimum.function, optimum.solution
        X, weights, groups = function.sample.X, function.weights, function.sample.groups
        assert groups is not None
        members = members_of(groups)
        sums = np.empty((len(members), len(solution.hessian_chol)))
        for cluster, rows in enumerate(progress(members, "clusters")):
            features = function.rows.features(X[rows]).T
            features = dtrsm(1.0, solution.hessian_chol, features, lower=True)
            score = features @ (weights[rows] * solution.score[rows])
            sums[cluster] = self.adjusted(score, features, weights[rows] * solution.curvature[rows])
        sums = sums @ solution.hessian_chol.T
        sums = centred(sums, groups, weights)
        matrix = sums.T @ sums
        return Meat(matrix, matrix.diagonal(), ClusterScores(sums))


class CR3(CR0):
    r"""The cluster jackknife: `CR0` with each score as a fit without its cluster would leave it.

    .. math::

        u_g = \Phi_g^\top \bigl(I - W_g \Phi_g H^{-1} \Phi_g^\top\bigr)^{-1} L'_g, \qquad
        W_g = \operatorname{diag}(L''_g)
    """

    def adjusted(self, score: Array, features: Array, curvature: Array) -> Array:
        weighted = features * np.sqrt(curvature)
        rank, size = weighted.shape
        if size >= rank:
            return np.linalg.solve((1 + JITTER) * np.eye(rank) - weighted @ weighted.T, score)
        # By Woodbury's identity, a small cluster needs only a small system.
        system = (1 + JITTER) * np.eye(size) - weighted.T @ weighted
        return np.asarray(score + weighted @ np.linalg.solve(system, score @ weighted))

    def meat(self, optimum: Optimum) -> Meat:
        dof = Satterthwaite.of(optimum.function, optimum.solution, None)
        return replace(super().meat(optimum), dof=dof)
