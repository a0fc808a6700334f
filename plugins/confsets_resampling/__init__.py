"""The built-in rankers and parametric families."""

import confsets as cs
from confsets_resampling.averaging import LocalAverage, NearestNeighbours
from confsets_resampling.calibration import Calibration
from confsets_resampling.custom import Basis, Custom
from confsets_resampling.embedding import Discrepancy, Embedding, LackOfFit
from confsets_resampling.erm import LeastSquares
from confsets_resampling.links import Cloglog, Logit, Probit
from confsets_resampling.mixtures import GaussianMixture, LaplaceMixture
from confsets_resampling.score import Score


@cs.hookimpl
def confsets_families() -> dict[str, type[cs.ParametricFamily]]:
    return {
        "logit": Logit,
        "probit": Probit,
        "cloglog": Cloglog,
        "basis": Basis,
        "laplace-mixture": LaplaceMixture,
        "gaussian-mixture": GaussianMixture,
        "custom": Custom,
    }


@cs.hookimpl
def confsets_rankers() -> dict[str, type[cs.Ranker]]:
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
