"""Label sets for rows with many trials, each of which is one draw."""

import numpy as np

from confsets.toolkit import Array, compiled, read_only
from confsets_families.distributions import DEVIATIONS, EVENTS, Bernoulli
from confsets_resampling.engine.labels import Labels


class Shares(Bernoulli):
    """The share of events among each row's trials."""

    def __init__(self, trials: Array) -> None:
        self.trials = trials

    def draw(self, uniforms: Array, mean: Array) -> Array:
        counts = np.empty(uniforms.shape)
        _quantiles(read_only(uniforms), read_only(mean), read_only(self.trials), counts)
        return np.asarray(counts / self.trials)


class CountLabels(Labels):
    """Labels whose residuals are those of all a row's trials together.

    That is all that `score` and `lack-of-fit` see of them, and no other ranker gets these.
    """

    distribution: Shares

    def matrix(self, mean: Array) -> Array:
        return read_only(mean + self.distribution.trials * (super().matrix(mean) - mean))


@compiled
def _quantiles(uniforms: Array, prob: Array, trials: Array, counts: Array) -> None:
    """Binomial quantiles, by summing the masses outwards from the mode."""
    for i in range(len(prob)):
        p, t = min(max(prob[i], 0.0), 1.0), int(trials[i])
        mode, reach = min(int((t + 1) * p), t), int(DEVIATIONS * np.sqrt(t * p * (1 - p))) + EVENTS
        low, high = max(mode - reach, 0), min(mode + reach, t)
        masses = np.ones(high - low + 1)
        for y in range(mode, high):
            masses[y + 1 - low] = masses[y - low] * (t - y) * p / ((y + 1) * (1 - p))
        for y in range(mode, low, -1):
            masses[y - 1 - low] = masses[y - low] * y * (1 - p) / ((t - y + 1) * p)
        sums = np.cumsum(masses)
        for g in range(len(uniforms)):
            counts[g, i] = low + np.searchsorted(sums, uniforms[g, i] * sums[-1], side="right")
