"""YOLOv5 and YOLOv7: several anchors a cell, in one combined port."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from boxdecode import checks
from boxdecode.abi.job import Rule
from boxdecode.errors import BoxDecodeError
from boxdecode.families.recipe import Family, HeadPorts, Level, Recipe, grid_strides, share_channels
from boxdecode.params import Mode, Params, Task

PUBLISHED_ANCHORS = {
    "yolov5": (
        ((10, 13), (16, 30), (33, 23)),
        ((30, 61), (62, 45), (59, 119)),
        ((116, 90), (156, 198), (373, 326)),
    ),
    "yolov7": (
        ((12, 16), (19, 36), (40, 28)),
        ((36, 75), (76, 55), (72, 146)),
        ((142, 110), (192, 243), (459, 401)),
    ),
}


def _anchor_sizes(anchors: Any, levels: int) -> checks.Array:
    what = f"(width, height) pairs in model pixels, equally many for each of the {levels} levels"
    sizes = checks.numbers("anchors", anchors, (levels, None, 2), f"{what}, finest first")
    if (sizes <= 0).any():
        raise BoxDecodeError("anchors", f"got a size of {sizes.min():g}; give sizes above 0")
    return sizes


def _prepare(version: str, params: Params, heads: Sequence[HeadPorts]) -> Recipe:
    defaults = PUBLISHED_ANCHORS[version]
    # YOLOv7 does not train the channel of a lone class. The device multiplies by it all the same.
    is_objectness_alone = version == "yolov7" and params.num_classes == 1 and params.mode == Mode.GENERAL
    sizes = _anchor_sizes(defaults[: len(heads)] if params.anchors is None else params.anchors, len(heads))
    per_cell, widths = sizes.shape[1], {"boxes": 4, "extra": 1, "scores": params.num_classes}
    finest_first = sorted(heads, key=lambda head: grid_strides(params, head))
    levels = []
    for head in heads:
        if head.boxes != head.scores:
            reason = f"got ports {head.boxes.index} and {head.scores.index}"
            raise BoxDecodeError("heads", f"{reason}; a {params.profile} head is one port, so name it twice")
        channels = share_channels(params, head, widths, per_cell)
        if is_objectness_alone:
            channels["scores"] = channels.pop("extra")
        levels.append(Level(channels, grid_strides(params, head), per_cell, sizes[finest_first.index(head)]))
    return Recipe(levels, "anchor_multiples", Rule.CLASS if is_objectness_alone else Rule.OBJECTNESS)


_TASKS = (Task.DETECTION, Task.SEGMENTATION)
YOLOV5 = Family(partial(_prepare, "yolov5"), tasks=_TASKS, options=("anchors",))
YOLOV7 = Family(partial(_prepare, "yolov7"), tasks=_TASKS, options=("anchors",))
