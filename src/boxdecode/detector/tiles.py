"""Where the tiles of a large image lie."""

import math

from boxdecode import checks
from boxdecode.checks import Size
from boxdecode.errors import BoxDecodeError

TILE_LIMIT = 2**16
_MOST_OVERLAP = 0.9


def tile_corners(image_size: Size, tile_size: Size, overlap: float) -> list[tuple[int, int]]:
    """The fewest tiles that overlap by that share of a side, spread evenly from edge to edge, row by row."""
    overlap = checks.number("overlap", overlap, 0, _MOST_OVERLAP)
    spares = [max(whole - tile, 0) for whole, tile in zip(image_size, tile_size, strict=True)]
    strides = [max(tile - round(tile * overlap), 1) for tile in tile_size]
    steps = [math.ceil(spare / stride) for spare, stride in zip(spares, strides, strict=True)]
    if (count := (steps[0] + 1) * (steps[1] + 1)) > TILE_LIMIT:
        reason = (
            f"it makes {count:,} tiles, and the limit is {TILE_LIMIT:,}; give larger ones, or less overlap"
        )
        raise BoxDecodeError("tile_size", reason)
    xs, ys = (
        [spare * step // max(last, 1) for step in range(last + 1)]
        for spare, last in zip(spares, steps, strict=True)
    )
    return [(x, y) for y in ys for x in xs]
