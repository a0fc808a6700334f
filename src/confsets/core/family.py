"""What the families of both models are made of: a distribution, and a link for its mean."""

from abc import ABC, abstractmethod

import numpy as np

from confsets.toolkit import Array

# Numerical: near the cube root of the machine's precision, the best step for a central difference.
DIFFERENCE_STEP = 1e-5


class Link(ABC):
    r"""An increasing link function g. Write `mean`, `slope` and `link`, to act elementwise.

    .. math:: \eta = g(\mu)

    Here η, the `index`, is the linear predictor, and μ is the `mean` of the response.
    """

    @abstractmethod
    def mean(self, index: Array) -> Array:
        """The inverse link, μ = g⁻¹(η)."""

    @abstractmethod
    def slope(self, index: Array) -> Array:
        """The derivative dμ/dη."""

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """The index η = g(μ)."""

    def curvature(self, index: Array) -> Array:
        """The second derivative d²μ/dη²; by default a central difference of `slope`."""
        h = DIFFERENCE_STEP
        return np.asarray((self.slope(index + h) - self.slope(index - h)) / (2 * h))

    def derivative(self, index: Array, order: int = 0) -> Array:
        """`mean`, `slope` or `curvature`, for an `order` of 0, 1 or 2."""
        return (self.mean, self.slope, self.curvature)[order](index)


class Distribution(ABC):
    r"""A response's distribution given its mean μ, in an exponential family at unit dispersion.

    .. math:: \log p(y \mid \mu) = y \eta - b(\eta) + c(y), \qquad \mu = b'(\eta)

    Write `draw`, `log_density` and `variance`, to act elementwise, and set `canonical_link`.

    Attributes
    ----------
    canonical_link : Link
        The link whose index is the natural parameter η.
    binary : bool
        Whether the response is 0 or 1, so that its variance can only be `variance`.
    counts : bool
        Whether it is a whole number from 0 up, with no limit.

    Examples
    --------
    >>> import numpy as np
    >>> import confsets as cs
    >>> cs.family("poisson").distribution.draw(np.array([0.1, 0.9]), np.full(2, 3.0))
    array([1., 5.])
    """

    canonical_link: Link
    binary = False
    counts = False

    @abstractmethod
    def draw(self, uniforms: Array, mean: Array) -> Array:
        """A response for each of `uniforms`, such as its quantile. None may fall as μ rises."""

    @abstractmethod
    def log_density(self, y: Array | float, mean: Array) -> Array:
        """The log-likelihood log p(y | μ), up to a term in y alone."""

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """The variance function V(μ) = b''(η)."""

    def totals(self, rng: np.random.Generator, mean: Array, trials: Array) -> Array:
        """For (G, n) means, sums of `trials[i]` draws in column i. Override it for speed."""
        means = np.repeat(mean, trials.astype(int), axis=1)
        draws = self.draw(rng.random(means.shape), means)
        return np.add.reduceat(draws, (np.cumsum(trials) - trials).astype(int), axis=1)

    def score(self, y: Array | float, mean: Array) -> Array:
        """The score, ∂ log p/∂μ = (y - μ) / V(μ)."""
        return np.asarray((y - mean) / self.variance(mean))

    def canonical_log_density(self, y: Array, index: Array) -> Array:
        """`log_density` at the natural parameter `index`. Override it where μ can round off."""
        return self.log_density(y, self.canonical_link.mean(index))


class Family:
    """The base of both models' families. `distribution` is None if the family states none."""

    distribution: Distribution | None = None
