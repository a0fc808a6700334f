"""The conditional maximum-likelihood estimate, for strata."""

from functools import cached_property

import numpy as np
lazy from scipy.optimize import minimize

from confsets.toolkit import Array
from confsets_resampling.cells import Cells
from confsets_resampling.estimation import likelihood, separation
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.families.conditional import Conditional

# Pulls that all but vanish. Between them a finite estimate moves by under this share of its size,
# and one that runs off by far more.
WEAK, FAINT, STILL = 1e-5, 1e-8, 1e-3
MOST_STEPS, MOST_HALVINGS, SETTLED = 100, 40, 1e-9


def prior_weight(family: Conditional) -> float:
    """The share of the sample that is worth one matched pair for each parameter."""
    totals, sizes = family.strata.totals, family.strata.sizes
    return float(family.design.shape[1] / (totals * (sizes - totals) / (sizes - 1)).sum())


def null_means(family: Conditional) -> Array:
    """Each cell's expected events if no input had any effect."""
    return np.asarray(family.strata.moments(family.offset[None])[1][0])


class ConditionalEstimate(Estimate):
    """The anchor's likelihood also counts the `null_means` as data, at the `prior_weight`."""

    def __init__(self, cells: Cells) -> None:
        assert isinstance(cells.model.family, Conditional)
        self.model, self._family, self._events = cells.model, cells.model.family, cells.events
        self.rivals, self.remote, self.separation = [], [], None
        self.anchor = self._top_at(prior_weight(self._family), self.model.theta)[0]
        near = self._top_at(WEAK, self.anchor)[0]
        self.finite, self.converged = self._top_at(FAINT, near)
        root = self._family.root_information(self.anchor)
        moved, size = np.linalg.norm(root @ np.c_[self.finite - near, near], axis=0)
        if moved > STILL * (1 + size):
            pairs = self._differences()
            unknown = np.zeros(len(pairs))
            self.separation = separation.find(pairs, np.ones(len(pairs)), self.anchor, unknown)
            self.converged |= bool(self.separation)

    def _height(self, theta: Array, events: Array) -> tuple[float, Array]:
        """The conditional log-likelihood, and its gradient."""
        index = self._family.index(theta[None])
        cumulant, means = self._family.strata.moments(index)
        return float(index[0] @ events - cumulant[0]), (events - means[0]) @ self._family.design

    def _top_at(self, weight: float, theta: Array) -> tuple[Array, bool]:
        events = (self._events + weight * null_means(self._family)) / (1 + weight)
        height, gradient = self._height(theta, events)
        for _ in range(MOST_STEPS):
            basis = likelihood.whitened(self._family.root_information(theta))[1]
            if np.linalg.norm(steps := gradient @ basis) < SETTLED:
                return theta, True
            rounding = likelihood.ROUNDING * (abs(height) + self._family.strata.totals.sum())
            for halvings in range(MOST_HALVINGS):
                trial = theta + basis @ steps / 2**halvings
                if (reached := self._height(trial, events))[0] >= height - rounding:
                    theta, (height, gradient) = trial, reached
                    break
        return theta, bool(steps @ steps < SETTLED)

    def _differences(self) -> Array:
        """The inputs of each case less those of each control in its stratum."""
        strata, design, found = self._family.strata, self._family.design, []
        for cells in map(slice, strata.ends[:-1], strata.ends[1:], strict=True):
            cases = design[cells][self._events[cells] > 0]
            controls = design[cells][self._events[cells] < strata.trials[cells]]
            found.append((cases[:, None] - controls).reshape(-1, design.shape[1]))
        pairs = np.unique(np.vstack(found), axis=0)
        return np.asarray(pairs[pairs.any(axis=1)])

    @property
    def separated(self) -> str:
        return "Along some direction, no control lies beyond a case of its stratum"

    @cached_property
    def root_covariance(self) -> Array:
        free = np.eye(len(self.finite))
        if self.separation:
            free = self.separation.basis @ self.separation.rest
        if not free.shape[1]:
            return free
        root = self._family.root_information(self.finite)
        return np.asarray(free @ likelihood.whitened(root @ free)[1])

    def firth(self) -> Array:
        """The top of ℓ(θ) + ½ log det I(θ)."""
        basis = likelihood.whitened(self._family.root_information(self.anchor))[1]

        def depth(moves: Array) -> float:
            theta = self.anchor + basis @ moves
            penalty = np.linalg.slogdet(self._family.root_information(theta) @ basis)[1]
            return -self._height(theta, self._events)[0] - float(penalty)

        found = minimize(depth, np.zeros(len(basis)), method="Powell", tol=SETTLED)
        return np.asarray(self.anchor + basis @ found.x)
