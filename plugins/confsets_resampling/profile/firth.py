"""Firth's estimate, which is finite under separation."""

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.cells import Cells
from confsets_resampling.estimation.estimate import Estimate
from confsets_resampling.profile.fisher_scoring import maximise
from confsets_resampling.profile.penalties import JeffreysPenalised

# Numerical tolerance on the squared Newton decrement. It leaves the estimate about a millionth of
# a standard error from the maximum.
TOLERANCE = 1e-12


def firth(cells: Cells, estimate: Estimate) -> Array:
    r"""The maximiser of the likelihood times Jeffreys' prior (Firth 1993).

    .. math:: \hat\theta^* = \arg\max_\theta\; \ell(\theta) + \tfrac12 \log\det I(\theta)

    Far rows count in full here, unlike in the test statistic. The search starts from each mode
    that `estimate` holds, and the highest result is returned.
    """
    objective = JeffreysPenalised(cells.model, downweight_far_rows=False)
    starts = objective.points_of(np.vstack([estimate.modes, *estimate.remote_modes]))
    maxima = maximise(objective, np.tile(cells.events, (len(starts), 1)), starts, TOLERANCE)
    return np.asarray(objective.basis @ maxima.points[np.argmax(maxima.values)])
