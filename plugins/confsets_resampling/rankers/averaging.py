"""Algorithm II of the thesis: the distance of a local average from the candidate."""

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
from confsets_resampling.rankers.geometry import described, spread, varying

POINTS = 100


class Averaging(QuadraticRanker):
    """The mean square of f minus a local average of the labels, over fixed points (5.71).

    `points` is an array of them, a number of them, `"uniform"` (on the inputs' box) or
    `"observed"`. The default is observed inputs: uniform points in a thin tail average one or two
    labels, and their noise drowns the rest.
    """

    _features: Array
    _at: Array
    _turn: Array
    _filled: Array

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
        given = self.points
        if np.ndim(given):
            points = np.asarray(given, dtype=float).reshape(len(given), -1)
            at, columns = np.tile(X[0], (len(points), 1)), described(X, points.shape[1])
            if at[:, columns].shape != points.shape or not np.isfinite(points).all():
                raise OptionError("points must be finite, with one column for each input.")
            at[:, columns] = points
            return at
        count = given if isinstance(given, int) else POINTS
        if given == "uniform":
            # One point in each slice of each axis: uniform, but with no clumps.
            slices = rng.permuted(np.tile(np.arange(count), (X.shape[1], 1)), axis=1).T
            shares = (slices + rng.random(slices.shape)) / count
            return np.asarray(X.min(axis=0) + np.ptp(X, axis=0) * shares)
        return X if len(X) <= count else X[rng.choice(len(X), count, replace=False)]

    def prepare(self, X: Array, rng: np.random.Generator) -> Self:
        prepared = copy.copy(self)
        prepared._at = at = self._choose_points(X, rng)
        weights = self.window_weights(at, X, rng)
        totals = weights.sum(axis=1, keepdims=True)
        # An empty window estimates 0 for every label set, which adds the same to every score.
        prepared._filled = filled = totals[:, 0] > 0
        if not filled.any():
            raise OptionError("Every window is empty. Use a larger bandwidth.")
        weights = weights[filled] / totals[filled]
        # So does the part of f that no average can follow; the rest needs fewer coordinates.
        turn, lengths, _ = np.linalg.svd(weights, full_matrices=False)
        prepared._turn = np.ascontiguousarray(turn[:, lengths > 1e-9 * lengths[0]])
        distinct, place = np.unique(weights.T, axis=0, return_inverse=True)
        prepared._features = (distinct @ prepared._turn)[place.ravel()]
        return prepared

    def features(self, X: Array) -> Array:
        return self._features

    def centre(self, candidates: Candidate) -> Array | None:
        if candidates.offset is not None or not candidates.theta.size:
            return None  # f is known only at the observations: compare with its local average
        prob = np.nan_to_num(candidates.prob_at(self._at[self._filled]))
        return np.asarray((prob[:, None, :] @ self._turn)[:, 0])


class LocalAverage(Averaging):
    """Algorithm II with a `gaussian`, `epanechnikov` or `naive` window (5.61)."""

    def __init__(self, window: str = "gaussian", bandwidth: Any = None, points: Any = None) -> None:
        super().__init__(points)
        self.window = choice("window", window, ["gaussian", "epanechnikov", "naive"])
        self.bandwidth = registry.kernel("gaussian", bandwidth=bandwidth).bandwidth

    def window_weights(self, at: Array, X: Array, rng: np.random.Generator) -> Array:
        inputs, width = varying(X), self.bandwidth
        if width is None:
            d = max(inputs.sum(), 1)
            reach = 1 if self.window == "gaussian" else np.sqrt(d + 3)
            width = spread(X) * reach * len(X) ** (-1 / (d + 4))
        elif np.size(width) > 1:
            columns = described(X, len(width))
            at, X = at[:, columns], X[:, columns]
            if len(width) != X.shape[1]:
                raise OptionError(f"There are {len(width)} bandwidths for {inputs.sum()} inputs.")
        squared = cdist(at / width, X / width, "sqeuclidean")
        if self.window == "gaussian":
            return np.asarray(np.exp(-squared / 2))
        return np.asarray(1.0 * (squared <= 1) if self.window == "naive" else (1 - squared).clip(0))


class NearestNeighbours(Averaging):
    """Algorithm II with the k nearest standardised inputs (5.72); by default k = n^(2/3)."""

    def __init__(self, k: int | None = None, points: Any = None) -> None:
        super().__init__(points)
        self.k = None if k is None else int(number("k", k, whole=True))

    def window_weights(self, at: Array, X: Array, rng: np.random.Generator) -> Array:
        k = self.k or round(len(X) ** (2 / 3))
        if k > len(X):
            raise OptionError(f"k={k} is more than the {len(X)} observations.")
        order = rng.permutation(len(X))  # breaks ties in distance
        distances = cdist(at / spread(X), X[order] / spread(X))
        weights = np.zeros_like(distances)
        np.put_along_axis(weights, order[np.argsort(distances, kind="stable")[:, :k]], 1, axis=1)
        return np.asarray(weights)
