"""Tests of a fused tensor's values. Real models give a box for every anchor, near its cell."""

import numpy as np

from boxdecode.checks import Array, Size
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import values, varies
from boxdecode.exports.grids import level_grids
from boxdecode.exports.reading import Part

POSE_MEND = 'give task="pose" and keypoints, or task="detection"'
_ENOUGH_ROWS = 20


def _agreement(one: Array, other: Array) -> float:
    """Their correlation, or 0 if either is mostly zeros."""
    if len(one) <= _ENOUGH_ROWS or min(np.count_nonzero(one), np.count_nonzero(other)) < len(one) / 2:
        return 0
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.corrcoef(one, other)[0, 1]))


def lacks_keypoints(rows: Part) -> BoxDecodeError | None:
    """A keypoint moves with its box, and a class score does not."""
    numbers = values(rows)
    for x in (-3, -2) if rows.channels >= 7 else ():
        if min(_agreement(numbers[:, 0], numbers[:, x]), _agreement(numbers[:, 1], numbers[:, x + 1])) > 0.8:
            return BoxDecodeError(
                "task", f"the last channels of {rows.output.field} look like keypoints; {POSE_MEND}"
            )
    return None


def lacks_objectness(scores: Part) -> BoxDecodeError | None:
    """With objectness to mark the background, the classes there are far from zero."""
    numbers = values(scores)
    is_dense = scores.channels > 1 and np.count_nonzero(numbers) > numbers.size / 2
    if is_dense and np.median(numbers[:, 0]) < 0.01 and np.median(numbers[:, 1:].max(axis=1)) > 0.05:
        reason = "its fifth channel looks like objectness"
        return BoxDecodeError(scores.output.field, f'{reason}; give export="yolox" or "yolov5"')
    return None


def has_full_objectness(boxes: Part, scores: Part) -> BoxDecodeError | None:
    """YOLOv6 fills that column with ones."""
    if varies(boxes) and values(scores.cut(0, 1)).min() < 0.9:
        return BoxDecodeError(scores.output.field, "its fifth column is not all ones, so it is not YOLOv6's")
    return None


def has_sizes(boxes: Part) -> BoxDecodeError | None:
    """A few boxes among zeros, read along the wrong axis, have none."""
    if varies(boxes) and not (values(boxes)[:, 2:] > 0).all(axis=1).any():
        return BoxDecodeError(boxes.output.field, "none of its boxes has a width and a height")
    return None


def is_decoded(boxes: Part) -> BoxDecodeError | None:
    numbers = values(boxes)
    if len(numbers) > _ENOUGH_ROWS and (numbers[:, :2] < 0).mean() > 0.05 and numbers.max() < 20:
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
    return any(
        _agreement(numbers[: len(anchors), 0], anchors // step % columns) > 0.9 for step in {1, per_cell}
    )


def fits_model(boxes: Part, model_size: Size, per_cell: int, normalized: bool) -> BoxDecodeError | None:
    """The anchor count is the same with the sides swapped, and may be at half or twice the size."""
    numbers, mend = values(boxes), "give the (width, height) of the tensor that the model was fed"
    if _follows_grid(numbers, model_size, per_cell):
        reach = np.percentile(numbers[:, 0], 99)
        if not normalized and reach > 4 and not 0.7 < reach / model_size[0] < 1.4:
            return BoxDecodeError(
                "model_size", f"got {model_size}, but box centres reach x = {reach:.0f}; {mend}"
            )
    elif _follows_grid(numbers, model_size[::-1], per_cell):
        return BoxDecodeError(
            "model_size", f"got {model_size}, but the anchors are those of {model_size[::-1]}; {mend}"
        )
    return None
