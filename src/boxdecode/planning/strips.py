"""Cut a port's scores into the strips and windows that `kernels.peaks` walks."""

from dataclasses import dataclass

import numpy as np

from boxdecode.checks import Array, frozen
from boxdecode.kernels.gate import Strip, Walk, Window
from boxdecode.kernels.storage import PROBE_BYTES, PROBE_PERIOD, ROWS, Storage
from boxdecode.tensors.layouts import BLOCK, Layout, Strided, Tiled
from boxdecode.tensors.port import Port

_STRETCH = 4096  # bytes
_STRETCH_CELLS = 256
_SMALL_TILE = 2**16


@dataclass(frozen=True)
class Sweep:
    strips: Array
    windows: Array


def storage_of(port: Port) -> Storage:
    return Storage(port.dtype.name, isinstance(port.layout, Tiled) and port.dtype.itemsize == 2)


def _windows(layout: Layout, channels: Array, lanes: int) -> tuple[Array, Array]:
    """The first channel of each window, and which of its lanes are wanted."""
    if isinstance(layout, Tiled):
        firsts, owner = np.unique(channels - layout.lane(channels), return_inverse=True)
        return firsts, np.bincount(owner, 1 << layout.lane(channels)).astype(np.int64)
    firsts = np.unique(channels - (channels - channels[0]) % lanes)
    # The last window steps back over wanted channels, rather than read on into others.
    firsts = np.minimum(firsts, max(channels[-1] + 1 - lanes, channels[0]))
    return firsts, np.isin(firsts[:, None] + np.arange(lanes), channels) @ (1 << np.arange(lanes))


def _probes(port: Port, pitch: int, channels: Array) -> tuple[Array, int]:
    """The first channel of each stretch that is worth a probe, and the probe mask that they share."""
    layout, storage = port.layout, storage_of(port)
    firsts, masks = _windows(layout, np.unique(channels), storage.row_lanes)
    lane = np.arange(storage.probe_lanes)
    fills_window = pitch in (PROBE_BYTES // ROWS, PROBE_PERIOD) and pitch <= storage.row_lanes * storage.size
    if fills_window and (masks == masks[0]).all():
        bits = (
            masks[0] << BLOCK >> lane if storage.byte_planes else masks[0] >> lane % (pitch // storage.size)
        )
        return firsts, int((bits & 1) @ (1 << lane))
    is_all_scores = channels.size * storage.size == pitch == (np.ptp(channels) + 1) * storage.size
    if isinstance(layout, Strided) and is_all_scores:
        return firsts[:1], (1 << storage.probe_lanes) - 1
    return firsts[:0], 0


def _cut_runs(starts: Array, lengths: Array, piece: int) -> Array:
    """The starts of pieces of that length. A run's last piece takes what is left over."""
    pieces = np.maximum(lengths // piece, 1)
    cut: Array = (
        np.repeat(starts - (pieces.cumsum() - pieces) * piece, pieces) + np.arange(pieces.sum()) * piece
    )
    return cut


def _sweep_channels(port: Port, channels: Array, split: int, first_peak: int) -> Sweep:
    """`channels` is by anchor and class. Evenly spaced anchors come as `split` cells of one anchor each."""
    layout, storage, (height, width) = port.layout, storage_of(port), port.grid
    cells, pitch, anchors = layout.run_starts(), layout.pitch // split, len(channels)
    counts = np.diff(cells, append=height * width) * split
    if pitch == layout.itemsize and anchors == 1 and counts[0] >= storage.plane_lanes:
        walk, lanes = Walk.PLANES, 1
    elif layout.channel_stride == storage.lane_stride:
        walk, lanes = Walk.ROWS if channels.shape[1] > 1 else Walk.GATHER, storage.row_lanes
    else:
        walk, lanes = Walk.GATHER, 1
    own = [_windows(layout, numbers, lanes) for numbers in channels]
    each = max(len(firsts) for firsts, _ in own)  # An anchor with fewer windows repeats some.
    probes, probe_mask = _probes(port, pitch, channels) if lanes > 1 else (channels[0, :0], 0)
    firsts, masks = (
        np.concatenate([*(np.resize(part, each) for part in parts), probes])
        for parts in zip(*own, strict=True)
    )
    if len(probes) == 1:
        cells = _cut_runs(
            cells, counts // split, min(ROWS * -(-_STRETCH // (ROWS * layout.pitch)), _STRETCH_CELLS)
        )
        counts = np.diff(cells, append=height * width) * split
    y, x = np.divmod(cells, width)
    _, examples, kinds = np.unique(layout.run_kinds(y, x), return_index=True, return_inverse=True)
    origins = layout.offsets(y, x, firsts[0])
    distinct = layout.offsets(y[examples, None], x[examples, None], firsts) - origins[examples, None]
    windows = np.zeros(distinct.shape, Window)
    windows["offset"], windows["mask"] = distinct, masks

    strips = np.zeros(len(cells), Strip)
    strips["walk"], strips["offset"], strips["pitch"], strips["count"] = walk, origins, pitch, counts
    strips["anchors"], strips["first_peak"] = anchors, first_peak + cells * split * anchors
    strips["first_window"], strips["windows"] = kinds * len(firsts), each
    strips["probes"], strips["probe_mask"] = len(probes), probe_mask
    if len(probes):  # Reading a small strip straight through is quicker than group by group.
        steps = np.diff(distinct[:, -len(probes) :])
        is_even = (steps == steps[:, :1]).all(axis=1)
        is_stretch = is_even[kinds] & (steps[kinds, :1] == (counts * pitch)[:, None]).all(axis=1)
        sizes = len(probes) * counts * pitch
        strips["stretch"] = np.where(is_stretch & (sizes >= PROBE_BYTES) & (sizes <= _SMALL_TILE), sizes, 0)
    if isinstance(layout, Strided) and (walk == Walk.ROWS or len(probes)):
        strips = _stop_at_end(strips, layout.nbytes - origins - distinct.max() - lanes * layout.itemsize)
    strips["walk"][strips["count"] < ROWS] = Walk.SCALAR
    return Sweep(strips, windows.ravel())


def _stop_at_end(strips: Array, room: Array) -> Array:
    """Leave to the scalar walk the cells whose windows would run past the tensor's last byte."""
    pitch = strips["pitch"][0]
    safe = np.clip(room // pitch + 1, 0, strips["count"]) if pitch > 0 else strips["count"] * (room >= 0)
    strips["stretch"] *= safe == strips["count"]
    tails = strips.copy()
    tails["walk"] = Walk.SCALAR
    tails["count"] -= safe
    tails["offset"] += safe * pitch
    tails["first_peak"] += safe * strips["anchors"]
    strips["count"] = safe
    both = np.concatenate([strips, tails])
    nonempty: Array = both[both["count"] > 0]
    return nonempty


def plan_sweep(port: Port, groups: list[Array]) -> Sweep:
    """Each group lists channels by anchor. It gets a peak for each anchor, after the group before."""
    layout = port.layout
    strips: list[Array] = []
    windows: list[Array] = []
    for index, channels in enumerate(groups):
        anchors = len(channels)
        spacing = int(channels[-1, 0] - channels[0, 0]) // max(anchors - 1, 1) * layout.channel_stride
        split = anchors if isinstance(layout, Strided) and layout.pitch == anchors * spacing else 1
        sweep = _sweep_channels(port, channels[::split], split, index * anchors * port.grid[0] * port.grid[1])
        sweep.strips["first_window"] += sum(map(len, windows))
        strips.append(sweep.strips)
        windows.append(sweep.windows)
    return Sweep(frozen(np.concatenate(strips)), frozen(np.concatenate(windows)))
