"""Cropped logits to boolean masks in image pixels: bilinear, with half-pixel centres, kept above zero.

Between two logits of one sign every pixel has that sign, so a row is runs between zero crossings.
"""

import math

import numpy as np

from boxdecode.abi.spans import Span
from boxdecode.abi.stages import CROP_FIELDS, PAINT_LANES, Canvas, Sampling
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import convert, fill_bytes, lane_bits, larger, load, lowest_bit, store
from boxdecode.kernels.numpy_abi import array_bytes


@fused
def _position(sampling: Sampling, pixel: int, first: int, last: int) -> float:
    return min(max(pixel * sampling.gain + sampling.shift, float(first)), float(last))


@fused
def sampled_range(sampling: Sampling, start: int, end: int, size: int) -> tuple[int, int]:
    """The basis pixels that image pixels `start:end` draw on."""
    if start >= end:
        return 0, 0
    first, last = _position(sampling, start, 0, size - 1), _position(sampling, end - 1, 0, size - 1)
    return math.floor(first), math.ceil(last) + 1


@fused
def _add_run(runs: Span[int], count: int, start: int, end: int) -> int:
    runs[count], runs[count + 1] = start, end
    return count + 2 * (start < end)


@fused
def find_runs(canvas: Canvas, at: int, y: int, runs: Span[int]) -> int:
    """Write where each run of a row starts and ends, from left to right. Returns how many numbers that is."""
    crops, logits, blend = canvas.crops, canvas.logits, canvas.blend
    left, right, first_column, first_row = crops[at], crops[at + 2], crops[at + 4], crops[at + 5]
    width, position = crops[at + 6] - first_column, _position(canvas.rows, y, first_row, crops[at + 7] - 1)
    fraction = convert(position - math.floor(position), np.float32)
    upper = crops[at + 8] + (math.floor(position) - first_row) * width
    lower = upper + width if fraction > 0 else upper
    shift, pixels_per_column = first_column - canvas.columns.shift, 1 / canvas.columns.gain
    run_start, signs, count = left, 0, 0
    for start in range(0, width, PAINT_LANES):
        above = load(logits, upper + start, PAINT_LANES)
        values = above + (load(logits, lower + start, PAINT_LANES) - above) * fraction
        store(blend, start, values)
        signs = lane_bits(values > 0) << 1 | signs >> PAINT_LANES  # The lowest is that of the column before.
        changes = (signs ^ signs >> 1) & ((1 << min(width - start, PAINT_LANES)) - 1) & ~int(start == 0)
        while changes:
            column = start + lowest_bit(changes) - 1
            changes &= changes - 1
            before = blend[column]
            zero = (shift + column + larger(before / (before - blend[column + 1]), 0.0)) * pixels_per_column
            if before > 0:
                count = _add_run(runs, count, run_start, min(math.ceil(zero), right))
            else:
                run_start = min(max(math.floor(zero) + 1, left), right)
    return _add_run(runs, count, run_start, right) if blend[width - 1] > 0 else count


@kernel
def paint(canvas: Canvas, index: int, array_id: int, size: int, origin: int, row_stride: int) -> None:
    """Paint one crop into a zeroed array of that size. `origin` is where its top left pixel goes."""
    crops, at, pixels = canvas.crops, index * CROP_FIELDS, array_bytes(array_id, size)
    left, top, right, bottom = crops[at], crops[at + 1], crops[at + 2], crops[at + 3]
    for y in range(top, bottom if left < right else top):
        runs, row = canvas.runs, origin + (y - top) * row_stride - left
        for run in range(0, find_runs(canvas, at, y, runs), 2):
            fill_bytes(pixels, row + runs[run], runs[run + 1] - runs[run], 1)
