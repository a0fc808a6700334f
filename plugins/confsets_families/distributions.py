"""Distributions of a response, given its mean μ. Each `log_density` omits terms in y alone."""

import numpy as np
lazy from scipy.special import ndtri
lazy from scipy.stats import nbinom

from confsets.core.family import Distribution
from confsets.toolkit import Array, compiled, read_only
from confsets_families import links

# Numerical: keeps the logarithm of an impossible outcome finite, so searches can still compare.
TINY = 1e-300
# Derived: a count lies further from its mean than TAIL_SDS standard deviations plus TAIL_MARGIN
# with a probability below 2⁻⁵³, which is the spacing of the uniforms.
TAIL_SDS = 9
TAIL_MARGIN = 40
# Derived: the Cornish-Fisher expansion errs by a multiple of 1/μ, so past this mean it gives a
# Poisson count's probabilities to seven decimals.
LARGE_MEAN = 1e6
# Derived: below 2⁵³, past which a float no longer holds every count.
LARGEST_MEAN = 1e15


def softplus(u: Array) -> Array:
    """log(1 + exp(u)), without overflow."""
    return np.asarray(np.maximum(u, 0) + np.log1p(np.exp(-np.abs(u))))


class Bernoulli(Distribution):
    r"""The Bernoulli distribution: 1 with probability μ, and otherwise 0.

    .. math:: p(y \mid \mu) = \mu^y (1 - \mu)^{1 - y}, \qquad V(\mu) = \mu (1 - \mu)

    At the log-odds η, :math:`\log p = y \eta - \log(1 + e^\eta)`.
    A uniform U draws 1 if U < μ. A total of several trials is binomial.
    """

    canonical_link = links.Logit()
    binary = True

    def draw(self, uniforms: Array, mean: Array) -> Array:
        return np.asarray(np.less(uniforms, mean, out=np.empty_like(uniforms)))

    def totals(self, rng: np.random.Generator, mean: Array, trials: Array) -> Array:
        events = rng.random(mean.shape)
        np.less(events, mean, out=events)
        several = np.flatnonzero(trials > 1)
        if several.size:
            events[:, several] = rng.binomial(trials[several].astype(int), mean[:, several])
        return events

    def log_density(self, y: Array | float, mean: Array) -> Array:
        return np.asarray(np.log(np.where(y == 1, mean, 1 - mean).clip(TINY)))

    def canonical_log_density(self, y: Array, index: Array) -> Array:
        return np.asarray(y * index - softplus(index))

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))


class Poisson(Distribution):
    r"""The Poisson distribution.

    .. math:: p(y \mid \mu) = \frac{\mu^y e^{-\mu}}{y!}, \qquad V(\mu) = \mu

    A uniform U draws its quantile. Past `LARGE_MEAN` that is the nearest whole number to the
    Cornish-Fisher expansion

    .. math:: \mu + \sqrt{\mu} \, z + (z^2 - 1) / 6, \qquad z = \Phi^{-1}(U)
    """

    canonical_link = links.Log()
    counts = True

    def draw(self, uniforms: Array, mean: Array) -> Array:
        if mean.ndim > 1:
            uniforms, mean = np.broadcast_arrays(uniforms, mean)
        columns = read_only(uniforms).reshape(-1, mean.size)
        mean = np.ravel(mean)
        counts = np.empty(columns.shape)
        _poisson_quantiles(columns, read_only(mean), counts)
        large = mean > LARGE_MEAN
        if large.any():
            z = ndtri(columns[:, large].clip(TINY))
            counts[:, large] = np.round(mean[large] + np.sqrt(mean[large]) * z + (z * z - 1) / 6)
        return np.asarray(counts.reshape(uniforms.shape))

    def totals(self, rng: np.random.Generator, mean: Array, trials: Array) -> Array:
        return np.asarray(rng.poisson(np.minimum(mean * trials, LARGEST_MEAN)), dtype=float)

    def log_density(self, y: Array | float, mean: Array) -> Array:
        return np.asarray(y * np.log(mean.clip(TINY)) - mean)

    def canonical_log_density(self, y: Array, index: Array) -> Array:
        return np.asarray(y * index - self.canonical_link.mean(index))

    def variance(self, mean: Array) -> Array:
        return mean


@compiled
def _poisson_quantiles(uniforms: Array, mean: Array, counts: Array) -> None:
    r"""Fill `counts` with the quantiles at `uniforms`, in a column for each mean.

    The probabilities are found up to a factor, outwards from the mode, by

    .. math:: p(y + 1) = p(y) \, \mu / (y + 1)

    A column whose mean is past `LARGE_MEAN` is left for the caller to fill.
    """
    for i in range(len(mean)):
        mu = mean[i] if mean[i] <= LARGE_MEAN else 0.0
        mode = int(mu)
        half_width = int(TAIL_SDS * np.sqrt(mu)) + TAIL_MARGIN
        low = max(mode - half_width, 0)
        pmf = np.ones(mode + half_width - low + 1)
        for y in range(mode, mode + half_width):
            pmf[y + 1 - low] = pmf[y - low] * mu / (y + 1)
        for y in range(mode, low, -1):
            pmf[y - 1 - low] = pmf[y - low] * y / mu
        cdf = np.cumsum(pmf)
        for g in range(len(uniforms)):
            counts[g, i] = low + np.searchsorted(cdf, uniforms[g, i] * cdf[-1], side="right")


class NegativeBinomial(Distribution):
    r"""The negative binomial distribution: a Poisson count whose mean is gamma distributed.

    .. math:: p(y \mid \mu) = \frac{\Gamma(y + 1 / \alpha)}{\Gamma(1 / \alpha) \, y!}
        \left( \frac{\alpha \mu}{1 + \alpha \mu} \right)^y (1 + \alpha \mu)^{-1 / \alpha}

    .. math:: V(\mu) = \mu + \alpha \mu^2

    Parameters
    ----------
    alpha : float
        The dispersion α, above 0: the squared coefficient of variation of the gamma distribution.
    """

    counts = True

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha
        self.canonical_link = links.LogShare(alpha)

    def draw(self, uniforms: Array, mean: Array) -> Array:
        success_prob = 1 / (1 + self.alpha * mean)
        return np.asarray(nbinom.ppf(uniforms, 1 / self.alpha, success_prob).clip(0))

    def totals(self, rng: np.random.Generator, mean: Array, trials: Array) -> Array:
        rates = rng.gamma(trials / self.alpha, self.alpha * mean)
        return np.asarray(rng.poisson(np.minimum(rates, LARGEST_MEAN)), dtype=float)

    def log_density(self, y: Array | float, mean: Array) -> Array:
        natural = self.canonical_link.link(mean.clip(TINY))
        return np.asarray(y * natural - np.log1p(self.alpha * mean) / self.alpha)

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 + self.alpha * mean))


class Normal(Distribution):
    r"""The normal distribution with unit variance.

    .. math:: p(y \mid \mu) = \frac{e^{-(y - \mu)^2 / 2}}{\sqrt{2 \pi}}, \qquad V(\mu) = 1
    """

    canonical_link = links.Identity()

    def draw(self, uniforms: Array, mean: Array) -> Array:
        return np.asarray(mean + ndtri(uniforms))

    def log_density(self, y: Array | float, mean: Array) -> Array:
        return np.asarray(-((y - mean) ** 2) / 2)

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)


BERNOULLI = Bernoulli()
