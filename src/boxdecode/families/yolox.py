"""YOLOX: one anchor a cell, with objectness."""

from collections.abc import Sequence

from boxdecode.abi.job import Rule
from boxdecode.families.recipe import Family, HeadPorts, Level, Recipe, grid_strides, share_channels
from boxdecode.params import Params


def _prepare(params: Params, heads: Sequence[HeadPorts]) -> Recipe:
    widths = {"boxes": 4, "extra": 1, "scores": params.num_classes}
    levels = [Level(share_channels(params, head, widths), grid_strides(params, head)) for head in heads]
    return Recipe(levels, "offsets_and_log_sizes", Rule.OBJECTNESS)


YOLOX = Family(_prepare)
