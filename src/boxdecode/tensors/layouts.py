"""Where each element of an H, W, C tensor lies. Offsets count from the tensor's lowest byte."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boxdecode.checks import Array

BLOCK = 16


def _padded(channels: Any) -> Any:
    return -(-channels // BLOCK) * BLOCK


@dataclass(frozen=True)
class Strided:
    """Dense, padded, NCHW and every other NumPy view. With no tensor arithmetic, it may have any rank."""

    shape: tuple[int, ...]
    itemsize: int
    strides: tuple[int, ...]

    @property
    def origin(self) -> int:
        return -sum(min(stride, 0) * (n - 1) for n, stride in zip(self.shape, self.strides, strict=True))

    @property
    def nbytes(self) -> int:
        axes = zip(self.shape, self.strides, strict=True)
        return self.itemsize + sum(abs(stride) * (n - 1) for n, stride in axes)

    @property
    def pitch(self) -> int:
        """Bytes between the cells of a run."""
        height, width, channels = self.shape
        if height == width == 1:  # As if more followed, so that its anchors count as evenly spaced.
            return channels * self.channel_stride
        return self.strides[1 if width > 1 else 0]

    @property
    def channel_stride(self) -> int:
        return self.strides[2] if self.shape[2] > 1 else self.itemsize

    def offsets(self, y: Any, x: Any, channel: Any) -> Array:
        return np.asarray(self.origin + y * self.strides[0] + x * self.strides[1] + channel * self.strides[2])

    def run_kinds(self, y: Array, x: Array) -> Array:
        return np.zeros_like(y)

    def run_starts(self) -> Array:
        """The first cell of each run of evenly spaced cells, in row-major order."""
        height, width, _ = self.shape
        return np.arange(1 if self.strides[0] == width * self.pitch or width == 1 else height) * width


@dataclass(frozen=True)
class Tiled:
    """MlaCBlocked: channel slices of tiles of 16-channel blocks. A block has a plane for each byte."""

    shape: tuple[int, ...]
    itemsize: int
    tile: tuple[int, ...]

    @property
    def run_width(self) -> int:
        """Along a row, cells are `pitch` bytes apart within each run of this many."""
        return self.tile[1]

    @property
    def nbytes(self) -> int:
        (height, width, channels), depth = self.shape, self.tile[2]
        stored_channels: int = channels // depth * _padded(depth) + _padded(channels % depth)
        return self.itemsize * height * width * stored_channels

    @property
    def pitch(self) -> int:
        return BLOCK * self.itemsize

    @property
    def channel_stride(self) -> int:
        """Within a block."""
        return 1

    def cell_terms(self, y: Any, x: Any) -> tuple[Array, Array, Array]:
        """A cell's byte offset within a block, the cells before its tile, and the cells in its tile."""
        (height, width, _), (tile_height, tile_width, _) = self.shape, self.tile
        top, left = y - y % tile_height, x - x % tile_width
        rows, columns = np.minimum(tile_height, height - top), np.minimum(tile_width, width - left)
        return ((y - top) * columns + x - left) * self.pitch, top * width + left * rows, rows * columns

    def channel_terms(self, channel: Any) -> tuple[Array, Array, Array]:
        """A channel's own offset, and the bytes it adds for each cell before the tile and in the tile."""
        (height, width, channels), depth = self.shape, self.tile[2]
        index, within = np.divmod(channel, depth)
        own = self.itemsize * index * height * width * _padded(depth) + within % BLOCK
        return (
            own,
            self.itemsize * _padded(np.minimum(depth, channels - index * depth)),
            within // BLOCK * self.pitch,
        )

    def row_bands(self) -> list[Array]:
        """Row numbers in groups small enough that a table of their elements' offsets stays small."""
        height, width, channels = self.shape
        return np.array_split(np.arange(height), min(height, height * width * channels // 2**16 + 1))

    def run_kinds(self, y: Array, x: Array) -> Array:
        """Equal for cells whose channels lie at the same distances from each other."""
        _, before, inside = self.cell_terms(y, x)
        has_shallow_slice = _padded(self.shape[2] % self.tile[2]) not in (0, _padded(self.tile[2]))
        return before if has_shallow_slice and self.shape[2] > self.tile[2] else inside

    def lane(self, channel: Any) -> Array:
        return np.asarray(channel % self.tile[2] % BLOCK)

    def offsets(self, y: Any, x: Any, channel: Any) -> Array:
        """Of the low byte."""
        place, before, inside = self.cell_terms(y, x)
        own, per_cell_before, per_cell_inside = self.channel_terms(channel)
        return np.asarray(place + own + before * per_cell_before + inside * per_cell_inside)

    def run_starts(self) -> Array:
        (height, width, _), (tile_height, tile_width, _) = self.shape, self.tile
        rows = np.arange(0, height, tile_height if tile_width >= width else 1)
        return (rows[:, None] * width + np.arange(0, width, tile_width)).ravel()


@dataclass(frozen=True)
class PixelTiled(Tiled):
    """MlaUnblocked: the same tiles, but in each of them a cell's blocks adjoin."""

    @property
    def pitch(self) -> int:
        return int(self.itemsize * _padded(min(self.shape[2], self.tile[2])))

    @property
    def _has_one_pitch(self) -> bool:
        """Not if the last slice has fewer blocks than the others."""
        return self.itemsize * _padded(self.shape[2] % self.tile[2]) in (0, self.pitch)

    @property
    def run_width(self) -> int:
        return self.tile[1] if self._has_one_pitch else 1

    def cell_terms(self, y: Any, x: Any) -> tuple[Array, Array, Array]:
        """As if each cell were a tile."""
        place, before, inside = super().cell_terms(y, x)
        return np.zeros_like(place), before + place // self.pitch, np.ones_like(inside)

    def channel_terms(self, channel: Any) -> tuple[Array, Array, Array]:
        own, per_cell_before, _ = super().channel_terms(channel)
        return own, per_cell_before, channel % self.tile[2] // BLOCK * BLOCK * self.itemsize

    def run_starts(self) -> Array:
        return super().run_starts() if self._has_one_pitch else np.arange(self.shape[0] * self.shape[1])


type Layout = Strided | Tiled


def dense_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    strides = [itemsize]
    for length in shape[:0:-1]:
        strides.insert(0, strides[0] * length)
    return tuple(strides)
