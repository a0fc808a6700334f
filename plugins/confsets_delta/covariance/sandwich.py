"""The covariance of a functional: Σ = R⁻¹(V + B + bbᵀ)R⁻¹, as docs/mathematics.md defines it.

With H the Hessian of the summed objective and D the functional's derivative, row i moves the
estimate by -L′ᵢ · DH⁻¹φᵢ. DH⁻¹ is called the influence here.
"""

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
from confsets_delta.linalg import matrix_sqrt, solve_with
from confsets_delta.linearisation import Linearisation
from confsets_delta.population import input_variance, subset_dof

# The prior is too smooth to be believed about a curve's faintest wiggles.
PRIOR_RESOLUTION = 1e-3


def estimator_for(function: LossExpansion) -> CovarianceEstimator:
    if function.sample.groups is not None:
        return CR0() if function.plain else CR3()
    if function.plain:
        return HC0()
    return ModelBased() if function.loss.exact_variance else HC3()


class Sandwich:
    """What all functionals share. `prior` is τ², or 0 if the target is the regularized function.

    `random` holds each random effect's coefficients, and the degrees of freedom of its variance.
    `curves` holds those of each smooth term of a sum.
    """

    def __init__(
        self,
        optimum: Optimum,
        meat: Meat,
        prior: float,
        random: Sequence[tuple[slice, float]] = (),
        curves: Sequence[slice] = (),
    ) -> None:
        self.function, self.ridge, self.prior = optimum.function, optimum.ridge, prior
        self.hessian_chol = optimum.solution.root
        self.curvature = float(self.function.weights @ optimum.solution.second)
        self.scores, self.dof, self.curves = meat.scores, meat.dof, curves
        self.pull = bias.penalty_variance(self.function, self.ridge, prior)
        if meat.pulled is not None:
            self.pull = self.pull * ~meat.pulled
        self.random = [(span, dof) for span, dof in random if self.pull[span].all()]
        for span, _ in self.random:
            self.pull[span] = 0
        self.meat_sqrt = matrix_sqrt(meat.matrix + np.diag(self.pull), meat.sizes + self.pull)

    def _drawn(self, influence: Array, linear: Linearisation) -> list[tuple[Array, float]]:
        """For each random effect, what one deviation in each level adds to the error.

        An average over many levels stands for their population, in which they average to zero.
        """
        found = []
        for span, dof in self.random:
            penalty, own = self.function.rows.penalty[span], linear.derivative[:, span]
            loadings = influence[:, span] * self.ridge * penalty
            # One level's mean, or two levels' gap, is theirs alone.
            if linear.row_terms is not None:
                loadings = loadings - own * (np.count_nonzero(own, axis=1) > 2)[:, None]
            found.append((loadings * np.sqrt(self.prior / penalty), dof))
        return found

    def infer(self, linear: Linearisation) -> Inference:
        function = self.function
        influence = solve_with(self.hessian_chol, linear.derivative.T).T
        drawn = self._drawn(influence, linear)
        root = np.hstack([influence @ self.meat_sqrt, *(loadings for loadings, _ in drawn)])
        if linear.row_terms is not None:
            root = matrix_sqrt(root @ root.T + self.input_sampling(influence, linear))
        if self.prior and self.curves:
            root = np.hstack([root, bias.of_curves(function, self.ridge, influence, self.curves)])
        elif self.prior and linear.trends is not None:
            kept = shrinkage.factors(function, self.hessian_chol, self.curvature, linear.trends)
            own_bias = shrinkage.own_bias(function, self.ridge, influence)
            root = np.column_stack([root, own_bias]) / kept[:, None]
        independent: Array | float = 0.0
        unseen = np.zeros(len(root))
        if self.prior and linear.unseen is not None:
            root, independent, unseen = bias.with_unseen(root, self.prior * linear.unseen)
        most = np.inf if function.plain else subset_dof(linear, function.sample)
        dof = DegreesOfFreedom(most)
        if self.dof is not None:
            dof = replace(
                self.dof, value=most, sources=influence, pull=self.pull, unseen=unseen, drawn=drawn
            )
        inference = Inference(
            linear.value, root, linear.names or [], dof, independent, linear.scale
        )
        return replace(inference, resolution=PRIOR_RESOLUTION) if self.prior else inference

    def input_sampling(self, influence: Array, linear: Linearisation) -> Array:
        """What the sampling of the inputs adds to the covariance of a population average."""
        variance = input_variance(linear, self.function.sample)
        if self.scores is None:
            return variance
        cross = influence @ self.scores.with_inputs(self.function, linear)
        return np.asarray(variance - cross - cross.T)
