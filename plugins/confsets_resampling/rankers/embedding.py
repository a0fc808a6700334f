"""Algorithms III and IV of Tamás (2020): distances in a reproducing kernel Hilbert space."""

import copy
from typing import Self

import numpy as np

from confsets.core import registry
from confsets.core.kernel import Kernel
from confsets.toolkit import Array, number
from confsets_resampling.families.base import ParametricFamily
from confsets_resampling.rankers.base import QuadraticRanker
from confsets_resampling.rankers.geometry import (
    column_scales,
    kernel_factor,
    nonconstant,
    orthonormal,
    user_columns,
)

# The fraction of the features' projection on the family's own columns that `LackOfFit` removes. It
# affects power, not the level, and is a judgement that no study checks.
PROJECTION_REMOVED = 0.8


class Discrepancy(QuadraticRanker):
    r"""Algorithm IV: the squared RKHS norm of the residuals, (5.82) of Tamás (2020).

    .. math:: Z(y) = \frac{4}{n^2}\, (y - p_\theta)^\top K\, (y - p_\theta)

    The 4 puts the labels on the thesis's ±1 scale. The `features` are 2/n times a low-rank factor
    of the kernel matrix K.

    Parameters
    ----------
    kernel : str or Kernel
        Without a bandwidth, it gets the root of the number of inputs, in standard deviations.
    tolerance, max_rank
        Where the factor of K stops. A cruder factor is just another ranker, and as exact.
    """

    _features: Array
    _bandwidth_factor = 1.0

    def __init__(
        self, kernel: str | Kernel = "gaussian", tolerance: float = 1e-10, max_rank: int = 256
    ) -> None:
        self.kernel = kernel if isinstance(kernel, Kernel) else registry.kernel(kernel)
        self.tolerance = number("tolerance", tolerance, 0, 1)
        self.max_rank = int(number("max_rank", max_rank, whole=True))

    def prepare(self, X: Array, rng: np.random.Generator) -> Self:
        n_bandwidths = np.size(self.kernel.narrowest)
        if n_bandwidths > 1:
            X = X[:, user_columns(X, n_bandwidths)]
        inputs = nonconstant(X)
        bandwidth = self._bandwidth_factor * np.sqrt(max(inputs.sum(), 1))
        origin = np.where(inputs, X.mean(axis=0), 0.0)
        kernel = self.kernel.scaled(origin, bandwidth * column_scales(X))
        distinct, inverse = np.unique(X, axis=0, return_inverse=True)
        factor = kernel_factor(kernel, distinct, self.tolerance, self.max_rank)
        prepared = copy.copy(self)
        prepared._features = factor.features(distinct)[inverse.ravel()] * (2 / len(X))
        return prepared

    def features(self, X: Array) -> Array:
        return self._features


class Embedding(Discrepancy):
    r"""Algorithm III: the distance of each label set's mean embedding from the others'.

    With a product kernel on the pairs (x, y), (5.77) of Tamás (2020) gives the same ranks as

    .. math:: Z(y) = \frac{4}{n^2}\, (y - \bar y)^\top K\, (y - \bar y),

    where :math:`\bar y` is the mean of the m label sets. The parameters are those of `Discrepancy`.
    """

    centre_on_mean = True
    fewest_sets = 3  # two embeddings are equally far from each other


class LackOfFit(Discrepancy):
    r"""Algorithm IV, adapted to test the family rather than θ.

    .. math:: Z(y) = \frac{4}{n^2}\, r^\top K r, \qquad r = (1 - 0.8\, H)(y - p_\theta)

    H projects on the family's `linear_columns`, and is 0 if it has none. That discounts what some θ
    could fit anyway, which would otherwise set the threshold. The default kernel is rougher than
    that of `Discrepancy`, and half as wide.
    """

    _bandwidth_factor = 0.5
    _family_columns: Array | None = None

    def __init__(
        self, kernel: str | Kernel = "laplacian", tolerance: float = 1e-10, max_rank: int = 128
    ) -> None:
        super().__init__(kernel, tolerance, max_rank)

    def bind(self, family: ParametricFamily, X: Array) -> Self:
        bound = copy.copy(self)
        bound._family_columns = family.linear_columns(X)
        return bound

    def prepare(self, X: Array, rng: np.random.Generator) -> Self:
        prepared = super().prepare(X, rng)
        if self._family_columns is not None:
            columns, _ = orthonormal(self._family_columns)
            projection = np.einsum("nk,kr->nr", columns, columns.T @ prepared._features)
            prepared._features = prepared._features - PROJECTION_REMOVED * projection
        return prepared
