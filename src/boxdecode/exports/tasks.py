"""The choices that follow from a model's task."""

from boxdecode.exports.options import Options
from boxdecode.exports.part import Part
from boxdecode.exports.reading import Choices
from boxdecode.params import Task

COCO_KEYPOINTS = 17


def detection_choices(num_classes: int, scores: str, axis_order: str) -> Choices:
    return {"task": Task.DETECTION, "num_classes": num_classes, "scores": scores, "axis_order": axis_order}


def task_choices(options: Options, auxiliary_channels: int, basis: Part | None) -> Choices | None:
    """The task with that many channels after its boxes and scores, if there is one."""
    if basis:
        return {"task": Task.SEGMENTATION} if auxiliary_channels == basis.channels else None
    if auxiliary_channels == 0:
        return {"task": Task.DETECTION}
    # Keypoints without visibility are read only when their number is stated.
    if options.keypoints and auxiliary_channels == 2 * options.keypoints:
        return {"task": Task.POSE, "keypoints": options.keypoints}
    if auxiliary_channels % 3 == 0:
        return {"task": Task.POSE, "keypoints": auxiliary_channels // 3}
    return None
