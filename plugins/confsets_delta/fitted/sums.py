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

# Past this many values, only the variances of the unseen part are kept, so many at a time. A choice
# of speed or memory.
MAX_JOINT = 1000
VARIANCES_AT_ONCE = 100
# The unseen kernel is formed for at most this many points a side. A choice of speed or memory.
POINTS_AT_ONCE = 2000


def each_value(
    fit: Evaluator, X: Array, offset: Array | float = 0.0, joint: bool = True
) -> Linearisation:
    """The fit at each point: f(x) with D = φ(x)ᵀ, and the `Scale` that takes it to the mean.

    If the fit has no such scale, it is μ(f) with D = μ′(f)φ(x)ᵀ. Unless `joint`, the unseen part is
    only its variances.
    """
    features = derivative = fit.features(X)
    value = derivative @ fit.coef + offset
    link_slope = np.ones(len(X))
    if fit.mean is not None and fit.value_scale is None:
        value, link_slope = fit.link(value), fit.link(value, 1)
        derivative = link_slope[:, None] * derivative

    def covariance(part: slice) -> Array:
        assert fit.unseen is not None
        points = X[part]
        return np.asarray(np.outer(link_slope[part], link_slope[part]) * fit.unseen(points, points))

    unseen = None
    if fit.unseen and fit.unseen_variances and not (joint and len(X) <= MAX_JOINT):
        unseen = link_slope**2 * fit.unseen_variances(X, features)
    elif fit.unseen:
        unseen = _joint_or_diagonal(covariance, len(X))
    scale = fit.value_scale and fit.value_scale.at(offset)
    return Linearisation(value, derivative, unseen=unseen, scale=scale, points=X)


def weighted_sum(fit: Evaluator, X: Array, values: Any, slopes: Any) -> Linearisation:
    r"""Weighted sums of the mean μ and its slopes, one for each row of the weights.


    .. math::

        \psi = \sum_i \text{values}_i\, \mu(x_i) + \sum_{i,j} \text{slopes}_{ij}\, \partial_j
        \mu(x_i)

    The unseen part needs weights on f alone, so there a slope is a central difference.
    """
    q, d = X.shape
    features = fit.features(X)
    index = features @ fit.coef
    link_slope = fit.link(index, 1)
    sums, derivatives, f_weights, points = [], [], [], []
    if values is not None:
        weights = _read_weights(values, (q,), "values")
        f_weights.append(weights.multiply(link_slope).tocsr())
        sums.append(weights @ fit.link(index))
        derivatives.append(f_weights[0] @ features)
        points.append(X)
    if slopes is not None:
        weights = _read_weights(slopes, (q, d), "slopes")
        if sums and len(sums[0]) != weights.shape[0]:
            raise OptionError("values and slopes need one row of weights for each of the sums.")
        used = np.unique(weights.indices)
        weights = weights[:, used]
        point, column = np.divmod(used, d)
        gradients = fit.feature_slopes(X)[point, column]
        f_slopes = gradients @ fit.coef
        on_slope = link_slope[point]
        on_level = fit.link(index, 2)[point] * f_slopes
        sums.append(weights @ (on_slope * f_slopes))
        derivatives.append(
            weights @ (on_slope[:, None] * gradients + on_level[:, None] * features[point])
        )
        sizes = fit.steps(X)[point, column]
        for sign in (1, -1):
            f_weights.append(weights.multiply((on_level + sign * on_slope / sizes) / 2))
            points.append(X[point] + sign * sizes[:, None] * np.eye(d)[column])
    value = np.sum(sums, axis=0)
    derivative = np.sum(derivatives, axis=0)
    unseen = None
    if fit.unseen:
        covariance = partial(
            _unseen_sum, fit.unseen, np.vstack(points), sparse.hstack(f_weights, "csr")
        )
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


def _unseen_sum(
    unseen: Callable[[Array, Array], Array], X: Array, f_weights: Any, part: slice
) -> Array:
    """The unseen covariance of `on_f[part] @ f(X)`."""
    f_weights = f_weights[part]
    used = np.unique(f_weights.indices)
    pieces = [(X[used[p]], f_weights[:, used[p]]) for p in blocks(len(used), 1, POINTS_AT_ONCE)]
    total = np.zeros((f_weights.shape[0],) * 2)
    for (A, left), (B, right) in itertools.product(pieces, repeat=2):
        total += left @ unseen(A, B) @ right.T
    return total


def _joint_or_diagonal(covariance: Callable[[slice], Array], count: int) -> Array:
    if count <= MAX_JOINT:
        return covariance(slice(0, count))
    parts = blocks(count, 1, VARIANCES_AT_ONCE)
    return np.concatenate([covariance(part).diagonal() for part in parts])
