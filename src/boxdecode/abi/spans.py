"""Structures that Python fills through ctypes, and that kernels use by attribute.

A kernel takes one address instead of many arrays: the call is cheap, and one compile serves all plans.
"""

import ctypes
from annotationlib import Format, get_annotations
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

import numpy as np

# Plain `int` and `float` are 64 bits wide.
U8 = Annotated[int, np.uint8]
I32 = Annotated[int, np.int32]
F32 = Annotated[float, np.float32]

_CACHE_LINE = 64


class Span[Element](ctypes.Structure):
    """Numbers or structs in memory that the span keeps alive. Only kernels index it."""

    _fields_ = [("address", ctypes.c_void_p), ("size", ctypes.c_int64), ("owner", ctypes.py_object)]

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Element: ...
        def __setitem__(self, index: int, value: Element) -> None: ...
        def __len__(self) -> int: ...


def span(items: np.ndarray[Any, Any] | Sequence[ctypes.Structure]) -> Span[Any]:
    """A span over a contiguous array, or over a copy of some structs."""
    if isinstance(items, np.ndarray):
        assert items.flags.c_contiguous
        return Span(items.ctypes.data, items.size, items)
    copies = (type(items[0]) * len(items))(*items)
    return Span(ctypes.addressof(copies), len(items), ctypes.py_object(copies))


def blank_span(element: type, size: int, *, zeroed: bool = True) -> Span[Any]:
    """Scratch for that many structs or NumPy scalars, starting on a cache line."""
    itemsize = ctypes.sizeof(element) if issubclass(element, ctypes.Structure) else np.dtype(element).itemsize
    memory = (np.zeros if zeroed else np.empty)(size * itemsize + _CACHE_LINE, np.uint8)
    return Span(-(-memory.ctypes.data // _CACHE_LINE) * _CACHE_LINE, size, memory)


def part_of(whole: Span[Any], element: type[ctypes.Structure], index: int) -> Span[Any]:
    """A span over one struct of another span. Unlike a copy, it sees what kernels write there."""
    return Span(whole.address + index * ctypes.sizeof(element), 1, ctypes.py_object(whole))


def _ctype(hint: Any) -> Any:
    origin = get_origin(hint)
    if origin is Annotated:
        return np.ctypeslib.as_ctypes_type(get_args(hint)[1])
    plain = {int: ctypes.c_int64, float: ctypes.c_double, bool: ctypes.c_bool, Callable: ctypes.c_void_p}
    return plain.get(origin or hint, origin or hint)


def struct[Layout: type[ctypes.Structure]](layout: Layout) -> Layout:
    """Give a ctypes structure the fields that its annotations list."""
    hints = get_annotations(layout, format=Format.FORWARDREF)  # A callback may name its own structure.
    layout._fields_ = [(name, _ctype(hint)) for name, hint in hints.items()]
    return layout
