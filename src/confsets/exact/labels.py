"""The m label sets of a fit: the observed one, and m - 1 that follow the candidate."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from confsets import limits, seeds
from confsets.errors import OptionError
from confsets.toolkit import Array, blocks, number, progress

# Scores this close are equal but for rounding. Counting more ties only widens an interval.
TIE = 1e-7


def read_m(m: object) -> int:
    count = int(number("m", m, 1, whole=True))
    limits.enforce("label sets (m)", count, "A few thousand are enough.")
    return count


def top_rank(alpha: float, m: int) -> int:
    """q, the largest rank that the level 1 - alpha accepts."""
    rejected = int(alpha * m + 1e-9)  # 0.18 * 1000 falls just short of 180
    if rejected < 1:
        raise OptionError(
            f"With m={m} no test rejects at alpha={alpha:g}. Raise m to at least "
            f"{np.ceil(1 / alpha - 1e-9):.0f}."
        )
    return max(m - rejected, 1)


class Labels:
    """Uniforms drawn once, so that the region is one fixed set: a label is `uniform < p`.

    The observed set sits at a random position, under uniforms that no p can pass. Ties break by
    position, so its rank is uniform for any function of the label matrix.
    """

    def __init__(self, y: Array, m: int, seed: int) -> None:
        self.y, self.m, self.seed = y, m, seed
        self.position = int(seeds.stream(seed, "position").integers(m))

    def __reduce__(self) -> tuple[Any, ...]:
        return Labels, (self.y, self.m, self.seed)  # a worker draws the uniforms again

    def _uniform_blocks(self) -> Iterator[tuple[slice, Array]]:
        rng = seeds.stream(self.seed, "labels")
        for part in progress(blocks(len(self.y), self.m, 2**21), "resampling"):
            uniforms = rng.random((part.stop - part.start, self.m))
            uniforms[:, self.position] = np.where(self.y[part] == 1, -1.0, 2.0)
            yield part, uniforms

    def stream(self, prob: Array) -> Iterator[tuple[slice, Array]]:
        """The label matrix a few columns at a time."""
        for part, uniforms in self._uniform_blocks():
            yield part, np.less(uniforms, prob[part, None], out=uniforms).T

    @cached_property
    def _uniforms(self) -> Array:
        uniforms = np.empty((self.m, len(self.y)))
        for part, block in self._uniform_blocks():
            uniforms[:, part] = block.T
        return uniforms

    def matrix(self, prob: Array) -> Array:
        """The read-only (m, n) labels."""
        labels = np.empty_like(self._uniforms)
        np.less(self._uniforms, prob, out=labels)
        labels.flags.writeable = False
        return labels

    @cached_property
    def ladder(self) -> tuple[Array, Array]:
        """Each observation's uniforms in rising order, and the label set that owns each.

        The uniforms are fenced by -inf and inf.
        """
        rungs = np.empty((len(self.y), self.m + 2))
        rungs[:, 0], rungs[:, -1] = -np.inf, np.inf
        owners = np.empty((len(self.y), self.m), dtype=np.int32)
        for part, block in self._uniform_blocks():
            owners[part] = order = np.argsort(block, axis=1)
            rungs[part, 1:-1] = np.take_along_axis(block, order, axis=1)
        return rungs, owners

    def rank(self, scores: Array) -> Array:
        """The observed set's rank, from 1 to m, in each row of (G, m) scores."""
        observed = scores[:, self.position, None]
        before = np.count_nonzero(scores[:, : self.position] <= observed, axis=1)
        return np.asarray(
            1 + before + np.count_nonzero(scores[:, self.position :] < observed, axis=1)
        )

    def support(self, scores: Array) -> Array:
        """m times the p-value, with ties counted in the candidate's favour."""
        observed = scores[:, self.position, None]
        lowest = observed * (1 - TIE * np.sign(observed))
        return np.asarray(np.count_nonzero(scores >= lowest, axis=1))
