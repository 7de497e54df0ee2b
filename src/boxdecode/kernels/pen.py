"""What `draw` does to pixels. Nothing is written outside the sheet, whatever the coordinates."""

import math

import numpy as np

from boxdecode.abi.strokes import STROKE_FIELDS, Sheet
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.inline import inline
from boxdecode.compiler.vectors import Vector, larger, load, part, smaller, store, view
from boxdecode.kernels.numpy_abi import array_bytes

_OPAQUE = -(2**24)
_LANES, _BYTE_LANES = 8, 32


@inline
def _widened(triples: Vector) -> Vector:
    return triples.shuffle([3 * (lane // 4) + lane % 4 for lane in range(_BYTE_LANES)]).view(np.int32)


@kernel
def copy_photo(sheet: Sheet, array_id: int) -> None:
    """From a contiguous array of three bytes to a pixel."""
    pixels, count = sheet.pixels, len(sheet.pixels)
    photo, bulk = array_bytes(array_id, 3 * count), max(count - _LANES, 0) // _LANES * _LANES
    for at in range(0, bulk, _LANES):
        store(pixels, at, _widened(load(photo, 3 * at, _BYTE_LANES)) | _OPAQUE)
    for at in range(bulk, count):
        pixels[at] = photo[3 * at] | photo[3 * at + 1] << 8 | photo[3 * at + 2] << 16 | _OPAQUE


@fused
def _within(value: float, most: float) -> float:
    """From 0 to `most`. NaN gives 0."""
    bounded: float = smaller(larger(value, 0.0), most)
    return bounded


@kernel
def draw_strokes(sheet: Sheet, array_id: int, count: int) -> None:
    """Lines with round ends, from a contiguous float64 array. A line of no length is a disc."""
    strokes, pixels = view(array_bytes(array_id, 8 * STROKE_FIELDS * count), np.float64), sheet.pixels
    width, height = float(sheet.width), float(sheet.height)
    for at in range(0, STROKE_FIELDS * count, STROKE_FIELDS):
        upper, lower = (at, at + 2) if strokes[at + 1] <= strokes[at + 3] else (at + 2, at)
        x, y, radius, colour = strokes[upper], strokes[upper + 1], strokes[at + 4], int(strokes[at + 5])
        across, down = strokes[lower] - x, strokes[lower + 1] - y + 1e-6
        lean, per_row = radius * across / math.sqrt(across * across + down * down), 1 / down
        for row in range(
            math.ceil(_within(y - radius, height)), math.ceil(_within(y + down + radius, height))
        ):
            # Of all the discs along the line, these two reach furthest left and right in this row.
            first, last = _within((row - y - lean) * per_row, 1.0), _within((row - y + lean) * per_row, 1.0)
            left = x + first * across - math.sqrt(larger(radius**2 - (row - y - first * down) ** 2, 0.0))
            right = x + last * across + math.sqrt(larger(radius**2 - (row - y - last * down) ** 2, 0.0))
            start = row * sheet.width
            for column in range(math.ceil(_within(left, width)), math.ceil(_within(right, width))):
                pixels[start + column] = colour


@fused
def _share(colour: int, halvings: int) -> int:
    return colour >> halvings & (255 >> halvings) * 0x010101


@kernel
def draw_mask(
    sheet: Sheet, array_id: int, x: int, y: int, width: int, height: int, line: int, colour: int
) -> None:
    """Tint a crop's mask by three eighths, inside a solid outline. The crop must lie within the sheet."""
    mask, tint = array_bytes(array_id, width * height), _share(colour, 2) + _share(colour, 3) | _OPAQUE
    for row in range(height):
        pixels, here = part(sheet.pixels, (y + row) * sheet.width + x, width), part(mask, row * width, width)
        inner = max(width - 2 * line, 0) if line <= row < height - line else 0
        if inner:
            above, below = part(mask, (row - line) * width, width), part(mask, (row + line) * width, width)
            for column in range(line, line + inner):
                old, is_core = (
                    pixels[column],
                    above[column] & below[column] & here[column - line] & here[column + line],
                )
                new = _share(old, 1) + _share(old, 3) + tint if is_core else colour
                pixels[column] = new if here[column] else old
        for place in range(width - inner):
            column = place if place < line else place + inner
            if here[column]:
                pixels[column] = colour
