"""Points with descriptors, in the place of boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boxdecode import checks
from boxdecode.abi.job import new_queue
from boxdecode.abi.spans import blank_span
from boxdecode.abi.stages import BAND_CELLS, CELL, POINT_LANES, Band, PointSearch
from boxdecode.families.recipe import Recipe
from boxdecode.params import Params
from boxdecode.tasks.base import Mount, TaskPlan
from boxdecode.tensors.fields import round_up
from boxdecode.tensors.port import Port
from boxdecode.tensors.spec import TensorSpec

_RADIUS = _BORDER = 4


def _band(mount: Mount, role: str) -> Band:
    (run,), (rows, columns) = mount.fields(role), mount.recipe.levels[0].grid
    if not 0 < abs(run.column_stride) < abs(run.channel_stride):
        return Band()
    cells = blank_span(np.float32, round_up(run.count, POINT_LANES) * BAND_CELLS)
    rows_adjoin = run.row_stride == columns * run.column_stride
    run.anchor_stride, run.channel_stride = run.channel_stride, run.column_stride
    run.width = rows * columns if rows_adjoin else columns
    run.count = min(run.width, BAND_CELLS)
    return Band(run, blank_span(np.float32, POINT_LANES * BAND_CELLS), cells, columns * rows_adjoin)


class FeaturePoints(TaskPlan):
    """It has outputs and a pipeline of its own, over the job's scan and readers."""

    options = ("nms_radius", "border")
    has_strict_threshold = True

    def __init__(self, params: Params, ports: Sequence[Port]) -> None:
        super().__init__(params, ports)
        if params.nms_iou_threshold not in ("auto", None):
            rule = "points have no area, so give nms_radius instead"
            raise checks.refusal("nms_iou_threshold", params.nms_iou_threshold, rule)
        self._ports = ports

    def with_rules(self, params: Params) -> Params:
        radius, border = params.nms_radius, params.border
        return replace(
            params,
            nms_radius=_RADIUS if radius is None else radius,
            border=_BORDER if border is None else border,
        )

    @property
    def _depth(self) -> int:
        return self._ports[self.params.heads[0].boxes_input].channels

    def with_output(self, specs: dict[str, TensorSpec]) -> dict[str, TensorSpec]:
        return {
            "points": self.spec("float32", 2),
            "scores": specs["scores"],
            "descriptors": self.spec("float32", self._depth),
            "count": specs["count"],
        }

    def _cells_read(self, recipe: Recipe) -> int:
        return min(recipe.anchor_count, 4 * self.params.max_detections)

    def scratch_bytes(self, recipe: Recipe) -> int:
        width, height = self.params.model_input_size
        for_pixels = (
            21 * (width + 2 * POINT_LANES) * (height + POINT_LANES)
        )  # two keys, a score, a range's end
        return (
            2**16 + for_pixels + 4 * (self._cells_read(recipe) + 2 * BAND_CELLS) * (self._depth + POINT_LANES)
        )

    def mount(self, mount: Mount) -> None:
        (width, height), radius = self.params.model_input_size, self.params.nms_radius
        assert radius is not None
        pitch, depth = width + 2 * radius, round_up(self._depth, POINT_LANES)
        mount.state = PointSearch(
            columns=width // CELL,
            rows=height // CELL,
            shift=(width // CELL).bit_length(),
            radius=radius,
            border=self.params.border,
            map=blank_span(np.float32, pitch * (height + 2 * radius) + POINT_LANES),
            pitch=pitch,
            queue=new_queue(width * height),
            slots=blank_span(np.int32, mount.recipe.anchor_count),
            cells=blank_span(np.float32, self._cells_read(mount.recipe) * depth),
            gains=blank_span(np.float32, self._cells_read(mount.recipe)),
            blend=blank_span(np.float32, depth),
            row=blank_span(np.float32, CELL * CELL + POINT_LANES),
            logits=_band(mount, "scores"),
            descriptors=_band(mount, "boxes"),
        )
        mount.select = mount.kernel("select_points")
