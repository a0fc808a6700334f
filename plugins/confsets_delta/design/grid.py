"""For one or two inputs and many rows: features interpolated from a grid by cubics.

Each row is then touched a constant number of times, whatever the rank. A single input is treated as
two, the second constant.
"""

import copy
from itertools import product
from typing import Any, Self

import numpy as np
lazy from scipy.sparse import csr_array

from confsets.toolkit import Array, compiled, read_only
from confsets_delta.design.rows import Features, Rows

# Row a holds the powers of the cubic that is 1 at node a - 1 of (-1, 0, 1, 2) and 0 at the others.
CUBICS = np.linalg.inv(np.vander(np.arange(-1.0, 3.0), increasing=True)).T
PAIRS = np.array([np.convolve(a, b) for a, b in product(CUBICS, repeat=2)])
STENCIL = list(product(range(4), repeat=2))


class Lattice:
    """Interpolation to the rows X from `nodes`: `cells` cells over the box from `low` to `high`."""

    def __init__(self, X: Array, low: Array, high: Array, cells: Array) -> None:
        d = X.shape[1]
        steps = (high - low) / cells
        self.X = read_only(X)
        self.low = np.array(low)
        self.density = np.divide(1, steps, out=np.zeros(d), where=steps > 0)
        self.cells = int(cells[0]), int(cells[1]) if d == 2 else 1
        self.shape = self.cells[0] + 3, self.cells[1] + 3
        places = np.indices(self.shape).reshape(2, -1).T[:, :d] - 1
        self.nodes = low + steps * places

    def on(self, X: Array) -> Self:
        """The same grid for other rows inside its box."""
        twin = copy.copy(self)
        twin.X = read_only(X)
        return twin

    def gather(self, at_nodes: Array) -> Array:
        """Interpolate values at the nodes to the rows."""
        windows = np.lib.stride_tricks.sliding_window_view(at_nodes.reshape(self.shape), (4, 4))
        values = np.empty(len(self.X))
        _evaluate(self.X, self.low, self.density, CUBICS.T @ windows @ CUBICS, values)
        return values

    def _moments(self, weights: Array, powers: int) -> Array:
        moments = np.zeros((*self.cells, powers, powers))
        _accumulate(self.X, self.low, self.density, read_only(weights), moments)
        return moments

    def scatter(self, at_rows: Array) -> Array:
        """The transpose of `gather`."""
        shares = CUBICS @ self._moments(at_rows, 4) @ CUBICS.T
        total = np.zeros(self.shape)
        for a, b in STENCIL:
            total[a : a + self.cells[0], b : b + self.cells[1]] += shares[:, :, a, b]
        return total.ravel()

    def pairs(self, weights: Array) -> Any:
        """The sparse matrix of the weight that each pair of nodes shares."""
        shares = (PAIRS @ self._moments(weights, 7) @ PAIRS.T).reshape(*self.cells, 4, 4, 4, 4)
        # For each node, the weight that it shares with each of its 7 by 7 neighbours.
        band = np.zeros((*self.shape, 7, 7))
        for a, b in STENCIL:
            cells = slice(a, a + self.cells[0]), slice(b, b + self.cells[1])
            band[*cells, 3 - a : 7 - a, 3 - b : 7 - b] += shares[:, :, a, :, b, :]
        count = len(self.nodes)
        offsets = (np.arange(-3, 4)[:, None] * self.shape[1] + np.arange(-3, 4)).ravel()
        neighbours = np.clip(np.arange(count)[:, None] + offsets, 0, count - 1)
        pairs = csr_array(
            (band.ravel(), neighbours.ravel(), 49 * np.arange(count + 1)), (count, count)
        )
        pairs.eliminate_zeros()
        return pairs


class Grid(Lattice, Rows):
    """`Rows` whose nodes are a lattice's."""

    def __init__(self, features: Features, X: Array, low: Array, high: Array, cells: Array) -> None:
        Lattice.__init__(self, X, low, high, cells)
        Rows.__init__(self, features, self.nodes)

    def gram(self, weights: Array) -> Array:
        features = self.features(self.nodes) if self.cache is None else self.cache
        return np.asarray(features.T @ (self.pairs(weights) @ features))


@compiled
def _evaluate(X: Array, low: Array, density: Array, powers: Array, values: Array) -> None:
    """Each row's bicubic, from its cell's `powers`. With one input, `last` is 0 and so is t."""
    last = X.shape[1] - 1
    for i in range(len(X)):
        s, t = (X[i, 0] - low[0]) * density[0], (X[i, last] - low[last]) * density[last] * last
        p, q = min(int(s), powers.shape[0] - 1), min(int(t), powers.shape[1] - 1)
        s, t = s - p, t - q
        cell = powers[p, q]
        total = 0.0
        for a in range(3, -1, -1):
            total = total * s + ((cell[a, 3] * t + cell[a, 2]) * t + cell[a, 1]) * t + cell[a, 0]
        values[i] = total


@compiled
def _accumulate(X: Array, low: Array, density: Array, weights: Array, moments: Array) -> None:
    """Each cell's sums of weight · sᵃ · tᵇ, where (s, t) is a row's place within the cell."""
    last, powers = X.shape[1] - 1, moments.shape[2]
    for i in range(len(X)):
        s, t = (X[i, 0] - low[0]) * density[0], (X[i, last] - low[last]) * density[last] * last
        p, q = min(int(s), moments.shape[0] - 1), min(int(t), moments.shape[1] - 1)
        s, t = s - p, t - q
        cell = moments[p, q]
        term = weights[i]
        square, cube = t * t, t * t * t
        for a in range(powers):
            cell[a, 0] += term
            if last:
                cell[a, 1] += term * t
                cell[a, 2] += term * square
                cell[a, 3] += term * cube
                if powers > 4:
                    cell[a, 4] += term * cube * t
                    cell[a, 5] += term * cube * square
                    cell[a, 6] += term * cube * cube
            term *= s
