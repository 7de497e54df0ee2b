"""Raw YOLOv5 and YOLOv7 heads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import score_tests
from boxdecode.exports.grids import Roles, assignments, bases, pyramids, tiles_model
from boxdecode.exports.options import CHANNELS_LAST
from boxdecode.exports.part import Part
from boxdecode.exports.reading import Reading, Request
from boxdecode.params import Profile, Task
from boxdecode.profiles.yolov5 import V5_ANCHORS, V7_ANCHORS

_DEFAULT_ANCHORS = {Profile.YOLOV5_V1: V5_ANCHORS, Profile.YOLOV7_V1: V7_ANCHORS}
_DEFAULT_STRIDES = [8, 16, 32]


@dataclass(frozen=True)
class _Arrangement:
    heads: Sequence[Roles]  # "scores" holds the boxes too, and any coefficients that are not apart
    per_cell: int
    axis_order: str
    basis: Part | None


def _by_level(request: Request, per_cell: int) -> Iterator[_Arrangement]:
    for pyramid in pyramids(request):
        ways = list(assignments(pyramid.levels, ["scores"]))
        if pyramid.basis:
            ways += assignments(pyramid.levels, ["scores", "coefficients"])
        for heads in ways:
            yield _Arrangement(heads, per_cell, pyramid.axis_order, pyramid.basis)


def _by_anchor(request: Request, per_cell: int) -> Iterator[_Arrangement]:
    """(1, anchors, H, W, C): no strides make that one port, so each anchor is a head of its own."""
    for basis, outputs in bases(request):
        if all(output.array.ndim == 5 and output.array.shape[:2] == (1, per_cell) for output in outputs):
            outputs.sort(key=lambda output: -output.array.shape[2])
            parts = [Part(output).at(0, anchor) for output in outputs for anchor in range(per_cell)]
            are_distinct = len({output.array.shape for output in outputs}) == len(outputs)
            if are_distinct and all(tiles_model(part, request.model_size) for part in parts):
                yield _Arrangement([{"scores": part} for part in parts], 1, CHANNELS_LAST, basis)


def _class_count(arrangement: _Arrangement) -> int:
    """Below 1 if the channels do not add up."""
    first, per_cell = arrangement.heads[0], arrangement.per_cell
    channels, depth = first["scores"].channels, arrangement.basis.channels if arrangement.basis else 0
    if channels % per_cell or any(head["scores"].channels != channels for head in arrangement.heads):
        return 0
    if "coefficients" not in first:
        return channels // per_cell - 5 - depth
    return channels // per_cell - 5 if first["coefficients"].channels == per_cell * depth else 0


def _ports(head: Roles) -> dict[str, Part]:
    ports = {"boxes_input": head["scores"], "scores_input": head["scores"]}
    if "coefficients" in head:
        ports["auxiliary_input"] = head["coefficients"]
    return ports


def _anchor_doubt(request: Request, levels: Sequence[Part]) -> BoxDecodeError | None:
    strides = sorted({request.model_size[0] // level.grid[1] for level in levels})
    if request.options.anchors is not None or strides == _DEFAULT_STRIDES:
        return None
    reason = f"the default anchors are for strides {_DEFAULT_STRIDES}, not {strides}"
    return BoxDecodeError("anchors", f"{reason}; give the model's own")


def read_heads(request: Request, profile: Profile, usual: str) -> Iterator[Reading]:
    stated = request.options.anchors
    sizes = np.array(_DEFAULT_ANCHORS[profile]) if stated is None else stated
    for arrangement in (*_by_level(request, sizes.shape[1]), *_by_anchor(request, sizes.shape[1])):
        classes = _class_count(arrangement)
        if classes < 1:
            continue
        levels = [head["scores"] for head in arrangement.heads]
        scores = [
            level.reshape(*level.grid, arrangement.per_cell, -1).cut(4, 5 + classes) for level in levels
        ]
        task = Task.SEGMENTATION if arrangement.basis else Task.DETECTION
        for kind in request.score_kinds(usual):
            yield Reading(
                profile,
                [_ports(head) for head in arrangement.heads],
                {"task": task, "num_classes": classes, "scores": kind, "axis_order": arrangement.axis_order},
                score_tests(request, kind, scores),
                witness=scores[0],
                basis=arrangement.basis,
                params={"anchors": sizes.reshape(-1, arrangement.per_cell, 2)},
                doubt=_anchor_doubt(request, levels),
            )
