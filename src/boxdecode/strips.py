"""Cut a port's scores into the strips and windows that `kernels.scan` walks."""

from dataclasses import dataclass

import numpy as np

from boxdecode.checks import Array, frozen
from boxdecode.kernels.scan import Strip, Walk, Window
from boxdecode.kernels.storage import ROWS, Storage
from boxdecode.tensors.layouts import Layout, Strided, Tiled
from boxdecode.tensors.port import Port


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


def _sweep_channels(port: Port, channels: Array, per_cell: int, first_peak: int, peak_step: int) -> Sweep:
    """For one anchor of each cell; or for all `per_cell` of them, where they are evenly spaced."""
    layout, storage, (height, width) = port.layout, storage_of(port), port.grid
    cells, pitch = layout.run_starts(), layout.pitch // per_cell
    counts = np.diff(cells, append=height * width) * per_cell
    if pitch == layout.itemsize and peak_step == 1 and counts[0] >= storage.plane_lanes:
        walk, lanes = Walk.PLANES, 1
    elif layout.channel_stride == storage.lane_stride:
        walk, lanes = Walk.ROWS, storage.row_lanes
    else:
        walk, lanes = Walk.SCALAR, 1
    firsts, masks = _windows(layout, channels, lanes)
    offsets = layout.offsets(*np.divmod(cells[:, None], width), firsts)
    distinct, kinds = np.unique(offsets - offsets[:, :1], axis=0, return_inverse=True)
    windows = np.zeros(distinct.shape, Window)
    windows["offset"], windows["mask"] = distinct, masks

    strips = np.zeros(len(cells), Strip)
    strips["walk"], strips["offset"], strips["pitch"], strips["count"] = walk, offsets[:, 0], pitch, counts
    strips["first_peak"], strips["peak_step"] = first_peak + cells * per_cell * peak_step, peak_step
    strips["first_window"] = kinds.ravel() * len(firsts)
    strips["end_window"] = strips["first_window"] + len(firsts)
    if walk == Walk.ROWS:
        if isinstance(layout, Strided):
            strips = _stop_at_end(strips, layout.nbytes - offsets.max(axis=1) - lanes * layout.itemsize)
        strips["walk"][strips["count"] < ROWS] = Walk.SCALAR
    return Sweep(strips, windows.ravel())


def _stop_at_end(strips: Array, room: Array) -> Array:
    """Leave to the scalar walk the anchors whose windows would run past the tensor's last byte."""
    pitch = strips["pitch"][0]
    safe = np.clip(room // pitch + 1, 0, strips["count"]) if pitch > 0 else strips["count"] * (room >= 0)
    tails = strips.copy()
    tails["walk"] = Walk.SCALAR
    tails["count"] -= safe
    tails["offset"] += safe * pitch
    tails["first_peak"] += safe * strips["peak_step"]
    strips["count"] = safe
    both = np.concatenate([strips, tails])
    nonempty: Array = both[both["count"] > 0]
    return nonempty


def plan_sweep(port: Port, groups: list[Array]) -> Sweep:
    """Each group lists channels by anchor. It gets a peak for each anchor, after the group before."""
    layout, sweeps = port.layout, []
    for index, channels in enumerate(groups):
        per_cell = len(channels)
        first_peak = index * per_cell * port.grid[0] * port.grid[1]
        spacing = int(channels[-1, 0] - channels[0, 0]) // max(per_cell - 1, 1) * layout.channel_stride
        if per_cell == 1 or (isinstance(layout, Strided) and layout.pitch == per_cell * spacing):
            sweeps.append(_sweep_channels(port, channels[0], per_cell, first_peak, 1))
        else:
            sweeps += [
                _sweep_channels(port, own, 1, first_peak + a, per_cell) for a, own in enumerate(channels)
            ]
    earlier_windows = 0
    for sweep in sweeps:
        sweep.strips["first_window"] += earlier_windows
        sweep.strips["end_window"] += earlier_windows
        earlier_windows += len(sweep.windows)
    strips, windows = zip(*((sweep.strips, sweep.windows) for sweep in sweeps), strict=True)
    return Sweep(frozen(np.concatenate(strips)), frozen(np.concatenate(windows)))
