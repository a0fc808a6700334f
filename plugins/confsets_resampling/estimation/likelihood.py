r"""The log-likelihood, its information, and its maximisation with optional pseudo-counts.

Binary responses and counts share one form:

.. math:: \ell(\theta) = \sum_i t_i\, \{y_i\, a_i(\theta) + z_i\, b_i(\theta)\}

Here t is a row's trials, y is its events per trial, (a, b) are `log_probs`, and z is
`zero_weights`. In both cases b is log P(Y=0). For a binary response a is log P(Y=1) and z = 1 - y.
For counts a is the natural parameter and z = 1.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from confsets.toolkit import Array
from confsets_families.distributions import BERNOULLI
from confsets_resampling.candidate import Candidate
from confsets_resampling.engine.scoring import admitted
from confsets_resampling.families.base import PROBABILITY_FLOOR, IndexFamily
from confsets_resampling.tolerances import SINGULAR_VALUE_FLOOR

# All of these are numerical. The step of a central difference in the linear index:
INDEX_STEP = 1e-4
# The relative rounding error of a log-likelihood.
ROUNDING = 1e-13
# Newton's method gets more steps in a family whose probabilities can reach 0 or 1.
MAX_STEPS = 60
MAX_STEPS_WITH_BOUNDARY = 200
MAX_HALVINGS = 40
# It has converged when no row's fit moves by this many of its standard errors. The fully penalised
# fit only starts other searches, so it can be coarser.
TOLERANCE = 1e-9
PENALISED_TOLERANCE = 1e-4
# If it stops for another reason, a squared Newton decrement below this counts as convergence.
DECREMENT_TOLERANCE = 1e-8
# A step is doubled if it moves some row's index this far. In a tail of the link, Newton's steps are
# at least that long, and dozens would be needed to remove a far row's weight.
LONG_STEP = 0.01
MAX_DOUBLINGS = 10


def _saturating(candidate: Candidate) -> IndexFamily | None:
    """The family, if its likelihood is computed from the linear index, in logarithms."""
    family = candidate.family
    return family if isinstance(family, IndexFamily) and family.saturates else None


def information_sqrt(candidate: Candidate) -> Array:
    r"""An (n, k) matrix R such that RᵀR is the Fisher information.

    .. math:: I(\theta) = \sum_i \frac{t_i}{V(\mu_i)}\, \nabla\mu_i\, \nabla\mu_i^\top
    """
    if family := _saturating(candidate):
        weights = candidate.sizes * family.index_information(candidate.index)
        return np.asarray(np.sqrt(weights)[:, None] * family.design(candidate.X))
    prob = np.clip(candidate.prob, PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
    weights = candidate.sizes / BERNOULLI.variance(prob)
    return np.asarray(np.sqrt(weights)[:, None] * np.nan_to_num(candidate.jacobian))


def log_probs(candidate: Candidate) -> tuple[Array, Array]:
    """The terms a and b of each row's log-likelihood, for one θ or a stack."""
    if family := _saturating(candidate):
        return family.log_probs(candidate.index)
    return BERNOULLI.log_density(1, candidate.prob), BERNOULLI.log_density(0, candidate.prob)


def zero_weights(model: Candidate, events: Array, trials: Array | float = 1.0) -> Array:
    """What multiplies log P(Y=0) in the log-likelihood: the failures, or for counts the trials."""
    if model.family.response_distribution.binary:
        return np.asarray(trials - events)
    return np.full(events.shape, trials, dtype=float)


def loglik(candidate: Candidate, events: Array, zeros: Array) -> Any:
    """ℓ at one θ or a stack, with `events` as y and `zeros` as z."""
    log_event, log_zero = log_probs(candidate)
    return log_event @ (candidate.sizes * events) + log_zero @ (candidate.sizes * zeros)


def whiten(matrix: Array) -> tuple[Array, Array]:
    """Orthonormal columns with the span of R, and the (k, k) matrix B for which RB gives them.

    If RᵀR is an information matrix, BBᵀ is its inverse.
    """
    n, k = matrix.shape
    scales = np.linalg.norm(matrix, axis=0)
    scales[scales == 0] = 1
    left, singular_values, right = np.linalg.svd(matrix / scales, full_matrices=n < k)
    singular_values = np.pad(singular_values, (0, len(right) - len(singular_values)))
    left = np.pad(left, ((0, 0), (0, len(right) - left.shape[1])))
    return left, right.T / scales[:, None] / np.maximum(singular_values, SINGULAR_VALUE_FLOOR)


def maximise(
    model: Candidate, y: Array, start: Array, prior_weight: float, free: Array | None = None
) -> tuple[Array, bool]:
    r"""Maximise the likelihood by Newton's method; return the maximiser and whether it converged.

    At each step, row i gains

    .. math:: \lambda\, h_i / 2

    events, and if the response is binary as many non-events. Here λ is `prior_weight`, and
    :math:`h_i` is the row's leverage, or its share of the k parameters if the family's
    probabilities can reach 0 or 1. So λ = 0 gives the maximum-likelihood estimate, and for the
    logit λ = 1 gives Firth's. θ moves from `start` along the columns of `free`, by default all.
    """
    theta = start
    free = np.eye(len(start)) if free is None else free
    if not free.shape[1]:
        return theta, True
    if not admitted(model, theta[None])[0][0]:
        return theta, False
    saturates = model.family.saturates
    low, high = model.family.bounds(model.X)
    tolerance = PENALISED_TOLERANCE if prior_weight == 1 else TOLERANCE

    for _ in range(MAX_STEPS if saturates else MAX_STEPS_WITH_BOUNDARY):
        candidate = replace(model, theta=theta)
        events, zeros = _with_pseudo_counts(candidate, y, prior_weight, free)
        score, curvature, jacobian = _derivatives(candidate, events, zeros)
        score, curvature = model.sizes * score, model.sizes * curvature
        gradient = score @ jacobian
        at_bound = ((theta <= low) & (gradient < 0)) | ((theta >= high) & (gradient > 0))
        directions = np.where(at_bound[:, None], 0.0, free)
        orthonormal, whitener = whiten(np.sqrt(curvature)[:, None] * (jacobian @ directions))
        whitened_step = whitener.T @ (gradient @ directions)
        step = directions @ whitener @ whitened_step

        largest_change = np.abs(jacobian @ step)[curvature > 0].max(initial=0)
        may_lengthen = saturates and not prior_weight and largest_change > LONG_STEP
        loglik_at = partial(_loglik_along, candidate, events, zeros, step, (low, high))
        length = _line_search(loglik_at, loglik(candidate, events, zeros), may_lengthen)
        if length is None:
            break
        theta = np.clip(theta + step * length, low, high)
        if length <= 1 and np.abs(orthonormal @ whitened_step).max(initial=0) < tolerance:
            return theta, True
    return theta, bool(whitened_step @ whitened_step < DECREMENT_TOLERANCE)


def _with_pseudo_counts(
    candidate: Candidate, y: Array, prior_weight: float, free: Array
) -> tuple[Array, Array]:
    """The y and z of the log-likelihood, with the pseudo-counts of `maximise` added."""
    leverages: Array | float = free.shape[1] / candidate.sizes.sum()  # of one trial
    if prior_weight and candidate.family.saturates:
        orthonormal, _ = whiten(information_sqrt(candidate) @ free)
        leverages = (orthonormal**2).sum(axis=1) / candidate.sizes
    events = y + prior_weight * leverages / 2
    if candidate.family.response_distribution.binary:
        return events, 1 + prior_weight * leverages - events
    return events, np.ones(len(y))


def _derivatives(candidate: Candidate, events: Array, zeros: Array) -> tuple[Array, Array, Array]:
    """One trial's score and curvature in its index or its probability, and the Jacobian of that."""
    family = _saturating(candidate)
    if not family:
        prob = np.clip(candidate.prob, PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
        score = events * BERNOULLI.score(1, prob) + zeros * BERNOULLI.score(0, prob)
        # Where a probability can reach 0 or 1, only the observed curvature reflects that boundary.
        curvature = events / prob**2 + zeros / (1 - prob) ** 2
        return score, curvature, np.nan_to_num(candidate.jacobian)

    def score_at(index: Array) -> Array:
        event_hazard, zero_hazard = family.hazards(index)
        return np.asarray(events * event_hazard - zeros * zero_hazard)

    index = candidate.index
    trials = zeros + events if family.response_distribution.binary else zeros
    curvature = trials * family.index_information(index)
    if not family.log_odds:  # the expected curvature vanishes for a far row that fits badly
        observed = (score_at(index - INDEX_STEP) - score_at(index + INDEX_STEP)) / (2 * INDEX_STEP)
        curvature = np.maximum(curvature, observed)
    return score_at(index), curvature, family.design(candidate.X)


def _loglik_along(
    candidate: Candidate,
    events: Array,
    zeros: Array,
    step: Array,
    bounds: tuple[Array, Array],
    length: float,
) -> float:
    theta = np.clip(candidate.theta + step * length, *bounds)
    keep, moved = admitted(candidate, theta[None])
    return float(loglik(moved[0], events, zeros)) if keep[0] else -np.inf


def _line_search(
    loglik_at: Callable[[float], float], current: float, may_lengthen: bool
) -> float | None:
    """The power of 2 by which to multiply a step; None if every one lowers the likelihood."""
    rounding = ROUNDING * abs(current)
    length = 1.0
    for _ in range(MAX_HALVINGS):
        reached = loglik_at(length)
        if reached >= current - rounding:
            break
        length /= 2
    else:
        return None
    if may_lengthen and length == 1:
        for _ in range(MAX_DOUBLINGS):
            further = loglik_at(2 * length)
            if not further >= reached - rounding:
                break
            length, reached = 2 * length, further
    return length
