"""Maximum likelihood, with or without a pull that keeps the estimate finite and interior.

Throughout, y is each row's events over its trials: a share, or a mean count.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from confsets.toolkit import Array
from confsets_families.distributions import BERNOULLI
from confsets_resampling.candidate import Candidate
from confsets_resampling.engine.scoring import admitted
from confsets_resampling.families.base import EDGE, IndexFamily

# The step in the index for a difference that stands for a derivative.
STEP = 1e-4
# A step is doubled if it moves some index this far. Out in a tail Newton's steps are that long or
# longer, and would need dozens to take a far row's weight away.
LONG_STEP = 0.01
MOST_DOUBLINGS = 10
# The share of a log-likelihood that rounding can move it by.
ROUNDING = 1e-13


def _saturating(candidate: Candidate) -> IndexFamily | None:
    """The family, if its likelihood is to be worked out from the index, in logarithms."""
    family = candidate.family
    return family if isinstance(family, IndexFamily) and family.saturates else None


def root_information(candidate: Candidate) -> Array:
    """An (n, k) matrix whose Gram matrix is the Fisher information."""
    if family := _saturating(candidate):
        weights = candidate.sizes * family.index_information(candidate.index)
        return np.asarray(np.sqrt(weights)[:, None] * family.design(candidate.X))
    prob = np.clip(candidate.prob, EDGE, 1 - EDGE)
    weights = candidate.sizes / BERNOULLI.variance(prob)
    return np.asarray(np.sqrt(weights)[:, None] * np.nan_to_num(candidate.jacobian))


def log_probs(candidate: Candidate) -> tuple[Array, Array]:
    """log P(Y=1) and log P(Y=0) in each row, for one θ or a stack."""
    if family := _saturating(candidate):
        return family.log_probs(candidate.index)
    return BERNOULLI.log_density(1, candidate.prob), BERNOULLI.log_density(0, candidate.prob)


def others_of(model: Candidate, events: Array, trials: Array | float = 1.0) -> Array:
    """What multiplies log P(Y=0) in the likelihood: the failures, or for counts the trials."""
    return np.asarray(trials - events * model.family.response_distribution.binary)


def loglik(candidate: Candidate, events: Array, others: Array) -> Any:
    """The log-likelihood of such shares of events and others in each row, for one θ or a stack."""
    for_event, for_other = log_probs(candidate)
    return for_event @ (candidate.sizes * events) + for_other @ (candidate.sizes * others)


def _quadratic(candidate: Candidate, events: Array, others: Array) -> tuple[Array, Array, Array]:
    """Each row's score and curvature, in its index or its probability, and the Jacobian of that."""
    family = _saturating(candidate)
    if not family:
        prob = np.clip(candidate.prob, EDGE, 1 - EDGE)
        score = events * BERNOULLI.score(1, prob) + others * BERNOULLI.score(0, prob)
        # Where a probability can reach 0 or 1, only the observed curvature feels the wall.
        curvature = events / prob**2 + others / (1 - prob) ** 2
        return score, curvature, np.nan_to_num(candidate.jacobian)

    def at(index: Array) -> tuple[Array, Array]:
        up, down = family.hazards(index)
        trials = others + events * family.response_distribution.binary
        return events * up - others * down, trials * family.index_information(index)

    score, curvature = at(candidate.index)
    if not family.log_odds:  # the expected curvature vanishes for a far row that fits badly
        observed = (at(candidate.index - STEP)[0] - at(candidate.index + STEP)[0]) / (2 * STEP)
        curvature = np.maximum(curvature, observed)
    return score, curvature, family.design(candidate.X)


def whitened(root: Array) -> tuple[Array, Array]:
    """Orthonormal columns and a (k, k) map to them: `root @ basis` is those columns."""
    sizes = np.linalg.norm(root, axis=0)
    sizes[sizes == 0] = 1
    columns, spread, turn = np.linalg.svd(root / sizes, full_matrices=len(root) < root.shape[1])
    spread = np.pad(spread, (0, len(turn) - len(spread)))
    columns = np.pad(columns, ((0, 0), (0, len(turn) - columns.shape[1])))
    return columns, turn.T / sizes[:, None] / np.maximum(spread, 1e-11)


def maximise(
    model: Candidate, y: Array, start: Array, pull: float, free: Array | None = None
) -> tuple[Array, bool]:
    """Climb from `start` along the columns of `free`; return the top and whether it is one.

    `pull` adds pseudo-observations of both labels. At 1 they are Firth's for the logit.
    """
    theta = start
    low, high = model.family.bounds(model.X)
    free = np.eye(len(start)) if free is None else free
    if not free.shape[1] or not admitted(model, theta[None])[0][0]:
        return theta, not free.shape[1]
    saturates, binary = model.family.saturates, model.family.response_distribution.binary

    def height_at(trial: Array) -> float:
        keep, moved = admitted(model, trial[None])
        return float(loglik(moved[0], events, others)) if keep[0] else -np.inf

    for _ in range(60 if saturates else 200):
        candidate = replace(model, theta=theta)
        share: Array | float = free.shape[1] / model.sizes.sum()
        if pull and saturates:
            share = (whitened(root_information(candidate) @ free)[0] ** 2).sum(axis=1) / model.sizes
        events = y + pull * share / 2
        others = others_of(model, events, 1 + pull * share * binary)
        score, curvature, jacobian = _quadratic(candidate, events, others)
        score, curvature = model.sizes * score, model.sizes * curvature
        push = score @ jacobian
        pinned = ((theta <= low) & (push < 0)) | ((theta >= high) & (push > 0))
        moves = free * ~pinned[:, None]
        columns, basis = whitened(np.sqrt(curvature)[:, None] * (jacobian @ moves))
        steps = basis.T @ (push @ moves)
        settled = np.abs(columns @ steps).max(initial=0) < (1e-4 if pull == 1 else 1e-9)

        step, height = moves @ basis @ steps, loglik(candidate, events, others)
        rounding = ROUNDING * abs(height)
        for halvings in range(40):
            trial = np.clip(theta + step / 2**halvings, low, high)
            if (reached := height_at(trial)) >= height - rounding:
                break
        else:
            return theta, bool(steps @ steps < 1e-8)
        longest = np.abs(jacobian @ step)[curvature > 0].max(initial=0)
        if saturates and not (pull or halvings) and longest > LONG_STEP:
            for doublings in range(1, MOST_DOUBLINGS + 1):
                further = np.clip(theta + step * 2**doublings, low, high)
                if not (beyond := height_at(further)) >= reached - rounding:
                    break
                trial, reached, settled = further, beyond, False
        theta = trial
        if settled:
            return theta, True
    return theta, bool(steps @ steps < 1e-8)
