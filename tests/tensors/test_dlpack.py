"""Tensors by either DLPack protocol, read-only ones too."""

import ctypes
import sys

import numpy as np
import pytest

import boxdecode as bd
from boxdecode.tensors.arrays import as_array
from tests.support.small import detect, one_cell, refused
from tests.support.storage import BFLOAT16

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Byte offsets in a versioned capsule.
MAJOR_VERSION, DEVICE, TYPE_CODE = 0, 40, 52


class ReadOnly:
    """NumPy's export of a read-only view, with some bytes of its header changed."""

    def __init__(self, array, changes=()):
        is_bfloat16 = array.dtype == BFLOAT16
        self.array = array.view(np.uint16) if is_bfloat16 else array.view()
        self.array.flags.writeable = False
        self.changes = [*changes, (TYPE_CODE, 4)] if is_bfloat16 else changes

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        for offset, value in self.changes:
            ctypes.c_uint8.from_address(
                capsule_pointer(capsule, b"dltensor_versioned") + offset
            ).value = value
        return capsule


class Legacy:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class AlwaysLegacy(Legacy):
    """It takes the new keywords, and still answers in the old form."""

    def __dlpack__(self, **_options):
        return self.array.__dlpack__()


@pytest.mark.parametrize(
    ("producer", "dtype"),
    [(ReadOnly, np.float32), (ReadOnly, BFLOAT16), (Legacy, np.float32), (AlwaysLegacy, np.float32)],
)
def test_tensors_are_read_in_place_and_let_go(producer, dtype):
    arrays = one_cell((8, 8), 4, 4, [1, 1, 1, 1], dtype=dtype)
    tensors = list(map(producer, arrays))
    references = sys.getrefcount(tensors[0].array)
    assert np.shares_memory(as_array("boxes", tensors[0]), arrays[0])
    assert as_array("boxes", tensors[0]).dtype == dtype
    references -= sys.getrefcount(tensors[0].array)
    assert references == 0
    found = detect(tensors, (64, 64), export="split", roles=["boxes", "scores"])
    assert found.xyxy.tolist() == [[28, 28, 44, 44]]


def test_nms_takes_read_only_tensors():
    boxes, scores = np.float32([[0, 0, 2, 2], [0, 0, 2, 2]]), np.array([1, 2], BFLOAT16)
    assert bd.nms(ReadOnly(boxes), ReadOnly(scores)).tolist() == [1]


@pytest.mark.parametrize(("change", "words"), [((DEVICE, 2), "cpu()"), ((MAJOR_VERSION, 2), "version 2")])
def test_what_cannot_be_read_is_refused(change, words):
    with refused("boxes", words):
        as_array("boxes", ReadOnly(np.zeros(4, np.float32), [change]))
