"""An evolutionary search for the accepted θ at which a function is largest.

The boundary of a rank test's region is ragged, and in small samples it has several local extremes,
so no gradient method serves. Every point that is returned was accepted by the test itself. A
projection can therefore be too short, but never too long.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array, progress
from confsets_resampling.intervals.probe import MIN_RADIUS, Probe
from confsets_resampling.tolerances import UNBOUNDED_ERRORS

type Objective = Callable[[Array], Array]

# Every constant here is a judgement. tests/studies/exact_search.py measures what the search misses.
# A step is a fraction of the region's width across the direction of search.
OFFSPRING = 10  # of each parent, in each generation

# Measuring the region: rays across the direction of search, their first radius in standard errors,
# and the steps along each. The width is at most MAX_ASPECT times the length.
CROSS_RAYS = 5
CROSS_RADIUS = 4
MEASURING_STEPS = 3
MAX_ASPECT = 10
# Each population starts on a ray whose slope, against the direction of search, is a power of a
# number from 0 to MAX_SLOPE_ROOT. Past SLOPE_DIMENSIONS parameters, slopes shrink as 1/√k.
MAX_SLOPE_ROOT = 1.5
SLOPE_POWER = 1.5
SLOPE_DIMENSIONS = 3
STARTING_STEPS = 2

# Evolution: the first and last step of each stage, and the radial noise as a fraction of the step.
EXPLORING_STEPS = 0.45, 0.2
REFINING_STEPS = 0.2, 0.05
RADIAL_NOISE = 0.1
# An offspring is moved to its estimated boundary by a log-factor in this range. Its fitness is the
# objective there, less this fraction of what the move changed.
LOG_DISTANCE_RANGE = -0.3, 0.7
EXTRAPOLATION_DISCOUNT = 0.3
# The next centre is this weighted mean of the fittest offspring. If none is admitted, it is their
# plain mean, shrunk towards the origin.
RECOMBINATION_WEIGHTS = 0.6, 0.25, 0.15
RETREAT = 0.9

# Polishing: the best points' number, their log-uniform steps, and the most that an offspring leads
# the best point by, as a fraction of the region's length.
POLISHED_POINTS = 4
POLISHING_STEPS = 0.01, 0.4
MAX_LEAD = 0.1

# Long jumps: their number in a round, and the range of log₁₀ of their size over the parent's
# radius. A parent's rank is a uniform to this power, which favours the best.
JUMPS = 6 * OFFSPRING
LOG_JUMP_RANGE = -2, 0
PARENT_RANK_POWER = 6
# Jumping ends after so many rounds in a row that gain less than this fraction.
IDLE_ROUNDS = 3
MIN_GAIN = 0.003
MAX_ROUNDS = 60


@dataclass(frozen=True)
class Effort:
    """How many populations (islands) a search has, and the generations of its three stages."""

    islands: int
    exploring: int
    refining: int
    polishing: int


class Archive:
    """The accepted points that a search has met, starting with the origin, and their values."""

    def __init__(self, probe: Probe, objective: Objective) -> None:
        self.probe, self._objective = probe, objective
        self.points = np.zeros((1, probe.basis.shape[1]))
        self.values = self.evaluate(self.points)

    def evaluate(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            values = self._objective(self.probe.thetas(points))
        return np.where(np.isnan(values), -np.inf, values)

    def add(self, accepted: Array) -> None:
        if len(accepted):
            self.points = np.vstack([self.points, accepted])
            self.values = np.concatenate([self.values, self.evaluate(accepted)])

    def test(self, points: Array) -> Array:
        """Keep the points that the rank test accepts, and return every point's log-distance."""
        n_as_extreme, log_distances = self.probe(points)
        self.add(points[n_as_extreme >= self.probe.critical_count])
        return log_distances

    def ranked(self) -> Array:
        """The points, the best first."""
        return np.asarray(self.points[np.argsort(-self.values, kind="stable")])


class BoundarySearch:
    """The search for the largest `objective(θ)` over the probe's region.

    `direction` is the unit vector along which the objective increases at the origin.
    """

    def __init__(
        self, probe: Probe, objective: Objective, direction: Array, rng: np.random.Generator
    ) -> None:
        self._probe, self._direction, self._rng = probe, direction, rng
        self._archive = Archive(probe, objective)
        self._k = len(direction)

    def run(self, effort: Effort) -> Array:
        """Accepted points, the best first."""
        across = CROSS_RADIUS * self._perpendicular(CROSS_RAYS if self._k > 1 else 0)
        radii = self._radii(np.vstack([2 * self._direction, across]), MEASURING_STEPS)
        length = 2 * radii[0]
        self._archive.add(length * self._direction[None])
        if radii[0] == UNBOUNDED_ERRORS:
            return self._archive.ranked()[:1]
        length = max(length, MIN_RADIUS)
        width = 0.0
        if self._k > 1:
            width = min(CROSS_RADIUS * np.median(radii[1:]), MAX_ASPECT * max(length, 2))

        centres = self._starting_centres(effort.islands, length, width)
        if self._k > 1:
            centres = self._evolve(centres, width, np.geomspace(*EXPLORING_STEPS, effort.exploring))
            self._evolve(centres, width, np.geomspace(*REFINING_STEPS, effort.refining))
        for _ in progress(range(effort.polishing), "searching"):
            self._polish(length, width)
        self._jump()
        return self._archive.ranked()

    def _radii(self, rays: Array, steps: int) -> Array:
        return np.minimum(self._probe.boundary_radii(rays, steps), UNBOUNDED_ERRORS)

    def _perpendicular(self, *shape: int) -> Array:
        """Random vectors of about unit length, perpendicular to the direction of search."""
        noise = self._rng.standard_normal((*shape, self._k))
        noise -= (noise @ self._direction)[..., None] * self._direction
        return np.asarray(noise / np.sqrt(max(self._k - 1, 1)))

    def _starting_centres(self, count: int, length: float, width: float) -> Array:
        """Points on the boundary, from straight ahead to well off to the side."""
        slopes = np.linspace(0, MAX_SLOPE_ROOT, count)[:, None] ** SLOPE_POWER
        slopes /= max(1, self._k / SLOPE_DIMENSIONS) ** 0.5
        rays = length * self._direction + width * slopes * self._perpendicular(count)
        rays /= np.hypot(1, slopes)
        centres = rays * self._radii(rays, STARTING_STEPS)[:, None]
        self._archive.add(centres)
        return np.asarray(centres)

    def _evolve(self, centres: Array, width: float, steps: Array) -> Array:
        """Run one generation for each step size, and return the better half of the populations."""
        shape = len(centres), OFFSPRING
        for step in progress(steps, "searching"):
            sizes = width * step * np.exp(0.5 * self._rng.standard_normal((*shape, 1)))
            moves = sizes * self._perpendicular(*shape)
            stretches = 1 + RADIAL_NOISE * step * self._rng.standard_normal((*shape, 1))
            centres, fitness = self._recombine((centres[:, None] + moves) * stretches)
        return np.asarray(centres[np.argsort(-fitness, kind="stable")[: max(2, len(centres) // 2)]])

    def _recombine(self, offspring: Array) -> tuple[Array, Array]:
        """Each population's next centre and best fitness, from its (OFFSPRING, k) points."""
        points = offspring.reshape(-1, self._k)
        log_distances = self._archive.test(points)
        boundary = points * np.exp(-np.clip(log_distances, *LOG_DISTANCE_RANGE))[:, None]
        boundary = np.where(self._probe.admits(boundary)[:, None], boundary, points)
        at_point, at_boundary = self._archive.evaluate(points), self._archive.evaluate(boundary)
        with np.errstate(invalid="ignore"):
            usable = np.isfinite(log_distances + at_point + at_boundary)
            discounted = at_boundary - EXTRAPOLATION_DISCOUNT * abs(at_boundary - at_point)
        fitness = np.where(usable, discounted, -np.inf).reshape(offspring.shape[:2])

        order = np.argsort(-fitness, axis=1, kind="stable")[:, : len(RECOMBINATION_WEIGHTS)]
        fittest = np.take_along_axis(boundary.reshape(offspring.shape), order[:, :, None], axis=1)
        centres = np.tensordot(fittest, RECOMBINATION_WEIGHTS, axes=(1, 0))
        best = fitness.max(axis=1)
        return np.where(np.isfinite(best)[:, None], centres, RETREAT * offspring.mean(axis=1)), best

    def _polish(self, length: float, width: float) -> None:
        """Try points beside the best few, and a little ahead of the best of all."""
        best = self._archive.ranked()[:POLISHED_POINTS]
        parents = np.repeat(best, OFFSPRING, axis=0)
        count = len(parents)
        shortest, longest = POLISHING_STEPS
        sizes = np.exp(self._rng.uniform(np.log(shortest), np.log(longest), (count, 1)))
        lags = (best[0] - parents) @ self._direction
        leads = lags + length * MAX_LEAD * self._rng.random(count) ** 3
        beside = parents + width * sizes * self._perpendicular(count)
        self._archive.test(beside + leads[:, None] * self._direction)

    def _jump(self) -> None:
        """Jump from accepted points at every scale, for as long as that improves the best.

        A region can have a thin arm or a separate piece, which steps along its boundary miss.
        """
        archive, rng = self._archive, self._rng
        idle_rounds = 0
        for _ in progress(range(MAX_ROUNDS), "searching"):
            before = archive.values.max()
            ranked = archive.ranked()
            if idle_rounds == IDLE_ROUNDS or np.linalg.norm(ranked[0]) >= UNBOUNDED_ERRORS:
                return
            parents = ranked[(len(ranked) * rng.random(JUMPS) ** PARENT_RANK_POWER).astype(int)]
            sizes = 10 ** rng.uniform(*LOG_JUMP_RANGE, (JUMPS, 1))
            noise = rng.standard_normal(parents.shape) / np.sqrt(self._k)
            jumps = noise * np.linalg.norm(parents, axis=1, keepdims=True).clip(1)
            outwards = parents * rng.random((JUMPS, 1))
            archive.test(parents + sizes * (jumps + outwards))
            gained = archive.values.max() - before > MIN_GAIN * (before - archive.values[0])
            idle_rounds = 0 if gained else idle_rounds + 1
