"""Estimators for independent rows."""

from dataclasses import dataclass, replace

import numpy as np

from confsets.toolkit import Array
from confsets_delta.covariance import residuals
from confsets_delta.covariance.estimator import CovarianceEstimator, Meat, Optimum, Scores
from confsets_delta.covariance.freedom import Satterthwaite
from confsets_delta.fitted.expansion import Expansion, LossExpansion
from confsets_delta.linearisation import Linearisation
from confsets_delta.noise.skew import skewness, skewness_of_logarithm
from confsets_delta.population import averaged_rows, row_shares
from confsets_families.links import Log

# The skew counts in full once one over this of the rows' variance comes from their own residuals.
OWN_VARIANCE = 2.0


@dataclass(frozen=True, eq=False)
class RowScores(Scores):
    """One score a row."""

    values: Array

    def with_inputs(self, function: LossExpansion, linear: Linearisation) -> Array:
        assert linear.row_terms is not None
        chosen, rows = averaged_rows(linear), function.evaluator().rows
        if linear.rows is not None:
            rows = rows.at(function.sample.X[chosen])
        shares = row_shares(linear, function.sample)
        return rows.project(linear.row_terms.T * (shares * self.values[chosen])).T


def _centred(optimum: Optimum, scores: Array, variances: Array) -> Meat:
    weights = optimum.function.weights
    total = optimum.rows.project(weights * scores)
    if (importance := optimum.function.sample.importance) is not None:
        scores, variances = scores * importance, variances * importance
    whole = optimum.rows.gram(weights * variances)
    return Meat(whole - np.outer(total, total) / weights.sum(), whole.diagonal(), RowScores(scores))


class HC0(CovarianceEstimator):
    """The paper's estimator, the empirical covariance of the scores:

    Σ L′ᵢ²φᵢφᵢᵀ - (Σ L′ᵢφᵢ)(Σ L′ᵢφᵢ)ᵀ / n
    """

    def meat(self, optimum: Optimum) -> Meat:
        scores = optimum.solution.first
        return _centred(optimum, scores, scores**2)


class HC3(CovarianceEstimator):
    """HC0 with each score as a fit without its row would leave it:

    Σ vᵢφᵢφᵢᵀ - (Σ sᵢφᵢ)(Σ sᵢφᵢ)ᵀ / n,   sᵢ = L′ᵢ / (1 - hᵢ),   vᵢ = sᵢ²

    `residuals.corrected` steadies sᵢ and vᵢ for an isolated row.
    """

    def meat(self, optimum: Optimum) -> Meat:
        function, solution = optimum.function, optimum.solution
        assert isinstance(function, Expansion)
        scores, variances, own = residuals.corrected(
            function, solution, optimum.ridge, optimum.leverages
        )
        meat = _centred(optimum, scores, variances)
        unrest = None if own is None else own**2
        return replace(meat, dof=Satterthwaite.of(function, solution, unrest))


class HC2(CovarianceEstimator):
    """HC0 with each squared score made unbiased under even noise and the fitted prior:

    Σ vᵢφᵢφᵢᵀ - (Σ sᵢφᵢ)(Σ sᵢφᵢ)ᵀ / n,   sᵢ = L′ᵢ / √(1 - hᵢ),   vᵢ = sᵢ²

    HC3 would double the variance in a panel of two periods. `residuals.unbiased` steadies vᵢ for a
    row that nearly sets its own fit, and takes HC3's in a very small sample.
    """

    def meat(self, optimum: Optimum) -> Meat:
        function, solution = optimum.function, optimum.solution
        scores, variances, unrest = residuals.unbiased(function, solution, optimum.leverages)
        meat = _centred(optimum, scores, variances)
        skew, weights = 0.0, function.weights
        if isinstance(function.loss.link_function, Log):
            second = solution.second + np.finfo(float).eps * solution.second.mean()
            skew = skewness_of_logarithm(-solution.first / second, second, weights)
            # Where the variance is the model's, it does not move with the estimate.
            skew *= min(OWN_VARIANCE * np.sqrt(np.average(unrest, weights=weights)), 1)
        elif not function.loss.linked:
            skew = skewness(-scores, weights)
        return replace(meat, dof=replace(Satterthwaite.of(function, solution, unrest), skew=skew))


class ModelBased(CovarianceEstimator):
    """The Fisher information, for a response whose variance follows from its mean:

    Σ L″ᵢφᵢφᵢᵀ

    Residuals would show no variance where every label is the same.
    """

    def meat(self, optimum: Optimum) -> Meat:
        information = optimum.solution.gram
        return Meat(information, information.diagonal())
