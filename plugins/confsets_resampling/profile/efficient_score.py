"""The score at one point of a null surface, split into its efficient and nuisance parts."""

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.profile.penalised import PenalisedLikelihood

# Numerical: larger log-odds draw the same labels, and would only cost the sums their precision.
MAX_NATURAL = 100.0


class ScoreDecomposition:
    r"""The standardised score, rotated so that its first q components are the efficient score.

    .. math::

        (S_\psi, S_\lambda) = Q^\top B^\top u(\theta), \qquad B^\top I(\theta)\, B = 1_k

    Here u is the likelihood score, B is `whitener`, and the orthogonal Q is `rotation`, whose
    first q columns span :math:`B^\top \nabla\psi`. Both parts are linear in the residuals:
    :math:`S_\psi` is `(events - means) @ tested_weights`, and :math:`S_\lambda` is the same with
    `nuisance_weights`.

    Attributes
    ----------
    natural, means, variances : (n,) arrays
        The cells' natural parameters (log-odds, for a binary response), and their moments.
    tested_weights, nuisance_weights : (n, q) and (n, k - q) arrays
    tested_axes, nuisance_axes : (k, q) and (k, k - q) arrays
        The columns of BQ: the matching steps of the point, each one standard error long.
    orientation : int
        1 if the first tested quantity increases along the first tested axis, and otherwise -1.
    """

    def __init__(self, objective: PenalisedLikelihood, point: Array, normals: Array) -> None:
        natural, _ = objective.natural(point[None])
        self.natural = np.clip(natural[0], -MAX_NATURAL, MAX_NATURAL)
        means, variances = objective.moments(point[None])
        self.means, self.variances = means[0], variances[0]

        weights, whitener = objective.score_weights(point, self.variances)
        rotation = np.linalg.qr((normals @ whitener).T, mode="complete")[0]
        # The rows alone fix the signs, so that -ψ gets the same draws as ψ.
        row_numbers = np.arange(1, len(weights) + 1)
        rotation *= np.where(row_numbers @ weights @ rotation < 0, -1, 1)
        q = len(normals)
        self.tested_weights, self.nuisance_weights = np.hsplit(weights @ rotation, [q])
        self.tested_axes, self.nuisance_axes = np.hsplit(whitener @ rotation, [q])
        self.orientation = 1 if (normals[:1] @ self.tested_axes[:, :1]).sum() > 0 else -1
