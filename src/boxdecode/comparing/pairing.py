"""Pair the objects of two results for one image, and measure how far each pair has drifted."""

from dataclasses import dataclass

import numpy as np

from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.results.detections import VISIBLE, Detections
from boxdecode.results.overlap import mask_iou, polygon_iou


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


def _overlaps(ours: Detections, theirs: Detections, least: float) -> list[tuple[float, int, int]]:
    """(IoU, our row, their row) for objects of one class, greatest first."""
    boxes, others, pairs = ours.xyxy.astype(float), theirs.xyxy.astype(float), []
    areas = (others[:, 2:] - others[:, :2]).prod(axis=1)
    outlines, other_outlines = ours.corners, theirs.corners
    for row, box in enumerate(boxes):
        shared = (
            (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(axis=1)
        )
        ious = shared / np.maximum((box[2:] - box[:2]).prod() + areas - shared, 1e-12)
        is_same = (box == others).all(axis=1)
        ious[is_same] = 1  # A box that is clipped to a line has no area.
        for other in np.flatnonzero((ious > 0) & (theirs.class_id == ours.class_id[row])).tolist():
            iou = ious[other]
            if outlines is not None and other_outlines is not None:
                is_same_outline = np.array_equal(outlines[row], other_outlines[other])
                iou = 1 if is_same_outline else polygon_iou(outlines[row], other_outlines[other])
            if iou >= least:
                pairs.append((float(iou), row, other))
    return sorted(pairs, key=lambda pair: -pair[0])


def _keypoint_drift(ours: Detections, theirs: Detections) -> Array:
    """Over the points that the reference sees. Objects without any are left out."""
    assert ours.keypoints is not None and theirs.keypoints is not None
    distances = np.linalg.norm(ours.keypoints[..., :2] - theirs.keypoints[..., :2], axis=2)
    is_seen = ours.keypoints[..., 2] >= VISIBLE
    diagonals = np.linalg.norm(ours.xyxy[:, 2:] - ours.xyxy[:, :2], axis=1).clip(1)
    # A point that is not finite, or that the candidate has plainly lost, is as wrong as one can be.
    is_lost = ours.keypoints[..., 2] - theirs.keypoints[..., 2] > VISIBLE
    shares = np.where(is_lost, 1, np.fmin(distances / diagonals[:, None], 1))
    has_any = is_seen.any(axis=1)
    drifts: Array = (shares * is_seen).sum(axis=1)[has_any] / is_seen.sum(axis=1)[has_any]
    return drifts


def _check_kinds(reference: Detections, candidate: Detections) -> None:
    """What only the candidate has needs no comparison."""
    for name, column in reference._columns.items():
        other = candidate._columns.get(name)
        if other is None or getattr(other, "shape", ())[1:] != getattr(column, "shape", ())[1:]:
            raise BoxDecodeError(
                "CANDIDATE", f"it lacks the reference's {name}; give a model of the same task"
            )


def _side(found: Detections, matched: list[int], sure: float) -> Side:
    others = np.setdiff1d(np.arange(len(found)), matched)
    is_sure = found.confidence[others] >= sure
    return Side(np.array(matched, int), others[is_sure], others[~is_sure])


def pair_up(reference: Detections, candidate: Detections, match_iou: float, sure: float) -> Pairing:
    """The pairs that overlap most are made first. An unmatched object is a loss from the score `sure` on."""
    if len(reference) and len(candidate):
        _check_kinds(reference, candidate)
    ious: dict[int, float] = {}
    partners: dict[int, int] = {}
    for iou, row, other in _overlaps(reference, candidate, match_iou):
        if row not in ious and other not in partners:
            ious[row], partners[other] = iou, row
    ours, theirs = _side(reference, list(ious), sure), _side(candidate, list(partners), sure)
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
