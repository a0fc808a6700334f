"""Rows of counts, each of which is two rows of the sample: its successes and its failures."""

import numpy as np

from confsets.core.sample import Sample
from confsets.toolkit import Array


def success_shares(sample: Sample) -> tuple[Array, Array]:
    """The share at each of the user's rows, and each of the sample's rows' place among those."""
    assert sample.rows is not None
    row, weights = np.unique(sample.rows, return_inverse=True)[1], sample.frequencies
    return np.bincount(row, weights * sample.y) / np.bincount(row, weights), row
