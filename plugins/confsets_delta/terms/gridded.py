"""For a surface over two inputs and many rows: all the blocks interpolated from one grid."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from confsets.toolkit import Array
from confsets_delta.design.grid import Lattice
from confsets_delta.design.rows import MAX_CACHED
from confsets_delta.terms.blocks import Block, Columns, Held, Smooth
from confsets_delta.terms.irregular import Break, Heaps
from confsets_delta.terms.products import Multiplied, Parts

# With so many cells for each bandwidth or knot, cubic interpolation is good to about a thousandth
# of a term's finest detail.
CELLS_PER_BANDWIDTH = 5
CELLS_PER_KNOT = 2
MIN_CELLS = 4
# The grid pays if there are this many rows for each of its nodes. A choice of speed or memory.
ROWS_PER_NODE = 4


def lattice_for(terms: Sequence[Block], Z: Columns) -> Lattice | None:
    """A grid that resolves these blocks of two numeric inputs, if one pays."""
    low, high = np.array([[x.min(), x.max()] for x in Z]).T
    cells = np.full(2, MIN_CELLS)
    for term in terms:
        block = term.block if isinstance(term, Held) else term
        if isinstance(block, Break | Heaps):
            return None
        if not isinstance(block, Smooth):
            continue
        if block.coordinates.warps or block.coordinates.periods or not block.kernel.differentiable:
            return None
        for j, width in zip(block.coordinates.columns, block.bandwidths, strict=True):
            needed = CELLS_PER_BANDWIDTH * (high[j] - low[j]) / width
            if block.knots is not None:
                needed = max(needed, CELLS_PER_KNOT * block.count)
            cells[j] = max(cells[j], needed)
    nodes = np.prod(cells + 3.0)  # a cubic needs a node beyond each end
    count = sum(block.count for block in terms)
    if nodes > min(len(Z[0]) / ROWS_PER_NODE, MAX_CACHED / count):
        return None
    return Lattice(np.column_stack(Z), low, high, cells)


class Gridded(Multiplied):
    """The products of two inputs' blocks, from their features at a lattice's nodes."""

    def __init__(self, parts: Parts, terms: Sequence[Block], lattice: Lattice) -> None:
        super().__init__(parts, len(lattice.X))
        self.terms, self.lattice = terms, lattice

    @cached_property
    def _at_nodes(self) -> Array:
        return np.hstack([block.features(list(self.lattice.nodes.T)) for block in self.terms])

    def dense_rows(self, rows: slice | Array) -> Array:
        Z = list(self.lattice.X[rows].T)
        return np.hstack([block.features(Z) for block in self.terms])

    def values(self, coef: Array) -> Array:
        return self.lattice.gather(self._at_nodes @ coef)

    def project(self, weights: Array) -> Array:
        return np.asarray(np.array([self.lattice.scatter(row) for row in weights]) @ self._at_nodes)

    def gram(self, weights: Array) -> Array:
        return np.asarray(self._at_nodes.T @ (self.lattice.pairs(weights) @ self._at_nodes))

    def quadratic_forms(self, matrix: Array) -> Array:
        return self.lattice.gather(np.einsum("ij,ij->i", self._at_nodes @ matrix, self._at_nodes))
