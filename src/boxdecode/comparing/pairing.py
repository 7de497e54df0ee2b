"""Pair the objects of two results for one image, and measure how far each pair has drifted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.results.detections import VISIBLE, Detections
from boxdecode.results.overlap import mask_iou, polygon_iou

_ROWS_AT_ONCE = 64
_MOST_TOUCHING, _MOST_MATCHING = 2**25, 2**21  # pairs in one image


@dataclass(frozen=True)
class Bar:
    """What the reference keeps. It holds for both sides, so that no candidate can excuse itself."""

    threshold: float
    margin: float
    by_class: Mapping[int, float] = field(default_factory=dict)
    classes: Sequence[int] | None = None

    def _least(self, found: Detections) -> Array:
        scores = [self.by_class.get(label, self.threshold) for label in found.class_id.tolist()]
        return np.array(scores, np.float32)

    def passing(self, found: Detections) -> Detections:
        is_kept = found.confidence >= self._least(found)
        if self.classes is not None:
            is_kept &= np.isin(found.class_id, self.classes)
        return found if is_kept.all() else found[is_kept]

    def sure(self, found: Detections) -> Array:
        """For each object, the score from which it is a loss if it has no match."""
        return self._least(found) + self.margin


@dataclass(frozen=True)
class Side:
    """Positions in one of the two results."""

    matched: Array
    lost: Array  # the reference's missed objects, or the candidate's added ones
    borderline: Array  # unmatched too, but so near the least score that any drift decides


@dataclass(frozen=True)
class Pairing:
    """`drifts` has a number for each matched pair, by measure."""

    reference: Side
    candidate: Side
    drifts: dict[str, Array]


def _extents(found: Detections, is_oriented: bool) -> tuple[Array, Array, Array]:
    """Each object's outline or two corners, its upright hull, and its own area."""
    points = np.asarray(found.corners if is_oriented else found.xyxy.reshape(-1, 2, 2), float)
    steps = np.diff(points[:, :3], axis=1)
    sides = np.linalg.norm(steps, axis=2) if is_oriented else steps[:, 0].clip(0)  # A box may be inside out.
    return points, np.hstack([points.min(axis=1), points.max(axis=1)]), sides.prod(axis=1)


def _touching(ours: Array, theirs: Array) -> Iterator[tuple[Array, Array]]:
    """Rows of the boxes that touch. A few neighbours at a time are held against those in their reach."""
    order = np.argsort(ours[:, 0])
    for start in range(0, len(order), _ROWS_AT_ONCE):
        rows = order[start : start + _ROWS_AT_ONCE]
        near = np.flatnonzero((theirs[:, 0] <= ours[rows, 2].max()) & (theirs[:, 2] >= ours[rows[0], 0]))
        one, other = ours[rows].T[..., None], theirs[near].T
        touch = (one[0] <= other[2]) & (one[2] >= other[0]) & (one[1] <= other[3]) & (one[3] >= other[1])
        picked, partners = np.nonzero(touch)
        yield rows[picked], near[partners]


def _overlaps(ours: Detections, theirs: Detections, least: float) -> list[tuple[float, int, int]]:
    """(IoU, our row, their row) for objects of one class, greatest first."""
    is_oriented, pairs = ours.xywhr is not None and theirs.xywhr is not None, list[tuple[float, int, int]]()
    points, hulls, areas = _extents(ours, is_oriented)
    their_points, their_hulls, their_areas = _extents(theirs, is_oriented)
    touching = 0
    for rows, others in _touching(hulls, their_hulls):
        touching += len(rows)
        if touching > _MOST_TOUCHING or len(pairs) > _MOST_MATCHING:
            reason = f"in one image, {len(ours):,} and {len(theirs):,} objects overlap in millions of pairs"
            raise BoxDecodeError("CANDIDATE", f"{reason}; compare results after NMS, or raise --confidence")
        one, other, area, their_area = hulls[rows], their_hulls[others], areas[rows], their_areas[others]
        shared = (np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])).prod(axis=1)
        shared = np.minimum(shared, np.minimum(area, their_area))
        ious = shared / np.maximum(area + their_area - shared, 1e-12)  # For outlines it is an upper bound.
        is_same = (points[rows] == their_points[others]).all(axis=(1, 2))
        ious[is_same] = 1  # A box that is clipped to a line has no area.
        ious[ours.class_id[rows] != theirs.class_id[others]] = 0
        for index in np.flatnonzero(is_oriented & ~is_same & (ious >= least) & (ious > 0)).tolist():
            ious[index] = polygon_iou(points[rows[index]], their_points[others[index]])
        is_kept = (ious >= least) & (ious > 0)
        pairs += zip(ious[is_kept].tolist(), rows[is_kept].tolist(), others[is_kept].tolist(), strict=True)
    return sorted(pairs, key=lambda pair: (-pair[0], pair))


def _keypoint_drift(ours: Detections, theirs: Detections) -> Array:
    """Over the points that the reference sees. Objects without any are left out."""
    assert ours.keypoints is not None and theirs.keypoints is not None
    distances = np.linalg.norm(ours.keypoints[..., :2] - theirs.keypoints[..., :2], axis=2)
    is_seen = ours.keypoints[..., 2] >= VISIBLE
    diagonals = np.linalg.norm(ours.xyxy[:, 2:] - ours.xyxy[:, :2], axis=1).clip(1)
    # A point that is not finite, or that the candidate has plainly lost, is as wrong as one can be.
    is_kept = ours.keypoints[..., 2] - theirs.keypoints[..., 2] <= VISIBLE
    shares = np.where(is_kept, np.fmin(distances / diagonals[:, None], 1), 1)
    has_any = is_seen.any(axis=1)
    drifts: Array = (shares * is_seen).sum(axis=1)[has_any] / is_seen.sum(axis=1)[has_any]
    return drifts


def _check_kinds(reference: Detections, candidate: Detections) -> None:
    """What only the candidate has needs no comparison."""
    for name in reference._columns.keys() & {"keypoints", "xywhr", "masks"}:
        column, other = reference._columns[name], candidate._columns.get(name)
        if other is None or getattr(other, "shape", ())[1:] != getattr(column, "shape", ())[1:]:
            raise BoxDecodeError(
                "CANDIDATE", f"it lacks the reference's {name}; give a model of the same task"
            )


def _check_names(reference: Detections, candidate: Detections) -> None:
    """Objects are matched by class id, so an id must mean one thing. A number stands for no name."""
    ours, theirs = reference.names or {}, candidate.names or {}
    for label in sorted({*reference.class_id.tolist(), *candidate.class_id.tolist()}):
        one, other = ours.get(label, str(label)), theirs.get(label, str(label))
        if len({one.casefold(), other.casefold()} - {str(label)}) > 1:
            reason = f"its class {label} is {other!r}, and the reference's is {one!r}"
            raise BoxDecodeError("CANDIDATE", f"{reason}; if the ids mean the same, give --labels for both")


def _side(found: Detections, matched: list[int], sure: Array) -> Side:
    is_left, is_sure = np.ones(len(found), bool), found.confidence >= sure
    is_left[matched] = False
    return Side(np.array(matched, int), np.flatnonzero(is_left & is_sure), np.flatnonzero(is_left & ~is_sure))


def pair_up(reference: Detections, candidate: Detections, match_iou: float, bar: Bar) -> Pairing:
    """The pairs that overlap most are made first."""
    _check_names(reference, candidate)
    if len(reference) and len(candidate):
        _check_kinds(reference, candidate)
    ious: dict[int, float] = {}
    partners: dict[int, int] = {}
    for iou, row, other in _overlaps(reference, candidate, match_iou):
        if row not in ious and other not in partners:
            ious[row], partners[other] = iou, row
    ours = _side(reference, list(ious), bar.sure(reference))
    theirs = _side(candidate, list(partners), bar.sure(candidate))
    if not ious:
        return Pairing(ours, theirs, {})
    one, two = reference[ours.matched], candidate[theirs.matched]
    drifts = {
        "box_drift": 1 - np.array([*ious.values()]),
        "score_drift": abs(one.confidence - two.confidence),
    }
    if one.keypoints is not None:
        drifts["keypoint_drift"] = _keypoint_drift(one, two)
    if masks := list(map(mask_iou, one.mask_crops(), two.mask_crops(), strict=True)):
        drifts["mask_drift"] = 1 - np.array(masks)
    return Pairing(ours, theirs, drifts)
