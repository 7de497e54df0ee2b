"""NMS over boxes that the caller has decoded: the kernels behind `boxdecode.nms`.

They take the ids of arrays. All the boxes will be visited, so NumPy sorts the keys in between.
"""

import ctypes
import math

import numpy as np

from boxdecode.jit.compiler import fused, kernel
from boxdecode.jit.structs import U8, Span, struct
from boxdecode.jit.vectors import Vector, convert, load, prefetch, view
from boxdecode.kernels import numpy_abi as abi
from boxdecode.kernels.boxes import is_in_range
from boxdecode.kernels.nms import Suppressor, admit, candidate, forget

INDEX_BITS = 22  # A key is the top of a float64 score above an index. That holds any float32 exactly.
INDEX_MASK = 2**INDEX_BITS - 1
UNUSUAL = OUT_OF_ORDER = -1
_AHEAD = 8


@struct
class BoxList(ctypes.Structure):
    suppressor: Suppressor
    keys: Span[int]
    array_type: int
    narrow_type: int
    wide_type: int
    boxes: Span[U8]
    scores: Span[U8]
    has_wide_boxes: bool
    has_wide_scores: bool


@fused
def _corners(state: BoxList, index: int) -> Vector:
    if state.has_wide_boxes:
        return load(view(state.boxes, np.float64), 4 * index, 4)
    return convert(load(view(state.boxes, np.float32), 4 * index, 4), np.float64)


@fused
def _score(state: BoxList, index: int) -> float:
    if state.has_wide_scores:
        return float(view(state.scores, np.float64)[index])
    return float(view(state.scores, np.float32)[index])


@fused
def _is_float_array(state: BoxList, array: int, rank: int) -> bool:
    if abi.type_of(array) != state.array_type or abi.rank(array) != rank or not abi.is_contiguous(array):
        return False
    return bool(abi.scalar_type(array) == state.narrow_type or abi.scalar_type(array) == state.wide_type)


@kernel
def list_keys(state: BoxList, boxes: int, scores: int) -> int:
    """Write a key for each valid box, and return how many; or `UNUSUAL` if the arguments do not fit."""
    if not (_is_float_array(state, boxes, 2) and _is_float_array(state, scores, 1)):
        return UNUSUAL
    count = abi.length(boxes, 0)
    if abi.length(boxes, 1) != 4 or abi.length(scores, 0) != count or count > len(state.keys):
        return UNUSUAL
    state.has_wide_boxes = abi.scalar_type(boxes) == state.wide_type
    state.has_wide_scores = abi.scalar_type(scores) == state.wide_type
    state.boxes = abi.array_bytes(boxes, count * (32 if state.has_wide_boxes else 16))
    state.scores = abi.array_bytes(scores, count * (8 if state.has_wide_scores else 4))
    keys, total = state.keys, 0
    for index in range(count):
        box, score = _corners(state, index), _score(state, index)
        width, height, magnitude = box[2] - box[0], box[3] - box[1], view(abs(score), np.int64) & ~INDEX_MASK
        keys[total] = (magnitude if score < 0 else -magnitude) | index
        is_valid = (width > 0) & (height > 0) & math.isfinite(score)
        total += is_valid & is_in_range(box[0], box[1], box[2], box[3], width * height)
    return total


@kernel
def suppress(state: BoxList, count: int, labels_id: int, threshold: float) -> int:
    """Replace the sorted keys by the indices kept, and return how many. Labels are int64, or 0 for none."""
    suppressor, keys, kept = state.suppressor, state.keys, 0
    for position in range(1, count if state.has_wide_scores else 0):
        if _score(state, keys[position] & INDEX_MASK) > _score(state, keys[position - 1] & INDEX_MASK):
            return OUT_OF_ORDER
    suppressor.index.chains.threshold = threshold
    forget(suppressor)
    box_bytes = 32 if state.has_wide_boxes else 16
    for position in range(count):
        # In order of score the boxes lie anywhere, and a long list does not fit the cache.
        prefetch(state.boxes, (keys[min(position + _AHEAD, count - 1)] & INDEX_MASK) * box_bytes)
        index = keys[position] & INDEX_MASK
        corners, box = _corners(state, index), candidate(suppressor)
        box.left, box.top, box.right, box.bottom = corners[0], corners[1], corners[2], corners[3]
        box.area = (corners[2] - corners[0]) * (corners[3] - corners[1])
        box.label = view(abi.array_bytes(labels_id, 8 * (index + 1)), np.int64)[index] if labels_id else 0
        keys[kept] = index
        kept += threshold >= 1 or admit(suppressor)
    return kept
