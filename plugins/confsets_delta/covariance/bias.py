"""The squared bias that the fitted prior expects: B = τ²(ρ² DH⁻¹PH⁻¹Dᵀ + U)."""

from collections.abc import Sequence

import numpy as np

from confsets.toolkit import Array
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.linalg import matrix_sqrt

# An unseen part below this share of each variance is too small for its correlations to matter.
NEGLIGIBLE = 1e-3
# The fit's own bends are smaller than the true ones, and so is the bias that they would suffer.
OWN_BIAS = 1.5


def of_curves(
    function: LossExpansion, ridge: float, influence: Array, curves: Sequence[slice]
) -> Array:
    """bⱼ = 1.5 ρDH⁻¹Pⱼβ for each curve: the bias if it were as fitted. It is largest at peaks."""
    pulls = OWN_BIAS * ridge * function.rows.penalty * function.coef
    return np.column_stack([influence[:, span] @ pulls[span] for span in curves])


def penalty_variance(function: LossExpansion, ridge: float, prior: float) -> Array:
    """τ²ρ²P: the variance of the penalty's pull ρPβ, which enters the estimate as a score does."""
    return prior * ridge**2 * function.rows.penalty * function.rows.inflation


def with_unseen(root: Array, unseen: Array) -> tuple[Array, Array | float, Array]:
    """Add τ²U to a covariance. Returns its root, its diagonal part, and the variances added."""
    variances = np.maximum(unseen.diagonal() if unseen.ndim == 2 else unseen, 0)
    if unseen.ndim == 2 and (variances > NEGLIGIBLE * (root**2).sum(axis=1)).any():
        return np.hstack([root, matrix_sqrt(unseen)]), 0.0, variances
    return root, variances, variances
