"""What the plan tells the scan about one head.

It cuts a port into *strips* of evenly spaced cells, and lists the *windows* of bytes that hold an anchor's
channels. So the scan knows no layout, and a window's mask keeps padding out.
"""

import ctypes
from collections.abc import Callable
from enum import IntEnum

from boxdecode.jit.structs import F32, U8, Span, struct
from boxdecode.kernels.bind import View


class Walk(IntEnum):
    SCALAR = 0
    ROWS = 1  # A vector holds channels of one anchor.
    PLANES = 2  # A vector holds one channel of neighbouring anchors.
    GATHER = 3  # The same, for a few anchors that may lie far apart.
    CELLS = 4  # A vector holds the one score of each of a cell's anchors.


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
