"""What is measured, and how much of each is allowed by default. The command's help reads this."""

from typing import NamedTuple

MATCH_IOU, MARGIN = 0.5, 0.05


class Measure(NamedTuple):
    """A loss from 0 to 1."""

    meaning: str
    limit: float


MEASURES = {
    "missed": Measure("the share of the reference's objects that are missed", 0.05),
    "added": Measure("the share of the candidate's objects that are added", 0.05),
    "box_drift": Measure("the mean of 1 - IoU", 0.1),
    "score_drift": Measure("the mean difference of scores", 0.05),
    "keypoint_drift": Measure("the mean distance of visible keypoints, over the box's diagonal", 0.02),
    "mask_drift": Measure("the mean of 1 - the masks' IoU", 0.1),
}
