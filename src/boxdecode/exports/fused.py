"""One tensor with a decoded box for each anchor: Ultralytics' ONNX and TFLite, and YOLOv5's."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import holds_coordinates, score_tests, values, varies
from boxdecode.exports.grids import AXIS_ORDERS, as_rows, bases, level_grids
from boxdecode.exports.options import PROBABILITIES
from boxdecode.exports.reading import Part, Reading, Request
from boxdecode.params import Profile, Task

_COCO_KEYPOINTS = 17
_POSE_MEND = 'give task="pose" and keypoints, or task="detection"'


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


def _lacks_keypoints(rows: Part) -> BoxDecodeError | None:
    """A keypoint moves with its box, and a class score does not."""
    numbers = values(rows)
    for x in (-3, -2) if rows.channels >= 7 and len(numbers) > 20 else ():
        with np.errstate(all="ignore"):
            agreement = np.corrcoef(numbers[:, [0, 1, x, x + 1]].T)
        if min(agreement[0, 2], agreement[1, 3]) > 0.8 and np.count_nonzero(numbers[:, x]) > len(numbers) / 2:
            return BoxDecodeError(
                "task", f"the last channels of {rows.output.field} look like keypoints; {_POSE_MEND}"
            )
    return None


def has_full_objectness(reading: Reading) -> BoxDecodeError | None:
    """YOLOv6 fills that column with ones."""
    scores = reading.heads[0]["scores_input"]
    if varies(reading.witness) and values(scores.cut(0, 1)).min() < 0.9:
        return BoxDecodeError(scores.output.field, "its fifth column is not all ones, so it is not YOLOv6's")
    return None


def _tasks(request: Request, width: int, basis: Part | None) -> Iterator[dict[str, Any]]:
    """`width` counts the channels after the box and the objectness."""
    options = request.options
    if basis:
        yield {"task": Task.SEGMENTATION, "num_classes": width - basis.channels}
    elif options.task == Task.POSE or (options.keypoints and not options.task):
        left = width - (options.num_classes or 0)
        count = options.keypoints or (left // 3 if options.num_classes else _COCO_KEYPOINTS)
        is_flat = options.num_classes is not None and left == 2 * count
        yield {"task": Task.POSE, "keypoints": count, "num_classes": width - (2 if is_flat else 3) * count}
    else:
        yield {"task": Task.DETECTION, "num_classes": width}


def _readings(
    request: Request, rows: Part, axis_order: str, basis: Part | None, per_cell: int, first: int
) -> Iterator[Reading]:
    """`first` is the channel of the first class."""
    options, width = request.options, rows.channels - first
    for task in _tasks(request, width, basis):
        end = first + task["num_classes"]
        if end <= first or task.get("keypoints") == 0:
            continue
        is_assumed = task["task"] == Task.DETECTION and not options.task and first == 4
        doubt = _wrong_size(request, rows, per_cell)
        if is_assumed and width == 1 + 3 * _COCO_KEYPOINTS and not options.num_classes:
            doubt = BoxDecodeError("task", f"{rows.output.field} has the width of a pose model; {_POSE_MEND}")
        head = {"boxes_input": rows.cut(0, 4), "scores_input": rows.cut(4, end)}
        head |= {"auxiliary_input": rows.cut(end)} if end < rows.channels else {}
        kind, boxes, scores = options.scores or PROBABILITIES, head["boxes_input"], head["scores_input"]
        for normalized in (False, True):
            tests = [partial(_lacks_keypoints, rows)] * is_assumed + score_tests(request, kind, [scores])
            choices = {"scores": kind, "axis_order": axis_order, "normalized": normalized, "end2end": False}
            yield Reading(
                Profile.DECODED_V1,
                [head],
                {**task, **choices, "box_format": options.box_format or "cxcywh"},
                [*tests, partial(holds_coordinates, request, boxes, normalized)],
                witness=boxes,
                basis=basis,
                doubt=doubt,
            )


def read_anchors(request: Request, *, has_objectness: bool, per_cell: int = 1) -> Iterator[Reading]:
    for basis, outputs in bases(request):
        # Older YOLOv5 exports add their raw heads, which say nothing more.
        outputs = [output for output in outputs if output.array.ndim != 5 or not has_objectness]
        lists = {
            order: rows for order in AXIS_ORDERS if len(outputs) == 1 and (rows := as_rows(outputs[0], order))
        }
        covering = {order: rows for order, rows in lists.items() if covers_model(request, rows, per_cell)}
        # With no count to go by, only a named export is read; and many anchors are not taken for channels.
        plausible = {
            order: rows for order, rows in lists.items() if rows.channels < max(rows.view.shape[1], 300)
        }
        candidates = (
            lists if request.options.axis_order else covering or (plausible if request.options.export else {})
        )
        for axis_order, rows in candidates.items():
            yield from _readings(request, rows, axis_order, basis, per_cell, 4 + has_objectness)
