"""Maximum likelihood, with or without a pull that keeps the estimate finite and interior."""

from dataclasses import replace

import numpy as np

from confsets.toolkit import Array
from confsets_families.distributions import BERNOULLI
from confsets_resampling.candidate import Candidate
from confsets_resampling.engine.scoring import admitted

EDGE = 1e-15


def root_information(candidate: Candidate) -> Array:
    """An (n, k) matrix whose Gram matrix is the Fisher information."""
    prob = np.clip(candidate.prob, EDGE, 1 - EDGE)
    return np.asarray(
        np.nan_to_num(candidate.jacobian) / np.sqrt(BERNOULLI.variance(prob))[:, None]
    )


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
    for _ in range(60 if model.family.saturates else 200):
        candidate = replace(model, theta=theta)
        prob = np.clip(candidate.prob, EDGE, 1 - EDGE)
        share: Array | float = free.shape[1] / len(y)
        if pull and model.family.saturates:
            share = (whitened(root_information(candidate) @ free)[0] ** 2).sum(axis=1)
        events, others = y + pull * share / 2, 1 - y + pull * share / 2
        gradient = events * BERNOULLI.score(1, prob) + others * BERNOULLI.score(0, prob)
        # Where a probability can reach 0 or 1, only the observed curvature feels the wall.
        if model.family.saturates:
            curvature = (events + others) / BERNOULLI.variance(prob)
        else:
            curvature = events / prob**2 + others / (1 - prob) ** 2
        jacobian = np.nan_to_num(candidate.jacobian)
        push = gradient @ jacobian
        pinned = ((theta <= low) & (push < 0)) | ((theta >= high) & (push > 0))
        moves = free * ~pinned[:, None]
        columns, basis = whitened(np.sqrt(curvature)[:, None] * (jacobian @ moves))
        steps = basis.T @ (push @ moves)
        settled = np.abs(columns @ steps).max(initial=0) < (1e-4 if pull == 1 else 1e-9)

        trials = np.clip(theta + 0.5 ** np.arange(40)[:, None] * (moves @ basis @ steps), low, high)
        height = _loglik(prob, events, others)
        for trial in trials:
            keep, moved = admitted(model, trial[None])
            if keep[0] and _loglik(moved.prob[0], events, others) >= height - 1e-13 * abs(height):
                theta = trial
                break
        else:
            return theta, bool(steps @ steps < 1e-8)
        if settled:
            return theta, True
    return theta, bool(steps @ steps < 1e-8)


def _loglik(prob: Array, events: Array, others: Array) -> float:
    return float(events @ BERNOULLI.log_density(1, prob) + others @ BERNOULLI.log_density(0, prob))
