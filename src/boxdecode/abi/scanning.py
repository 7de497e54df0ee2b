"""What the plan tells the scan about one head.

It cuts a port into *strips* of evenly spaced cells, and lists the *windows* of bytes that hold an anchor's
channels. So the scan knows no layout, and a window's mask keeps padding out.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from boxdecode.abi.binding import View
from boxdecode.abi.spans import F32, I32, U8, Span, struct


class Walk(IntEnum):
    SCALAR = 0
    ROWS = 1  # A vector holds channels of one anchor.
    PLANES = 2  # A vector holds one channel of neighbouring anchors.
    GATHER = 3  # The same, for a few anchors that may lie far apart.
    CELLS = 4  # A vector holds the one score of each of a cell's anchors.
    COLUMN = 5  # `GATHER` for one score to a cell, with no probe.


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
    probes: int  # Each starts a stretch of cells that can be read as it lies.


@struct
class Window(ctypes.Structure):
    offset: int
    mask: int  # a bit for each lane that is a score; for a probe, over one `PROBE_PERIOD`


@struct
class Gate(ctypes.Structure):
    """One head's first test. Under a softmax, the best class must also lead the background."""

    source: Span[View]
    scan: Callable[[Gate, Span[U8], Span[int], int], int]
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
    quota: int  # Only this many of the best are listed; 0 for all. Not under a softmax.
    is_bound: bool  # Then it lists the anchors to visit, as plain indices.


ROWS = 8
PROBE_BYTES = 128
PROBE_PERIOD = 32  # A probe's mask repeats after this many bytes.
HALF_INFINITIES = {"bfloat16": 0x7F80, "float16": 0x7C00}


@dataclass(frozen=True)
class Storage:
    """What a kernel that touches raw elements is compiled for. Its integers are constants in that kernel."""

    dtype: str
    byte_planes: bool = False

    def __str__(self) -> str:
        return self.dtype + "_planes" * self.byte_planes

    @property
    def raw_dtype(self) -> np.dtype[Any]:
        return np.dtype("int16" if self.dtype in HALF_INFINITIES else self.dtype)

    @property
    def size(self) -> int:
        return self.raw_dtype.itemsize

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def is_int32(self) -> bool:
        """Its tiles are four planes of bytes. Only the reader meets them, so they have no variant."""
        return self.dtype == "int32"

    @property
    def lane_stride(self) -> int:
        """Bytes between the elements that one `fetch` reads."""
        return 1 if self.byte_planes else self.size

    @property
    def row_lanes(self) -> int:
        """Channels that the scan reads from one anchor at a time."""
        return 8 if self.size == 4 else 16

    @property
    def probe_lanes(self) -> int:
        return PROBE_PERIOD // self.lane_stride

    @property
    def plane_lanes(self) -> int:
        """Anchors that the scan reads from one channel at a time."""
        return 64 // self.size


@struct
class Field(ctypes.Structure):
    """The channels of a port that play one role, such as the box."""

    source: Span[View]
    read: Callable[[Field, int, int, int, Span[F32]], None]
    count: int
    zero_point: F32
    scale: F32
    origin: int
    # Strided ports, in bytes.
    row_stride: int
    column_stride: int
    anchor_stride: int
    channel_stride: int
    # Tiled ports: the terms of `MlaCBlocked`'s offset. Each channel also says how many adjoin it.
    width: int
    cell_terms: Span[I32]
    channel_terms: Span[int]


@struct
class Bound(ctypes.Structure):
    """A number for each anchor that none of its classes exceeds: their best, or their probabilities' sum."""

    gate: Gate  # Its quota is the most anchors that are worth a visit each.
    field: Field
    port: int
    low: F32  # A bound and its classes are compared within this range, where neither saturates.
    high: F32
    slack: F32  # how far rounding can part it from their best
    sum_slack: F32  # how much further from their sum
    is_proved: bool
    visit_count: int  # in this frame; 0 if the head is to be scanned in full


def peak_bytes(gate: Gate, cells: int) -> int:
    """The peaks, spare room for one to a cell, and padding for whole vectors."""
    return 4 * (gate.anchors * (1 + gate.has_background) + cells * (cells < gate.anchors) + 128)
