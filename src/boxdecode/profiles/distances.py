"""Anchor-free YOLO: a box is four distances from a point in its cell."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from boxdecode.kernels import boxes
from boxdecode.kernels.job import Rule
from boxdecode.params import Params, Task
from boxdecode.profiles.recipe import (
    KEYPOINTS_IN_PIXELS,
    Family,
    HeadPorts,
    KeypointRule,
    Level,
    Recipe,
    grid_strides,
    refuse_on_device,
    share_channels,
)


def _recipe(
    params: Params, heads: Sequence[HeadPorts], bins: int, formula: Callable[..., Any], rule: KeypointRule
) -> Recipe:
    has_best = params.has_best_score
    widths = {"boxes": 4 * bins, **({"extra": 1} if has_best else {}), "scores": params.num_classes}
    levels = [Level(share_channels(params, head, widths), grid_strides(params, head)) for head in heads]
    keypoint_rule = KEYPOINTS_IN_PIXELS if params.keypoints_in_pixels else rule
    recipe = Recipe(levels, formula, Rule.BEST if has_best else Rule.CLASS, keypoint_rule=keypoint_rule)
    return recipe if params.cell_offset is None else replace(recipe, cell_offset=params.cell_offset)


def _distributions(params: Params, heads: Sequence[HeadPorts]) -> Recipe:
    bins, formula = params.bins or boxes.DFL_BINS, boxes.distributions
    if bins != boxes.DFL_BINS:
        refuse_on_device(params, "bins", f"got {bins}; the device takes {boxes.DFL_BINS}")
        formula = boxes.distributions_of_any_length
    return _recipe(params, heads, bins, formula, KeypointRule(gain=2))


def _plain(params: Params, heads: Sequence[HeadPorts]) -> Recipe:
    if params.task != Task.DETECTION and len(heads) > 3:
        refuse_on_device(params, "heads", f"got {len(heads)}; {params.task} with YOLO26 takes one to three")
    return _recipe(params, heads, 1, boxes.distances, KeypointRule(shift=0.5))


_OPTIONS = ("cell_offset", "keypoints_in_pixels", "has_best_score")
YOLO_DFL = Family(_distributions, tasks=tuple(Task), options=("bins", *_OPTIONS))
YOLO26 = Family(_plain, tasks=tuple(Task), options=_OPTIONS, skips_device_nms=lambda iou: iou == 0)
YOLOV6 = Family(_plain)
