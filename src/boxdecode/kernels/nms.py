"""Greedy non-maximum suppression, one box at a time, for every profile and for `boxdecode.nms`.

At first the kept boxes are in a chain for each class. Once one grows long, they move into the index.
"""

from boxdecode.abi.overlaps import CLASS_CHAINS, Rectangle, Suppressor
from boxdecode.compiler.decorators import fused
from boxdecode.kernels.chains import SUPPRESSED, append, empty, walk
from boxdecode.kernels.grids import build, insert, is_strained, own_cell, suppresses

_LONG_CHAIN = 24  # blocks


@fused
def forget(state: Suppressor) -> None:
    empty(state.index.chains, CLASS_CHAINS)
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
        chain = chains.table[box.label & (CLASS_CHAINS - 1)]
        length = walk(chains, chain, box)
        if length == SUPPRESSED:
            return False
        append(chains, chain, box)
        is_kept, is_slow = True, length >= _LONG_CHAIN
    state.count += is_kept
    if is_slow:
        build(index, state.rectangles, state.count)
    return is_kept
