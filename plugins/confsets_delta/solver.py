"""Newton's method for Σ wᵢ L(yᵢ, f(xᵢ)) + ridge/2 · ‖f‖², where ridge = 2nλ."""

from dataclasses import dataclass

import numpy as np

from confsets.errors import ConvergenceError
from confsets.toolkit import Array, blocks, progress
from confsets_delta.design.operator import FitRows
from confsets_delta.lean import ROWS_AT_ONCE, rowwise
from confsets_delta.linalg import cholesky, solve_with
from confsets_delta.loss import LossFunction

MOST_STEPS = 200
# What rounding can take off a Gram matrix, as a share of its diagonal.
ROUNDING = 1e-11
# After a step cut to this share, each row is given this share of a typical curvature (Levenberg).
SHORT_STEP, FIRST_DAMPING = 0.05, 0.01
# No row is taken to be nearer its response than this share of them are.
NEAREST = 0.1


@dataclass(frozen=True, eq=False)
class Problem:
    loss: LossFunction
    rows: FitRows
    y: Array
    weights: Array
    offset: Array | None = None

    def fitted(self, coef: Array) -> Array:
        """The loss's second argument at the rows: f, plus any offset."""
        values = self.rows.values(coef)
        return values if self.offset is None else values + self.offset

    # Both go block by block: with millions of rows, a loss's temporaries would fill the memory.
    def total(self, fitted: Array) -> float:
        parts = blocks(len(fitted), 1, ROWS_AT_ONCE)
        return float(sum(self.weights[p] @ self.loss.value(self.y[p], fitted[p]) for p in parts))

    def derivatives(self, fitted: Array) -> tuple[Array, Array]:
        first, second = rowwise(self.loss.derivatives, self.y, fitted)
        return first, second


@dataclass(frozen=True, eq=False)
class Solution:
    """The optimum; f (with any offset), L' and L'' at the rows; ΦᵀL''Φ; the Hessian's root."""

    coef: Array
    fitted: Array
    first: Array
    second: Array
    gram: Array
    root: Array
    steps: int


def penalised_root(gram: Array, penalty: Array, ridge: float) -> Array:
    hessian = gram.copy()
    # The intercept's share keeps it solvable where no row has any curvature.
    hessian.flat[:: len(hessian) + 1] += ridge * np.where(penalty > 0, penalty, 1e-12)
    if (root := cholesky(hessian)) is None:
        root = cholesky(hessian + ROUNDING * np.diag(hessian.diagonal()))
    if root is None or not np.isfinite(root[-1, -1]):
        raise ConvergenceError(
            "The penalty is too small for these data: the fit's Hessian is singular or not finite. "
            "Raise it, or use penalty='auto'."
        )
    return root


def middle(loss: LossFunction, y: Array, weights: Array) -> float:
    """A constant near the best one. A robust loss has no curvature out where a mean could fall."""
    rough = loss.start(y, weights)
    if loss.exponential_family or loss.binary:
        return float(rough[0] + weights @ (rough - rough[0]) / weights.sum())
    return float(np.quantile(rough, 0.5, weights=weights, method="inverted_cdf"))


def solve(problem: Problem, ridge: float, start: Array | None, tolerance: float) -> Solution:
    """Stop once the squared Newton step is `tolerance`, in units of the sampling variance."""
    loss, rows, y, weights = problem.loss, problem.rows, problem.y, problem.weights
    ridges = ridge * rows.penalty

    def objective(coef: Array, fitted: Array) -> float:
        return problem.total(fitted) + float(ridges @ coef**2 / 2)

    coef = np.zeros(len(ridges))
    if rows.intercept:
        coef[-1] = middle(loss, y, weights)
    fitted = flat = np.broadcast_to(coef[-1], y.shape)
    if problem.offset is not None:
        coef[-1] -= rows.intercept * np.average(problem.offset, weights=weights)
        fitted = flat = coef[-1] + problem.offset
    if loss.quadratic:
        first, second = loss.derivatives(y, fitted)
        gram = rows.gram(weights * second)
        root = penalised_root(gram, rows.penalty, ridge)
        coef = coef - solve_with(root, rows.project(weights * first))
        fitted = problem.fitted(coef)
        return Solution(coef, fitted, *loss.derivatives(y, fitted), gram, root, 1)

    height = objective(coef, fitted)
    rounding = np.finfo(float).eps * len(y) ** 0.5 * abs(height)
    if start is not None:
        fitted = problem.fitted(start)
        if (warm := objective(start, fitted)) < height:
            coef, height = start, warm
        else:
            fitted = flat
    previous, damping = np.inf, 0.0
    for count in progress(range(MOST_STEPS), "solving"):
        first, second = problem.derivatives(fitted)
        noise = 1.0
        if not loss.exact_variance:
            noise = float(np.einsum("i,i,i", weights, first, first) / (weights @ second + 1e-300))
        gradient = rows.project(weights * first) + ridges * coef
        # A level whose rows have no curvature would take a vast step, and cut the others short.
        floor = damping * _majorant(problem, fitted, first, height) if damping else 0.0
        gram = rows.gram(weights * (second + floor))
        root = penalised_root(gram, rows.penalty, ridge)
        step = -solve_with(root, gradient)
        decrement = -float(gradient @ step)
        # So close, the objective is too flat to compare, and only rounding stops the progress.
        close = decrement <= 1e-11 * abs(height) + 1e-7 * min(noise, abs(height)) + rounding
        stalled = (close and decrement > previous / 2) or abs(step).max() <= 1e-13 * abs(coef).max()
        if stalled or decrement <= tolerance * min(noise, abs(height)):
            if damping:
                previous, damping = np.inf, 0.0
                continue
            if loss.has_information:
                second = loss.scoring(y, fitted)[1]
                gram = rows.gram(weights * second)
                root = penalised_root(gram, rows.penalty, ridge)
            return Solution(coef, np.asarray(fitted), first, second, gram, root, count)
        del first, second
        previous, size = decrement, 1.0
        while True:
            fitted = problem.fitted(coef + size * step)
            reached = objective(coef + size * step, fitted)
            if close or reached <= height - 1e-4 * size * decrement:
                break
            if (size := size / 4) < 1e-40:
                raise stuck(loss)
        coef, height = coef + size * step, reached
        if size < SHORT_STEP and not loss.exponential_family:
            damping = max(10 * damping, FIRST_DAMPING)
        elif size == 1:
            damping /= 10
    raise stuck(loss)


def _majorant(problem: Problem, fitted: Array, first: Array, height: float) -> Array | float:
    """A curvature at which a row's step would reach its response, as in reweighted squares."""
    if problem.loss.binary or problem.loss.linked:
        return float(problem.weights @ first**2) / abs(height)
    gaps = np.abs(problem.y - fitted)
    return np.asarray(
        np.abs(first).max() / (gaps + np.quantile(gaps, NEAREST) + np.finfo(float).tiny)
    )


def stuck(loss: LossFunction) -> ConvergenceError:
    return ConvergenceError(
        f"The {type(loss).__name__} fit did not converge, so it has no intervals. Raise the "
        "penalty or the loss's scale; for a loss of your own, run confsets.testing.check_family."
    )
