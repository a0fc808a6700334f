"""The generalized linear models for a binary response."""

import numpy as np

import confsets as cs
from confsets.toolkit import Array, expit


class Logit(cs.IndexFamily):
    """P(Y=1 | x) = 1 / (1 + exp(-x·θ))."""

    log_odds = True

    def mean(self, index: Array) -> Array:
        return expit(index)

    def slope(self, index: Array) -> Array:
        return np.asarray(expit(index) * expit(-index))

    def link(self, prob: Array) -> Array:
        return np.asarray(np.log(prob) - np.log1p(-prob))


class Probit(cs.IndexFamily):
    """P(Y=1 | x) = Φ(x·θ), the normal distribution function."""

    def mean(self, index: Array) -> Array:
        from scipy.special import ndtr

        return np.asarray(ndtr(index))

    def slope(self, index: Array) -> Array:
        return np.asarray(np.exp(-(np.clip(index, -30, 30) ** 2) / 2) / np.sqrt(2 * np.pi))

    def link(self, prob: Array) -> Array:
        from scipy.special import ndtri

        return np.asarray(ndtri(prob))


class Cloglog(cs.IndexFamily):
    """P(Y=1 | x) = 1 - exp(-exp(x·θ))."""

    def mean(self, index: Array) -> Array:
        return np.asarray(-np.expm1(-np.exp(np.minimum(index, 6))))

    def slope(self, index: Array) -> Array:
        index = np.minimum(index, 6)
        return np.asarray(np.exp(index - np.exp(index)))

    def link(self, prob: Array) -> Array:
        return np.asarray(np.log(-np.log1p(-prob)))
