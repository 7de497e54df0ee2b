"""Find each anchor's *peak*, its best raw score. Most of a frame's time is spent here."""

import math

from boxdecode.abi.scanning import PROBE_BYTES, PROBE_PERIOD, ROWS, Gate, Storage, Strip, Walk
from boxdecode.compiler.cpu import IS_ARM
from boxdecode.compiler.decorators import fused
from boxdecode.compiler.inline import inline
from boxdecode.compiler.vectors import (
    Region,
    Vector,
    address_of,
    any_lane,
    column_max,
    fold_max,
    lanes_of,
    larger,
    load,
    lowest_bit,
    maximum,
    part,
    quotient,
    repeat,
    smaller,
    splat,
    store,
    where,
)
from boxdecode.kernels.storage import fetch, fetch_probe, fetch_rows, lowest_key, to_keys, to_probe

_PERIODS = PROBE_BYTES // PROBE_PERIOD
_FEW_LANES = 4


@fused
def _peak_count(gate: Gate) -> int:
    return gate.anchors * (1 + gate.has_background)


@inline
def _probe_max(probe: Vector, best: Vector) -> Vector:
    """On Arm a NaN sticks, and `_settled` then lets it pass. Elsewhere it is dropped."""
    return maximum(probe, best) if probe.dtype.kind == "f" else larger(probe, best)


@inline
def _settled(best: Vector) -> Vector:
    return smaller(best, math.inf) if IS_ARM and best.dtype.kind == "f" else best


@fused
def _stretch_may_pass(
    data: Region, start: int, end: int, mask: int, cutoff: Vector, storage: Storage
) -> bool:
    """A rough test with whole vectors. Most bytes get no other look."""
    best, last = fetch_probe(data, start, cutoff, storage), end - PROBE_BYTES
    nothing = repeat(splat(lowest_key(to_probe(cutoff, storage)), storage.probe_lanes), _PERIODS)
    best = _probe_max(best, nothing)
    if start < last:
        # Where every lane counts, the rest can be read from aligned addresses.
        is_solid = mask == (1 << storage.probe_lanes) - 1
        start += PROBE_BYTES - ((address_of(data) + start) & (64 - storage.size) if is_solid else 0)
        while start < last:
            best = _probe_max(fetch_probe(data, start, cutoff, storage), best)
            start += PROBE_BYTES
        best = _probe_max(fetch_probe(data, last, cutoff, storage), best)
    passes = column_max(_settled(best), _PERIODS) >= to_probe(cutoff, storage)
    return bool(any_lane(passes) and any_lane(passes & lanes_of(mask, storage.probe_lanes)))


@fused
def _may_pass(gate: Gate, strip: Strip, cell: int, count: int, cutoff: Vector, storage: Storage) -> bool:
    """Probe that many cells. Probes that adjoin are read as one stretch."""
    windows, offset, size = gate.windows, strip.offset + cell * strip.pitch, count * strip.pitch
    if strip.probes == 0 or size < PROBE_BYTES:
        return True
    index = strip.first_window + strip.anchors * strip.windows
    last = index + strip.probes - 1
    while index <= last:
        start, mask = windows[index].offset, windows[index].mask
        end = start + size
        while index < last and windows[index + 1].offset == end and windows[index + 1].mask == mask:
            index, end = index + 1, end + size
        if _stretch_may_pass(gate.source[0].data, offset + start, offset + end, mask, cutoff, storage):
            return True
        index += 1
    return False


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
    if any_lane(column_max(best, ROWS) >= to_keys(cutoff, storage)):
        return fold_max(best, lanes)
    return splat(lowest_key(cutoff), ROWS)


@fused
def _gathered_peaks(
    gate: Gate, strip: Strip, offset: int, first: int, cutoff: Vector, storage: Storage
) -> Vector:
    data, best = gate.source[0].data, splat(lowest_key(cutoff), ROWS)
    for index in range(first, first + strip.windows):
        window = gate.windows[index]
        start = offset + window.offset + lowest_bit(window.mask) * storage.lane_stride
        if strip.pitch == storage.size:
            raw = fetch(data, start, ROWS, storage)
        else:
            raw = fetch_rows(data, start, strip.pitch, 0, storage)
        best = larger(to_keys(raw, storage), best)
    return best


@fused
def _walk_groups(gate: Gate, strip: Strip, peaks: Region, cutoff: Vector, storage: Storage) -> bool:
    """True if any anchor passes."""
    is_busy, anchors = False, strip.anchors
    for start in range(0, strip.count, ROWS):
        cell = min(start, strip.count - ROWS)  # Seeing a cell twice does not change its peaks.
        if not _may_pass(gate, strip, cell, ROWS, cutoff, storage):
            continue
        offset = strip.offset + cell * strip.pitch
        for anchor in range(anchors):
            first = strip.first_window + anchor * strip.windows
            peak = strip.first_peak + cell * anchors + anchor
            if strip.walk == Walk.ROWS.value:
                found = _row_peaks(gate, strip, offset, first, cutoff, storage)
            else:
                found = _gathered_peaks(gate, strip, offset, first, cutoff, storage)
            passes = any_lane(found >= to_keys(cutoff, storage))
            is_busy |= passes
            if anchors == 1:
                store(peaks, peak, found)
            elif passes:
                for row in range(ROWS):
                    peaks[peak + row * anchors] = found[row]
    return is_busy


@fused
def _walk_column(gate: Gate, strip: Strip, peaks: Region, cutoff: Vector, storage: Storage) -> None:
    """One score to a cell, such as an objectness. The groups' loops would cost more than its loads."""
    data, window, pitch = gate.source[0].data, gate.windows[strip.first_window], strip.pitch
    offset = strip.offset + window.offset + lowest_bit(window.mask) * storage.lane_stride
    first_peak, last, nothing = strip.first_peak, strip.count - ROWS, splat(lowest_key(cutoff), ROWS)
    for start in range(0, strip.count, ROWS):
        cell = min(start, last)
        raw = fetch_rows(data, offset + cell * pitch, pitch, 0, storage)
        store(peaks, first_peak + cell, larger(to_keys(raw, storage), nothing))


@fused
def _clear(peaks: Region, start: int, count: int, cutoff: Vector, storage: Storage) -> None:
    for index in range(start, start + count, storage.plane_lanes):
        store(peaks, index, splat(lowest_key(cutoff), storage.plane_lanes))


@fused
def _planes_may_pass(
    gate: Gate, strip: Strip, first: int, end: int, cutoff: Vector, storage: Storage
) -> bool:
    size, every_lane = strip.count * storage.size, (1 << storage.probe_lanes) - 1
    if size < PROBE_BYTES:
        return True
    for index in range(first, end):
        start = strip.offset + gate.windows[index].offset
        if _stretch_may_pass(gate.source[0].data, start, start + size, every_lane, cutoff, storage):
            return True
    return False


@fused
def _plane_peaks(
    gate: Gate, strip: Strip, first: int, peaks: Region, cutoff: Vector, storage: Storage
) -> None:
    """By cell, for one anchor. Four planes at a time: few streams for the prefetcher, and few stores."""
    data, windows, count = gate.source[0].data, gate.windows, strip.count
    lanes, last = storage.plane_lanes, first + strip.windows - 1
    for index in range(first, last + 1, 4):
        # NEON needs two to five instructions for a register of floats, and only half that to probe it.
        probes_first, end = IS_ARM and storage.lane_stride > 1, min(index + 4, last + 1)
        if probes_first and not _planes_may_pass(gate, strip, index, end, cutoff, storage):
            continue
        one = strip.offset + windows[index].offset
        two = strip.offset + windows[min(index + 1, last)].offset
        three = strip.offset + windows[min(index + 2, last)].offset
        four = strip.offset + windows[min(index + 3, last)].offset
        cell = 0
        while cell < count:
            cell = min(cell, count - lanes)
            offset = cell * storage.size
            best = load(peaks, cell, lanes)
            best = larger(to_keys(fetch(data, one + offset, lanes, storage), storage), best)
            best = larger(to_keys(fetch(data, two + offset, lanes, storage), storage), best)
            best = larger(to_keys(fetch(data, three + offset, lanes, storage), storage), best)
            best = larger(to_keys(fetch(data, four + offset, lanes, storage), storage), best)
            store(peaks, cell, best)
            cell += lanes


@fused
def _walk_planes(gate: Gate, strip: Strip, peaks: Region, cutoff: Vector, storage: Storage) -> None:
    """With several anchors a cell, each one's peaks are found in spare room, and then spread out."""
    anchors, count, lanes = strip.anchors, strip.count, storage.plane_lanes
    own = strip.first_peak if anchors == 1 else _peak_count(gate)
    for anchor in range(anchors):
        if anchors > 1:
            _clear(peaks, own, count, cutoff, storage)
        first = strip.first_window + anchor * strip.windows
        _plane_peaks(gate, strip, first, part(peaks, own, count), cutoff, storage)
        target = strip.first_peak + anchor
        for start in range(0, count if anchors > 1 else 0, lanes):
            if any_lane(load(peaks, own + start, lanes) >= to_keys(cutoff, storage)):
                for cell in range(start, min(start + lanes, count)):
                    peaks[target + cell * anchors] = peaks[own + cell]


@fused
def _walk_cells(gate: Gate, strip: Strip, peaks: Region, cutoff: Vector, storage: Storage) -> bool:
    """True if any anchor passes. Spare lanes spill onto later cells' peaks, which are not yet set."""
    data, lanes, pitch, anchors = gate.source[0].data, storage.row_lanes, strip.pitch, strip.anchors
    offset, peak = strip.offset, strip.first_peak
    for _ in range(strip.count if anchors <= _FEW_LANES else 0):  # A short store seldom spans two lines.
        store(peaks, peak, to_keys(fetch(data, offset, _FEW_LANES, storage), storage))
        offset, peak = offset + pitch, peak + anchors
    for _ in range(strip.count if anchors > _FEW_LANES else 0):
        store(peaks, peak, to_keys(fetch(data, offset, lanes, storage), storage))
        offset, peak = offset + pitch, peak + anchors
    store(peaks, peak, splat(lowest_key(cutoff), lanes))
    for start in range(strip.first_peak, peak, storage.plane_lanes):
        if any_lane(load(peaks, start, storage.plane_lanes) >= to_keys(cutoff, storage)):
            return True
    return False


@fused
def _walk_scalars(gate: Gate, strip: Strip, peaks: Region, storage: Storage) -> None:
    data, pitch, anchors = gate.source[0].data, strip.pitch, strip.anchors
    for index in range(anchors * strip.windows):
        window = gate.windows[strip.first_window + index]
        first_peak = strip.first_peak + quotient(index, strip.windows)
        mask = window.mask
        while mask:
            offset = strip.offset + window.offset + lowest_bit(mask) * storage.lane_stride
            for cell in range(strip.count):
                key = to_keys(fetch(data, offset + cell * pitch, 0, storage), storage)
                peaks[first_peak + cell * anchors] = larger(key, peaks[first_peak + cell * anchors])
            mask &= mask - 1


@fused
def find_peaks(gate: Gate, peaks: Region, cutoff: Vector, storage: Storage) -> None:
    """As keys. A peak below the cutoff may be left at the lowest key."""
    _clear(peaks, 0, _peak_count(gate) + storage.plane_lanes, cutoff, storage)
    is_busy = False  # Objects span strips, so after a busy one a first look at the whole is seldom worth it.
    for index in range(len(gate.strips)):
        strip = gate.strips[index]
        if strip.walk == Walk.SCALAR.value:
            _walk_scalars(gate, strip, peaks, storage)
        elif strip.walk == Walk.PLANES.value:
            _walk_planes(gate, strip, peaks, cutoff, storage)
        elif strip.walk == Walk.COLUMN.value:
            _walk_column(gate, strip, peaks, cutoff, storage)
        elif not is_busy and not _may_pass(gate, strip, 0, strip.count, cutoff, storage):
            continue
        elif strip.walk == Walk.CELLS.value:
            is_busy = _walk_cells(gate, strip, peaks, cutoff, storage)
        else:
            is_busy = _walk_groups(gate, strip, peaks, cutoff, storage)
