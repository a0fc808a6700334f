"""Directions along which the likelihood never falls, found by linear programming."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.linalg import null_space
lazy from scipy.optimize import linprog

from confsets.errors import ConvergenceError
from confsets.toolkit import Array
from confsets_resampling.estimation.likelihood import whiten

# Numerical: a smaller margin of a row of unit length is 0. It is the solver's own tolerance.
TOLERANCE = 1e-7
# Numerical: a smaller score may be rounding error, and proves nothing about its row.
NEGLIGIBLE_SCORE = 1e-7
# For speed only: if so many rounds prove no rows inseparable, the programme sees them all.
MAX_ROUNDS = 20


@dataclass(frozen=True)
class Separation:
    r"""The cone of separating directions.

    .. math:: D = \{d : (2 y_i - 1)\, x_i^\top d \ge 0 \text{ for every row } i\}

    It is held in coordinates in which the design is well scaled.

    Attributes
    ----------
    rows : (n,) bool array
        The rows for which some d makes the inequality strict: those predicted perfectly.
    basis : (k, k) array
        Maps those coordinates to θ.
    span, complement : arrays
        Orthonormal columns that span the cone, and its orthogonal complement.
    margins : array
        The cone is `margins @ d >= 0`, for d in the coordinates of `span`.
    direction : array
        A direction inside the cone, in the same coordinates.
    """

    rows: Array
    basis: Array
    span: Array
    complement: Array
    margins: Array
    direction: Array

    @property
    def identified_directions(self) -> Array:
        """Columns that span the directions of θ in which the estimate is finite."""
        return np.asarray(self.basis @ self.complement)

    def _along_cone(self, combinations: Array) -> Array:
        """Each combination, scaled to unit length, in the coordinates of `span`."""
        rescaled = combinations @ self.basis
        lengths = np.linalg.norm(rescaled, axis=-1, keepdims=True)
        return np.asarray(rescaled @ self.span / np.where(lengths > 0, lengths, 1))

    def open_sides(self, combination: Array) -> tuple[bool, bool]:
        """Whether some d in the cone has cᵀd < 0, and whether some has cᵀd > 0."""
        along = self._along_cone(combination)
        if np.linalg.norm(along) <= TOLERANCE:
            return False, False

        def increases(gain: Array) -> bool:
            return bool(gain @ _linear_programme(gain, -self.margins, (-1, 1)) > TOLERANCE)

        return increases(-along), increases(along)

    def limits(self, combinations: Array) -> Array:
        """What each combination gains along `direction`: ±inf, or 0 if it stays finite."""
        along = self._along_cone(combinations)
        diverges = np.linalg.norm(along, axis=1) > TOLERANCE
        return np.where(diverges, np.where(along @ self.direction < 0, -np.inf, np.inf), 0.0)


def find(design: Array, y: Array, penalised_mle: Array, scores: Array) -> Separation | None:
    """The separation in the data, if there is any.

    Parameters
    ----------
    design : (n, k) array
    y : (n,) array of 0 and 1
    penalised_mle : (k,) array
        A finite estimate. Its direction is tried before any linear programme.
    scores : (n,) array
        The absolute scores of the rows, near the supremum of the likelihood. They only spare the
        programme the rows that they prove inseparable.
    """
    # With every row about equally long, one far value cannot make the others look tied.
    scales = np.array([np.median(np.abs(x[x != 0])) if x.any() else 1.0 for x in design.T])
    basis = whiten(_unit_rows(design / scales))[1] / scales[:, None]
    signed = (2 * y - 1)[:, None] * design @ basis
    inseparable = _inseparable_rows(signed, scores)
    signed = _unit_rows(signed)

    def null_space_of(rows: Array) -> Array:
        triangle = np.linalg.qr(np.vstack([signed[rows], np.zeros(len(basis))]), mode="r")
        return np.asarray(null_space(triangle, TOLERANCE))

    free = null_space_of(inseparable)
    separated = ~inseparable
    if not (free.shape[1] and separated.any()):
        return None
    estimate = np.linalg.solve(basis, penalised_mle)
    direction = free @ (estimate @ free)
    if not (signed[separated] @ direction > TOLERANCE * np.linalg.norm(direction)).all():
        separated[~inseparable], vertex = _separable_rows(signed[separated] @ free)
        direction = free @ vertex
    if not separated.any():
        return None

    span = null_space_of(~separated)
    margins = np.unique(signed[separated] @ span, axis=0)
    # The programme returns a vertex of the cone. The penalised estimate is more central.
    if (margins @ (estimate @ span) > 0).all():
        direction = estimate
    return Separation(separated, basis, span, null_space(span.T), margins, direction @ span)


def _unit_rows(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))


def _inseparable_rows(signed: Array, scores: Array) -> Array:
    """Rows that add up to zero with positive weights, so that no direction can separate any.

    At a stationary point the scores are such weights. Near one, least squares corrects them.
    """
    rows = scores > NEGLIGIBLE_SCORE
    for _ in range(MAX_ROUNDS):
        if not rows.any():
            break
        root = np.sqrt(scores[rows])
        fit = np.linalg.lstsq(root[:, None] * signed[rows], root, rcond=TOLERANCE**2)[0]
        keeps_half_its_weight = signed[rows] @ fit < 0.5
        if keeps_half_its_weight.all():
            return rows
        rows[rows] = keeps_half_its_weight
    return np.zeros(len(rows), dtype=bool)


def _separable_rows(margins: Array) -> tuple[Array, Array]:
    r"""The rows that some d with `margins @ d >= 0` makes positive, and a d that does so for all.

    .. math:: \max_{d,\, s}\ \sum_i s_i \quad \text{subject to} \quad Md \ge s,\ 0 \le s \le 1

    At the optimum, :math:`s_i` is 1 for those rows of M and 0 for the others.
    """
    cleaned = np.where(np.abs(margins) > TOLERANCE**2, margins, 0.0)
    distinct, inverse = np.unique(cleaned, axis=0, return_inverse=True)
    count, k = distinct.shape
    solution = _linear_programme(
        np.concatenate([np.zeros(k), np.ones(count)]),
        sparse.hstack([sparse.csr_array(-distinct), sparse.eye_array(count)]),
        [(None, None)] * k + [(0, 1)] * count,
    )
    direction, slacks = solution[:k], solution[k:]
    return (slacks > 0.5)[inverse.ravel()], direction


def _linear_programme(gain: Array, constraints: Any, bounds: object) -> Array:
    """Maximise gain @ x subject to constraints @ x <= 0."""
    found = linprog(-gain, constraints, np.zeros(constraints.shape[0]), bounds=bounds)
    if not found.success:
        raise ConvergenceError(f"Cannot tell whether the data are separated: {found.message}")
    return np.asarray(found.x)
