"""The paper's choice of penalty: five-fold cross-validation over a list."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from confsets.toolkit import Array, progress
from confsets_delta import solver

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
    each, left = (
        np.divmod(problem.weights, FOLDS) if groups is None else (0 * folds, problem.weights)
    )
    path = sorted(penalties, reverse=True)
    losses = np.zeros(len(path))
    starts: list[Array | None] = [None] * len(path)
    for fold in progress(range(FOLDS), "cross-validating"):
        turn = (fold - folds) % FOLDS
        withheld = each + (turn < left if groups is None else left * (turn == 0))
        training, held = replace(problem, weights=problem.weights - withheld), withheld > 0
        # A constant response fits alike at every penalty, if at all.
        if not held.any() or np.ptp(problem.y[training.weights > 0]) == 0:
            continue
        for step, penalty in enumerate(path):
            start = starts[step] if starts[step] is not None else starts[step - 1]
            found = solver.solve(training, 2 * training.weights.sum() * penalty, start, 1e-3)
            starts[step] = found.coef
            held_out = problem.loss.value(problem.y[held], found.fitted[held])
            losses[step] += withheld[held] @ held_out
    return path[int(losses.argmin())]
