"""Find the boxes of different tiles that show one object, and group them: the kernels behind `merge`."""

import numpy as np

from boxdecode.abi.seams import OUTLINE_CORNERS, Seams
from boxdecode.abi.spans import Span
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import Region, view
from boxdecode.kernels import numpy_abi as abi

Bounds = tuple[float, float, float, float]
_SPARE = 2 * OUTLINE_CORNERS


@fused
def _bounds(boxes: Span[float], index: int) -> Bounds:
    return boxes[4 * index], boxes[4 * index + 1], boxes[4 * index + 2], boxes[4 * index + 3]


@fused
def _common(one: Bounds, other: Bounds) -> Bounds:
    return max(one[0], other[0]), max(one[1], other[1]), min(one[2], other[2]), min(one[3], other[3])


@kernel
def _cut(points: Span[float], count: int, x: float, y: float, across: float, down: float) -> int:
    """Keep what lies to the right of the line from (x, y) in that direction. Returns the corners left."""
    kept = 0
    for corner in range(count):
        at, then = 2 * corner, 2 * corner + 2 if corner + 1 < count else 0
        here = across * (points[at + 1] - y) - down * (points[at] - x)
        there = across * (points[then + 1] - y) - down * (points[then] - x)
        for is_crossing in range(2):
            if kept < OUTLINE_CORNERS and (here * there < 0 if is_crossing else here >= 0):
                share, to = here / (here - there) if is_crossing else 0.0, _SPARE + 2 * kept
                points[to] = points[at] + share * (points[then] - points[at])
                points[to + 1] = points[at + 1] + share * (points[then + 1] - points[at + 1])
                kept += 1
    for at in range(2 * kept):
        points[at] = points[_SPARE + at]
    return kept


@kernel
def _turned_area(state: Seams, one: int, other: int, window: Bounds) -> float:
    points, corners, count = state.outlines, state.corners, 4
    for at in range(8):
        points[at] = corners[8 * one + at]
    for side in range(4 if one != other else 0):
        at, then = 8 * other + 2 * side, 8 * other + (2 * side + 2) % 8
        x, y = corners[at], corners[at + 1]
        count = _cut(points, count, x, y, corners[then] - x, corners[then + 1] - y)
    for x, y, way in (window[0], window[1], 1.0), (window[2], window[3], -1.0):
        count = _cut(points, _cut(points, count, x, y, way, 0.0), x, y, 0.0, -way)
    doubled, x, y = 0.0, points[0], points[1]
    for at in range(2, 2 * count - 2, 2):
        doubled += (points[at] - x) * (points[at + 3] - y) - (points[at + 2] - x) * (points[at + 1] - y)
    return doubled / 2


@fused
def _area(state: Seams, one: int, other: int, window: Bounds) -> float:
    """Of what two boxes share inside the window. They may be the same box."""
    if len(state.corners):
        return _turned_area(state, one, other, window)
    left, top, right, bottom = _common(
        _common(_bounds(state.boxes, one), _bounds(state.boxes, other)), window
    )
    return max(right - left, 0.0) * max(bottom - top, 0.0)


@fused
def _areas(state: Seams, one: int, other: int, window: Bounds) -> tuple[float, float, float]:
    """Of their intersection, their union and the smaller."""
    first, second = _area(state, one, one, window), _area(state, other, other, window)
    both = min(_area(state, one, other, window), first, second)
    return both, first + second - both, min(first, second)


@fused
def _strength(state: Seams, one: int, other: int) -> float:
    """Negative unless they match. It is greatest where both tiles saw much, and saw it alike."""
    shared = _common(_bounds(state.tiles, state.tile_of[one]), _bounds(state.tiles, state.tile_of[other]))
    both, either, smaller = _areas(state, one, other, (-(2.0**26), -(2.0**26), 2.0**26, 2.0**26))
    seen_by_both, seen_by_either, _ = _areas(state, one, other, shared)
    agreement = seen_by_both / seen_by_either if seen_by_both > 0 else 0.0
    is_match = both > state.threshold * (smaller if state.joins_fragments else either)
    return (
        agreement * seen_by_both
        if is_match or (state.joins_fragments and agreement > state.threshold)
        else -1
    )


@fused
def _floats(arrays: int, place: int) -> Region:
    """All of a contiguous array in a tuple."""
    array = abi.tuple_item(arrays, place)
    size = 8
    for axis in range(abi.rank(array)):
        size *= abi.length(array, axis)
    return view(abi.array_bytes(array, size), np.float64)


@fused
def _ints(arrays: int, place: int) -> Region:
    return view(_floats(arrays, place), np.int64)


@fused
def _bind(state: Seams, arrays: int) -> None:
    state.boxes, state.corners, state.tiles = _floats(arrays, 0), _floats(arrays, 1), _floats(arrays, 2)
    state.outlines, state.labels, state.tile_of = _floats(arrays, 3), _ints(arrays, 4), _ints(arrays, 5)
    state.listed, state.bands, state.leaders = _ints(arrays, 6), _ints(arrays, 7), _ints(arrays, 8)
    state.rings, state.marks = _ints(arrays, 9), _ints(arrays, 10)
    state.pairs, state.strengths = _ints(arrays, 11), _floats(arrays, 12)


@kernel
def list_matches(state: Seams, arrays: int) -> int:
    """Takes the id of the tuple of arrays. Returns how many pairs it wrote, or -1 if they do not fit."""
    _bind(state, arrays)
    listed, bands, count = state.listed, state.bands, 0
    for place in range(len(listed)):
        one, band = listed[place], bands[place]
        _, top, right, bottom = _bounds(state.boxes, one)
        for later in range(place + 1, len(listed)):
            other = listed[later]
            box = _bounds(state.boxes, other)
            if bands[later] != band or box[0] >= right:
                break
            if state.tile_of[one] == state.tile_of[other] or state.labels[one] != state.labels[other]:
                continue
            start = max(top, box[1])  # A pair counts only in the band where its overlap starts.
            if start < min(bottom, box[3]) and int(start * state.bands_per_pixel) == band:
                strength = _strength(state, one, other)
                if strength >= 0:
                    if count == len(state.strengths):
                        return -1
                    state.pairs[2 * count], state.pairs[2 * count + 1] = min(one, other), max(one, other)
                    state.strengths[count] = strength
                    count += 1
    return count


@fused
def _share_a_tile(state: Seams, one: int, other: int, mark: int) -> bool:
    for leader in one, other:
        member = leader
        while True:
            if state.marks[state.tile_of[member]] == mark:
                return True
            state.marks[state.tile_of[member]] = mark
            member = state.rings[member]
            if member == leader:
                break
    return False


@kernel
def join_matches(state: Seams, count: int) -> None:
    """Join each pair's groups in turn, unless a tile told them apart. A leader's box holds its group."""
    leaders, rings, boxes = state.leaders, state.rings, state.boxes
    for at in range(0, 2 * count, 2):
        first, second = leaders[state.pairs[at]], leaders[state.pairs[at + 1]]
        best, other = min(first, second), max(first, second)
        if best == other or _share_a_tile(state, best, other, at + 1):
            continue
        member = other
        while leaders[member] != best:
            leaders[member] = best
            member = rings[member]
        rings[best], rings[other] = rings[other], rings[best]
        for side in range(2):
            boxes[4 * best + side] = min(boxes[4 * best + side], boxes[4 * other + side])
            boxes[4 * best + side + 2] = max(boxes[4 * best + side + 2], boxes[4 * other + side + 2])
