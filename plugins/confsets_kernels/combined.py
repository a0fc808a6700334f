"""Sums and products of kernels."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array


class Pair(Kernel):
    """Two kernels, each of which divides the inputs by its own bandwidth."""

    def __init__(self, left: Kernel, right: Kernel) -> None:
        self.left, self.right = left, right
        self.smoothness = min(left.smoothness, right.smoothness)
        self.universal = left.universal or right.universal

    @property
    def differentiable(self) -> bool:
        return self.left.differentiable and self.right.differentiable

    @property
    def free(self) -> bool:
        return self.left.free or self.right.free

    @property
    def fixed(self) -> bool:
        return self.left.fixed or self.right.fixed

    @property
    def narrowest(self) -> Any:
        return np.minimum(self.left.narrowest, self.right.narrowest)

    def scaled(self, origin: Array, bandwidth: Array) -> Self:
        return type(self)(self.left.scaled(origin, bandwidth), self.right.scaled(origin, bandwidth))

    def aligned(self, columns: Sequence[str]) -> Self:
        return type(self)(self.left.aligned(columns), self.right.aligned(columns))

    def divided(self, X: Any) -> Array:
        return np.asarray(X, dtype=float).reshape(len(X), -1)

    def slopes(self, A: Array, B: Array) -> Array:
        return self.gradient(A, B)


class Sum(Pair):
    """k₁ + k₂, which `+` gives.

    Examples
    --------
    >>> isinstance(cs.kernel("gaussian") + cs.kernel("linear"), cs.Sum)
    True
    """

    def matrix(self, U: Array, V: Array) -> Array:
        return np.asarray(self.left(U, V) + self.right(U, V))

    def gradient(self, U: Array, V: Array) -> Array:
        return np.asarray(self.left.slopes(U, V) + self.right.slopes(U, V))


class Product(Pair):
    """k₁ · k₂, which `*` gives.

    Examples
    --------
    >>> isinstance(cs.kernel("gaussian") * cs.kernel("linear"), cs.Product)
    True
    """

    def matrix(self, U: Array, V: Array) -> Array:
        return np.asarray(self.left(U, V) * self.right(U, V))

    def gradient(self, U: Array, V: Array) -> Array:
        return np.asarray(
            self.left.slopes(U, V) * self.right(U, V)[:, :, None]
            + self.right.slopes(U, V) * self.left(U, V)[:, :, None]
        )
