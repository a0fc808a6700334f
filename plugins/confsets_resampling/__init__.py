"""Finite-sample regions for binary responses and counts, by label resampling (Tamás 2020)."""

from confsets.core.hookspecs import hookimpl
from confsets.core.ranker import Ranker
from confsets_resampling.families.base import ParametricFamily
from confsets_resampling.families.custom import Basis, Custom
from confsets_resampling.families.glm import Cloglog, Logit, Probit
from confsets_resampling.families.mixtures import GaussianMixture, LaplaceMixture
from confsets_resampling.rankers.averaging import LocalAverage, NearestNeighbours
from confsets_resampling.rankers.calibration import Calibration
from confsets_resampling.rankers.embedding import Discrepancy, Embedding, LackOfFit
from confsets_resampling.rankers.erm import LeastSquares
from confsets_resampling.rankers.score import Score


@hookimpl
def confsets_families() -> dict[str, type[ParametricFamily]]:
    return {
        "logit": Logit,
        "probit": Probit,
        "cloglog": Cloglog,
        "basis": Basis,
        "laplace-mixture": LaplaceMixture,
        "gaussian-mixture": GaussianMixture,
        "custom": Custom,
    }


@hookimpl
def confsets_rankers() -> dict[str, type[Ranker]]:
    return {
        "erm": LeastSquares,
        "local-average": LocalAverage,
        "knn": NearestNeighbours,
        "embedding": Embedding,
        "discrepancy": Discrepancy,
        "lack-of-fit": LackOfFit,
        "score": Score,
        "calibration": Calibration,
    }
