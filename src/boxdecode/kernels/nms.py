"""Greedy non-maximum suppression, one box at a time, for every profile and for `boxdecode.nms`.

At first the kept boxes are in a chain for each class. Once one grows long, they move into the index.
"""

import ctypes

import numpy as np

from boxdecode.jit.compiler import fused
from boxdecode.jit.structs import Span, blank_span, struct
from boxdecode.kernels.chains import SUPPRESSED, Rectangle, append, empty, new_chains, walk
from boxdecode.kernels.grids import Index, build, insert, is_strained, new_index, own_cell, suppresses

_CLASS_CHAINS = 64
_LONG_CHAIN = 24  # blocks


@struct
class Suppressor(ctypes.Structure):
    index: Index
    rectangles: Span[Rectangle]  # the kept ones, then the candidate
    count: int


def new_suppressor(capacity: int, threshold: float) -> Suppressor:
    chains = new_chains(capacity, max(_CLASS_CHAINS, 1 << (capacity // 8).bit_length()), threshold)
    return Suppressor(new_index(chains, capacity), blank_span(Rectangle, capacity + 1, zeroed=False))


def rounded_threshold(threshold: float, dtype: type[np.floating]) -> float:
    """The exact IoU above which an IoU rounded to `dtype` exceeds the threshold rounded to it."""
    if dtype is np.float64:
        return threshold * (1 + 2.0**-50)
    rounded = np.float32(threshold)
    return float(rounded) + float(np.spacing(rounded)) / 2 if threshold else 0.0


@fused
def forget(state: Suppressor) -> None:
    empty(state.index.chains, _CLASS_CHAINS)
    state.count = state.index.grid_count = 0


@fused
def candidate(state: Suppressor) -> Rectangle:
    """Where the caller writes the next box."""
    return state.rectangles[state.count]


@fused
def admit(state: Suppressor) -> bool:
    """Keep the candidate unless a kept box of its class overlaps it too much."""
    box, index, chains = candidate(state), state.index, state.index.chains
    if not (box.right - box.left) * (box.bottom - box.top) > 0:
        return True  # It overlaps nothing.
    if index.grid_count:
        cell = own_cell(index, box)
        is_kept = not suppresses(index, box, cell)
        if is_kept:
            insert(index, box, cell)
        is_slow = is_strained(index, state.count)
    else:
        chain = chains.table[box.label & (_CLASS_CHAINS - 1)]
        length = walk(chains, chain, box)
        if length == SUPPRESSED:
            return False
        append(chains, chain, box)
        is_kept, is_slow = True, length >= _LONG_CHAIN
    state.count += is_kept
    if is_slow:
        build(index, state.rectangles, state.count)
    return is_kept
