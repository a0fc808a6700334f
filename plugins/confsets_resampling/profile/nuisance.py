"""The confidence set for the nuisance parameters, and the search for its largest tail."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import chdtri

from confsets import seeds
from confsets.toolkit import Array
from confsets_resampling.profile.efficient_score import ScoreDecomposition
from confsets_resampling.profile.null import NullSurface
from confsets_resampling.profile.tail import Tail
from confsets_resampling.tolerances import TINY

type TailFunction = Callable[[Array], list[Tail]]

# Lengths are in standard errors. They are a judgement, checked by tests/studies/exact_search.py.
# Where separation leaves the set unbounded it is cut at this radius, by which the labels drawn
# have stopped changing.
MAX_RADIUS = 12.0
# The scale of the first round of gradient ascent, which halves with each round, and the longest
# and shortest multiples of it that a round tries.
ASCENT_SCALE = 2.0
ASCENT_MULTIPLES = 2, 0.125
# Numerical: the set's boundary is located to 2⁻⁷ of a move.
BISECTIONS = 8


@dataclass(frozen=True)
class SearchEffort:
    """The rays that a search follows both ways, the points on each, and the rounds of ascent."""

    rays: int
    points_per_ray: int
    ascent_rounds: int


class NuisanceSet:
    r"""A likelihood-ratio confidence set for θ within the null surface, at level 1 - γ.

    .. math::

        C_\gamma = \{\theta : \psi(\theta) = \psi_0,\
        2\,[\ell(\tilde\theta; y) - \ell(\theta; y)] \le \chi^2_{k - q}(1 - \gamma)\}

    Here ℓ has no penalty, y is `events`, k - q is `dimension`, and :math:`\tilde\theta` is
    `centre`, the penalised fit under the null. Using that in place of the maximiser of ℓ can only
    enlarge the set. The χ² cutoff is a large-sample one.

    A *move* is a (k - q,) vector from the centre along the surface, in standard errors.
    """

    def __init__(self, surface: NullSurface, centre: Array, events: Array, gamma: float) -> None:
        self.centre = centre
        self._surface = surface
        self._events = events
        normals = surface.normals(centre[None])[0]
        self._score = ScoreDecomposition(surface.objective, centre, normals)
        self.dimension = self._score.nuisance_axes.shape[1]
        cutoff = chdtri(max(self.dimension, 1), gamma)
        self._min_loglik = self._logliks(centre[None])[0] - cutoff / 2

    def _logliks(self, points: Array) -> Array:
        return self._surface.objective.logliks(points, self._events)

    def points_at(self, moves: Array) -> Array:
        """The points of the surface that these moves lead to."""
        return self._surface.step(self.centre, moves @ self._score.nuisance_axes.T)

    def truncate(self, moves: Array) -> Array:
        """The moves, each shortened to where it leaves the set."""
        lengths = np.linalg.norm(moves, axis=1, keepdims=True)
        moves = moves * (MAX_RADIUS / lengths.clip(MAX_RADIUS))
        fractions = np.zeros((len(moves), 1))
        for step in 0.5 ** np.arange(BISECTIONS):
            tried = np.minimum(fractions + step, 1)
            inside = np.asarray(self._logliks(self.points_at(tried * moves)) >= self._min_loglik)
            fractions[inside] = tried[inside]
        return np.asarray(fractions * moves)

    def _move_of(self, shift: Array) -> Array:
        """The nuisance coordinates of a (k,) difference between points."""
        axes = np.hstack([self._score.nuisance_axes, self._score.tested_axes])
        return np.asarray(np.linalg.lstsq(axes, shift, rcond=0)[0][: self.dimension])

    def shifted_centre(self, shift: Array) -> Array:
        """The point of the set that matches a shift from the centre of a nearby null's set."""
        point = self.points_at(self.truncate(self._move_of(shift)[None]))[0]
        return point if np.isfinite(point).all() else self.centre

    def _rays(self, count: int) -> Array:
        """Unit moves: towards stronger effects, towards more events, and then at random."""
        if self.dimension == 1:
            return np.ones((1, 1))
        objective, variances = self._surface.objective, self._score.variances
        stronger = self._move_of(self.centre - objective.points_of(objective.model.theta))
        noise = seeds.stream(0, "rays").normal(size=(max(count - 2, 0), len(self._events)))
        residuals = np.vstack([variances, noise * np.sqrt(variances)])
        rays = np.vstack([stronger, residuals @ self._score.nuisance_weights])
        return _unit_rows(rays[:count])

    def search(self, tails_at: TailFunction, effort: SearchEffort) -> tuple[Tail, Tail]:
        r"""The tail at the centre, and the largest tail found in the set.

        The second approximates :math:`\sup_{\theta \in C_\gamma} \pi(\theta)` from below. The
        search evaluates `tails_at` along rays to the boundary, and then follows the gradient of
        the tail probability from the best point.
        """
        centre = np.zeros((1, self.dimension))
        if not self.dimension:
            ((_, only),) = self._evaluate(tails_at, centre)
            return only, only

        rays = self._rays(effort.rays)
        ends = self.truncate(MAX_RADIUS * np.vstack([rays, -rays]))
        count = effort.points_per_ray * max(effort.rays // len(rays), 1)
        along_rays = [ends * fraction for fraction in np.arange(1, count + 1) / count]
        visited = self._evaluate(tails_at, np.vstack([centre, *along_rays]))
        _, central = visited[0]

        for scale in ASCENT_SCALE / 2 ** np.arange(effort.ascent_rounds):
            move, best = max(visited, key=lambda pair: pair[1].probability)
            uphill = _unit_rows((best.gradient @ self._score.nuisance_weights)[None])
            lengths = scale * np.geomspace(*ASCENT_MULTIPLES, effort.points_per_ray)[:, None]
            visited += self._evaluate(tails_at, self.truncate(move + lengths * uphill))
        return central, max((tail for _, tail in visited), key=lambda tail: tail.probability)

    def _evaluate(self, tails_at: TailFunction, moves: Array) -> list[tuple[Array, Tail]]:
        """Each move that the family admits, with its tail."""
        points = np.where(moves.any(axis=1, keepdims=True), self.points_at(moves), self.centre)
        admitted = np.flatnonzero(np.isfinite(self._logliks(points)))
        if not len(admitted):
            return []
        return list(zip(moves[admitted], tails_at(points[admitted]), strict=True))


def _unit_rows(rows: Array) -> Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + TINY))
