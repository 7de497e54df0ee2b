"""One tensor with a decoded box for each anchor: Ultralytics' ONNX and TFLite, and YOLOv5's."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from boxdecode.errors import BoxDecodeError
from boxdecode.exports import fused_evidence as evidence
from boxdecode.exports.evidence import holds_coordinates, score_tests
from boxdecode.exports.grids import AXIS_ORDERS, as_rows, bases, level_grids
from boxdecode.exports.options import PROBABILITIES
from boxdecode.exports.outputs import Output
from boxdecode.exports.reading import Part, Reading, Request, Test
from boxdecode.params import Profile, Task

_COCO_KEYPOINTS = 17
_RTDETR_QUERIES = 300


def covers_model(request: Request, rows: Part, per_cell: int = 1) -> bool:
    count = rows.view.shape[1]
    return count % per_cell == 0 and level_grids(request.model_size, count // per_cell) is not None


def _wrong_size(request: Request, rows: Part, per_cell: int) -> BoxDecodeError | None:
    """Strides 8, 16 and 32 give 21 cells for each 32 x 32 pixels. Such a count belongs to some other size."""
    count = rows.view.shape[1]
    if covers_model(request, rows, per_cell) or count % (21 * per_cell) or count < 21 * per_cell * 16:
        return None
    reason = f"got {request.model_size}, which does not give the {count} anchors of {rows.output.field}"
    return BoxDecodeError(
        "model_size", f"{reason}; give the (width, height) of the tensor that the model was fed"
    )


def _task(request: Request, width: int, basis: Part | None) -> dict[str, Any]:
    """`width` counts the channels after the box and the objectness."""
    options = request.options
    if basis:
        return {"task": Task.SEGMENTATION, "num_classes": width - basis.channels}
    if options.task != Task.POSE and (options.task or not options.keypoints):
        return {"task": Task.DETECTION, "num_classes": width}
    left = width - (options.num_classes or 0)
    count = options.keypoints or (left // 3 if options.num_classes else _COCO_KEYPOINTS)
    channels = 2 if options.num_classes and left == 2 * count else 3
    return {"task": Task.POSE, "keypoints": count, "num_classes": width - channels * count}


def _doubt(
    request: Request, rows: Part, task: dict[str, Any], per_cell: int, first: int
) -> BoxDecodeError | None:
    options, field = request.options, rows.output.field
    if (
        task["task"] == Task.POSE
        and task["num_classes"] > 1
        and not (options.keypoints or options.num_classes)
    ):
        return BoxDecodeError("keypoints", f"{field} is not one class with 17; give keypoints or num_classes")
    has_pose_width = first == 4 and rows.channels == 5 + 3 * _COCO_KEYPOINTS
    if has_pose_width and task["task"] == Task.DETECTION and not (options.task or options.num_classes):
        return BoxDecodeError("task", f"{field} has the width of a pose model; {evidence.POSE_MEND}")
    return _wrong_size(request, rows, per_cell)


def _rtdetr_doubt(request: Request, rows: Part) -> BoxDecodeError | None:
    if rows.view.shape[1] != _RTDETR_QUERIES or request.options.end2end is False:
        return None
    reason = f"{rows.output.field} has the {_RTDETR_QUERIES} normalised rows of RT-DETR"
    return BoxDecodeError("export", f'{reason}; give export="rtdetr", or for YOLO end2end=False')


def _readings(
    request: Request, rows: Part, axis_order: str, basis: Part | None, per_cell: int, first: int
) -> Iterator[Reading]:
    """`first` is the channel of the first class."""
    options = request.options
    task = _task(request, rows.channels - first, basis)
    end = first + task["num_classes"]
    if end <= first or task.get("keypoints", 1) < 1:
        return
    kind, boxes, scores = options.scores or PROBABILITIES, rows.cut(0, 4), rows.cut(4, end)
    head = {"boxes_input": boxes, "scores_input": scores} | (
        {"auxiliary_input": rows.cut(end)} if end < rows.channels else {}
    )
    tests: list[Test] = [*score_tests(request, kind, [scores]), partial(evidence.is_decoded, boxes)]
    if first == 4 and task["task"] == Task.DETECTION and not options.task:
        tests.insert(0, partial(evidence.lacks_keypoints, rows))
    if first == 4 and not options.num_classes and covers_model(request, rows, per_cell):
        tests.append(partial(evidence.lacks_objectness, scores))
    if not covers_model(request, rows, per_cell) and not options.axis_order:
        tests.append(partial(evidence.has_sizes, boxes))
    for normalized in (False, True):
        choices = {"scores": kind, "axis_order": axis_order, "normalized": normalized, "end2end": False}
        units = [
            partial(holds_coordinates, request, boxes, normalized),
            partial(evidence.fits_model, boxes, request.model_size, per_cell, normalized),
        ]
        yield Reading(
            Profile.DECODED_V1,
            [head],
            {**task, **choices, "box_format": options.box_format or "cxcywh"},
            [*tests, *units],
            witness=boxes,
            basis=basis,
            doubt=_doubt(request, rows, task, per_cell, first)
            or (_rtdetr_doubt(request, rows) if normalized else None),
        )


def _axis_orders(request: Request, output: Output, per_cell: int) -> dict[str, Part]:
    lists = {order: rows for order in AXIS_ORDERS if (rows := as_rows(output, order))}
    if request.options.axis_order:
        return lists
    covering = {order: rows for order, rows in lists.items() if covers_model(request, rows, per_cell)}
    if covering or not request.options.export:
        return covering
    # There is no count to go by, but hundreds of anchors are not taken for channels.
    return {order: rows for order, rows in lists.items() if rows.channels < max(rows.view.shape[1], 300)}


def read_anchors(request: Request, *, has_objectness: bool, per_cell: int = 1) -> Iterator[Reading]:
    for basis, outputs in bases(request):
        # Older YOLOv5 exports add their raw heads, which say nothing more.
        outputs = [output for output in outputs if output.array.ndim != 5 or not has_objectness]
        for axis_order, rows in (
            _axis_orders(request, outputs[0], per_cell).items() if len(outputs) == 1 else ()
        ):
            yield from _readings(request, rows, axis_order, basis, per_cell, 4 + has_objectness)
