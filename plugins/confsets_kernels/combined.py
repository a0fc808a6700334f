"""Sums and products of kernels."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array


class Composite(Kernel):
    """Two kernels, each of which divides the inputs by its own bandwidth.

    So `divided` leaves the inputs as they are, and `matrix` and `gradient` take them in their own
    units.
    """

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
        """The inputs as an (n, d) array. Each part divides them by its own bandwidth."""
        return np.asarray(X, dtype=float).reshape(len(X), -1)

    def slopes(self, A: Array, B: Array) -> Array:
        return self.gradient(A, B)


class Sum(Composite):
    r"""The sum of two kernels, which `left + right` gives.

    .. math:: k(x, x') = k_1(x, x') + k_2(x, x')

    Parameters
    ----------
    left, right : Kernel
        The kernels k₁ and k₂. Each keeps its own bandwidth.

    Examples
    --------
    >>> import confsets as cs
    >>> kernel = cs.kernel("gaussian", bandwidth=1) + cs.kernel("linear", bandwidth=1)
    >>> kernel([[1.0]], [[2.0]]).round(3)  # exp(-1/2) + 2
    array([[2.607]])
    """

    def matrix(self, U: Array, V: Array) -> Array:
        """The (n, q) values of k₁ + k₂, for inputs in their own units."""
        return np.asarray(self.left(U, V) + self.right(U, V))

    def gradient(self, U: Array, V: Array) -> Array:
        """∇k₁ + ∇k₂ in the first argument, shape (n, q, d), in the inputs' own units."""
        return np.asarray(self.left.slopes(U, V) + self.right.slopes(U, V))


class Product(Composite):
    r"""The product of two kernels, which `left * right` gives.

    .. math:: k(x, x') = k_1(x, x') \, k_2(x, x')

    Parameters
    ----------
    left, right : Kernel
        The kernels k₁ and k₂. Each keeps its own bandwidth.

    Examples
    --------
    >>> import confsets as cs
    >>> kernel = cs.kernel("gaussian", bandwidth=1) * cs.kernel("linear", bandwidth=1)
    >>> kernel([[1.0]], [[2.0]]).round(3)  # exp(-1/2) * 2
    array([[1.213]])
    """

    def matrix(self, U: Array, V: Array) -> Array:
        """The (n, q) values of k₁k₂, for inputs in their own units."""
        return np.asarray(self.left(U, V) * self.right(U, V))

    def gradient(self, U: Array, V: Array) -> Array:
        """k₂∇k₁ + k₁∇k₂ in the first argument, shape (n, q, d), in the inputs' own units."""
        return np.asarray(
            self.left.slopes(U, V) * self.right(U, V)[:, :, None]
            + self.right.slopes(U, V) * self.left(U, V)[:, :, None]
        )
