"""Four machine operations for kernels, on the first RANK 32-bit floats of contiguous arrays.

numba unrolls a short loop of fixed length into scalar code. Written as LLVM vectors, the same sums take a
few instructions on any processor, and always in the same order.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

RANK = 32

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, RANK)
_operation: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _pointer(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    assert kind.layout == "C" and kind.dtype == types.float32
    return builder.bitcast(context.make_array(kind)(context, builder, array).data, _VECTOR.as_pointer())


def _plus_scaled(builder: Any, total: Any, scale: Any, pointer: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), scale, _INT(0))
    scales = builder.shuffle_vector(first, first, ir.VectorType(_INT, RANK)(None))
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    fused = get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{RANK}f32")
    return builder.call(fused, [scales, builder.load(pointer, align=1), total])


def _halves(builder: Any, vector: Any) -> list[Any]:
    half = vector.type.count // 2
    places = (ir.VectorType(_INT, half)(list(range(start, start + half))) for start in (0, half))
    return [builder.shuffle_vector(vector, vector, chosen) for chosen in places]


@_operation
def dot(_: Any, one: Any, other: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [_pointer(context, builder, *pair) for pair in zip(signature.args, arguments, strict=True)]
        sums = builder.fmul(*(builder.load(pointer, align=1) for pointer in pointers))
        while sums.type.count > 1:
            sums = builder.fadd(*_halves(builder, sums))
        return builder.extract_element(sums, _INT(0))

    return types.float32(one, other), write


@_operation
def add_to(_: Any, target: Any, scale: Any, source: Any) -> Any:
    """target += scale·source"""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        into, out_of = (_pointer(context, builder, signature.args[n], arguments[n]) for n in (0, 2))
        builder.store(_plus_scaled(builder, builder.load(into, align=1), arguments[1], out_of), into, align=1)

    return types.void(target, types.float32, source), write


@_operation
def multiply(_: Any, target: Any, row: Any, matrix: Any) -> Any:
    """target = row·matrix, where the matrix is RANK × RANK"""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        into, shares, lines = (
            _pointer(context, builder, *p) for p in zip(signature.args, arguments, strict=True)
        )
        shares = builder.bitcast(shares, _FLOAT.as_pointer())
        totals = [_VECTOR(None)] * 2  # of the even and the odd lines, so that neither waits for the other
        for k in range(RANK):
            share, line = builder.load(builder.gep(shares, [_INT(k)]), align=1), builder.gep(lines, [_INT(k)])
            totals[k % 2] = _plus_scaled(builder, totals[k % 2], share, line)
        builder.store(builder.fadd(*totals), into, align=1)

    return types.void(target, row, matrix), write


@_operation
def prefetch(_: Any, table: Any, row: Any) -> Any:
    """Start to bring a row into the cache. Any row number is safe."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, byte = context.make_array(table)(context, builder, arguments[0]), ir.IntType(8).as_pointer()
        start = builder.gep(
            builder.bitcast(array.data, byte),
            [builder.mul(arguments[1], builder.extract_value(array.strides, 0))],
        )
        size = context.get_abi_sizeof(context.get_data_type(table.dtype)) * RANK ** (table.ndim - 1)
        kind = ir.FunctionType(ir.VoidType(), [byte, _INT, _INT, _INT])
        fetch = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in [*range(0, size - 1, 64), size - 1]:
            builder.call(fetch, [builder.gep(start, [_INT(offset)]), _INT(0), _INT(3), _INT(1)])

    return types.void(table, types.intp), write
