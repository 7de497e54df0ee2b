"""The colours of a drawing: one for each class, in several shades."""

import numpy as np

from boxdecode.checks import Array, Size


def _pixel(code: str) -> int:
    return int.from_bytes(bytes.fromhex(f"{code}ff"), "little", signed=True)


INK, WHITE = _pixel("10151c"), _pixel("ffffff")
# A row for each class's colour, and then its other shades. All are light enough to write on in ink.
_SHADES = """
00c2ff 4f7dff a8f0ff 00a8a0
ff5d73 ffb3a0 e8459f ff8a3d
3ddc84 c4f7a8 17a668 5ff0d8
ffc233 fff0a0 e08a12 c9c22a
b98cff e9d0ff 8578ff e570e8
ff8a3d ffd0a0 e85f38 e0b030
2ee6d6 bafff0 18a5b8 62d98a
ff7ad9 ffcdee c862e8 ff7590
c6e84a f2ffb0 78b52e f0cf3c
7aa2ff cddcff 9078f0 3cc0e0
"""
SHADES = np.array([list(map(_pixel, row.split())) for row in _SHADES.strip().splitlines()])
_CELLS = 256  # along the picture's longer side


def class_colours(classes: Array) -> Array:
    colours: Array = SHADES[classes % len(SHADES), 0]
    return colours


def instance_colours(classes: Array, boxes: Array, image_size: Size) -> Array:
    """Each takes the shade of its class that earlier boxes have spread least over its own."""
    cell, colours = max(image_size) // _CELLS + 1, []
    used = np.zeros((len(SHADES), _CELLS + 2, _CELLS + 2), np.uint8)  # a bit for each shade
    cells = (boxes // cell + (0, 0, 2, 2)).tolist()
    for label, (left, top, right, bottom) in zip(classes.tolist(), cells, strict=True):
        shades, near = SHADES[label % len(SHADES)], used[label % len(SHADES), top:bottom, left:right]
        uses = (
            [int(np.count_nonzero(near & 1 << shade)) for shade in range(len(shades))] if near.any() else [0]
        )
        shade = uses.index(min(uses))
        near |= 1 << shade
        colours.append(shades[shade])
    return np.array(colours, np.int64)
