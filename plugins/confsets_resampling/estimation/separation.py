"""Directions along which the likelihood never falls, found by linear programming."""

from dataclasses import dataclass

import numpy as np

from confsets.errors import ConvergenceError
from confsets.toolkit import Array
from confsets_resampling.estimation.likelihood import whitened

TOLERANCE = 1e-7


@dataclass(frozen=True)
class Separation:
    """The cone of separating directions, in coordinates where the design is orthonormal.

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


def find(design: Array, y: Array, anchor: Array) -> Separation | None:
    """The separation in the data, if there is any. `anchor` is a finite, penalised estimate."""
    from scipy import sparse
    from scipy.linalg import null_space

    basis = whitened(design)[1]
    distinct, place = np.unique((2 * y - 1)[:, None] * design, axis=0, return_inverse=True)
    signed = distinct @ basis
    lengths = np.linalg.norm(signed, axis=1, keepdims=True)
    signed /= np.where(lengths > 0, lengths, 1)
    count, k = signed.shape
    # Each row may claim a margin of up to 1; at the optimum, all that can be separated do.
    solution = _solve(
        np.r_[np.zeros(k), np.ones(count)],
        sparse.hstack([sparse.csr_array(-signed), sparse.eye_array(count)]),
        [(None, None)] * k + [(0, 1)] * count,
    )
    separated = solution[k:] > 0.5
    if not separated.any():
        return None
    tied = np.linalg.qr(np.vstack([signed[~separated], np.zeros(k)]), mode="r")
    span = null_space(tied, TOLERANCE)
    margins = signed[separated] @ span
    # The programme returns a corner of the cone; the penalised estimate is more central.
    heading = np.linalg.solve(basis, anchor) @ span
    if not (margins @ heading > 0).all():
        heading = solution[:k] @ span
    return Separation(separated[place.ravel()], basis, span, null_space(span.T), margins, heading)


def _solve(gain: Array, constraints: object, bounds: object) -> Array:
    """Maximise gain @ x subject to constraints @ x <= 0."""
    from scipy.optimize import linprog

    found = linprog(-gain, constraints, np.zeros(constraints.shape[0]), bounds=bounds)  # type: ignore[attr-defined]
    if not found.success:
        raise ConvergenceError(f"Cannot tell whether the data are separated: {found.message}")
    return np.asarray(found.x)
