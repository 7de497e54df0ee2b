"""Tests of a fused tensor's values. Real models give a box for every anchor, near its cell."""

import numpy as np

from boxdecode.checks import Array, Size
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import ENOUGH_ROWS, SURELY_PIXELS, rows_of, varies
from boxdecode.exports.grids import level_grids
from boxdecode.exports.part import Part

POSE_MEND = 'give task="pose" and keypoints, or task="detection"'
SIZE_MEND = "give the (width, height) of the tensor that the model was fed"


def _agreement(one: Array, other: Array) -> float:
    """Their correlation, or 0 if either is mostly zeros."""
    if len(one) <= ENOUGH_ROWS or min(np.count_nonzero(one), np.count_nonzero(other)) < len(one) / 2:
        return 0
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.corrcoef(one, other)[0, 1]))


def lacks_keypoints(rows: Part) -> BoxDecodeError | None:
    """A keypoint moves with its box, and a class score does not."""
    if rows.channels < 7:  # a box, a class and one keypoint
        return None
    columns = rows_of(rows).T
    for x in (-3, -2):  # the last keypoint's, with and without visibility
        if min(_agreement(columns[0], columns[x]), _agreement(columns[1], columns[x + 1])) > 0.8:
            reason = f"the last channels of {rows.output.field} look like keypoints"
            return BoxDecodeError("task", f"{reason}; {POSE_MEND}")
    return None


def lacks_objectness(scores: Part) -> BoxDecodeError | None:
    """With objectness to mark the background, the classes there are far from zero."""
    numbers = rows_of(scores)
    is_dense = scores.channels > 1 and np.count_nonzero(numbers) > numbers.size / 2
    if is_dense and np.median(numbers[:, 0]) < 0.01 and np.median(numbers[:, 1:].max(axis=1)) > 0.05:
        reason = "its fifth channel looks like objectness"
        return BoxDecodeError(scores.output.field, f'{reason}; give export="yolox" or "yolov5"')
    return None


def has_full_objectness(boxes: Part, scores: Part) -> BoxDecodeError | None:
    """YOLOv6 fills that column with ones."""
    if varies(boxes) and scores.cut(0, 1).values.min() < 0.9:
        return BoxDecodeError(scores.output.field, "its fifth column is not all ones, so it is not YOLOv6's")
    return None


def has_sizes(boxes: Part) -> BoxDecodeError | None:
    """A few boxes among zeros, read along the wrong axis, have none."""
    if varies(boxes) and not (rows_of(boxes)[:, 2:] > 0).all(axis=1).any():
        return BoxDecodeError(boxes.output.field, "none of its boxes has a width and a height")
    return None


def is_decoded(boxes: Part) -> BoxDecodeError | None:
    numbers = rows_of(boxes)
    if len(numbers) > ENOUGH_ROWS and (numbers[:, :2] < 0).mean() > 0.05 and numbers.max() < 20:
        reason = "its boxes look like offsets that are still to be decoded"
        return BoxDecodeError(boxes.output.field, f'{reason}; try export="yolox"')
    return None


def _follows_grid(numbers: Array, model_size: Size, per_cell: int) -> bool:
    """Whether the first level's centres sweep rows as wide as this model's."""
    grids = level_grids(model_size, len(numbers) // per_cell)
    if not grids:
        return False
    rows, columns = grids[0]
    anchors = np.arange(rows * columns)
    # A level lists its boxes either anchor by anchor or cell by cell.
    sweeps = [anchors // step % columns for step in {1, per_cell}]
    return any(_agreement(numbers[: len(anchors), 0], sweep) > 0.9 for sweep in sweeps)


def fits_model(boxes: Part, model_size: Size, per_cell: int, normalized: bool) -> BoxDecodeError | None:
    """The anchor count is the same with the sides swapped, and may be at half or twice the size."""
    numbers, swapped = rows_of(boxes), model_size[::-1]
    if _follows_grid(numbers, model_size, per_cell):
        reach = np.percentile(numbers[:, 0], 99)
        if not normalized and reach > SURELY_PIXELS and not 0.7 < reach / model_size[0] < 1.4:
            reason = f"got {model_size}, but box centres reach x = {reach:.0f}"
            return BoxDecodeError("model_size", f"{reason}; {SIZE_MEND}")
    elif _follows_grid(numbers, swapped, per_cell):
        reason = f"got {model_size}, but the anchors are those of {swapped}"
        return BoxDecodeError("model_size", f"{reason}; {SIZE_MEND}")
    return None
