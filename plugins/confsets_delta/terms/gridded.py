"""For a surface over two inputs and many rows: all the blocks interpolated from one grid."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from confsets.toolkit import Array
from confsets_delta.design.grid import Lattice
from confsets_delta.design.rows import MOST_CACHED
from confsets_delta.terms.blocks import Block, Columns, Held, Smooth
from confsets_delta.terms.irregular import Break, Heaps
from confsets_delta.terms.products import Multiplied, Parts

# Cubic interpolation is then good to about a thousandth of a term's finest wiggle.
CELLS_A_BANDWIDTH, CELLS_A_KNOT, FEWEST_CELLS = 5, 2, 4
# The grid pays if there are this many rows for each of its nodes.
ROWS_A_NODE = 4


def lattice_for(terms: Sequence[Block], Z: Columns) -> Lattice | None:
    """A grid that resolves these blocks of two numeric inputs, if one pays."""
    low, high = np.array([[x.min(), x.max()] for x in Z]).T
    cells = np.full(2, FEWEST_CELLS)
    for block in (block.block if isinstance(block, Held) else block for block in terms):
        if isinstance(block, Break | Heaps):
            return None
        if not isinstance(block, Smooth):
            continue
        if block.coordinates.warps or block.coordinates.periods or not block.kernel.differentiable:
            return None
        for j, width in zip(block.coordinates.columns, block.bandwidths, strict=True):
            needed = CELLS_A_BANDWIDTH * (high[j] - low[j]) / width
            cells[j] = max(cells[j], needed, CELLS_A_KNOT * block.count * (block.knots is not None))
    nodes, count = np.prod(cells + 3.0), sum(block.count for block in terms)
    if nodes > min(len(Z[0]) / ROWS_A_NODE, MOST_CACHED / count):
        return None
    return Lattice(np.column_stack(Z), low, high, cells)


class Gridded(Multiplied):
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
        return np.asarray(np.array([self.lattice.spread(row) for row in weights]) @ self._at_nodes)

    def gram(self, weights: Array) -> Array:
        return np.asarray(self._at_nodes.T @ (self.lattice.pairs(weights) @ self._at_nodes))

    def forms(self, matrix: Array) -> Array:
        return self.lattice.gather(np.einsum("ij,ij->i", self._at_nodes @ matrix, self._at_nodes))
