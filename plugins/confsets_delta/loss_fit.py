"""What the fits of a loss share, whether of one kernel or of several terms."""

from dataclasses import replace

import numpy as np
lazy from scipy.optimize import minimize_scalar

from confsets.core.functional import Functional
from confsets.toolkit import Array, one_thread
from confsets_delta import solver
from confsets_delta.covariance.estimator import leverages_of
from confsets_delta.covariance.sandwich import Sandwich
from confsets_delta.family import KernelFit
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.inference import Inference
from confsets_delta.noise.counts import success_shares

# A mean at the edge of its range is moved this far in, where its link is finite.
EDGE = 1e-15


class LossFit(KernelFit):
    """`small` says that the matrices are too small for threads to pay."""

    function: LossExpansion
    sandwich: Sandwich
    small: bool

    def infer(self, functional: Functional) -> Inference:
        function, source = self.function, f"The functional {type(functional).__name__}"
        with one_thread(self.small):
            linear = functional.linearise(function).checked(len(function.coef), source)
            inference = self.sandwich.infer(linear)
            checks = linear.checks(function.box, function.has_prior)
        return replace(inference, checks=checks)

    def index(self) -> Array:
        """f at the rows, with any offset."""
        f = self.function
        return solver.Problem(
            f.loss, f.rows.forget(), f.sample.y, f.weights, f.sample.offset
        ).fitted(f.coef)

    def leverages(self) -> Array:
        """The pull of one occurrence of each row on its own fit."""
        f = self.function
        second = f.loss.scoring(f.sample.y, self.index())[1]
        if not f.loss.exponential_family:  # a row's own curvature says only where its residual fell
            second = np.full(len(second), np.average(second, weights=f.weights))
        return leverages_of(f.rows.forget().leverages(self.sandwich.hessian_chol), second, f.sample)

    def deviance_explained(self) -> float:
        """The share that the fit removes of a constant's loss, in excess of a perfect fit's."""
        f, sample = self.function, self.function.sample
        problem = solver.Problem(f.loss, f.rows.forget(), sample.y, f.weights, sample.offset)
        null, least = self._loss_of_constant(problem), problem.total(self._perfect())
        gain = null - problem.total(problem.fitted(f.coef))
        return gain / (null - least) if null > least else float("nan")

    def _loss_of_constant(self, problem: solver.Problem) -> float:
        loss, y, weights = problem.loss, problem.y, problem.weights
        offset = np.zeros(len(y)) if problem.offset is None else problem.offset
        if loss.exponential_family and problem.offset is None:
            return problem.total(offset + loss.link(np.array([np.average(y, weights=weights)])))
        rough = loss.start(y, weights) - offset
        bracket = rough.mean(), rough.mean() + (rough.std() or 1.0)
        return float(minimize_scalar(lambda level: problem.total(offset + level), bracket).fun)

    def _perfect(self) -> Array:
        loss, sample = self.function.loss, self.function.sample
        if loss.binary and not loss.linked:  # a margin
            return np.asarray((2 * sample.y - 1) / EDGE)
        means = sample.y
        if sample.response.counted and sample.rows is not None:
            shares, row = success_shares(sample)
            means = shares[row]
        return loss.link(means + EDGE * (means.mean() - means)) if loss.linked else means
