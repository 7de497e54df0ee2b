"""Let Python call a kernel: as a builtin that takes and returns whole numbers."""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from boxdecode.abi.interpreter import SYMBOL, Interpreter
from boxdecode.compiler.numba_types import BYTE_POINTER, StructType
from boxdecode.compiler.values import Value

_WORD, _VOID, _NULL = ir.IntType(64), ir.VoidType(), BYTE_POINTER(None)
INTERPRETER = ir.ArrayType(_WORD, ctypes.sizeof(Interpreter) // 8)


def interpreter_field(builder: Any, name: str) -> Value:
    table = builder.module.globals.get(SYMBOL) or ir.GlobalVariable(builder.module, INTERPRETER, SYMBOL)
    word = builder.load(builder.gep(table, [_WORD(0), _WORD(getattr(Interpreter, name).offset // 8)]))
    word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return Value(builder, word, np.dtype(np.int64))


def _call_python(builder: Any, name: str, returned: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returned, [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(interpreter_field(builder, name).code, kind.as_pointer()), arguments)


def _raise_if(context: Any, builder: Any, condition: Any, message: str) -> None:
    with cgutils.if_unlikely(builder, condition):
        text = context.insert_const_string(builder.module, message)
        _call_python(builder, "PyErr_SetString", _VOID, interpreter_field(builder, "error_type").code, text)
        builder.ret(_NULL)


def entry_module(context: Any, kernel: Any, symbol: str, count: int, *, holds_gil: bool) -> Any:
    """A `METH_FASTCALL` function around a kernel, of whose arguments Python gives the first `count`."""
    module = context.create_module(symbol)
    kind = ir.FunctionType(BYTE_POINTER, [BYTE_POINTER, BYTE_POINTER.as_pointer(), _WORD])
    function = ir.Function(module, kind, symbol)
    builder, (_self, given, given_count) = ir.IRBuilder(function.append_basic_block()), function.args

    is_miscounted = builder.icmp_signed("!=", given_count, _WORD(count))
    _raise_if(context, builder, is_miscounted, f"{symbol} takes {count} arguments")
    arguments = [context.get_constant_null(kind) for kind in kernel.argtypes]
    for index, kind in enumerate(kernel.argtypes[:count]):
        assert kind == types.int64 or isinstance(kind, StructType), f"{symbol} cannot take a {kind}"
        item = builder.load(builder.gep(given, [_WORD(index)]))
        word = _call_python(builder, "PyLong_AsLongLong", _WORD, item)
        arguments[index] = word if kind == types.int64 else builder.inttoptr(word, BYTE_POINTER)
    error = _call_python(builder, "PyErr_Occurred", BYTE_POINTER)
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, error)):
        builder.ret(_NULL)

    thread = None if holds_gil else _call_python(builder, "PyEval_SaveThread", BYTE_POINTER)
    callee = context.declare_function(module, kernel)
    status, result = context.call_conv.call_function(
        builder, callee, kernel.restype, kernel.argtypes, arguments
    )
    if thread:
        _call_python(builder, "PyEval_RestoreThread", _VOID, thread)
    _raise_if(context, builder, status.is_error, f"{symbol} went out of bounds")
    number = _WORD(0) if kernel.restype == types.none else result
    builder.ret(_call_python(builder, "PyLong_FromLongLong", BYTE_POINTER, number))
    return module
