"""What the resize kernel is told about a model's input, and the rows that it works in."""

import ctypes
from enum import IntEnum
from typing import Annotated

import numpy as np

from boxdecode.abi.spans import F32, U8, Span, struct

I16 = Annotated[int, np.int16]

ROW_LANES = 32  # A row is written in blocks of this many pixels, so scratch rows are that much longer.
TERM_LANES = 24  # Whole pixels, and whole registers.


class Encoding(IntEnum):
    """How a level, 0 to 255, becomes an element. The table always serves; the others are quicker."""

    TABLE = 0
    FLIP = 1  # level ^ flip
    AFFINE = 2  # centred * coarse + centred * fine, in float32


@struct
class Resizing(ctypes.Structure):
    width: int
    height: int
    channels: int
    is_planar: bool
    fill: int

    encoding: int
    itemsize: int
    table: Span[U8]  # 256 elements for each of three channels
    flip: int
    terms: Span[F32]  # For each run of a row, `TERM_LANES` means, coarse gains and fine gains.

    # For each column: the byte offset of the first of its two source pixels, and their two weights.
    offsets: Span[int]
    weights: Span[I16]
    pitch: int  # from one plane to the next, in `sums` and `planes`
    sums: Span[I16]  # two source rows, resized along x, as three planes each
    planes: Span[U8]  # one row of the canvas
    merged: Span[U8]  # the same row as whole pixels, or in grey

    # The image of this call. The kernel fills these in.
    origin: int  # the address of its first byte
    image_width: int
    image_channels: int
    row_step: int
    pixel_step: int
    channel_step: int
    quick_columns: int  # how many can be read by whole words without passing the end of a row
