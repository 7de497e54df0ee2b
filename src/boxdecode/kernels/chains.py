"""The boxes that NMS has kept, in chains of blocks. A block is tested with one vector expression."""

from boxdecode.abi.overlaps import BLOCK_LANES, Chain, Chains, Rectangle
from boxdecode.compiler.decorators import fused
from boxdecode.compiler.vectors import (
    address_of,
    any_lane,
    bytes_at,
    fill_bytes,
    larger,
    load,
    maximum,
    minimum,
)

_LEFT, _TOP, _RIGHT, _BOTTOM, _AREA, _LABEL, _BLOCK = range(0, 7 * BLOCK_LANES, BLOCK_LANES)
SUPPRESSED = -1


@fused
def empty(chains: Chains, count: int) -> None:
    """Only the first `count` chains may be used afterwards."""
    fill_bytes(bytes_at(address_of(chains.table), 8 * len(chains.table)), 0, 8 * count, 0)
    chains.used_blocks = 0


@fused
def _block_suppresses(chains: Chains, block: int, box: Rectangle) -> bool:
    blocks, at = chains.blocks, block * _BLOCK
    left = maximum(load(blocks, at + _LEFT, BLOCK_LANES), box.left)
    top = maximum(load(blocks, at + _TOP, BLOCK_LANES), box.top)
    right = minimum(load(blocks, at + _RIGHT, BLOCK_LANES), box.right)
    bottom = minimum(load(blocks, at + _BOTTOM, BLOCK_LANES), box.bottom)
    overlap = larger(right - left, 0.0) * (bottom - top)
    hits = overlap > (load(blocks, at + _AREA, BLOCK_LANES) + box.area - overlap) * chains.threshold
    return bool(any_lane(hits) and any_lane(hits & (load(blocks, at + _LABEL, BLOCK_LANES) == box.label)))


@fused
def any_suppresses(chains: Chains, box: Rectangle) -> bool:
    for block in range(1, chains.used_blocks + 1):  # noqa: SIM110 (kernels have no generators)
        if _block_suppresses(chains, block, box):
            return True
    return False


@fused
def walk(chains: Chains, chain: Chain, box: Rectangle) -> int:
    """`SUPPRESSED` if a box in the chain suppresses this one, or else the chain's length in blocks."""
    block, length = chain.newest >> 3, 0
    while block:
        if _block_suppresses(chains, block, box):
            return SUPPRESSED
        block = chains.links[block] + 0
        length += 1
    return length


@fused
def append(chains: Chains, chain: Chain, box: Rectangle) -> None:
    blocks, slot = chains.blocks, chain.newest + 1
    if chain.newest == 0 or slot & 7 == 0:
        chains.used_blocks += 1
        chains.links[chains.used_blocks] = chain.newest >> 3
        fill_bytes(blocks, 8 * _BLOCK * chains.used_blocks, 8 * _BLOCK, 0)  # Empty boxes overlap nothing.
        slot = chains.used_blocks * BLOCK_LANES
    chain.newest = slot
    at = (slot >> 3) * _BLOCK + (slot & 7)
    blocks[at + _LEFT], blocks[at + _TOP] = box.left, box.top
    blocks[at + _RIGHT], blocks[at + _BOTTOM] = box.right, box.bottom
    blocks[at + _AREA], blocks[at + _LABEL] = box.area, box.label
