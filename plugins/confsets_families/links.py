"""Links from an index η to a mean μ."""

import numpy as np
lazy from scipy.special import ndtr, ndtri

from confsets.core.family import Link
from confsets.toolkit import Array, expit


class Identity(Link):
    """μ = η."""

    def mean(self, index: Array) -> Array:
        return index

    def slope(self, index: Array) -> Array:
        return np.broadcast_to(1.0, np.shape(index))

    def curvature(self, index: Array) -> Array:
        return np.broadcast_to(0.0, np.shape(index))

    def link(self, mean: Array) -> Array:
        return mean


class Log(Link):
    """μ = exp(η)."""

    def mean(self, index: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(index))

    slope = curvature = mean

    def link(self, mean: Array) -> Array:
        return np.asarray(np.log(mean))


class Logit(Link):
    """μ = 1 / (1 + exp(-η))."""

    def mean(self, index: Array) -> Array:
        return expit(index)

    def slope(self, index: Array) -> Array:
        return np.asarray(expit(index) * expit(-index))

    def curvature(self, index: Array) -> Array:
        prob = expit(index)
        return np.asarray(prob * expit(-index) * (1 - 2 * prob))

    def link(self, mean: Array) -> Array:
        return np.asarray(np.log(mean) - np.log1p(-mean))


class Probit(Link):
    """μ = Φ(η), the normal distribution function."""

    def mean(self, index: Array) -> Array:
        return np.asarray(ndtr(index))

    def slope(self, index: Array) -> Array:
        return np.asarray(np.exp(-(np.clip(index, -30, 30) ** 2) / 2) / np.sqrt(2 * np.pi))

    def link(self, mean: Array) -> Array:
        return np.asarray(ndtri(mean))


class Cloglog(Link):
    """μ = 1 - exp(-exp(η))."""

    def mean(self, index: Array) -> Array:
        return np.asarray(-np.expm1(-np.exp(np.minimum(index, 6))))

    def slope(self, index: Array) -> Array:
        index = np.minimum(index, 6)
        return np.asarray(np.exp(index - np.exp(index)))

    def link(self, mean: Array) -> Array:
        return np.asarray(np.log(-np.log1p(-mean)))


class LogShare(Link):
    """η = log(αμ / (1 + αμ)), the negative binomial's natural parameter. It is below 0."""

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha

    def mean(self, index: Array) -> Array:
        return np.asarray(1 / (self.alpha * np.expm1(-index)))

    def slope(self, index: Array) -> Array:
        return np.asarray(self.mean(index) * (1 + self.alpha * self.mean(index)))

    def link(self, mean: Array) -> Array:
        return np.asarray(-np.log1p(1 / (self.alpha * mean)))
