"""Which detections of overlapping tiles are one object."""

from ctypes import addressof

import numpy as np

from boxdecode import checks
from boxdecode.abi.seams import OUTLINE_CORNERS, Seams
from boxdecode.abi.spans import span
from boxdecode.checks import Array
from boxdecode.kernel_table import load_kernel

_PAIR_BYTES = 64  # with what it takes to sort them


def _list_by_band(state: Seams, boxes: Array) -> None:
    """Bands are twice as high as the mean box, so the list is at most 2.5 times as long as the boxes."""
    left, top, _, bottom = boxes.T
    state.bands_per_pixel = per_pixel = 1 / (2 * np.abs(bottom - top).sum() / len(boxes) + 1)
    first = (top * per_pixel).astype(np.int64)
    counts = np.maximum((bottom * per_pixel).astype(np.int64) - first + 1, 0)
    listed = np.arange(len(boxes)).repeat(counts)
    bands = np.arange(len(listed)) + (first + counts - counts.cumsum())[listed]
    # Floats that are not negative sort as their bits do. Adding 0 rids them of -0.
    order = (bands << 32 | (left.astype(np.float32) + 0).view(np.int32)[listed]).argsort()
    state.listed, state.bands = span(listed[order]), span(bands[order])


def _matches(state: Seams, count: int) -> Array:
    """The pairs, strongest first. Among equals, the better boxes go first."""
    room, total = count, -1
    while total < 0:
        room *= 4
        checks.within_byte_limit("results", _PAIR_BYTES * room, "their matches", "run NMS on each tile first")
        pairs, strengths = np.empty((room, 2), np.int64), np.empty(room)
        state.pairs, state.strengths = span(pairs), span(strengths)
        total = load_kernel("list_matches")(addressof(state))
    return pairs.take(np.lexsort((pairs[:total, 0] * count + pairs[:total, 1], -strengths[:total])), axis=0)


def group(
    boxes: Array, corners: Array, labels: Array, tile_of: Array, tiles: Array, metric: str, threshold: float
) -> Array:
    """For each box, the first of its group. That one's row of `boxes` grows to hold the whole group.

    Args:
        boxes: float64 (N, 4), best first, inside the image. Each value must fit a float32.
        corners: float64 (N, 4, 2) for oriented boxes, clockwise on the screen; or else empty.
        labels: int64 (N,). Only boxes of one label are grouped.
        tile_of: int64 (N,), each box's row of `tiles`.
        tiles: float64 (T, 4).
        metric, threshold: As for `merge`.
    """
    leaders = np.arange(len(boxes))
    if len(boxes):
        state = Seams(*map(span, (boxes, corners, labels, tile_of, tiles)), metric == "ios", threshold)
        state.outlines, state.marks = (
            span(np.zeros(4 * OUTLINE_CORNERS)),
            span(np.zeros(len(tiles), np.int64)),
        )
        state.leaders, state.rings = span(leaders), span(leaders.copy())
        _list_by_band(state, boxes)
        state.pairs = span(_matches(state, len(boxes)))
        load_kernel("join_matches")(addressof(state))
    return leaders
