"""A vector of 16 floats for numba, in portable LLVM IR.

A *buffer* is an integer: a tensor's address times four, plus the code of its element type.
With types told apart as a kernel runs, each kernel is compiled once for all of them.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

CPU_FEATURES = binding.get_host_cpu_features()
LANES = 16
FLOAT32, BFLOAT16, UINT8 = range(3)

Vec = Any  # for annotations: the type exists only inside kernels
inline = register_jitable(forceinline=True, error_model="numpy", fastmath={"contract"}, _nrt=False)

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_BITS, _BYTES, _HALVES, _WORDS = (ir.VectorType(ir.IntType(n), LANES) for n in (1, 8, 16, 32))


class _Lanes(types.Type):
    """The numba type of a vector, or of a comparison's result."""


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _FLOATS if lanes == _vec else _BITS)


_vec, _mask, _int = _Lanes("Vec"), _Lanes("Mask"), types.int64


def _converted(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    """A number stands for the vector that has it in every lane."""
    if wanted != _vec or given == _vec:
        return context.cast(builder, value, given, wanted)
    number = context.cast(builder, value, given, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _WORDS(None))


def _lowering(emit: Callable[..., Any], parameters: Any) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = zip(arguments, signature.args, parameters, strict=True)
        result = emit(builder, *(_converted(context, builder, *value) for value in values))
        return context.get_dummy_value() if result is None else result

    return lower


def _instruction(result: Any, *parameters: Any) -> Callable[[Any], Any]:
    """Make a function that emits IR, given a builder and its arguments, callable in kernels."""

    def register(emit: Callable[..., Any]) -> Any:
        typers = {
            1: lambda a: result,
            2: lambda a, b: result,
            3: lambda a, b, c: result,
            4: lambda a, b, c, d: result,
        }
        type_callable(emit)(lambda _context: typers[len(parameters)])
        lower_builtin(emit, *[types.Any] * len(parameters))(_lowering(emit, parameters))
        return emit

    return register


def _operator(function: Any, result: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _context: lambda a, b: result if _vec in (a, b) else None)
    for operands in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(function, *operands)(_lowering(emit, (_vec, _vec)))


_operator(operator.add, _vec, lambda builder, a, b: builder.fadd(a, b))
_operator(operator.sub, _vec, lambda builder, a, b: builder.fsub(a, b))
_operator(operator.mul, _vec, lambda builder, a, b: builder.fmul(a, b))
_operator(operator.truediv, _vec, lambda builder, a, b: builder.fdiv(a, b))
_operator(operator.gt, _mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_operator(operator.eq, _mask, lambda builder, a, b: builder.fcmp_ordered("==", a, b))


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, signature, f"{name}.v{LANES}f32")
    return builder.call(function, vectors)


def _pointer(builder: Any, buffer: Any, index: Any, pointee: Any) -> Any:
    element = getattr(pointee, "element", pointee)
    first = builder.inttoptr(builder.lshr(buffer, buffer.type(2)), element.as_pointer())
    return builder.bitcast(builder.gep(first, [index]), pointee.as_pointer())


def _lane_pointers(builder: Any, buffer: Any, index: Any, stride: Any) -> Any:
    for lane in range(LANES):
        offset = builder.add(index, builder.mul(stride, stride.type(lane)))
        yield ir.IntType(32)(lane), _pointer(builder, buffer, offset, ir.FloatType())


@_instruction(_vec, _vec)
def splat(_builder: Any, number: Any) -> Any:
    return number


@_instruction(_vec, _vec, _vec, _vec)
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded alike wherever it stands."""
    return _call(builder, "llvm.fmuladd", a, b, c)


@_instruction(_vec, _vec)
def magnitude(builder: Any, value: Any) -> Any:
    return _call(builder, "llvm.fabs", value)


@_instruction(_vec, _mask, _vec, _vec)
def where(builder: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return builder.select(mask, chosen, other)


@_instruction(_int, _vec)
def nonzero_lanes(builder: Any, value: Any) -> Any:
    """A bit for each lane that is not zero."""
    mask = builder.fcmp_unordered("!=", value, _FLOATS(None))
    return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))


@_instruction(_vec, _vec, _int)
def spread_lane(builder: Any, value: Any, lane: Any) -> Any:
    """The vector that has one lane of `value` in every lane."""
    number = builder.extract_element(value, lane)
    first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _WORDS(None))


@_instruction(_int, _int)
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(0))


@_instruction(types.float32, _int, _int)
def read_one(builder: Any, floats: Any, index: Any) -> Any:
    return builder.load(_pointer(builder, floats, index, ir.FloatType()))


@_instruction(_vec, _int, _int)
def read(builder: Any, floats: Any, index: Any) -> Any:
    """`load` for a buffer that is known to be float32."""
    return builder.load(_pointer(builder, floats, index, _FLOATS), align=4)


@_instruction(types.none, _int, _int, _vec)
def write(builder: Any, floats: Any, index: Any, value: Any) -> None:
    """`store` for a buffer that is known to be float32."""
    builder.store(value, _pointer(builder, floats, index, _FLOATS), align=4)


@_instruction(_vec, _int, _int, _int)
def gather(builder: Any, floats: Any, index: Any, stride: Any) -> Any:
    value = _FLOATS(ir.Undefined)
    for lane, pointer in _lane_pointers(builder, floats, index, stride):
        value = builder.insert_element(value, builder.load(pointer), lane)
    return value


@_instruction(types.none, _int, _int, _int, _vec)
def scatter(builder: Any, floats: Any, index: Any, stride: Any, value: Any) -> None:
    for lane, pointer in _lane_pointers(builder, floats, index, stride):
        builder.store(builder.extract_element(value, lane), pointer)


@_instruction(_vec, _int, _int)
def _read_bfloat16(builder: Any, buffer: Any, index: Any) -> Any:
    halves = builder.load(_pointer(builder, buffer, index, _HALVES), align=2)
    return builder.bitcast(builder.shl(builder.zext(halves, _WORDS), _WORDS([16] * LANES)), _FLOATS)


@_instruction(types.none, _int, _int, _vec)
def _write_bfloat16(builder: Any, buffer: Any, index: Any, value: Any) -> None:
    bits, sixteen = builder.bitcast(value, _WORDS), _WORDS([16] * LANES)
    odd = builder.and_(builder.lshr(bits, sixteen), _WORDS([1] * LANES))
    to_nearest_even = builder.add(bits, builder.add(odd, _WORDS([0x7FFF] * LANES)))
    halves = builder.trunc(builder.lshr(to_nearest_even, sixteen), _HALVES)
    builder.store(halves, _pointer(builder, buffer, index, _HALVES), align=2)


@_instruction(_vec, _int, _int)
def _read_uint8(builder: Any, buffer: Any, index: Any) -> Any:
    return builder.uitofp(builder.load(_pointer(builder, buffer, index, _BYTES), align=1), _FLOATS)


@_instruction(types.none, _int, _int, _vec)
def _write_uint8(builder: Any, buffer: Any, index: Any, value: Any) -> None:
    small = builder.trunc(builder.fptosi(value, _WORDS), _BYTES)
    builder.store(small, _pointer(builder, buffer, index, _BYTES), align=1)


@inline
def load(buffer: int, index: int) -> Vec:
    """The 16 elements from `index` on, as floats."""
    if buffer & 3 == FLOAT32:
        return read(buffer, index)
    if buffer & 3 == BFLOAT16:
        return _read_bfloat16(buffer, index)
    return _read_uint8(buffer, index)


@inline
def store(buffer: int, index: int, value: Vec) -> None:
    if buffer & 3 == FLOAT32:
        write(buffer, index, value)
    elif buffer & 3 == BFLOAT16:
        _write_bfloat16(buffer, index, value)
    else:
        _write_uint8(buffer, index, value)


@_instruction(_int, _int)
def _spare(builder: Any, buffer: Any) -> Any:
    """A buffer of one vector on the stack, with the element type of `buffer`."""
    address = builder.ptrtoint(cgutils.alloca_once(builder, _FLOATS, zfill=True), buffer.type)
    return builder.or_(builder.shl(address, buffer.type(2)), builder.and_(buffer, buffer.type(3)))


@_instruction(types.none, _int, _int, _int)
def _copy_bytes(builder: Any, target: Any, source: Any, count: Any) -> None:
    pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in (target, source))
    cgutils.raw_memcpy(builder, *pointers, count, 1)


@inline
def load_before(buffer: int, index: int, end: int) -> Vec:
    """`load` that reads nothing from element `end` on, unless that is 0."""
    if end and index + LANES > end:
        spare, size = _spare(buffer), 4 >> (buffer & 3)
        _copy_bytes(spare >> 2, (buffer >> 2) + index * size, (end - index) * size)
        buffer, index = spare, 0
    return load(buffer, index)


@inline
def store_before(buffer: int, index: int, end: int, value: Vec) -> None:
    """`store` that writes nothing from element `end` on, unless that is 0."""
    if not end or index + LANES <= end:
        store(buffer, index, value)
    else:
        spare, size = _spare(buffer), 4 >> (buffer & 3)
        store(spare, 0, value)
        _copy_bytes((buffer >> 2) + index * size, spare >> 2, (end - index) * size)


@inline
def advance(floats: int, count: int) -> int:
    """The float32 buffer that starts `count` elements later."""
    return floats + 16 * count


@inline
def accumulate(floats: int, index: int, value: Vec) -> None:
    write(floats, index, read(floats, index) + value)


@inline
def clear(floats: int, count: int) -> None:
    for index in range(0, count, LANES):
        write(floats, index, 0.0)


@intrinsic
def call_kernel(_context: Any, address: Any, job: Any, part: Any, parts: Any) -> Any:
    """Call the compiled kernel at `address` with the job whose fields lie at the address `job`."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        signature = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3)
        builder.call(builder.inttoptr(arguments[0], signature.as_pointer()), arguments[1:])
        return context.get_dummy_value()

    return types.none(_int, _int, _int, _int), generate
