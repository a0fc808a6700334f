"""Losses that are negative log-likelihoods."""

import numpy as np

from confsets.errors import DataError, listed
from confsets.toolkit import Array
from confsets_delta.losses.base import Likelihood, require_both_labels
from confsets_families import distributions


class Squared(Likelihood):
    """(y - t)²: the conditional mean."""

    known_as = ("gaussian",)
    distribution = distributions.Normal()
    quadratic = True

    # Twice the negative log-likelihood, as in the paper, so that λ means what it does there.
    def value(self, y: Array, t: Array) -> Array:
        return np.asarray((y - t) ** 2)

    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        return 2 * (t - y), np.broadcast_to(2.0, y.shape)


class Logistic(Likelihood):
    """log(1 + exp(-yt)) with y = ±1: t is the log-odds."""

    known_as = ("binomial",)
    distribution = distributions.BERNOULLI

    def start(self, y: Array, weights: Array) -> Array:
        return np.full(len(y), self.link((weights @ y + 0.5) / (weights.sum() + 1)))

    def validate(self, y: Array, name: str) -> None:
        require_both_labels(y, name)


class Poisson(Likelihood):
    """exp(t) - yt: t is the log of the mean. The errors allow for any dispersion."""

    distribution = distributions.Poisson()

    def validate(self, y: Array, name: str) -> None:
        if y.min() < 0 or y.max() == 0:
            raise DataError(
                f"A Poisson response must be 0 or more, and not all 0; {name!r} has "
                f"{listed(np.unique(y), 3)}. Use family='squared'."
            )
