"""A small stand-in for the sample: its distinct inputs, or bins or a subset of them.

It depends on neither the rows' order, nor the inputs' units, nor whether a repeated row is
written out or weighted.
"""

from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array, compiled, read_only

# By the number of columns: the distinct inputs kept as they are, and past that the bins an axis.
MOST_DISTINCT = {1: 256, 2: 1024}
BINS = {1: 256, 2: 28}
SUBSET = 1000
CLUSTERED_SUBSET = 3000
# Fewer rows than this are not worth the import of numba.
COMPILED_ROWS = 20_000
# Keeps an edge between bins from falling on round numbers, where rounding would pick the side.
OFFSET = 0.0123456789


@dataclass(frozen=True, eq=False)
class Cells:
    """Groups of rows that tuning treats as one point each.

    Attributes
    ----------
    points : (q, d) array
        Each cell's mean input.
    counts : (q,) array
        Each cell's total frequency weight.
    place : (n,) int array
        Each row's cell, or q for a row in none.
    groups : (q,) int array or None
        Each cell's cluster.
    binned : bool
        Whether a cell can hold different inputs.
    share : float
        The part of the sample that the cells hold.
    """

    points: Array
    counts: Array
    place: Array
    groups: Array | None
    binned: bool
    share: float

    def sums(self, values: Array) -> Array:
        return np.bincount(self.place, values, len(self.points) + 1)[:-1]


def distinct(X: Array) -> tuple[Array, Array]:
    """One row for each distinct input, in lexical order, and each row's place among them."""
    order = np.argsort(X[:, 0], kind="stable")
    if X.shape[1] > 1 and (np.diff(X[order, 0]) == 0).any():
        order = np.lexsort(X.T[::-1])
    new = np.r_[True, (np.diff(X[order], axis=0) != 0).any(axis=1)]
    place = np.empty(len(X), dtype=np.intp)
    place[order] = np.cumsum(new) - 1
    return order[new], place


def evenly(count: int, most: int) -> Array:
    """At most `most` positions spread over `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def cells_of(
    X: Array, weights: Array, groups: Array | None, fineness: int = 1, subset: int = SUBSET
) -> Cells:
    d = X.shape[1]
    keys, binned = X, False
    if d <= 2:
        axes = [np.unique(column) for column in X.T]
        most = MOST_DISTINCT[d] * fineness**d
        if max(map(len, axes)) > most or (d == 2 and len(distinct(X)[0]) > most):
            place, binned = _bins(X, axes, BINS[d] * fineness), True
            keys = place[:, None]
    if groups is not None:
        # Clusters are numbered by their contents, so that the rows' order does not matter.
        order = np.bincount(groups, weights * distinct(keys)[1]) / np.bincount(groups, weights)
        keys = np.column_stack([keys, np.argsort(np.argsort(order, kind="stable"))[groups]])
    if groups is not None or not binned:
        place = distinct(keys)[1]
    count = int(place.max()) + 1
    kept = np.flatnonzero(np.bincount(place, minlength=count))
    if d > 2 or groups is not None:
        kept = kept[evenly(len(kept), (subset if d > 2 else CLUSTERED_SUBSET) * fineness)]
    if len(kept) < count:
        renumbered = np.full(count, len(kept))
        renumbered[kept] = np.arange(len(kept))
        place = renumbered[place]

    def sums(values: Array) -> Array:
        return np.bincount(place, values, len(kept) + 1)[:-1]

    counts = sums(weights)
    member = np.zeros(len(kept) + 1, dtype=np.intp)
    if groups is not None or not binned:
        member[place] = np.arange(len(X))
    points = X[member[:-1]]
    if binned:
        points = np.column_stack([sums(weights * (x - x[0])) / counts + x[0] for x in X.T])
    clusters = None if groups is None else np.unique(groups[member[:-1]], return_inverse=True)[1]
    return Cells(points, counts, place, clusters, binned, float(counts.sum() / weights.sum()))


def _bins(X: Array, axes: list[Array], count: int) -> Array:
    """Bins half even in width and half in their count of distinct values, to suit any skew."""
    place = np.zeros(len(X), dtype=np.intp)
    # An input with few values leaves its share of the bins to the other.
    count = max(count, min(count ** len(axes) // min(map(len, axes)), 8 * count))
    for j, values in enumerate(axes):
        edges = _spaced(values, count) if len(values) > count else values[1:]
        place = place * (len(edges) + 1) + locate(X[:, j], edges)
    return place


def _spaced(values: Array, count: int) -> Array:
    some = values[evenly(len(values), 8 * count)]
    position = np.linspace(0, 1, len(some)) + (some - some[0]) / np.ptp(some)
    return np.asarray(some[1:][np.diff(np.floor(position * (count - 1) / 2 + OFFSET)) > 0])


def marks(values: Array, count: int) -> Array:
    """At most `count` of these distinct, sorted values, spaced as bins are, with both ends."""
    if len(values) <= count:
        return values
    values = values[evenly(len(values), 50 * count)]
    position = np.arange(len(values)) / (len(values) - 1) + (values - values[0]) / np.ptp(values)
    steps = np.floor(position * (count - 1) / 2 + OFFSET)
    chosen = np.r_[True, steps[1:] > steps[:-1]]
    chosen[np.flatnonzero(chosen)[-1]], chosen[-1] = False, True
    return np.asarray(values[chosen])


def locate(x: Array, edges: Array) -> Array:
    """How many of the sorted edges are at or below each value."""
    if len(x) < COMPILED_ROWS:
        return np.searchsorted(edges, x, side="right")
    width = 16 if len(edges) < 512 else 32
    padded = np.full((len(edges) // width + 1) * width, np.inf)
    padded[: len(edges)] = edges
    place = np.empty(len(x), dtype=np.intp)
    _locate(read_only(x), padded.reshape(-1, width), place)
    return place


@compiled
def _locate(x: Array, edges: Array, place: Array) -> None:
    """Count in two steps, with no branch: far faster than a binary search."""
    ends, width = edges[:-1, -1].copy(), edges.shape[1]
    for i in range(len(x)):
        value, row, found = x[i], 0, 0
        for a in range(len(ends)):
            row += ends[a] <= value
        for a in range(width):
            found += edges[row, a] <= value
        place[i] = width * row + found
