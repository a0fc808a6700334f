"""The functions of θ behind an average effect or a transform."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.families.base import IndexFamily, ParametricFamily
from confsets_resampling.profile.null import Quantity

REAL_LINE = np.array([-np.inf, np.inf])


@dataclass(frozen=True, eq=False)
class WeightedMeans(Quantity):
    r"""A weighted sum of the model's means, at the rows of `X` with their offsets.

    .. math:: \psi(\theta) = \sum_i w_i\, \mu_\theta(x_i)

    Its absolute value is known to be at most `bound`.
    """

    family: ParametricFamily
    X: Array
    offset: Array
    weights: Array
    bound: float = np.inf

    @classmethod
    def of(
        cls, family: ParametricFamily, X: Array, offset: Array, weights: Array, bound: float
    ) -> WeightedMeans:
        """The same quantity, with equal rows merged."""
        rows, inverse = np.unique(np.column_stack([X, offset]), axis=0, return_inverse=True)
        return cls(family, rows[:, :-1], rows[:, -1], np.bincount(inverse.ravel(), weights), bound)

    def values(self, thetas: Array) -> Array:
        family = self.family
        if isinstance(family, IndexFamily):
            means = family.mean(thetas @ family.design(self.X).T + self.offset)
        else:
            means = family.prob(thetas, self.X)
        return np.asarray(means @ self.weights)[:, None]

    def gradients(self, thetas: Array) -> Array:
        family = self.family
        if isinstance(family, IndexFamily):
            design = family.design(self.X)
            slopes = family.slope(thetas @ design.T + self.offset)
            return np.asarray(slopes @ (self.weights[:, None] * design))[:, None]
        return np.asarray(self.weights @ family.jacobian(thetas, self.X))[:, None]

    def limits(self, low: Array, high: Array) -> Array:
        return np.array([-self.bound, self.bound])

    def estimate(self, fit: Estimate) -> Array:
        with np.errstate(invalid="ignore"):
            return np.array([fit.means(self.X, self.offset) @ self.weights])


@dataclass(frozen=True, eq=False)
class LogRatio(Quantity):
    r"""For two positive quantities, :math:`\psi = \log(\text{numerator} / \text{denominator})`."""

    numerator: Quantity
    denominator: Quantity

    def values(self, thetas: Array) -> Array:
        return np.asarray(np.log(self.numerator.values(thetas) / self.denominator.values(thetas)))

    def gradients(self, thetas: Array) -> Array:
        def of_logarithm(part: Quantity) -> Array:
            return np.asarray(part.gradients(thetas) / part.values(thetas)[:, :, None])

        return np.asarray(of_logarithm(self.numerator) - of_logarithm(self.denominator))

    def limits(self, low: Array, high: Array) -> Array:
        return REAL_LINE

    def estimate(self, fit: Estimate) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(np.log(self.numerator.estimate(fit) / self.denominator.estimate(fit)))


@dataclass(frozen=True, eq=False)
class BlackBox(Quantity):
    r"""Any function from a (G, k) stack to G values, with a gradient from central differences.

    .. math:: \partial_j \psi \approx \{\psi(\theta + h_j e_j) - \psi(\theta - h_j e_j)\} / 2 h_j

    Here h is `steps`.
    """

    function: Callable[[Array], Array]
    steps: Array
    has_poles = True

    def values(self, thetas: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.function(thetas)[:, None]

    def gradients(self, thetas: Array) -> Array:
        count, k = thetas.shape
        # Axes: the sign; the parameter that moves; the candidate; its parameters.
        shifted = thetas + np.multiply.outer([1, -1], np.diag(self.steps))[:, :, None]
        above, below = self.values(shifted.reshape(-1, k)).reshape(2, k, count)
        with np.errstate(invalid="ignore"):
            return np.asarray((above - below).T / (2 * self.steps))[:, None]

    def limits(self, low: Array, high: Array) -> Array:
        return REAL_LINE


@dataclass(frozen=True, eq=False)
class Combined(Quantity):
    """Linear combinations `matrix @ values` of some quantities, or of their exponentials."""

    parts: Sequence[Quantity]
    matrix: Array
    exponential: bool = False

    @classmethod
    def of(cls, parts: Sequence[Quantity], matrix: Array, exponential: bool) -> Combined:
        """The same quantity, without the parts that the matrix leaves out."""
        used = np.flatnonzero(matrix.any(axis=0))
        return cls([parts[j] for j in used.tolist()], matrix[:, used], exponential)

    @property
    def has_poles(self) -> bool:  # type: ignore[override]
        return any(part.has_poles for part in self.parts)

    def _combined(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray((np.exp(values) if self.exponential else values) @ self.matrix.T)

    def _part_values(self, thetas: Array) -> Array:
        return np.hstack([part.values(thetas) for part in self.parts])

    def values(self, thetas: Array) -> Array:
        return self._combined(self._part_values(thetas))

    def gradients(self, thetas: Array) -> Array:
        gradients = np.hstack([part.gradients(thetas) for part in self.parts])
        if self.exponential:
            gradients *= np.exp(self._part_values(thetas))[:, :, None]
        return np.asarray(self.matrix @ gradients)

    def limits(self, low: Array, high: Array) -> Array:
        ranges = np.array([part.limits(low, high) for part in self.parts])
        if self.exponential:
            ranges = np.exp(ranges)
        used = self.matrix[0] != 0
        term_ranges = ranges[used] * self.matrix[0, used, None]
        return np.asarray(np.sort(term_ranges, axis=1).sum(axis=0))

    def estimate(self, fit: Estimate) -> Array:
        return self._combined(np.hstack([part.estimate(fit) for part in self.parts]))
