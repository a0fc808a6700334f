"""What an estimator of the scores' covariance is given, and what it gives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from confsets.core.sample import Sample
from confsets.toolkit import Array
from confsets_delta.covariance.freedom import Satterthwaite
from confsets_delta.design.operator import FitRows
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.linearisation import Linearisation
from confsets_delta.solver import Solution


@dataclass(frozen=True, eq=False)
class Optimum:
    """A solved fit. `rows` keeps its features, which the function's own rows do not."""

    function: LossExpansion
    rows: FitRows
    solution: Solution
    ridge: float
    leverages: Array

    @property
    def edf(self) -> float:
        return float(self.function.sample.frequencies @ self.leverages)


def leverages_of(reach: Array, second: Array, sample: Sample) -> Array:
    """The pull of one occurrence of each row on its own fit, given its φᵀH⁻¹φ."""
    found = reach * (second if sample.importance is None else second * sample.importance)
    return np.asarray(found.clip(0, 1, out=found))


class Scores(ABC):
    """What an estimator keeps of the scores, for population averages."""

    @abstractmethod
    def with_inputs(self, function: LossExpansion, linear: Linearisation) -> Array:
        """The (r, k) covariance of the summed scores with the average's own terms."""


@dataclass(frozen=True, eq=False)
class Meat:
    """The covariance of the summed scores Σ L′ᵢφᵢ.

    Attributes
    ----------
    matrix : (r, r) array
    sizes : (r,) array
        Its diagonal before any centring, to which its rounding is relative.
    scores : Scores or None
        None if the model says that they are uncorrelated with the inputs.
    dof : Satterthwaite or None
        None if the matrix is taken as known.
    pulled : (r,) bool array or None
        The coefficients whose penalty's pull the matrix holds already.
    """

    matrix: Array
    sizes: Array
    scores: Scores | None = None
    dof: Satterthwaite | None = None
    pulled: Array | None = None


class CovarianceEstimator(ABC):
    @abstractmethod
    def meat(self, optimum: Optimum) -> Meat: ...
