"""Arrays with an entry for each row, without the copies that millions of rows cannot afford."""

from collections.abc import Callable, Sequence
from weakref import WeakValueDictionary

import numpy as np

from confsets.toolkit import Array, blocks, read_only

# The temporaries of this many rows stay in the processor's cache. A choice of speed or memory.
ROWS_AT_ONCE = 2**15

_ones: WeakValueDictionary[int, Array] = WeakValueDictionary()


def ones(count: int) -> Array:
    """One read-only array, shared by all who hold it."""
    if (array := _ones.get(count)) is None:
        array = _ones[count] = np.ones(count)
        array.flags.writeable = False
    return read_only(array)


def rowwise(function: Callable[..., Sequence[Array]], *columns: Array) -> Sequence[Array]:
    """`function(*columns)`, a block of rows at a time. Each row's results depend on it alone."""
    count = len(columns[0])
    if count <= ROWS_AT_ONCE:
        return function(*columns)
    outputs: list[Array] = []
    for part in blocks(count, 1, ROWS_AT_ONCE):
        results = function(*(column[part] for column in columns))
        if not outputs:
            outputs = [np.empty(count, result.dtype) for result in results]
        for whole, result in zip(outputs, results, strict=True):
            whole[part] = result
    return outputs
