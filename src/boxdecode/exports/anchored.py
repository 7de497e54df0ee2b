"""Raw YOLOv5 and YOLOv7 heads."""

from collections.abc import Iterator, Sequence

import numpy as np

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import score_tests
from boxdecode.exports.grids import assignments, bases, pyramids, tiles_model
from boxdecode.exports.options import CHANNELS_LAST
from boxdecode.exports.reading import Part, Reading, Request
from boxdecode.params import Profile, Task
from boxdecode.profiles.yolov5 import V5_ANCHORS, V7_ANCHORS

_DEFAULT_ANCHORS = {Profile.YOLOV5_V1: V5_ANCHORS, Profile.YOLOV7_V1: V7_ANCHORS}
_DEFAULT_STRIDES = [8, 16, 32]
Heads = Sequence[dict[str, Part]]


def _arrangements(request: Request, per_cell: int) -> Iterator[tuple[Heads, int, str, Part | None]]:
    """Heads, the anchors that each has in a cell, the axis order and the basis."""
    for pyramid in pyramids(request):
        for roles in (["scores"], ["scores", "coefficients"])[: 2 if pyramid.basis else 1]:
            for heads in assignments(pyramid.levels, roles):
                yield heads, per_cell, pyramid.axis_order, pyramid.basis
    # (1, anchors, H, W, C): no strides make that one port, so each anchor is a head of its own.
    for basis, outputs in bases(request):
        if all(output.array.ndim == 5 and output.array.shape[:2] == (1, per_cell) for output in outputs):
            outputs.sort(key=lambda output: -output.array.shape[2])
            parts = [Part(output, plane) for output in outputs for plane in output.array[0]]
            is_regular = len({part.view.shape for part in parts}) * per_cell == len(parts)
            if is_regular and all(tiles_model(part, request.model_size) for part in parts):
                yield [{"scores": part} for part in parts], 1, CHANNELS_LAST, basis


def read_heads(request: Request, profile: Profile, usual: str) -> Iterator[Reading]:
    stated = request.options.anchors
    sizes = np.array(_DEFAULT_ANCHORS[profile]) if stated is None else stated
    for heads, anchors, axis_order, basis in _arrangements(request, sizes.shape[1]):
        ports, depth = [head["scores"] for head in heads], basis.channels if basis else 0
        is_apart = "coefficients" in heads[0]
        classes = ports[0].channels // anchors - 5 - (0 if is_apart else depth)
        if classes < 1 or any(
            port.channels != ports[0].channels or port.channels % anchors for port in ports
        ):
            continue
        if is_apart and heads[0]["coefficients"].channels != anchors * depth:
            continue
        strides = sorted({request.model_size[0] // port.view.shape[1] for port in ports})
        reason = (
            f"the default anchors are for strides {_DEFAULT_STRIDES}, not {strides}; give the model's own"
        )
        scores = [port.by_anchor(anchors).cut(4, 5 + classes) for port in ports]
        for kind in request.score_kinds(usual):
            task = Task.SEGMENTATION if basis else Task.DETECTION
            yield Reading(
                profile,
                [
                    {"boxes_input": port, "scores_input": port}
                    | ({"auxiliary_input": head["coefficients"]} if is_apart else {})
                    for port, head in zip(ports, heads, strict=True)
                ],
                {"task": task, "num_classes": classes, "scores": kind, "axis_order": axis_order},
                score_tests(request, kind, scores),
                witness=scores[0],
                basis=basis,
                params={"anchors": sizes.reshape(-1, anchors, 2)},
                doubt=BoxDecodeError("anchors", reason)
                if stated is None and strides != _DEFAULT_STRIDES
                else None,
            )
