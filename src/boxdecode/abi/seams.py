"""The state of `merge`: every tile's boxes, and the pairs of them that may be one object."""

import ctypes

from boxdecode.abi.spans import Span, struct

# A cut adds at most one corner to a convex outline, but rounding could double them. None is written past this.
OUTLINE_CORNERS = 32


@struct
class Seams(ctypes.Structure):
    """Boxes are in the whole image's pixels, best first."""

    boxes: Span[float]  # left, top, right and bottom
    corners: Span[float]  # of oriented boxes, clockwise on the screen; or empty
    labels: Span[int]
    tile_of: Span[int]
    tiles: Span[float]  # as boxes
    joins_fragments: bool
    threshold: float
    # A box is listed in each band of rows that it crosses. The list goes by band, and then from the left.
    bands_per_pixel: float
    listed: Span[int]
    bands: Span[int]
    pairs: Span[int]
    strengths: Span[float]  # one for each pair
    outlines: Span[float]  # scratch for two
    leaders: Span[int]  # the best box of each box's group
    rings: Span[int]  # the next box of that group, going round
    marks: Span[int]  # scratch for each tile
