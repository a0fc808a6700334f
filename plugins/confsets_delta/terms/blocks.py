"""The blocks of columns that terms are made of. Each reads some of the expanded inputs Z."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from confsets.core.kernel import Kernel
from confsets.toolkit import Array
from confsets_delta.design.cells import locate
from confsets_delta.memory import ones
from confsets_delta.terms.block_rows import BlockRows, Computed, Cubic, Indexed
from confsets_delta.terms.coordinates import Coordinates
from confsets_delta.terms.warp import Fence
from confsets_kernels.factor import Factor

Columns = Sequence[Array]

# Past this many rows, a spline's cubics are quicker than its kernel. A choice of speed or memory.
MANY_ROWS = 2000
# The end cubics hold this share of the range past the knots, which a slope's differences need.
MARGIN = 1e-3
# Chebyshev's four nodes on [0, 1], at which each gap's cubic interpolates.
CHEBYSHEV = (1 - np.cos(np.pi * np.arange(1, 8, 2) / 8)) / 2
# The most products of columns in a test for interactions. A choice of speed or memory.
MAX_PRODUCTS = 100


def fenced(Z: Columns, fences: Sequence[tuple[int, Fence]]) -> Columns:
    """The columns, with each of these fences applied to its own."""
    moved = {j: fence(Z[j]) for j, fence in fences}
    return [moved.get(j, x) for j, x in enumerate(Z)] if moved else Z


class Block(ABC):
    """`count` features of the `columns`. A `penalised` block has a ridge, which tuning sets."""

    columns: tuple[int, ...]
    count: int
    penalised: bool

    @abstractmethod
    def rows(self, Z: Columns) -> BlockRows:
        """The block's features at these rows, as an operator."""

    def features(self, Z: Columns) -> Array:
        """Shape (n, count)."""
        return self.rows(Z).at(slice(None))

    def rise(self, before: Columns, after: Columns) -> Array:
        """The features' change over a step short enough to give their slopes."""
        return np.asarray(self.features(after) - self.features(before))

    def unseen(self, A: Columns, B: Columns) -> Array | float:
        """k(a, b) - φ(a)ᵀφ(b): what the features miss of the block's kernel."""
        return 0.0

    def unseen_variances(self, Z: Columns, features: Array) -> Array | float:
        """The diagonal of `unseen`, given the features at Z."""
        return 0.0


@dataclass(frozen=True)
class Linear(Block):
    """The product of the `numbers` less their `centres`, for each combination of the `factors`.

    With neither it is the constant. Every level has a column; see `additive.ridges`. The `origin`
    and multiples of other lines (`less`) are subtracted, and the rest is divided by `scale`. The
    line of a curve reads its number through any of the `fences`.
    """

    numbers: tuple[int, ...] = ()
    factors: tuple[int, ...] = ()
    sizes: tuple[int, ...] = ()
    centres: tuple[float, ...] = ()
    origin: float = 0.0
    less: tuple[tuple[Linear, float], ...] = ()
    scale: float = 1.0
    penalised: bool = False
    fences: tuple[tuple[int, Fence], ...] = ()

    @property
    def columns(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.numbers + self.factors

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(self.sizes)

    def entries(self, Z: Columns) -> Array:
        if not self.numbers:
            return ones(len(Z[0]))
        Z = fenced(Z, self.fences)
        parts = [Z[j] - centre for j, centre in zip(self.numbers, self.centres, strict=True)]
        entries = parts[0] if len(parts) == 1 else np.prod(parts, axis=0) - self.origin
        for line, multiple in self.less:
            entries -= multiple * line.entries(Z)
        return np.asarray(np.divide(entries, self.scale, out=entries))

    def rows(self, Z: Columns) -> BlockRows:
        entries = self.entries(Z)
        if not self.factors:
            return Indexed(np.zeros(len(entries), dtype=np.intp), entries, 1)
        index = Z[self.factors[0]].astype(np.intp)
        for j, size in zip(self.factors[1:], self.sizes[1:], strict=True):
            index = index * size + Z[j].astype(np.intp)
        if index.max() >= self.count:  # levels of a random factor that the fit never saw
            entries = entries * (index < self.count)
            index = index.clip(max=self.count - 1)
        return Indexed(index, entries, self.count)

    def unseen(self, A: Columns, B: Columns) -> Array | float:
        if not self.penalised or A[self.factors[0]].max() <= self.count:
            return 0.0
        a, b = A[self.factors[0]][:, None], B[self.factors[0]]
        same_new_level = (a == b) & (a > self.count)
        return np.asarray(same_new_level * np.outer(self.entries(A), self.entries(B)))

    def unseen_variances(self, Z: Columns, features: Array) -> Array:
        return np.asarray(self.entries(Z) ** 2 * (Z[self.factors[0]] > self.count))


def with_intercept(blocks: Sequence[Block], intercept: bool) -> list[Block]:
    """The blocks, followed by the constant if there is an intercept."""
    return [*blocks, Linear()] if intercept else list(blocks)


@dataclass(frozen=True)
class By:
    """What multiplies a smooth: a column, or whether a factor's column is at one `level`."""

    column: int
    level: int | None = None

    @property
    def unit(self) -> float:
        """The column's value at which the smooth counts once."""
        return 1.0 if self.level is None else self.level

    def __call__(self, Z: Columns) -> Array:
        return Z[self.column] if self.level is None else 1.0 * (Z[self.column] == self.level)


@dataclass(frozen=True, eq=False)
class Smooth(Block):
    """A kernel's low-rank features, of some `coordinates`. With `by`, less their `centre`.

    `knots` are given for a spline of one input, whose features are cubics between them.
    """

    coordinates: Coordinates
    kernel: Kernel
    factor: Factor
    by: By | None = None
    centre: Array | float = 0.0
    knots: Array | None = None
    penalised: bool = True

    @property
    def columns(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.coordinates.columns + ((self.by.column,) if self.by else ())

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.factor.rank

    @property
    def bandwidths(self) -> Array:
        """One for each input."""
        owners = self.coordinates.owners
        widths = self.kernel.narrowest * np.ones(len(owners))
        return np.asarray(widths[np.flatnonzero(np.diff(owners, prepend=-1))])

    def features(self, Z: Columns, rows: slice | Array = slice(None)) -> Array:
        part = [column[rows] for column in Z]
        features = self.factor.features(self.coordinates(part))
        return features if self.by is None else (features - self.centre) * self.by(part)[:, None]

    def rows(self, Z: Columns) -> BlockRows:
        count = len(Z[0])
        knots = self.knots
        if knots is not None and count > MANY_ROWS:
            x = self.coordinates.unrolled(Z[self.coordinates.columns[0]])
            margin = MARGIN * np.ptp(knots)
            entries = ones(count) if self.by is None else self.by(Z)
            if self.by is not None:  # other groups' rows may lie anywhere
                x = np.where(entries != 0, x, knots[0])
            if knots[0] - margin <= x.min() and x.max() <= knots[-1] + margin:
                index = locate(x, knots[1:-1])
                place = knots.take(index)
                np.subtract(x, place, out=place)
                place *= (1 / np.diff(knots)).take(index)
                return Cubic(index, entries, place, self._pieces)
        return Computed(partial(self.features, Z), count, self.count)

    def pieces_of(self, line: Block) -> Array | None:
        """The coefficients on this spline's gaps of the constant, or of the line in its input."""
        if self.knots is None or self.by:
            return None
        if not isinstance(line, Linear) or line.factors or line.less:
            return None
        coordinates = self.coordinates
        pieces = np.zeros((len(self.knots) - 1, 4))
        if not line.numbers:
            pieces[:, 0] = 1
        elif line.numbers == coordinates.columns and not (coordinates.warps or coordinates.periods):
            ends = (self.knots - line.centres[0]) / line.scale
            pieces[:, 0] = ends[:-1]
            pieces[:, 1] = np.diff(ends)
        else:
            return None
        return pieces.ravel()

    @cached_property
    def _pieces(self) -> Array:
        assert self.knots is not None
        points = self.knots[:-1, None] + np.diff(self.knots)[:, None] * CHEBYSHEV
        values = self.factor.features(self.coordinates.of_unrolled(points.ravel())) - self.centre
        powers = np.linalg.inv(np.vander(CHEBYSHEV, increasing=True))
        return (powers @ values.reshape(*points.shape, -1)).reshape(values.shape)

    def unseen(self, A: Columns, B: Columns) -> Array | float:
        U = self.coordinates(A)
        missed = self.factor.missed(U, U if B is A else self.coordinates(B))
        return np.asarray(missed if self.by is None else missed * np.outer(self.by(A), self.by(B)))

    def unseen_variances(self, Z: Columns, features: Array) -> Array:
        diagonal = self.kernel.diagonal(self.coordinates(Z))
        if self.by is not None:
            diagonal = diagonal * self.by(Z) ** 2
            features = features + self.by(Z)[:, None] * self.centre
        return np.asarray(diagonal - np.einsum("ij,ij->i", features, features))


@dataclass(frozen=True, eq=False)
class Held(Block):
    """A block with one of its columns held at a value."""

    block: Block
    column: int
    value: float
    penalised = True

    @property
    def columns(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.block.columns

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.block.count

    def rows(self, Z: Columns) -> BlockRows:
        held = [np.full(len(x), self.value) if j == self.column else x for j, x in enumerate(Z)]
        return self.block.rows(held)


@dataclass(frozen=True, eq=False)
class Interactions(Block):
    """Each column of one block times each column of some others."""

    left: Block
    right: tuple[Block, ...]
    penalised: bool = False

    @property
    def columns(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(j for block in (self.left, *self.right) for j in block.columns)

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.left.count * sum(block.count for block in self.right)

    @classmethod
    def of(cls, left: Block, candidates: Sequence[Block]) -> Interactions:
        """With the other candidates, the narrowest first, that keep it within `MAX_PRODUCTS`."""
        others = sorted((block for block in candidates if block != left), key=lambda b: b.count)
        room = left.count * np.cumsum([block.count for block in others]) <= MAX_PRODUCTS
        return cls(left, tuple(others[: room.sum()]))

    def features(self, Z: Columns, rows: slice | Array = slice(None)) -> Array:
        part = [column[rows] for column in Z]
        right = np.hstack([block.features(part) for block in self.right])
        products: Array = self.left.features(part)[:, :, None] * right[:, None]
        return products.reshape(len(right), -1)

    def rows(self, Z: Columns) -> BlockRows:
        return Computed(partial(self.features, Z), len(Z[0]), self.count)
