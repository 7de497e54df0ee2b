"""R-CNN: the specification's proposals on five fixed levels, and both of torchvision's stages."""

import math
from collections.abc import Sequence

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.enums import Resize, ScoreActivation
from boxdecode.errors import BoxDecodeError
from boxdecode.families.recipe import Family, Level, Recipe, Roles, share_channels
from boxdecode.params import Params
from boxdecode.tensors.port import Channels

GRIDS = (136, 68, 34, 17, 9)
STRIDES = (4, 8, 16, 32, 60)  # The last really is 60.
ANCHORS = 3
_CLAMP = math.log(1000 / 16)


def anchor_sizes(level: int) -> Array:
    """(width, height) pairs. Each is rounded, and only then doubled."""
    root, base = np.sqrt(np.float32(2)), np.float32(16)
    halves = np.array([base * root, base, base / root]) * np.float32(1 << level)
    widths = np.floor(halves + np.float32(0.5)) * 2
    return checks.frozen(np.stack([widths, widths[::-1]], axis=1))


def only_head(params: Params, heads: Sequence[Roles]) -> Roles:
    if len(heads) != 1:
        raise BoxDecodeError("heads", f"got {len(heads)}; {params.profile} has one")
    return heads[0]


def _channels(params: Params, head: Roles, anchors: int) -> Roles:
    if params.num_classes != 1:
        raise checks.refusal("num_classes", params.num_classes, "proposals have one class, so give 1")
    if (port := head["boxes"].port) == head["scores"].port:
        raise BoxDecodeError("heads", f"got port {port.index} twice; give separate box and score ports")
    return share_channels(params, head, {"boxes": 4, "scores": 1}, anchors)


def _level(params: Params, index: int, head: Roles) -> Level:
    return Level(
        _channels(params, head, ANCHORS), (1, 1), ANCHORS, anchor_sizes(index), prior_step=STRIDES[index]
    )


def _prepare(params: Params, heads: Sequence[Roles]) -> Recipe:
    if (grids := [head["boxes"].port.grid for head in heads]) != [(side, side) for side in GRIDS]:
        raise checks.refusal("heads", grids, f"give five square heads of {GRIDS} cells, in that order")
    return Recipe([_level(params, *pair) for pair in enumerate(heads)], "deltas", cell_offset=0)


def pyramid_grid(model_size: Size, stride: int) -> tuple[int, int]:
    return math.ceil(model_size[1] / stride), math.ceil(model_size[0] / stride)


def usual_grids(model_size: Size) -> list[tuple[int, int]]:
    """Those that torchvision's default anchors are for."""
    return [pyramid_grid(model_size, 4 << level) for level in range(len(GRIDS))]


def _rpn_anchors(params: Params, grids: Sequence[tuple[int, int]]) -> Array:
    if params.anchors is None and grids == usual_grids(params.model_input_size):
        return checks.frozen(np.stack([anchor_sizes(level) for level in range(len(grids))]))
    what = f"(width, height) pairs for each of the {len(grids)} levels"
    if params.anchors is None:
        reason = f"the usual ones are for grids of {usual_grids(params.model_input_size)}, not {grids}"
        raise BoxDecodeError("anchors", f"{reason}; give {what}")
    anchors = checks.numbers("anchors", params.anchors, (len(grids), None, 2), what)
    if anchors.min() <= 0:
        raise checks.refusal("anchors", float(anchors.min()), "give sizes above 0")
    return anchors


def _rpn(params: Params, heads: Sequence[Roles]) -> Recipe:
    (width, height), levels = params.model_input_size, []
    anchors = _rpn_anchors(params, [head["boxes"].port.grid for head in heads])
    for head, sizes in zip(heads, anchors, strict=True):
        rows, columns = head["boxes"].port.grid
        strides = width // columns, height // rows
        if not all(strides):
            raise checks.refusal("model_input_size", (width, height), f"a grid is {columns} by {rows} cells")
        priors = checks.frozen(sizes / np.array(strides, np.float32))
        levels.append(Level(_channels(params, head, len(sizes)), strides, len(sizes), priors))
    return Recipe(levels, "deltas", cell_offset=0, clamp=_CLAMP, taken={"anchors": anchors})


def _roi_heads(params: Params, heads: Sequence[Roles]) -> Recipe:
    """A row's box is its proposal, to which the task applies the deltas of each class."""
    head, classes = only_head(params, heads), params.num_classes
    if classes < 2:
        raise checks.refusal("num_classes", classes, "it counts the background, so give at least 2")
    if "extra" not in head:
        raise BoxDecodeError("heads", "give the port of the proposals as extra_input")
    shared = share_channels(params, head, {"boxes": 4 * classes, "extra": 4, "scores": classes})
    deltas = Channels(shared["boxes"].port, shared["boxes"].first, 4, anchor_step=4)
    level = Level({"boxes": shared["extra"], "scores": shared["scores"], "deltas": deltas}, (1, 1))
    checks.within_byte_limit("inputs", 4 * classes * level.anchor_count, "the logits", "give fewer proposals")
    variances, clamp = params.variances or (0.1, 0.2), params.clamp or _CLAMP
    taken = {"variances": variances, "clamp": clamp}
    return Recipe([level], "corners", background=0, variances=variances, clamp=clamp, taken=taken)


RCNN_PROPOSALS = Family(_prepare, activations=(ScoreActivation.SIGMOID,), iou=0.7)
RPN = Family(_rpn, resize=Resize.TOP_LEFT, iou=0.7, options=("anchors",))
ROI_HEADS = Family(
    _roi_heads,
    activations=(ScoreActivation.SOFTMAX,),
    resize=Resize.TOP_LEFT,
    iou=0.5,
    options=("variances", "clamp"),
)
