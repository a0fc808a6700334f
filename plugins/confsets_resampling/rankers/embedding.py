"""Algorithms III and IV of the thesis: distances in a reproducing kernel Hilbert space."""

import copy
from typing import Self

import numpy as np

from confsets.core import registry
from confsets.core.kernel import Kernel
from confsets.toolkit import Array, number
from confsets_resampling.families.base import ParametricFamily
from confsets_resampling.rankers.base import QuadraticRanker
from confsets_resampling.rankers.geometry import described, factor_on, orthonormal, spread, varying


class Discrepancy(QuadraticRanker):
    """Algorithm IV: the RKHS norm of the residuals, (y - f)ᵀK(y - f) / n² (5.82).

    Parameters
    ----------
    kernel : str or Kernel
        Without a bandwidth, it is the root of the number of inputs, in standard deviations.
    tolerance, max_rank
        Where the factor of K stops. A cruder factor is just another ranker, and as exact.
    """

    _features: Array
    width = 1.0

    def __init__(
        self, kernel: str | Kernel = "gaussian", tolerance: float = 1e-10, max_rank: int = 256
    ) -> None:
        self.kernel = kernel if isinstance(kernel, Kernel) else registry.kernel(kernel)
        self.tolerance = number("tolerance", tolerance, 0, 1)
        self.max_rank = int(number("max_rank", max_rank, whole=True))

    def prepare(self, X: Array, rng: np.random.Generator) -> Self:
        if (count := np.size(self.kernel.narrowest)) > 1:
            X = X[:, described(X, count)]
        inputs = varying(X)
        width = self.width * np.sqrt(max(inputs.sum(), 1))
        kernel = self.kernel.scaled(X.mean(axis=0) * inputs, width * spread(X))
        distinct, place = np.unique(X, axis=0, return_inverse=True)
        factor = factor_on(kernel, distinct, self.tolerance, self.max_rank)
        prepared = copy.copy(self)
        prepared._features = factor.features(distinct)[place.ravel()] * (2 / len(X))
        return prepared

    def features(self, X: Array) -> Array:
        return self._features


class Embedding(Discrepancy):
    """Algorithm III: the distance of each label set's mean embedding from the others' (5.77).

    With the kernel k(x, x') l(y, y') on the pairs, that ranks as (y - ȳ)ᵀK(y - ȳ) does, where ȳ is
    the mean label set. The parameters are those of `Discrepancy`.
    """

    centre_on_mean = True
    fewest_sets = 3  # two embeddings are equally far from each other


class LackOfFit(Discrepancy):
    """Algorithm IV, sharpened to test the family rather than θ.

    Its kernel is narrower and rougher, and it discounts what some θ could fit anyway, which
    would otherwise set the threshold.
    """

    width = 0.5
    _own: Array | None = None

    def __init__(
        self, kernel: str | Kernel = "laplacian", tolerance: float = 1e-10, max_rank: int = 128
    ) -> None:
        super().__init__(kernel, tolerance, max_rank)

    def bind(self, family: ParametricFamily, X: Array) -> Self:
        bound = copy.copy(self)
        bound._own = family.linear_columns(X)
        return bound

    def prepare(self, X: Array, rng: np.random.Generator) -> Self:
        prepared = super().prepare(X, rng)
        if self._own is not None:
            own, features = orthonormal(self._own)[0], prepared._features
            prepared._features = features - 0.8 * np.einsum("nk,kr->nr", own, own.T @ features)
        return prepared
