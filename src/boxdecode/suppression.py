"""`nms`: the decoder's own non-maximum suppression, for boxes from anywhere."""

import threading
from ctypes import addressof
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.jit.compiler import entry, routine
from boxdecode.jit.structs import span
from boxdecode.kernels.box_list import BoxList, suppress
from boxdecode.kernels.nms import admit, new_suppressor, rounded_threshold
from boxdecode.kernels.order import new_queue

BOX_LIMIT = 2**22
_SMALL = 2048  # Each thread keeps scratch for this many: making it would take longer than the work.
_threads = threading.local()


def _new_scratch(capacity: int) -> tuple[BoxList, Array]:
    kept = np.empty(capacity + 1, np.int64)
    return BoxList(new_queue(capacity), new_suppressor(capacity, 0), routine(admit), span(kept)), kept


def _scratch(count: int) -> tuple[BoxList, Array]:
    if count > _SMALL:
        return _new_scratch(count)
    if not hasattr(_threads, "scratch"):
        _threads.scratch = _new_scratch(_SMALL)
    scratch: tuple[BoxList, Array] = _threads.scratch
    return scratch


def _array(field: str, value: Any, shape: tuple[int, ...] | None = None) -> Array:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        raise checks.refusal(field, value, "give an array of numbers") from None
    if array.dtype.kind not in "fiu" and array.dtype.name != "bfloat16":
        raise BoxDecodeError(field, f"got {array.dtype} values; give real numbers")
    if shape is not None and array.shape != shape:
        raise BoxDecodeError(field, f"got shape {array.shape}; give one value for each box, {shape}")
    return array


def _float32_scores(scores: Array) -> Array:
    """Scores that float32 might tie are replaced by their ranks."""
    if scores.dtype.itemsize < 4 or scores.dtype == np.float32:
        return np.ascontiguousarray(scores, np.float32)
    return np.where(np.isfinite(scores), np.unique(scores, return_inverse=True)[1], np.nan).astype(np.float32)


def _labels(class_id: Array) -> Array:
    if class_id.dtype.kind not in "iu" and (class_id != np.floor(class_id)).any():
        raise BoxDecodeError("class_id", "got a fraction or a NaN; give whole numbers")
    if class_id.dtype.kind not in "iu" or max(-int(class_id.min()), int(class_id.max())) > 2**53:
        class_id = np.unique(class_id, return_inverse=True)[1]  # The kernel compares them as float64.
    return np.ascontiguousarray(class_id, np.int64)


def nms(xyxy: Any, scores: Any, iou: float = 0.45, class_id: Any = None) -> Array:
    """Indices of the boxes that greedy NMS keeps, best first; equal scores go in order of index.

    Boxes are corners, in pixels or normalised. With `class_id`, only boxes of one class suppress each
    other. A box that is empty, inverted, not finite or beyond 2^24 is never kept, nor is a score that is
    not finite.
    """
    boxes, iou = _array("xyxy", xyxy), checks.fraction("iou", iou)
    if boxes.shape != (0,) and (boxes.ndim != 2 or boxes.shape[1] != 4 or len(boxes) > BOX_LIMIT):
        raise BoxDecodeError("xyxy", f"got shape {boxes.shape}; give (N, 4), with N up to {BOX_LIMIT:,}")
    count = len(boxes)
    scores = _float32_scores(_array("scores", scores, (count,)))
    labels = None if class_id is None else _array("class_id", class_id, (count,))
    if not count:
        return np.empty(0, np.int64)
    labels = None if labels is None else _labels(labels)
    state, kept = _scratch(count)
    state.suppressor.threshold = rounded_threshold(
        iou, np.float32 if boxes.dtype.itemsize <= 4 else np.float64
    )
    boxes = np.ascontiguousarray(boxes, np.float64)
    total = entry(suppress)(
        addressof(state), count, id(boxes), id(scores), 0 if labels is None else id(labels)
    )
    return kept[:total].copy()
