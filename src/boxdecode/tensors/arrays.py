"""Take a runtime's tensors as NumPy arrays, without a copy."""

import ctypes
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.tensors.dtypes import bfloat16

# From dlpack.h: the devices whose memory the CPU reads, and two type codes.
_HOST_DEVICES = (1, 3, 11)
_UNSIGNED, _BFLOAT = 1, 4

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    """Its first fields."""

    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    ]


class _Export:
    """One DLPack export. NumPy takes no BF16, so that is relabelled as its bits."""

    def __init__(self, tensor: Any) -> None:
        self._capsule = tensor.__dlpack__()
        header = _DLTensor.from_address(_capsule_pointer(self._capsule, b"dltensor"))
        self.is_on_host = header.device in _HOST_DEVICES
        self.is_bfloat16 = header.type_code == _BFLOAT and header.bits == 16
        if self.is_bfloat16:
            header.type_code = _UNSIGNED

    def __dlpack__(self, **_options: Any) -> Any:
        return self._capsule


def as_array(field: str, tensor: Any) -> Array:
    if isinstance(tensor, np.ndarray):
        return np.asarray(tensor if tensor.dtype.isnative else tensor.astype(tensor.dtype.newbyteorder()))
    if not hasattr(tensor, "__dlpack__"):
        raise checks.refusal(field, tensor, "give a NumPy array, or a CPU tensor that supports DLPack")
    try:
        export: Any = _Export(tensor.detach() if getattr(tensor, "requires_grad", False) else tensor)
        if not export.is_on_host:
            raise BoxDecodeError(field, "this tensor is on a GPU; copy it to the CPU, as with tensor.cpu()")
        array = np.from_dlpack(export)
    except (BufferError, RuntimeError) as error:
        raise BoxDecodeError(field, f"DLPack cannot share it ({error}); give a NumPy array") from error
    return array.view(bfloat16()) if export.is_bfloat16 else array
