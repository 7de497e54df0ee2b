"""Cut a port's scores into the strips and windows that `kernels.peaks` walks."""

from functools import lru_cache

import numpy as np

from boxdecode.abi.scanning import PROBE_BYTES, PROBE_PERIOD, ROWS, Strip, Walk, Window
from boxdecode.checks import Array, frozen
from boxdecode.samples import distinct
from boxdecode.tensors.layouts import BLOCK, Layout, Strided, Tiled
from boxdecode.tensors.port import Port

# A strip that is probed is cut to about this size, since one passing score has all of it looked at again.
_STRETCH_BYTES, _STRETCH_CELLS = 4096, 256


def _windows(layout: Layout, channels: Array, lanes: int) -> tuple[Array, Array]:
    """The first channel of each window, and which of its lanes are wanted."""
    if isinstance(layout, Tiled):
        firsts, owner = np.unique(channels - layout.lane(channels), return_inverse=True)
        return firsts, np.bincount(owner, 1 << layout.lane(channels)).astype(np.int64)
    firsts = distinct(channels - (channels - channels[0]) % lanes)
    # The last window steps back over wanted channels, rather than read on into others.
    firsts = np.minimum(firsts, max(channels[-1] + 1 - lanes, channels[0]))
    return firsts, np.isin(firsts[:, None] + np.arange(lanes), channels) @ (1 << np.arange(lanes))


def _probes(port: Port, pitch: int, channels: Array) -> tuple[Array, Array]:
    """The same for the stretches that are worth a probe."""
    layout, storage = port.layout, port.storage
    lane = np.arange(storage.probe_lanes)
    firsts, masks = _windows(layout, distinct(channels), storage.row_lanes)
    width = (np.ptp(channels) + 1) * storage.size
    is_narrow = pitch in (2, 4, 8) and width < pitch and isinstance(layout, Strided)  # as a face's two scores
    if (
        is_narrow or pitch in (PROBE_BYTES // ROWS, PROBE_PERIOD)
    ) and pitch <= storage.row_lanes * storage.size:
        # A cell is one window. Of byte planes, a probe looks at the high one.
        if storage.byte_planes:
            return firsts, masks << BLOCK
        return firsts, (masks[:, None] >> lane % (pitch // storage.size) & 1) @ (1 << lane)
    is_all_scores = channels.size * storage.size == pitch == width
    if is_all_scores and (isinstance(layout, Strided) or channels.size == layout.shape[2]):
        return firsts[:1], np.array([(1 << storage.probe_lanes) - 1])
    return firsts[:0], masks[:0]


def _cut_runs(starts: Array, lengths: Array, piece: int) -> Array:
    """The starts of pieces of that length. A run's last piece takes what is left over."""
    pieces = np.maximum(lengths // piece, 1)
    within_run = np.arange(pieces.sum()) - np.repeat(pieces.cumsum() - pieces, pieces)
    cut: Array = np.repeat(starts, pieces) + within_run * piece
    return cut


def _walk(port: Port, pitch: int, channels: Array, run_length: int) -> Walk:
    storage, (anchors, classes) = port.storage, channels.shape
    if pitch == storage.size and run_length >= storage.plane_lanes:
        return Walk.PLANES
    if port.layout.channel_stride != storage.lane_stride:
        return Walk.GATHER
    if classes > 1:
        return Walk.ROWS
    firsts, _ = _windows(port.layout, channels[:, 0], storage.row_lanes)
    fills_lanes = len(firsts) == 1 and (channels[:, 0] == firsts[0] + np.arange(anchors)).all()
    return Walk.CELLS if anchors > 1 and fills_lanes else Walk.GATHER


def _window_table(layout: Layout, cells: Array, firsts: Array, masks: Array) -> tuple[Array, Array]:
    """A row of windows for each kind of run, relative to its first window; and each run's row."""
    y, x = np.divmod(cells, layout.shape[1])
    _, examples, kinds = np.unique(layout.run_kinds(y, x), return_index=True, return_inverse=True)
    offsets = layout.offsets(y[examples, None], x[examples, None], firsts)
    table = np.zeros(offsets.shape, Window)
    table["offset"], table["mask"] = offsets - offsets[:, :1], masks
    return table, kinds


def _sweep_channels(port: Port, channels: Array, split: int, first_peak: int) -> tuple[Array, Array]:
    """`channels` is by anchor and class. Evenly spaced anchors come as `split` cells of one anchor each."""
    layout, storage, (height, width) = port.layout, port.storage, port.grid
    cells, pitch, anchors = layout.run_starts(), layout.pitch // split, len(channels)
    lengths = np.diff(cells, append=height * width)
    walk = _walk(port, pitch, channels, lengths[0] * split)
    lanes = storage.row_lanes if walk != Walk.PLANES and layout.channel_stride == storage.lane_stride else 1

    parts = [_windows(layout, numbers, lanes) for numbers in channels]
    each = max(len(firsts) for firsts, _ in parts)  # An anchor with fewer windows repeats some.
    parts = [(np.resize(firsts, each), np.resize(masks, each)) for firsts, masks in parts]
    if lanes > 1:
        parts.append(_probes(port, pitch, channels))
    firsts, masks = map(np.concatenate, zip(*parts, strict=True))
    probes = len(firsts) - anchors * each
    if probes:
        piece = min(ROWS * -(-_STRETCH_BYTES // (ROWS * layout.pitch)), _STRETCH_CELLS)
        cells = _cut_runs(cells, lengths, piece)
    elif walk == Walk.GATHER and anchors * each == 1:
        walk = Walk.COLUMN
    windows, kinds = _window_table(layout, cells, firsts, masks)

    strips = np.zeros(len(cells), Strip)
    strips["walk"] = walk
    strips["offset"] = layout.offsets(*np.divmod(cells, width), firsts[0])
    strips["pitch"] = pitch
    strips["count"] = np.diff(cells, append=height * width) * split
    strips["anchors"] = anchors
    strips["first_peak"] = first_peak + cells * split * anchors
    strips["first_window"] = kinds * len(firsts)
    strips["windows"] = each
    strips["probes"] = probes
    if isinstance(layout, Strided) and (walk in (Walk.ROWS, Walk.CELLS) or probes):
        reach = windows["offset"].max() + lanes * layout.itemsize
        strips = _stop_at_end(strips, layout.nbytes - strips["offset"] - reach)
    strips["walk"][strips["count"] < ROWS] = Walk.SCALAR
    return strips, windows.ravel()


def _stop_at_end(strips: Array, room: Array) -> Array:
    """Leave to the scalar walk the cells whose windows would run past the tensor's last byte."""
    pitch = strips["pitch"][0]
    safe = np.clip(room // pitch + 1, 0, strips["count"]) if pitch > 0 else strips["count"] * (room >= 0)
    tails = strips.copy()
    tails["walk"] = Walk.SCALAR
    tails["count"] -= safe
    tails["offset"] += safe * pitch
    tails["first_peak"] += safe * strips["anchors"]
    strips["count"] = safe
    both = np.concatenate([strips, tails])
    nonempty: Array = both[both["count"] > 0]
    return nonempty


def plan_sweep(port: Port, groups: list[Array]) -> tuple[Array, Array]:
    """Strips and windows. Each group lists channels by anchor.

    Each gets a peak for each anchor, after those of the group before.
    """
    return _planned(port, tuple(tuple(map(tuple, group.tolist())) for group in groups))


@lru_cache(maxsize=16)  # The judge plans each reading that it tries, and they mostly scan the same.
def _planned(port: Port, groups: tuple[tuple[tuple[int, ...], ...], ...]) -> tuple[Array, Array]:
    layout = port.layout
    strips: list[Array] = []
    windows: list[Array] = []
    for index, channels in enumerate(map(np.array, groups)):
        anchors = len(channels)
        spacing = int(channels[-1, 0] - channels[0, 0]) // max(anchors - 1, 1) * layout.channel_stride
        split = anchors if isinstance(layout, Strided) and layout.pitch == anchors * spacing else 1
        own, more = _sweep_channels(
            port, channels[::split], split, index * anchors * port.grid[0] * port.grid[1]
        )
        own["first_window"] += sum(map(len, windows))
        strips.append(own)
        windows.append(more)
    return frozen(np.concatenate(strips)), frozen(np.concatenate(windows))
