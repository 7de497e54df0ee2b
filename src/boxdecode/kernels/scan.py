"""List a head's candidates: the anchors whose best raw score reaches the cutoff."""

import numpy as np

from boxdecode.abi.scanning import Gate, Storage
from boxdecode.abi.spans import U8, Span
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import (
    Region,
    Vector,
    any_lane,
    convert,
    fold_max,
    lane_bits,
    larger,
    load,
    lowest_bit,
    part,
    smaller,
    splat,
)
from boxdecode.kernels.best import drop_ties, last_place
from boxdecode.kernels.mathematics import sigmoid
from boxdecode.kernels.order import make_key
from boxdecode.kernels.peaks import find_peaks
from boxdecode.kernels.storage import (
    as_raw,
    from_keys,
    lowest_key,
    lowest_number,
    table_index,
    to_keys,
    to_values,
)

_LEAD_LANES = 16


@fused
def _values(gate: Gate, keys: Vector, storage: Storage) -> Vector:
    return to_values(from_keys(keys, storage), gate.zero_point, gate.scale, storage)


@fused
def _leaders(gate: Gate, peaks: Region, start: int, storage: Storage) -> int:
    """A bit for each anchor whose best class is near enough to its background."""
    passed = 0
    for lane in range(0, storage.plane_lanes, _LEAD_LANES):
        best = _values(gate, load(peaks, start + lane, _LEAD_LANES), storage)
        background = _values(gate, load(peaks, gate.anchors + start + lane, _LEAD_LANES), storage)
        passed |= lane_bits(best - background >= gate.least_lead) << lane
    return passed


@fused
def _collect(gate: Gate, peaks: Region, keys: Span[int], total: int, cutoff: Vector, storage: Storage) -> int:
    anchors, scores, first_anchor, lanes = gate.anchors, gate.scores, gate.first_anchor, storage.plane_lanes
    least = to_keys(cutoff, storage)
    for start in range(0, anchors, lanes):
        found = load(peaks, start, lanes)
        if not any_lane(found >= least):
            continue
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
    return total


@fused
def _list_visits(
    gate: Gate, peaks: Region, visits: Span[int], total: int, cutoff: Vector, storage: Storage
) -> int:
    """The anchors whose bound passes, is NaN, or is the head's highest. It stops once past the quota.

    So a bound that saturates loses nothing, one that is scaled wrongly is seen, and a constant lists all.
    """
    anchors, lanes = gate.anchors, storage.plane_lanes
    top = splat(lowest_key(cutoff), lanes)
    for start in range(0, anchors, lanes):
        top = larger(load(peaks, start, lanes), top)
    least = smaller(fold_max(top, lanes)[0], to_keys(cutoff, storage))
    for start in range(0, anchors, lanes):
        found = load(peaks, start, lanes)
        passes = found >= least
        if storage.is_float:
            passes = passes | (found <= to_keys(lowest_number(cutoff, storage), storage))
        if not any_lane(passes):
            continue
        passed = lane_bits(passes)
        if anchors - start < lanes:
            passed &= (1 << (anchors - start)) - 1
        while passed:
            visits[total] = gate.first_anchor + start + lowest_bit(passed)
            total += 1
            passed &= passed - 1
        if total > gate.quota:
            break
    return total


@kernel
def scan(gate: Gate, scratch: Span[U8], keys: Span[int], total: int, storage: Storage) -> int:
    """Append the head's candidates to `keys[:total]` in anchor order, and return the new total."""
    if not gate.is_open:
        return total
    peaks = as_raw(scratch, storage)
    cutoff = as_raw(gate.raw_cutoff, storage)
    find_peaks(gate, peaks, lowest_number(cutoff, storage) if gate.is_bound else cutoff, storage)
    if gate.is_bound:
        return _list_visits(gate, peaks, keys, total, cutoff, storage)
    if not gate.quota:
        return _collect(gate, peaks, keys, total, cutoff, storage)
    last, ties = last_place(gate, peaks, to_keys(cutoff, storage), storage)
    end = _collect(gate, peaks, keys, total, from_keys(last, storage), storage)
    return drop_ties(gate, peaks, part(keys, 0, end), total, last, ties)
