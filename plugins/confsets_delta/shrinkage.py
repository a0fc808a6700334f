"""Allows for the penalty's pull on an average slope or a partial dependence.

Such an average is precise enough for that pull to show. A prior fitted to the whole surface
understates it, most of all for a faint input that the tuning took for idle.
"""

from collections.abc import Sequence

import numpy as np

from confsets.toolkit import Array
from confsets_delta.function import Expansion
from confsets_delta.solver import solve_with

MOST_LOST = 0.8


def retention(
    function: Expansion, hessian: Array, curvature: float, columns: Sequence[int]
) -> Array:
    """The share of a straight trend along each column that the fit would keep.

    `hessian` is a root of H, and `curvature` the sum of L'' over the rows.
    """
    distinct, place = np.unique(columns, return_inverse=True)
    shares = function.weights
    if function.loss.linked:
        shares = shares * function.mean(function.rows.values(function.coef), 1)
    shares = shares / shares.sum()
    trends, (low, high) = function.sample.X.T[distinct], function.box[:, distinct, None]
    trends -= low
    trends /= np.where(high > low, high - low, 1)
    trends -= (trends @ shares)[:, None]
    whole = np.einsum("ai,bi,i->ab", trends, trends, shares)
    pulls = function.rows.project(np.multiply(trends, shares, out=trends))
    lost = whole - curvature * pulls @ solve_with(hessian, pulls.T)
    return np.asarray(1 - (np.linalg.pinv(whole, 1e-10) @ lost).diagonal().clip(0, MOST_LOST))[
        place
    ]
