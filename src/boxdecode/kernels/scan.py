"""Find the anchors whose best raw score reaches the cutoff. Most of a frame's time is spent here.

The plan cuts a port into *strips* of evenly spaced anchors, and lists the *windows* of bytes that
hold an anchor's channels. So this file knows no layout, and a window's mask keeps padding out.
"""

import ctypes
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from boxdecode.jit.compiler import fused, kernel
from boxdecode.jit.structs import F32, U8, Span, struct
from boxdecode.jit.vectors import (
    Region,
    Vector,
    any_lane,
    convert,
    fold_max,
    lane_bits,
    lanes_of,
    larger,
    load,
    lowest_bit,
    repeat,
    splat,
    store,
    transpose,
    where,
)
from boxdecode.kernels.bind import View
from boxdecode.kernels.mathematics import INFINITY, sigmoid
from boxdecode.kernels.order import make_key
from boxdecode.kernels.storage import (
    ROWS,
    Storage,
    as_raw,
    fetch,
    fetch_rows,
    from_keys,
    lowest_key,
    table_index,
    to_keys,
    to_values,
)

PEAK_PADDING = 128  # Whole vectors of peaks are read and written.
_COLLECT_LANES = 16


class Walk(IntEnum):
    SCALAR = 0
    ROWS = 1  # A vector holds channels of one anchor.
    PLANES = 2  # A vector holds one channel of neighbouring anchors.


@struct
class Strip(ctypes.Structure):
    walk: int
    offset: int
    pitch: int  # bytes between anchors
    count: int
    first_peak: int
    peak_step: int
    first_window: int
    end_window: int


@struct
class Window(ctypes.Structure):
    offset: int
    mask: int  # a bit for each lane that is a score


@struct
class Gate(ctypes.Structure):
    """One head's first test. Under a softmax, the best class must also lead the background."""

    source: Span[View]
    scan: Callable[["Gate", Span[U8], Span[int], int], int]
    strips: Span[Strip]
    windows: Span[Window]
    first_anchor: int
    anchors: int
    has_background: bool  # Its peaks follow those of the classes.
    zero_point: F32
    scale: F32
    raw_cutoff: F32  # the least passing element; for 16-bit floats, its bits
    cutoff: F32  # its value; with a background, the least lead
    scores: Span[F32]  # by raw element, if there are at most 65,536
    is_sigmoid: bool
    highest: F32  # the best value that passed in this frame


@fused
def _walk_rows(gate: Gate, strip: Strip, peaks: Region, cutoff: Vector, storage: Storage) -> None:
    data, windows, pitch, count = gate.source[0].data, gate.windows, strip.pitch, strip.count
    first_window, end_window, step = strip.first_window, strip.end_window, strip.peak_step
    lanes = storage.row_lanes
    nothing = repeat(splat(lowest_key(cutoff), lanes), ROWS)
    anchor = 0
    while anchor < count:
        anchor = min(anchor, count - ROWS)  # Seeing an anchor twice does not change its peak.
        offset = strip.offset + anchor * pitch
        best = nothing
        for index in range(first_window, end_window):
            window = windows[index]
            keys = to_keys(fetch_rows(data, offset + window.offset, pitch, lanes, storage), storage)
            if window.mask != (1 << lanes) - 1:
                keys = where(repeat(lanes_of(window.mask, lanes), ROWS), keys, nothing)
            best = larger(keys, best)
        if any_lane(fold_max(transpose(best, ROWS), ROWS) >= cutoff):
            found, peak = fold_max(best, lanes), strip.first_peak + anchor * step
            if step == 1:
                store(peaks, peak, found)
            else:
                for row in range(ROWS):
                    peaks[peak + row * step] = found[row]
        anchor += ROWS


@fused
def _walk_planes(gate: Gate, strip: Strip, peaks: Region, storage: Storage) -> None:
    """Four planes at a time: few enough streams for the prefetcher, and few stores."""
    data, windows, count, last = gate.source[0].data, gate.windows, strip.count, strip.end_window - 1
    lanes, first_peak = storage.plane_lanes, strip.first_peak
    for index in range(strip.first_window, last + 1, 4):
        one = strip.offset + windows[index].offset
        two = strip.offset + windows[min(index + 1, last)].offset
        three = strip.offset + windows[min(index + 2, last)].offset
        four = strip.offset + windows[min(index + 3, last)].offset
        anchor = 0
        while anchor < count:
            anchor = min(anchor, count - lanes)
            offset = anchor * storage.size
            best = load(peaks, first_peak + anchor, lanes)
            best = larger(to_keys(fetch(data, one + offset, lanes, storage), storage), best)
            best = larger(to_keys(fetch(data, two + offset, lanes, storage), storage), best)
            best = larger(to_keys(fetch(data, three + offset, lanes, storage), storage), best)
            best = larger(to_keys(fetch(data, four + offset, lanes, storage), storage), best)
            store(peaks, first_peak + anchor, best)
            anchor += lanes


@fused
def _walk_scalars(gate: Gate, strip: Strip, peaks: Region, storage: Storage) -> None:
    data, pitch, first_peak, step = gate.source[0].data, strip.pitch, strip.first_peak, strip.peak_step
    for index in range(strip.first_window, strip.end_window):
        mask = gate.windows[index].mask
        while mask:
            offset = strip.offset + gate.windows[index].offset + lowest_bit(mask) * storage.lane_stride
            for anchor in range(strip.count):
                key = to_keys(fetch(data, offset + anchor * pitch, 0, storage), storage)
                peaks[first_peak + anchor * step] = larger(key, peaks[first_peak + anchor * step])
            mask &= mask - 1


@fused
def _collect(gate: Gate, peaks: Region, keys: Span[int], total: int, storage: Storage) -> int:
    anchors, zero_point, scale, cutoff = gate.anchors, gate.zero_point, gate.scale, gate.cutoff
    has_background, scores, first_anchor = gate.has_background, gate.scores, gate.first_anchor
    highest = splat(-INFINITY, _COLLECT_LANES)
    for start in range(0, anchors, _COLLECT_LANES):
        values = to_values(from_keys(load(peaks, start, _COLLECT_LANES), storage), zero_point, scale, storage)
        if has_background:
            rivals = from_keys(load(peaks, anchors + start, _COLLECT_LANES), storage)
            values = values - to_values(rivals, zero_point, scale, storage)
        if not any_lane(values >= cutoff):
            continue
        highest = larger(values, highest)
        passed = lane_bits(values >= cutoff) & ((1 << min(anchors - start, _COLLECT_LANES)) - 1)
        while passed:
            anchor = start + lowest_bit(passed)
            raw = from_keys(peaks[anchor], storage)
            if storage.size < 4:
                score = scores[table_index(raw)]
            else:
                score = sigmoid(convert(raw, np.float32)) if gate.is_sigmoid else convert(raw, np.float32)
            keys[total] = make_key(score, first_anchor + anchor)
            total += 1
            passed &= passed - 1
    gate.highest = fold_max(highest, _COLLECT_LANES)[0]
    return total


@kernel
def scan(gate: Gate, scratch: Span[U8], keys: Span[int], total: int, storage: Storage) -> int:
    """Append the head's candidates to `keys[:total]` in anchor order, and return the new total."""
    peaks = as_raw(scratch, storage)
    cutoff = to_keys(as_raw(gate.raw_cutoff, storage), storage)
    for start in range(0, gate.anchors * (1 + gate.has_background) + _COLLECT_LANES, storage.plane_lanes):
        store(peaks, start, splat(lowest_key(cutoff), storage.plane_lanes))
    for index in range(len(gate.strips)):
        strip = gate.strips[index]
        if strip.walk == Walk.ROWS.value:
            _walk_rows(gate, strip, peaks, cutoff, storage)
        elif strip.walk == Walk.PLANES.value:
            _walk_planes(gate, strip, peaks, storage)
        else:
            _walk_scalars(gate, strip, peaks, storage)
    return _collect(gate, peaks, keys, total, storage)
