"""Kernels that depend on the inner product u·v of inputs divided by the bandwidth."""

from abc import abstractmethod
from typing import Any

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array, number


class DotProduct(Kernel):
    r"""A kernel that is a function κ of the inner product alone.

    .. math:: k(u, v) = \kappa(u^\top v)

    .. math:: \frac{\partial k(u, v)}{\partial u} = \kappa'(u^\top v) \, v
    """

    @abstractmethod
    def profile(self, product: Array) -> Array:
        """κ(u·v)."""

    @abstractmethod
    def profile_derivative(self, product: Array) -> Array:
        """κ'(u·v)."""

    def matrix(self, U: Array, V: Array) -> Array:
        return self.profile(U @ V.T)

    def gradient(self, U: Array, V: Array) -> Array:
        return np.asarray(self.profile_derivative(U @ V.T)[:, :, None] * V)


class Linear(DotProduct):
    r"""The linear kernel, u·v.

    .. math:: k(u, v) = u^\top v

    Here u and v are two inputs, each divided by `bandwidth`.
    """

    universal = False

    def profile(self, product: Array) -> Array:
        return product

    def profile_derivative(self, product: Array) -> Array:
        return np.ones_like(product)


class Polynomial(DotProduct):
    r"""The polynomial kernel, (u·v + offset) to the power degree.

    .. math:: k(u, v) = (u^\top v + c)^p

    Here u and v are two inputs, each divided by `bandwidth`.

    Parameters
    ----------
    degree : int
        The power p, from 1 up.
    offset : float
        The constant c, from 0 up. At 0 the kernel has only the terms of degree p.
    bandwidth : float or (d,) array, optional
        As for any `Kernel`.
    """

    universal = False

    def __init__(self, degree: int = 2, offset: float = 1.0, bandwidth: Any = None) -> None:
        super().__init__(bandwidth)
        self.degree = int(number("degree", degree, whole=True))
        self.offset = 0.0 if offset == 0 else number("offset", offset)

    def profile(self, product: Array) -> Array:
        return np.asarray((product + self.offset) ** self.degree)

    def profile_derivative(self, product: Array) -> Array:
        return np.asarray(self.degree * (product + self.offset) ** (self.degree - 1))


class Exponential(DotProduct):
    r"""The exponential kernel, exp(u·v).

    .. math:: k(u, v) = e^{u^\top v}

    Here u and v are two inputs, each divided by `bandwidth`.
    """

    def profile(self, product: Array) -> Array:
        with np.errstate(over="ignore"):  # `Factor.of` reports an overflow
            return np.asarray(np.exp(product))

    profile_derivative = profile
