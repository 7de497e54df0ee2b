"""`nms`: the decoder's own non-maximum suppression, for boxes from anywhere."""

import threading
from ctypes import addressof
from functools import lru_cache
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.jit.compiler import entry
from boxdecode.jit.structs import span
from boxdecode.kernels.box_list import (
    INDEX_BITS,
    INDEX_MASK,
    OUT_OF_ORDER,
    UNUSUAL,
    BoxList,
    list_keys,
    suppress,
)
from boxdecode.kernels.nms import new_suppressor, rounded_threshold

BOX_LIMIT = 2**INDEX_BITS
_SMALL = 2**14  # Each thread keeps scratch for this many: making it could take longer than the work.
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_threads = threading.local()


class _Scratch:
    def __init__(self, capacity: int) -> None:
        self.keys = np.empty(capacity, np.int64)
        self._state = BoxList(
            suppressor=new_suppressor(capacity, 0),
            keys=span(self.keys),
            array_type=id(np.ndarray),
            narrow_type=id(np.float32),
            wide_type=id(np.float64),
        )
        self.address = addressof(self._state)
        self.list_keys = entry(list_keys, release_gil=False)
        self.suppress = entry(suppress)


def _array(field: str, value: Any) -> Array:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        raise checks.refusal(field, value, "give an array of numbers") from None
    if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
        raise BoxDecodeError(field, f"got {array.dtype} values; give real numbers")
    return array


def _as_floats(field: str, value: Any) -> Array:
    array = _array(field, value)
    if array.size > 4 * BOX_LIMIT:
        raise BoxDecodeError(field, f"got shape {array.shape}; give at most {BOX_LIMIT:,} boxes")
    is_narrow = array.itemsize < 4 or array.dtype.name == "float32"
    return np.asarray(array, _FLOAT32 if is_narrow else _FLOAT64, order="C")


def _not_a_column(field: str, array: Array, count: int) -> BoxDecodeError:
    return BoxDecodeError(field, f"got shape {array.shape}; give one value for each of the {count} boxes")


def _checked(xyxy: Any, scores: Any) -> tuple[Array, Array]:
    boxes, column = _as_floats("xyxy", xyxy), _as_floats("scores", scores)
    if boxes.shape != (0,) and boxes.shape[1:] != (4,):
        raise BoxDecodeError("xyxy", f"got shape {boxes.shape}; give (N, 4)")
    if column.shape != (len(boxes),):
        raise _not_a_column("scores", column, len(boxes))
    return boxes.reshape(-1, 4), column


def _as_labels(given: Any, count: int) -> Array:
    class_id = _array("class_id", given)
    if class_id.shape != (count,):
        raise _not_a_column("class_id", class_id, count)
    if class_id.dtype.kind not in "iu" and (class_id != np.floor(class_id)).any():
        raise BoxDecodeError("class_id", "got a fraction or a NaN; give whole numbers")
    is_small = class_id.dtype.kind in "iu" and (class_id.itemsize < 8 or not (class_id >> 53).any())
    if not is_small:  # The kernel compares them as float64.
        class_id = np.unique(class_id, return_inverse=True)[1]
    return np.ascontiguousarray(class_id, np.int64)


@lru_cache(maxsize=64)
def _threshold(iou: float, float_size: int) -> float:
    return rounded_threshold(checks.fraction("iou", iou), np.float64 if float_size == 8 else np.float32)


def nms(xyxy: Any, scores: Any, iou: float = 0.45, class_id: Any = None) -> Array:
    """Indices of the boxes that greedy NMS keeps, best first; equal scores go in order of index.

    Boxes are corners, in pixels or normalised. With `class_id`, only boxes of one class suppress each
    other. A box that is empty, inverted, not finite or beyond 2^24 is never kept, nor is a score that is
    not finite.
    """
    scratch = getattr(_threads, "scratch", None)
    if scratch is None:
        scratch = _threads.scratch = _Scratch(_SMALL)
    # For a hundred boxes, checking them in Python would cost as much as the work.
    valid = scratch.list_keys(scratch.address, id(xyxy), id(scores))
    if valid == UNUSUAL:
        xyxy, scores = _checked(xyxy, scores)
        scratch = _Scratch(len(xyxy)) if len(xyxy) > _SMALL else scratch
        valid = scratch.list_keys(scratch.address, id(xyxy), id(scores))
    labels = None if class_id is None else _as_labels(class_id, len(xyxy))
    address, labels_id = scratch.address, 0 if labels is None else id(labels)
    threshold = _threshold(iou if type(iou) is float else checks.fraction("iou", iou), xyxy.itemsize)
    keys = scratch.keys[:valid]
    keys.sort()
    kept = scratch.suppress(address, valid, labels_id, threshold)
    if kept == OUT_OF_ORDER:  # Some scores differ only in the bits that keys leave out.
        keys[:] = keys[np.argsort(-scores[keys & INDEX_MASK], kind="stable")]
        kept = scratch.suppress(address, valid, labels_id, threshold)
    return keys[:kept].copy()
