"""How much memory a plan needs, known before any is reserved."""

import math
from collections.abc import Sequence

from boxdecode import checks
from boxdecode.families.recipe import Level, Recipe
from boxdecode.params import Params
from boxdecode.tensors.layouts import BLOCK, Tiled
from boxdecode.tensors.port import Port
from boxdecode.tensors.spec import TensorSpec


def is_blending(params: Params, recipe: Recipe) -> bool:
    return recipe.blends and params.nms_iou_threshold not in (None, 1)


def suppressor_capacity(params: Params, recipe: Recipe) -> int:
    """Past a level's quota, survivors go on suppressing, so then every anchor may have to be kept."""
    if params.nms_iou_threshold is None:
        return 0
    if params.rcnn_per_level_topk:
        return recipe.anchor_count
    return params.max_detections


def scratch_bytes(params: Params, recipe: Recipe, ports: Sequence[Port]) -> int:
    """An upper bound on what a context reserves."""
    anchors = recipe.anchor_count
    for_anchors = (32 + 8 * params.multi_label) * anchors  # keys twice, a peak, a label; a heap entry
    for_anchors += 72 * anchors * recipe.blends
    for_tiles = 12 * sum(math.prod(port.grid) for port in ports if isinstance(port.layout, Tiled))
    for_ports = sum(4096 + 40 * port.channels + 24 * port.grid[1] for port in ports)
    for_boxes = 64 * params.max_detections + 300 * suppressor_capacity(params, recipe)
    return 2**16 + for_anchors + for_tiles + for_ports + for_boxes + 4 * params.num_classes


def _table_bytes(level: Level, role: str) -> int:
    """Small tiles make many strips and windows."""
    layout = level.channels[role].port.layout
    rows, columns, channels = layout.shape
    if isinstance(layout, Tiled):
        runs, lanes = rows * math.ceil(columns / layout.run_width), min(layout.tile[2], BLOCK)
    else:
        runs, lanes = len(layout.run_starts()), 1
    return runs * (128 * level.anchors + 32 * channels // lanes)


def check_memory(recipe: Recipe, scratch: int, outputs: Sequence[TensorSpec]) -> None:
    for_outputs = sum(spec.nbytes for spec in outputs)
    scanned = [
        (level, role) for level in recipe.levels for role in level.channels.keys() & {"scores", "bound"}
    ]
    for_work = scratch + sum(_table_bytes(*pair) for pair in scanned)
    needed, what = for_outputs + for_work, "scratch and outputs"
    if for_outputs > for_work:
        checks.within_byte_limit("max_detections", needed, what, "lower it")
    else:
        checks.within_byte_limit("inputs", needed, what, "use smaller grids")
