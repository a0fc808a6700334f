"""Label sets for cells with many trials, in which one uniform gives a whole cell's events."""

import numpy as np

from confsets.toolkit import Array, compiled, read_only
from confsets_families.distributions import TAIL_MARGIN, TAIL_SDS, Bernoulli
from confsets_resampling.engine.labels import Labels


class BinomialProportion(Bernoulli):
    """The proportion of events among each cell's trials, drawn by the binomial quantile."""

    def __init__(self, trials: Array) -> None:
        self.trials = trials

    def draw(self, uniforms: Array, mean: Array) -> Array:
        counts = np.empty(uniforms.shape)
        _binomial_quantiles(read_only(uniforms), read_only(mean), read_only(self.trials), counts)
        return np.asarray(counts / self.trials)


class PooledLabels(Labels):
    r"""Pseudo-labels whose residuals are the sums of the residuals over a cell's trials.

    .. math:: \tilde y - p = y - t\, p

    Here a cell has y events in t trials. The `score` and `lack-of-fit` rankers use nothing else of
    the labels, and no other ranker is given these.
    """

    distribution: BinomialProportion

    def matrix(self, mean: Array) -> Array:
        return read_only(mean + self.distribution.trials * (super().matrix(mean) - mean))


@compiled
def _binomial_quantiles(uniforms: Array, prob: Array, trials: Array, counts: Array) -> None:
    """Fill in the quantiles, from masses that are built up by their ratios from the mode."""
    for i in range(len(prob)):
        p = min(max(prob[i], 0.0), 1.0)
        t = int(trials[i])
        mode = min(int((t + 1) * p), t)
        half_range = int(TAIL_SDS * np.sqrt(t * p * (1 - p))) + TAIL_MARGIN
        low, high = max(mode - half_range, 0), min(mode + half_range, t)
        masses = np.ones(high - low + 1)
        for y in range(mode, high):
            masses[y + 1 - low] = masses[y - low] * (t - y) * p / ((y + 1) * (1 - p))
        for y in range(mode, low, -1):
            masses[y - 1 - low] = masses[y - low] * y * (1 - p) / ((t - y + 1) * p)
        cdf = np.cumsum(masses)
        for g in range(len(uniforms)):
            counts[g, i] = low + np.searchsorted(cdf, uniforms[g, i] * cdf[-1], side="right")
