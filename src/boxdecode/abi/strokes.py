"""The picture that `draw` works on, and its lines."""

import ctypes

from boxdecode.abi.spans import I32, Span, struct

STROKE_FIELDS = 6  # x and y of one end, x and y of the other, the radius, and the colour


@struct
class Sheet(ctypes.Structure):
    """A pixel's bytes are red, green, blue and 255."""

    pixels: Span[I32]
    width: int
    height: int
