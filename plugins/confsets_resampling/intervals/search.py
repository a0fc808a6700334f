"""Searches on the true ranks: for a region's farthest point, and for its most central one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array, progress
from confsets_resampling.intervals.probe import FAR, Probe

Objective = Callable[[Array], Array]

BROOD = 10
ELITE = 3
# Roaming ends after so many rounds in a row that add less than this share to the reach.
IDLE_ROUNDS, GAIN, MOST_ROUNDS = 3, 0.003, 60


@dataclass(frozen=True)
class Effort:
    """How many restarts a search makes, and how long each of its three stages runs."""

    islands: int
    exploring: int
    refining: int
    polishing: int


class Record:
    """A probe that remembers the accepted points, and the best of them."""

    def __init__(self, probe: Probe, objective: Objective) -> None:
        self.probe, self.objective = probe, objective
        self.points = np.zeros((1, probe.basis.shape[1]))
        self.values = self.value(self.points)

    def value(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            values = self.objective(self.probe.thetas(points))
        return np.where(np.isnan(values), -np.inf, values)

    def add(self, accepted: Array) -> None:
        if len(accepted):
            self.points = np.vstack([self.points, accepted])
            self.values = np.concatenate([self.values, self.value(accepted)])

    def test(self, points: Array) -> Array:
        support, excess = self.probe(points)
        self.add(points[support >= self.probe.need])
        return excess

    def best(self, count: int) -> Array:
        return np.asarray(self.points[np.argsort(-self.values, kind="stable")[:count]])


def climb(
    probe: Probe, objective: Objective, heading: Array, effort: Effort, rng: np.random.Generator
) -> Array:
    """Accepted points, the best first, from a search for the largest `objective(θ)`.

    `heading` is the unit direction in which the objective rises at the origin. The edge is
    ragged and, in small samples, has several peaks, so islands of points evolve along it apart.
    """
    record, k = Record(probe, objective), len(heading)

    def sideways(*shape: int) -> Array:
        noise = rng.standard_normal((*shape, k))
        noise -= (noise @ heading)[..., None] * heading
        return np.asarray(noise / np.sqrt(max(k - 1, 1)))

    radii = np.minimum(probe.edges(np.vstack([2 * heading, 4 * sideways(5 * (k > 1))]), 3), FAR)
    length = 2 * radii[0]
    record.add(length * heading[None])
    if radii[0] == FAR:
        return record.best(1)
    length = max(length, 1e-16)
    width = min(4 * np.median(radii[1:]), 10 * max(length, 2)) if k > 1 else 0.0

    spread = np.linspace(0, 1.5, effort.islands)[:, None] ** 1.5 / max(1, k / 3) ** 0.5
    rays = (length * heading + width * spread * sideways(effort.islands)) / np.hypot(1, spread)
    centres = rays * np.minimum(probe.edges(rays, 2), FAR)[:, None]
    record.add(centres)
    stages = [(effort.exploring, 0.45, 0.2), (effort.refining, 0.2, 0.05)]
    for generations, first, last in stages if k > 1 else []:
        for step in progress(np.geomspace(first, last, generations), "searching"):
            shape = len(centres), BROOD
            moves = width * step * np.exp(0.5 * rng.standard_normal((*shape, 1))) * sideways(*shape)
            stretch = 1 + 0.1 * step * rng.standard_normal((*shape, 1))
            centres, reach = _select(record, (centres[:, None] + moves) * stretch)
        centres = centres[np.argsort(-reach, kind="stable")[: max(2, len(centres) // 2)]]

    for _ in progress(range(effort.polishing), "searching"):
        best = record.best(4)
        parents = np.repeat(best, BROOD, axis=0)
        sizes = np.exp(rng.uniform(np.log(0.01), np.log(0.4), (len(parents), 1)))
        leads = (best[0] - parents) @ heading + length * 0.1 * rng.random(len(parents)) ** 3
        record.test(parents + width * sizes * sideways(len(parents)) + leads[:, None] * heading)
    _roam(record, rng)
    return record.best(len(record.points))


def _roam(record: Record, rng: np.random.Generator) -> None:
    """Leap from accepted points at every scale, for as long as that leads further.

    A region can have a thin arm or an island, which steps along its edge do not find.
    """
    idle, count = 0, 6 * BROOD
    for _ in progress(range(MOST_ROUNDS), "searching"):
        before, ranked = record.values.max(), record.best(len(record.points))
        if idle == IDLE_ROUNDS or np.linalg.norm(ranked[0]) >= FAR:
            return
        parents = ranked[(len(ranked) * rng.random(count) ** 6).astype(int)]
        sizes = 10 ** rng.uniform(-2, 0, (count, 1))
        noise = rng.standard_normal(parents.shape) / np.sqrt(parents.shape[1])
        leaps = noise * np.linalg.norm(parents, axis=1, keepdims=True).clip(1)
        record.test(parents + sizes * (leaps + parents * rng.random((count, 1))))
        gained = record.values.max() - before > GAIN * (before - record.values[0])
        idle = 0 if gained else idle + 1


def _select(record: Record, broods: Array) -> tuple[Array, Array]:
    """Each island's next centre on the edge, and how far it is thought to reach."""
    points = broods.reshape(-1, broods.shape[2])
    excess = record.test(points)
    edges = points * np.exp(-np.clip(excess, -0.3, 0.7))[:, None]
    edges = np.where(record.probe.admits(edges)[:, None], edges, points)
    here, there = record.value(points), record.value(edges)
    # The further a point is from the edge, the less its estimate of the edge is worth.
    with np.errstate(invalid="ignore"):
        reach = np.where(
            np.isfinite(excess + here + there), there - 0.3 * abs(there - here), -np.inf
        )
    reach = reach.reshape(broods.shape[:2])
    order = np.argsort(-reach, axis=1, kind="stable")[:, :ELITE]
    elite = np.take_along_axis(edges.reshape(broods.shape), order[:, :, None], axis=1)
    centres = np.tensordot(elite, [0.6, 0.25, 0.15], axes=(1, 0))
    best = reach.max(axis=1)
    return np.where(np.isfinite(best)[:, None], centres, 0.9 * broods.mean(axis=1)), best


def descend(
    probe: Probe,
    starts: Array,
    generations: int,
    rng: np.random.Generator,
    enough: float = np.inf,
) -> tuple[Array, int]:
    """The best-supported point found from `starts`, and its support; stops early at `enough`."""
    points, k = starts, starts.shape[1]
    support, excess = probe(points)
    step, gained = 1.0, 0
    for generation in progress(range(generations if k else 0), "searching"):
        hopeless = generation >= generations // 3 and 0.7 < excess.min() < np.inf and step < 0.5
        stale = generation - gained > generations // 4 and support.max() > 1
        if support.max() >= min(enough, probe.engine.labels.m) or hopeless or stale:
            break
        elite = points[np.lexsort((excess, -support))[:ELITE]]
        parents = np.repeat(np.vstack([elite, elite.mean(axis=0)]), BROOD, axis=0)
        sizes = step * np.exp(rng.standard_normal(len(parents)))
        brood = parents + sizes[:, None] * rng.standard_normal(parents.shape) / np.sqrt(k)
        new_support, new_excess = probe(brood)
        # The steps that did best set the size of the next.
        winners = sizes[np.argsort(new_excess, kind="stable")[: BROOD // 2]]
        step = float(np.clip(np.sqrt(step * np.exp(np.log(winners).mean())), 0.1, 100))
        if new_support.max() > 1.02 * support.max():
            gained = generation
        points = np.vstack([points, brood])
        support, excess = np.r_[support, new_support], np.r_[excess, new_excess]
    best = np.lexsort((excess, -support))[0]
    return points[best], int(support[best])
