"""The point estimate of an exact model, which separation can make infinite."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.candidate import Candidate
from confsets_resampling.estimation import likelihood, modes, separation
from confsets_resampling.families.base import IndexFamily

# Judgement: the penalised estimate is too far from the maximum of the likelihood to start searches
# if the two differ by more than this many standard errors for each parameter, in root mean square.
MAX_PENALTY_SHIFT = 3.0
# Numerical: the falling weights of the pseudo-counts in the barrier method, 10⁻² to 10⁻⁹.
BARRIER_WEIGHTS = 10.0 ** -np.arange(2, 10)
# Numerical: the barrier method ends nearer than this to a probability of 0 or 1 that is optimal.
BOUNDARY_TOLERANCE = 1e-7


def _split_by_label(model: Candidate, y: Array) -> tuple[Candidate, Array]:
    """One row for each cell's events and one for its non-events, as separation goes by label."""
    if not model.family.response_distribution.binary:
        return model, y
    counts = np.column_stack([1 - y, y]) * model.sizes[:, None]
    rows, labels = np.nonzero(counts)
    return replace(model.on_rows(rows), trials=counts[rows, labels]), labels.astype(float)


class Estimate:
    r"""The maximum-likelihood estimate, extended to separated data.

    .. math:: \hat\theta = \lim_{s \to \infty} (\theta_f + s\, d)

    Here d is the `direction` of `separation`, or 0 without one, and :math:`\theta_f` is `finite`,
    which maximises the likelihood of the rows that are not separated.

    Attributes
    ----------
    finite : (k,) array
    separation : Separation or None
    converged : bool
    penalised_mle : (k,) array
        Always finite; searches start there. If a far row has held the penalised estimate far from
        the maximum of the likelihood, this is `finite` instead.
    local_modes : list of (k,) arrays
        The penalised estimates at the other plausible modes of the likelihood.
    """

    def __init__(self, model: Candidate, y: Array) -> None:
        self.model, self._y = _split_by_label(model, y)
        self.penalised_mle, *self.local_modes = modes.find(self.model, self._y)
        self.separation: separation.Separation | None = None
        self._implausible_modes: list[Array] = []
        if model.family.saturates:
            self._fit_allowing_separation()
        else:
            self._fit_by_barrier()

    def _fit_by_barrier(self) -> None:
        """Vanishing pseudo-counts reach a maximum that lies on the family's boundary too."""
        theta = self.penalised_mle
        for weight in BARRIER_WEIGHTS:
            theta, self.converged = likelihood.maximise(self.model, self._y, theta, weight)
        self.finite = theta

    def _fit_allowing_separation(self) -> None:
        start = self.penalised_mle
        self.finite, self.converged = likelihood.maximise(self.model, self._y, start, 0)
        max_loglik = self._loglik(self.finite)
        self.separation = self._find_separation()
        if self.separation:
            rest, free = self._unseparated()
            y = self._y[~self.separation.rows]
            if len(y):
                self.finite, self.converged = likelihood.maximise(rest, y, start, 0, free)
            else:
                self.finite, self.converged = start, True

        # A far row can give the penalised likelihood a mode whose information suits no other θ.
        information_sqrt = likelihood.information_sqrt(replace(self.model, theta=start))
        shift = np.linalg.norm(information_sqrt @ (self.finite - start))
        if shift > MAX_PENALTY_SHIFT * np.sqrt(len(start)):
            self.penalised_mle = self.finite
            if self._loglik(start) > max_loglik - modes.plausible_drop(self.model):
                self.local_modes.append(start)
            else:
                self._implausible_modes.append(start)

    def _loglik(self, theta: Array) -> float:
        zeros = likelihood.zero_weights(self.model, self._y)
        return float(likelihood.loglik(replace(self.model, theta=theta), self._y, zeros))

    def _find_separation(self) -> separation.Separation | None:
        model, y, family = self.model, self._y, self.model.family
        assert isinstance(family, IndexFamily)
        event_hazard, zero_hazard = family.hazards(replace(model, theta=self.finite).index)
        if family.response_distribution.binary:
            rows, labels = np.arange(len(y)), y
            scores = model.sizes * np.where(y == 1, event_hazard, zero_hazard)
        else:
            # Every count acts as a non-event, and a positive one as an event too. So a separating
            # direction lowers only means whose counts are 0, and moves no other.
            rows = np.append(np.arange(len(y)), np.flatnonzero(y))
            labels = np.append(np.zeros(len(y)), np.ones(np.count_nonzero(y)))
            scores = np.append(model.sizes * zero_hazard, (model.sizes * y * event_hazard)[y > 0])
        # A stationary point at which no row's score is negligible proves that none is separated.
        if self.converged and scores.min() > separation.NEGLIGIBLE_SCORE:
            return None
        found = separation.find(family.design(model.X)[rows], labels, self.penalised_mle, scores)
        return replace(found, rows=found.rows[: len(y)]) if found else None

    @property
    def separation_description(self) -> str:
        assert self.separation
        count = self.model.sizes[self.separation.rows].sum()
        return f"The model can predict {count:.0f} observations perfectly"

    @property
    def modes(self) -> Array:
        """`penalised_mle` and `local_modes`, as a stack."""
        return np.array([self.penalised_mle, *self.local_modes])

    @cached_property
    def remote_modes(self) -> list[Array]:
        """Where a far row may leave a piece of the joint region, however low the likelihood."""
        if not (self.model.family.saturates and self.model.family.response_distribution.binary):
            return []
        return self._implausible_modes + modes.far_row_fits(self.model, self._y, self.penalised_mle)

    def _unseparated(self) -> tuple[Candidate, Array]:
        """The model on the rows that are not separated, and the directions that they identify."""
        if not self.separation:
            return self.model, np.eye(len(self.finite))
        return self.model.on_rows(~self.separation.rows), self.separation.identified_directions

    def of_combinations(self, combinations: Array) -> Array:
        """The estimate of each row of `combinations @ θ`, which may be infinite."""
        limits = self.separation.limits(combinations) if self.separation else 0.0
        return np.asarray(combinations @ self.finite + limits)

    def means(self, X: Array, offset: Array) -> Array:
        """The fitted mean at rows of inputs."""
        family = self.model.family
        if isinstance(family, IndexFamily):
            means = family.mean(self.of_combinations(family.design(X)) + offset)
        else:
            means = family.prob(self.finite[None], X)[0]
        return np.asarray(np.clip(means, *family.mean_span))

    @cached_property
    def params(self) -> Array:
        return self.of_combinations(np.eye(len(self.finite)))

    @property
    def on_boundary(self) -> bool:
        """Whether a fitted probability is 0 or 1, where the information is infinite."""
        if self.model.family.saturates:
            return False
        prob = replace(self.model, theta=self.finite).prob
        return bool((np.abs(prob - 0.5) > 0.5 - BOUNDARY_TOLERANCE).any())

    @cached_property
    def covariance_sqrt(self) -> Array:
        """A matrix B with BBᵀ equal to the inverse information, over the identified directions."""
        rest, free = self._unseparated()
        if not len(rest.X) or not free.shape[1]:
            return np.zeros((len(free), 0))
        information_sqrt = likelihood.information_sqrt(replace(rest, theta=self.finite))
        return np.asarray(free @ likelihood.whiten(information_sqrt @ free)[1])

    @property
    def errors(self) -> Array:
        r"""Wald standard errors, :math:`\sqrt{\operatorname{diag} I(\hat\theta)^{-1}}`."""
        return np.where(np.isinf(self.params), np.inf, np.linalg.norm(self.covariance_sqrt, axis=1))
