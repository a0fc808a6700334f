"""Kernels that depend on the inner product u·v of the scaled inputs."""

from abc import abstractmethod
from typing import Any

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array, number


class DotProduct(Kernel):
    @abstractmethod
    def profile(self, product: Array) -> Array:
        """k as a function of u·v."""

    @abstractmethod
    def growth(self, product: Array) -> Array:
        """The derivative of `profile`."""

    def matrix(self, U: Array, V: Array) -> Array:
        return self.profile(U @ V.T)

    def gradient(self, U: Array, V: Array) -> Array:
        return np.asarray(self.growth(U @ V.T)[:, :, None] * V)


class Linear(DotProduct):
    """u·v."""

    universal = False

    def profile(self, product: Array) -> Array:
        return product

    def growth(self, product: Array) -> Array:
        return np.ones_like(product)


class Polynomial(DotProduct):
    """(u·v + offset) ** degree."""

    universal = False

    def __init__(self, degree: int = 2, offset: float = 1.0, bandwidth: Any = None) -> None:
        super().__init__(bandwidth)
        self.degree = int(number("degree", degree, whole=True))
        self.offset = 0.0 if offset == 0 else number("offset", offset)

    def profile(self, product: Array) -> Array:
        return np.asarray((product + self.offset) ** self.degree)

    def growth(self, product: Array) -> Array:
        return np.asarray(self.degree * (product + self.offset) ** (self.degree - 1))


class Exponential(DotProduct):
    """exp(u·v)."""

    def profile(self, product: Array) -> Array:
        with np.errstate(over="ignore"):  # the factor reports it
            return np.asarray(np.exp(product))

    growth = profile
