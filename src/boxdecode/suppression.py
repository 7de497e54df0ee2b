"""`nms`: the decoder's own non-maximum suppression, for boxes from anywhere."""

import threading
from ctypes import addressof
from functools import lru_cache
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.abi.overlaps import (
    INDEX_BITS,
    INDEX_MASK,
    OUT_OF_ORDER,
    SHORT,
    SORT_LANES,
    UNSORTED,
    UNUSUAL,
    BoxList,
    Column,
    new_suppressor,
    rounded_threshold,
)
from boxdecode.abi.spans import blank_span, span
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.kernel_table import load_kernel
from boxdecode.tensors.arrays import as_array

BOX_LIMIT = 2**INDEX_BITS
_SMALL = 2**14  # Each thread keeps scratch for this many: making it could take longer than the work.
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class _Scratch:
    def __init__(self, capacity: int = _SMALL) -> None:
        self.keys = np.empty(capacity, np.int64)
        self.prefixes = [self.keys[:count] for count in range(SHORT + 1)]  # Slicing takes a while.
        self._state = BoxList(
            suppressor=new_suppressor(capacity, 0),
            suppress=load_kernel("suppress"),
            keys=span(self.keys),
            spare=blank_span(np.int64, SHORT + SORT_LANES),
            array_type=id(np.ndarray),
            none=id(None),
            boxes=Column(id(np.float32), id(np.float64)),
            scores=Column(id(np.float32), id(np.float64)),
            labels=Column(id(np.int32), id(np.int64)),
        )
        self.address = addressof(self._state)
        self.begin, self._finish = load_kernel("begin"), load_kernel("finish")
        self.set_iou(0.0)

    def set_iou(self, iou: float) -> None:
        checked = checks.fraction("iou", iou)
        self._state.narrow_threshold, self._state.wide_threshold = _thresholds(checked)
        self.iou = iou

    def conclude(self, kept: int, scores: Array) -> Array:
        """Do whatever `begin` has left undone."""
        keys = self.keys[: self._state.count]
        if kept == UNSORTED:
            keys.sort()
            kept = self._finish(self.address)
        if kept == OUT_OF_ORDER:  # Some scores differ only in the bits that keys leave out.
            keys[:] = keys[np.argsort(-scores[keys & INDEX_MASK], kind="stable")]
            kept = self._finish(self.address)
        return keys[:kept].copy()


class _PerThread(threading.local):
    scratch: _Scratch | None = None


_thread = _PerThread()


def _array(field: str, value: Any) -> Array:
    if hasattr(value, "__dlpack__"):
        value = as_array(field, value)
    try:
        array = np.asarray(value)
    except TypeError, ValueError:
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
    is_small = -(2**31) < float(class_id.min(initial=0)) <= float(class_id.max(initial=0)) < 2**31
    return (class_id if is_small else np.unique(class_id, return_inverse=True)[1]).astype(np.int64)


@lru_cache(maxsize=64)
def _thresholds(iou: float) -> tuple[float, float]:
    return rounded_threshold(iou, np.float32), rounded_threshold(iou, np.float64)


def nms(xyxy: Any, scores: Any, iou: float = 0.45, class_id: Any = None) -> Array:
    """The indices of the boxes that greedy NMS keeps, best first, in close to linear time.

    Equal scores go in order of index. It never keeps a box that is empty, inverted, not finite, beyond 2^24
    or of an area from 2^31, nor a score that is not finite.

    Args:
        xyxy: float32 or float64 (N, 4) corners, in any unit.
        scores: (N,).
        iou: a kept box suppresses those that overlap it by more than this.
        class_id: integers, (N,). With them, only boxes of one class suppress each other.

    Example:
        kept = found[bd.nms(found.xyxy, found.confidence, iou=0.45, class_id=found.class_id)]
    """
    scratch = _thread.scratch
    if scratch is None:
        scratch = _thread.scratch = _Scratch()
    if iou is not scratch.iou:
        scratch.set_iou(iou)
    kept: int = scratch.begin(scratch.address, id(xyxy), id(scores), id(class_id))
    if kept >= 0:
        return scratch.prefixes[kept].copy()
    if kept == UNUSUAL:
        xyxy, scores = _checked(xyxy, scores)
        class_id = None if class_id is None else _as_labels(class_id, len(xyxy))
        scratch = _Scratch(len(xyxy)) if len(xyxy) > _SMALL else scratch
        scratch.set_iou(iou)
        kept = scratch.begin(scratch.address, id(xyxy), id(scores), id(class_id))
        assert kept != UNUSUAL
    return scratch.conclude(kept, scores)
