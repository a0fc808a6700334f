"""The generalized linear models for a binary response."""

import numpy as np
lazy from scipy.special import erfcx, exprel, log_ndtr

from confsets.toolkit import Array, expit
from confsets_families import links
from confsets_families.distributions import softplus
from confsets_resampling.families.base import IndexFamily

# Its exponential, squared and summed over the rows, is still finite.
LARGEST_EXPONENT = 300


class Logit(links.Logit, IndexFamily):
    """P(Y=1 | x) = 1 / (1 + exp(-x·θ))."""

    known_as = ("binomial",)
    log_odds = True

    def log_probs(self, index: Array) -> tuple[Array, Array]:
        return -softplus(-index), -softplus(index)

    def hazards(self, index: Array) -> tuple[Array, Array]:
        return expit(-index), expit(index)


class Probit(links.Probit, IndexFamily):
    """P(Y=1 | x) = Φ(x·θ), the normal distribution function."""

    def log_probs(self, index: Array) -> tuple[Array, Array]:
        return log_ndtr(index), log_ndtr(-index)

    def hazards(self, index: Array) -> tuple[Array, Array]:
        event, other = (np.sqrt(2 / np.pi) / erfcx(sign * index / np.sqrt(2)) for sign in (-1, 1))
        return event, other


class Cloglog(links.Cloglog, IndexFamily):
    """P(Y=1 | x) = 1 - exp(-exp(x·θ))."""

    def log_probs(self, index: Array) -> tuple[Array, Array]:
        rate = np.exp(np.clip(index, -LARGEST_EXPONENT, LARGEST_EXPONENT))
        return np.log(-np.expm1(-rate)) + np.minimum(index + LARGEST_EXPONENT, 0), -rate

    def hazards(self, index: Array) -> tuple[Array, Array]:
        rate = np.exp(np.minimum(index, LARGEST_EXPONENT))
        return 1 / exprel(rate), rate
