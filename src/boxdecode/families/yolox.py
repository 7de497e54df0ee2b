"""YOLOX: one anchor a cell, with objectness. Its box is a delta on the cell's corner."""

from collections.abc import Sequence

from boxdecode.abi.job import Rule
from boxdecode.enums import Task
from boxdecode.families.recipe import Family, KeypointRule, Level, Recipe, Roles, grid_strides, share_channels
from boxdecode.params import Params


def _prepare(params: Params, heads: Sequence[Roles]) -> Recipe:
    widths = {"boxes": 4, "extra": 1, "scores": params.num_classes}
    levels = [Level(share_channels(params, head, widths), grid_strides(params, head)) for head in heads]
    return Recipe(levels, "deltas", Rule.OBJECTNESS, cell_offset=0, keypoint_rule=KeypointRule(gain=2))


YOLOX = Family(_prepare, tasks=(Task.DETECTION, Task.SEGMENTATION_POSE))
