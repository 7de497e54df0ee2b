"""Cropped logits to boolean masks in image pixels: bilinear, with half-pixel centres, kept above zero.

Between two logits of one sign every pixel has that sign, so a row is runs between zero crossings.
"""

import ctypes
import math

import numpy as np

from boxdecode.jit.compiler import fused, kernel
from boxdecode.jit.structs import F32, U8, Span, struct
from boxdecode.jit.vectors import convert, fill_bytes, lane_bits, larger, load, lowest_bit, store

# A crop is a row of integers: left, top, right and bottom in the image, the same in the basis, and the
# index of its first logit.
CROP_FIELDS = 9
LANES = 16  # Logits are padded by this many, and scratch by twice as many.


@struct
class Sampling(ctypes.Structure):
    """Image pixel i samples the basis at `i * gain + shift`."""

    gain: float
    shift: float


@struct
class Canvas(ctypes.Structure):
    columns: Sampling
    rows: Sampling
    crops: Span[int]
    logits: Span[F32]
    pixels: Span[U8]  # all zero beforehand
    origins: Span[int]  # by crop: where its top left pixel goes
    row_strides: Span[int]
    blend: Span[F32]  # one image row, at the basis's columns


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
def _paint_row(canvas: Canvas, origin: int, left: int, right: int, first_column: int, width: int) -> None:
    blend, pixels, run_start = canvas.blend, canvas.pixels, left
    shift, pixels_per_column = first_column - canvas.columns.shift, 1 / canvas.columns.gain
    for start in range(0, width - 1, LANES):
        changes = lane_bits(load(blend, start, LANES) > 0) ^ lane_bits(load(blend, start + 1, LANES) > 0)
        changes &= (1 << min(width - 1 - start, LANES)) - 1
        while changes:
            column = start + lowest_bit(changes)
            changes &= changes - 1
            before = blend[column]
            zero = (shift + column + larger(before / (before - blend[column + 1]), 0.0)) * pixels_per_column
            if before > 0:
                fill_bytes(pixels, origin + run_start, max(min(math.ceil(zero), right) - run_start, 0), 1)
            else:
                run_start = min(max(math.floor(zero) + 1, left), right)
    if blend[width - 1] > 0:
        fill_bytes(pixels, origin + run_start, right - run_start, 1)


@kernel
def paint(canvas: Canvas) -> None:
    crops, logits = canvas.crops, canvas.logits
    for index in range(len(canvas.origins)):
        at = index * CROP_FIELDS
        left, top, right, bottom = crops[at], crops[at + 1], crops[at + 2], crops[at + 3]
        first_column, first_row, last_row = crops[at + 4], crops[at + 5], crops[at + 7] - 1
        width = crops[at + 6] - first_column
        if left >= right or top >= bottom:
            continue
        for y in range(top, bottom):
            position = _position(canvas.rows, y, first_row, last_row)
            fraction = convert(position - math.floor(position), np.float32)
            upper = crops[at + 8] + (math.floor(position) - first_row) * width
            lower = upper + width if fraction > 0 else upper
            for start in range(0, width, LANES):
                above = load(logits, upper + start, LANES)
                store(canvas.blend, start, above + (load(logits, lower + start, LANES) - above) * fraction)
            origin = canvas.origins[index] + (y - top) * canvas.row_strides[index] - left
            _paint_row(canvas, origin, left, right, first_column, width)
