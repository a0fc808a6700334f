"""A model's linear approximation at one point of a null surface."""

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.profile.penalised import Penalised

# Larger log-odds draw the same labels, and would only cost the sums their precision.
LARGEST = 100.0


class Tangent:
    """The score, standardised and split into the part that is tested and the nuisance's.

    Attributes
    ----------
    natural : (n,) array
        The rows' natural parameters: their log-odds, if the response is binary.
    tested, nuisance : (n, q) and (n, k - q) arrays
        `(events - means) @ tested` is the efficient score, with unit covariance; so for `nuisance`.
    tested_axes, nuisance_axes : (k, q) and (k, k - q) arrays
        The moves of the point, one standard error long, that go with those columns.
    rising : int
        1 if the first tested quantity rises along the first of those moves, and otherwise -1.
    """

    def __init__(self, objective: Penalised, point: Array, normals: Array) -> None:
        self.natural = np.clip(objective.natural(point[None])[0][0], -LARGEST, LARGEST)
        (self.means,), (self.variances,) = objective.moments(point[None])
        columns, basis = objective.standardised(point, self.variances)
        turn = np.linalg.qr((normals @ basis).T, mode="complete")[0]
        # Signs that the rows decide, so that -ψ gets the same draws as ψ.
        turn *= np.where(np.arange(1, len(columns) + 1) @ columns @ turn < 0, -1, 1)
        self.tested, self.nuisance = np.hsplit(columns @ turn, [len(normals)])
        self.tested_axes, self.nuisance_axes = np.hsplit(basis @ turn, [len(normals)])
        self.rising = 1 if (normals[:1] @ self.tested_axes[:, :1]).sum() > 0 else -1
