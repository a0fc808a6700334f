"""A small stand-in for the sample: its distinct inputs, or bins or a subset of them.

It depends on neither the rows' order, nor the inputs' units, nor whether a repeated row is written
out or weighted.
"""

from dataclasses import dataclass

import numpy as np

from confsets.toolkit import Array, compiled, read_only

# The constants of this module trade speed against resolution.
# By the number of columns: the distinct inputs kept as they are, and past that the bins an axis.
MAX_DISTINCT = {1: 256, 2: 1024}
BINS = {1: 256, 2: 28}
# An axis takes at most this many times its share of the bins.
MAX_BIN_FACTOR = 8
# The cells that are kept with more than two inputs, and with clusters.
SUBSET = 1000
CLUSTERED_SUBSET = 3000
# Edges are chosen among this many values for each bin, and knots among this many for each knot.
VALUES_PER_BIN = 8
VALUES_PER_KNOT = 50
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


def even_indices(count: int, most: int) -> Array:
    """At most `most` positions spread over `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def cells_of(
    X: Array, weights: Array, groups: Array | None, fineness: int = 1, subset: int = SUBSET
) -> Cells:
    """The distinct inputs within each cluster; or, if those are too many, bins or a subset.

    `fineness` multiplies the number of bins an axis, or the size of the subset.
    """
    place, binned = _assign(X, weights, groups, fineness)
    count = int(place.max()) + 1
    kept = np.flatnonzero(np.bincount(place, minlength=count))
    if X.shape[1] > 2:
        kept = kept[even_indices(len(kept), subset * fineness)]
    elif groups is not None:
        kept = kept[even_indices(len(kept), CLUSTERED_SUBSET * fineness)]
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


def _assign(X: Array, weights: Array, groups: Array | None, fineness: int) -> tuple[Array, bool]:
    """Each row's cell, and whether the cells are bins."""
    d = X.shape[1]
    keys = X
    binned = False
    if d <= 2:
        axes = [np.unique(column) for column in X.T]
        most = MAX_DISTINCT[d] * fineness**d
        binned = max(map(len, axes)) > most or (d == 2 and len(distinct(X)[0]) > most)
        if binned:
            keys = _bins(X, axes, BINS[d] * fineness)[:, None]
    if groups is not None:
        # Clusters are numbered by their contents, so that the rows' order does not matter.
        order = np.bincount(groups, weights * distinct(keys)[1]) / np.bincount(groups, weights)
        keys = np.column_stack([keys, np.argsort(np.argsort(order, kind="stable"))[groups]])
    elif binned:
        return keys[:, 0], True
    return distinct(keys)[1], binned


def _bins(X: Array, axes: list[Array], count: int) -> Array:
    """Bins half even in width and half in their count of distinct values, to suit any skew."""
    place = np.zeros(len(X), dtype=np.intp)
    # An input with few values leaves its share of the bins to the other.
    count = max(count, min(count ** len(axes) // min(map(len, axes)), MAX_BIN_FACTOR * count))
    for j, values in enumerate(axes):
        edges = _bin_edges(values, count) if len(values) > count else values[1:]
        place = place * (len(edges) + 1) + locate(X[:, j], edges)
    return place


def _bin_edges(values: Array, count: int) -> Array:
    some = values[even_indices(len(values), VALUES_PER_BIN * count)]
    position = np.linspace(0, 1, len(some)) + (some - some[0]) / np.ptp(some)
    return np.asarray(some[1:][np.diff(np.floor(position * (count - 1) / 2 + OFFSET)) > 0])


def spaced_values(values: Array, count: int) -> Array:
    """At most `count` of these distinct, sorted values, spaced as bins are, with both ends."""
    if len(values) <= count:
        return values
    values = values[even_indices(len(values), VALUES_PER_KNOT * count)]
    position = np.arange(len(values)) / (len(values) - 1) + (values - values[0]) / np.ptp(values)
    steps = np.floor(position * (count - 1) / 2 + OFFSET)
    chosen = np.r_[True, steps[1:] > steps[:-1]]
    chosen[np.flatnonzero(chosen)[-1]] = False  # the last one moves to the end
    chosen[-1] = True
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
        value, row, column = x[i], 0, 0
        for a in range(len(ends)):
            row += ends[a] <= value
        for a in range(width):
            column += edges[row, a] <= value
        place[i] = width * row + column
