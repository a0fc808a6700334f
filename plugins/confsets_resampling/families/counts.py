"""Log-linear models for counts."""

from abc import ABC

import numpy as np

from confsets.core.family import Distribution, Family
from confsets.toolkit import Array
from confsets_families import links
from confsets_resampling.families.base import IndexFamily, ParametricFamily
from confsets_resampling.families.glm import MAX_EXPONENT


class CountFamily(links.Log, IndexFamily):
    r"""A log-linear model for counts. Set `distribution`; the rest follows.

    .. math::

        \mu = \exp(x^\top\theta + \text{offset}),
        \qquad \log P(y) = y\, a(\mu) + b(\mu) + c(y)

    Here `prob` is the mean μ. `log_probs` gives the natural parameter a, and b = log P(0).

    Examples
    --------
    >>> import confsets as cs
    >>> class Counts(cs.CountFamily):
    ...     distribution = cs.family("poisson").distribution
    >>> cs.ExactModel([2, 3, 9, 11], [0, 0, 1, 1], Counts()).fit(rng=0).predict([0, 1]).round(1)
    array([ 2.5, 10. ])
    """

    @property
    def response_distribution(self) -> Distribution:
        return self.distribution

    def _mean(self, index: Array) -> Array:
        return self.mean(np.clip(index, -MAX_EXPONENT, MAX_EXPONENT))

    def log_probs(self, index: Array) -> tuple[Array, Array]:
        mean = self._mean(index)
        return self.distribution.canonical_link.link(mean), self.distribution.log_density(0.0, mean)

    def hazards(self, index: Array) -> tuple[Array, Array]:
        """The derivatives of a and of -b in the index: μ/V(μ) and μ²/V(μ)."""
        mean = self._mean(index)
        natural_slope = mean / self.distribution.variance(mean)
        return natural_slope, natural_slope * mean

    def index_information(self, index: Array) -> Array:
        return self.hazards(index)[1]

    def sufficient(self, X: Array) -> Array | None:
        return self.design(X) if isinstance(self.distribution.canonical_link, links.Log) else None


class HasCountDistribution(ABC):  # noqa: B024
    """Any family, such as the kernel model's `poisson`, that states a distribution of counts.

    The registry selects families by class, so this one matches them without being their base.
    """

    @classmethod
    def __subclasshook__(cls, family: type) -> bool:
        distribution = getattr(family, "distribution", None)
        return bool(getattr(distribution, "counts", False))


def log_linear(distribution: Distribution) -> CountFamily:
    """The log-linear model for counts with this distribution."""
    family = CountFamily()
    family.distribution = distribution
    return family


def as_parametric(family: Family) -> ParametricFamily:
    """The family itself, or the log-linear model for its distribution."""
    if isinstance(family, ParametricFamily):
        return family
    assert family.distribution
    return log_linear(family.distribution)
