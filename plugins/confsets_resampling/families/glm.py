"""The generalized linear models for a binary response."""

import numpy as np
lazy from scipy.special import erfcx, exprel, log_ndtr

from confsets.toolkit import Array, expit
from confsets_families import links
from confsets_families.distributions import softplus
from confsets_resampling.families.base import IndexFamily

# Derived: its exponential, squared and summed over the rows, is still finite.
MAX_EXPONENT = 300


class Logit(links.Logit, IndexFamily):
    r"""The logistic model.

    .. math:: P(Y = 1 \mid x) = 1 / \{1 + \exp(-x^\top\theta)\}
    """

    known_as = ("binomial",)
    log_odds = True

    def log_probs(self, index: Array) -> tuple[Array, Array]:
        return -softplus(-index), -softplus(index)

    def hazards(self, index: Array) -> tuple[Array, Array]:
        return expit(-index), expit(index)


class Probit(links.Probit, IndexFamily):
    r"""The probit model, in which Φ is the normal distribution function.

    .. math:: P(Y = 1 \mid x) = \Phi(x^\top\theta)
    """

    def log_probs(self, index: Array) -> tuple[Array, Array]:
        return log_ndtr(index), log_ndtr(-index)

    def hazards(self, index: Array) -> tuple[Array, Array]:
        # Inverse Mills ratios, in a form that does not underflow.
        event_hazard = np.sqrt(2 / np.pi) / erfcx(-index / np.sqrt(2))
        zero_hazard = np.sqrt(2 / np.pi) / erfcx(index / np.sqrt(2))
        return event_hazard, zero_hazard


class Cloglog(links.Cloglog, IndexFamily):
    r"""The complementary log-log model.

    .. math:: P(Y = 1 \mid x) = 1 - \exp\{-\exp(x^\top\theta)\}
    """

    def log_probs(self, index: Array) -> tuple[Array, Array]:
        rate = np.exp(np.clip(index, -MAX_EXPONENT, MAX_EXPONENT))
        # Below the clip, log P(Y=1) is the index itself.
        return np.log(-np.expm1(-rate)) + np.minimum(index + MAX_EXPONENT, 0), -rate

    def hazards(self, index: Array) -> tuple[Array, Array]:
        rate = np.exp(np.minimum(index, MAX_EXPONENT))
        return 1 / exprel(rate), rate
