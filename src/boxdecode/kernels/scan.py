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
    address_of,
    any_lane,
    convert,
    fold_max,
    lane_bits,
    lanes_of,
    larger,
    load,
    lowest_bit,
    quotient,
    repeat,
    splat,
    store,
    transpose,
    where,
)
from boxdecode.kernels.bind import View
from boxdecode.kernels.mathematics import sigmoid
from boxdecode.kernels.order import make_key
from boxdecode.kernels.storage import (
    PROBE_BYTES,
    PROBE_PERIOD,
    ROWS,
    Storage,
    as_raw,
    fetch,
    fetch_probe,
    fetch_rows,
    from_keys,
    lowest_key,
    table_index,
    to_keys,
    to_probe,
    to_values,
)

PEAK_PADDING = 128  # Whole vectors of peaks are read and written.
_LEAD_LANES = 16
_PERIODS = PROBE_BYTES // PROBE_PERIOD


class Walk(IntEnum):
    SCALAR = 0
    ROWS = 1  # A vector holds channels of one anchor.
    PLANES = 2  # A vector holds one channel of neighbouring anchors.
    GATHER = 3  # The same, but put together one element at a time.


@struct
class Strip(ctypes.Structure):
    walk: int
    offset: int
    pitch: int  # bytes between cells
    count: int
    anchors: int  # in a cell
    first_peak: int
    first_window: int  # Each anchor's windows follow, and then the probes.
    windows: int
    probes: int  # Each starts a stretch of `ROWS` cells that can be read as it lies.
    stretch: int  # If not 0, the probes of all its cells are one stretch of this length.
    probe_mask: int  # a bit for each lane that is a score, over one `PROBE_PERIOD`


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
    is_open: bool  # False if no element can pass
    least_lead: F32
    scores: Span[F32]  # by raw element, if there are at most 65,536
    is_sigmoid: bool
    highest: F32  # the best value that passed in this frame


@fused
def _may_pass(
    gate: Gate, strip: Strip, offset: int, size: int, probes: int, cutoff: Vector, storage: Storage
) -> bool:
    """A rough test with whole vectors, of `size` bytes at each probe. Most bytes get no other look."""
    data, first_probe = gate.source[0].data, strip.first_window + strip.anchors * strip.windows
    least, is_solid = to_probe(cutoff, storage), strip.probe_mask == (1 << storage.probe_lanes) - 1
    best = repeat(splat(lowest_key(least), storage.probe_lanes), _PERIODS)
    for index in range(first_probe, first_probe + probes):
        start = offset + gate.windows[index].offset
        last = start + size - PROBE_BYTES
        best = larger(fetch_probe(data, start, cutoff, storage), best)
        # Where every lane counts, the rest can be read from aligned addresses.
        start += PROBE_BYTES - ((address_of(data) + start) & (64 - storage.size) if is_solid else 0)
        while start < last:
            best = larger(fetch_probe(data, start, cutoff, storage), best)
            start += PROBE_BYTES
        if size > PROBE_BYTES:
            best = larger(fetch_probe(data, last, cutoff, storage), best)
    passes = fold_max(transpose(best, _PERIODS), _PERIODS) >= least
    return bool(any_lane(passes) and any_lane(passes & lanes_of(strip.probe_mask, storage.probe_lanes)))


@fused
def _next_suspect(gate: Gate, strip: Strip, cell: int, cutoff: Vector, storage: Storage) -> int:
    """The first group of cells from here on that may pass."""
    while cell < strip.count:
        cell = min(cell, strip.count - ROWS)
        offset = strip.offset + cell * strip.pitch
        if _may_pass(gate, strip, offset, ROWS * strip.pitch, strip.probes, cutoff, storage):
            break
        cell += ROWS
    return cell


@fused
def _row_peaks(gate: Gate, strip: Strip, offset: int, first: int, cutoff: Vector, storage: Storage) -> Vector:
    data, lanes, pitch = gate.source[0].data, storage.row_lanes, strip.pitch
    best = nothing = repeat(splat(lowest_key(cutoff), lanes), ROWS)
    for index in range(first, first + strip.windows):
        window = gate.windows[index]
        keys = to_keys(fetch_rows(data, offset + window.offset, pitch, lanes, storage), storage)
        if window.mask != (1 << lanes) - 1:
            keys = where(repeat(lanes_of(window.mask, lanes), ROWS), keys, nothing)
        best = larger(keys, best)
    if any_lane(fold_max(transpose(best, ROWS), ROWS) >= to_keys(cutoff, storage)):
        return fold_max(best, lanes)
    return splat(lowest_key(cutoff), ROWS)


@fused
def _gathered_peaks(
    gate: Gate, strip: Strip, offset: int, first: int, cutoff: Vector, storage: Storage
) -> Vector:
    best = splat(lowest_key(cutoff), ROWS)
    for index in range(first, first + strip.windows):
        start = (
            offset + gate.windows[index].offset + lowest_bit(gate.windows[index].mask) * storage.lane_stride
        )
        best = larger(to_keys(fetch_rows(gate.source[0].data, start, strip.pitch, 0, storage), storage), best)
    return best


@fused
def _walk_groups(gate: Gate, strip: Strip, peaks: Region, cutoff: Vector, storage: Storage) -> None:
    cell, anchors = 0, strip.anchors
    while True:
        cell = _next_suspect(gate, strip, cell, cutoff, storage) if strip.probes else cell
        if cell >= strip.count:
            return
        cell = min(cell, strip.count - ROWS)  # Seeing a cell twice does not change its peaks.
        offset = strip.offset + cell * strip.pitch
        for anchor in range(anchors):
            first, peak = (
                strip.first_window + anchor * strip.windows,
                strip.first_peak + cell * anchors + anchor,
            )
            if strip.walk == Walk.ROWS.value:
                found = _row_peaks(gate, strip, offset, first, cutoff, storage)
            else:
                found = _gathered_peaks(gate, strip, offset, first, cutoff, storage)
            if anchors == 1:
                store(peaks, peak, found)
            elif any_lane(found >= to_keys(cutoff, storage)):
                for row in range(ROWS):
                    peaks[peak + row * anchors] = found[row]
        cell += ROWS


@fused
def _walk_planes(gate: Gate, strip: Strip, peaks: Region, storage: Storage) -> None:
    """Four planes at a time: few enough streams for the prefetcher, and few stores."""
    data, windows, count = gate.source[0].data, gate.windows, strip.count
    lanes, first_peak, last = storage.plane_lanes, strip.first_peak, strip.first_window + strip.windows - 1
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
    data, pitch, anchors = gate.source[0].data, strip.pitch, strip.anchors
    for index in range(anchors * strip.windows):
        window, first_peak = (
            gate.windows[strip.first_window + index],
            strip.first_peak + quotient(index, strip.windows),
        )
        mask = window.mask
        while mask:
            offset = strip.offset + window.offset + lowest_bit(mask) * storage.lane_stride
            for cell in range(strip.count):
                key = to_keys(fetch(data, offset + cell * pitch, 0, storage), storage)
                peaks[first_peak + cell * anchors] = larger(key, peaks[first_peak + cell * anchors])
            mask &= mask - 1


@fused
def _leaders(gate: Gate, peaks: Region, start: int, storage: Storage) -> int:
    """A bit for each anchor whose best class is near enough to its background."""
    passed, zero_point, scale = 0, gate.zero_point, gate.scale
    for lane in range(0, storage.plane_lanes, _LEAD_LANES):
        best = from_keys(load(peaks, start + lane, _LEAD_LANES), storage)
        background = from_keys(load(peaks, gate.anchors + start + lane, _LEAD_LANES), storage)
        leads = to_values(best, zero_point, scale, storage) - to_values(
            background, zero_point, scale, storage
        )
        passed |= lane_bits(leads >= gate.least_lead) << lane
    return passed


@fused
def _collect(gate: Gate, peaks: Region, keys: Span[int], total: int, cutoff: Vector, storage: Storage) -> int:
    anchors, scores, first_anchor, lanes = gate.anchors, gate.scores, gate.first_anchor, storage.plane_lanes
    least, highest = to_keys(cutoff, storage), splat(lowest_key(cutoff), lanes)
    for start in range(0, anchors, lanes):
        found = load(peaks, start, lanes)
        if not any_lane(found >= least):
            continue
        highest = larger(found, highest)
        passed = _leaders(gate, peaks, start, storage) if gate.has_background else lane_bits(found >= least)
        if anchors - start < lanes:
            passed &= (1 << (anchors - start)) - 1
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
    gate.highest = to_values(
        from_keys(fold_max(highest, lanes)[0], storage), gate.zero_point, gate.scale, storage
    )
    return total


@kernel
def scan(gate: Gate, scratch: Span[U8], keys: Span[int], total: int, storage: Storage) -> int:
    """Append the head's candidates to `keys[:total]` in anchor order, and return the new total."""
    peaks = as_raw(scratch, storage)
    cutoff = as_raw(gate.raw_cutoff, storage)
    for start in range(
        0, gate.anchors * (1 + gate.has_background) + storage.plane_lanes, storage.plane_lanes
    ):
        store(peaks, start, splat(lowest_key(cutoff), storage.plane_lanes))
    for index in range(len(gate.strips)):
        strip = gate.strips[index]
        if strip.walk == Walk.SCALAR.value:
            _walk_scalars(gate, strip, peaks, storage)
        elif strip.walk == Walk.PLANES.value:
            _walk_planes(gate, strip, peaks, storage)
        elif not strip.stretch or _may_pass(gate, strip, strip.offset, strip.stretch, 1, cutoff, storage):
            _walk_groups(gate, strip, peaks, cutoff, storage)
    return _collect(gate, peaks, keys, total, cutoff, storage) if gate.is_open else total
