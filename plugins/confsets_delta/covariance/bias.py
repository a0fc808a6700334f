"""The squared bias that the fitted prior expects: B = τ²(ρ² DH⁻¹PH⁻¹Dᵀ + U)."""

import numpy as np

from confsets.toolkit import Array
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.linalg import matrix_sqrt

# An unseen part below this share of each variance is too small for its correlations to matter.
NEGLIGIBLE = 1e-3


def penalty_variance(function: LossExpansion, ridge: float, prior: float) -> Array:
    """τ²ρ²P: the variance of the penalty's pull ρPβ, which enters the estimate as a score does."""
    return prior * ridge**2 * function.rows.penalty


def with_unseen(root: Array, unseen: Array) -> tuple[Array, Array | float, Array]:
    """Add τ²U to a covariance. Returns its root, its diagonal part, and the variances added."""
    variances = np.maximum(unseen.diagonal() if unseen.ndim == 2 else unseen, 0)
    if unseen.ndim == 2 and (variances > NEGLIGIBLE * (root**2).sum(axis=1)).any():
        return np.hstack([root, matrix_sqrt(unseen)]), 0.0, variances
    return root, variances, variances
