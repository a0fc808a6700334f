"""The search for the nuisance parameters that make a tail largest (Berger and Boos 1994)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import chdtri

from confsets import seeds
from confsets.toolkit import Array
from confsets_resampling.profile.null import Null
from confsets_resampling.profile.tail import Tail
from confsets_resampling.profile.tangent import Tangent

# Where separation leaves the set open, the labels stop changing within so many standard errors.
REACH = 12.0
BISECTIONS = 8


@dataclass(frozen=True)
class Effort:
    """How many rays a search follows each way, the points on each, and the uphill rounds after."""

    rays: int
    stops: int
    rounds: int


class NuisanceSet:
    """The points of a null surface that a likelihood-ratio test at level γ does not reject.

    The likelihood is compared with that at the penalised fit, which can only enlarge the set.
    """

    def __init__(self, null: Null, centre: Array, events: Array, gamma: float) -> None:
        self._null, self.centre, self._events = null, centre, events
        self._tangent = Tangent(null.objective, centre, null.normals(centre[None])[0])
        self._axes = self._tangent.nuisance_axes
        self.dimension = self._axes.shape[1]
        self._lowest = self._logliks(centre[None])[0] - chdtri(max(self.dimension, 1), gamma) / 2

    def _logliks(self, points: Array) -> Array:
        return self._null.objective.logliks(points, self._events)

    def at(self, moves: Array) -> Array:
        """The points that these moves from the centre, in standard errors, lead to."""
        return self._null.along(self.centre, moves @ self._axes.T)

    def within(self, moves: Array) -> Array:
        """The moves from the centre, each cut short where it leaves the set."""
        moves = moves * (REACH / np.linalg.norm(moves, axis=1, keepdims=True).clip(REACH))
        shares = np.zeros((len(moves), 1))
        for step in 0.5 ** np.arange(BISECTIONS):
            tried = np.minimum(shares + step, 1)
            inside = np.asarray(self._logliks(self.at(tried * moves)) >= self._lowest)
            shares[inside] = tried[inside]
        return np.asarray(shares * moves)

    def _move(self, shift: Array) -> Array:
        """The move that comes nearest to a shift of the point."""
        axes = np.hstack([self._axes, self._tangent.tested_axes])
        return np.asarray(np.linalg.lstsq(axes, shift, rcond=0)[0][: self.dimension])

    def like(self, shift: Array) -> Array:
        """The point that stands to the centre as `shift` did to a nearby null's."""
        point = self.at(self.within(self._move(shift)[None]))[0]
        return point if np.isfinite(point).all() else self.centre

    def _rays(self, count: int) -> Array:
        """Stronger and weaker effects; more and fewer events; and then random directions."""
        objective, tangent = self._null.objective, self._tangent
        origin = np.linalg.solve(objective.basis, objective.model.theta)
        noise = seeds.stream(0, "rays").normal(size=(max(count - 2, 0), len(self._events)))
        pushes = np.vstack([tangent.variances, noise * np.sqrt(tangent.variances)])
        rays = np.vstack([self._move(self.centre - origin), pushes @ tangent.nuisance])[:count]
        return np.ones((1, 1)) if self.dimension == 1 else _units(rays)

    def search(self, tails: Callable[[Array], list[Tail]], effort: Effort) -> tuple[Tail, Tail]:
        """The tail at the centre, and the largest that is found."""
        moves = np.zeros((1, self.dimension))
        if self.dimension:
            rays = self._rays(effort.rays)
            ends = self.within(REACH * np.vstack([rays, -rays]))
            stops = effort.stops * max(effort.rays // len(rays), 1)
            moves = np.vstack([moves, *(ends * share for share in np.arange(1, stops + 1) / stops)])
        found = self._visit(tails, moves)
        central = found[0][1]
        for length in 2.0 / 2 ** np.arange(effort.rounds if self.dimension else 0):
            move, best = max(found, key=lambda pair: pair[1].probability)
            uphill = _units((best.drift @ self._tangent.nuisance)[None])
            lengths = length * np.geomspace(2, 0.125, effort.stops)[:, None]
            found += self._visit(tails, self.within(move + lengths * uphill))
        return central, max((tail for _, tail in found), key=lambda tail: tail.probability)

    def _visit(
        self, tails: Callable[[Array], list[Tail]], moves: Array
    ) -> list[tuple[Array, Tail]]:
        points = np.where(moves.any(axis=1, keepdims=True), self.at(moves), self.centre)
        admitted = np.flatnonzero(np.isfinite(self._logliks(points)))
        return (
            list(zip(moves[admitted], tails(points[admitted]), strict=True))
            if len(admitted)
            else []
        )


def _units(rows: Array) -> Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300))
