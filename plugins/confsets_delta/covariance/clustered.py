"""Estimators for independent clusters of rows."""

from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.linalg.blas import dtrsm

from confsets.toolkit import Array, progress
from confsets_delta.covariance.estimator import CovarianceEstimator, Meat, Optimum, Scores
from confsets_delta.covariance.freedom import Satterthwaite
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.linearisation import Linearisation
from confsets_delta.population import cluster_sums

# Keeps the jackknife finite for a cluster that alone fixes some direction of the fit.
JITTER = 1e-9


def members_of(groups: Array) -> list[Array]:
    """Each cluster's rows."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def centred(sums: Array, groups: Array, weights: Array) -> Array:
    """The clusters' scores, each less its share n_g/n of their total."""
    shares = np.bincount(groups, weights) / weights.sum()
    return np.asarray(sums - np.outer(shares, sums.sum(axis=0)))


@dataclass(frozen=True, eq=False)
class ClusterScores(Scores):
    """Each cluster's summed scores, shape (G, r)."""

    sums: Array

    def with_inputs(self, function: LossExpansion, linear: Linearisation) -> Array:
        return np.asarray(self.sums.T @ cluster_sums(linear, function.sample).T)


class CR0(CovarianceEstimator):
    """The empirical covariance of the clusters' scores, each less its share n_g/n of their total:

    Σ u_g u_gᵀ,   u_g = Φ_gᵀ L′_g
    """

    def adjusted(self, score: Array, features: Array, curvature: Array) -> Array:
        """A cluster's score, given its (r, n_g) features, in coordinates where H is I."""
        return score

    def meat(self, optimum: Optimum) -> Meat:
        function, solution = optimum.function, optimum.solution
        X, weights, groups = function.sample.X, function.weights, function.sample.groups
        assert groups is not None
        members = members_of(groups)
        sums = np.empty((len(members), len(solution.root)))
        for cluster, rows in enumerate(progress(members, "clusters")):
            features = dtrsm(1.0, solution.root, function.rows.features(X[rows]).T, lower=True)
            score = features @ (weights[rows] * solution.first[rows])
            sums[cluster] = self.adjusted(score, features, weights[rows] * solution.second[rows])
        sums = sums @ solution.root.T
        sums = centred(sums, groups, weights)
        matrix = sums.T @ sums
        return Meat(matrix, matrix.diagonal(), ClusterScores(sums))


class CR3(CR0):
    """The jackknife: CR0 with each score as a fit without its cluster would leave it:

    u_g = Φ_gᵀ (I - diag(L″_g) Φ_g H⁻¹ Φ_gᵀ)⁻¹ L′_g
    """

    def adjusted(self, score: Array, features: Array, curvature: Array) -> Array:
        root = features * np.sqrt(curvature)
        rank, size = root.shape
        if size >= rank:
            return np.linalg.solve((1 + JITTER) * np.eye(rank) - root @ root.T, score)
        # By Woodbury's identity, a small cluster needs only a small system.
        system = (1 + JITTER) * np.eye(size) - root.T @ root
        return np.asarray(score + root @ np.linalg.solve(system, score @ root))

    def meat(self, optimum: Optimum) -> Meat:
        dof = Satterthwaite.of(optimum.function, optimum.solution, None)
        return replace(super().meat(optimum), dof=dof)
