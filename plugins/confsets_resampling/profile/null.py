"""Null hypotheses ψ(θ) = ψ₀: the quantities ψ, and the surfaces that they define."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.families.base import PROBABILITY_FLOOR, ParametricFamily
from confsets_resampling.profile.penalised import PenalisedLikelihood

# Numerical: a point is on the surface once Newton's correction is under this many standard errors.
SURFACE_TOLERANCE = 1e-6
MAX_CORRECTIONS = 12
# Numerical: an intersection with a line is located to 2⁻³⁵ of the line's length.
BISECTIONS = 36


class Quantity(ABC):
    """ψ(θ): q smooth functions of the parameters.

    Attributes
    ----------
    linear : bool
    has_poles : bool
        Whether it may pass through infinity and return with the other sign, as a ratio does.
    """

    linear = False
    has_poles = False

    @abstractmethod
    def values(self, thetas: Array) -> Array:
        """Shape (G, q), for a (G, k) stack."""

    @abstractmethod
    def gradients(self, thetas: Array) -> Array:
        """Shape (G, q, k), or (1, q, k) if they are constant."""

    @abstractmethod
    def limits(self, low: Array, high: Array) -> Array:
        """The range of the first function, for θ between `low` and `high`."""

    def estimate(self, fit: Estimate) -> Array:
        """The maximum-likelihood estimate, shape (q,)."""
        with np.errstate(all="ignore"):
            return np.asarray(self.values(fit.params[None])[0])

    def open_sides(self, fit: Estimate) -> tuple[bool, bool]:
        """Whether separation leaves the first function with no lower, and no upper, bound."""
        estimate = self.estimate(fit)[0]
        # Written so that NaN opens both sides.
        return not estimate > -np.inf, not estimate < np.inf


@dataclass(frozen=True, eq=False)
class Combinations(Quantity):
    r"""Linear combinations :math:`\psi(\theta) = C\theta`, where C is `matrix`."""

    matrix: Array
    linear = True

    def values(self, thetas: Array) -> Array:
        return np.asarray(thetas @ self.matrix.T)

    def gradients(self, thetas: Array) -> Array:
        return self.matrix[None]

    def limits(self, low: Array, high: Array) -> Array:
        used = self.matrix[0] != 0
        term_ranges = np.array([low, high])[:, used] * self.matrix[0, used]
        return np.asarray(np.sort(term_ranges, axis=0).sum(axis=1))

    def estimate(self, fit: Estimate) -> Array:
        return fit.of_combinations(self.matrix)

    def open_sides(self, fit: Estimate) -> tuple[bool, bool]:
        return fit.separation.open_sides(self.matrix[0]) if fit.separation else (False, False)


@dataclass(frozen=True, eq=False)
class LogOdds(Quantity):
    r"""The log-odds :math:`\psi(\theta) = \log\{p_\theta(x) / (1 - p_\theta(x))\}` at inputs x."""

    family: ParametricFamily
    x: Array

    # Numerical: past these log-odds, finite differences cannot tell a probability from 0 or 1.
    MAX_LOG_ODDS = 16.0

    def _prob(self, thetas: Array) -> Array:
        prob = self.family.prob(thetas, self.x[None])
        return np.asarray(np.clip(prob, PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR))

    def values(self, thetas: Array) -> Array:
        prob = self._prob(thetas)
        return np.asarray(np.log(prob) - np.log1p(-prob))

    def gradients(self, thetas: Array) -> Array:
        prob = self._prob(thetas)[:, :, None]
        return np.asarray(self.family.jacobian(thetas, self.x[None]) / (prob * (1 - prob)))

    def limits(self, low: Array, high: Array) -> Array:
        return np.array([-self.MAX_LOG_ODDS, self.MAX_LOG_ODDS])


@dataclass(frozen=True, eq=False)
class NullSurface:
    r"""The set :math:`\{\theta : \psi(\theta) = \psi_0\}`, in the coordinates of `objective`.

    Attributes
    ----------
    objective : PenalisedLikelihood
    quantity : Quantity
        ψ.
    target : (q,) array
        :math:`\psi_0`.
    metric : (k, k) array
        Columns that count as one unit long in a projection: as a rule, a square root of the
        inverse information.
    """

    objective: PenalisedLikelihood
    quantity: Quantity
    target: Array
    metric: Array

    def values(self, points: Array) -> Array:
        """ψ at any points, shape (G, q)."""
        with np.errstate(all="ignore"):
            return self.quantity.values(points @ self.objective.basis.T)

    def normals(self, points: Array) -> Array:
        """The gradients of ψ with respect to the points, shape (G or 1, q, k)."""
        basis = self.objective.basis
        if self.quantity.linear:
            return np.asarray(self.quantity.gradients(points) @ basis)
        with np.errstate(all="ignore"):
            gradients = self.quantity.gradients(points @ basis.T)
        return np.asarray(np.nan_to_num(gradients, posinf=0, neginf=0) @ basis)

    def project(self, points: Array) -> Array:
        r"""The points moved onto the surface, within the family's bounds; NaN where that fails.

        Newton's method repeats the shortest correction in the metric M:

        .. math:: z \leftarrow z + M\,(\nabla\psi(z)\, M)^+ \{\psi_0 - \psi(z)\}
        """
        points = np.array(self.objective.clip_to_bounds(points))
        unfinished = np.arange(len(points))
        for _ in range(MAX_CORRECTIONS):
            current = points[unfinished]
            with np.errstate(all="ignore"):
                residuals = self.target - self.values(current)
                inverses = _right_inverse(self.normals(current) @ self.metric)
                corrections = (inverses @ residuals[:, :, None])[..., 0]
                moved = current + corrections @ self.metric.T
                squared_lengths = (corrections**2).sum(axis=1)
            clipped = self.objective.clip_to_bounds(moved)
            points[unfinished] = clipped
            # A NaN has failed for good, and drops out here too.
            unfinished = unfinished[squared_lengths >= SURFACE_TOLERANCE**2]
            if not len(unfinished) or (self.quantity.linear and not self.objective.clips):
                return points
        points[unfinished] = np.nan
        return points

    def intersections(self, point: Array, ends: Array) -> Array:
        """Where the segments from a point to these ends cross the surface, for a scalar ψ."""

        def sides(points: Array) -> Array:
            return np.asarray(np.sign(self.values(points) - self.target))

        own_side = sides(point[None])
        ends = self.objective.clip_to_bounds(ends)
        ends = ends[(sides(ends) == -own_side)[:, 0]]
        if not len(ends):
            return np.asarray(ends)
        fractions = np.zeros((len(ends), 1))
        for step in 0.5 ** np.arange(1, BISECTIONS):
            not_crossed = sides(point + (fractions + step) * (ends - point)) == own_side
            fractions += np.where(not_crossed, step, 0.0)
        return self.project(point + fractions * (ends - point))

    def step(self, points: Array, steps: Array) -> Array:
        """The points of the surface that these tangent steps lead to."""
        if not self.quantity.linear:
            return self.project(points + steps)
        # Where the information is nearly singular, rounding turns a step off the surface.
        moved = points + steps - steps @ self._normal_basis @ self._normal_basis.T
        return self.project(moved) if self.objective.clips else moved

    @cached_property
    def _normal_basis(self) -> Array:
        """Orthonormal columns perpendicular to a flat surface."""
        any_point = np.zeros((1, len(self.metric)))
        return np.linalg.qr(self.normals(any_point)[0].T)[0]


def _right_inverse(matrices: Array) -> Array:
    """The pseudo-inverse of each (q, k) matrix, computed with its rows scaled to unit length."""
    lengths = np.linalg.norm(matrices, axis=2)[:, None]
    inverses = matrices.swapaxes(1, 2) / lengths
    if matrices.shape[1] > 1:
        inverses = np.linalg.pinv(inverses).swapaxes(1, 2)
    return np.asarray(inverses / lengths)
