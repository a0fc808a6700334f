"""The cluster jackknife for a sum of terms, in which a cluster may have coefficients of its own."""

from dataclasses import dataclass, fields

import numpy as np

from confsets import limits
from confsets.toolkit import Array, progress
from confsets_delta.covariance import residuals
from confsets_delta.covariance.clustered import ClusterScores, centred, members_of
from confsets_delta.covariance.estimator import CovarianceEstimator, Meat, Optimum
from confsets_delta.covariance.satterthwaite import Satterthwaite, VarianceComponents
from confsets_delta.linalg import TINY, cholesky_inverse
from confsets_delta.solver import penalised_cholesky
from confsets_delta.terms.nesting import clusters_of
from confsets_delta.terms.rows import TermRows

# Keeps the jackknife finite for a cluster that alone fixes some direction of the fit. A numerical
# tolerance.
JITTER = 1e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class NestedSatterthwaite(Satterthwaite):
    """Each nested coefficient is one more unit, whose variance rests on its own rows.

    Attributes
    ----------
    nested : (N,) int array
    regression : (N, r) array
        H_NN⁻¹ H_{N·}.
    own_variances, own_inverse_dof : (N,) array
        The variance of each nested score, and one over its degrees of freedom.
    """

    nested: Array
    regression: Array
    own_variances: Array
    own_inverse_dof: Array

    def components(self, features: Array) -> VarianceComponents:
        residual_features = features - features[:, self.nested] @ self.regression
        clusters = super().components(residual_features)
        assert clusters.groups is not None
        own = len(clusters.inverse_dof) + np.arange(len(self.nested))
        return VarianceComponents(
            np.vstack([clusters.meat_sqrt, self.regression * np.sqrt(self.own_variances)[:, None]]),
            np.concatenate([clusters.groups, own]),
            np.concatenate([clusters.inverse_dof, self.own_inverse_dof]),
        )


class NestedCR3(CovarianceEstimator):
    r"""`CR3` for the shared coefficients O, with those that one cluster alone touches, N, fitted.

    Leaving a cluster out says nothing of N, so their scores are taken as those of independent rows.

    .. math::

        M = \sum_g \tilde u_g \tilde u_g^\top + G^\top \bigl(M^{\mathrm{rows}}_{NN} + \sigma^2
        \operatorname{diag}(\rho_N)\bigr) G, \qquad G = H_{NN}^{-1} H_{N\cdot}

        u_g = \Phi_{gO}^\top \bigl(I - W_g \tilde\Phi_g (H^{-1})_{OO} \Phi_{gO}^\top\bigr)^{-1} L'_g

    Φ̃ is the shared columns less their fit by the nested ones, G is `regression`, σ² is `noise`,
    and ũ is u after `centred`. The rows' meat is HC2's without its centring, or the model's for a
    binary response, or that of `within` if it is given. With no nested coefficients this is `CR3`.
    """

    def __init__(self, optimum: Optimum, noise: float, within: CovarianceEstimator | None) -> None:
        function, solution = optimum.function, optimum.solution
        assert isinstance(optimum.rows, TermRows) and function.sample.groups is not None
        self.groups = function.sample.groups
        self.noise = noise
        self.within = within
        size = (self.groups.max() + 1) * optimum.rows.count
        limits.enforce("values times features in one set", size, "Use fewer clusters or levels.")
        self.variances = solution.curvature
        if not function.loss.exact_variance:
            self.variances = residuals.hc2_scores(function, solution, optimum.leverages)[1]
        if function.sample.importance is not None:
            self.variances = self.variances * function.sample.importance
        self.scores = self._jackknife_scores(optimum, optimum.rows)

    def _jackknife_scores(self, optimum: Optimum, rows: TermRows) -> Array:
        """Each row's score, as a fit without its cluster would leave it."""
        solution, weights = optimum.solution, optimum.function.weights
        inverse = cholesky_inverse(solution.hessian_chol)
        owners = clusters_of(rows, self.groups)
        ridge = optimum.ridge * rows.penalty
        scores = weights * solution.score
        curvatures = weights * solution.curvature
        for cluster, members in enumerate(progress(members_of(self.groups), "clusters")):
            columns, features = rows.products.touched(members)
            is_nested = owners[columns] == cluster
            is_shared = owners[columns] < 0
            shared = features[:, is_shared]
            score = scores[members]
            weighted_shared = curvatures[members, None] * shared
            if is_nested.any():
                nested, own = features[:, is_nested], columns[is_nested]
                weighted = curvatures[members, None] * nested
                hessian = nested.T @ weighted + np.diag(ridge[own])
                gradient = score @ nested + ridge[own] * solution.coef[own]  # 0 but for tolerance
                fits = np.linalg.solve(hessian, np.c_[weighted.T @ shared, gradient])
                weighted_shared = weighted_shared - weighted @ fits[:, :-1]
                score = score - weighted @ fits[:, -1]
            left = weighted_shared @ inverse[np.ix_(columns[is_shared], columns[is_shared])]
            scores[members] = _solve_identity_less(left, shared, score)
        return np.asarray(scores)

    def meat(self, optimum: Optimum) -> Meat:
        function, rows = optimum.function, optimum.rows
        assert isinstance(rows, TermRows)
        nested = clusters_of(rows, self.groups) >= 0
        sums = rows.products.group_sums(self.groups, self.scores) * ~nested
        sums = centred(sums, self.groups, function.weights)
        matrix = sums.T @ sums
        dof = Satterthwaite.of(function, optimum.solution, None)
        if nested.any():
            nested_part, dof = self._nested_part(optimum, nested, dof)
            matrix += nested_part
        return Meat(matrix, matrix.diagonal(), ClusterScores(sums), dof, nested)

    def _nested_part(
        self, optimum: Optimum, nested: Array, dof: Satterthwaite
    ) -> tuple[Array, Satterthwaite]:
        """The second term of M, and the degrees of freedom with its units added."""
        rows, gram, weights = optimum.rows, optimum.solution.gram, optimum.function.weights
        ridge = optimum.ridge * rows.penalty
        inverse = cholesky_inverse(penalised_cholesky(gram[nested][:, nested], ridge[nested], 1))
        regression = inverse @ (gram + np.diag(ridge))[nested]
        if self.within:
            row_meat = self.within.meat(optimum).matrix
        else:
            row_meat = rows.gram(weights * self.variances)
        sampling = row_meat[nested][:, nested]
        covariance = sampling + np.diag(self.noise * ridge[nested])
        inverse_dof = np.zeros(len(covariance))
        if not optimum.function.loss.exact_variance:
            counts = rows.gram(weights).diagonal()[nested]
            estimated_share = sampling.diagonal() / np.maximum(covariance.diagonal(), TINY)
            inverse_dof = estimated_share**2 / np.maximum(counts - 1, 1) * (counts > 1)
        return regression.T @ covariance @ regression, NestedSatterthwaite(
            **{field.name: getattr(dof, field.name) for field in fields(dof)},
            nested=np.flatnonzero(nested),
            regression=regression,
            own_variances=covariance.diagonal(),
            own_inverse_dof=inverse_dof,
        )


def _solve_identity_less(left: Array, right: Array, values: Array) -> Array:
    """(I - left rightᵀ)⁻¹ values; by Woodbury's identity if that makes the system smaller."""
    rows, columns = right.shape
    if rows <= columns:
        return np.linalg.solve((1 + JITTER) * np.eye(rows) - left @ right.T, values)
    system = (1 + JITTER) * np.eye(columns) - right.T @ left
    return np.asarray(values + left @ np.linalg.solve(system, values @ right))
