"""Algorithm II of Tamás (2020): the distance of a local average from the candidate."""

import copy
from abc import abstractmethod
from typing import Any, Self

import numpy as np
lazy from scipy.spatial.distance import cdist

from confsets.core import registry
from confsets.errors import OptionError, choice
from confsets.toolkit import Array, number
from confsets_resampling.candidate import Candidate
from confsets_resampling.rankers.base import QuadraticRanker
from confsets_resampling.rankers.geometry import column_scales, nonconstant, user_columns

# Judgement: the default number of points. It affects power and time, not the level.
DEFAULT_POINTS = 100
# Numerical: singular values of the weights below this fraction of the largest are dropped.
RANK_TOLERANCE = 1e-9


class Averaging(QuadraticRanker):
    r"""The squared distance of a local average of the labels from the candidate, at fixed points.

    .. math:: Z(y) = \sum_l \Big\{p_\theta(u_l) - \sum_j w_{lj}\, y_j\Big\}^2

    The points are u, and each row of w is the `window_weights`, scaled to add up to 1. Up to terms
    that every label set shares, this is (5.71) of Tamás (2020). With an offset, or in a
    calibration test, p is known only at the observations, and its local average is used.

    Parameters
    ----------
    points : array, int, "uniform" or "observed", optional
        The points, their number, or how to draw them: uniformly on the inputs' box, or from the
        observed inputs. The default is the second, since a uniform point in a thin tail averages
        one or two labels, and its noise drowns the rest.
    """

    _features: Array
    _points: Array
    _rotation: Array

    def __init__(self, points: Any = None) -> None:
        if isinstance(points, str):
            choice("kind of points", points, ["uniform", "observed"])
        elif points is not None and np.ndim(points) == 0:
            points = int(number("points", points, whole=True))
        self.points = points

    @abstractmethod
    def window_weights(self, at: Array, X: Array, rng: np.random.Generator) -> Array:
        """The (points, n) weights of the observations, before they are scaled to add up to 1."""

    def _choose_points(self, X: Array, rng: np.random.Generator) -> Array:
        if np.ndim(self.points):
            given = np.asarray(self.points, dtype=float).reshape(len(self.points), -1)
            points = np.tile(X[0], (len(given), 1))  # which supplies an omitted intercept
            columns = user_columns(X, given.shape[1])
            if points[:, columns].shape != given.shape or not np.isfinite(given).all():
                raise OptionError("points must be finite, with one column for each input.")
            points[:, columns] = given
            return points
        count = self.points if isinstance(self.points, int) else DEFAULT_POINTS
        if self.points == "uniform":  # a Latin hypercube sample, which has no clumps
            strata = rng.permuted(np.tile(np.arange(count), (X.shape[1], 1)), axis=1).T
            uniforms = (strata + rng.random(strata.shape)) / count
            return np.asarray(X.min(axis=0) + np.ptp(X, axis=0) * uniforms)
        return X if len(X) <= count else X[rng.choice(len(X), count, replace=False)]

    def prepare(self, X: Array, rng: np.random.Generator) -> Self:
        points = self._choose_points(X, rng)
        weights = self.window_weights(points, X, rng)
        totals = weights.sum(axis=1, keepdims=True)
        # An empty window estimates 0 for every label set, which adds the same to every score.
        nonempty = totals[:, 0] > 0
        if not nonempty.any():
            raise OptionError("Every window is empty. Use a larger bandwidth.")
        weights = weights[nonempty] / totals[nonempty]
        # So does the part of p that no average can follow. The rest needs fewer coordinates.
        left, singular_values, _ = np.linalg.svd(weights, full_matrices=False)
        kept = singular_values > RANK_TOLERANCE * singular_values[0]
        distinct, inverse = np.unique(weights.T, axis=0, return_inverse=True)

        prepared = copy.copy(self)
        prepared._points = points[nonempty]
        prepared._rotation = np.ascontiguousarray(left[:, kept])
        prepared._features = (distinct @ prepared._rotation)[inverse.ravel()]
        return prepared

    def features(self, X: Array) -> Array:
        return self._features

    def centre(self, candidates: Candidate) -> Array | None:
        if candidates.offset is not None or not candidates.theta.size:
            return None
        prob = np.nan_to_num(candidates.prob_at(self._points))
        return np.asarray((prob[:, None, :] @ self._rotation)[:, 0])


class LocalAverage(Averaging):
    r"""`Averaging` with a window of fixed width, as in (5.61) of Tamás (2020).

    .. math:: w \propto e^{-r^2/2}, \qquad (1 - r^2)_+ \qquad \text{or} \qquad 1\{r \le 1\}

    These are the `gaussian`, `epanechnikov` and `naive` windows, and r is the distance in
    bandwidths. For d inputs the default bandwidth is Scott's, :math:`n^{-1/(d + 4)}` standard
    deviations, times :math:`\sqrt{d + 3}` for the last two windows.
    """

    def __init__(self, window: str = "gaussian", bandwidth: Any = None, points: Any = None) -> None:
        super().__init__(points)
        self.window = choice("window", window, ["gaussian", "epanechnikov", "naive"])
        self.bandwidth = registry.kernel("gaussian", bandwidth=bandwidth).bandwidth

    def window_weights(self, at: Array, X: Array, rng: np.random.Generator) -> Array:
        n_inputs = nonconstant(X).sum()
        bandwidth = self.bandwidth
        if bandwidth is None:
            d = max(n_inputs, 1)
            factor = 1 if self.window == "gaussian" else np.sqrt(d + 3)
            bandwidth = column_scales(X) * factor * len(X) ** (-1 / (d + 4))
        elif np.size(bandwidth) > 1:
            columns = user_columns(X, len(bandwidth))
            at, X = at[:, columns], X[:, columns]
            if len(bandwidth) != X.shape[1]:
                raise OptionError(f"There are {len(bandwidth)} bandwidths for {n_inputs} inputs.")
        squared = cdist(at / bandwidth, X / bandwidth, "sqeuclidean")
        if self.window == "gaussian":
            return np.asarray(np.exp(-squared / 2))
        if self.window == "epanechnikov":
            return np.asarray((1 - squared).clip(0))
        return np.asarray(squared <= 1, dtype=float)


class NearestNeighbours(Averaging):
    r"""`Averaging` over the k nearest standardised inputs, as in (5.72) of Tamás (2020).

    By default :math:`k = n^{2/3}`.
    """

    def __init__(self, k: int | None = None, points: Any = None) -> None:
        super().__init__(points)
        self.k = None if k is None else int(number("k", k, whole=True))

    def window_weights(self, at: Array, X: Array, rng: np.random.Generator) -> Array:
        k = self.k or round(len(X) ** (2 / 3))
        if k > len(X):
            raise OptionError(f"k={k} is more than the {len(X)} observations.")
        order = rng.permutation(len(X))  # breaks ties in distance
        scales = column_scales(X)
        distances = cdist(at / scales, X[order] / scales)
        nearest = order[np.argsort(distances, kind="stable")[:, :k]]
        weights = np.zeros_like(distances)
        np.put_along_axis(weights, nearest, 1, axis=1)
        return np.asarray(weights)
