"""What the kernels know of the Python that loads them.

A library links to no Python and is handed these facts at load, so one wheel serves every version.
"""

import ctypes
import platform
import sys

import numpy as np

from boxdecode.abi.spans import struct

SYMBOL = "boxdecode_interpreter"

# Offsets from the end of an object's header: in PyObject, PyTupleObject, PyArrayObject and PyArray_Descr.
TYPE, LENGTH = -8, 0
DATA, NDIM, SHAPE, STRIDES, DESCR, FLAGS = 0, 8, 16, 24, 40, 48
SCALAR_TYPE, BYTE_ORDER = 0, 10
CONTIGUOUS, WRITEABLE, BIG_ENDIAN = 0x1, 0x400, ord(">")


@struct
class Interpreter(ctypes.Structure):
    """Two sizes that vary between builds of Python, and addresses from its stable API."""

    header: int
    first_item: int  # of a tuple
    PyLong_AsLongLong: int
    PyLong_FromLongLong: int
    PyEval_SaveThread: int
    PyEval_RestoreThread: int
    PyErr_Occurred: int
    PyErr_SetString: int
    error_type: int


def _field(address: int, offset: int, kind: type[ctypes._SimpleCData] = ctypes.c_int64) -> int:  # type: ignore[type-arg]
    return int(kind.from_address(address + object.__basicsize__ + offset).value)


def _pair_at(address: int) -> tuple[int, ...]:
    return tuple((ctypes.c_int64 * 2).from_address(address))


def _is_read_rightly(array: np.ndarray) -> bool:
    """No pointer is followed until the fields around it have proved the layout."""
    pair, at, dtype = (array, None), id(array), array.dtype
    flags = CONTIGUOUS * array.flags.c_contiguous | WRITEABLE * array.flags.writeable
    return (
        _field(id(pair), LENGTH) == 2
        and _pair_at(id(pair) + tuple.__basicsize__) == (at, id(None))
        and _field(at, TYPE) == id(np.ndarray)
        and _field(at, DATA) == array.ctypes.data
        and _field(at, NDIM, ctypes.c_int32) == 2
        and _field(at, DESCR) == id(dtype)
        and _field(at, FLAGS) & (CONTIGUOUS | WRITEABLE) == flags
        and _field(at, STRIDES) == _field(at, SHAPE) + 16
        and _pair_at(_field(at, SHAPE)) == array.shape
        and _pair_at(_field(at, STRIDES)) == array.strides
        and _field(id(dtype), SCALAR_TYPE) == id(dtype.type)
        and (_field(id(dtype), BYTE_ORDER, ctypes.c_uint8) == BIG_ENDIAN) != dtype.isnative
    )


def this_interpreter() -> Interpreter:
    """Refuses a Python or a NumPy whose objects the kernels would misread."""
    samples = np.zeros((3, 5), np.int8), np.broadcast_to(np.zeros(7, ">f4"), (2, 7))
    if sys.implementation.name != "cpython" or not all(map(_is_read_rightly, samples)):
        found = f"{platform.python_implementation()} {platform.python_version()} with NumPy {np.__version__}"
        raise ImportError(f"boxdecode cannot read the arrays of {found}; upgrade it, or use earlier ones")
    names = [name for name in Interpreter.__annotations__ if name.startswith("Py")]
    functions = {name: ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value for name in names}
    return Interpreter(object.__basicsize__, tuple.__basicsize__, error_type=id(RuntimeError), **functions)
