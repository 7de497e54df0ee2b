"""Region proposals: five fixed levels of three anchors a cell."""

from collections.abc import Sequence

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.enums import ScoreActivation
from boxdecode.errors import BoxDecodeError
from boxdecode.families.recipe import Family, Level, Recipe, Roles, share_channels
from boxdecode.params import Params

GRIDS = (136, 68, 34, 17, 9)
STRIDES = (4, 8, 16, 32, 60)  # The last really is 60.
ANCHORS = 3


def anchor_sizes(level: int) -> Array:
    """(width, height) pairs. Each is rounded, and only then doubled."""
    root, base = np.sqrt(np.float32(2)), np.float32(16)
    halves = np.array([base * root, base, base / root]) * np.float32(1 << level)
    widths = np.floor(halves + np.float32(0.5)) * 2
    return checks.frozen(np.stack([widths, widths[::-1]], axis=1))


def _level(params: Params, index: int, head: Roles) -> Level:
    if (port := head["boxes"].port) == head["scores"].port:
        raise BoxDecodeError("heads", f"got port {port.index} twice; give separate box and score ports")
    channels = share_channels(params, head, {"boxes": 4, "scores": 1}, ANCHORS)
    return Level(channels, (1, 1), ANCHORS, anchor_sizes(index), prior_step=STRIDES[index])


def _prepare(params: Params, heads: Sequence[Roles]) -> Recipe:
    if params.num_classes != 1:
        raise checks.refusal("num_classes", params.num_classes, "proposals have one class, so give 1")
    if (grids := [head["boxes"].port.grid for head in heads]) != [(side, side) for side in GRIDS]:
        raise checks.refusal("heads", grids, f"give five square heads of {GRIDS} cells, in that order")
    return Recipe([_level(params, *pair) for pair in enumerate(heads)], "deltas", cell_offset=0)


RCNN_PROPOSALS = Family(_prepare, gives_proposals=True, activations=(ScoreActivation.SIGMOID,), iou=0.7)
