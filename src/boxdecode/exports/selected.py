"""Rows that the model has already selected: end-to-end YOLO, and Ultralytics' RT-DETR."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import holds_coordinates, score_tests, values
from boxdecode.exports.grids import as_rows, bases
from boxdecode.exports.options import CHANNELS_LAST, PROBABILITIES
from boxdecode.exports.reading import Part, Reading, Request
from boxdecode.exports.split import keypoint_count
from boxdecode.params import Profile, Task
from boxdecode.transform import Resize

_ENOUGH_ROWS = 20


def _holds_class_ids(ids: Part) -> BoxDecodeError | None:
    numbers = values(ids)
    if (step := ids.output.quantization.scale if ids.view.dtype.kind in "iu" else 0) > 0.5 and step != 1:
        return BoxDecodeError(
            ids.output.field, f"a scale of {step:g} cannot hold class ids; export it as float"
        )
    if numbers.min() < 0 or np.abs(numbers - numbers.round()).max() > step:
        return BoxDecodeError(
            ids.output.field, "its sixth column is read as class ids, but holds other numbers"
        )
    return None


def _holds_format(request: Request, boxes: Part, box_format: str) -> BoxDecodeError | None:
    """Corners are in order and centre boxes often are not. RT-DETR leaves no row empty."""
    numbers, field = values(boxes), boxes.output.field
    used = numbers[numbers.any(axis=1)]
    disorder = (used[:, 2:] < used[:, :2]).any(axis=1).mean() if len(used) else 0
    if box_format == "xyxy" and disorder > 0.25 and numbers.max() < 4:
        return BoxDecodeError(
            field, 'its boxes are not corners; if the model is RT-DETR, give export="rtdetr"'
        )
    is_stated = request.options.export == "rtdetr" or request.options.box_format
    is_telling = len(used) >= _ENOUGH_ROWS or 0 < len(used) < len(numbers)
    if box_format == "cxcywh" and is_telling and not disorder and not is_stated:
        return BoxDecodeError(field, "its boxes are corners, not centres and sizes")
    return None


def _task(request: Request, extras: int, basis: Part | None) -> dict[str, Any] | None:
    if basis:
        return {"task": Task.SEGMENTATION} if extras == basis.channels else None
    if extras == 0:
        return {"task": Task.DETECTION}
    count = keypoint_count(request, extras) if extras > 0 else None
    # Most widths would fit some number of keypoints, so only COCO's needs no statement.
    is_pose = count and (count == 17 or request.options.task == Task.POSE or request.options.keypoints)
    return {"task": Task.POSE, "keypoints": count} if is_pose else None


def _class_count(request: Request) -> int | None:
    """The rows do not show it."""
    names = request.options.names
    return request.options.num_classes or (max(map(int, names)) + 1 if names else None)


def read_rows(request: Request, box_format: str) -> Iterator[Reading]:
    is_yolo = box_format == "xyxy"
    for basis, outputs in bases(request):
        rows = as_rows(outputs[0], CHANNELS_LAST) if len(outputs) == 1 else None
        task = _task(request, rows.channels - 6, basis) if rows else None
        if not rows or not task or (rows.channels > 6 and not is_yolo):
            continue
        boxes, scores, ids = rows.cut(0, 4), rows.cut(4, 5), rows.cut(5, 6)
        head = {"boxes_input": boxes, "scores_input": scores, "extra_input": ids}
        for normalized in (False, True) if is_yolo else (True,):
            choices = {
                "scores": PROBABILITIES,
                "axis_order": CHANNELS_LAST,
                "normalized": normalized,
                "end2end": True,
            }
            yield Reading(
                Profile.SELECTED_V1,
                [head | ({"auxiliary_input": rows.cut(6)} if rows.channels > 6 else {})],
                {
                    **task,
                    "num_classes": _class_count(request),
                    **choices,
                    "box_format": box_format,
                },
                [
                    *score_tests(request, PROBABILITIES, [scores]),
                    partial(_holds_class_ids, ids),
                    partial(holds_coordinates, request, boxes, normalized),
                    partial(_holds_format, request, boxes, box_format),
                ],
                witness=boxes,
                basis=basis,
                params={} if is_yolo else {"resize": Resize.STRETCH},
                is_selected=True,
            )
