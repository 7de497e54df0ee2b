"""Hand out candidates best first, sorting only as far as they are asked for.

A candidate is one integer, its rank above its index, so the least comes first and ties need no rule.
"""

import numpy as np

from boxdecode.abi.job import SORT_BINS, SORT_FEW, Heap, Queue
from boxdecode.abi.spans import F32, Span
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.inline import inline
from boxdecode.compiler.vectors import Vector, copy_bytes, fill_bytes

EXHAUSTED = 2**63 - 1
_SAMPLE = 64


@inline
def make_key(score: Vector, index: Vector) -> Vector:
    """Ranks by magnitude, so the two zeros tie."""
    return (0 - (score.view(np.int32) & 0x7FFFFFFF)).astype(np.int64) << 32 | index


@inline
def key_score(key: Vector) -> F32:
    """The inverse of `make_key`."""
    score: F32 = (0 - (key >> 32)).astype(np.int32).view(np.float32)
    return score


@inline
def key_index(key: Vector) -> Vector:
    return key & 0xFFFFFFFF


@kernel
def _insertion_sort(keys: Span[int], start: int, end: int) -> None:
    for index in range(start + 1, end):
        key, hole = keys[index], index
        while hole > start and keys[hole - 1] > key:
            keys[hole] = keys[hole - 1]
            hole -= 1
        keys[hole] = key


@fused
def _set_aside(queue: Queue, count: int, wanted: int) -> int:
    """Move about `wanted` of the best keys to the front, judging by a sample. Returns how many."""
    keys, spare = queue.keys, queue.spare
    for index in range(_SAMPLE):
        spare[index] = keys[index * (count // _SAMPLE)]
    _insertion_sort(spare, 0, _SAMPLE)
    pivot, best, rest = spare[wanted * _SAMPLE // count + 1], 0, count
    for index in range(count - 1, -1, -1):  # Backwards, so that the many stay in place.
        key = keys[rest - 1] = spare[best] = keys[index]
        best += key <= pivot
        rest -= key > pivot
    for index in range(best):
        keys[index] = spare[best - 1 - index]
    return best


@fused
def restart(queue: Queue, count: int, wanted: int) -> None:
    """Begin on `keys[:count]`. `wanted` is a guess at how many will be taken."""
    queue.taken = queue.ready = 0
    queue.ends[0] = count
    queue.depth = 1 if count else 0
    if count > max(3 * wanted, 16 * _SAMPLE):
        queue.ends[1] = _set_aside(queue, count, wanted)
        queue.depth = 2


@fused
def _split(queue: Queue, start: int, end: int, least: int, spread: int) -> None:
    """A stable counting sort on the top bits of the rank. Its groups replace the range on the stack."""
    keys, spare, bins = queue.keys, queue.spare, queue.bins
    shift = 0
    while spread >> shift >= min(end - start, SORT_BINS):
        shift += 1
    last = spread >> shift
    fill_bytes(bins, 0, 4 * (last + 2), 0)
    for index in range(start, end):
        bins[(((keys[index] >> 32) - least) >> shift) + 1] += 1
    bins[0] = start
    for slot in range(last + 1):
        bins[slot + 1] += bins[slot]
    top = end
    for slot in range(last, 0, -1):
        if top - bins[slot - 1] > SORT_FEW and start < bins[slot] < top:
            top = queue.ends[queue.depth] = bins[slot]
            queue.depth += 1
    for index in range(start, end):
        key = keys[index]
        slot = ((key >> 32) - least) >> shift
        place = bins[slot]
        bins[slot] = place + 1
        spare[place] = key
    copy_bytes(keys, 8 * start, spare, 8 * start, 8 * (end - start))


@kernel
def sort_next_range(queue: Queue) -> None:
    keys, start = queue.keys, queue.ready
    while True:
        end = queue.ends[queue.depth - 1] + 0
        if end - start <= SORT_FEW:
            _insertion_sort(keys, start, end)
            break
        least = most = np.int32(keys[start] >> 32)
        for index in range(start, end):
            rank = np.int32(keys[index] >> 32)
            least, most = min(least, rank), max(most, rank)
        if least == most:
            break
        _split(queue, start, end, int(least) + 0, int(most) - int(least))
    queue.depth -= 1
    queue.ready = end


@fused
def peek(queue: Queue) -> int:
    if queue.taken == queue.ready:
        if queue.depth == 0:
            return EXHAUSTED
        sort_next_range(queue)
    return queue.keys[queue.taken]


@fused
def heap_push(heap: Heap, key: int) -> None:
    keys, hole = heap.keys, heap.size
    heap.size += 1
    while hole > 0 and keys[(hole - 1) >> 1] > key:
        keys[hole] = keys[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    keys[hole] = key


@fused
def heap_drop_least(heap: Heap) -> None:
    heap.size -= 1
    keys, size, hole = heap.keys, heap.size, 0
    key = keys[size]
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        child += child + 1 < size and keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[hole] = keys[child]
        hole = child
    keys[hole] = key
