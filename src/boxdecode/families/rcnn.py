"""Region proposals: five fixed levels of three anchors a cell."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from boxdecode import checks
from boxdecode.abi.job import LEVELS
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.families.recipe import Family, HeadPorts, Level, Recipe, share_channels
from boxdecode.params import Params, ScoreActivation
from boxdecode.tensors.tables import exponential_table

GRIDS = (136, 68, 34, 17, 9)
STRIDES = (4, 8, 16, 32, 60)  # The last really is 60.
ANCHORS = 3
QUOTA_LIMIT = 16384


def anchor_sizes(level: int) -> Array:
    """(width, height) pairs. Each is rounded, and only then doubled."""
    root, base = np.sqrt(np.float32(2)), np.float32(16)
    halves = np.array([base * root, base, base / root]) * np.float32(1 << level)
    widths = np.floor(halves + np.float32(0.5)) * 2
    return checks.frozen(np.stack([widths, widths[::-1]], axis=1))


def pyramid_level(area: int) -> int:
    # The float32 step and the 1e-6 are specified, and a simpler formula could move a boundary.
    octaves = float(np.float32(math.log2(math.sqrt(area) / 224.0)))
    return min(max(math.floor(octaves + 4.0 + 1e-6), 2), 5) - 2


def _least_area(level: int) -> int:
    return bisect_left(range(2**24), level, lo=1, key=pyramid_level)


_LEVEL_AREAS = checks.frozen(np.array([_least_area(level) for level in range(1, LEVELS)], np.float32))


def _level(params: Params, index: int, head: HeadPorts) -> Level:
    port, stride = head.boxes, STRIDES[index]
    if port == head.scores:
        raise BoxDecodeError("heads", f"got port {port.index} twice; give separate box and score ports")
    channels = share_channels(params, head, {"boxes": 4, "scores": 1}, ANCHORS)
    exponentials = exponential_table(port.dtype, port.quantization) if port.dtype.itemsize == 1 else None
    return Level(channels, (stride, stride), ANCHORS, anchor_sizes(index), exponentials)


def _prepare(params: Params, heads: Sequence[HeadPorts]) -> Recipe:
    if params.num_classes != 1:
        raise checks.refusal("num_classes", params.num_classes, "proposals have one class, so give 1")
    if (grids := [head.boxes.grid for head in heads]) != [(side, side) for side in GRIDS]:
        raise checks.refusal("heads", grids, f"give five square heads of {GRIDS} cells, in that order")
    quota = params.rcnn_per_level_topk
    if quota and params.max_detections != LEVELS * quota:
        rule = f"with rcnn_per_level_topk={quota}, give {LEVELS * quota}"
        raise checks.refusal("max_detections", params.max_detections, rule)
    levels = [_level(params, index, head) for index, head in enumerate(heads)]
    return Recipe(levels, "anchor_deltas", level_areas=_LEVEL_AREAS)


RCNN_PROPOSALS = Family(
    _prepare, activations=(ScoreActivation.SIGMOID,), iou=0.7, options=("rcnn_per_level_topk",)
)
