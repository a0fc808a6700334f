"""The paper's choice of penalty: five-fold cross-validation over a list."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from confsets.toolkit import Array, progress
from confsets_delta import solver

# As in Hable's simulations.
FOLDS = 5


def best_penalty(
    problem: solver.Problem,
    penalties: Sequence[float],
    groups: Array | None,
    rng: np.random.Generator,
) -> float:
    """The penalty with the least held-out loss. A cluster stays within one fold."""
    units = np.arange(len(problem.y)) if groups is None else groups
    folds = rng.permutation(units.max() + 1)[units] % FOLDS
    # A row that stands for several is dealt out over the folds, as they would be.
    per_fold, remainder = np.divmod(problem.weights, FOLDS)
    path = sorted(penalties, reverse=True)
    losses = np.zeros(len(path))
    starts: list[Array | None] = [None] * len(path)
    for fold in progress(range(FOLDS), "cross-validating"):
        position = (fold - folds) % FOLDS
        if groups is None:
            withheld = per_fold + (position < remainder)
        else:
            withheld = problem.weights * (position == 0)
        held = withheld > 0
        training = replace(problem, weights=problem.weights - withheld)
        # A constant response fits alike at every penalty, if at all.
        if not held.any() or np.ptp(problem.y[training.weights > 0]) == 0:
            continue
        for step, penalty in enumerate(path):
            start = starts[step] if starts[step] is not None else starts[step - 1]
            ridge = 2 * training.weights.sum() * penalty
            solution = solver.solve(training, ridge, start, solver.ACCURATE)
            starts[step] = solution.coef
            held_out = problem.loss.value(problem.y[held], solution.fitted[held])
            losses[step] += withheld[held] @ held_out
    return path[int(losses.argmin())]
