"""One tensor with a decoded box for each anchor: Ultralytics' ONNX and TFLite, and YOLOv5's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from boxdecode.errors import BoxDecodeError
from boxdecode.exports import fused_evidence as evidence
from boxdecode.exports.evidence import coordinate_test, score_tests
from boxdecode.exports.grids import bases, covers_model
from boxdecode.exports.options import AXIS_ORDERS, PROBABILITIES, Options
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part, as_rows
from boxdecode.exports.reading import Choices, Reading, Request, Test
from boxdecode.exports.tasks import COCO_KEYPOINTS
from boxdecode.params import Profile, Task

_RTDETR_QUERIES = 300
_MOST_CHANNELS = 300  # where there is no anchor count to go by


@dataclass(frozen=True)
class _Fused:
    """Each row is a box, any objectness, the classes, and any keypoints or coefficients."""

    rows: Part
    axis_order: str
    basis: Part | None
    has_objectness: bool
    per_cell: int

    @property
    def first_class(self) -> int:
        return 5 if self.has_objectness else 4


def _task(options: Options, fused: _Fused) -> Choices:
    width = fused.rows.channels - fused.first_class
    if fused.basis:
        return {"task": Task.SEGMENTATION, "num_classes": width - fused.basis.channels}
    is_pose = options.task == Task.POSE or (options.keypoints and not options.task)
    if not is_pose:
        return {"task": Task.DETECTION, "num_classes": width}
    count, channels = options.keypoints or COCO_KEYPOINTS, 3
    if options.num_classes:
        left = width - options.num_classes
        count = options.keypoints or left // 3
        channels = 2 if left == 2 * count else 3
    return {"task": Task.POSE, "keypoints": count, "num_classes": width - channels * count}


def _pose_doubt(options: Options, fused: _Fused, task: Choices) -> BoxDecodeError | None:
    if options.num_classes:
        return None
    field = fused.rows.output.field
    if task["task"] == Task.POSE and task["num_classes"] > 1 and not options.keypoints:
        return BoxDecodeError("keypoints", f"{field} is not one class with 17; give keypoints or num_classes")
    has_pose_width = not fused.has_objectness and fused.rows.channels == 5 + 3 * COCO_KEYPOINTS
    if has_pose_width and task["task"] == Task.DETECTION and not options.task:
        return BoxDecodeError("task", f"{field} has the width of a pose model; {evidence.POSE_MEND}")
    return None


def _size_doubt(request: Request, fused: _Fused) -> BoxDecodeError | None:
    """Strides 8, 16 and 32 give 21 cells for each 32 x 32 pixels. Such a count belongs to some other size."""
    rows = fused.rows
    squares, left = divmod(rows.length, 21 * fused.per_cell)
    if left or squares < 16 or covers_model(rows, request.model_size, fused.per_cell):
        return None
    reason = f"got {request.model_size}, which does not give the {rows.length} anchors of {rows.output.field}"
    return BoxDecodeError("model_size", f"{reason}; {evidence.SIZE_MEND}")


def _rtdetr_doubt(options: Options, rows: Part, normalized: bool) -> BoxDecodeError | None:
    if not normalized or rows.length != _RTDETR_QUERIES or options.end2end is False:
        return None
    reason = f"{rows.output.field} has the {_RTDETR_QUERIES} normalised rows of RT-DETR"
    return BoxDecodeError("export", f'{reason}; give export="rtdetr", or for YOLO end2end=False')


def _tests(request: Request, fused: _Fused, task: Task, boxes: Part, scores: Part) -> Iterator[Test]:
    """Those that hold in either unit."""
    options = request.options
    is_covering = covers_model(fused.rows, request.model_size, fused.per_cell)
    if not fused.has_objectness and task == Task.DETECTION and not options.task:
        yield partial(evidence.lacks_keypoints, fused.rows)
    yield from score_tests(request, options.scores or PROBABILITIES, [scores])
    yield partial(evidence.is_decoded, boxes)
    if is_covering and not fused.has_objectness and not options.num_classes:
        yield partial(evidence.lacks_objectness, scores)
    if not is_covering and not options.axis_order:
        yield partial(evidence.has_sizes, boxes)


def _readings(request: Request, fused: _Fused) -> Iterator[Reading]:
    options, rows = request.options, fused.rows
    task = _task(options, fused)
    if task["num_classes"] < 1 or task.get("keypoints", 1) < 1:
        return
    end = fused.first_class + task["num_classes"]
    boxes, scores = rows.cut(0, 4), rows.cut(4, end)
    head = {"boxes_input": boxes, "scores_input": scores}
    if end < rows.channels:
        head["auxiliary_input"] = rows.cut(end)
    doubt = _pose_doubt(options, fused, task) or _size_doubt(request, fused)
    for normalized in (False, True):
        choices = task | {
            "scores": options.scores or PROBABILITIES,
            "axis_order": fused.axis_order,
            "normalized": normalized,
            "end2end": False,
            "box_format": options.box_format or "cxcywh",
        }
        tests: list[Test] = [
            *_tests(request, fused, task["task"], boxes, scores),
            coordinate_test(request, boxes, normalized),
            partial(evidence.fits_model, boxes, request.model_size, fused.per_cell, normalized),
        ]
        yield Reading(
            Profile.DECODED_V1,
            [head],
            choices,
            tests,
            witness=boxes,
            basis=fused.basis,
            doubt=doubt or _rtdetr_doubt(options, rows, normalized),
        )


def _rows_by_axis_order(request: Request, output: Output, per_cell: int) -> dict[str, Part]:
    lists = {order: rows for order in AXIS_ORDERS if (rows := as_rows(output, order))}
    if request.options.axis_order:
        return lists
    size = request.model_size
    covering = {order: rows for order, rows in lists.items() if covers_model(rows, size, per_cell)}
    if covering or not request.options.export:
        return covering
    return {order: rows for order, rows in lists.items() if rows.channels < max(rows.length, _MOST_CHANNELS)}


def read_anchors(request: Request, *, has_objectness: bool, per_cell: int = 1) -> Iterator[Reading]:
    for basis, outputs in bases(request):
        if has_objectness:  # Older YOLOv5 exports add their raw heads, which say nothing more.
            outputs = [output for output in outputs if output.array.ndim != 5]
        if len(outputs) == 1:
            for axis_order, rows in _rows_by_axis_order(request, outputs[0], per_cell).items():
                yield from _readings(request, _Fused(rows, axis_order, basis, has_objectness, per_cell))
