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


class _DLManagedTensorVersioned(ctypes.Structure):
    """Unlike the legacy form, which starts with its tensor, it can say that the memory is read-only."""

    _fields_ = [
        ("major_version", ctypes.c_uint32),
        ("minor_version", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    ]


def _legacy_header(capsule: Any) -> Any:
    return _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))


def _header(capsule: Any) -> Any:
    try:
        managed = _DLManagedTensorVersioned.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
    except ValueError:  # A producer may answer in the legacy form, whatever it was asked for.
        return _legacy_header(capsule)
    if managed.major_version != 1:
        raise BufferError(f"version {managed.major_version} is unknown")
    return managed.tensor


class _Export:
    """Stands between a tensor and NumPy, which takes no BF16: that is relabelled as its bits."""

    is_bfloat16 = False

    def __init__(self, field: str, tensor: Any) -> None:
        self._field, self._tensor = field, tensor

    def __dlpack__(self, *, max_version: Any = None, **_options: Any) -> Any:
        try:
            capsule = self._tensor.__dlpack__(max_version=max_version)
            header = _header(capsule)
        except TypeError:  # It knows only the legacy protocol.
            capsule = self._tensor.__dlpack__()
            header = _legacy_header(capsule)
        if header.device not in _HOST_DEVICES:
            raise BoxDecodeError(
                self._field, "this tensor is on a GPU; copy it to the CPU, as with tensor.cpu()"
            )
        if header.type_code == _BFLOAT and header.bits == 16:
            header.type_code, self.is_bfloat16 = _UNSIGNED, True
        return capsule


def as_array(field: str, tensor: Any) -> Array:
    if type(tensor) is np.ndarray and tensor.dtype.isnative:
        return tensor
    if isinstance(tensor, np.ndarray | np.generic):
        return np.asarray(tensor if tensor.dtype.isnative else tensor.astype(tensor.dtype.newbyteorder()))
    if not hasattr(tensor, "__dlpack__"):
        raise checks.refusal(field, tensor, "give a NumPy array, or a CPU tensor that supports DLPack")
    try:
        export: Any = _Export(field, tensor.detach() if getattr(tensor, "requires_grad", False) else tensor)
        array = np.from_dlpack(export)
    except (BufferError, RuntimeError) as error:
        raise BoxDecodeError(field, f"DLPack cannot share it ({error}); give a NumPy array") from error
    return array.view(bfloat16()) if export.is_bfloat16 else array
