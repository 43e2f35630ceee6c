"""Bit operations that numba lacks, in portable LLVM IR."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WORD_BITS = 64


@intrinsic
def nonzero_mask(_context: Any, array: Any, start: Any) -> Any:
    """Bit i says whether byte `start + i` of a contiguous array is set, for 64 bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        vector = ir.VectorType(ir.IntType(8), WORD_BITS)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        is_set = builder.icmp_unsigned("!=", builder.load(address, align=1), vector(None))
        return builder.bitcast(is_set, ir.IntType(WORD_BITS))

    return types.uint64(array, types.intp), generate


@intrinsic
def count_bits(_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _c, builder, _s, arguments: builder.ctpop(arguments[0])


@intrinsic
def lowest_bit(_context: Any, word: Any) -> Any:
    """The position of the lowest set bit, or 64 if there is none."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.uint64(types.uint64), generate
