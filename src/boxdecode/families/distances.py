"""Anchor-free YOLO: a box is four distances from a point in its cell."""

from collections.abc import Sequence
from dataclasses import replace

from boxdecode.abi.job import DFL_BINS, Rule
from boxdecode.families.recipe import (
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
from boxdecode.params import Params, Task


def _recipe(
    params: Params, heads: Sequence[HeadPorts], bins: int, formula: str, rule: KeypointRule
) -> Recipe:
    has_best = params.has_best_score
    widths = {"boxes": 4 * bins, **({"extra": 1} if has_best else {}), "scores": params.num_classes}
    levels = [Level(share_channels(params, head, widths), grid_strides(params, head)) for head in heads]
    keypoint_rule = KEYPOINTS_IN_PIXELS if params.keypoints_in_pixels else rule
    recipe = Recipe(levels, formula, Rule.BEST if has_best else Rule.CLASS, keypoint_rule=keypoint_rule)
    return recipe if params.cell_offset is None else replace(recipe, cell_offset=params.cell_offset)


def _distributions(params: Params, heads: Sequence[HeadPorts]) -> Recipe:
    bins, formula = params.bins or DFL_BINS, "distributions"
    if bins != DFL_BINS:
        refuse_on_device(params, "bins", f"got {bins}; the device takes {DFL_BINS}")
        formula = "distributions_of_any_length"
    return _recipe(params, heads, bins, formula, KeypointRule(gain=2))


def _plain(params: Params, heads: Sequence[HeadPorts]) -> Recipe:
    if params.task != Task.DETECTION and len(heads) > 3:
        refuse_on_device(params, "heads", f"got {len(heads)}; {params.task} with YOLO26 takes one to three")
    return _recipe(params, heads, 1, "distances", KeypointRule(shift=0.5))


_OPTIONS = ("cell_offset", "keypoints_in_pixels", "has_best_score")
YOLO_DFL = Family(_distributions, tasks=tuple(Task), options=("bins", *_OPTIONS))
YOLO26 = Family(_plain, tasks=tuple(Task), options=_OPTIONS, skips_device_nms=lambda iou: iou == 0)
YOLOV6 = Family(_plain)
