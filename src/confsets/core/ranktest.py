"""The exact Monte Carlo test: rank the observed responses among sets drawn under a candidate."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from confsets import seeds
from confsets.core.family import Distribution
from confsets.toolkit import Array, blocks, progress, read_only

# Numerical: scores this close, relatively, are tied. Counting more ties only widens an interval.
TIE_TOLERANCE = 1e-7
UNIFORMS_PER_BLOCK = 2**21  # a judgement about memory: 16 MB


class RankTest:
    r"""m sets of responses: the observed one, and m - 1 that follow the candidate's means.

    The uniforms behind them are drawn once, so that the region is one fixed set. The observed set
    sits at a random `position` π. With scores :math:`Z_1, \dots, Z_m`, its rank is

    .. math:: R = 1 + \#\{i < \pi : Z_i \le Z_\pi\} + \#\{i > \pi : Z_i < Z_\pi\}

    Under the true means the sets are exchangeable, so R is uniform on 1, ..., m for any scores.
    """

    def __init__(self, distribution: Distribution, y: Array, m: int, seed: int) -> None:
        self.distribution, self.y, self.m, self.seed = distribution, y, m, seed
        self.position = int(seeds.stream(seed, "position").integers(m))

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker draws the uniforms again.
        return type(self), (self.distribution, self.y, self.m, self.seed)

    def uniform_blocks(self) -> Iterator[tuple[slice, Array]]:
        """A few observations at a time, and their (observations, m) uniforms."""
        rng = seeds.stream(self.seed, "labels")
        for part in progress(blocks(len(self.y), self.m, UNIFORMS_PER_BLOCK), "resampling"):
            yield part, rng.random((part.stop - part.start, self.m))

    def _sets(self, uniforms: Array, mean: Array, part: slice) -> Array:
        responses = self.distribution.draw(uniforms, mean[part])
        responses[self.position] = self.y[part]
        return responses

    def stream(self, mean: Array) -> Iterator[tuple[slice, Array]]:
        """The matrix of responses a few columns at a time."""
        for part, uniforms in self.uniform_blocks():
            yield part, self._sets(uniforms.T, mean, part)

    @cached_property
    def uniforms(self) -> Array:
        """Shape (m, n)."""
        uniforms = np.empty((self.m, len(self.y)))
        for part, block in self.uniform_blocks():
            uniforms[:, part] = block.T
        return uniforms

    def matrix(self, mean: Array) -> Array:
        """The read-only (m, n) responses."""
        return read_only(self._sets(self.uniforms, mean, slice(None)))

    def rank(self, scores: Array) -> Array:
        """The observed set's rank R in each row of (G, m) scores."""
        observed = scores[:, self.position, None]
        before = np.count_nonzero(scores[:, : self.position] <= observed, axis=1)
        after = np.count_nonzero(scores[:, self.position :] < observed, axis=1)
        return np.asarray(1 + before + after)

    def n_as_extreme(self, scores: Array) -> Array:
        r"""The number of sets as extreme as the observed one, ties included: m times the p-value.

        .. math:: \#\{i : Z_i \ge Z_\pi - \varepsilon |Z_\pi|\}, \qquad \varepsilon = 10^{-7}
        """
        observed = scores[:, self.position, None]
        threshold = observed * (1 - TIE_TOLERANCE * np.sign(observed))
        return np.asarray(np.count_nonzero(scores >= threshold, axis=1))
