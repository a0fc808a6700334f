"""The covariance of a functional: the sandwich, and the expected squared bias."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from confsets.toolkit import Array
from confsets_delta.covariance import bias, shrinkage
from confsets_delta.covariance.clustered import CR0, CR3
from confsets_delta.covariance.estimator import CovarianceEstimator, Meat, Optimum
from confsets_delta.covariance.independent import HC0, HC3, ModelBased
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.inference import DegreesOfFreedom, Inference
from confsets_delta.linalg import cholesky_solve, matrix_sqrt
from confsets_delta.linearisation import Linearisation
from confsets_delta.population import input_variance, subset_dof

# The `Inference.resolution` of a fit with a prior, which is too smooth to be believed about a
# curve's finest detail. A judgement, checked by kernel_defaults.py.
PRIOR_RESOLUTION = 1e-3


def estimator_for(function: LossExpansion) -> CovarianceEstimator:
    """The estimator of the meat for a fit of one kernel, and for `cov_type="plugin"`."""
    if function.sample.groups is not None:
        return CR0() if function.plugin else CR3()
    if function.plugin:
        return HC0()
    return ModelBased() if function.loss.exact_variance else HC3()


class Sandwich:
    """What the covariances of all the functionals of one fit share.

    Parameters
    ----------
    prior : float
        τ² = σ²/ρ, or 0 if the target is the regularized function.
    random : sequence
        Each random effect's coefficients, and the degrees of freedom of its variance.
    curves : sequence
        The coefficients of each smooth term of a sum.
    """

    def __init__(
        self,
        optimum: Optimum,
        meat: Meat,
        prior: float,
        random: Sequence[tuple[slice, float]] = (),
        curves: Sequence[slice] = (),
    ) -> None:
        self.function = optimum.function
        self.ridge = optimum.ridge
        self.hessian_chol = optimum.solution.hessian_chol
        self.total_curvature = float(self.function.weights @ optimum.solution.curvature)
        self.scores = meat.scores
        self.dof = meat.dof
        self.prior = prior
        self.curves = curves
        variance = bias.penalty_variance(self.function, self.ridge, prior)
        if meat.includes_prior is not None:
            variance = variance * ~meat.includes_prior
        self.random = [(span, dof) for span, dof in random if variance[span].all()]
        for span, _ in self.random:  # `random_effect_parts` counts these
            variance[span] = 0
        self.penalty_variance = variance
        self.meat_sqrt = matrix_sqrt(meat.matrix + np.diag(variance), meat.sizes + variance)

    def infer(self, linear: Linearisation) -> Inference:
        r"""The functional's covariance, with its degrees of freedom. For a sum of terms,

        .. math::

            \Sigma = A (M + Q) A^\top + \sum_r B_r + V_x + \sum_j b_j b_j^\top + \tau^2 U, \qquad
            A = D H^{-1}

        and for one kernel,

        .. math::

            \Sigma = R^{-1} \bigl\{A (M + Q) A^\top + V_x + b b^\top\bigr\} R^{-1} + \tau^2 U

        Row i moves the estimate by -L′ᵢAφᵢ, so A is the `influence`. M is the estimator's meat, Q
        is `bias.penalty_variance` but for the random effects, Bᵣ comes from `random_effect_parts`,
        Vₓ is `input_sampling`, bⱼ comes from `bias.curve_biases`, and U is `linear.unseen`. R and b
        are `shrinkage.factors` and `shrinkage.plug_in_bias`, for population averages only. If τ² =
        0, Σ = AMAᵀ + Vₓ.

        Σ is held as a root, to which each term adds columns.
        """
        function = self.function
        influence = cholesky_solve(self.hessian_chol, linear.derivative.T).T
        random_parts = self.random_effect_parts(influence, linear)
        root = np.hstack([influence @ self.meat_sqrt, *(part for part, _ in random_parts)])
        if linear.row_terms is not None:
            root = matrix_sqrt(root @ root.T + self.input_sampling(influence, linear))
        if self.prior:
            root = self._add_plug_in_bias(root, influence, linear)
        independent: Array | float = 0.0
        unspanned = np.zeros(len(root))
        if self.prior and linear.unseen is not None:
            root, independent, unspanned = bias.add_unspanned(root, self.prior * linear.unseen)

        max_dof = np.inf if function.plugin else subset_dof(linear, function.sample)
        dof = DegreesOfFreedom(max_dof)
        if self.dof is not None:
            dof = replace(
                self.dof,
                value=max_dof,
                influence=influence,
                penalty_variance=self.penalty_variance,
                unspanned=unspanned,
                random_parts=random_parts,
            )
        inference = Inference(
            linear.value, root, linear.names or [], dof, independent, linear.scale
        )
        return replace(inference, resolution=PRIOR_RESOLUTION) if self.prior else inference

    def _add_plug_in_bias(self, root: Array, influence: Array, linear: Linearisation) -> Array:
        """Add the bⱼ or, in a fit with no `curves`, apply b and R to a population average."""
        function, chol = self.function, self.hessian_chol
        if self.curves:
            curve_biases = bias.curve_biases(function, self.ridge, influence, self.curves)
            return np.hstack([root, curve_biases])
        if linear.trends is None:
            return root
        factors = shrinkage.factors(function, chol, self.total_curvature, linear.trends)
        plug_in_bias = shrinkage.plug_in_bias(function, self.ridge, influence)
        return np.asarray(np.column_stack([root, plug_in_bias]) / factors[:, None])

    def random_effect_parts(
        self, influence: Array, linear: Linearisation
    ) -> list[tuple[Array, float]]:
        r"""For each random effect, a root of its part Bᵣ of Σ, and its degrees of freedom.

        .. math::

            B_r = \frac{\sigma^2}{\rho_r} E_r E_r^\top, \qquad E_r = \rho_r A_r

        ρᵣ is the effect's ridge, and the subscript keeps its columns. A population average over
        more than two levels has Eᵣ = ρᵣAᵣ - Dᵣ, since in their population the levels average to
        zero.
        """
        parts = []
        for span, dof in self.random:
            penalty = self.function.rows.penalty[span]
            loadings = influence[:, span] * self.ridge * penalty
            if linear.row_terms is not None:
                derivative = linear.derivative[:, span]
                # One level's mean, or the gap between two levels, is about those levels alone.
                over_many = np.count_nonzero(derivative, axis=1) > 2
                loadings = loadings - derivative * over_many[:, None]
            parts.append((loadings * np.sqrt(self.prior / penalty), dof))
        return parts

    def input_sampling(self, influence: Array, linear: Linearisation) -> Array:
        r"""What the sampling of the inputs adds to the covariance of a population average.

        .. math::

            V_x = \sum_i t_i t_i^\top - \sum_i s_i (a_i t_i^\top + t_i a_i^\top), \qquad
            a_i = A \varphi_i

        The first sum is `population.input_variance`, and sᵢ is the estimator's score. With
        clusters, tᵢ and sᵢaᵢ are summed within each. `ModelBased` and `Prewhitened` have no second
        sum.
        """
        variance = input_variance(linear, self.function.sample)
        if self.scores is None:
            return variance
        cross = influence @ self.scores.cross_covariance(self.function, linear)
        return np.asarray(variance - cross - cross.T)
