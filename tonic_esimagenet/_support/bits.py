"""Bit operations that numba lacks, in portable LLVM IR."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WORD_BITS = 64
SPREAD_BYTES = 32


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, start: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


@intrinsic
def nonzero_mask(_context: Any, array: Any, start: Any) -> Any:
    """Bit i says whether byte `start + i` of a contiguous array is set, for 64 bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), WORD_BITS)
        address = _vector_at(
            context, builder, signature.args[0], arguments[0], arguments[1], vector
        )
        is_set = builder.icmp_unsigned("!=", builder.load(address, align=1), vector(None))
        return builder.bitcast(is_set, ir.IntType(WORD_BITS))

    return types.uint64(array, types.intp), generate


@intrinsic
def spread_bit(_context: Any, source: Any, start: Any, bit: Any, target: Any, at: Any) -> Any:
    """`target[at + i] = source[start + i] >> bit & 1`, for 32 bytes of contiguous arrays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(64), SPREAD_BYTES // 8)
        read = _vector_at(context, builder, signature.args[0], arguments[0], arguments[1], vector)
        write = _vector_at(context, builder, signature.args[3], arguments[3], arguments[4], vector)
        shifts = vector(None)
        for lane in range(vector.count):
            shifts = builder.insert_element(shifts, arguments[2], ir.IntType(32)(lane))
        shifted = builder.lshr(builder.load(read, align=1), shifts)
        builder.store(builder.and_(shifted, vector(0x0101010101010101)), write, align=1)

    return types.void(source, types.intp, types.int64, target, types.intp), generate


@intrinsic
def count_bits(_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _c, builder, _s, arguments: builder.ctpop(arguments[0])


@intrinsic
def lowest_bit(_context: Any, word: Any) -> Any:
    """The position of the lowest set bit, or 64 if there is none."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.uint64(types.uint64), generate
