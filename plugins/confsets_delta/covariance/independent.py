"""Estimators for independent rows."""

from dataclasses import dataclass, replace

import numpy as np

from confsets.toolkit import Array
from confsets_delta.covariance import residuals
from confsets_delta.covariance.estimator import CovarianceEstimator, Meat, Optimum, Scores
from confsets_delta.covariance.satterthwaite import Satterthwaite
from confsets_delta.fitted.expansion import Expansion, LossExpansion
from confsets_delta.linearisation import Linearisation
from confsets_delta.noise.skew import skewness, skewness_of_logarithm
from confsets_delta.population import averaged_rows, row_shares
from confsets_families.links import Log

# With a log link, the skewness is scaled by this times the root mean κ, up to 1. So it counts in
# full once about half of the variance comes from the rows' own residuals. Calibrated on
# kernel_problems.py.
SKEW_RAMP = 2.0


@dataclass(frozen=True, eq=False)
class RowScores(Scores):
    """One score a row."""

    values: Array

    def cross_covariance(self, function: LossExpansion, linear: Linearisation) -> Array:
        assert linear.row_terms is not None
        chosen = averaged_rows(linear)
        rows = function.evaluator().rows
        if linear.rows is not None:
            rows = rows.at(function.sample.X[chosen])
        shares = row_shares(linear, function.sample)
        return rows.project(linear.row_terms.T * (shares * self.values[chosen])).T


def _centred(optimum: Optimum, scores: Array, variances: Array) -> Meat:
    """Σ vᵢφᵢφᵢᵀ - (Σ sᵢφᵢ)(Σ sᵢφᵢ)ᵀ / n, for the `scores` s and the `variances` v."""
    weights = optimum.function.weights
    total = optimum.rows.project(weights * scores)
    importance = optimum.function.sample.importance
    if importance is not None:
        scores = scores * importance
        variances = variances * importance
    uncentred = optimum.rows.gram(weights * variances)
    matrix = uncentred - np.outer(total, total) / weights.sum()
    return Meat(matrix, uncentred.diagonal(), RowScores(scores))


class HC0(CovarianceEstimator):
    r"""Hable's plug-in estimator: the empirical covariance of the scores.

    .. math::

        M = \sum_i L_i'^2 \varphi_i \varphi_i^\top - \frac{1}{n} \Bigl(\sum_i L'_i \varphi_i\Bigr)
        \Bigl(\sum_i L'_i \varphi_i\Bigr)^\top
    """

    def meat(self, optimum: Optimum) -> Meat:
        scores = optimum.solution.score
        return _centred(optimum, scores, scores**2)


class HC3(CovarianceEstimator):
    r"""`HC0` with each score as a fit without its row would leave it.

    .. math::

        M = \sum_i v_i \varphi_i \varphi_i^\top - \frac{1}{n} \Bigl(\sum_i s_i \varphi_i\Bigr)
        \Bigl(\sum_i s_i \varphi_i\Bigr)^\top, \qquad s_i = \frac{L'_i}{1 - h_i}, \qquad v_i = s_i^2

    `residuals.hc3_scores` steadies sᵢ and vᵢ for a row of high leverage.
    """

    def meat(self, optimum: Optimum) -> Meat:
        function, solution = optimum.function, optimum.solution
        assert isinstance(function, Expansion)
        scores, variances, own = residuals.hc3_scores(
            function, solution, optimum.ridge, optimum.leverages
        )
        meat = _centred(optimum, scores, variances)
        kappa = None if own is None else own**2
        return replace(meat, dof=Satterthwaite.of(function, solution, kappa))


class HC2(CovarianceEstimator):
    r"""`HC0` with each squared score made unbiased under even noise and the fitted prior.

    .. math::

        M = \sum_i v_i \varphi_i \varphi_i^\top - \frac{1}{n} \Bigl(\sum_i s_i \varphi_i\Bigr)
        \Bigl(\sum_i s_i \varphi_i\Bigr)^\top, \qquad s_i = \frac{L'_i}{\sqrt{1 - h_i}}, \qquad
        v_i = s_i^2

    HC3 would double the variance in a panel of two periods. `residuals.hc2_scores` steadies sᵢ and
    vᵢ for a row of high leverage, where events are few, and in a very small sample.
    """

    def meat(self, optimum: Optimum) -> Meat:
        function, solution = optimum.function, optimum.solution
        scores, variances, kappa = residuals.hc2_scores(function, solution, optimum.leverages)
        meat = _centred(optimum, scores, variances)
        dof = Satterthwaite.of(function, solution, kappa)
        dof = replace(dof, noise_skewness=noise_skewness(optimum, scores, kappa))
        return replace(meat, dof=dof)


def noise_skewness(optimum: Optimum, scores: Array, kappa: Array) -> float:
    """g, the skewness of one row's noise, given HC2's scores and their κ.

    With no link it is `skewness` of -sᵢ. With a log link it is `skewness_of_logarithm` times
    min(2√mean(κ), 1). With any other link it is 0.
    """
    loss, weights, solution = optimum.function.loss, optimum.function.weights, optimum.solution
    if isinstance(loss.link_function, Log):
        curvature = solution.curvature + np.finfo(float).eps * solution.curvature.mean()
        raw = skewness_of_logarithm(-solution.score / curvature, curvature, weights)
        # Where the variance is the model's, it does not move with the estimate.
        return float(raw * min(SKEW_RAMP * np.sqrt(np.average(kappa, weights=weights)), 1))
    return 0.0 if loss.linked else skewness(-scores, weights)


class ModelBased(CovarianceEstimator):
    r"""The Fisher information, for a response whose variance follows from its mean.

    .. math::

        M = \sum_i L''_i \varphi_i \varphi_i^\top

    Residuals would show no variance where every label is the same.
    """

    def meat(self, optimum: Optimum) -> Meat:
        information = optimum.solution.gram
        return Meat(information, information.diagonal())
