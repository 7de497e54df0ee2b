"""Read tuples and NumPy arrays by their ids. In Python, one `array.ctypes` costs a microsecond."""

from typing import Any

import numpy as np

from boxdecode.abi import interpreter as at
from boxdecode.compiler.entries import interpreter_field
from boxdecode.compiler.inline import inline
from boxdecode.compiler.vectors import bytes_at, where


def _word(address: Any) -> Any:
    return bytes_at(address, 8).load(0, 0, np.int64)


def _field(item: Any, offset: int) -> Any:
    return _word(item + interpreter_field(item.builder, "header") + offset)


@inline
def type_of(item: int) -> Any:
    return _field(item, at.TYPE)


@inline
def tuple_length(items: int) -> Any:
    return _field(items, at.LENGTH)


@inline
def tuple_item(items: Any, index: int) -> Any:
    return _word(items + interpreter_field(items.builder, "first_item") + 8 * index)


@inline
def data_address(array: int) -> Any:
    return _field(array, at.DATA)


@inline
def array_bytes(array: int, size: int) -> Any:
    """The first bytes of a contiguous array."""
    return bytes_at(data_address(array), size)


@inline
def rank(array: int) -> Any:
    return _field(array, at.NDIM) & 0xFFFFFFFF


@inline
def length(array: int, axis: int) -> Any:
    return _word(_field(array, at.SHAPE) + 8 * axis)


@inline
def stride(array: int, axis: int) -> Any:
    return _word(_field(array, at.STRIDES) + 8 * axis)


@inline
def scalar_type(array: int) -> Any:
    """The id of the dtype's `type`; or -1, which is no type's, if the bytes are swapped."""
    descr = _field(array, at.DESCR)
    return where(_field(descr, at.BYTE_ORDER) & 0xFF == at.BIG_ENDIAN, -1, _field(descr, at.SCALAR_TYPE))


@inline
def is_contiguous(array: int) -> Any:
    return _field(array, at.FLAGS) & at.CONTIGUOUS > 0


@inline
def is_writeable(array: int) -> Any:
    return _field(array, at.FLAGS) & at.WRITEABLE > 0
