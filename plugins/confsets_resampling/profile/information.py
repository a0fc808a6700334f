"""Information matrices for many label sets at once, each stored as its lower triangle."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from confsets.toolkit import Array, blocks, compiled

# Products of more entries than this, 64 MB, are formed anew for each use.
KEPT = 2**23


class PairProducts:
    """The products of each pair of columns, which turn sums over rows into matrix products."""

    def __init__(self, columns: Array) -> None:
        self._columns, self._pairs = columns, np.tril_indices(columns.shape[1])
        self._multiplicity = np.where(np.equal(*self._pairs), 1.0, 2.0)
        self._parts = blocks(len(columns), len(self._multiplicity), KEPT)
        self._kept = [self._form(self._parts[0])] if len(self._parts) == 1 else []

    def _form(self, part: slice) -> tuple[slice, Array]:
        first, second = (self._columns[part][:, side] for side in self._pairs)
        return part, first * second

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        return iter(self._kept or map(self._form, self._parts))

    def gram(self, weights: Array) -> Array:
        """Σ wᵢxᵢxᵢᵀ for each row of the (G, n) weights."""
        return np.asarray(
            reduce(np.add, (weights[:, part] @ rows for part, rows in self._blocks()))
        )

    def forms(self, matrices: Array) -> Array:
        """xᵢᵀCxᵢ, shape (G, n), for each symmetric C."""
        doubled = matrices * self._multiplicity
        parts = [doubled @ products.T for _, products in self._blocks()]
        return parts[0] if len(parts) == 1 else np.hstack(parts)


def invert(matrices: Array, k: int) -> tuple[Array, Array]:
    """Each matrix's inverse and log-determinant. A singular one is made barely regular."""
    lanes, pivots = matrices.T.copy(), np.empty((k, len(matrices)))
    _sweep(lanes, pivots)
    return np.negative(lanes.T, order="C"), np.log(pivots).sum(axis=0)


@compiled
def _sweep(lanes: Array, pivots: Array) -> None:
    """Gauss-Jordan sweeps, which leave minus the inverse. The matrices lie side by side."""
    k, count = pivots.shape
    column, scaled = np.empty((k, count)), np.empty((k, count))
    for a in range(k):
        for g in range(count):
            pivots[a, g] = max(1e-14 * lanes[a * (a + 3) // 2, g], 1e-60)
    for j in range(k):
        for g in range(count):
            pivots[j, g] = max(pivots[j, g], lanes[j * (j + 3) // 2, g])
        for a in range(k):
            at = max(a, j) * (max(a, j) + 1) // 2 + min(a, j)
            for g in range(count):
                column[a, g] = lanes[at, g]
                scaled[a, g] = lanes[at, g] / pivots[j, g]
        for a in range(k):
            for b in range(a + 1):
                at = a * (a + 1) // 2 + b
                if a == j and b == j:
                    for g in range(count):
                        lanes[at, g] = -1 / pivots[j, g]
                elif a == j or b == j:
                    for g in range(count):
                        lanes[at, g] = scaled[a + b - j, g]
                else:
                    for g in range(count):
                        lanes[at, g] -= column[a, g] * scaled[b, g]
