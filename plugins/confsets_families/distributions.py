"""Laws of a response, given its mean μ."""

import numpy as np
lazy from scipy.special import ndtri
lazy from scipy.stats import poisson

from confsets.core.family import Distribution
from confsets.toolkit import Array
from confsets_families import links

# Keeps the logarithm of an impossible outcome finite, so that searches can still compare.
TINY = 1e-300


def softplus(u: Array) -> Array:
    """log(1 + exp(u)), without overflow."""
    return np.asarray(np.maximum(u, 0) + np.log1p(np.exp(-np.abs(u))))


class Bernoulli(Distribution):
    """1 with probability μ, and otherwise 0."""

    canonical_link = links.Logit()
    binary = True

    def draw(self, uniforms: Array, mean: Array) -> Array:
        return np.asarray(np.less(uniforms, mean, out=np.empty_like(uniforms)))

    def log_density(self, y: Array | float, mean: Array) -> Array:
        return np.asarray(np.log(np.where(y == 1, mean, 1 - mean).clip(TINY)))

    def canonical_log_density(self, y: Array, index: Array) -> Array:
        return np.asarray(y * index - softplus(index))

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))


class Poisson(Distribution):
    """p(y) = μʸ exp(-μ) / y!."""

    canonical_link = links.Log()

    def draw(self, uniforms: Array, mean: Array) -> Array:
        return np.asarray(poisson.ppf(uniforms, mean).clip(0))

    def log_density(self, y: Array | float, mean: Array) -> Array:
        return np.asarray(y * np.log(mean.clip(TINY)) - mean)

    def canonical_log_density(self, y: Array, index: Array) -> Array:
        return np.asarray(y * index - self.canonical_link.mean(index))

    def variance(self, mean: Array) -> Array:
        return mean


class Normal(Distribution):
    """N(μ, 1)."""

    canonical_link = links.Identity()

    def draw(self, uniforms: Array, mean: Array) -> Array:
        return np.asarray(mean + ndtri(uniforms))

    def log_density(self, y: Array | float, mean: Array) -> Array:
        return np.asarray(-((y - mean) ** 2) / 2)

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)


BERNOULLI = Bernoulli()
