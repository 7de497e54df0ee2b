"""Read tuples and NumPy arrays by their ids. In Python, one `array.ctypes` costs a microsecond."""

from typing import Any

import numpy as np

from boxdecode.jit.inline import inline
from boxdecode.jit.vectors import bytes_at, where

# Offsets in PyObject, PyTupleObject, PyArrayObject and PyArray_Descr.
_HEADER = object.__basicsize__
_TYPE, _LENGTH, _ITEMS = _HEADER - 8, _HEADER, tuple.__basicsize__
_DATA, _NDIM, _SHAPE, _STRIDES, _DESCR, _FLAGS = (_HEADER + 8 * slot for slot in (0, 1, 2, 3, 5, 6))
_SCALAR_TYPE, _BYTE_ORDER = _HEADER, _HEADER + 10
_CONTIGUOUS, _WRITEABLE, _BIG_ENDIAN = 0x1, 0x400, ord(">")


@inline
def _word(address: Any) -> Any:
    return bytes_at(address, 8).load(0, 0, np.int64)


@inline
def type_of(item: int) -> Any:
    return _word(item + _TYPE)


@inline
def tuple_length(items: int) -> Any:
    return _word(items + _LENGTH)


@inline
def tuple_item(items: int, index: int) -> Any:
    return _word(items + _ITEMS + 8 * index)


@inline
def data_address(array: int) -> Any:
    return _word(array + _DATA)


@inline
def array_bytes(array: int, size: int) -> Any:
    """The first bytes of a contiguous array."""
    return bytes_at(data_address(array), size)


@inline
def rank(array: int) -> Any:
    return _word(array + _NDIM) & 0xFFFFFFFF


@inline
def length(array: int, axis: int) -> Any:
    return _word(_word(array + _SHAPE) + 8 * axis)


@inline
def stride(array: int, axis: int) -> Any:
    return _word(_word(array + _STRIDES) + 8 * axis)


@inline
def scalar_type(array: int) -> Any:
    """The id of the dtype's `type`; or -1, which is no type's, if the bytes are swapped."""
    descr = _word(array + _DESCR)
    return where(_word(descr + _BYTE_ORDER) & 0xFF == _BIG_ENDIAN, -1, _word(descr + _SCALAR_TYPE))


@inline
def is_contiguous(array: int) -> Any:
    return _word(array + _FLAGS) & _CONTIGUOUS > 0


@inline
def is_writeable(array: int) -> Any:
    return _word(array + _FLAGS) & _WRITEABLE > 0
