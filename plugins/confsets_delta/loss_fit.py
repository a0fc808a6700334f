"""What the fits of a loss share, whether of one kernel or of several terms."""

from dataclasses import replace

import numpy as np
lazy from scipy.optimize import minimize_scalar

from confsets.core.functional import Functional
from confsets.toolkit import Array, one_thread
from confsets_delta import solver
from confsets_delta.covariance.estimator import hat_values
from confsets_delta.covariance.sandwich import Sandwich
from confsets_delta.family import KernelFit
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.inference import Inference
from confsets_delta.noise.counts import success_shares

# A mean at the edge of its range is moved this far in, where its link is finite. A numerical
# tolerance.
EDGE = 1e-15


class LossFit(KernelFit):
    """A fit by penalised M-estimation. `small` says that BLAS threads would not pay."""

    function: LossExpansion
    sandwich: Sandwich
    small: bool

    def infer(self, functional: Functional) -> Inference:
        """Linearise the functional at the fit, and give it the covariance of `Sandwich.infer`."""
        function = self.function
        source = f"The functional {type(functional).__name__}"
        with one_thread(self.small):
            linear = functional.linearise(function).checked(len(function.coef), source)
            inference = self.sandwich.infer(linear)
            checks = linear.checks(function.box, function.has_prior)
        return replace(inference, checks=checks)

    def _problem(self) -> solver.Problem:
        f = self.function
        return solver.Problem(
            f.loss, f.rows.without_cache(), f.sample.y, f.weights, f.sample.offset
        )

    def index(self) -> Array:
        """The linear predictor: f at the rows, with any offset."""
        return self._problem().fitted(self.function.coef)

    def leverages(self) -> Array:
        """hᵢ = L″ᵢφᵢᵀH⁻¹φᵢ, with the mean of L″ for L″ᵢ if the loss is no likelihood."""
        f = self.function
        curvature = f.loss.scoring(f.sample.y, self.index())[1]
        if not f.loss.exponential_family:  # a row's own curvature says only where its residual fell
            curvature = np.full(len(curvature), np.average(curvature, weights=f.weights))
        forms = f.rows.without_cache().quadratic_forms(self.sandwich.hessian_chol)
        return hat_values(forms, curvature, f.sample)

    def deviance_explained(self) -> float:
        r"""The share of the deviance that the fit removes, from the summed losses of three fits.

        .. math::

            \frac{L_\text{constant} - L_\text{fit}}{L_\text{constant} - L_\text{saturated}}
        """
        problem = self._problem()
        null = self._loss_of_constant(problem)
        saturated = problem.total(self._saturated_fit())
        gain = null - problem.total(problem.fitted(self.function.coef))
        return gain / (null - saturated) if null > saturated else float("nan")

    def _loss_of_constant(self, problem: solver.Problem) -> float:
        loss, y, weights = problem.loss, problem.y, problem.weights
        offset = np.zeros(len(y)) if problem.offset is None else problem.offset
        if loss.exponential_family and problem.offset is None:
            return problem.total(offset + loss.link(np.array([np.average(y, weights=weights)])))
        start = loss.start(y, weights) - offset
        bracket = start.mean(), start.mean() + (start.std() or 1.0)
        return float(minimize_scalar(lambda level: problem.total(offset + level), bracket).fun)

    def _saturated_fit(self) -> Array:
        loss, sample = self.function.loss, self.function.sample
        if loss.binary and not loss.linked:  # a margin
            return np.asarray((2 * sample.y - 1) / EDGE)
        means = sample.y
        if sample.response.counted and sample.rows is not None:
            shares, row = success_shares(sample)
            means = shares[row]
        return loss.link(means + EDGE * (means.mean() - means)) if loss.linked else means
