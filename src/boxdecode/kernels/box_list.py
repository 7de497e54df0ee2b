"""NMS over boxes that the caller has decoded: the kernels behind `boxdecode.nms`.

For a short list, each step in Python would cost as much as the work, so `begin` checks the arrays and
does it all. A long list's keys are sorted by NumPy, between `begin` and `finish`.
"""

import math

import numpy as np

from boxdecode.abi.overlaps import (
    INDEX_MASK,
    OUT_OF_ORDER,
    SHORT,
    SORT_LANES,
    UNSORTED,
    UNUSUAL,
    BoxList,
    Column,
)
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import Vector, convert, copy_bytes, load, prefetch, splat, view
from boxdecode.kernels import numpy_abi as abi
from boxdecode.kernels.boxes import is_in_range
from boxdecode.kernels.nms import admit, candidate, forget

_AHEAD = 8
_EXACT = 2**53  # NMS compares labels as float64.


@fused
def _corners(state: BoxList, index: int) -> Vector:
    if state.boxes.is_wide:
        return load(view(state.boxes.data, np.float64), 4 * index, 4)
    return convert(load(view(state.boxes.data, np.float32), 4 * index, 4), np.float64)


@fused
def _score(state: BoxList, index: int) -> float:
    if state.scores.is_wide:
        return float(view(state.scores.data, np.float64)[index])
    return float(view(state.scores.data, np.float32)[index])


@fused
def _label(state: BoxList, index: int) -> int:
    if not state.has_labels:
        return 0
    if state.labels.is_wide:
        return int(view(state.labels.data, np.int64)[index])
    return int(view(state.labels.data, np.int32)[index])


@kernel
def _bind(state: BoxList, column: Column, array: int, width: int) -> int:
    """The array's length, or `UNUSUAL` unless it has that many values to a box."""
    if abi.type_of(array) != state.array_type or not abi.is_contiguous(array):
        return UNUSUAL
    if abi.rank(array) != (1 if width == 1 else 2) or (width > 1 and abi.length(array, 1) != width):
        return UNUSUAL
    column.is_wide = abi.scalar_type(array) == column.wide_type
    if not column.is_wide and abi.scalar_type(array) != column.narrow_type:
        return UNUSUAL
    count: int = abi.length(array, 0)
    column.data = abi.array_bytes(array, count * width * (8 if column.is_wide else 4))
    return count


@fused
def _list_keys(state: BoxList, count: int) -> None:
    """One for each valid box."""
    keys, total = state.keys, 0
    for index in range(count):
        box, score = _corners(state, index), _score(state, index)
        width, height, magnitude = box[2] - box[0], box[3] - box[1], view(abs(score), np.int64) & ~INDEX_MASK
        keys[total] = (magnitude if score < 0 else -magnitude) | index
        is_valid = (width > 0) & (height > 0) & math.isfinite(score)
        total += is_valid & is_in_range(box[0], box[1], box[2], box[3], width * height)
    state.count = total


@fused
def _sort_short(state: BoxList) -> None:
    """A key's place is the number of lesser ones. Counting them takes no branch."""
    keys, spare, count = state.keys, state.spare, state.count
    copy_bytes(spare, 0, keys, 0, 8 * count)
    for start in range(0, count, SORT_LANES):
        own, places = load(spare, start, SORT_LANES), splat(np.int64(0), SORT_LANES)
        for index in range(count):
            places += convert(own > spare[index], np.int64)
        for lane in range(min(count - start, SORT_LANES)):
            keys[places[lane]] = spare[start + lane]


@kernel
def suppress(state: BoxList) -> int:
    """Replace the sorted keys by the indices kept, and return how many."""
    suppressor, keys, count, kept = state.suppressor, state.keys, state.count, 0
    for position in range(1, count if state.scores.is_wide else 0):
        if _score(state, keys[position] & INDEX_MASK) > _score(state, keys[position - 1] & INDEX_MASK):
            return OUT_OF_ORDER
    threshold = state.wide_threshold if state.boxes.is_wide else state.narrow_threshold
    suppressor.index.chains.threshold = threshold
    forget(suppressor)
    box_bytes = 32 if state.boxes.is_wide else 16
    for position in range(count):
        # In order of score the boxes lie anywhere, and a long list does not fit the cache.
        prefetch(state.boxes.data, (keys[min(position + _AHEAD, count - 1)] & INDEX_MASK) * box_bytes)
        index = keys[position] & INDEX_MASK
        corners, box = _corners(state, index), candidate(suppressor)
        box.left, box.top, box.right, box.bottom = corners[0], corners[1], corners[2], corners[3]
        box.area, box.label = (corners[2] - corners[0]) * (corners[3] - corners[1]), _label(state, index)
        keys[kept] = index
        kept += threshold >= 1 or admit(suppressor)
    return kept


@kernel
def begin(state: BoxList, boxes: int, scores: int, labels: int) -> int:
    """Takes the ids of arrays; that of the labels may be None's."""
    count, state.has_labels = _bind(state, state.boxes, boxes, 4), labels != state.none
    if not 0 <= count <= len(state.keys) or _bind(state, state.scores, scores, 1) != count:
        return UNUSUAL
    if state.has_labels:
        if _bind(state, state.labels, labels, 1) != count:
            return UNUSUAL
        for index in range(count):
            if not -_EXACT <= _label(state, index) <= _EXACT:
                return UNUSUAL
    _list_keys(state, count)
    if state.count > SHORT:
        return UNSORTED
    _sort_short(state)
    return state.suppress(state)


@kernel
def finish(state: BoxList) -> int:
    return state.suppress(state)
