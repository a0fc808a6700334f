"""Kernels that depend on the distance r = ‖u - v‖ between inputs divided by the bandwidth."""

from abc import abstractmethod

import numpy as np
lazy from scipy.spatial.distance import cdist

from confsets.core.kernel import Kernel
from confsets.toolkit import Array

# Numerical: exp(-230) is 1e-100. Without this floor, far pairs would give subnormal numbers,
# which slow every later product.
LOWEST_EXPONENT = -230


def _squared_distances(U: Array, V: Array) -> Array:
    return np.asarray(cdist(U, V, "sqeuclidean"))


class Stationary(Kernel):
    r"""A kernel that is a function κ of the distance alone, with κ(0) = 1.

    .. math:: k(u, v) = \kappa(r), \qquad r = \lVert u - v \rVert
    """

    @abstractmethod
    def profile(self, r_squared: Array) -> Array:
        """κ(r), given r². It may overwrite its argument."""

    @abstractmethod
    def gradient_weight(self, r_squared: Array) -> Array:
        """g(r) = -κ'(r) / r, given r². It may overwrite its argument."""

    def matrix(self, U: Array, V: Array) -> Array:
        return self.profile(_squared_distances(U, V))

    def diagonal(self, X: Array) -> Array:
        return np.ones(len(X))

    def width_derivative(
        self, origin: Array, bandwidth: Array, A: Array, B: Array, weights: Array
    ) -> Array:
        r"""The derivative of a weighted sum of kernel values in each log bandwidth.

        .. math::

            \frac{\partial}{\partial \log h_j} \sum_{a, b} w_{ab} \, k(u_a, v_b)
            = \sum_{a, b} w_{ab} \, g(r_{ab}) \, (u_{aj} - v_{bj})^2

        Here h is `bandwidth`, w is `weights` and g is `gradient_weight`. The square is expanded,
        so that no array of shape (n, q, d) is formed.
        """
        U, V = (A - origin) / bandwidth, (B - origin) / bandwidth
        weighted = self.gradient_weight(_squared_distances(U, V))
        weighted *= weights
        cross = np.einsum("ij,ij->j", U, weighted @ V)
        return np.asarray(weighted.sum(axis=1) @ U**2 + weighted.sum(axis=0) @ V**2 - 2 * cross)


class Differentiable(Stationary):
    r"""A stationary kernel with a gradient. Here g is `gradient_weight`.

    .. math:: \frac{\partial k(u, v)}{\partial u} = g(r) \, (v - u)
    """

    def gradient(self, U: Array, V: Array) -> Array:
        # One column of inputs after another, so that the long axis is the contiguous one.
        slopes = np.ascontiguousarray(V.T)[:, None, :] - U.T[:, :, None]
        slopes *= self.gradient_weight(_squared_distances(U, V))
        return np.asarray(np.moveaxis(slopes, 0, 2))


class Gaussian(Differentiable):
    r"""The Gaussian kernel, exp(-r²/2).

    .. math:: k(u, v) = e^{-r^2 / 2}

    Here r is the distance between two inputs, each divided by `bandwidth`.
    """

    known_as = ("rbf",)

    def profile(self, r_squared: Array) -> Array:
        r_squared *= -0.5
        np.maximum(r_squared, LOWEST_EXPONENT, out=r_squared)
        return np.asarray(np.exp(r_squared, out=r_squared))

    gradient_weight = profile  # since κ'(r) = -r κ(r)


class Laplacian(Stationary):
    r"""The Laplacian kernel, exp(-r), which is not differentiable.

    .. math:: k(u, v) = e^{-r}

    Here r is the distance between two inputs, each divided by `bandwidth`.
    It is the Matérn kernel with ν = 1/2.
    """

    smoothness = 0.5

    def profile(self, r_squared: Array) -> Array:
        return np.asarray(np.exp(-np.sqrt(r_squared)))

    def gradient_weight(self, r_squared: Array) -> Array:
        r = np.sqrt(r_squared)
        # At r = 0 the weight multiplies a squared distance of 0, and the product tends to 0.
        return np.asarray(np.exp(-r) / np.where(r > 0, r, np.inf))


class Matern32(Differentiable):
    r"""The Matérn 3/2 kernel, (1 + s) exp(-s) with s = √3 r.

    .. math:: k(u, v) = (1 + s) \, e^{-s}, \qquad s = \sqrt{3} \, r

    Here r is the distance between two inputs, each divided by `bandwidth`.
    """

    smoothness = 1.5

    def profile(self, r_squared: Array) -> Array:
        s = np.sqrt(3 * r_squared)
        return np.asarray((1 + s) * np.exp(-s))

    def gradient_weight(self, r_squared: Array) -> Array:
        return np.asarray(3 * np.exp(-np.sqrt(3 * r_squared)))


class Matern52(Differentiable):
    r"""The Matérn 5/2 kernel, (1 + s + s²/3) exp(-s) with s = √5 r.

    .. math:: k(u, v) = (1 + s + s^2 / 3) \, e^{-s}, \qquad s = \sqrt{5} \, r

    Here r is the distance between two inputs, each divided by `bandwidth`.
    """

    smoothness = 2.5

    def profile(self, r_squared: Array) -> Array:
        s = np.sqrt(5 * r_squared)
        return np.asarray((1 + s + s**2 / 3) * np.exp(-s))

    def gradient_weight(self, r_squared: Array) -> Array:
        s = np.sqrt(5 * r_squared)
        return np.asarray(5 / 3 * (1 + s) * np.exp(-s))
