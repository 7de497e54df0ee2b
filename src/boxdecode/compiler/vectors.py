"""Vector and memory primitives for kernels. Most also take scalars."""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype
from numba.core import cgutils

from boxdecode.compiler.cpu import IS_ARM
from boxdecode.compiler.inline import Memory, inline
from boxdecode.compiler.numba_types import BYTE_POINTER, SPAN
from boxdecode.compiler.values import BOOL, Value, fold, join

# Kernels see these as vectors and spans; inline functions see `Value` and `Memory`.
type Vector = Any
type Region = Any


def _halves(vector: Vector) -> tuple[Vector, Vector]:
    middle = vector.lanes // 2
    return vector.shuffle(range(middle)), vector.shuffle(range(middle, vector.lanes))


@inline
def load(span: Region, index: int, lanes: int) -> Vector:
    return span.load(index, lanes)


@inline
def store(span: Region, index: int, vector: Vector) -> None:
    span.store(index, vector)


@inline
def prefetch(span: Region, offset: Any) -> None:
    """Start loading the bytes at this offset. It may lie outside the span: a hint never faults."""
    builder, word = span.builder, ir.IntType(32)
    pointer = builder.gep(builder.extract_value(span.code, 0), [offset.code])
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(hint, [pointer, word(0), word(3), word(1)])  # to read, into every cache, as data


@inline
def view(item: Any, dtype: Any) -> Any:
    """The same bits as another dtype: of a scalar, a vector or a span."""
    return item.view(dtype)


@inline
def convert(vector: Vector, dtype: Any) -> Vector:
    return vector.astype(dtype)


@inline
def bytes_at(address: Any, size: Any) -> Region:
    builder = address.builder
    code = builder.insert_value(SPAN(ir.Undefined), builder.inttoptr(address.code, BYTE_POINTER), 0)
    code = builder.insert_value(code, address.match(size)[1].code, 1)
    return Memory(None, builder, code, from_dtype(np.dtype(np.uint8)))


@inline
def part(span: Region, start: Any, size: Any) -> Region:
    builder = span.builder
    code = builder.insert_value(span.code, span.pointer(start, span.dtype.itemsize, size), 0)
    code = builder.insert_value(code, span.size.match(size)[1].code, 1)
    return Memory(span.context, builder, code, span.element)


@inline
def address_of(span: Region) -> Any:
    return span.size.like(span.builder.ptrtoint(span.builder.extract_value(span.code, 0), ir.IntType(64)))


@inline
def fill_bytes(span: Region, start: Any, count: Any, byte: Any) -> None:
    builder, size = span.builder, span.size.match(count)[1]
    pointer = span.view(np.uint8).pointer(start, 1, size)
    memset = builder.module.declare_intrinsic("llvm.memset", [pointer.type, size.code.type])
    builder.call(memset, [pointer, size.match(byte)[1].astype(np.uint8).code, size.code, ir.IntType(1)(0)])


@inline
def copy_bytes(target: Region, target_start: Any, source: Region, source_start: Any, count: Any) -> None:
    size = target.size.match(count)[1]
    to = target.view(np.uint8).pointer(target_start, 1, size)
    origin = source.view(np.uint8).pointer(source_start, 1, size)
    cgutils.raw_memcpy(target.builder, to, origin, size.code, 1)


@inline
def splat(scalar: Any, lanes: int) -> Vector:
    return scalar.broadcast(lanes)


@inline
def vector_of(*scalars: Any) -> Vector:
    return join(scalars)


@inline
def repeat(vector: Vector, times: int) -> Vector:
    """The whole vector, several times over."""
    return vector.shuffle(list(range(vector.lanes)) * times)


@inline
def transpose(vector: Vector, rows: int) -> Vector:
    """Take the lanes as a matrix with that many rows, and list them column by column."""
    return vector.shuffle(np.arange(vector.lanes).reshape(rows, -1).T.ravel().tolist())


@inline
def where(condition: Vector, chosen: Vector, otherwise: Vector) -> Vector:
    if isinstance(chosen, Value):
        chosen, otherwise = chosen.broadcast(condition.lanes).match(otherwise)
    else:
        otherwise, chosen = otherwise.match(chosen)
    return chosen.like(chosen.builder.select(condition.code, chosen.code, otherwise.code))


@inline
def larger(value: Vector, fallback: Vector) -> Vector:
    """The maximum; `fallback` where either is NaN."""
    return where(value > fallback, value, fallback)


@inline
def smaller(value: Vector, fallback: Vector) -> Vector:
    """The minimum; `fallback` where either is NaN."""
    return where(value < fallback, value, fallback)


@inline
def maximum(vector: Vector, other: Vector) -> Vector:
    """`larger` for floats that are never NaN, which NEON does in one instruction instead of two."""
    return vector.intrinsic("maximum", vector.match(other)[1].code) if IS_ARM else larger(vector, other)


@inline
def minimum(vector: Vector, other: Vector) -> Vector:
    """The same for `smaller`."""
    return vector.intrinsic("minimum", vector.match(other)[1].code) if IS_ARM else smaller(vector, other)


@inline
def opaque(number: Any) -> Any:
    """The same float32, hidden from the optimiser. Start a running maximum of raw floats from this.

    Against a constant, `larger` becomes NEON's `fmaxnm`, which returns NaN for a signalling NaN.
    """
    bits = number.view(np.int32)
    kind = ir.FunctionType(bits.code.type, [bits.code.type])
    return bits.like(bits.builder.asm(kind, "", "=r,0", [bits.code], side_effect=False)).view(np.float32)


@inline
def fold_max(vector: Vector, group: int) -> Vector:
    return fold(vector, group, larger)


@inline
def column_max(vector: Vector, rows: int) -> Vector:
    """Take the lanes as a matrix with that many rows. Whole registers are compared, with no shuffle."""
    width = vector.lanes // rows
    while vector.lanes > width:
        vector = larger(*_halves(vector))
    return vector


@inline
def fold_sum(vector: Vector, group: int) -> Vector:
    return fold(vector, group, operator.add)


def add_dots(sums: Vector, one: Vector, other: Vector) -> Vector:
    """Add to each of four int32 the products of four int8. Only where Arm's `ASIMDDP` is found."""
    arguments = [sums.code, one.code, other.code]
    kind = ir.FunctionType(sums.code.type, [argument.type for argument in arguments])
    dot = cgutils.get_or_insert_function(sums.builder.module, kind, "llvm.aarch64.neon.sdot.v4i32.v16i8")
    return sums.like(sums.builder.call(dot, arguments))


@inline
def lane_bits(condition: Vector) -> Any:
    """Bit i is set where lane i is true. Slow on NEON: ask `any_lane` first."""
    builder = condition.builder
    packed = builder.bitcast(condition.code, ir.IntType(condition.lanes))
    return Value(builder, builder.zext(packed, ir.IntType(64)), np.dtype(np.int64))


@inline
def any_lane(condition: Vector) -> Any:
    while IS_ARM and condition.lanes > 16:  # Past one register, LLVM would gather every lane's bit.
        condition = operator.or_(*_halves(condition))
    packed = condition.builder.bitcast(condition.code, ir.IntType(condition.lanes))
    return Value(condition.builder, condition.builder.icmp_unsigned("!=", packed, packed.type(0)), BOOL)


@inline
def lanes_of(bits: Any, lanes: int) -> Vector:
    """The inverse of `lane_bits`, for up to 32 lanes."""
    if lanes <= 16:
        word = bits.astype(np.uint16)
        return (word.constants([1 << lane for lane in range(lanes)]) & word) > 0
    # Each lane tests one byte of the word, so the result needs no narrowing.
    spread = join([bits.astype(np.uint32)]).view(np.uint8).shuffle([lane // 8 for lane in range(lanes)])
    return (spread.constants([1 << lane % 8 for lane in range(lanes)]) & spread) > 0


@inline
def lowest_bit(bits: Any) -> Any:
    return bits.intrinsic("cttz", ir.IntType(1)(0))


@inline
def lround(number: Any) -> Any:
    """To the nearest whole number, halves away from zero. The result stays a float."""
    return number.intrinsic("round")


@inline
def quotient(dividend: Any, divisor: Any) -> Any:
    """Division of numbers in [0, 2^32), without the fix-ups and the width of Python's `//`."""
    return (dividend.astype(np.uint32) // divisor).astype(np.int64)
