"""What an estimator of the scores' covariance, the meat of the sandwich, takes and gives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from confsets.core.sample import Sample
from confsets.toolkit import Array
from confsets_delta.covariance.satterthwaite import Satterthwaite
from confsets_delta.design.operator import FitRows
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.linearisation import Linearisation
from confsets_delta.solver import Solution


@dataclass(frozen=True, eq=False)
class Optimum:
    """A solved fit, with ρ = `ridge`. Unlike `function.rows`, `rows` caches its features."""

    function: LossExpansion
    rows: FitRows
    solution: Solution
    ridge: float
    leverages: Array

    @property
    def edf(self) -> float:
        """The effective degrees of freedom, Σ hᵢ."""
        return float(self.function.sample.frequencies @ self.leverages)


def hat_values(quadratic_forms: Array, curvature: Array, sample: Sample) -> Array:
    r"""The leverage of one occurrence of each row, given its φᵢᵀH⁻¹φᵢ.

    .. math::

        h_i = L''_i\, \varphi_i^\top H^{-1} \varphi_i

    A sampling weight multiplies it.
    """
    if sample.importance is not None:
        curvature = curvature * sample.importance
    leverages = quadratic_forms * curvature
    return np.asarray(leverages.clip(0, 1, out=leverages))


class Scores(ABC):
    """What an estimator keeps of the scores, for population averages."""

    @abstractmethod
    def cross_covariance(self, function: LossExpansion, linear: Linearisation) -> Array:
        """The (r, k) covariance of the summed scores with the average's own terms."""


@dataclass(frozen=True, eq=False)
class Meat:
    """M, the covariance of the summed scores Σ L′ᵢφᵢ.

    Attributes
    ----------
    matrix : (r, r) array
    sizes : (r,) array
        Its diagonal before any centring, to which its rounding is relative.
    scores : Scores or None
        None if the model says that they are uncorrelated with the inputs.
    dof : Satterthwaite or None
        None if the matrix is taken as known.
    includes_prior : (r,) bool array or None
        The coefficients whose prior variance the matrix holds already.
    """

    matrix: Array
    sizes: Array
    scores: Scores | None = None
    dof: Satterthwaite | None = None
    includes_prior: Array | None = None


class CovarianceEstimator(ABC):
    """A way to estimate the covariance of the summed scores."""

    @abstractmethod
    def meat(self, optimum: Optimum) -> Meat:
        """M, the middle of the sandwich."""
