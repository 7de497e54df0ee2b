"""Take a runtime's tensors as NumPy arrays, without a copy."""

import ctypes
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.tensors.dtypes import bfloat16

# From dlpack.h: the devices whose memory the CPU reads, and a DLTensor's type code and bit count.
_HOST_DEVICES = (1, 3, 11)
_TYPE_OFFSET, _BFLOAT16, _UNSIGNED = 20, [4, 16], 1

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Export:
    """One DLPack export. NumPy takes no BF16, so that is relabelled as its bits."""

    def __init__(self, tensor: Any) -> None:
        self._capsule = tensor.__dlpack__()
        kind = (ctypes.c_uint8 * 2).from_address(_capsule_pointer(self._capsule, b"dltensor") + _TYPE_OFFSET)
        self.is_bfloat16 = kind[:] == _BFLOAT16
        if self.is_bfloat16:
            kind[0] = _UNSIGNED

    def __dlpack__(self, **_options: Any) -> Any:
        return self._capsule


def as_array(field: str, tensor: Any) -> Array:
    if isinstance(tensor, np.ndarray):
        return np.asarray(tensor if tensor.dtype.isnative else tensor.astype(tensor.dtype.newbyteorder()))
    if not hasattr(tensor, "__dlpack__"):
        raise checks.refusal(field, tensor, "give a NumPy array, or a CPU tensor that supports DLPack")
    if tensor.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise BoxDecodeError(field, "this tensor is on a GPU; copy it to the CPU first, as with tensor.cpu()")
    try:
        export: Any = _Export(tensor.detach() if hasattr(tensor, "detach") else tensor)
        array = np.from_dlpack(export)
    except (BufferError, RuntimeError) as error:
        raise BoxDecodeError(
            field, f"DLPack cannot share this tensor ({error}); give a NumPy array"
        ) from error
    return array.view(bfloat16()) if export.is_bfloat16 else array
