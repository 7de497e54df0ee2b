"""What a call's arrays must look like, and where they were found."""

import ctypes
from enum import IntEnum

from boxdecode.abi.spans import U8, Span, struct


class Fault(IntEnum):
    NONE = 0
    COUNT = 1
    MISMATCH = 2
    READ_ONLY = 3
    SAME_BYTES = 4
    OVERLAP = 5


@struct
class Buffer(ctypes.Structure):
    """One array of a call. Offsets into `data` count from its lowest address."""

    data: Span[U8]
    origin: int  # the offset of element zero; negative strides put it above the lowest address
    scalar_type: int  # 0 where only bytes will do
    twin_type: int  # NumPy has two types for some whole numbers, such as `long` and `long long`.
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
    """What each of a call's arrays must be, and where its data lies."""

    views: Span[View]
    inputs: Span[Buffer]
    outputs: Span[Buffer]
    array_type: int
    byte_type: int
    signed_byte_type: int
    # Which buffer a fault concerns, and the one it collides with. Outputs follow inputs.
    culprit: int
    other: int
