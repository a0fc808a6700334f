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
    path = sorted(penalties, reverse=True)
    losses = np.zeros(len(path))
    starts: list[Array | None] = [None] * len(path)
    for fold in progress(np.unique(folds), "cross-validating"):
        held = folds == fold
        if np.ptp(problem.y[~held]) == 0:  # a constant fits alike at every penalty, if at all
            continue
        training = replace(problem, weights=problem.weights * ~held)
        for step, penalty in enumerate(path):
            start = starts[step] if starts[step] is not None else starts[step - 1]
            found = solver.solve(training, 2 * training.weights.sum() * penalty, start, 1e-3)
            starts[step] = found.coef
            held_out = problem.loss.value(problem.y[held], found.fitted[held])
            losses[step] += problem.weights[held] @ held_out
    return path[int(losses.argmin())]
