"""Everything that the stages share: one plan's tables, and one context's scratch."""

import ctypes
from collections.abc import Callable
from enum import IntEnum

from boxdecode.jit.compiler import fused
from boxdecode.jit.structs import F32, I32, U8, Span, struct
from boxdecode.jit.vectors import quotient
from boxdecode.kernels.bind import Buffer
from boxdecode.kernels.gate import Gate
from boxdecode.kernels.nms import Suppressor
from boxdecode.kernels.order import Heap, Queue
from boxdecode.kernels.read import Field

BOXES, SCORES, CLASS_IDS, COUNT, FIFTH = range(5)


class Rule(IntEnum):
    """How a score is made."""

    CLASS = 0
    OBJECTNESS = 1  # objectness times class
    SOFTMAX = 2
    LISTED = 3  # The model has chosen: one channel holds the score, and another the class id.
    BEST = 4  # the class alone, but one channel repeats the best of them, and only that is scanned


class Suspicion(IntEnum):
    OBJECTNESS = 0
    SCORE = 1
    CLASS_ID = 2
    COORDINATE = 3


@struct
class Head(ctypes.Structure):
    gate: Gate
    boxes: Field
    scores: Field
    extra: Field
    auxiliary: Field
    width: int
    anchors_per_cell: int
    x_stride: F32
    y_stride: F32
    cell_offset: F32  # where in its cell an anchor stands
    is_sigmoid: bool
    priors: Span[F32]  # anchor sizes, or a box for every anchor
    exponentials: Span[F32]  # by raw element of an 8-bit box port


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
class Job(ctypes.Structure):
    heads: Span[Head]
    outputs: Span[Buffer]
    x_axis: Axis
    y_axis: Axis
    # Scores
    rule: int
    threshold: F32
    class_cutoff: F32  # No class value below it can reach the threshold.
    background: int  # -1 if there is none
    wanted: Span[U8]  # by class
    rescore: Callable[["Job", int, int, int], int]
    next_label: Callable[["Job", Site, int, bool], int]
    multi_label: bool
    anchor_limit: int  # Of a list, only this many rows are in use.
    peaks: Span[U8]
    row: Span[F32]  # one anchor's classes, then -inf up to a whole vector
    labels: Span[I32]  # by anchor
    queue: Queue
    later_labels: Heap
    # Boxes
    formula: Callable[[Head, Site, Span[F32]], None]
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
    level_areas: Span[F32]  # the least area of each pyramid level but the first
    quota: int
    level_counts: Span[I32]
    kept: Span[Site]
    count: int
    clears_tails: bool
    # What a frame showed that its tensors cannot be what they were declared to be
    probability_limit: F32
    coordinate_limit: F32
    suspect_head: int  # -1 if there is none
    suspicion: int
    suspect_value: F32


@fused
def place(head: Head, index: int, site: Site) -> None:
    """Find the cell and anchor that a candidate's index stands for."""
    local = index - head.gate.first_anchor
    cell = local if head.anchors_per_cell == 1 else quotient(local, head.anchors_per_cell)
    site.anchor = local - cell * head.anchors_per_cell
    site.y = quotient(cell, head.width)
    site.x = cell - site.y * head.width


@fused
def suspect(job: Job, head: int, suspicion: int, value: F32) -> None:
    job.suspect_head, job.suspicion, job.suspect_value = head, suspicion, value


@fused
def read_at(field: Field, site: Site, values: Span[F32]) -> None:
    field.read(field, site.y, site.x, site.anchor, values)
