"""Teach Numba to use structs and spans: members, items, and calls through a routine's address."""

import ctypes
import operator
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import lower_builtin
from numba.np.numpy_support import as_dtype

from boxdecode.abi.spans import Span
from boxdecode.compiler.inline import Memory
from boxdecode.compiler.numba_types import ConstantType, RoutineType, SpanType, StructType
from boxdecode.compiler.values import Value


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
class _Members(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, kind: Any, name: str) -> Any:
        return _member_type(kind.layout, name)


@lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _get_member(context: Any, builder: Any, kind: Any, base: Any, name: str) -> Any:
    member, pointer = _member_pointer(context, builder, kind, base, name)
    return pointer if isinstance(member, StructType) else context.unpack_value(builder, member, pointer)


@lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _set_member(context: Any, builder: Any, signature: Any, codes: list[Any], name: str) -> None:
    member, pointer = _member_pointer(context, builder, signature.args[0], codes[0], name)
    context.pack_value(builder, member, context.cast(builder, codes[1], signature.args[1], member), pointer)


@infer_getattr
class _Constants(AttributeTemplate):  # type: ignore[misc]
    key = ConstantType

    def generic_resolve(self, kind: Any, name: str) -> Any:
        return types.literal(getattr(kind.constant, name))


@lower_getattr_generic(ConstantType)  # type: ignore[untyped-decorator]
def _get_constant(context: Any, _builder: Any, kind: Any, _code: Any, name: str) -> Any:
    return context.get_constant(types.int64, getattr(kind.constant, name))


@infer_global(operator.getitem)
class _Items(AbstractTemplate):  # type: ignore[misc]
    def generic(self, kinds: tuple[Any, ...], _keywords: Any) -> Any:
        return kinds[0].element(kinds[0], types.int64) if isinstance(kinds[0], SpanType) else None


@lower_builtin(operator.getitem, SpanType, types.Integer)  # type: ignore[untyped-decorator]
def _get_item(context: Any, builder: Any, signature: Any, codes: list[Any]) -> Any:
    element = signature.return_type
    memory = Memory(context, builder, codes[0], element)
    index = Value(builder, codes[1], as_dtype(signature.args[1]))
    if isinstance(element, StructType):
        return memory.pointer(index, ctypes.sizeof(element.layout))
    return memory.load(index).code


@infer_global(operator.setitem)
class _StructCopies(AbstractTemplate):  # type: ignore[misc]
    def generic(self, kinds: tuple[Any, ...], _keywords: Any) -> Any:
        is_copy = (
            isinstance(kinds[0], SpanType)
            and isinstance(kinds[2], StructType)
            and kinds[0].element == kinds[2]
        )
        return types.none(kinds[0], types.int64, kinds[2]) if is_copy else None


@lower_builtin(operator.setitem, SpanType, types.Integer, StructType)  # type: ignore[untyped-decorator]
def _copy_struct(context: Any, builder: Any, signature: Any, codes: list[Any]) -> Any:
    element = signature.args[2]
    target = _get_item(context, builder, element(*signature.args[:2]), codes[:2])
    cgutils.raw_memmove(builder, target, codes[2], ir.IntType(64)(ctypes.sizeof(element.layout)), 1)
    return context.get_dummy_value()


@lower_builtin(RoutineType, RoutineType, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _call_routine(context: Any, builder: Any, signature: Any, codes: list[Any]) -> Any:
    result_type, kinds = signature.return_type, signature.args[1:]
    callee = builder.bitcast(codes[0], context.call_conv.get_function_type(result_type, kinds).as_pointer())
    status, result = context.call_conv.call_function(builder, callee, result_type, kinds, codes[1:])
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result
