"""Raw YOLOv5, YOLOv7 and Darknet heads, with several anchors a cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxdecode.checks import Array
from boxdecode.conventions import PUBLISHED_ANCHORS
from boxdecode.enums import Profile, Task
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.forms.form import Form
from boxdecode.exports.forms.heads import shared_out
from boxdecode.exports.forms.pyramids import bases, pyramids, tiles_model
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part
from boxdecode.exports.reading import Columns, Kind, Reading, Request
from boxdecode.families.yolov5 import DARKNET_DOUBT, darknet_settings
from boxdecode.options import CHANNELS_LAST

_PUBLISHED_STRIDES, _PUBLISHED_CLASSES = [8, 16, 32], 80
_STAND_IN = PUBLISHED_ANCHORS["yolov5"]
Combined = list[Part]  # a combined head, and any coefficients that are apart from it


def _by_level(
    request: Request, outputs: Sequence[Output], has_masks: bool
) -> Iterator[tuple[list[Combined], str]]:
    for levels, axis_order, _is_flat in pyramids(request, outputs, may_be_flat=False):
        tensors = [("classes",), ("coefficients",)][: 1 + has_masks][: len(levels[0])]
        if len(tensors) == len(levels[0]):
            yield from ((list(ordered), axis_order) for ordered, _ in shared_out(levels, tensors))


def _by_anchor(request: Request, outputs: Sequence[Output], per_cell: int) -> list[Combined]:
    """(1, anchors, H, W, C): no strides make that one port, so each anchor is a head of its own."""
    shapes = {output.array.shape for output in outputs}
    if len(shapes) < len(outputs) or any(
        len(shape) != 5 or shape[:2] != (1, per_cell) or 0 in shape for shape in shapes
    ):
        return []
    finest_first = sorted(outputs, key=lambda output: -output.array.shape[2])
    parts = [Part(output, plane) for output in finest_first for plane in output.array[0]]
    return [[part] for part in parts] if all(tiles_model(part, request.model_size) for part in parts) else []


def _class_count(levels: Sequence[Combined], per_cell: int, basis: Part | None) -> int:
    """Below 1 if the channels do not add up."""
    (first, *apart), depth = levels[0], basis.channels if basis else 0
    if first.channels % per_cell or any(level[0].channels != first.channels for level in levels):
        return 0
    if not apart:
        return first.channels // per_cell - 5 - depth
    return first.channels // per_cell - 5 if apart[0].channels == per_cell * depth else 0


def _columns(head: Part, per_cell: int, classes: int) -> Columns:
    anchors = head.reshape(*head.grid, per_cell, -1)
    return {"box": anchors.cut(0, 4), "objectness": anchors.cut(4, 5), "classes": anchors.cut(5, 5 + classes)}


def _misstated(sizes: Array, strides: Sequence[int], is_darknet: bool) -> BoxDecodeError | None:
    """A cfg's first [yolo] section is often the coarsest, and checkpoints keep anchors in cells."""
    if sizes[0].mean() > sizes[-1].mean():
        return BoxDecodeError("anchors", "the first level's are the larger; give the finest level first")
    # YOLOv5 fits tiny anchors to tiny objects, but then deals them out to the levels by area.
    areas = sizes.prod(axis=2)
    are_fitted = not is_darknet and (areas[:-1].max(axis=1) <= areas[1:].min(axis=1)).all()
    if sizes.max() < strides[-1] / 2 and not are_fitted:
        return BoxDecodeError("anchors", f"the largest is only {sizes.max():g}; give pixels, not cells")
    return None


@dataclass(frozen=True)
class AnchoredHeads(Form):
    """YOLOv5's raw heads, with several anchors a cell."""

    version: str | None  # whose published anchors apply; None for a runtime that runs either

    @property
    def expects(self) -> str:
        return "one tensor of 3 x (5 + classes) channels for each level of model_size"

    def _stated_sizes(self, request: Request) -> Array | None:
        """None also for anchors of another family's kind, which are then refused."""
        anchors = request.options.anchors
        if self.version == "darknet" and isinstance(anchors, str):
            return np.array(PUBLISHED_ANCHORS[anchors], np.float32)
        return anchors if isinstance(anchors, np.ndarray) else None

    def read(self, request: Request) -> Iterator[Reading]:
        per_cell = 3 if (sizes := self._stated_sizes(request)) is None else sizes.shape[1]
        for basis, outputs in bases(request):
            for levels, axis_order in _by_level(request, outputs, basis is not None):
                yield from self._readings(request, levels, per_cell, axis_order, basis)
            if levels := _by_anchor(request, outputs, per_cell):
                yield from self._readings(request, levels, 1, CHANNELS_LAST, basis)

    def _doubt(self, strides: list[int], classes: int) -> BoxDecodeError | None:
        if self.version == "darknet":
            return BoxDecodeError("anchors", DARKNET_DOUBT)
        if self.version is None:
            reason = "YOLOv5 and YOLOv7 have the same heads, and values do not show their anchors"
        elif strides != _PUBLISHED_STRIDES:
            reason = f"the published ones are for strides {_PUBLISHED_STRIDES}, not {strides}"
        elif classes != _PUBLISHED_CLASSES:
            reason = f"training on {classes} classes may have fitted new ones, which values do not show"
        else:
            return None
        return BoxDecodeError(
            "anchors", f"{reason}; give the model's own, or if it kept them, yolov5 or yolov7"
        )

    def _readings(
        self, request: Request, levels: Sequence[Combined], per_cell: int, axis_order: str, basis: Part | None
    ) -> Iterator[Reading]:
        classes = _class_count(levels, per_cell, basis)
        if classes < 1 or (basis and self.version == "darknet"):
            return
        strides = sorted({request.model_size[0] // level[0].grid[1] for level in levels})
        stated, doubt = self._stated_sizes(request), None
        if (sizes := stated) is None:  # The published ones stand in for the trial, at any strides.
            published, doubt = (
                np.array(PUBLISHED_ANCHORS.get(self.version or "", _STAND_IN), np.float32),
                self._doubt(strides, classes),
            )
            sizes = (
                published if strides == _PUBLISHED_STRIDES else np.multiply.outer(strides, published[1] / 16)
            )
        doubt = doubt or _misstated(sizes, strides, self.version == "darknet")
        is_v7 = self.version == "yolov7" or (
            not self.version and np.array_equal(sizes, PUBLISHED_ANCHORS["yolov7"])
        )
        profile = Profile.YOLOV7_V1 if is_v7 else Profile.YOLOV5_V1
        own: dict[str, Any] = {"anchors": sizes}
        if self.version == "darknet":
            anchors = sizes if request.options.anchors is None else request.options.anchors
            own = {"anchors": anchors, "scale_xy": darknet_settings(anchors, request.options.scale_xy)[1]}
            profile = Profile.DARKNET_V1
        fields = ("box", "classes", "coefficients")
        for kind in request.score_kinds(self.scores):
            yield Reading(
                profile,
                Kind.HEADS,
                [_columns(level[0], per_cell, classes) for level in levels],
                {
                    "task": Task.SEGMENTATION if basis else Task.DETECTION,
                    "num_classes": classes,
                    "axis_order": axis_order,
                    "scores": kind,
                    **own,
                },
                self.params | {"anchors": sizes.reshape(-1, per_cell, 2)},
                basis,
                ports=[dict(zip(fields, (level[0], *level), strict=False)) for level in levels],
                doubt=doubt,
            )
