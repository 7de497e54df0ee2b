"""Greedy non-maximum suppression, one box at a time, for every profile and for `boxdecode.nms`.

Kept boxes sit in hashed chains of blocks, and a block is tested with one vector expression. At first
there is a chain for each class. Once one grows long, chains are keyed by size and place as well. The index
only ever skips boxes that could not suppress, so the result is that of plain greedy NMS.
"""

import ctypes
import math

import numpy as np

from boxdecode.jit.compiler import fused, kernel
from boxdecode.jit.structs import I32, Span, blank_span, struct
from boxdecode.jit.vectors import (
    any_lane,
    fill_bytes,
    larger,
    load,
    maximum,
    minimum,
    smaller,
    view,
)

_LANES = 8
_LEFT, _TOP, _RIGHT, _BOTTOM, _AREA, _LABEL, _BLOCK = range(0, 7 * _LANES, _LANES)
_CLASS_CHAINS = 64
_LONG_CHAIN = 24
_SIZE_STEPS = 16  # of a factor of four each, for width and for height


@struct
class Rectangle(ctypes.Structure):
    left: float
    top: float
    right: float
    bottom: float
    area: float  # Rounded apart from the corners in `device` mode, so it need not be their product.
    label: int


@struct
class Level(ctypes.Structure):
    """The kept boxes of about one width and height, and the grid that holds their centres."""

    name: int
    min_width: float
    max_width: float
    min_height: float
    max_height: float
    min_fill: float  # area over width times height
    columns_per_pixel: float
    rows_per_pixel: float


@struct
class Suppressor(ctypes.Structure):
    threshold: float
    rectangles: Span[Rectangle]  # the kept ones, then the candidate
    count: int
    blocks: Span[float]
    links: Span[I32]  # the block after each; block 0 ends a chain
    used_blocks: int
    chains: Span[I32]  # pairs: the newest box's block and lane; a bit for each key that was put here
    levels: Span[Level]
    level_count: int  # 0 until the index is in use


def new_suppressor(capacity: int, threshold: float) -> Suppressor:
    chains = max(_CLASS_CHAINS, 1 << (capacity // 8).bit_length())
    blocks = capacity // _LANES + min(chains, capacity) + 2
    return Suppressor(
        threshold=threshold,
        rectangles=blank_span(Rectangle, capacity + 1, zeroed=False),
        blocks=blank_span(np.float64, blocks * _BLOCK, zeroed=False),
        links=blank_span(np.int32, blocks),
        chains=blank_span(np.int32, 2 * chains),
        levels=blank_span(Level, min(_SIZE_STEPS**2, capacity)),
    )


def rounded_threshold(threshold: float, dtype: type[np.floating]) -> float:
    """The exact IoU above which an IoU rounded to `dtype` exceeds the threshold rounded to it."""
    if dtype is np.float64:
        return threshold * (1 + 2.0**-50)
    rounded = np.float32(threshold)
    return float(rounded) + float(np.spacing(rounded)) / 2 if threshold else 0.0


@fused
def forget(state: Suppressor) -> None:
    fill_bytes(state.chains, 0, 8 * _CLASS_CHAINS, 0)
    state.count = state.used_blocks = state.level_count = 0


@fused
def _block_suppresses(blocks: Span[float], block: int, box: Rectangle, threshold: float) -> bool:
    at = block * _BLOCK
    width = minimum(load(blocks, at + _RIGHT, _LANES), box.right) - maximum(
        load(blocks, at, _LANES), box.left
    )
    top = maximum(load(blocks, at + _TOP, _LANES), box.top)
    overlap = larger(width, 0.0) * (minimum(load(blocks, at + _BOTTOM, _LANES), box.bottom) - top)
    hits = overlap > (load(blocks, at + _AREA, _LANES) + box.area - overlap) * threshold
    return bool(any_lane(hits) and any_lane(hits & (load(blocks, at + _LABEL, _LANES) == box.label)))


@fused
def _chain_length(state: Suppressor, chain: int, box: Rectangle) -> int:
    """In blocks; -1 if a box in the chain suppresses this one."""
    block, length = state.chains[2 * chain] >> 3, 0
    while block:
        if _block_suppresses(state.blocks, block, box, state.threshold):
            return -1
        block = state.links[block] + 0
        length += 1
    return length


@fused
def _append(state: Suppressor, chain: int, box: Rectangle) -> None:
    blocks, newest = state.blocks, state.chains[2 * chain]
    slot = newest + 1
    if newest == 0 or slot & 7 == 0:
        state.used_blocks += 1
        state.links[state.used_blocks] = newest >> 3
        fill_bytes(blocks, 8 * _BLOCK * state.used_blocks, 8 * _BLOCK, 0)  # Empty boxes overlap nothing.
        slot = state.used_blocks * _LANES
    state.chains[2 * chain] = slot
    at = (slot >> 3) * _BLOCK + (slot & 7)
    blocks[at + _LEFT], blocks[at + _TOP] = box.left, box.top
    blocks[at + _RIGHT], blocks[at + _BOTTOM] = box.right, box.bottom
    blocks[at + _AREA], blocks[at + _LABEL] = box.area, box.label


@fused
def _hash(state: Suppressor, label: int, name: int, column: int, row: int) -> tuple[int, int]:
    """A cell's chain, and its bit there, which saves walking a chain that only other cells use."""
    mixed = ((label * 8191 + name) * 1000003 + row) * 786433 + column
    mixed *= 0x5851F42D4C957F2D
    mixed = (mixed ^ (mixed >> 29)) * 0x2545F4914F6CDD1D
    return (mixed >> 32) & ((len(state.chains) >> 1) - 1), 1 << ((mixed >> 59) & 31)


@fused
def _size_step(size: float, first_size: float) -> int:
    """The power of four at or below `size`, kept near the first box's so that levels are few."""
    least = max((view(first_size, np.int64) >> 53) - _SIZE_STEPS // 2, (1023 - 30) >> 1)
    step: int = min(max(view(size, np.int64) >> 53, least), least + _SIZE_STEPS - 1)
    return step


@kernel
def _index(state: Suppressor, box: Rectangle) -> None:
    first, width, height = state.rectangles[0], box.right - box.left, box.bottom - box.top
    x_step, y_step = _size_step(width, first.right - first.left), _size_step(height, first.bottom - first.top)
    name, found = x_step * 1024 + y_step, 0
    while found < state.level_count and state.levels[found].name != name:
        found += 1
    level = state.levels[found]
    if found == state.level_count:
        state.level_count += 1
        # A cell is a little wider than the reach of a typical search.
        cell = 24 * max(0.5 - state.threshold / (1 + state.threshold), 0.06)
        level.name = name
        level.columns_per_pixel = 1 / (cell * view(x_step << 53, np.float64))
        level.rows_per_pixel = 1 / (cell * view(y_step << 53, np.float64))
        level.min_width = level.min_height = level.min_fill = math.inf
        level.max_width = level.max_height = 0.0
    level.min_width, level.max_width = smaller(width, level.min_width), larger(width, level.max_width)
    level.min_height, level.max_height = smaller(height, level.min_height), larger(height, level.max_height)
    level.min_fill = smaller(box.area / (width * height), level.min_fill)
    column = math.floor((box.left + box.right) * 0.5 * level.columns_per_pixel)
    row = math.floor((box.top + box.bottom) * 0.5 * level.rows_per_pixel)
    chain, bit = _hash(state, box.label, name, column, row)
    state.chains[2 * chain + 1] |= bit
    _append(state, chain, box)


@fused
def _cells(low: float, high: float, largest: float, share: float, per_pixel: float) -> tuple[int, int]:
    """Along one axis, the first and last cell that may hold the centre of a suppressor."""
    size, centre = high - low, (low + high) * 0.5
    reach = (0.5 - share) * (size + smaller(size * (1 - share) / share, largest))
    reach += (reach + abs(centre)) * 1e-15
    return math.floor((centre - reach) * per_pixel), math.floor((centre + reach) * per_pixel)


@kernel
def _index_suppresses(state: Suppressor, box: Rectangle) -> bool:
    """Suppression needs `overlap > share * (sum of the two products of width and height)`.

    The same then holds along each axis alone, which bounds the other box's size and centre.
    """
    width, height = box.right - box.left, box.bottom - box.top
    fill, full_share = box.area / (width * height), state.threshold / (1 + state.threshold) * (1 - 1e-9)
    for index in range(state.level_count):
        level = state.levels[index]
        share = full_share * smaller(fill, level.min_fill)
        nearest_width = smaller(larger(width, level.min_width), level.max_width)
        nearest_height = smaller(larger(height, level.min_height), level.max_height)
        overlap = smaller(width, nearest_width) * smaller(height, nearest_height)
        if overlap <= share * (width * height + nearest_width * nearest_height):
            continue
        first_column, last_column = _cells(
            box.left, box.right, level.max_width, share, level.columns_per_pixel
        )
        first_row, last_row = _cells(box.top, box.bottom, level.max_height, share, level.rows_per_pixel)
        if (last_column - first_column + 1.0) * (last_row - first_row + 1.0) > state.used_blocks:
            for block in range(1, state.used_blocks + 1):
                if _block_suppresses(state.blocks, block, box, state.threshold):
                    return True
            return False
        for row in range(first_row, last_row + 1):
            for column in range(first_column, last_column + 1):
                chain, bit = _hash(state, box.label, level.name, column, row)
                if state.chains[2 * chain + 1] & bit and _chain_length(state, chain, box) < 0:
                    return True
    return False


@fused
def candidate(state: Suppressor) -> Rectangle:
    """Where the caller writes the next box."""
    return state.rectangles[state.count]


@fused
def admit(state: Suppressor) -> bool:
    """Keep the candidate unless a kept box of its class overlaps it too much."""
    box = candidate(state)
    if not (box.right - box.left) * (box.bottom - box.top) > 0:
        return True  # It overlaps nothing.
    indexed = state.count
    if state.level_count:
        if _index_suppresses(state, box):
            return False
    else:
        chain = box.label & (_CLASS_CHAINS - 1)
        length = _chain_length(state, chain, box)
        if length < 0:
            return False
        if length < _LONG_CHAIN:
            _append(state, chain, box)
            state.count += 1
            return True
        fill_bytes(state.chains, 0, 4 * len(state.chains), 0)
        state.used_blocks = indexed = 0
    state.count += 1
    for index in range(indexed, state.count):
        _index(state, state.rectangles[index])
    return True
