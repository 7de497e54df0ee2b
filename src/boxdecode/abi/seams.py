"""The state of `merge`: every tile's boxes, and the pairs of them that may be one object."""

import ctypes

from boxdecode.abi.spans import Span, struct

# Eight cuts leave a rectangle at most 12 corners. The rest is room for rounding.
OUTLINE_CORNERS = 32


@struct
class Seams(ctypes.Structure):
    """Boxes are in the whole image's pixels, best first.

    `list_matches` sets the spans from a tuple of arrays in this order. In Python, that would take as long
    as the whole search of a small frame.
    """

    joins_fragments: bool
    threshold: float
    bands_per_pixel: float
    boxes: Span[float]  # left, top, right and bottom
    corners: Span[float]  # of oriented boxes, clockwise on the screen; or empty
    tiles: Span[float]  # as boxes
    outlines: Span[float]  # scratch for two
    labels: Span[int]
    tile_of: Span[int]
    # A box is listed in each band of rows that it crosses. The list goes by band, and then from the left.
    listed: Span[int]
    bands: Span[int]
    leaders: Span[int]  # the best box of each box's group
    rings: Span[int]  # the next box of that group, going round
    marks: Span[int]  # zeroed scratch for each tile
    pairs: Span[int]
    strengths: Span[float]  # one for each pair
