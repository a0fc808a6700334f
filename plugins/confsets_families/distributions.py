"""Laws of a response, given its mean μ."""

import numpy as np
lazy from scipy.special import ndtri
lazy from scipy.stats import nbinom

from confsets.core.family import Distribution
from confsets.toolkit import Array, compiled, read_only
from confsets_families import links

# Keeps the logarithm of an impossible outcome finite, so that searches can still compare.
TINY = 1e-300
# A count lies further from its mean than so many standard deviations, and so many events more,
# less often than a uniform can tell.
DEVIATIONS, EVENTS = 9, 40
# Past the first mean, an expansion gives a Poisson count's probabilities to seven decimals. Past
# the second, a float no longer holds every count.
LARGE_MEAN, LARGEST_MEAN = 1e6, 1e15


def softplus(u: Array) -> Array:
    """log(1 + exp(u)), without overflow."""
    return np.asarray(np.maximum(u, 0) + np.log1p(np.exp(-np.abs(u))))


class Bernoulli(Distribution):
    """1 with probability μ, and otherwise 0."""

    canonical_link = links.Logit()
    binary = True

    def draw(self, uniforms: Array, mean: Array) -> Array:
        return np.asarray(np.less(uniforms, mean, out=np.empty_like(uniforms)))

    def totals(self, rng: np.random.Generator, mean: Array, trials: Array) -> Array:
        events = rng.random(mean.shape)
        np.less(events, mean, out=events)
        if (several := np.flatnonzero(trials > 1)).size:
            events[:, several] = rng.binomial(trials[several].astype(int), mean[:, several])
        return events

    def log_density(self, y: Array | float, mean: Array) -> Array:
        return np.asarray(np.log(np.where(y == 1, mean, 1 - mean).clip(TINY)))

    def canonical_log_density(self, y: Array, index: Array) -> Array:
        return np.asarray(y * index - softplus(index))

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))


class Poisson(Distribution):
    """p(y) = μʸ exp(-μ) / y!."""

    canonical_link = links.Log()
    counts = True

    def draw(self, uniforms: Array, mean: Array) -> Array:
        uniforms, mean = np.broadcast_arrays(uniforms, mean) if mean.ndim > 1 else (uniforms, mean)
        columns = read_only(uniforms).reshape(-1, mean.size)
        counts, mean = np.empty(columns.shape), np.ravel(mean)
        _poisson_quantiles(columns, read_only(mean), counts)
        if (large := mean > LARGE_MEAN).any():  # Cornish and Fisher's expansion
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
    """By summing the masses outwards from the mode. Large means are left out."""
    for i in range(len(mean)):
        mu = mean[i] if mean[i] <= LARGE_MEAN else 0.0
        mode, reach = int(mu), int(DEVIATIONS * np.sqrt(mu)) + EVENTS
        low = max(mode - reach, 0)
        masses = np.ones(mode + reach - low + 1)
        for y in range(mode, mode + reach):
            masses[y + 1 - low] = masses[y - low] * mu / (y + 1)
        for y in range(mode, low, -1):
            masses[y - 1 - low] = masses[y - low] * y / mu
        sums = np.cumsum(masses)
        for g in range(len(uniforms)):
            counts[g, i] = low + np.searchsorted(sums, uniforms[g, i] * sums[-1], side="right")


class NegativeBinomial(Distribution):
    """Poisson counts whose rates vary by a gamma law, so that the variance is μ + αμ²."""

    counts = True

    def __init__(self, alpha: float) -> None:
        self.alpha, self.canonical_link = alpha, links.LogShare(alpha)

    def draw(self, uniforms: Array, mean: Array) -> Array:
        chance = 1 / (1 + self.alpha * mean)
        return np.asarray(nbinom.ppf(uniforms, 1 / self.alpha, chance).clip(0))

    def totals(self, rng: np.random.Generator, mean: Array, trials: Array) -> Array:
        rates = rng.gamma(trials / self.alpha, self.alpha * mean)
        return np.asarray(rng.poisson(np.minimum(rates, LARGEST_MEAN)), dtype=float)

    def log_density(self, y: Array | float, mean: Array) -> Array:
        natural = self.canonical_link.link(mean.clip(TINY))
        return np.asarray(y * natural - np.log1p(self.alpha * mean) / self.alpha)

    def variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 + self.alpha * mean))


class Normal(Distribution):
    """N(μ, 1)."""

    canonical_link = links.Identity()

    def draw(self, uniforms: Array, mean: Array) -> Array:
        return np.asarray(mean + ndtri(uniforms))

    def log_density(self, y: Array | float, mean: Array) -> Array:
        return np.asarray(-((y - mean) ** 2) / 2)

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)


BERNOULLI = Bernoulli()
