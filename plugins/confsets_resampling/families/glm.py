"""The generalized linear models for a binary response."""

from confsets_families import links
from confsets_resampling.families.base import IndexFamily


class Logit(links.Logit, IndexFamily):
    """P(Y=1 | x) = 1 / (1 + exp(-x·θ))."""

    known_as = ("binomial",)
    log_odds = True


class Probit(links.Probit, IndexFamily):
    """P(Y=1 | x) = Φ(x·θ), the normal distribution function."""


class Cloglog(links.Cloglog, IndexFamily):
    """P(Y=1 | x) = 1 - exp(-exp(x·θ))."""
