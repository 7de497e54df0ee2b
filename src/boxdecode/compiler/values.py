"""Scalars and vectors whose operators emit target-neutral LLVM IR.

LLVM turns the same IR into AVX-512, AVX2 or NEON. No fast-math flag is ever set, so each
operation rounds once, in the written order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

BOOL = np.dtype(bool)


def llvm_type(dtype: np.dtype[Any], lanes: int = 0) -> Any:
    if dtype.kind == "f":
        element = {2: ir.HalfType, 4: ir.FloatType, 8: ir.DoubleType}[dtype.itemsize]()
    else:
        element = ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return ir.VectorType(element, lanes) if lanes else element


def _arithmetic(signed: str, unsigned: str = "", floating: str = "", *, swap: bool = False) -> Any:
    def method(self: Value, other: Value | float) -> Value:
        left, right = self.match(other)[:: -1 if swap else 1]
        name = {"u": unsigned or signed, "f": floating}.get(left.dtype.kind, signed)
        return left.like(getattr(self.builder, name)(left.code, right.code))

    return method


def _comparison(symbol: str) -> Any:
    def method(self: Value, other: Value | float) -> Value:
        left, right = self.match(other)
        name = {"i": "icmp_signed", "f": "fcmp_ordered"}.get(left.dtype.kind, "icmp_unsigned")
        return Value(self.builder, getattr(self.builder, name)(symbol, left.code, right.code), BOOL)

    return method


@dataclass(frozen=True, eq=False)
class Value:
    """One LLVM value. A scalar operand takes the dtype and width of a vector operand."""

    builder: Any
    code: Any
    dtype: np.dtype[Any]

    __add__ = __radd__ = _arithmetic("add", floating="fadd")
    __sub__ = _arithmetic("sub", floating="fsub")
    __rsub__ = _arithmetic("sub", floating="fsub", swap=True)
    __mul__ = __rmul__ = _arithmetic("mul", floating="fmul")
    __truediv__ = _arithmetic("", floating="fdiv")
    __rtruediv__ = _arithmetic("", floating="fdiv", swap=True)
    __floordiv__ = _arithmetic("sdiv", "udiv")
    __and__ = _arithmetic("and_")
    __or__ = _arithmetic("or_")
    __xor__ = _arithmetic("xor")
    __lshift__ = _arithmetic("shl")
    __rshift__ = _arithmetic("ashr", "lshr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    __eq__ = _comparison("==")

    @property
    def lanes(self) -> int:
        """Zero for a scalar."""
        return int(self.code.type.count) if isinstance(self.code.type, ir.VectorType) else 0

    def like(self, code: Any) -> Value:
        return Value(self.builder, code, self.dtype)

    def match(self, other: Value | float) -> tuple[Value, Value]:
        if not isinstance(other, Value):
            constant = ir.Constant(llvm_type(self.dtype), np.array(other).astype(self.dtype).item())
            return self, self.like(constant).broadcast(self.lanes)
        if other.lanes and not self.lanes:
            return self.astype(other.dtype).broadcast(other.lanes), other
        return self, other.astype(self.dtype).broadcast(self.lanes)

    def constants(self, numbers: Sequence[float]) -> Value:
        listed = np.array(numbers).astype(self.dtype).tolist()
        return self.like(ir.Constant(llvm_type(self.dtype, len(listed)), listed))

    def broadcast(self, lanes: int) -> Value:
        return self if self.lanes == lanes else join([self]).shuffle([0] * lanes)

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), list(picks))
        second = self if other is None else other
        return self.like(self.builder.shuffle_vector(self.code, second.code, mask))

    def __getitem__(self, lane: Value | int) -> Value:
        index = lane.code if isinstance(lane, Value) else ir.IntType(32)(lane)
        return self.like(self.builder.extract_element(self.code, index))

    def astype(self, dtype: Any) -> Value:
        source, target = self.dtype, np.dtype(dtype)
        kind = llvm_type(target, self.lanes)
        if kind == self.code.type:
            return Value(self.builder, self.code, target)
        wider = source == BOOL or target.itemsize > source.itemsize
        if source.kind == "f":
            name = ("fpext" if wider else "fptrunc") if target.kind == "f" else "fptosi"
        elif target.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        else:
            name = ("sext" if source.kind == "i" else "zext") if wider else "trunc"
        return Value(self.builder, getattr(self.builder, name)(self.code, kind), target)

    def view(self, dtype: Any) -> Value:
        target = np.dtype(dtype)
        lanes = self.lanes * self.dtype.itemsize // target.itemsize
        return Value(self.builder, self.builder.bitcast(self.code, llvm_type(target, lanes)), target)

    def intrinsic(self, name: str, *extra: Any) -> Value:
        """Call an LLVM intrinsic that returns its first argument's type."""
        suffix = f"{'f' if self.dtype.kind == 'f' else 'i'}{8 * self.dtype.itemsize}"
        full_name = f"llvm.{name}.{f'v{self.lanes}' if self.lanes else ''}{suffix}"
        arguments = [self.code, *extra]
        kind = ir.FunctionType(self.code.type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, full_name)
        return self.like(self.builder.call(function, arguments))


def join(parts: Sequence[Value]) -> Value:
    """One vector from scalars, or from a power-of-two number of equal vectors."""
    first = parts[0]
    if not first.lanes:
        code = ir.Constant(llvm_type(first.dtype, len(parts)), ir.Undefined)
        for lane, part in enumerate(parts):
            code = first.builder.insert_element(code, part.code, ir.IntType(32)(lane))
        return first.like(code)
    if len(parts) == 1:
        return first
    low, high = join(parts[: len(parts) // 2]), join(parts[len(parts) // 2 :])
    return low.shuffle(range(2 * low.lanes), high)


def fold(vector: Value, group: int, combine: Callable[[Value, Value], Value]) -> Value:
    """Reduce each run of `group` lanes to one, by combining its two halves until one lane is left."""
    while group > 1:
        half = group // 2
        low = [lane for lane in range(vector.lanes) if lane % group < half]
        vector = combine(vector.shuffle(low), vector.shuffle([lane + half for lane in low]))
        group = half
    return vector
