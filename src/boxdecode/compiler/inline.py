"""`@inline`: plain Python that runs while a kernel compiles, and leaves its IR in the kernel.

Such a function gets `Value`s for numbers and vectors, `Memory` for spans, and Python objects for
constants. It can branch on dtypes and constants, but not on data, and it adds almost no compile time.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin
from numba.np.numpy_support import as_dtype

from boxdecode.checkout import IS_CHECKED
from boxdecode.compiler.numba_types import ConstantType, SpanType, VectorType
from boxdecode.compiler.values import Value, llvm_type


class Memory:
    """A span while compiling. Every access passes through `pointer`, so a checked run sees them all."""

    def __init__(self, context: Any, builder: Any, code: Any, element: Any) -> None:
        self.context, self.builder, self.code, self.element = context, builder, code, element

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(as_dtype(self.element))

    @property
    def size(self) -> Value:
        return Value(self.builder, self.builder.extract_value(self.code, 1), np.dtype(np.int64))

    def pointer(self, index: Value | int, itemsize: int, items: Value | int = 1) -> Any:
        first = self.size.match(index)[1]
        if IS_CHECKED and self.context is not None:
            cgutils.do_boundscheck(self.context, self.builder, first.code, (self.size + 1 - items).code)
        return self.builder.gep(self.builder.extract_value(self.code, 0), [(first * itemsize).code])

    def load(self, index: Value | int, lanes: int = 0, dtype: Any = None) -> Value:
        """Read from any alignment. With `dtype`, the bytes at that index are taken as that type."""
        dtype = np.dtype(dtype or self.dtype)
        items = max(lanes, 1) * dtype.itemsize // self.dtype.itemsize
        pointer = self.pointer(index, self.dtype.itemsize, items)
        typed = self.builder.bitcast(pointer, llvm_type(dtype, lanes).as_pointer())
        return Value(self.builder, self.builder.load(typed, align=1), dtype)

    def store(self, index: Value | int, value: Value) -> None:
        code = value.astype(self.dtype).code
        pointer = self.pointer(index, self.dtype.itemsize, max(value.lanes, 1))
        self.builder.store(code, self.builder.bitcast(pointer, code.type.as_pointer()), align=1)

    def view(self, dtype: Any) -> Memory:
        size = self.size * self.dtype.itemsize // np.dtype(dtype).itemsize
        code = self.builder.insert_value(self.code, size.code, 1)
        return Memory(self.context, self.builder, code, from_dtype(np.dtype(dtype)))


def _wrap(context: Any, builder: Any, kind: Any, code: Any) -> Any:
    if isinstance(kind, ConstantType):
        return kind.constant
    if isinstance(kind, types.Literal):
        return kind.literal_value
    if isinstance(kind, types.NumberClass):
        return as_dtype(kind.instance_type)
    if isinstance(kind, SpanType):
        return Memory(context, builder, code, kind.element)
    return Value(builder, code, kind.element if isinstance(kind, VectorType) else as_dtype(kind))


def _numba_type(result: Value | Memory | None) -> Any:
    if result is None:
        return types.none
    if isinstance(result, Memory):
        return SpanType(result.element)
    return VectorType(result.dtype, result.lanes) if result.lanes else from_dtype(result.dtype)


def _result_type(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    """Run the function on a scrap builder, only to see what it returns."""
    scrap = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "scrap")
    builder = ir.IRBuilder(scrap.append_basic_block())
    blanks = [ir.Constant(default_manager[kind].get_value_type(), ir.Undefined) for kind in kinds]
    return _numba_type(function(*(_wrap(None, builder, *pair) for pair in zip(kinds, blanks, strict=True))))


def _register(name: Any, function: Callable[..., Any], *patterns: tuple[Any, ...]) -> None:
    """Make `name` run `function` in kernels: on any arguments, or on those that fit a pattern."""

    def generic(_template: Any, kinds: tuple[Any, ...], _keywords: Any) -> Any:
        fits = (
            len(pattern) == len(kinds) and all(map(isinstance, kinds, pattern, strict=True))
            for pattern in patterns
        )
        return _result_type(function, kinds)(*kinds) if not patterns or any(fits) else None

    def lower(context: Any, builder: Any, signature: Any, codes: list[Any]) -> Any:
        pairs = zip(signature.args, codes, strict=True)
        result = function(*(_wrap(context, builder, *pair) for pair in pairs))
        return context.get_dummy_value() if result is None else result.code

    members = {"key": staticmethod(name), "generic": generic, "prefer_literal": not patterns}
    infer_global(name, types.Function(type(f"Inline_{name.__name__}", (AbstractTemplate,), members)))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(name, *pattern)(lower)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    _register(function, function)
    return function


_OPERANDS = [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]
for _name in ("add", "sub", "mul", "truediv", "and_", "or_", "lt", "le", "gt", "ge", "eq"):
    _register(getattr(operator, _name), getattr(operator, _name), *_OPERANDS)
_register(operator.iadd, operator.add, *_OPERANDS)
_register(operator.getitem, operator.getitem, (VectorType, types.Integer))
_register(operator.setitem, Memory.store, (SpanType, types.Integer, types.Number))
_register(len, lambda memory: memory.size, (SpanType,))
