"""Anchor-free YOLO: a box is four distances from its cell's centre."""

from collections.abc import Sequence

from boxdecode.kernels import boxes
from boxdecode.params import Params, Task
from boxdecode.profiles.recipe import (
    Family,
    HeadPorts,
    KeypointRule,
    Level,
    Recipe,
    grid_strides,
    refuse_on_device,
    share_channels,
)


def _levels(params: Params, heads: Sequence[HeadPorts], box_channels: int) -> list[Level]:
    widths = {"boxes": box_channels, "scores": params.num_classes}
    return [Level(share_channels(params, head, widths), grid_strides(params, head)) for head in heads]


def _distributions(params: Params, heads: Sequence[HeadPorts]) -> Recipe:
    levels = _levels(params, heads, 4 * boxes.DFL_BINS)
    return Recipe(levels, boxes.distributions, keypoint_rule=KeypointRule(gain=2))


def _plain(params: Params, heads: Sequence[HeadPorts]) -> Recipe:
    if params.task != Task.DETECTION and len(heads) > 3:
        refuse_on_device(params, "heads", f"got {len(heads)}; {params.task} with YOLO26 takes one to three")
    return Recipe(_levels(params, heads, 4), boxes.distances, keypoint_rule=KeypointRule(shift=0.5))


YOLO_DFL = Family(_distributions, tasks=tuple(Task))
YOLO26 = Family(_plain, tasks=tuple(Task), skips_device_nms=lambda iou: iou == 0)
YOLOV6 = Family(_plain)
