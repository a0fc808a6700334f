"""Information matrices of many label sets at once.

Each is *packed*: its lower triangle is stored by rows, with entry (a, b) at a(a + 1)/2 + b.
"""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from confsets.toolkit import Array, blocks, compiled

# For memory only: products with more entries than this, 64 MB, are formed anew for each use.
MAX_STORED_ENTRIES = 2**23
# Numerical: a pivot is at least this fraction of its diagonal entry, and at least MIN_PIVOT.
MIN_RELATIVE_PIVOT = 1e-14
MIN_PIVOT = 1e-60


class PairProducts:
    """The products of each pair of columns, which turn sums over rows into matrix products."""

    def __init__(self, columns: Array) -> None:
        self._columns = columns
        self._first, self._second = np.tril_indices(columns.shape[1])
        self._multiplicity = np.where(self._first == self._second, 1.0, 2.0)
        self._parts = blocks(len(columns), len(self._multiplicity), MAX_STORED_ENTRIES)
        self._stored = [self._products(self._parts[0])] if len(self._parts) == 1 else []

    def _products(self, part: slice) -> tuple[slice, Array]:
        rows = self._columns[part]
        return part, rows[:, self._first] * rows[:, self._second]

    def _blocks(self) -> Iterable[tuple[slice, Array]]:
        return self._stored or map(self._products, self._parts)

    def weighted_gram(self, weights: Array) -> Array:
        """Σ wᵢxᵢxᵢᵀ, packed, for each row w of the (G, n) weights."""
        terms = (weights[:, part] @ products for part, products in self._blocks())
        return np.asarray(reduce(np.add, terms))

    def quadratic_forms(self, matrices: Array) -> Array:
        """xᵢᵀCxᵢ, shape (G, n), for each packed symmetric matrix C."""
        doubled = matrices * self._multiplicity
        parts = [doubled @ products.T for _, products in self._blocks()]
        return parts[0] if len(parts) == 1 else np.hstack(parts)


def invert(matrices: Array, k: int) -> tuple[Array, Array]:
    """Each packed (k, k) matrix's packed inverse and log-determinant.

    The pivots of a singular matrix are raised just enough to invert it.
    """
    entries = matrices.T.copy()
    pivots = np.empty((k, len(matrices)))
    _sweep(entries, pivots)
    return np.negative(entries.T, order="C"), np.log(pivots).sum(axis=0)


@compiled
def _sweep(entries: Array, pivots: Array) -> None:  # noqa: C901
    """Apply the sweep operator to every pivot in place, which leaves minus the inverse.

    `entries` has a column for each matrix, so that the innermost loops vectorise.
    """
    k, count = pivots.shape
    column, scaled = np.empty((k, count)), np.empty((k, count))
    for a in range(k):
        for g in range(count):
            pivots[a, g] = max(MIN_RELATIVE_PIVOT * entries[a * (a + 3) // 2, g], MIN_PIVOT)
    for j in range(k):
        for g in range(count):
            pivots[j, g] = max(pivots[j, g], entries[j * (j + 3) // 2, g])
        for a in range(k):
            at = max(a, j) * (max(a, j) + 1) // 2 + min(a, j)
            for g in range(count):
                column[a, g] = entries[at, g]
                scaled[a, g] = entries[at, g] / pivots[j, g]
        for a in range(k):
            for b in range(a + 1):
                at = a * (a + 1) // 2 + b
                if a == j and b == j:
                    for g in range(count):
                        entries[at, g] = -1 / pivots[j, g]
                elif a == j or b == j:
                    for g in range(count):
                        entries[at, g] = scaled[a + b - j, g]
                else:
                    for g in range(count):
                        entries[at, g] -= column[a, g] * scaled[b, g]
