"""Compresses the long tail of a skewed input, so that one bandwidth can suit all of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array

SKEW = 2.5
FEWEST_VALUES = 20
# Which of the candidates that is: the one whose knee is at the median.
USUAL = 0


@dataclass(frozen=True, eq=False)
class Warp:
    """u = knee · log(1 + (x - edge) / knee) in some columns; a negative knee suits a left tail.

    Behind the edge, where no data lie, it goes on as a parabola.
    """

    columns: Array
    edge: Array
    knee: Array

    def _distances(self, X: Array) -> tuple[Array, Array]:
        distances = (X[:, self.columns] - self.edge) / self.knee
        return np.maximum(distances, 0), np.minimum(distances, 0)

    def __call__(self, X: Any) -> Array:
        U = np.array(X, dtype=float)
        ahead, behind = self._distances(U)
        U[:, self.columns] = self.knee * (np.log1p(ahead) + behind - behind**2 / 2)
        return U

    def stretch(self, X: Array) -> Array:
        """dx/du at each point."""
        stretch, (ahead, behind) = np.ones(X.shape), self._distances(X)
        stretch[:, self.columns] = (1 + ahead) / (1 - behind)
        return stretch


def _quantiles(x: Array, counts: Array, levels: Array) -> Array:
    if counts.min() == counts.max():  # several times quicker
        return np.asarray(np.sort(x)[np.ceil(levels * len(x)).astype(int) - 1])
    return np.asarray(np.quantile(x, levels, weights=counts, method="inverted_cdf"))


def candidates(X: Array, points: Array, counts: Array) -> Iterator[Warp]:
    """Warps of rising strength, if some inputs have one tail much longer than the other.

    `points` and `counts` are the cells that stand in for the rows X.
    """
    levels = np.array([0.002, 0.02, 0.05, 0.1, 0.5, 0.9, 0.95, 0.98, 0.998])
    columns, sides = [], []
    for j, x in enumerate(points.T):
        q = _quantiles(x, counts, levels)
        below, above = q[4] - q[2], q[6] - q[4]
        if max(below, above) > SKEW * min(below, above) and len(np.unique(x)) >= FEWEST_VALUES:
            q, edge = (q, X[:, j].min()) if above > below else (q[::-1], X[:, j].max())
            gaps = np.abs(x - edge)
            columns.append(j)
            knees = np.maximum(abs(q[[4, 3, 1, 0]] - edge), gaps[gaps > 0].min())
            knees = np.append(knees, knees[-1] / 4) * np.sign(above - below)
            sides.append([edge, *knees])
    if columns:
        edge, *knees = np.array(sides).T
        yield from (Warp(np.array(columns), edge, knee) for knee in knees)


def usual_warp(x: Array, weights: Array) -> Warp | None:
    """For one input with a long tail, the warp that is taken without a search."""
    found = list(islice(candidates(x[:, None], x[:, None], weights), USUAL + 1))
    return found[-1] if found else None


class Warped(Kernel):
    """A kernel, with its bandwidth set, on warped inputs."""

    def __init__(self, inner: Kernel, warp: Warp) -> None:
        self.inner, self.warp = inner, warp
        self.bandwidth, self.smoothness, self.universal = 1.0, inner.smoothness, inner.universal

    @property
    def differentiable(self) -> bool:
        return self.inner.differentiable

    def matrix(self, U: Array, V: Array) -> Array:
        return self.inner(self.warp(U), self.warp(V))

    def gradient(self, U: Array, V: Array) -> Array:
        slopes = self.inner.slopes(self.warp(U), self.warp(V))
        return np.asarray(slopes / self.warp.stretch(U)[:, None])

    def diagonal(self, X: Array) -> Array:
        return self.inner.diagonal(self.warp(X))


def widths_at(kernel: Kernel, X: Array, most: Array | float = np.inf) -> Array:
    """The bandwidth along each input at each point, cut to `most` before any warp."""
    if not isinstance(kernel, Warped):
        return np.asarray(np.minimum(kernel.narrowest, most) * np.ones(X.shape))
    most = np.array(most + np.zeros(X.shape[1]))
    most[kernel.warp.columns] = np.minimum(most[kernel.warp.columns], 3 * abs(kernel.warp.knee))
    return np.asarray(np.minimum(kernel.inner.narrowest, most) * kernel.warp.stretch(X))
