"""YOLOv5, YOLOv7, and Darknet's YOLOv3 and v4: several anchors a cell, in one combined port."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from boxdecode import checks
from boxdecode.abi.job import Rule
from boxdecode.conventions import PUBLISHED_ANCHORS, PUBLISHED_SCALES_XY
from boxdecode.enums import Mode, Resize, Task
from boxdecode.errors import BoxDecodeError
from boxdecode.families.recipe import Family, Level, Recipe, Roles, grid_strides, share_channels
from boxdecode.params import Params

DARKNET_DOUBT = "shapes do not show them; give the cfg's (width, height) pairs by level, or yolov3 or yolov4"


def _anchor_sizes(anchors: Any, levels: int) -> checks.Array:
    what = f"(width, height) pairs in model pixels, equally many for each of the {levels} levels"
    sizes = checks.numbers("anchors", anchors, (levels, None, 2), f"{what}, finest first")
    if (sizes <= 0).any():
        raise BoxDecodeError("anchors", f"got a size of {sizes.min():g}; give sizes above 0")
    return sizes


def _prepare(version: str, params: Params, heads: Sequence[Roles]) -> Recipe:
    # YOLOv7 does not train the channel of a lone class. The device multiplies by it all the same.
    is_objectness_alone = version == "yolov7" and params.num_classes == 1 and params.mode == Mode.GENERAL
    given = PUBLISHED_ANCHORS[version][: len(heads)] if params.anchors is None else params.anchors
    sizes = _anchor_sizes(given, len(heads))
    per_cell, widths = sizes.shape[1], {"boxes": 4, "extra": 1, "scores": params.num_classes}
    finest_first = sorted(heads, key=lambda head: grid_strides(params, head))
    levels = []
    for head in heads:
        if head["boxes"].port != head["scores"].port:
            reason = f"got ports {head['boxes'].port.index} and {head['scores'].port.index}"
            raise BoxDecodeError("heads", f"{reason}; a {params.profile} head is one port, so name it twice")
        channels = share_channels(params, head, widths, per_cell)
        if is_objectness_alone:
            channels["scores"] = channels.pop("extra")
        levels.append(Level(channels, grid_strides(params, head), per_cell, sizes[finest_first.index(head)]))
    rule = Rule.CLASS if is_objectness_alone else Rule.OBJECTNESS
    return Recipe(levels, "anchor_multiples", rule, taken={"anchors": sizes})


def darknet_settings(anchors: Any, scale_xy: Any) -> tuple[Any, Sequence[float]]:
    """A published model's name stands for both of its settings."""
    if isinstance(anchors, str):
        return PUBLISHED_ANCHORS[anchors], scale_xy or PUBLISHED_SCALES_XY[anchors]
    return anchors, scale_xy or (1.0,)


def _darknet(params: Params, heads: Sequence[Roles]) -> Recipe:
    if params.anchors is None:
        raise BoxDecodeError("anchors", DARKNET_DOUBT)
    anchors, scales = darknet_settings(params.anchors, params.scale_xy)
    recipe = _prepare("darknet", replace(params, anchors=anchors), heads)
    strides = sorted({level.strides for level in recipe.levels})
    if len(scales) not in (1, len(strides)):
        raise checks.refusal("scale_xy", scales, f"give one number, or one for each of {len(strides)} levels")
    levels = [
        replace(one, cell_scale=scales[strides.index(one.strides) % len(scales)]) for one in recipe.levels
    ]
    return replace(recipe, levels=levels, formula="cell_fractions", taken={"scale_xy": scales})


_TASKS = (Task.DETECTION, Task.SEGMENTATION)
YOLOV5 = Family(partial(_prepare, "yolov5"), tasks=_TASKS, options=("anchors",))
YOLOV7 = Family(partial(_prepare, "yolov7"), tasks=_TASKS, options=("anchors",))
DARKNET = Family(_darknet, resize=Resize.STRETCH, options=("anchors", "scale_xy"))
