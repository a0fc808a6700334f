"""What the families of both models are made of: a distribution, and a link for its mean."""

from abc import ABC, abstractmethod

import numpy as np

from confsets.toolkit import Array

# Near the cube root of the machine's precision, which is the best step for a central difference.
STEP = 1e-5


class Link(ABC):
    """A rising map from an index η to a mean μ. Write `mean`, `slope` and `link`.

    Examples
    --------
    >>> isinstance(cs.family("probit"), cs.Link)
    True
    """

    @abstractmethod
    def mean(self, index: Array) -> Array:
        """μ at an index."""

    @abstractmethod
    def slope(self, index: Array) -> Array:
        """dμ/dη."""

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """The inverse of `mean`."""

    def curvature(self, index: Array) -> Array:
        """d²μ/dη²; by default from differences."""
        return np.asarray((self.slope(index + STEP) - self.slope(index - STEP)) / (2 * STEP))

    def derivative(self, index: Array, order: int = 0) -> Array:
        """`mean`, `slope` or `curvature`, by its order."""
        return (self.mean, self.slope, self.curvature)[order](index)


class Distribution(ABC):
    """A response's law given its mean μ, in an exponential family at unit dispersion.

    Attributes
    ----------
    canonical_link : Link
        The link whose index is the natural parameter.
    binary : bool
        Whether the response is 0 or 1, so that its variance can only be `variance`.
    counts : bool
        Whether it is a whole number from 0 up, with no limit.

    Examples
    --------
    >>> cs.family("poisson").distribution.draw(np.array([0.1, 0.9]), np.full(2, 3.0))
    array([1., 5.])
    """

    canonical_link: Link
    binary = counts = False

    @abstractmethod
    def draw(self, uniforms: Array, mean: Array) -> Array:
        """A response for each uniform. At a fixed uniform it never falls as the mean rises."""

    @abstractmethod
    def log_density(self, y: Array | float, mean: Array) -> Array:
        """log p(y | μ), up to a term in y alone."""

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """V(μ)."""

    def totals(self, rng: np.random.Generator, mean: Array, trials: Array) -> Array:
        """For (G, n) means, the sum of so many responses in each column. Override it for speed."""
        each = np.repeat(mean, trials.astype(int), axis=1)
        draws = self.draw(rng.random(each.shape), each)
        return np.add.reduceat(draws, (np.cumsum(trials) - trials).astype(int), axis=1)

    def score(self, y: Array | float, mean: Array) -> Array:
        """∂ log p/∂μ = (y - μ) / V(μ)."""
        return np.asarray((y - mean) / self.variance(mean))

    def canonical_log_density(self, y: Array, index: Array) -> Array:
        """`log_density` at the natural parameter. Override it where the mean can round off."""
        return self.log_density(y, self.canonical_link.mean(index))


class Family:
    """The base of both models' families. `distribution` is None if the family states none."""

    distribution: Distribution | None = None
