"""Allows for the penalty's pull on an average slope or a partial dependence.

Such an average is precise enough for that pull to show. A prior fitted to the whole surface
understates it, most of all for a faint input that the tuning took for idle.
"""

from collections.abc import Sequence

import numpy as np

from confsets.toolkit import Array
from confsets_delta.fitted.expansion import Expansion
from confsets_delta.linalg import solve_with

MOST_LOST = 0.8


def own_bias(function: Expansion, ridge: float, influence: Array) -> Array:
    """b = ρDH⁻¹Pβ: the bias that the fitted function itself would suffer."""
    return np.asarray(ridge * influence @ (function.coef * function.rows.features.penalised))


def factors(
    function: Expansion, hessian: Array, curvature: float, columns: Sequence[int | None]
) -> Array:
    """R: the share of a straight trend along each column that the fit would keep; 1 for None.

    `hessian` is a root of H, and `curvature` the sum of L'' over the rows.
    """
    distinct = sorted({column for column in columns if column is not None})
    if not distinct:
        return np.ones(len(columns))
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
    kept = 1 - (np.linalg.pinv(whole, 1e-10) @ lost).diagonal().clip(0, MOST_LOST)
    by_column: dict[int | None, float] = dict(zip(distinct, kept, strict=True))
    return np.array([by_column.get(column, 1.0) for column in columns])
