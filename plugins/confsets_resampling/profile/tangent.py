"""A model's linear approximation at one point of a null surface."""

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.estimation.likelihood import whitened
from confsets_resampling.profile.penalised import Penalised

# A row with less variance than this always draws the same label, and is given no weight.
SURE = 1e-14
# Larger log-odds draw the same labels, and would only cost the sums their precision.
LARGEST = 100.0


class Tangent:
    """The score, standardised and split into the part that is tested and the nuisance's.

    Attributes
    ----------
    tested, nuisance : (n, q) and (n, k - q) arrays
        `(events - means) @ tested` is the efficient score, with unit covariance; so for `nuisance`.
    tested_axes, nuisance_axes : (k, q) and (k, k - q) arrays
        The moves of the point, one standard error long, that go with those columns.
    """

    def __init__(self, objective: Penalised, point: Array, normals: Array) -> None:
        for_event, for_other = objective.log_probs(point[None])[:, 0]
        self.log_odds = np.clip(for_event - for_other, -LARGEST, LARGEST)
        self.means = objective.model.sizes * np.exp(for_event)
        self.variances = self.means * np.exp(for_other)
        columns, basis = whitened(objective.root_information(point))
        columns = (
            columns / np.sqrt(np.where(self.variances > SURE, self.variances, np.inf))[:, None]
        )
        turn = np.linalg.qr((normals @ basis).T, mode="complete")[0]
        # Signs that the rows decide, so that -ψ gets the same draws as ψ.
        turn *= np.where(np.arange(1, len(columns) + 1) @ columns @ turn < 0, -1, 1)
        self.tested, self.nuisance = np.hsplit(columns @ turn, [len(normals)])
        self.tested_axes, self.nuisance_axes = np.hsplit(basis @ turn, [len(normals)])
