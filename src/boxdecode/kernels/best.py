"""Cut a head's candidates to its quota, by their raw scores, before any is activated or sorted."""

import numpy as np

from boxdecode.abi.scanning import Gate, Storage
from boxdecode.abi.spans import Span
from boxdecode.compiler.decorators import fused
from boxdecode.compiler.inline import inline
from boxdecode.compiler.vectors import Region, Vector, lane_bits, load, splat, store, where
from boxdecode.kernels.order import key_index
from boxdecode.kernels.storage import lowest_key

_INFINITY_BITS = 0x7F800000


def _mirror(word: Vector) -> Vector:
    """Between a float's sign and magnitude and two's complement, either way."""
    return where(word < 0, 0 - (word & 0x7FFFFFFF), word)


@inline
def _rank(key: Vector) -> Vector:
    """Ranks number a dtype's keys in order."""
    return (_mirror(key.view(np.int32)) if key.dtype.kind == "f" else key).astype(np.int64)


@inline
def _top_rank(like: Vector) -> Vector:
    top = _INFINITY_BITS if like.dtype.kind == "f" else np.iinfo(like.dtype).max
    return _rank(like).match(top)[1]


@inline
def _key(rank: Vector, like: Vector) -> Vector:
    if like.dtype.kind != "f":
        return rank.astype(like.dtype)
    return where(rank < 0, 2**31 - rank, rank).astype(np.int32).view(np.float32)


@inline
def _count(condition: Vector) -> Vector:
    return lane_bits(condition).intrinsic("ctpop")


@fused
def last_place(gate: Gate, peaks: Region, least: Vector, storage: Storage) -> tuple[Vector, int]:
    """A key that the quota's best reach, and how many that only equal it have room. By bisection."""
    anchors, lanes = gate.anchors, storage.plane_lanes
    store(peaks, anchors, splat(lowest_key(least), lanes))
    low, high, ties = _rank(least), _top_rank(least), gate.quota
    while low < high and ties:
        middle, above = (low + high) >> 1, 0
        key = _key(middle, least)
        for start in range(0, anchors, lanes):
            above += _count(load(peaks, start, lanes) > key)
        if above > gate.quota:
            low = middle + 1
        else:
            high, ties = middle, gate.quota - above
    return _key(high, least), ties


@fused
def drop_ties(gate: Gate, peaks: Region, keys: Span[int], start: int, last: Vector, ties: int) -> int:
    """Of the candidates from `start` on whose peak is `last`, keep the first. Returns the new end."""
    end = start
    for position in range(start, len(keys)):
        is_tied = peaks[key_index(keys[position]) - gate.first_anchor] == last
        keys[end] = keys[position]
        ties -= is_tied
        end += ties >= 0 or not is_tied
    return end
