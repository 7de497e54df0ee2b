"""Masks to COCO's run lengths, with no pixels on the way.

An *edge* is the place of a pixel that differs from the one above, counted down the image's columns.
"""

import numpy as np

from boxdecode.abi.stages import CROP_FIELDS, Canvas
from boxdecode.compiler.decorators import kernel
from boxdecode.compiler.vectors import view
from boxdecode.kernels.numpy_abi import array_bytes
from boxdecode.kernels.upsample import find_runs


@kernel
def list_edges(canvas: Canvas, index: int, height: int, array_id: int, room: int) -> int:
    """Write as many of one crop's edges as there is room for, by row. Returns how many there are."""
    crops, at, edges = canvas.crops, index * CROP_FIELDS, view(array_bytes(array_id, 8 * room), np.int64)
    top, bottom = crops[at + 1], crops[at + 3]
    runs, above, count_above, total = canvas.runs, canvas.runs_above, 0, 0
    for y in range(top, bottom + 1 if crops[at] < crops[at + 2] else top):
        count = find_runs(canvas, at, y, runs) if y < bottom else 0
        # Taken in order, the ends of both rows' runs pair up into the stretches where the rows differ.
        own = other = start = 0
        for turn in range(count + count_above):
            if other == count_above or (own < count and runs[own] < above[other]):
                end, own = runs[own], own + 1
            else:
                end, other = above[other], other + 1
            for x in range(start, end if turn & 1 else start):
                if total < room:
                    edges[total] = x * height + y
                total += 1
            start = end
        runs, above, count_above = above, runs, count
    return total


@kernel
def write_counts(edges_id: int, count: int, area: int, text_id: int, room: int) -> int:
    """From sorted edges: each run's length, less the one two before it, in signed groups of five bits."""
    edges, text = view(array_bytes(edges_id, 8 * count), np.int64), array_bytes(text_id, room)
    index = start = runs = written = last = before_last = 0
    while start < area:
        end = edges[index] if index < count else area
        index += 1
        # A run that leaves the foot of one column and enters the next has two edges in one place.
        if index < count and edges[index] == end:
            index += 1
            continue
        number, has_more = end - start - (before_last if runs > 2 else 0), True
        while has_more:
            has_more = not -16 <= number <= 15
            text[written] = 48 + 32 * has_more + (number & 31)
            number, written = number >> 5, written + 1
        before_last, last, start, runs = last, end - start, end, runs + 1
    return written
