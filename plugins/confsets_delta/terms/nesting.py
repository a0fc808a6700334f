"""Levels that lie within one cluster, as a panel's units do when it is clustered by them."""

import numpy as np

from confsets.toolkit import Array
from confsets_delta.terms.block_rows import Indexed
from confsets_delta.terms.blocks import Linear
from confsets_delta.terms.rows import TermRows


def cluster_of(codes: Array, groups: Array, count: int) -> Array:
    """For each of `count` levels, the one cluster that holds its rows, or -1."""
    some = np.full(count, -1)
    some[codes] = groups
    return np.where(np.bincount(codes, some[codes] != groups, count) == 0, some, -1)


def clusters_of(rows: TermRows, groups: Array) -> Array:
    """For each coefficient, the one cluster that its column touches, or -1."""
    owners = np.full(rows.count, -1)
    for block, span in zip(rows.blocks, rows.spans, strict=True):
        if isinstance(block, Linear) and isinstance(part := rows.part(block), Indexed):
            owners[span] = cluster_of(part.index, groups, block.count)
    return owners


def absorbs(rows: TermRows, groups: Array) -> bool:
    """Whether every cluster has coefficients of its own."""
    owners = clusters_of(rows, groups)
    return bool(np.bincount(owners[owners >= 0], minlength=groups.max() + 1).all())
