"""The conditional maximum-likelihood estimate, for strata."""

from functools import cached_property

import numpy as np
lazy from scipy.optimize import minimize

from confsets.toolkit import Array
from confsets_resampling.cells import Cells
from confsets_resampling.estimation import likelihood, separation
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.families.conditional import Conditional

# All of these are numerical. The estimate is found at two vanishing weights of the prior. Between
# them a finite estimate moves by under the fraction MAX_DRIFT of its size, and an infinite one by
# far more.
SMALL_WEIGHT = 1e-5
TINY_WEIGHT = 1e-8
MAX_DRIFT = 1e-3
# Newton's method has converged when its step is under this many standard errors.
TOLERANCE = 1e-9
MAX_STEPS = 100


def prior_weight(family: Conditional) -> float:
    r"""The weight κ that makes the prior worth one matched pair for each of the k parameters.

    .. math:: \kappa = k \Big/ \sum_s \frac{T_s (N_s - T_s)}{N_s - 1}

    Stratum s has :math:`T_s` events (`totals`) in :math:`N_s` trials (`sizes`).
    """
    totals, sizes = family.strata.totals, family.strata.sizes
    return float(family.design.shape[1] / (totals * (sizes - totals) / (sizes - 1)).sum())


def null_means(family: Conditional) -> Array:
    """Each cell's expected events at θ = 0, given its stratum's total."""
    _, means = family.strata.moments(family.offset[None])
    return np.asarray(means[0])


class ConditionalEstimate(Estimate):
    r"""The maximiser of the conditional log-likelihood.

    .. math:: \ell_c(\theta; y) = y^\top X\theta - \sum_s \log Z_s(\theta)

    :math:`Z_s` is as in `Strata`. For `penalised_mle`, the `null_means` also count as data, with
    the weight `prior_weight`.
    """

    def __init__(self, cells: Cells) -> None:
        assert isinstance(cells.model.family, Conditional)
        self.model, self._family, self._events = cells.model, cells.model.family, cells.events
        self.local_modes, self.remote_modes = [], []
        self.separation = None
        self.penalised_mle, _ = self._maximise(prior_weight(self._family), self.model.theta)
        nearly_mle, _ = self._maximise(SMALL_WEIGHT, self.penalised_mle)
        self.finite, self.converged = self._maximise(TINY_WEIGHT, nearly_mle)

        information_sqrt = self._family.information_sqrt(self.penalised_mle)
        drift = np.linalg.norm(information_sqrt @ (self.finite - nearly_mle))
        size = np.linalg.norm(information_sqrt @ nearly_mle)
        if drift > MAX_DRIFT * (1 + size):
            pairs = self._case_control_differences()
            labels, no_scores = np.ones(len(pairs)), np.zeros(len(pairs))
            self.separation = separation.find(pairs, labels, self.penalised_mle, no_scores)
            if self.separation:
                self.converged = True

    def _loglik_and_gradient(self, theta: Array, events: Array) -> tuple[float, Array]:
        index = self._family.index(theta[None])
        cumulant, means = self._family.strata.moments(index)
        return float(index[0] @ events - cumulant[0]), (events - means[0]) @ self._family.design

    def _maximise(self, weight: float, theta: Array) -> tuple[Array, bool]:
        """Newton's method with halved steps, with this weight on the prior."""
        events = (self._events + weight * null_means(self._family)) / (1 + weight)
        loglik, gradient = self._loglik_and_gradient(theta, events)
        for _ in range(MAX_STEPS):
            _, whitener = likelihood.whiten(self._family.information_sqrt(theta))
            whitened_step = gradient @ whitener
            if np.linalg.norm(whitened_step) < TOLERANCE:
                return theta, True
            rounding = likelihood.ROUNDING * (abs(loglik) + self._family.strata.totals.sum())
            for halvings in range(likelihood.MAX_HALVINGS):
                proposal = theta + whitener @ whitened_step / 2**halvings
                new_loglik, new_gradient = self._loglik_and_gradient(proposal, events)
                if new_loglik >= loglik - rounding:
                    theta, loglik, gradient = proposal, new_loglik, new_gradient
                    break
        return theta, bool(whitened_step @ whitened_step < TOLERANCE)

    def _case_control_differences(self) -> Array:
        """The distinct nonzero differences between a case's inputs and a control's in a stratum."""
        strata, design = self._family.strata, self._family.design
        differences = []
        for cells in map(slice, strata.ends[:-1], strata.ends[1:], strict=True):
            cases = design[cells][self._events[cells] > 0]
            controls = design[cells][self._events[cells] < strata.trials[cells]]
            differences.append((cases[:, None] - controls).reshape(-1, design.shape[1]))
        pairs = np.unique(np.vstack(differences), axis=0)
        return np.asarray(pairs[pairs.any(axis=1)])

    @property
    def separation_description(self) -> str:
        return "Along some direction, no control lies beyond a case of its stratum"

    @cached_property
    def covariance_sqrt(self) -> Array:
        free = np.eye(len(self.finite))
        if self.separation:
            free = self.separation.identified_directions
        if not free.shape[1]:
            return free
        information_sqrt = self._family.information_sqrt(self.finite)
        return np.asarray(free @ likelihood.whiten(information_sqrt @ free)[1])

    def firth(self) -> Array:
        r"""Firth's estimate, with the conditional information :math:`I_c`.

        .. math:: \arg\max_\theta\; \ell_c(\theta) + \tfrac12 \log\det I_c(\theta)
        """
        _, whitener = likelihood.whiten(self._family.information_sqrt(self.penalised_mle))

        def loss(whitened: Array) -> float:
            theta = self.penalised_mle + whitener @ whitened
            _, penalty = np.linalg.slogdet(self._family.information_sqrt(theta) @ whitener)
            loglik, _ = self._loglik_and_gradient(theta, self._events)
            return -loglik - float(penalty)

        found = minimize(loss, np.zeros(len(whitener)), method="Powell", tol=TOLERANCE)
        return np.asarray(self.penalised_mle + whitener @ found.x)
