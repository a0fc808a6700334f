r"""Newton's method for a penalised M-estimate.

.. math::

    \hat\beta = \arg\min_\beta \sum_i w_i L(y_i, \varphi_i^\top\beta) + \frac{\rho}{2} \beta^\top P
    \beta

ρ = 2nλ is `ridge`, and the diagonal matrix P is `rows.penalty`.
"""

from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from confsets.errors import ConvergenceError
from confsets.toolkit import Array, blocks, progress
from confsets_delta.design.operator import FitRows
from confsets_delta.linalg import TINY, cholesky, cholesky_solve
from confsets_delta.loss import LossFunction
from confsets_delta.memory import ROWS_AT_ONCE, rowwise

# The constants of this module are numerical: none moves the optimum.
MAX_STEPS = 200
# Values of `tolerance` in `solve`: to rounding, and to a thirtieth of a standard error; then for a
# fit that only guides the tuning, and for one that only starts it.
EXACT = 1e-15
ACCURATE = 1e-3
PILOT = 0.1
ROUGH = 1.0
# What rounding can take off a Gram matrix, as a share of its diagonal.
ROUNDING = 1e-11
# The intercept gets this share of the ridge, so that H is invertible where no row has curvature.
INTERCEPT_RIDGE = 1e-12
# The objective is too flat to compare below a decrement of these shares of it and of the
# dispersion.
FLAT_OBJECTIVE = 1e-11
FLAT_DISPERSION = 1e-7
# A step below this share of the largest coefficient is rounding.
MIN_RELATIVE_STEP = 1e-13
# Backtracking: Armijo's share of the promised decrease, the divisor of a step, and its least
# length.
ARMIJO = 1e-4
BACKTRACK = 4
MIN_STEP_LENGTH = 1e-40
# Levenberg's damping starts after a step this short, at this share of a typical curvature, and then
# moves by this factor.
SHORT_STEP = 0.05
FIRST_DAMPING = 0.01
DAMPING_FACTOR = 10
# In the damping, this quantile of the absolute residuals is added to each of them.
RESIDUAL_QUANTILE = 0.1


@dataclass(frozen=True, eq=False)
class Problem:
    """A loss with the rows' features, responses, weights and offsets."""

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
        score, curvature = rowwise(self.loss.derivatives, self.y, fitted)
        return score, curvature


@dataclass(frozen=True, eq=False)
class Solution:
    """The optimum, and the derivatives there.

    Attributes
    ----------
    coef : (r,) array
        β.
    fitted, score, curvature : (n,) array
        f with any offset, L′ and L″ at the rows.
    gram : (r, r) array
        ΦᵀWΦ, with W = diag(wᵢL″ᵢ).
    hessian_chol : (r, r) array
        The lower Cholesky factor of H = ΦᵀWΦ + ρP.
    """

    coef: Array
    fitted: Array
    score: Array
    curvature: Array
    gram: Array
    hessian_chol: Array
    steps: int


class _Iterate(NamedTuple):
    coef: Array
    fitted: Array
    objective: float


def penalised_cholesky(gram: Array, penalty: Array, ridge: float) -> Array:
    """The lower Cholesky factor of H = gram + ridge · diag(penalty)."""
    hessian = gram.copy()
    hessian.flat[:: len(hessian) + 1] += ridge * np.where(penalty > 0, penalty, INTERCEPT_RIDGE)
    if (chol := cholesky(hessian)) is None:
        chol = cholesky(hessian + ROUNDING * np.diag(hessian.diagonal()))
    if chol is None or not np.isfinite(chol[-1, -1]):
        raise ConvergenceError(
            "The penalty is too small for these data: the fit's Hessian is singular or not finite. "
            "Raise it, or use penalty='auto'."
        )
    return chol


def central_value(loss: LossFunction, y: Array, weights: Array) -> float:
    """A constant near the best one. A robust loss has no curvature out where a mean could fall."""
    start = loss.start(y, weights)
    if loss.exponential_family or loss.binary:
        return float(start[0] + weights @ (start - start[0]) / weights.sum())
    return float(np.quantile(start, 0.5, weights=weights, method="inverted_cdf"))


def _constant_fit(problem: Problem) -> tuple[Array, Array]:
    """The coefficients and the fitted values of a constant, from which Newton's method starts."""
    coef = np.zeros(len(problem.rows.penalty))
    if problem.rows.intercept:
        coef[-1] = central_value(problem.loss, problem.y, problem.weights)
        if problem.offset is not None:
            coef[-1] -= np.average(problem.offset, weights=problem.weights)
    if problem.offset is None:
        return coef, np.broadcast_to(coef[-1], problem.y.shape)
    return coef, coef[-1] + problem.offset


def _hessian(problem: Problem, curvature: Array, ridge: float) -> tuple[Array, Array]:
    """ΦᵀWΦ, and the Cholesky factor of H."""
    gram = problem.rows.gram(problem.weights * curvature)
    return gram, penalised_cholesky(gram, problem.rows.penalty, ridge)


def _solve_quadratic(problem: Problem, ridge: float) -> Solution:
    """One Newton step, which is exact for a quadratic loss."""
    coef, fitted = _constant_fit(problem)
    score, curvature = problem.loss.derivatives(problem.y, fitted)
    gram, chol = _hessian(problem, curvature, ridge)
    coef = coef - cholesky_solve(chol, problem.rows.project(problem.weights * score))
    fitted = problem.fitted(coef)
    return Solution(coef, fitted, *problem.loss.derivatives(problem.y, fitted), gram, chol, 1)


def _iterate(problem: Problem, ridges: Array, coef: Array, fitted: Array | None = None) -> _Iterate:
    if fitted is None:
        fitted = problem.fitted(coef)
    return _Iterate(coef, fitted, problem.total(fitted) + float(ridges @ coef**2 / 2))


def solve(problem: Problem, ridge: float, start: Array | None, tolerance: float) -> Solution:
    r"""Minimise the penalised loss by damped Newton steps.

    .. math::

        g = \Phi^\top (w \circ L') + \rho P \beta, \qquad H = \Phi^\top W \Phi + \rho P, \qquad
        \beta \leftarrow \beta - H^{-1} g

    It stops once the decrement gᵀH⁻¹g is below `tolerance` times the dispersion. That ratio is the
    squared step in standard errors. `start` is used if it beats a constant.
    """
    loss, rows, weights = problem.loss, problem.rows, problem.weights
    if loss.quadratic:
        return _solve_quadratic(problem, ridge)
    ridges = ridge * rows.penalty
    current = _iterate(problem, ridges, *_constant_fit(problem))
    rounding = np.finfo(float).eps * len(problem.y) ** 0.5 * abs(current.objective)
    if start is not None:
        current = min(current, _iterate(problem, ridges, start), key=attrgetter("objective"))
    last_decrement = np.inf
    damping = 0.0
    for count in progress(range(MAX_STEPS), "solving"):
        coef, fitted, objective = current
        score, curvature = problem.derivatives(fitted)
        scale = min(_dispersion(problem, score, curvature), abs(objective))
        gradient = rows.project(weights * score) + ridges * coef
        # A level whose rows have no curvature would take a vast step, and cut the others short.
        added = damping * _majorant(problem, fitted, score, objective) if damping else 0.0
        gram = rows.gram(weights * (curvature + added))
        chol = penalised_cholesky(gram, rows.penalty, ridge)
        step = -cholesky_solve(chol, gradient)
        decrement = -float(gradient @ step)
        flat = decrement <= FLAT_OBJECTIVE * abs(objective) + FLAT_DISPERSION * scale + rounding
        stalled = flat and decrement > last_decrement / 2
        negligible = abs(step).max() <= MIN_RELATIVE_STEP * abs(coef).max()
        if stalled or negligible or decrement <= tolerance * scale:
            if damping:  # only an undamped step shows convergence
                last_decrement = np.inf
                damping = 0.0
                continue
            if loss.has_information:
                curvature = loss.scoring(problem.y, fitted)[1]
                gram, chol = _hessian(problem, curvature, ridge)
            return Solution(coef, np.asarray(fitted), score, curvature, gram, chol, count)
        del score, curvature  # with millions of rows, memory is short
        last_decrement = decrement
        length, current = _line_search(problem, ridges, coef, step, objective, decrement, flat)
        damping = _next_damping(loss, damping, length)
    raise convergence_error(loss)


def _dispersion(problem: Problem, score: Array, curvature: Array) -> float:
    """Σ wL′² / Σ wL″, or 1 if the variance follows from the mean."""
    if problem.loss.exact_variance:
        return 1.0
    weights = problem.weights
    return float(np.einsum("i,i,i", weights, score, score) / (weights @ curvature + TINY))


def _line_search(
    problem: Problem,
    ridges: Array,
    coef: Array,
    step: Array,
    objective: float,
    decrement: float,
    flat: bool,
) -> tuple[float, _Iterate]:
    """The length that meets Armijo's condition, and its iterate. If `flat`, the whole step."""
    length = 1.0
    while length >= MIN_STEP_LENGTH:
        trial = _iterate(problem, ridges, coef + length * step)
        if flat or trial.objective <= objective - ARMIJO * length * decrement:
            return length, trial
        length /= BACKTRACK
    raise convergence_error(problem.loss)


def _next_damping(loss: LossFunction, damping: float, length: float) -> float:
    if length < SHORT_STEP and not loss.exponential_family:
        return max(DAMPING_FACTOR * damping, FIRST_DAMPING)
    return damping / DAMPING_FACTOR if length == 1 else damping


def _majorant(problem: Problem, fitted: Array, score: Array, objective: float) -> Array | float:
    """A curvature at which a row's step would reach its response, as in reweighted squares."""
    if problem.loss.binary or problem.loss.linked:
        return float(problem.weights @ score**2) / abs(objective)
    residuals = np.abs(problem.y - fitted)
    return np.asarray(
        np.abs(score).max()
        / (residuals + np.quantile(residuals, RESIDUAL_QUANTILE) + np.finfo(float).tiny)
    )


def convergence_error(loss: LossFunction) -> ConvergenceError:
    return ConvergenceError(
        f"The {type(loss).__name__} fit did not converge, so it has no intervals. Raise the "
        "penalty or the loss's scale; for a loss of your own, run confsets.testing.check_family."
    )
