"""Allows for the penalty's pull on an average slope or a partial dependence.

Such an average is precise enough for that pull to show. A prior fitted to the whole surface
understates it, most of all for a faint input that the tuning took for idle.
"""

from collections.abc import Sequence

import numpy as np

from confsets.toolkit import Array
from confsets_delta.fitted.expansion import LossExpansion
from confsets_delta.linalg import solve_with

MOST_LOST = 0.8


def own_bias(function: LossExpansion, ridge: float, influence: Array) -> Array:
    """b = ρDH⁻¹Pβ: the bias that the fitted function itself would suffer."""
    return np.asarray(ridge * influence @ (function.coef * function.rows.penalty))


def factors(
    function: LossExpansion,
    hessian: Array,
    curvature: float,
    columns: Sequence[int | Sequence[int]],
) -> Array:
    """R: the least share of a straight trend that the fit would keep, along each value's columns.

    `hessian` is a root of H, and `curvature` the sum of L'' over the rows.
    """
    lists = [np.ravel(given).tolist() for given in columns]
    distinct = sorted(set().union(*lists))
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
    by_column = dict(zip(distinct, kept, strict=True))
    return np.array([min((by_column[column] for column in some), default=1.0) for some in lists])
