"""CenterNet: an object is a peak of its class's heat map."""

from collections.abc import Sequence

from boxdecode.families.rcnn import only_head
from boxdecode.families.recipe import Family, Level, Recipe, Roles, grid_strides, share_channels
from boxdecode.params import Params


def _prepare(params: Params, heads: Sequence[Roles]) -> Recipe:
    head = only_head(params, heads)
    boxes = {"boxes": 2, "sizes": 2} if "sizes" in head else {"boxes": 4}
    level = Level(
        share_channels(params, head, boxes | {"scores": params.num_classes}), grid_strides(params, head)
    )
    return Recipe([level], "offset_and_size" if "sizes" in head else "distances_in_pixels", cell_offset=0)


CENTERNET = Family(_prepare, iou=None)
