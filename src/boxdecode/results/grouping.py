"""Which detections of overlapping tiles are one object."""

from ctypes import addressof

import numpy as np

from boxdecode import checks
from boxdecode.abi.seams import OUTLINE_CORNERS, Seams
from boxdecode.checks import Array
from boxdecode.kernel_table import load_kernel

_PAIR_BYTES = 64  # with what it takes to sort them


def _list_by_band(boxes: Array) -> tuple[float, Array, Array]:
    """The bands to a pixel; each box, once for each band that it crosses; and those bands.

    A band is twice as high as the mean box, so the list is at most 2.5 times as long as the boxes.
    """
    per_pixel = 1 / (2 * float(np.add.reduce(abs(boxes[:, 3] - boxes[:, 1]))) / len(boxes) + 1)
    in_bands = (boxes * per_pixel).astype(np.int64)
    first, last = in_bands[:, 1], in_bands[:, 3]
    counts = abs(last - first) + 1
    listed = np.arange(len(boxes)).repeat(counts)
    bands = np.arange(1, len(listed) + 1) + (last - counts.cumsum())[listed]
    # Floats that are not negative sort as their bits do, once -0 is gone.
    order = (bands << 32 | abs(boxes[:, 0]).astype(np.float32).view(np.int32)[listed]).argsort()
    return per_pixel, listed[order], bands[order]


def group(
    boxes: Array, corners: Array, labels: Array, tile_of: Array, tiles: Array, metric: str, threshold: float
) -> Array:
    """For each box, the first of its group. That one's row of `boxes` grows to hold the whole group.

    All arrays must be contiguous.

    Args:
        boxes: float64 (N, 4), best first, inside the image. Each value must fit a float32.
        corners: float64 (N, 4, 2) for oriented boxes, clockwise on the screen; or else empty.
        labels: int64 (N,). Only boxes of one label are grouped.
        tile_of: int64 (N,), each box's row of `tiles`.
        tiles: float64 (T, 4).
        metric, threshold: As for `merge`.
    """
    count = len(boxes)
    leaders = np.arange(count)
    if not count:
        return leaders
    per_pixel, listed, bands = _list_by_band(boxes)
    state = Seams(metric == "ios", threshold, per_pixel)
    outlines, rings, marks = np.empty(4 * OUTLINE_CORNERS), leaders.copy(), np.zeros(len(tiles), np.int64)
    room, total = count, -1
    while total < 0:
        room *= 4
        checks.within_byte_limit("results", _PAIR_BYTES * room, "their matches", "run NMS on each tile first")
        pairs, strengths = np.empty((room, 2), np.int64), np.empty(room)
        arrays = boxes, corners, tiles, outlines, labels, tile_of, listed, bands, leaders, rings, marks
        given = *arrays, pairs, strengths
        total = load_kernel("list_matches")(addressof(state), id(given))
    # The strongest go first, and among equals the better boxes.
    pairs[:total] = pairs.take(np.lexsort((pairs[:total, 1], pairs[:total, 0], -strengths[:total])), axis=0)
    load_kernel("join_matches")(addressof(state), total)
    return leaders
