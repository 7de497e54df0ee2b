"""YOLOX: the official ONNX output, whose boxes are not decoded, and per-level heads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import SURELY_NORMALIZED, extremes, score_tests
from boxdecode.exports.fused import read_anchors
from boxdecode.exports.fused_evidence import lacks_objectness
from boxdecode.exports.grids import Roles, assignments, level_grids, pyramids
from boxdecode.exports.options import AXIS_ORDERS, LOGITS, PROBABILITIES
from boxdecode.exports.part import Part, as_rows
from boxdecode.exports.reading import Reading, Request
from boxdecode.exports.tasks import detection_choices
from boxdecode.params import Profile, Task
from boxdecode.transform import Resize

_LARGEST_TERM = 30  # of a box that is not decoded
_FIELDS = {"boxes_input": "boxes", "scores_input": "scores", "extra_input": "objectness"}
_PARAMS = {"resize": Resize.TOP_LEFT}


def _holds_offsets(request: Request, boxes: Part) -> BoxDecodeError | None:
    low, high = extremes(boxes)
    looks_normalized = low > -0.05 and low < high < SURELY_NORMALIZED and not request.options.export
    if high > _LARGEST_TERM or looks_normalized:
        return BoxDecodeError(boxes.output.field, "its boxes are decoded already")
    return None


def _holds_decoded_rows(request: Request, boxes: Part, scores: Part) -> BoxDecodeError | None:
    if extremes(boxes)[1] <= _LARGEST_TERM or not (request.options.export or lacks_objectness(scores)):
        return BoxDecodeError(boxes.output.field, "its rows are not YOLOX's decoded ones")
    return None


def _cut(level: Part) -> Roles:
    return {"boxes": level.cut(0, 4), "objectness": level.cut(4, 5), "scores": level.cut(5)}


def _levels_of_list(request: Request, rows: Part) -> Iterator[Part]:
    start = 0
    for height, width in level_grids(request.model_size, rows.length) or ():
        end = start + height * width
        yield rows.at(0, slice(start, end)).reshape(height, width, -1)
        start = end


def _arrangements(request: Request) -> Iterator[tuple[Sequence[Roles], str, str]]:
    """Heads, their axis order, and what their scores usually are."""
    for axis_order in AXIS_ORDERS:
        rows = as_rows(request.outputs[0], axis_order) if len(request.outputs) == 1 else None
        if rows and (levels := list(_levels_of_list(request, rows))):
            yield [_cut(level) for level in levels], axis_order, PROBABILITIES
    for pyramid in pyramids(request):
        if pyramid.basis:
            continue
        if len(pyramid.levels[0]) == 1:
            yield [_cut(level[0]) for level in pyramid.levels], pyramid.axis_order, LOGITS
        for heads in assignments(pyramid.levels, ["boxes", "objectness", "scores"]):
            yield heads, pyramid.axis_order, LOGITS


def _read_raw(request: Request) -> Iterator[Reading]:
    for heads, axis_order, usual in _arrangements(request):
        first = heads[0]
        if (first["boxes"].channels, first["objectness"].channels) != (4, 1) or not first["scores"].channels:
            continue
        scores = [head[role] for head in heads for role in ("scores", "objectness")]
        for kind in request.score_kinds(usual):
            yield Reading(
                Profile.YOLOX_V1,
                [{field: head[role] for field, role in _FIELDS.items()} for head in heads],
                detection_choices(first["scores"].channels, kind, axis_order),
                [partial(_holds_offsets, request, first["boxes"]), *score_tests(request, kind, scores)],
                witness=first["objectness"],
                params=_PARAMS,
            )


def _read_decoded(request: Request) -> Iterator[Reading]:
    """The exporter can also be told to decode."""
    for reading in read_anchors(request, has_objectness=True):
        if not reading.choices["normalized"] and reading.choices["task"] == Task.DETECTION:
            (head,) = reading.heads
            test = partial(_holds_decoded_rows, request, head["boxes_input"], head["scores_input"])
            choices = {name: value for name, value in reading.choices.items() if name != "end2end"}
            yield replace(reading, choices=choices, tests=[*reading.tests, test], params=_PARAMS)


def read(request: Request) -> Iterator[Reading]:
    yield from _read_raw(request)
    yield from _read_decoded(request)
