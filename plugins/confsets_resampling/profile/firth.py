"""Firth's estimate, which is finite under separation."""

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.cells import Cells
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.profile.newton import climb
from confsets_resampling.profile.penalised import Jeffreys

# Twice the height that a climb may leave; the estimate is then a millionth of an error off.
TOLERANCE = 1e-12


def firth(cells: Cells, estimate: Estimate) -> Array:
    """The highest top of ℓ(θ) + ½ log det I(θ) that is found from the likelihood's own peaks."""
    objective = Jeffreys(cells.model, damped=False)
    starts = np.linalg.solve(objective.basis, np.vstack([estimate.peaks, *estimate.remote]).T).T
    tops = climb(objective, np.tile(cells.events, (len(starts), 1)), starts, TOLERANCE)
    return np.asarray(objective.basis @ tops.points[np.argmax(tops.heights)])
