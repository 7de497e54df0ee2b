"""NMS over boxes that the caller has decoded: the kernel behind `boxdecode.nms`."""

import ctypes
import math
from collections.abc import Callable

import numpy as np

from boxdecode.jit.compiler import kernel
from boxdecode.jit.structs import Span, struct
from boxdecode.jit.vectors import view
from boxdecode.kernels.bind import array_bytes
from boxdecode.kernels.boxes import is_in_range
from boxdecode.kernels.nms import Suppressor, candidate, forget
from boxdecode.kernels.order import EXHAUSTED, Queue, key_index, make_signed_key, peek, restart


@struct
class BoxList(ctypes.Structure):
    queue: Queue
    suppressor: Suppressor
    admit: Callable[[Suppressor], bool]
    kept: Span[int]


@kernel
def suppress(state: BoxList, count: int, boxes_id: int, scores_id: int, labels_id: int) -> int:
    """Takes the ids of float64 corners, float32 scores and int64 labels (0 for none)."""
    boxes, scores = (
        view(array_bytes(boxes_id, 32 * count), np.float64),
        view(array_bytes(scores_id, 4 * count), np.float32),
    )
    labels, queue, total = view(array_bytes(labels_id, 8 * count), np.int64), state.queue, 0
    for index in range(count):
        left, top, right, bottom = (
            boxes[4 * index],
            boxes[4 * index + 1],
            boxes[4 * index + 2],
            boxes[4 * index + 3],
        )
        is_valid = (right > left) & (bottom > top) & math.isfinite(scores[index])
        queue.keys[total] = make_signed_key(scores[index], index)
        total += is_valid & is_in_range(left, top, right, bottom, (right - left) * (bottom - top))
    restart(queue, total, total)
    forget(state.suppressor)
    kept = 0
    while peek(queue) != EXHAUSTED:
        index = key_index(queue.keys[queue.taken])
        queue.taken += 1
        box = candidate(state.suppressor)
        box.left, box.top = boxes[4 * index], boxes[4 * index + 1]
        box.right, box.bottom = boxes[4 * index + 2], boxes[4 * index + 3]
        box.area = (box.right - box.left) * (box.bottom - box.top)
        box.label = labels[index] if labels_id else 0
        state.kept[kept] = index
        kept += state.suppressor.threshold >= 1 or state.admit(state.suppressor)
    return kept
