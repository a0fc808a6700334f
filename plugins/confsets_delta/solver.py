"""Newton's method for Σ wᵢ L(yᵢ, f(xᵢ)) + ridge/2 · ‖f‖², where ridge = 2nλ."""

from dataclasses import dataclass

import numpy as np

import confsets as cs
from confsets.toolkit import Array, progress
from confsets_delta.family import Loss
from confsets_delta.rows import Rows

MOST_STEPS = 200


@dataclass(frozen=True, eq=False)
class Problem:
    loss: Loss
    rows: Rows
    y: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Solution:
    """The optimum, f at the rows, and the Cholesky factor of the Hessian there."""

    coef: Array
    fitted: Array
    root: Array
    steps: int


def cholesky(matrix: Array) -> Array | None:
    from scipy.linalg.lapack import dpotrf

    root, failed = dpotrf(matrix.T, lower=True)
    return None if failed else np.asarray(root)


def solve_with(root: Array, right: Array) -> Array:
    from scipy.linalg.lapack import dpotrs

    return np.asarray(dpotrs(root, right, lower=True)[0])


def hessian_root(rows: Rows, curvature: Array, ridge: float) -> Array:
    hessian = rows.gram(curvature)
    # The intercept's share keeps it solvable where no row has any curvature.
    hessian.flat[:: len(hessian) + 1] += ridge * np.where(rows.features.penalised, 1, 1e-12)
    root = cholesky(hessian)
    if root is None or not np.isfinite(root[-1, -1]):
        raise cs.ConvergenceError(
            "The penalty is too small for these data: the fit's Hessian is singular or not finite. "
            "Raise it, or use penalty='auto'."
        )
    return root


def solve(problem: Problem, ridge: float, start: Array | None, tolerance: float) -> Solution:
    """Stop once the squared Newton step is `tolerance`, in units of the sampling variance."""
    loss, rows, y, weights = problem.loss, problem.rows, problem.y, problem.weights
    ridges = ridge * rows.features.penalised

    def objective(coef: Array, fitted: Array) -> float:
        return float(weights @ loss.value(y, fitted) + ridges @ coef**2 / 2)

    coef = np.zeros(len(ridges))
    if rows.features.intercept:
        rough = loss.start(y, weights)
        coef[-1] = rough[0] + np.average(rough - rough[0], weights=weights)
    fitted = np.broadcast_to(coef[-1], y.shape)
    if loss.quadratic:
        first, second = loss.derivatives(y, fitted)
        root = hessian_root(rows, weights * second, ridge)
        coef = coef - solve_with(root, rows.project(weights * first))
        return Solution(coef, rows.values(coef), root, 1)

    height = objective(coef, fitted)
    if start is not None and (warm := objective(start, values := rows.values(start))) < height:
        coef, fitted, height = start, values, warm
    previous = np.inf
    for count in progress(range(MOST_STEPS), "solving"):
        first, second = loss.derivatives(y, fitted)
        curvature, pull = weights * second, weights * first
        noise = 1.0 if loss.exact_variance else float(pull @ first / (curvature.sum() + 1e-300))
        gradient = rows.project(pull) + ridges * coef
        del first, second, pull
        root = hessian_root(rows, curvature, ridge)
        step = -solve_with(root, gradient)
        decrement = -float(gradient @ step)
        # So close, the objective is too flat to compare, and only rounding stops the progress.
        close = decrement <= 1e-11 * abs(height) + 1e-7 * min(noise, abs(height))
        if decrement <= tolerance * min(noise, abs(height)) or (close and decrement > previous / 2):
            return Solution(coef, np.asarray(fitted), root, count)
        previous, move, size = decrement, rows.values(step), 1.0
        while True:
            trial = coef + size * step, fitted + size * move
            reached = objective(*trial)
            if close or reached <= height - 1e-4 * size * decrement:
                break
            if (size := size / 4) < 1e-40:
                raise _stuck(loss)
        (coef, fitted), height = trial, reached
    raise _stuck(loss)


def _stuck(loss: Loss) -> cs.ConvergenceError:
    return cs.ConvergenceError(
        f"The {type(loss).__name__} fit did not converge, so it has no intervals. Raise the "
        "penalty or the loss's scale; for a loss of your own, run confsets.testing.check_family."
    )
