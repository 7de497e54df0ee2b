"""One plan's tables and one engine's scratch, as the kernels that select boxes see them."""

import ctypes
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from boxdecode.abi.binding import Buffer
from boxdecode.abi.overlaps import Suppressor
from boxdecode.abi.scanning import Bound, Field, Gate
from boxdecode.abi.spans import F32, I32, U8, Span, blank_span, struct

BOXES, SCORES, CLASS_IDS, COUNT, TASK_OUTPUTS = range(5)  # Each task's output follows, in order.
LEVELS = 4
BATCH = 8
AUDIT_PERIOD = 64  # One frame in this many skips no cell.
CLASS_LANES = 8
DFL_BINS = 16
SORT_BINS = 2048
SORT_FEW = 24  # Insertion sort is quicker than another split.


class Rule(IntEnum):
    """How a score is made."""

    CLASS = 0
    OBJECTNESS = 1  # objectness times class
    SOFTMAX = 2
    LISTED = 3  # The model has chosen: one channel holds the score, and another the class id.
    MEAN = 4  # the geometric mean of objectness and class


class Suspicion(IntEnum):
    OBJECTNESS = 0
    SCORE = 1
    CLASS_ID = 2
    COORDINATE = 3


@struct
class HeadState(ctypes.Structure):
    """One level: where its channels lie, and the priors that its boxes are relative to."""

    gate: Gate
    bound: Bound
    boxes: Field
    scores: Field
    extra: Field
    sizes: Field  # the box's last terms, if they are apart; otherwise its count is 0
    width: int
    anchors_per_cell: int
    x_stride: F32
    y_stride: F32
    cell_offset: F32  # where in its cell an anchor stands
    is_sigmoid: bool
    priors: Span[F32]  # each anchor's size, which is 1 if there are none; or a table of whole boxes
    has_prior_table: bool
    prior_step: F32  # between cells, in the priors' units
    centre_variance: F32
    size_variance: F32
    clamp: F32  # the greatest log of a size over its prior's
    cell_scale: F32  # how many cells wide the range of an anchor's centre is
    near_edge: F32  # A formula that clips keeps a box within these.
    right_edge: F32
    bottom_edge: F32


@struct
class Site(ctypes.Structure):
    """A candidate: its anchor, and once it is decoded, its box in model pixels."""

    head: int
    y: int
    x: int
    anchor: int
    label: I32
    score: F32
    left: F32
    top: F32
    right: F32
    bottom: F32
    width: F32
    height: F32


@struct
class Axis(ctypes.Structure):
    """Model pixels to image pixels."""

    offset: float
    factor: float
    size: float


@struct
class Queue(ctypes.Structure):
    """`keys` must be filled in order of index: then a run of equal ranks is already sorted."""

    keys: Span[int]
    spare: Span[int]
    bins: Span[I32]
    ends: Span[I32]  # a stack of the ends of the ranges still to be sorted, nearest on top
    depth: int
    taken: int
    ready: int


@struct
class Heap(ctypes.Structure):
    keys: Span[int]
    size: int


@struct
class Blend(ctypes.Structure):
    """Weighted NMS: the candidates of this frame that belong to a kept box."""

    threshold: float
    members: Span[Site]
    owners: Span[I32]  # each member's slot
    count: int
    weights: Span[float]  # by slot: the sum of its members' scores
    sums: Span[float]  # the same of their corners, times their scores


def new_queue(capacity: int) -> Queue:
    return Queue(
        keys=blank_span(np.int64, capacity),
        spare=blank_span(np.int64, capacity),
        bins=blank_span(np.int32, SORT_BINS + 1),
        ends=blank_span(np.int32, 2 * capacity // SORT_FEW + 64),
    )


@struct
class Job(ctypes.Structure):
    """All that `select` works with. It lives as long as its engine, and is reused for each frame."""

    heads: Span[HeadState]
    outputs: Span[Buffer]
    x_axis: Axis
    y_axis: Axis
    # Scores
    rule: int
    threshold: F32  # the least of any class
    class_cutoff: F32  # No class value below it can reach the threshold.
    background: int  # -1 if there is none
    floors: Span[F32]  # by class: the least score to keep; infinite if the class is not wanted
    rescore: Callable[[Job, int, int, int], int]
    next_label: Callable[[Job, Site, int, bool], int]
    multi_label: bool
    anchor_limit: int  # Of a list, only this many rows are in use.
    peaks: Span[U8]
    row: Span[F32]  # one anchor's classes, then -inf up to a whole vector
    labels: Span[I32]  # by anchor
    queue: Queue
    later_labels: Heap
    # Skipping cells
    skips_cells: bool
    skim: Callable[[Job], int]
    frames: int
    skipped: int  # anchors whose classes this frame has not read
    refuted_port: int  # that of a bound which has contradicted its classes; -1 if none has
    # Boxes
    formula: Callable[[HeadState, Site, Span[F32]], None]
    terms: Span[F32]
    columns: Span[I32]  # where the formula's four terms lie; empty if they come in order
    keeps_all: bool  # invalid boxes too, for a trial
    admit: Callable[[Suppressor], bool]
    suppressor: Suppressor
    suppresses: bool
    class_agnostic: bool
    rounds: bool
    rounds_boxes: bool
    gives_corners: bool  # float32 XYXY instead of XYWH
    # A task may have the last word on each box. It gets its own state, and the slot that the box would take.
    sieve: Callable[[int, Job, Site, int], bool]
    sieve_state: int  # 0 if there is no sieve
    sieved: int  # boxes so far in this frame
    blend: Blend
    kept: Span[Site]
    capacity: int  # of the outputs. `kept` may have spare slots.
    count: int
    clears_tails: bool
    # A value past these limits shows that the tensors are misread. The last such is noted, for a refusal.
    probability_limit: F32
    coordinate_limit: F32
    suspect_head: int  # -1 if there is none
    suspicion: int
    suspect_value: F32
