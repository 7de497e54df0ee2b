"""Whether two decodes of one frame hold the same rows, in whatever order."""

from dataclasses import dataclass

import numpy as np

from boxdecode.checks import Array
from boxdecode.results.detections import Detections
from boxdecode.results.mask_crops import MaskCrop
from boxdecode.results.overlap import shared_pixels

CLEAR_SCORE = 0.01  # Below it, a runtime's sigmoid is too rough to tell the best class.
_MASKS_PAINTED, _MASK_AGREEMENT = 32, 0.98
_WEIGHTS = np.array([0.4, 0.3, 0.2, 0.1])  # of a box's corners in its sort key
_ASPECTS = ("boxes", "scores", "angles", "keypoints", "classes", "masks")


@dataclass(frozen=True)
class Slack:
    """What rounding may do."""

    pixels: float = 0.05
    score: float = 1e-5  # also for visibilities, and a tenth of what an angle's radians may differ by
    ties: float = 0.001  # the share of rows whose two best classes may change places


@dataclass(frozen=True)
class Agreement:
    """How many rows were compared, and their greatest differences."""

    rows: int = 0
    clear_rows: int = 0  # those with a score that shows an object
    pixels: float = 0
    score: float = 0

    def __add__(self, other: Agreement) -> Agreement:
        counts = self.rows + other.rows, self.clear_rows + other.clear_rows
        return Agreement(*counts, max(self.pixels, other.pixels), max(self.score, other.score))


class DisagreementError(Exception):
    """`progress` is greater for a reading that got more right."""

    def __init__(self, aspect: str, wrong: int, rows: int) -> None:
        super().__init__(f"gets the {aspect} of {wrong:,} of {rows:,} rows wrong")
        self.progress = _ASPECTS.index(aspect), -wrong / rows


def _columns(found: Detections, slack: Slack) -> dict[str, Array]:
    """By aspect, in units of the slack."""
    columns = {"boxes": found.xyxy / slack.pixels, "scores": found.confidence[:, None] / slack.score}
    if found.xywhr is not None:
        columns["angles"] = found.xywhr / [*[slack.pixels] * 4, 10 * slack.score]
    if found.keypoints is not None:
        points = found.keypoints / [slack.pixels, slack.pixels, slack.score]
        columns["keypoints"] = points.reshape(len(found), points.shape[1] * 3)
    return columns


def _nearest(ours: Array, theirs: Array, our_ids: Array, their_ids: Array) -> Array:
    """For each of our rows, one of theirs that is within 1 in every column, or -1. Boxes come first."""
    order = np.argsort(theirs[:, :4] @ _WEIGHTS)
    keys, wanted = theirs[order, :4] @ _WEIGHTS, ours[:, :4] @ _WEIGHTS
    first, end = np.searchsorted(keys, wanted - 1), np.searchsorted(keys, wanted + 1, "right")
    nearest, least = np.full(len(ours), -1), np.full(len(ours), np.inf)
    for step in range((end - first).max(initial=0)):
        rows = np.flatnonzero(first + step < end)
        others = order[first[rows] + step]
        gaps = np.abs(ours[rows] - theirs[others]).max(axis=1)
        costs = np.where(gaps <= 1, gaps + (our_ids[rows] != their_ids[others]), np.inf)
        is_better = costs < least[rows]
        nearest[rows[is_better]], least[rows[is_better]] = others[is_better], costs[is_better]
    return nearest


def _masks_agree(ours: MaskCrop, theirs: MaskCrop) -> bool:
    """Where both have pixels, since rounding moves a crop's edges."""
    one, other = shared_pixels(ours, theirs)
    return not one.size or bool((one == other).mean() >= _MASK_AGREEMENT)


def found_in(ours: Detections, theirs: Detections, slack: Slack) -> Agreement:
    """Raises `DisagreementError` unless each of our rows is among theirs."""
    if not len(ours):
        return Agreement()
    sides = _columns(ours, slack), _columns(theirs, slack)

    def partners(count: int) -> Array:
        one, other = (np.hstack(list(columns.values())[:count]) for columns in sides)
        return _nearest(one, other, ours.class_id, theirs.class_id)

    if ((nearest := partners(len(sides[0]))) < 0).any():
        for count, aspect in enumerate(sides[0], 1):
            if wrong := int((partners(count) < 0).sum()):
                raise DisagreementError(aspect, wrong, len(ours))
    theirs, is_clear = theirs[nearest], ours.confidence > CLEAR_SCORE
    if (wrong := int((is_clear & (ours.class_id != theirs.class_id)).sum())) > slack.ties * len(ours):
        raise DisagreementError("classes", wrong, len(ours))
    clear = np.flatnonzero(is_clear)
    painted = clear[:: len(clear) // _MASKS_PAINTED + 1]
    pairs = zip(ours[painted].mask_crops(), theirs[painted].mask_crops(), strict=True)
    if wrong := sum(not _masks_agree(*pair) for pair in pairs):
        raise DisagreementError("masks", wrong, len(painted))
    pixels, score = np.abs(ours.xyxy - theirs.xyxy).max(), np.abs(ours.confidence - theirs.confidence).max()
    return Agreement(len(ours), len(clear), float(pixels), float(score))
