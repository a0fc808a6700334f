"""Null hypotheses: the surfaces on which a function of the parameters takes a given value."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.families.base import EDGE, ParametricFamily
from confsets_resampling.profile.penalised import Penalised

# A point is on the surface if it misses by less than this many standard errors.
MISS = 1e-6
CORRECTIONS, BISECTIONS = 12, 36


class Quantity(ABC):
    """q smooth functions of θ."""

    linear = False
    # Whether it may pass through infinity and come back from the other side, as a ratio does.
    has_poles = False

    @abstractmethod
    def values(self, thetas: Array) -> Array:
        """Shape (G, q), for a (G, k) stack."""

    @abstractmethod
    def gradients(self, thetas: Array) -> Array:
        """Shape (G, q, k), or (1, q, k) if they are constant."""

    @abstractmethod
    def limits(self, low: Array, high: Array) -> Array:
        """The least and the most that the first function can be, for θ within these bounds."""

    def estimate(self, fit: Estimate) -> Array:
        """Shape (q,), at the maximum of the likelihood."""
        with np.errstate(all="ignore"):
            return np.asarray(self.values(fit.params[None])[0])

    def open_sides(self, fit: Estimate) -> tuple[bool, bool]:
        """Whether separation leaves the first function with no lower, and no upper, bound."""
        estimate = self.estimate(fit)[0]
        return not estimate > -np.inf, not estimate < np.inf


@dataclass(frozen=True, eq=False)
class Combinations(Quantity):
    """matrix @ θ."""

    matrix: Array
    linear = True

    def values(self, thetas: Array) -> Array:
        return np.asarray(thetas @ self.matrix.T)

    def gradients(self, thetas: Array) -> Array:
        return self.matrix[None]

    def limits(self, low: Array, high: Array) -> Array:
        used = self.matrix[0] != 0
        return np.asarray(np.sort(np.array([low, high])[:, used] * self.matrix[0, used], 0).sum(1))

    def estimate(self, fit: Estimate) -> Array:
        return fit.of(self.matrix)

    def open_sides(self, fit: Estimate) -> tuple[bool, bool]:
        return fit.separation.open_sides(self.matrix[0]) if fit.separation else (False, False)


@dataclass(frozen=True, eq=False)
class LogOdds(Quantity):
    """The log-odds of an event at the inputs x."""

    family: ParametricFamily
    x: Array

    # Past this, a probability differs from 0 or 1 by less than a family's differences can show.
    REACH = 16.0

    def _prob(self, thetas: Array) -> Array:
        return np.asarray(np.clip(self.family.prob(thetas, self.x[None]), EDGE, 1 - EDGE))

    def values(self, thetas: Array) -> Array:
        prob = self._prob(thetas)
        return np.asarray(np.log(prob) - np.log1p(-prob))

    def gradients(self, thetas: Array) -> Array:
        prob = self._prob(thetas)[:, :, None]
        return np.asarray(self.family.jacobian(thetas, self.x[None]) / (prob * (1 - prob)))

    def limits(self, low: Array, high: Array) -> Array:
        return np.array([-self.REACH, self.REACH])


@dataclass(frozen=True, eq=False)
class Null:
    """The points of `objective` at which `quantity` equals `target`.

    A point is brought to the surface by the shortest way in the metric of `root`, whose columns
    are a standard error long.
    """

    objective: Penalised
    quantity: Quantity
    target: Array
    root: Array

    def normals(self, points: Array) -> Array:
        basis = self.objective.basis
        if self.quantity.linear:
            return np.asarray(self.quantity.gradients(points) @ basis)
        with np.errstate(all="ignore"):
            gradients = self.quantity.gradients(points @ basis.T)
        return np.asarray(np.nan_to_num(gradients, posinf=0, neginf=0) @ basis)

    def retract(self, points: Array) -> Array:
        """The points moved onto the surface, within the family's bounds; NaN where that fails."""
        objective, missed = self.objective, np.arange(len(points))
        points = np.array(objective.confine(points))
        for _ in range(CORRECTIONS):
            near = points[missed]
            with np.errstate(all="ignore"):
                gaps = self.target - self.quantity.values(near @ objective.basis.T)
                moves = (_right_inverse(self.normals(near) @ self.root) @ gaps[:, :, None])[..., 0]
                moved, lengths = near + moves @ self.root.T, (moves**2).sum(axis=1)
            points[missed] = confined = objective.confine(moved)
            missed = missed[lengths >= MISS**2]  # a NaN has failed for good
            if not len(missed) or (self.quantity.linear and confined is moved):
                return points
        points[missed] = np.nan
        return points

    def between(self, point: Array, ends: Array) -> Array:
        """Where the lines from a point to these ends meet the surface, for a single function."""

        def sides(points: Array) -> Array:
            with np.errstate(all="ignore"):
                values = self.quantity.values(points @ self.objective.basis.T)
            return np.asarray(np.sign(values - self.target))

        own, ends = sides(point[None]), self.objective.confine(ends)
        ends = ends[(sides(ends) == -own)[:, 0]]
        if not len(ends):
            return np.asarray(ends)
        shares = np.zeros((len(ends), 1))
        for step in 0.5 ** np.arange(1, BISECTIONS):
            shares += step * (sides(point + (shares + step) * (ends - point)) == own)
        return self.retract(point + shares * (ends - point))

    def along(self, points: Array, steps: Array) -> Array:
        """Where steps that are tangent to the surface lead."""
        if not self.quantity.linear:
            return self.retract(points + steps)
        # Where the information is all but singular, rounding turns a step off the surface.
        moved = points + steps - steps @ self._across @ self._across.T
        return moved if self.objective.confine(moved) is moved else self.retract(moved)

    @cached_property
    def _across(self) -> Array:
        """Orthonormal columns at right angles to a flat surface."""
        return np.linalg.qr(self.normals(self.root)[0].T)[0]


def _right_inverse(matrices: Array) -> Array:
    lengths = np.linalg.norm(matrices, axis=2)[:, None]
    units = matrices.swapaxes(1, 2) / lengths
    return np.asarray(
        (units if units.shape[2] == 1 else np.linalg.pinv(units).swapaxes(1, 2)) / lengths
    )
