"""Losses that are negative log-likelihoods."""

import numpy as np

from confsets.core.sample import Sample
from confsets.toolkit import Array
from confsets_delta.family import KernelFit
from confsets_delta.losses.base import Likelihood, require_both_labels
from confsets_delta.losses.positive import require_amounts
from confsets_delta.noise.counts import as_means
from confsets_delta.options import FitOptions
from confsets_families import distributions


class Squared(Likelihood):
    """Least squares, whose t is the conditional mean.

    .. math::

        L(y, t) = (y - t)^2
    """

    known_as = ("gaussian",)
    distribution = distributions.Normal()
    quadratic = True

    # Twice the negative log-likelihood, as in the paper, so that λ means what it does there.
    def value(self, y: Array, t: Array) -> Array:
        return np.asarray((y - t) ** 2)

    def derivatives(self, y: Array, t: Array) -> tuple[Array, Array]:
        return 2 * (t - y), np.broadcast_to(2.0, y.shape)


class Logistic(Likelihood):
    r"""The logistic loss, whose t is the log-odds. The labels y are 0 and 1.

    .. math::

        L(y, t) = \log(1 + e^t) - y t
    """

    known_as = ("binomial",)
    distribution = distributions.BERNOULLI

    def start(self, y: Array, weights: Array) -> Array:
        return np.full(len(y), self.link((weights @ y + 0.5) / (weights.sum() + 1)))

    def validate(self, y: Array, name: str) -> None:
        require_both_labels(y, name)


class Poisson(Likelihood):
    """The Poisson loss, whose t is the log of the mean. The errors allow for any dispersion.

    .. math::

        L(y, t) = e^t - y t
    """

    distribution = distributions.Poisson()
    counts = True

    def fit(self, sample: Sample, options: FitOptions) -> KernelFit:
        # A rate is no count that recurs. It is the mean of the counts, whose own spread is lost.
        rates = sample.weights is not None and (sample.y % 1).any()
        return super().fit(as_means(sample) if rates else sample, options)

    def validate(self, y: Array, name: str) -> None:
        require_amounts(y, name, "Poisson")
