"""Directions along which the likelihood never falls, found by linear programming."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import sparse
lazy from scipy.linalg import null_space
lazy from scipy.optimize import linprog

from confsets.errors import ConvergenceError
from confsets.toolkit import Array
from confsets_resampling.estimation.likelihood import whitened

TOLERANCE = 1e-7
# A smaller score may be rounding, and proves nothing of its row.
NEGLIGIBLE = 1e-7
MOST_ROUNDS = 20


@dataclass(frozen=True)
class Separation:
    """The cone of separating directions, in coordinates where the design is well scaled.

    Attributes
    ----------
    rows : (n,) bool array
        The observations that some direction predicts perfectly.
    basis : (k, k) array
        Maps those coordinates to θ.
    span, rest : arrays
        Orthonormal columns that span the cone, and its complement.
    margins : array
        The cone is `margins @ d >= 0`, for d in the coordinates of `span`.
    heading : array
        A direction inside the cone, in the same coordinates.
    """

    rows: Array
    basis: Array
    span: Array
    rest: Array
    margins: Array
    heading: Array

    def _along_cone(self, combinations: Array) -> Array:
        turned = combinations @ self.basis
        sizes = np.linalg.norm(turned, axis=-1, keepdims=True)
        return np.asarray(turned @ self.span / np.where(sizes > 0, sizes, 1))

    def open_sides(self, combination: Array) -> tuple[bool, bool]:
        """Whether a separating direction lowers, and raises, `combination @ θ`."""
        along = self._along_cone(combination)
        if np.linalg.norm(along) <= TOLERANCE:
            return False, False
        lower, upper = (
            sign * along @ _solve(sign * along, -self.margins, (-1, 1)) > TOLERANCE
            for sign in (-1, 1)
        )
        return bool(lower), bool(upper)

    def limits(self, combinations: Array) -> Array:
        """Where each combination goes as the likelihood rises: ±inf, or 0 if it stays finite."""
        along = self._along_cone(combinations)
        moves = np.linalg.norm(along, axis=1) > TOLERANCE
        return np.where(moves, np.where(along @ self.heading < 0, -np.inf, np.inf), 0.0)


def find(design: Array, y: Array, anchor: Array, scores: Array) -> Separation | None:
    """The separation in the data, if there is any.

    `anchor` is a finite, penalised estimate. `scores` are the sizes of the rows' scores far up the
    likelihood; they only spare the programme the rows that they prove to be inseparable.
    """
    # With every row about as long, one far value cannot make the others look tied.
    sizes = np.array([np.median(np.abs(x[x != 0])) if x.any() else 1.0 for x in design.T])
    basis = whitened(_unit_rows(design / sizes))[1] / sizes[:, None]
    signed = (2 * y - 1)[:, None] * design @ basis
    tied = _balanced(signed, scores)
    signed = _unit_rows(signed)

    def free_of(rows: Array) -> Array:
        """Orthonormal columns for the directions that move none of these rows."""
        triangle = np.linalg.qr(np.vstack([signed[rows], np.zeros(len(basis))]), mode="r")
        return np.asarray(null_space(triangle, TOLERANCE))

    free, separated = free_of(tied), ~tied
    if not (free.shape[1] and separated.any()):
        return None
    margins, central = signed[separated] @ free, np.linalg.solve(basis, anchor)
    heading = free @ (central @ free)
    if not (signed[separated] @ heading > TOLERANCE * np.linalg.norm(heading)).all():
        separated[~tied], corner = _separable(margins)
        heading = free @ corner
    if not separated.any():
        return None
    span = free_of(~separated)
    margins = np.unique(signed[separated] @ span, axis=0)
    # The programme returns a corner of the cone; the penalised estimate is more central.
    heading = (central if (margins @ (central @ span) > 0).all() else heading) @ span
    return Separation(separated, basis, span, null_space(span.T), margins, heading)


def _unit_rows(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))


def _balanced(signed: Array, scores: Array) -> Array:
    """Rows that add up to zero with positive weights, so that no direction can separate any.

    At a stationary point the scores are such weights. Near one, least squares corrects them.
    """
    rows = scores > NEGLIGIBLE
    for _ in range(MOST_ROUNDS):
        if not rows.any():
            break
        root = np.sqrt(scores[rows])
        fit = np.linalg.lstsq(root[:, None] * signed[rows], root, rcond=TOLERANCE**2)[0]
        positive = signed[rows] @ fit < 0.5  # each keeps half of its weight
        if positive.all():
            return rows
        rows[rows] = positive
    return np.zeros(len(rows), dtype=bool)


def _separable(margins: Array) -> tuple[Array, Array]:
    """Which rows some d with `margins @ d >= 0` makes positive, and one d that makes them all."""
    distinct, place = np.unique(
        margins * (np.abs(margins) > TOLERANCE**2), axis=0, return_inverse=True
    )
    count, k = distinct.shape
    # Each row may claim a margin of up to 1; at the optimum, all that can be separated do.
    solution = _solve(
        np.r_[np.zeros(k), np.ones(count)],
        sparse.hstack([sparse.csr_array(-distinct), sparse.eye_array(count)]),
        [(None, None)] * k + [(0, 1)] * count,
    )
    return (solution[k:] > 0.5)[place.ravel()], solution[:k]


def _solve(gain: Array, constraints: object, bounds: object) -> Array:
    """Maximise gain @ x subject to constraints @ x <= 0."""
    found = linprog(-gain, constraints, np.zeros(constraints.shape[0]), bounds=bounds)  # type: ignore[attr-defined]
    if not found.success:
        raise ConvergenceError(f"Cannot tell whether the data are separated: {found.message}")
    return np.asarray(found.x)
