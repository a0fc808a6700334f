"""A region seen from inside: how far each point is from its edge, and where rays leave it."""

from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.engine.scoring import Engine

# A point accepted this many standard errors out shows that the region has no end that way.
FAR = 1e5


@dataclass(frozen=True)
class Probe:
    """Tests points z, which stand for θ = origin + basis @ z.

    A point is accepted if at least `need` label sets score as badly as the observed one.
    """

    engine: Engine
    need: int
    origin: Array
    basis: Array

    def thetas(self, points: Array) -> Array:
        return np.asarray(self.origin + points @ self.basis.T)

    def admits(self, points: Array) -> Array:
        model = self.engine.model
        with np.errstate(all="ignore"):
            return np.asarray(model.family.admits(self.thetas(points), model.X))

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Each point's support, and roughly the log of its distance over the edge's.

        The second only steers searches. It is infinite where the family does not admit the point.
        """
        labels = self.engine.labels
        m = labels.m
        support, excess = np.zeros(len(points), dtype=int), np.full(len(points), np.inf)
        for rows, scores in self.engine.batches(self.thetas(points)):
            support[rows] = count = labels.support(scores)
            scores = np.clip(scores, -1e100, 1e100)
            observed, lowest = scores[:, labels.position].copy(), scores.min(axis=1)
            scores.partition(m - self.need, axis=1)
            height, edge = observed - lowest, scores[:, m - self.need] - lowest
            tiny = 1e-6 * edge + 1e-30
            # Scores guide where the p-value is at its floor, and p-values where scores are tied.
            by_score = np.log((height + tiny) / (edge + tiny))
            by_rank = np.log(np.log(count / (m + 1)) / np.log((self.need - 0.5) / (m + 1)))
            excess[rows] = (by_score + by_rank) / 4
        return support, excess

    def edges(self, directions: Array, steps: int = 6, most: float = FAR) -> Array:
        """About how many times each direction fits into the region; inf if `most` times do."""
        count = len(directions)
        inner, outer, radii = np.zeros(count), np.full(count, np.inf), np.ones(count)
        active = np.arange(count)
        for step in range(steps + 40):
            support, excess = self(radii[active, None] * directions[active])
            inside = support >= self.need
            inner[active[inside]], outer[active[~inside]] = (
                radii[active[inside]],
                radii[active[~inside]],
            )
            low, high, tried = inner[active], outer[active], radii[active]
            guess = tried * np.exp(-np.clip(excess, -1.5, 1.5))
            # Push each guess a little past the edge, and further the longer a side stays open.
            guess *= np.where(inside, 1 + 0.01 * 3.0**step, 1 / (1 + 0.01 * 3.0**step))
            closed = (low > 0) & np.isfinite(high)
            gap = np.where(closed, high - low, 0)
            between = np.clip(guess, low + 0.2 * gap, np.where(closed, high - 0.2 * gap, np.inf))
            radii[active] = np.clip(np.where(closed, between, guess), tried / 16, tried * 16)
            fine = closed & ((gap < 0.03 * low) | (step >= steps))
            active = active[~(fine | (low >= most) | (high < 1e-16))]
            if not len(active):
                break
        return np.where(inner >= most, np.inf, inner)
