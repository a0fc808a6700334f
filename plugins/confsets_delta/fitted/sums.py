"""Weighted sums of a fit's values and slopes at fixed points."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
lazy from scipy import sparse

from confsets.errors import OptionError
from confsets.toolkit import Array, blocks
from confsets_delta.fitted.evaluator import Evaluator
from confsets_delta.linearisation import Linearisation

# Past this many values, only the variances of the unseen part are kept, so many at a time.
MOST_JOINT = 1000
VARIANCES_AT_ONCE = 100
# The unseen kernel is formed for at most this many points a side.
POINTS_AT_ONCE = 2000


def each_value(
    fit: Evaluator, X: Array, offset: Array | float = 0.0, joint: bool = True
) -> Linearisation:
    """μ(x) at each point. Unless `joint`, the unseen part is only its variances."""
    features = derivative = fit.features(X)
    value, rise = derivative @ fit.coef + offset, np.ones(len(X))
    if fit.mean is not None and fit.value_scale is None:
        value, rise = fit.link(value), fit.link(value, 1)
        derivative = rise[:, None] * derivative

    def covariance(part: slice) -> Array:
        assert fit.unseen is not None
        points = X[part]
        return np.asarray(np.outer(rise[part], rise[part]) * fit.unseen(points, points))

    unseen = None
    if fit.unseen and fit.unseen_variances and not (joint and len(X) <= MOST_JOINT):
        unseen = rise**2 * fit.unseen_variances(X, features)
    elif fit.unseen:
        unseen = _joint_or_diagonal(covariance, len(X))
    scale = fit.value_scale and fit.value_scale.at(offset)
    return Linearisation(value, derivative, unseen=unseen, scale=scale, points=X)


def weighted_sum(fit: Evaluator, X: Array, values: Any, slopes: Any) -> Linearisation:
    """Σᵢ valuesᵢ μ(xᵢ) + Σᵢⱼ slopesᵢⱼ ∂ⱼμ(xᵢ), for each row of the weights.

    The unseen part needs weights on f alone, so there a slope is a central difference.
    """
    q, d = X.shape
    features = fit.features(X)
    index = features @ fit.coef
    rise = fit.link(index, 1)
    sums, derivatives, on_f, points = [], [], [], []
    if values is not None:
        weights = _read_weights(values, (q,), "values")
        on_f.append(weights.multiply(rise).tocsr())
        sums.append(weights @ fit.link(index))
        derivatives.append(on_f[0] @ features)
        points.append(X)
    if slopes is not None:
        weights = _read_weights(slopes, (q, d), "slopes")
        if sums and len(sums[0]) != weights.shape[0]:
            raise OptionError("values and slopes need one row of weights for each of the sums.")
        used = np.unique(weights.indices)
        weights, (point, column) = weights[:, used], np.divmod(used, d)
        gradients = fit.feature_slopes(X)[point, column]
        steepness = gradients @ fit.coef
        on_slope, on_level = rise[point], fit.link(index, 2)[point] * steepness
        sums.append(weights @ (on_slope * steepness))
        derivatives.append(
            weights @ (on_slope[:, None] * gradients + on_level[:, None] * features[point])
        )
        sizes = fit.steps(X)[point, column]
        for sign in (1, -1):
            on_f.append(weights.multiply((on_level + sign * on_slope / sizes) / 2))
            points.append(X[point] + sign * sizes[:, None] * np.eye(d)[column])
    value, derivative, unseen = np.sum(sums, axis=0), np.sum(derivatives, axis=0), None
    if fit.unseen:
        covariance = partial(_unseen_sum, fit.unseen, np.vstack(points), sparse.hstack(on_f, "csr"))
        unseen = _joint_or_diagonal(covariance, len(value))
    return Linearisation(value, derivative, unseen=unseen, points=X)


def _read_weights(given: Any, shape: tuple[int, ...], what: str) -> Any:
    """Weights as a sparse matrix, with one row a sum and the other axes flattened."""
    size = math.prod(shape)
    if not sparse.issparse(given):
        given = np.array(given, dtype=float, ndmin=len(shape) + 1)
        given = given.reshape(-1, size) if given.shape[1:] == shape else None
    if given is None or given.shape[1] != size:
        raise OptionError(f"The weights on the {what} need shape {shape} for each sum.")
    return sparse.csr_array(given)


def _unseen_sum(unseen: Callable[[Array, Array], Array], X: Array, on_f: Any, part: slice) -> Array:
    """The unseen covariance of `on_f[part] @ f(X)`."""
    on_f = on_f[part]
    used = np.unique(on_f.indices)
    pieces = [(X[used[p]], on_f[:, used[p]]) for p in blocks(len(used), 1, POINTS_AT_ONCE)]
    total = np.zeros((on_f.shape[0],) * 2)
    for (A, left), (B, right) in itertools.product(pieces, repeat=2):
        total += left @ unseen(A, B) @ right.T
    return total


def _joint_or_diagonal(covariance: Callable[[slice], Array], count: int) -> Array:
    if count <= MOST_JOINT:
        return covariance(slice(0, count))
    parts = blocks(count, 1, VARIANCES_AT_ONCE)
    return np.concatenate([covariance(part).diagonal() for part in parts])
