"""The smoothing bias, which enters the covariance of a functional as its expected square.

The penalty moves the estimate by -ρAPβ, where A = DH⁻¹ is the influence and β is the truth.
"""

from collections.abc import Sequence

import numpy as np

from confsets.toolkit import Array
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.linalg import matrix_sqrt

# The unspanned part's correlations are left out below this share of each variance. A judgement.
MIN_UNSPANNED_SHARE = 1e-3
# A fitted curve bends less than the true one, so its plug-in bias is scaled up by this. Calibrated
# on kernel_problems.py.
PLUG_IN_FACTOR = 1.5


def curve_biases(
    function: LossExpansion, ridge: float, influence: Array, curves: Sequence[slice]
) -> Array:
    r"""The plug-in bias of each smooth term, as the columns of a (k, J) array.

    .. math::

        b_j = 1.5\, \rho\, A_j P_j \hat\beta_j

    The subscript keeps the coefficients of the j-th of the `curves`. A is `influence`, and ρ is
    `ridge`. It is largest at a curve's peaks.
    """
    penalty_gradient = PLUG_IN_FACTOR * ridge * function.rows.penalty * function.coef
    return np.column_stack([influence[:, span] @ penalty_gradient[span] for span in curves])


def penalty_variance(function: LossExpansion, ridge: float, prior: float) -> Array:
    r"""The diagonal of Q, the prior variance of the penalty's gradient ρPβ.

    .. math::

        Q = \tau^2 \rho^2 P C

    τ² is `prior` and ρ is `ridge`. P is `rows.penalty`, and C is `rows.prior_scale`. The gradient
    enters the estimate as a score does, so the expected squared bias is AQAᵀ.
    """
    return prior * ridge**2 * function.rows.penalty * function.rows.prior_scale


def add_unspanned(root: Array, unspanned: Array) -> tuple[Array, Array | float, Array]:
    """Add τ²U, the prior variance that the features do not span, to the covariance `root @ root.T`.

    Returns the new root, a diagonal part to go with it, and the variances that were added.
    """
    variances = np.maximum(unspanned.diagonal() if unspanned.ndim == 2 else unspanned, 0)
    if unspanned.ndim == 2 and (variances > MIN_UNSPANNED_SHARE * (root**2).sum(axis=1)).any():
        return np.hstack([root, matrix_sqrt(unspanned)]), 0.0, variances
    return root, variances, variances
