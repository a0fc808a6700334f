"""Log-linear models for counts."""

from abc import ABC

import numpy as np

from confsets.core.family import Distribution, Family
from confsets.toolkit import Array
from confsets_families import links
from confsets_resampling.families.base import IndexFamily, ParametricFamily
from confsets_resampling.families.glm import LARGEST_EXPONENT


class CountFamily(links.Log, IndexFamily):
    """Counts whose mean is exp(x·θ). Set `distribution`; the rest follows.

    Here `prob` is the mean. A count y has the log-likelihood y·a + b, where a is the natural
    parameter and b the log-probability of 0; `log_probs` gives those two.

    Examples
    --------
    >>> class Counts(cs.CountFamily):
    ...     distribution = cs.family("poisson").distribution
    >>> cs.ExactModel([2, 3, 9, 11], [0, 0, 1, 1], Counts()).fit(rng=0).predict([0, 1]).round(1)
    array([ 2.5, 10. ])
    """

    @property
    def response_distribution(self) -> Distribution:
        return self.distribution

    def _mean(self, index: Array) -> Array:
        return self.mean(np.clip(index, -LARGEST_EXPONENT, LARGEST_EXPONENT))

    def log_probs(self, index: Array) -> tuple[Array, Array]:
        mean, law = self._mean(index), self.distribution
        return law.canonical_link.link(mean), law.log_density(0.0, mean)

    def hazards(self, index: Array) -> tuple[Array, Array]:
        mean = self._mean(index)
        rise = mean / self.distribution.variance(mean)
        return rise, rise * mean

    def index_information(self, index: Array) -> Array:
        return self.hazards(index)[1]

    def sufficient(self, X: Array) -> Array | None:
        return self.design(X) if isinstance(self.distribution.canonical_link, links.Log) else None


class Counting(ABC):  # noqa: B024
    """Any family, such as the kernel model's `poisson`, that states a distribution of counts."""

    @classmethod
    def __subclasshook__(cls, family: type) -> bool:
        return bool(getattr(getattr(family, "distribution", None), "counts", False))


def log_linear(distribution: Distribution) -> CountFamily:
    family = CountFamily()
    family.distribution = distribution
    return family


def parametric(family: Family) -> ParametricFamily:
    """The family itself, or the log-linear model for its distribution."""
    if isinstance(family, ParametricFamily):
        return family
    assert family.distribution
    return log_linear(family.distribution)
