"""Each row's contribution to the sandwich, corrected for its pull on its own fit."""

import numpy as np

from confsets.toolkit import Array, blocks
from confsets_delta.cells import evenly

NEIGHBOURS = 8
MOST_COMPARED = 5000


def corrected(
    X: Array, bandwidth: Array, weights: Array, first: Array, leverages: Array
) -> tuple[Array, Array, Array | None]:
    """The rows' scores, their variances, and the share of each that rests on the row's own score.

    A score divided by one minus its leverage is the one left by a fit without that row. For an
    isolated row that mostly measures how far the others are, and it is a single draw. So as the
    leverage rises from 0.2 to 0.5, the excess comes from the row's neighbours instead.
    """
    scores = first / np.maximum(1 - leverages, 1e-9)
    variances = scores**2
    lonely = np.flatnonzero(leverages > 0.2)
    if not len(lonely):
        return scores, variances, None
    pull = leverages[lonely]
    borrowed = pull * np.minimum((pull - 0.2) / 0.3, 1)
    rows = evenly(len(X), MOST_COMPARED)
    unbiased = scores[rows] * first[rows]
    nearby = _local_means(X[lonely] / bandwidth, X[rows] / bandwidth, weights[rows], unbiased)
    kept = np.maximum(1 - borrowed, 1e-9)
    variances[lonely] = kept * variances[lonely] + borrowed * nearby
    scores[lonely] *= np.sqrt(kept)
    own = np.ones(len(X))
    own[lonely] = kept / (kept + borrowed * np.maximum(1 - pull, 1e-9))
    return scores, variances, own


def _local_means(at: Array, X: Array, weights: Array, values: Array) -> Array:
    """Means in a window that holds about `NEIGHBOURS` rows, counted with their weights."""
    from scipy.spatial.distance import cdist

    means, count = np.empty(len(at)), min(NEIGHBOURS, len(X))
    for part in blocks(len(at), len(X)):
        squared = cdist(at[part], X, "sqeuclidean")
        near = np.argpartition(squared, count - 1)[:, :count]
        near = np.take_along_axis(near, np.take_along_axis(squared, near, 1).argsort(), 1)
        last = np.minimum((weights[near].cumsum(axis=1) < NEIGHBOURS).sum(axis=1), count - 1)
        places = np.arange(len(near))
        radius = squared[places, near[places, last], None]
        window = np.maximum(1.5 * radius + 1e-100 - squared, 0)
        means[part] = window @ (weights * values) / (window @ weights)
    return means
