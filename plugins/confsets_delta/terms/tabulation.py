"""Cross-products of two blocks from a table of their cells, in one pass over the rows.

A row lies in one cell of each block: a level, or the gap between two knots. There it is its entry
times 1, or times the powers of its place t in the gap. So a row costs the same at any rank.
"""

import numpy as np

from confsets.toolkit import Array, compiled
from confsets_delta.terms.block_rows import Cubic, Indexed

# A cubic has the powers 0 to 3.
POWERS = 4


def _to_features(part: Indexed, table: Array) -> Array:
    """From rows that are cells and powers, to rows that are features."""
    return np.asarray(part.pieces.T @ table) if isinstance(part, Cubic) else table


def _to_cells(part: Indexed, matrix: Array) -> Array:
    return np.asarray(part.pieces @ matrix) if isinstance(part, Cubic) else matrix


def _shape(a: Indexed, b: Indexed) -> tuple[int, int, int, int]:
    high, wide = (POWERS if isinstance(part, Cubic) else 1 for part in (a, b))
    return a.cells, b.cells, high, wide


def _arrays(part: Indexed) -> tuple[Array, Array, Array]:
    return part.index, part.entries, part.place if isinstance(part, Cubic) else part.entries


def cross_products(a: Indexed, b: Indexed, weights: Array) -> Array:
    """Φ_aᵀ diag(weights) Φ_b."""
    if isinstance(b, Cubic) and not isinstance(a, Cubic):
        return cross_products(b, a, weights).T
    sums = np.zeros(_shape(a, b))
    _accumulate(*_arrays(a), *_arrays(b), weights, sums)
    table = sums.swapaxes(1, 2).reshape(a.cells * sums.shape[2], -1)
    return _to_features(a, _to_features(b, table.T).T)


def add_forms(a: Indexed, b: Indexed, matrix: Array, out: Array) -> None:
    """Add φ_aᵀ matrix φ_b for each row to `out`."""
    if isinstance(b, Cubic) and not isinstance(a, Cubic):
        return add_forms(b, a, matrix.T, out)
    down, across, high, wide = _shape(a, b)
    table = _to_cells(a, _to_cells(b, matrix.T).T).reshape(down, high, across, wide)
    return _evaluate(*_arrays(a), *_arrays(b), table.swapaxes(1, 2).copy(), out)


@compiled
def _accumulate(
    down: Array, left: Array, s: Array, across: Array, right: Array, t: Array, w: Array, sums: Array
) -> None:
    """Add w · left · right · sᵃtᵇ to each row's cell (`down`, `across`) of the table."""
    flat, wide = sums.reshape(-1), np.uintp(sums.shape[1])
    size = np.uintp(sums.shape[2] * sums.shape[3])
    # Unsigned indices spare numba its check for negative ones.
    one, two, three = np.uintp(1), np.uintp(2), np.uintp(3)
    for i in range(len(w)):
        k = (np.uintp(down[i]) * wide + np.uintp(across[i])) * size
        term = w[i] * left[i] * right[i]
        if size == one:
            flat[k] += term
            continue
        x, outer = t[i], s[i]
        if size == POWERS:
            x = outer
        square, cube = x * x, x * x * x
        for _ in range(1 if size == POWERS else POWERS):
            flat[k] += term
            flat[k + one] += term * x
            flat[k + two] += term * square
            flat[k + three] += term * cube
            k, term = k + three + one, term * outer


@compiled
def _evaluate(
    down: Array,
    left: Array,
    s: Array,
    across: Array,
    right: Array,
    t: Array,
    table: Array,
    out: Array,
) -> None:
    """The transpose of `_accumulate`: add each row's polynomial in s and t to `out`."""
    flat, wide = table.reshape(-1), np.uintp(table.shape[1])
    size = np.uintp(table.shape[2] * table.shape[3])
    one, two, three = np.uintp(1), np.uintp(2), np.uintp(3)
    for i in range(len(out)):
        k = (np.uintp(down[i]) * wide + np.uintp(across[i])) * size
        term = left[i] * right[i]
        if size == one:
            out[i] += term * flat[k]
            continue
        x, outer, total = t[i], s[i], 0.0
        if size == POWERS:
            x = outer
        for _ in range(1 if size == POWERS else POWERS):
            total += term * (
                ((flat[k + three] * x + flat[k + two]) * x + flat[k + one]) * x + flat[k]
            )
            k, term = k + three + one, term * outer
        out[i] += total
