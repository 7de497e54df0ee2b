"""The types that we add to Numba, and how LLVM holds each."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.datamodel import models
from numba.extending import register_model

from boxdecode.compiler.values import llvm_type

BYTE_POINTER = ir.IntType(8).as_pointer()
SPAN = ir.LiteralStructType([BYTE_POINTER, ir.IntType(64)])


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: np.dtype[Any], lanes: int) -> None:
        self.element, self.llvm = element, llvm_type(element, lanes)
        super().__init__(f"{element}x{lanes}")


class SpanType(types.Type):  # type: ignore[misc]
    """An address and a number of elements."""

    llvm = SPAN

    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Span[{element}]")


class StructType(types.Type):  # type: ignore[misc]
    """The address of a ctypes structure."""

    llvm = BYTE_POINTER

    def __init__(self, layout: type) -> None:
        self.layout = layout
        super().__init__(f"{layout.__module__}.{layout.__name__}")


class RoutineType(types.Callable):  # type: ignore[misc]
    """The address of a compiled function."""

    llvm = BYTE_POINTER

    def __init__(self, signature: Any) -> None:
        self.signature = signature
        super().__init__(f"Routine[{signature}]")

    def get_call_type(self, _context: Any, arguments: tuple[Any, ...], _keywords: Any) -> Any:
        return self.signature.replace(recvr=self) if len(arguments) == len(self.signature.args) else None

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [self.signature], False

    def get_impl_key(self, _signature: Any) -> type:
        return RoutineType


class ConstantType(types.Type):  # type: ignore[misc]
    """A Python object that is known when compiling. As an argument it takes no register."""

    def __init__(self, constant: Hashable) -> None:
        self.constant = constant
        super().__init__(f"Constant[{constant}]")


class _PlainModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.llvm)


@register_model(ConstantType)
class _ConstantModel(models.OmittedArgDataModel):  # type: ignore[misc]
    def from_argument(self, _builder: Any, _argument: Any) -> Any:
        return self.get_value_type()(None)


for _kind in (VectorType, SpanType, StructType, RoutineType):
    register_model(_kind)(_PlainModel)
