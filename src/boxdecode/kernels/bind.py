"""Check a call's arrays against the plan, and note where they are.

Python would spend longer on this than the decode takes, so the kernel reads NumPy's array structs
itself. It holds the GIL, and it remembers no address from one call to the next.
"""

import ctypes
from enum import IntEnum

import numpy as np

from boxdecode.jit.compiler import fused, kernel
from boxdecode.jit.structs import U8, Span, struct
from boxdecode.jit.vectors import address_of, bytes_at, view

# Offsets in PyObject, PyTupleObject, PyArrayObject and PyArray_Descr; all are part of a stable ABI.
_HEADER = object.__basicsize__
_TYPE, _LENGTH, _ITEMS = _HEADER - 8, _HEADER, tuple.__basicsize__
_DATA, _NDIM, _SHAPE, _STRIDES, _DESCR, _FLAGS = (_HEADER + 8 * slot for slot in (0, 1, 2, 3, 5, 6))
_SCALAR_TYPE, _BYTE_ORDER = _HEADER, _HEADER + 10
_WRITEABLE, _BIG_ENDIAN = 0x400, ord(">")


class Fault(IntEnum):
    NONE = 0
    COUNT = 1
    NOT_AN_ARRAY = 2
    MISMATCH = 3
    READ_ONLY = 4
    SAME_BYTES = 5
    OVERLAP = 6


@struct
class Buffer(ctypes.Structure):
    """One array of a call. Offsets into `data` count from its lowest address."""

    data: Span[U8]
    origin: int  # the offset of element zero; negative strides put it above the lowest address
    scalar_type: int  # 0 where only bytes will do
    shape: Span[int]
    strides: Span[int]
    takes_bytes: bool
    given_size: int  # Bytes may be longer than `data`.


@struct
class View(ctypes.Structure):
    """One port's bytes. Several ports may be parts of one input."""

    data: Span[U8]
    input: int
    offset: int


@struct
class Binding(ctypes.Structure):
    views: Span[View]
    inputs: Span[Buffer]
    outputs: Span[Buffer]
    array_type: int
    byte_type: int
    signed_byte_type: int
    # Which buffer a fault concerns, and the one it collides with. Outputs follow inputs.
    culprit: int
    other: int


@fused
def _word(address: int) -> int:
    word: int = view(bytes_at(address, 8), np.int64)[0]
    return word


@fused
def array_bytes(array: int, size: int) -> Span[U8]:
    """The first bytes of a contiguous array, given its id. `array.ctypes` would cost a microsecond."""
    data: Span[U8] = bytes_at(_word(array + _DATA), size)
    return data


@kernel
def _locate(binding: Binding, buffer: Buffer, array: int) -> int:
    """The lowest address of the array's bytes, or 0 if it does not fit the buffer."""
    descr, shape, strides = _word(array + _DESCR), _word(array + _SHAPE), _word(array + _STRIDES)
    scalar_type, ndim = _word(descr + _SCALAR_TYPE), _word(array + _NDIM) & 0xFFFFFFFF
    is_bytes = scalar_type == binding.byte_type or scalar_type == binding.signed_byte_type
    buffer.given_size = len(buffer.data)
    if ndim == 1 and buffer.takes_bytes:
        buffer.given_size = _word(shape)
        fits = is_bytes and _word(shape) >= len(buffer.data) and (_word(strides) == 1 or _word(shape) == 1)
        return _word(array + _DATA) if fits else 0
    spare = ndim - len(buffer.shape)
    if spare < 0 or scalar_type != buffer.scalar_type or _word(descr + _BYTE_ORDER) & 0xFF == _BIG_ENDIAN:
        return 0
    for axis in range(ndim):
        length = buffer.shape[axis - spare] if axis >= spare else 1
        if _word(shape + 8 * axis) != length:
            return 0
        if length > 1 and _word(strides + 8 * axis) != buffer.strides[axis - spare]:
            return 0
    return _word(array + _DATA) - buffer.origin


@kernel
def bind(binding: Binding, inputs: int, outputs: int) -> int:
    """Takes the ids of two tuples, and returns a `Fault`."""
    input_count = len(binding.inputs)
    if _word(inputs + _LENGTH) != input_count or _word(outputs + _LENGTH) != len(binding.outputs):
        return Fault.COUNT.value
    for index in range(input_count + len(binding.outputs)):
        binding.culprit = index
        is_output = index >= input_count
        buffer = binding.outputs[index - input_count] if is_output else binding.inputs[index]
        array = _word((outputs - 8 * input_count if is_output else inputs) + _ITEMS + 8 * index)
        if len(buffer.data) == 0:  # No port lies in it.
            continue
        if _word(array + _TYPE) != binding.array_type:
            return Fault.NOT_AN_ARRAY.value
        start, size = _locate(binding, buffer, array), len(buffer.data)
        if start == 0:
            return Fault.MISMATCH.value
        if is_output and not _word(array + _FLAGS) & _WRITEABLE:
            return Fault.READ_ONLY.value
        buffer.data = bytes_at(start, size)
        for earlier in range(index):
            other = (
                binding.inputs[earlier] if earlier < input_count else binding.outputs[earlier - input_count]
            )
            other_start, other_size = address_of(other.data), len(other.data)
            binding.other = earlier
            if is_output and start < other_start + other_size and other_start < start + size:
                return Fault.OVERLAP.value
            if start == other_start and (size == other_size or buffer.given_size == other.given_size):
                return Fault.SAME_BYTES.value
    for index in range(len(binding.views)):
        port = binding.views[index]
        port.data = bytes_at(address_of(binding.inputs[port.input].data) + port.offset, len(port.data))
    return Fault.NONE.value
