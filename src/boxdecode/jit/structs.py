"""Structures that Python fills through ctypes, and that kernels use by attribute.

A kernel takes one address instead of many arrays: the call is cheap, and one compile serves all plans.
"""

import ctypes
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import NativeValue, lower_builtin, unbox
from numba.np.numpy_support import as_dtype

from boxdecode.jit.inline import Memory
from boxdecode.jit.numba_types import BYTE_POINTER, ConstantType, RoutineType, SpanType, StructType
from boxdecode.jit.values import Value

# Plain `int` and `float` are 64 bits wide.
U8 = Annotated[int, np.uint8]
I32 = Annotated[int, np.int32]
F32 = Annotated[float, np.float32]

_CACHE_LINE = 64

Element = TypeVar("Element")
Layout = TypeVar("Layout", bound=type[ctypes.Structure])


class Span(ctypes.Structure, Generic[Element]):
    """Numbers or structs in memory that the span keeps alive. Only kernels index it."""

    _fields_ = [("address", ctypes.c_void_p), ("size", ctypes.c_int64), ("owner", ctypes.py_object)]

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Element: ...
        def __setitem__(self, index: int, value: Element) -> None: ...
        def __len__(self) -> int: ...


def span(items: np.ndarray[Any, Any] | Sequence[ctypes.Structure]) -> Span[Any]:
    """A span over a contiguous array, or over a copy of some structs."""
    if isinstance(items, np.ndarray):
        return Span(items.ctypes.data, items.size, items)
    copies = (type(items[0]) * len(items))(*items)
    return Span(ctypes.addressof(copies), len(items), ctypes.py_object(copies))


def blank_span(element: type, size: int) -> Span[Any]:
    """Zeroed scratch for that many structs or NumPy scalars, starting on a cache line."""
    itemsize = ctypes.sizeof(element) if issubclass(element, ctypes.Structure) else np.dtype(element).itemsize
    memory = np.zeros(size * itemsize + _CACHE_LINE, np.uint8)
    return Span(-(-memory.ctypes.data // _CACHE_LINE) * _CACHE_LINE, size, memory)


def part_of(whole: Span[Any], element: type[ctypes.Structure], index: int) -> Span[Any]:
    """A span over one struct of another span. Unlike a copy, it sees what kernels write there."""
    return Span(whole.address + index * ctypes.sizeof(element), 1, ctypes.py_object(whole))


def numba_type(hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return from_dtype(np.dtype(arguments[1]))
    if origin is Span:
        return SpanType(numba_type(arguments[0]))
    if origin is Callable:
        return RoutineType(numba_type(arguments[1])(*map(numba_type, arguments[0])))
    plain = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}
    return plain.get(type(None) if hint is None else hint) or StructType(hint)


def _ctype(hint: Any) -> Any:
    origin = get_origin(hint)
    if origin is Annotated:
        return np.ctypeslib.as_ctypes_type(get_args(hint)[1])
    plain = {int: ctypes.c_int64, float: ctypes.c_double, bool: ctypes.c_bool, Callable: ctypes.c_void_p}
    return plain.get(origin or hint, origin or hint)


def struct(layout: Layout) -> Layout:
    """Give a ctypes structure the fields that its annotations list."""
    layout._fields_ = [(name, _ctype(hint)) for name, hint in layout.__annotations__.items()]
    return layout


@cache
def _member_type(layout: type, name: str) -> Any:
    return numba_type(get_type_hints(layout, include_extras=True)[name])


def _member_pointer(context: Any, builder: Any, kind: Any, base: Any, name: str) -> tuple[Any, Any]:
    member = _member_type(kind.layout, name)
    pointer = builder.gep(base, [ir.IntType(64)(getattr(kind.layout, name).offset)])
    if not isinstance(member, StructType):
        pointer = builder.bitcast(pointer, context.get_data_type(member).as_pointer())
    return member, pointer


@infer_getattr
class _Members(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: Any, name: str) -> Any:
        return _member_type(kind.layout, name)


@lower_getattr_generic(StructType)
def _get_member(context: Any, builder: Any, kind: Any, base: Any, name: str) -> Any:
    member, pointer = _member_pointer(context, builder, kind, base, name)
    return pointer if isinstance(member, StructType) else context.unpack_value(builder, member, pointer)


@lower_setattr_generic(StructType)
def _set_member(context: Any, builder: Any, signature: Any, codes: list[Any], name: str) -> None:
    member, pointer = _member_pointer(context, builder, signature.args[0], codes[0], name)
    context.pack_value(builder, member, context.cast(builder, codes[1], signature.args[1], member), pointer)


@infer_getattr
class _Constants(AttributeTemplate):
    key = ConstantType

    def generic_resolve(self, kind: Any, name: str) -> Any:
        return types.literal(getattr(kind.constant, name))


@lower_getattr_generic(ConstantType)
def _get_constant(context: Any, _builder: Any, kind: Any, _code: Any, name: str) -> Any:
    return context.get_constant(types.int64, getattr(kind.constant, name))


@infer_global(operator.getitem)
class _Items(AbstractTemplate):
    def generic(self, kinds: tuple[Any, ...], _keywords: Any) -> Any:
        return kinds[0].element(kinds[0], types.int64) if isinstance(kinds[0], SpanType) else None


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _get_item(context: Any, builder: Any, signature: Any, codes: list[Any]) -> Any:
    element = signature.return_type
    memory = Memory(context, builder, codes[0], element)
    index = Value(builder, codes[1], as_dtype(signature.args[1]))
    if isinstance(element, StructType):
        return memory.pointer(index, ctypes.sizeof(element.layout))
    return memory.load(index).code


@infer_global(operator.setitem)
class _StructCopies(AbstractTemplate):
    def generic(self, kinds: tuple[Any, ...], _keywords: Any) -> Any:
        is_copy = (
            isinstance(kinds[0], SpanType)
            and isinstance(kinds[2], StructType)
            and kinds[0].element == kinds[2]
        )
        return types.none(kinds[0], types.int64, kinds[2]) if is_copy else None


@lower_builtin(operator.setitem, SpanType, types.Integer, StructType)
def _copy_struct(context: Any, builder: Any, signature: Any, codes: list[Any]) -> Any:
    element = signature.args[2]
    target = _get_item(context, builder, element(*signature.args[:2]), codes[:2])
    cgutils.raw_memmove(builder, target, codes[2], ir.IntType(64)(ctypes.sizeof(element.layout)), 1)
    return context.get_dummy_value()


@lower_builtin(RoutineType, RoutineType, types.VarArg(types.Any))
def _call_routine(context: Any, builder: Any, signature: Any, codes: list[Any]) -> Any:
    result_type, kinds = signature.return_type, signature.args[1:]
    callee = builder.bitcast(codes[0], context.call_conv.get_function_type(result_type, kinds).as_pointer())
    status, result = context.call_conv.call_function(builder, callee, result_type, kinds, codes[1:])
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result


@unbox(StructType)
def _unbox_address(_kind: Any, address: Any, unboxer: Any) -> Any:
    return NativeValue(unboxer.builder.bitcast(unboxer.pyapi.long_as_voidptr(address), BYTE_POINTER))
