"""Two operations on short rows, eight numbers at a time, for use inside compiled loops.

numba's own vectoriser spends longer setting up a loop of 8 to 64 numbers than running it. Rows
are those of C-ordered float64 matrices whose width is a multiple of `LANES`.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from confsets.toolkit import Array

LANES = 8
VECTOR = ir.VectorType(ir.DoubleType(), LANES)


def padded(values: Array) -> Array:
    """A copy whose last axis is filled up with zeros, and whose rows start on cache lines."""
    shape = (*values.shape[:-1], -(-values.shape[-1] // LANES) * LANES)
    size = math.prod(shape)
    store = np.zeros(size + LANES)
    start = -store.__array_interface__["data"][0] % 64 // 8
    result = store[start : start + size].reshape(shape)
    result[..., : values.shape[-1]] = values
    return result


def _rows(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """Vector pointers to the rows named by the first four arguments, and their length."""
    pointers = []
    for at in (0, 2):
        matrix = context.make_array(signature.args[at])(context, builder, arguments[at])
        width = builder.extract_value(matrix.shape, 1)
        row = context.cast(builder, arguments[at + 1], signature.args[at + 1], types.intp)
        start = builder.gep(matrix.data, [builder.mul(row, width)])
        pointers.append(builder.bitcast(start, VECTOR.as_pointer()))
    return pointers[0], pointers[1], builder.udiv(width, width.type(LANES))


def _add_row(typing: Any, target: Any, i: Any, source: Any, j: Any, factor: Any) -> Any:
    """target[i] += factor * source[j]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to, origin, length = _rows(context, builder, signature, arguments)
        factors = VECTOR(ir.Undefined)
        for lane in range(LANES):
            factors = builder.insert_element(factors, arguments[4], ir.IntType(32)(lane))
        with cgutils.for_range(builder, length) as loop:
            place = builder.gep(to, [loop.index])
            term = builder.fmul(factors, builder.load(builder.gep(origin, [loop.index]), align=8))
            builder.store(builder.fadd(builder.load(place, align=8), term), place, align=8)

    return types.void(target, i, source, j, types.float64), generate


def _squared_gap(typing: Any, first: Any, i: Any, second: Any, j: Any) -> Any:
    """((first[i] - second[j]) ** 2).sum()"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, length = _rows(context, builder, signature, arguments)
        totals = cgutils.alloca_once(builder, VECTOR)
        builder.store(VECTOR([0.0] * LANES), totals)
        with cgutils.for_range(builder, length) as loop:
            a, b = (builder.load(builder.gep(row, [loop.index]), align=8) for row in (left, right))
            gap = builder.fsub(a, b)
            builder.store(builder.fadd(builder.load(totals), builder.fmul(gap, gap)), totals)
        add = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), VECTOR]),
            f"llvm.vector.reduce.fadd.v{LANES}f64",
        )
        return builder.call(add, [ir.DoubleType()(0), builder.load(totals)], fastmath=("reassoc",))

    return types.float64(first, i, second, j), generate


add_row: Any = intrinsic(_add_row)
squared_gap: Any = intrinsic(_squared_gap)
