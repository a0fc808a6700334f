"""Kernels that depend on the distance r between the scaled inputs."""

from abc import abstractmethod

import numpy as np
lazy from scipy.spatial.distance import cdist

from confsets.core.kernel import Kernel
from confsets.toolkit import Array


def _squared_distances(U: Array, V: Array) -> Array:
    return np.asarray(cdist(U, V, "sqeuclidean"))


class Stationary(Kernel):
    @abstractmethod
    def profile(self, squared: Array) -> Array:
        """k as a function of r²; it may overwrite its argument."""

    @abstractmethod
    def decay(self, squared: Array) -> Array:
        """-k'(r) / r; it may overwrite its argument."""

    def matrix(self, U: Array, V: Array) -> Array:
        return self.profile(_squared_distances(U, V))

    def diagonal(self, X: Array) -> Array:
        return np.ones(len(X))

    def width_derivative(
        self, origin: Array, bandwidth: Array, A: Array, B: Array, weights: Array
    ) -> Array:
        U, V = (A - origin) / bandwidth, (B - origin) / bandwidth
        pull = self.decay(_squared_distances(U, V))
        pull *= weights
        cross = np.einsum("ij,ij->j", U, pull @ V)
        return np.asarray(pull.sum(axis=1) @ U**2 + pull.sum(axis=0) @ V**2 - 2 * cross)


class Smooth(Stationary):
    def gradient(self, U: Array, V: Array) -> Array:
        # One column of inputs after another, so that the long axis is the contiguous one.
        slopes = np.ascontiguousarray(V.T)[:, None, :] - U.T[:, :, None]
        slopes *= self.decay(_squared_distances(U, V))
        return np.asarray(np.moveaxis(slopes, 0, 2))


class Gaussian(Smooth):
    """exp(-r²/2)."""

    known_as = ("rbf",)

    def profile(self, squared: Array) -> Array:
        squared *= -0.5
        # Left alone, far pairs would give subnormal numbers, which slow every later product.
        np.maximum(squared, -230, out=squared)
        return np.asarray(np.exp(squared, out=squared))

    decay = profile


class Laplacian(Stationary):
    """exp(-r); not differentiable."""

    smoothness = 0.5

    def profile(self, squared: Array) -> Array:
        return np.asarray(np.exp(-np.sqrt(squared)))

    def decay(self, squared: Array) -> Array:
        r = np.sqrt(squared)
        return np.asarray(np.exp(-r) / np.where(r > 0, r, np.inf))


class Matern32(Smooth):
    """(1 + s) exp(-s), with s = √3 r."""

    smoothness = 1.5

    def profile(self, squared: Array) -> Array:
        s = np.sqrt(3 * squared)
        return np.asarray((1 + s) * np.exp(-s))

    def decay(self, squared: Array) -> Array:
        return np.asarray(3 * np.exp(-np.sqrt(3 * squared)))


class Matern52(Smooth):
    """(1 + s + s²/3) exp(-s), with s = √5 r."""

    smoothness = 2.5

    def profile(self, squared: Array) -> Array:
        s = np.sqrt(5 * squared)
        return np.asarray((1 + s + s**2 / 3) * np.exp(-s))

    def decay(self, squared: Array) -> Array:
        s = np.sqrt(5 * squared)
        return np.asarray(5 / 3 * (1 + s) * np.exp(-s))
