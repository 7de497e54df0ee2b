"""Anchor-free YOLO: a box is four distances from a point in its cell."""

from collections.abc import Sequence

from boxdecode.abi.job import DFL_BINS
from boxdecode.enums import Task
from boxdecode.families.recipe import (
    KEYPOINTS_IN_PIXELS,
    Family,
    KeypointRule,
    Level,
    Recipe,
    Roles,
    grid_strides,
    refuse_on_device,
    share_channels,
)
from boxdecode.params import Params


def _recipe(params: Params, heads: Sequence[Roles], bins: int, formula: str) -> Recipe:
    # In a combined port, a bound comes before the classes, as Luxonis has it.
    bound = {"bound": 1} if all("bound" in head for head in heads) else {}
    widths = {"boxes": 4 * bins, **bound, "scores": params.num_classes}
    levels = [Level(share_channels(params, head, widths), grid_strides(params, head)) for head in heads]
    offset = 0.5 if params.cell_offset is None else params.cell_offset
    keypoint_rule = KeypointRule() if bins == 1 else KeypointRule(shift=-offset, gain=2)
    return Recipe(
        levels,
        formula,
        cell_offset=offset,
        keypoint_rule=KEYPOINTS_IN_PIXELS if params.keypoints_in_pixels else keypoint_rule,
        taken={"bins": bins, "cell_offset": offset},
    )


def _distributions(params: Params, heads: Sequence[Roles]) -> Recipe:
    bins, formula = params.bins or DFL_BINS, "distributions"
    if bins != DFL_BINS:
        refuse_on_device(params, "bins", f"got {bins}; the device takes {DFL_BINS}")
        formula = "distributions_of_any_length"
    return _recipe(params, heads, bins, formula)


def _plain(params: Params, heads: Sequence[Roles]) -> Recipe:
    if params.task != Task.DETECTION and len(heads) > 3:
        refuse_on_device(params, "heads", f"got {len(heads)}; {params.task} with YOLO26 takes one to three")
    return _recipe(params, heads, 1, "distances")


_OPTIONS = ("cell_offset", "keypoints_in_pixels")
_TASKS = (Task.DETECTION, Task.POSE, Task.SEGMENTATION, Task.ORIENTED)
YOLO_DFL = Family(_distributions, tasks=_TASKS, options=("bins", *_OPTIONS))
YOLO26 = Family(_plain, tasks=_TASKS, options=_OPTIONS, skips_device_nms=lambda iou: iou == 0)
YOLOV6 = Family(_plain)
