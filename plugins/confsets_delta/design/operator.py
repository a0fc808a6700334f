"""Products with the features of many rows, without holding them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from confsets.toolkit import Array, blocks, progress

# The entries of one block of features. A choice of speed or memory.
BLOCK_ENTRIES = 2**20

Steps = Callable[[Array], Array]


def holding(X: Array, held: Mapping[int, float]) -> Array:
    """A copy of X with some columns set to given values."""
    moved = X.copy()
    moved[:, list(held)] = list(held.values())
    return moved


class RowOperator(ABC):
    """Φ, the features at some rows."""

    @abstractmethod
    def at(self, X: Array) -> RowOperator:
        """The same features at other rows."""

    @abstractmethod
    def holding(self, held: Mapping[int, float]) -> RowOperator:
        """The same rows with some input columns set to given values."""

    @abstractmethod
    def values(self, coef: Array) -> Array:
        """Φ @ coef."""

    @abstractmethod
    def project(self, weights: Array) -> Array:
        """weights @ Φ, for (n,) or (k, n) weights."""

    @abstractmethod
    def slopes(
        self, columns: Sequence[int], coef: Array, weights: Array, steps: Steps
    ) -> tuple[Iterable[Array], Array]:
        """For the slope Φ′ along each column: Φ′ @ coef, and weights @ Φ′.

        Features with no gradient take differences over `steps`.
        """

    def across_jumps(self, column: int) -> Iterator[tuple[RowOperator, Array]]:
        """If `slopes` leaves jumps out: the features with those moved each way, and by how far."""
        yield from ()


class FitRows(RowOperator):
    """The features at the rows of a fit, with what its solver and its covariance ask of them.

    Attributes
    ----------
    count : int
    intercept : bool
        Whether the last feature is the constant.
    penalty : (count,) array
        The diagonal of P. Each coefficient's ridge, as a multiple of the fit's.
    prior_scale : float or (count,) array
        The diagonal of C. Each coefficient's prior variance, as a multiple of the noise over its
        ridge.
    features : callable
        The features at any (q, d) inputs.
    """

    count: int
    intercept: bool
    penalty: Array
    prior_scale: Array | float = 1.0
    features: Callable[[Array], Array]

    @abstractmethod
    def without_cache(self) -> Self:
        """A copy that keeps no features."""

    @abstractmethod
    def gram(self, weights: Array) -> Array:
        """Φᵀ diag(weights) Φ, for weights of 0 or more."""

    @abstractmethod
    def quadratic_forms(self, chol: Array) -> Array:
        """φᵀH⁻¹φ for each row, given the lower Cholesky factor of H."""


@dataclass(frozen=True, eq=False)
class AnyRows(RowOperator):
    """For any fit: `count` features and their slopes, given as functions of the rows."""

    features: Callable[[Array], Array]
    feature_slopes: Callable[[Array], Array]
    count: int
    X: Array

    def _parts(self, width: int = 1) -> Iterator[slice]:
        return progress(blocks(len(self.X), width * self.count, BLOCK_ENTRIES), "averaging")

    def at(self, X: Array) -> Self:
        return replace(self, X=X)

    def holding(self, held: Mapping[int, float]) -> Self:
        return self.at(holding(self.X, held))

    def values(self, coef: Array) -> Array:
        return np.concatenate([self.features(self.X[part]) @ coef for part in self._parts()])

    def project(self, weights: Array) -> Array:
        return np.asarray(sum(weights[..., p] @ self.features(self.X[p]) for p in self._parts()))

    def slopes(
        self, columns: Sequence[int], coef: Array, weights: Array, steps: Steps
    ) -> tuple[Iterable[Array], Array]:
        at_rows, total = np.empty((len(columns), len(self.X))), np.zeros((len(columns), self.count))
        for part in self._parts(self.X.shape[1]):
            slopes = self.feature_slopes(self.X[part])[:, columns]
            at_rows[:, part] = (slopes @ coef).T
            total += np.tensordot(weights[part], slopes, 1)
        return at_rows, total
