"""The named exports, each put together from the forms that its publisher emits."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from boxdecode.exports import anchored, detr, fused, rcnn, selected, split, ssd, yolox
from boxdecode.exports.fused_evidence import has_full_objectness
from boxdecode.exports.grids import covers_model
from boxdecode.exports.options import AXIS_ORDERS, LOGITS, PROBABILITIES
from boxdecode.exports.part import as_rows
from boxdecode.exports.reading import Export, Reading, Request
from boxdecode.params import Profile

_YOLOV5_PER_CELL = 3
_USUAL_SELECTIONS = (100, 300)  # rows


def _has_a_row_for_each_cell(request: Request, per_cell: int = 1) -> bool:
    lists = [as_rows(output, order) for output in request.outputs for order in AXIS_ORDERS]
    return any(rows and covers_model(rows, request.model_size, per_cell) for rows in lists)


def _ultralytics(request: Request) -> Iterator[Reading]:
    has_anchors = _has_a_row_for_each_cell(request) or _has_a_row_for_each_cell(request, _YOLOV5_PER_CELL)
    selections = []
    if request.options.end2end or not has_anchors:
        selections = [*selected.read_yolo(request), *selected.read_rtdetr(request)]
    yield from selections
    # Selected rows come by the hundred. Read as anchors, they would fit nearly any values.
    is_listed = any(reading.witness.length in _USUAL_SELECTIONS for reading in selections)
    if not is_listed or request.options.end2end is False:
        yield from fused.read_anchors(request, has_objectness=False)


def _rtdetr(request: Request) -> Iterator[Reading]:
    if request.options.export or not _has_a_row_for_each_cell(request):
        yield from selected.read_rtdetr(request)
        yield from detr.read(request, has_background=False)


def _rknn(request: Request) -> Iterator[Reading]:
    for reading in split.read_heads(request, PROBABILITIES, may_have_sum=True):
        if request.options.export or reading.choices["scores"] == PROBABILITIES:
            yield reading
    yield from anchored.read_heads(request, Profile.YOLOV5_V1, PROBABILITIES)


def _anchored(profile: Profile, request: Request) -> Iterator[Reading]:
    decoded = list(fused.read_anchors(request, has_objectness=True, per_cell=_YOLOV5_PER_CELL))
    yield from decoded or anchored.read_heads(request, profile, LOGITS)


def _yolov6(request: Request) -> Iterator[Reading]:
    yield from split.read_heads(request, None, profiles={4: Profile.YOLOV6_V1})
    for reading in fused.read_anchors(request, has_objectness=True):
        (head,) = reading.heads
        test = partial(has_full_objectness, head["boxes_input"], head["scores_input"])
        yield replace(reading, tests=[test, *reading.tests])


_LEVELS = (
    "for each level, a box tensor of 64 or 4 channels and a class tensor, on a grid that divides model_size"
)
_FUSED = "(1, 4 + classes + extras, anchors) or (1, rows, 6 + extras), and any basis"
_ANCHORED = "one tensor of 3 x (5 + classes) channels for each level, or one of (1, anchors, 5 + classes)"
_YOLOX = "(1, anchors, 5 + classes) with the anchors of model_size, or heads for each level"
_SSD = "box and class tensors, by level or flat, that fit a recipe at model_size or your priors"
_DETR = "logits (1, queries, classes + 1) and boxes (1, queries, 4)"

# Where two exports offer the same reading, it takes the name of the first.
EXPORTS = {
    "split": Export(split.read_heads, _LEVELS),
    "ultralytics": Export(_ultralytics, _FUSED),
    "rknn": Export(_rknn, f"{_LEVELS}, or YOLOv5's one tensor a level"),
    "hailo": Export(partial(split.read_heads, usual=PROBABILITIES), _LEVELS),
    "yolov5": Export(partial(_anchored, Profile.YOLOV5_V1), _ANCHORED),
    "yolov7": Export(partial(_anchored, Profile.YOLOV7_V1), _ANCHORED),
    "yolov6": Export(_yolov6, "4 box channels and the classes for each level, or (1, anchors, 5 + classes)"),
    "yolox": Export(yolox.read, _YOLOX),
    "ssd": Export(ssd.read, _SSD),
    "detr": Export(partial(detr.read, has_background=True), _DETR),
    "rtdetr": Export(_rtdetr, "logits (1, queries, classes) and boxes (1, queries, 4), or (1, queries, 6)"),
    "rcnn": Export(rcnn.read, "12 box channels and 3 score channels on grids of 136, 68, 34, 17 and 9"),
}
