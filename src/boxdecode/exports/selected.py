"""Rows that the model has already selected: end-to-end YOLO, and Ultralytics' RT-DETR."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import (
    ENOUGH_ROWS,
    SURELY_PIXELS,
    coordinate_test,
    quantization_step,
    rows_of,
    score_tests,
)
from boxdecode.exports.grids import bases
from boxdecode.exports.options import CHANNELS_LAST, PROBABILITIES, Options
from boxdecode.exports.part import Part, as_rows
from boxdecode.exports.reading import Choices, Reading, Request, Test
from boxdecode.exports.tasks import COCO_KEYPOINTS, task_choices
from boxdecode.params import Profile, Task
from boxdecode.transform import Resize

ROW_WIDTH = 6  # a box, a score and a class id


def _holds_class_ids(ids: Part) -> BoxDecodeError | None:
    numbers, step, field = ids.values, quantization_step(ids), ids.output.field
    if step > 0.5 and step != 1:
        return BoxDecodeError(field, f"a scale of {step:g} cannot hold class ids; export it as float")
    if numbers.min() < 0 or np.abs(numbers - numbers.round()).max() > step:
        return BoxDecodeError(field, "its sixth column is read as class ids, but holds other numbers")
    return None


def _holds_format(options: Options, boxes: Part, box_format: str) -> BoxDecodeError | None:
    """Corners are in order and centre boxes often are not. RT-DETR leaves no row empty."""
    numbers, field = rows_of(boxes), boxes.output.field
    used = numbers[numbers.any(axis=1)]
    disorder = (used[:, 2:] < used[:, :2]).any(axis=1).mean() if len(used) else 0
    if box_format == "xyxy" and disorder > 0.25 and numbers.max() < SURELY_PIXELS:
        reason = 'its boxes are not corners; if the model is RT-DETR, give export="rtdetr"'
        return BoxDecodeError(field, reason)
    is_stated = options.export == "rtdetr" or options.box_format
    is_telling = len(used) >= ENOUGH_ROWS or 0 < len(used) < len(numbers)
    if box_format == "cxcywh" and is_telling and not disorder and not is_stated:
        return BoxDecodeError(field, "its boxes are corners, not centres and sizes")
    return None


def _task(options: Options, rows: Part, basis: Part | None) -> Choices | None:
    task = task_choices(options, rows.channels - ROW_WIDTH, basis)
    # Most widths would fit some number of keypoints, so only COCO's needs no statement.
    is_guess = task and task["task"] == Task.POSE and task["keypoints"] != COCO_KEYPOINTS
    is_stated = options.task == Task.POSE or options.keypoints
    return None if is_guess and not is_stated else task


def _class_count(options: Options) -> int | None:
    """The rows do not show it."""
    return options.num_classes or (max(map(int, options.names)) + 1 if options.names else None)


def _reading(
    request: Request, rows: Part, basis: Part | None, task: Choices, box_format: str, normalized: bool
) -> Reading:
    boxes, scores, ids = rows.cut(0, 4), rows.cut(4, 5), rows.cut(5, 6)
    head = {"boxes_input": boxes, "scores_input": scores, "extra_input": ids}
    if rows.channels > ROW_WIDTH:
        head["auxiliary_input"] = rows.cut(ROW_WIDTH)
    choices = task | {
        "num_classes": _class_count(request.options),
        "scores": PROBABILITIES,
        "axis_order": CHANNELS_LAST,
        "normalized": normalized,
        "end2end": True,
        "box_format": box_format,
    }
    tests: list[Test] = [
        *score_tests(request, PROBABILITIES, [scores]),
        partial(_holds_class_ids, ids),
        coordinate_test(request, boxes, normalized),
        partial(_holds_format, request.options, boxes, box_format),
    ]
    return Reading(Profile.SELECTED_V1, [head], choices, tests, witness=boxes, basis=basis, is_selected=True)


def _lists(request: Request) -> Iterator[tuple[Part, Part | None]]:
    """The rows, and any basis."""
    for basis, outputs in bases(request):
        if len(outputs) == 1 and (rows := as_rows(outputs[0], CHANNELS_LAST)):
            yield rows, basis


def read_yolo(request: Request) -> Iterator[Reading]:
    for rows, basis in _lists(request):
        if rows.channels >= ROW_WIDTH and (task := _task(request.options, rows, basis)):
            for normalized in (False, True):
                yield _reading(request, rows, basis, task, "xyxy", normalized)


def read_rtdetr(request: Request) -> Iterator[Reading]:
    for rows, basis in _lists(request):
        if rows.channels == ROW_WIDTH and not basis:
            reading = _reading(request, rows, None, {"task": Task.DETECTION}, "cxcywh", normalized=True)
            yield replace(reading, params={"resize": Resize.STRETCH})
