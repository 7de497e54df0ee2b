"""The state of NMS: the boxes that it has kept, their index, and the list that `nms` is given."""

import ctypes
from collections.abc import Callable

import numpy as np

from boxdecode.abi.spans import I32, U8, Span, blank_span, struct

BLOCK_LANES, BLOCK_FIELDS = 8, 6  # A block holds each field of `Rectangle` for this many boxes.
CLASS_CHAINS = 64
LEAST_STEP, MOST_STEP = (1023 - 130) // 2, (1023 + 25) // 2  # No box is wider than 2^25.
INDEX_BITS = 22  # A key is the top of a float64 score above an index. That holds any float32 exactly.
INDEX_MASK = 2**INDEX_BITS - 1
SHORT, SORT_LANES = 128, 16
# What the kernels return in place of a count
UNUSUAL, UNSORTED, OUT_OF_ORDER = -1, -2, -3


@struct
class Rectangle(ctypes.Structure):
    left: float
    top: float
    right: float
    bottom: float
    area: float  # Rounded apart from the corners in `device` mode, so it need not be their product.
    label: int


@struct
class Chain(ctypes.Structure):
    newest: I32  # a box's block and lane, or 0
    keys: I32  # a bit for each key that was put here


@struct
class Chains(ctypes.Structure):
    threshold: float
    table: Span[Chain]
    blocks: Span[float]
    links: Span[I32]  # the block after each; block 0 ends a chain
    used_blocks: int


@struct
class Extent(ctypes.Structure):
    """A grid along one axis, and the range of the boxes that it holds."""

    cells_per_pixel: float
    min_size: float
    max_size: float
    min_centre: float
    max_centre: float


@struct
class Grid(ctypes.Structure):
    name: int
    x: Extent
    y: Extent
    min_fill: float  # area over width times height


@struct
class Index(ctypes.Structure):
    chains: Chains
    grids: Span[Grid]
    grid_count: int  # 0 until the index is in use
    cells_per_size: float
    floor: int  # Smaller sizes count as this step, so that large boxes need not search many tiny cells.
    strain: int  # how much more the unusual searches have spent on cells than on blocks


@struct
class Suppressor(ctypes.Structure):
    """The state of NMS: its rule, and the boxes that it has kept."""

    index: Index
    rectangles: Span[Rectangle]  # the kept ones, then the candidate
    count: int


@struct
class Column(ctypes.Structure):
    """One argument: a contiguous array of either of two types."""

    narrow_type: int
    wide_type: int
    data: Span[U8]
    is_wide: bool


@struct
class BoxList(ctypes.Structure):
    suppressor: Suppressor
    suppress: Callable[[BoxList], int]
    keys: Span[int]
    spare: Span[int]
    count: int  # of keys
    narrow_threshold: float
    wide_threshold: float
    array_type: int
    none: int
    boxes: Column
    scores: Column
    labels: Column
    has_labels: bool


def new_suppressor(capacity: int, threshold: float) -> Suppressor:
    count = max(CLASS_CHAINS, 1 << (capacity // 8).bit_length())
    blocks = capacity // BLOCK_LANES + min(count, capacity) + 2
    corners = blank_span(np.float64, blocks * BLOCK_FIELDS * BLOCK_LANES, zeroed=False)
    chains = Chains(threshold, blank_span(Chain, count), corners, blank_span(np.int32, blocks))
    grids = blank_span(Grid, min((MOST_STEP - LEAST_STEP + 1) ** 2, capacity), zeroed=False)
    return Suppressor(Index(chains, grids), blank_span(Rectangle, capacity + 1, zeroed=False))


def rounded_threshold(threshold: float, dtype: type[np.floating]) -> float:
    """The exact IoU above which an IoU rounded to `dtype` exceeds the threshold rounded to it."""
    if dtype is np.float64:
        return threshold * (1 + 2.0**-50)
    rounded = np.float32(threshold)
    return float(rounded) + float(np.spacing(rounded)) / 2 if threshold else 0.0
