"""The cluster jackknife for a sum of terms, in which a cluster may have coefficients of its own.

Leaving a cluster out says nothing of those coefficients, N. So the summed score s is split in two:

    s = s̃ + H_{·N} H_NN⁻¹ s_N

s̃ is what is left once each cluster's own columns are fitted, and its covariance comes from the
jackknife. The variance of s_N is that of independent rows, and of the prior for a random effect.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from confsets import limits
from confsets.toolkit import Array, progress
from confsets_delta.covariance import residuals
from confsets_delta.covariance.clustered import ClusterScores, centred, members_of
from confsets_delta.covariance.estimator import CovarianceEstimator, Meat, Optimum
from confsets_delta.covariance.freedom import Satterthwaite, Units
from confsets_delta.linalg import inverse_from
from confsets_delta.solver import penalised_root
from confsets_delta.terms.nesting import clusters_of
from confsets_delta.terms.rows import TermRows

# Keeps the jackknife finite for a cluster that alone fixes some direction of the fit.
JITTER = 1e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class NestedSatterthwaite(Satterthwaite):
    """Each nested coefficient is one more unit, whose variance rests on its own rows.

    Attributes
    ----------
    nested : (N,) int array
    regression : (N, r) array
        H_NN⁻¹ H_{N·}.
    own_variances, own_wobble : (N,) array
    """

    nested: Array
    regression: Array
    own_variances: Array
    own_wobble: Array

    def units(self, features: Array) -> Units:
        left = features - features[:, self.nested] @ self.regression
        clusters = super().units(left)
        assert clusters.groups is not None
        own = len(clusters.wobble) + np.arange(len(self.nested))
        return Units(
            np.vstack([clusters.noise, self.regression * np.sqrt(self.own_variances)[:, None]]),
            np.concatenate([clusters.groups, own]),
            np.concatenate([clusters.wobble, self.own_wobble]),
        )


class NestedCR3(CovarianceEstimator):
    """With Φ̃ the other columns O less their fit by the nested ones, and C = H⁻¹:

    u_g = Φ_gOᵀ (I - diag(L″_g) Φ̃_g C_OO Φ_gOᵀ)⁻¹ L′_g

    `noise` is the variance of a score over its curvature. If there is a `within`, it stands in
    for independent rows.
    """

    def __init__(self, optimum: Optimum, noise: float, within: CovarianceEstimator | None) -> None:
        function, solution = optimum.function, optimum.solution
        assert isinstance(optimum.rows, TermRows) and function.sample.groups is not None
        self.groups, self.noise, self.within = function.sample.groups, noise, within
        size = (self.groups.max() + 1) * optimum.rows.count
        limits.enforce("values times features in one set", size, "Use fewer clusters or levels.")
        self.variances = solution.second
        if not function.loss.exact_variance:
            self.variances = residuals.unbiased(function, solution, optimum.leverages)[1]
        if function.sample.importance is not None:
            self.variances = self.variances * function.sample.importance
        self.scores = self._left_out(optimum, optimum.rows)

    def _left_out(self, optimum: Optimum, rows: TermRows) -> Array:
        """Each row's score, as a fit without its cluster would leave it."""
        solution, weights, groups = optimum.solution, optimum.function.weights, self.groups
        inverse, owners = inverse_from(solution.root), clusters_of(rows, groups)
        ridge = optimum.ridge * rows.penalty
        scores, curvatures = weights * solution.first, weights * solution.second
        for cluster, some in enumerate(progress(members_of(groups), "clusters")):
            places, features = rows.products.touched(some)
            own, others = owners[places] == cluster, owners[places] < 0
            nested, shared, score = features[:, own], features[:, others], scores[some]
            moved = curvatures[some, None] * shared
            if own.any():
                weighted = curvatures[some, None] * nested
                block = nested.T @ weighted + np.diag(ridge[places[own]])
                pull = ridge[places[own]] * solution.coef[places[own]]
                fits = np.linalg.solve(block, np.c_[weighted.T @ shared, score @ nested + pull])
                moved, score = moved - weighted @ fits[:, :-1], score - weighted @ fits[:, -1]
            moved = moved @ inverse[np.ix_(places[others], places[others])]
            if len(some) <= shared.shape[1]:
                scores[some] = np.linalg.solve(_less(moved @ shared.T), score)
            else:  # by Woodbury's identity, a system no larger than the columns
                scores[some] = score + moved @ np.linalg.solve(
                    _less(shared.T @ moved), score @ shared
                )
        return np.asarray(scores)

    def meat(self, optimum: Optimum) -> Meat:
        function, solution, rows = optimum.function, optimum.solution, optimum.rows
        assert isinstance(rows, TermRows)
        weights, nested = function.weights, clusters_of(rows, self.groups) >= 0
        sums = rows.products.group_sums(self.groups, self.scores) * ~nested
        sums = centred(sums, self.groups, weights)
        matrix, dof = sums.T @ sums, Satterthwaite.of(function, solution, None)
        if nested.any():
            ridge, places = optimum.ridge * rows.penalty, np.flatnonzero(nested)
            inverse = inverse_from(
                penalised_root(solution.gram[nested][:, nested], ridge[nested], 1)
            )
            regression = inverse @ (solution.gram + np.diag(ridge))[nested]
            whole = (
                self.within.meat(optimum).matrix
                if self.within
                else rows.gram(weights * self.variances)
            )
            sampling = whole[nested][:, nested]
            own = sampling + np.diag(self.noise * ridge[nested])
            matrix += regression.T @ own @ regression
            counts = rows.gram(weights).diagonal()[nested]
            share = sampling.diagonal() / np.maximum(own.diagonal(), 1e-300)
            dof = NestedSatterthwaite(
                **{field.name: getattr(dof, field.name) for field in fields(dof)},
                nested=places,
                regression=regression,
                own_variances=own.diagonal(),
                own_wobble=share**2 / np.maximum(counts - 1, 1) * (counts > 1),
            )
            if function.loss.exact_variance:
                dof = replace(dof, own_wobble=0 * share)
        return Meat(matrix, matrix.diagonal(), ClusterScores(sums), dof, nested)


def _less(leverage: Array) -> Array:
    return np.asarray((1 + JITTER) * np.eye(len(leverage)) - leverage)
