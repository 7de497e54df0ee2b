"""YOLOX: the official ONNX output, whose boxes are not decoded, and per-level heads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import extremes, score_tests
from boxdecode.exports.fused import read_anchors
from boxdecode.exports.fused_evidence import lacks_objectness
from boxdecode.exports.grids import AXIS_ORDERS, as_rows, assignments, level_grids, pyramids
from boxdecode.exports.options import LOGITS, PROBABILITIES
from boxdecode.exports.reading import Part, Reading, Request
from boxdecode.params import Profile, Task
from boxdecode.transform import Resize

_LARGEST_TERM = 30


def _holds_offsets(request: Request, boxes: Part) -> BoxDecodeError | None:
    low, high = extremes(boxes)
    looks_normalized = low > -0.05 and low < high < 1.6 and not request.options.export
    if high > _LARGEST_TERM or looks_normalized:
        return BoxDecodeError(boxes.output.field, "its boxes are decoded already")
    return None


def _holds_decoded_rows(request: Request, boxes: Part, scores: Part) -> BoxDecodeError | None:
    if extremes(boxes)[1] <= _LARGEST_TERM or not (request.options.export or lacks_objectness(scores)):
        return BoxDecodeError(boxes.output.field, "its rows are not YOLOX's decoded ones")
    return None


def _cut(level: Part) -> dict[str, Part]:
    return {"boxes": level.cut(0, 4), "objectness": level.cut(4, 5), "scores": level.cut(5)}


def _arrangements(request: Request) -> Iterator[tuple[Sequence[dict[str, Part]], str, str]]:
    """Heads, their axis order, and what their scores usually are."""
    for axis_order in AXIS_ORDERS if len(request.outputs) == 1 else ():
        rows, heads, start = as_rows(request.outputs[0], axis_order), [], 0
        for height, width in (rows and level_grids(request.model_size, rows.view.shape[1])) or ():
            assert rows is not None
            heads.append(
                _cut(
                    Part(rows.output, rows.view[0, start : start + height * width].reshape(height, width, -1))
                )
            )
            start += height * width
        if heads:
            yield heads, axis_order, PROBABILITIES
    for pyramid in pyramids(request):
        if not pyramid.basis:
            if len(pyramid.levels[0]) == 1:
                yield [_cut(level[0]) for level in pyramid.levels], pyramid.axis_order, LOGITS
            for split in assignments(pyramid.levels, ["boxes", "objectness", "scores"]):
                yield split, pyramid.axis_order, LOGITS


def read(request: Request) -> Iterator[Reading]:
    for heads, axis_order, usual in _arrangements(request):
        first = heads[0]
        if (first["boxes"].channels, first["objectness"].channels) != (4, 1) or not first["scores"].channels:
            continue
        scores = [head[role] for head in heads for role in ("scores", "objectness")]
        for kind in request.score_kinds(usual):
            yield Reading(
                Profile.YOLOX_V1,
                [
                    {"boxes_input": h["boxes"], "scores_input": h["scores"], "extra_input": h["objectness"]}
                    for h in heads
                ],
                {
                    "task": Task.DETECTION,
                    "num_classes": scores[0].channels,
                    "scores": kind,
                    "axis_order": axis_order,
                },
                [partial(_holds_offsets, request, first["boxes"]), *score_tests(request, kind, scores)],
                witness=scores[1],
                params={"resize": Resize.TOP_LEFT},
            )
    # The exporter can also be told to decode.
    for reading in read_anchors(request, has_objectness=True):
        if not reading.choices["normalized"] and reading.choices["task"] == Task.DETECTION:
            test = partial(_holds_decoded_rows, request, *reading.heads[0].values())
            choices = {name: value for name, value in reading.choices.items() if name != "end2end"}
            yield replace(
                reading, choices=choices, tests=[*reading.tests, test], params={"resize": Resize.TOP_LEFT}
            )
