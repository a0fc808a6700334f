"""The rank test in local coordinates: how far a point is from the boundary, and where rays exit."""

from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.engine.scoring import Engine
from confsets_resampling.tolerances import UNBOUNDED_ERRORS

# Numerical: scores are clipped at this size, and a floor, relative and absolute, is added to each
# before their ratio is taken.
MAX_SCORE = 1e100
RELATIVE_SCORE_FLOOR = 1e-6
SCORE_FLOOR = 1e-30
# Numerical: a shorter radius is 0.
MIN_RADIUS = 1e-16

# The search along a ray, a judgement. It affects the evaluations needed, and the precision.
# A guess changes the log-radius by at most this much.
MAX_LOG_CORRECTION = 1.5
# It is then pushed past the boundary by a fraction that grows by a factor with each step.
OVERSHOOT = 0.01
OVERSHOOT_GROWTH = 3.0
# It stays this fraction of a bracket from the bracket's ends, and within a factor of the last try.
BRACKET_MARGIN = 0.2
MAX_FACTOR = 16
# A ray is done once its bracket is this fraction of its radius.
RELATIVE_WIDTH = 0.03
# The further steps that a ray gets while it has no bracket.
BRACKETING_STEPS = 40


@dataclass(frozen=True)
class Probe:
    """Tests points z, which stand for θ = origin + basis @ z.

    A point is accepted if at least `critical_count` label sets score as badly as the observed one.
    """

    engine: Engine
    critical_count: int
    origin: Array
    basis: Array

    def thetas(self, points: Array) -> Array:
        return np.asarray(self.origin + points @ self.basis.T)

    def admits(self, points: Array) -> Array:
        model = self.engine.model
        with np.errstate(all="ignore"):
            return np.asarray(model.family.admits(self.thetas(points), model.X))

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Each point's number of label sets as extreme as the observed one, and its log-distance.

        The log-distance estimates log(the point's radius / the boundary's radius), and only steers
        searches. It is infinite where the family does not admit the point.
        """
        n_as_extreme = np.zeros(len(points), dtype=int)
        log_distances = np.full(len(points), np.inf)
        for rows, scores in self.engine.batches(self.thetas(points)):
            counts = self.engine.labels.n_as_extreme(scores)
            n_as_extreme[rows] = counts
            log_distances[rows] = self._log_distances(scores, counts)
        return n_as_extreme, log_distances

    def _log_distances(self, scores: Array, n_as_extreme: Array) -> Array:
        """The mean of two estimates, since a score and -log p both grow as the squared radius.

        Scores are informative where the p-value is at its floor, and p-values where scores tie.
        """
        labels = self.engine.labels
        m = labels.m
        scores = np.clip(scores, -MAX_SCORE, MAX_SCORE)
        lowest = scores.min(axis=1)
        observed = scores[:, labels.position] - lowest
        scores.partition(m - self.critical_count, axis=1)
        critical = scores[:, m - self.critical_count] - lowest
        floor = RELATIVE_SCORE_FLOOR * critical + SCORE_FLOOR
        by_score = np.log((observed + floor) / (critical + floor))
        log_alpha = np.log((self.critical_count - 0.5) / (m + 1))
        by_pvalue = np.log(np.log(n_as_extreme / (m + 1)) / log_alpha)
        return np.asarray((by_score + by_pvalue) / 4)

    def boundary_radii(self, directions: Array, steps: int) -> Array:
        """The largest accepted multiple of each direction that is found; inf if it is unbounded.

        A ray whose boundary has been bracketed stops after `steps` steps at the latest.
        """
        count = len(directions)
        inner, outer, radii = np.zeros(count), np.full(count, np.inf), np.ones(count)
        active = np.arange(count)
        for step in range(steps + BRACKETING_STEPS):
            tried = radii[active]
            n_as_extreme, log_distances = self(tried[:, None] * directions[active])
            inside = n_as_extreme >= self.critical_count
            inner[active[inside]] = tried[inside]
            outer[active[~inside]] = tried[~inside]
            low, high = inner[active], outer[active]

            guess = tried * np.exp(-np.clip(log_distances, -MAX_LOG_CORRECTION, MAX_LOG_CORRECTION))
            overshoot = 1 + OVERSHOOT * OVERSHOOT_GROWTH**step
            guess *= np.where(inside, overshoot, 1 / overshoot)
            bracketed = (low > 0) & np.isfinite(high)
            width = np.where(bracketed, high - low, 0)
            within = np.clip(guess, low + BRACKET_MARGIN * width, high - BRACKET_MARGIN * width)
            guess = np.where(bracketed, within, guess)
            radii[active] = np.clip(guess, tried / MAX_FACTOR, tried * MAX_FACTOR)

            located = bracketed & ((width < RELATIVE_WIDTH * low) | (step >= steps))
            active = active[~(located | (low >= UNBOUNDED_ERRORS) | (high < MIN_RADIUS))]
            if not len(active):
                break
        return np.where(inner >= UNBOUNDED_ERRORS, np.inf, inner)
