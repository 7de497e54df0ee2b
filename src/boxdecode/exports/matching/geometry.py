"""Whether decoded boxes are a detector's.

Read rightly, a trained detector agrees with itself: few anchors see an object, their boxes lie in the
frame and around their own cells, and neighbouring cells point at the same box.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import IntEnum
from itertools import product
from typing import Any

import numpy as np

from boxdecode.checks import Array, Size
from boxdecode.conventions import CENTRE_AND_SIZE, box_terms
from boxdecode.enums import Profile, ScoreActivation
from boxdecode.exports.forms.pyramids import level_grids
from boxdecode.exports.matching.numbers import SURELY_PIXELS, Objections
from boxdecode.exports.matching.trial import LEADERS, Decoded, Trial
from boxdecode.exports.reading import Kind
from boxdecode.options import CAPACITY_LIMIT, LOGITS
from boxdecode.samples import ENOUGH, correlation, distinct, median, quantile

# How far apart neighbouring cells put an object's box, in cells. Real heads mostly give under 0.2, and
# up to 0.6 on a blur that fills the frame. A wrong formula gives about 1, as each box moves with its cell.
_CONVERGENT, _DIVERGENT = 0.35, 0.75
_FEW = 3  # anchors, of which one or two may be odd
_OTHER_SIZE_RULE: dict[str, tuple[str, str]] = {
    Profile.DARKNET_V1: (Profile.YOLOV5_V1, "YOLOv5"),
    **dict.fromkeys([Profile.YOLOV5_V1, Profile.YOLOV7_V1], (Profile.DARKNET_V1, "Darknet")),
}


class Proof(IntEnum):
    NONE = 0  # Nothing speaks against the reading.
    LIKELY = 1  # Something speaks for it.
    SHOWN = 2  # Its boxes agree with their cells, which no other formula would make them do.


def _share(holds: Array) -> float:
    """Of the rows for which it holds along both axes; all, if there are none."""
    return float(holds.all(axis=-1).mean()) if len(holds) else 1


def _in_frame(low: Array, high: Array, frame: Size) -> Array:
    slack = np.maximum(np.array(frame) / 4, 32)
    inside: Array = (low >= -slack) & (high <= slack + frame)
    return inside


def _witnesses(trial: Trial) -> Array:
    """The anchors whose boxes count. Where boxes are decoded already, that is all that have one."""
    decoded = trial.decoded
    if trial.reading.kind == Kind.HEADS:
        return np.arange(decoded.objects if decoded.objects >= _FEW or trial.is_a_networks else 0)
    is_listed = decoded.scores > 0 if trial.reading.kind == Kind.SELECTION else True
    return np.flatnonzero(decoded.boxes.any(axis=1) & is_listed)


def _drift(decoded: Decoded, leader: int) -> float | None:
    """How far the box moves for a step of one cell: along the worse axis, to the better neighbour.

    None unless it has neighbours along both inside its box, since only those see the same object.
    """
    places, steps = decoded.cells
    near = np.flatnonzero(np.abs(places[:, 0] - places[leader, 0]) / steps[leader] < 2)
    near = near[np.abs(places[near, 1] - places[leader, 1]) / steps[leader] < 2]
    is_inside = (np.abs(places[near] - decoded.centres[leader]) < decoded.sizes[leader] / 2).all(axis=1)
    near = near[is_inside & (np.abs(steps[near] / steps[leader] - 1) < 0.35)]
    points = decoded.centres if decoded.has_priors else decoded.boxes  # A prior's size may be unknown.
    moves = np.abs(points[near] - points[leader]).max(axis=1) / steps[leader]
    apart = np.abs(places[near] - places[leader]) / steps[leader]
    lines = [(apart[:, axis] > 0.5) & (apart[:, 1 - axis] < 0.25) for axis in (0, 1)]
    if not all(line.any() for line in lines):
        return None
    return max(float((moves[line] / apart[line, axis]).min()) for axis, line in enumerate(lines))


def divergence(decoded: Decoded, leaders: int) -> tuple[float, int]:
    """The lower quartile of the drifts of that many leaders, and how many of them have one."""
    drifts = [_drift(decoded, leader) for leader in range(min(leaders, LEADERS, len(decoded.sites)))]
    known = [drift for drift in drifts if drift is not None]
    return float(quantile(known, 0.25)) if known else np.inf, len(known)


def _finest_cells(trial: Trial) -> Iterator[Array]:
    """For decoded anchors: the centres of the first level's cells, in each order that its rows may have."""
    size, per_cell = trial.request.model_size, trial.reading.per_cell
    height, width = level_grids(size, trial.reading.levels[0]["box"].length / per_cell)[0]
    cells = (np.indices((height, width))[::-1].reshape(2, -1).T + 0.5) * size[0] / width
    yield np.tile(cells, (per_cell, 1))
    yield np.repeat(cells, per_cell, axis=0)


def _offsets_from_cells(trial: Trial) -> Array | None:
    """If decoded boxes sweep the model's grid: how far they lie from their cells, over their sizes."""
    decoded = trial.decoded
    for cells in _finest_cells(trial) if trial.reading.per_cell and trial.is_a_networks else ():
        first = np.flatnonzero(decoded.sites["x"] < len(cells))
        own, centres = cells[decoded.sites["x"][first]], decoded.centres[first]
        for axes in ((0, 1), (1, 0)):
            if min(correlation(own[:, axis], centres[:, other]) for axis, other in enumerate(axes)) > 0.9:
                offsets: Array = (centres - own) / np.maximum(decoded.sizes[first], 1e-3)
                return offsets
    return None


def _there_is_background(trial: Trial) -> Objections:
    decoded, kind = trial.decoded, trial.reading.kind
    anchors = decoded.plan.recipe.anchor_count
    # In a crowd, every row that belongs to no cell may see something, though not surely.
    has_cells = kind == Kind.HEADS or trial.reading.per_cell
    seeing = decoded.objects if has_cells else np.count_nonzero(decoded.scores >= 0.5)
    if kind != Kind.SELECTION and anchors >= 3 * ENOUGH and seeing > 0.9 * min(anchors, CAPACITY_LIMIT):
        yield trial.field("classes"), f"read so, {seeing} of its {anchors} anchors see an object"


def _boxes_are_boxes(trial: Trial) -> Objections:
    decoded, counted = trial.decoded, _witnesses(trial)
    sizes, centres = decoded.sizes[counted], decoded.centres[counted]
    is_valid = sizes >= 0 if trial.reading.kind == Kind.SELECTION else sizes > 0
    if _share(is_valid) < (0.5 if len(counted) < ENOUGH else 0.8):
        yield trial.field("box"), "read so, many of its boxes have no width or height"
    if trial.reading.kind == Kind.HEADS and len(counted) >= _FEW and sizes.max() < 1 and trial.is_a_networks:
        yield trial.field("box"), "read so, all its boxes are smaller than a pixel"
    is_centred = box_terms(trial.reading.choices.get("box_format") or "") == CENTRE_AND_SIZE
    are_many = trial.reading.kind != Kind.HEADS and len(distinct(centres[:500], axis=0)) >= ENOUGH
    if is_centred and are_many and _share(sizes >= centres) > 0.98:
        yield trial.field("box"), "its boxes are corners, not centres and sizes"


def _boxes_lie_in_the_frame(trial: Trial) -> Objections:
    decoded, frame = trial.decoded, trial.frame
    boxes, centres = decoded.boxes[counted := _witnesses(trial)], decoded.centres[counted]
    low, high = boxes[:, :2] if len(counted) >= _FEW else centres, boxes[:, 2:]
    # A model that scales its boxes by a size had their centres from a sigmoid.
    is_past_its_size = (
        frame and "image_pixels" in trial.reading.choices and (centres > np.add(frame, 1)).any()
    )
    if not frame or (_share(_in_frame(low, high, frame)) >= 2 / 3 and not is_past_its_size):
        return
    if trial.reading.kind != Kind.HEADS:
        x, y = np.abs(boxes).reshape(-1, 2).max(axis=0)
        reason = (
            f"the frame is {frame}, but the boxes of {trial.field('box')} reach x = {x:.0f} and y = {y:.0f}"
        )
        yield "model_size", reason
    # Cells that agree on a box may well see an object that the frame cuts.
    elif np.abs(boxes).max() > 4 * max(frame) or divergence(decoded, decoded.objects)[0] > _CONVERGENT:
        yield trial.field("box"), f"read so, its boxes lie far outside the model's {frame}"


def _boxes_lie_on_their_cells(trial: Trial) -> Objections:
    offsets, size = _offsets_from_cells(trial), trial.request.model_size
    if offsets is None:
        is_dense = trial.reading.kind == Kind.ANCHORS and trial.reading.per_cell and trial.is_a_networks
        if is_dense and _share(trial.decoded.centres < np.divide(size, 4)) > 0.95:
            yield trial.field("box"), "read so, the boxes of all its cells lie in one corner"
        return
    if trial.reading.kind == Kind.SELECTION and trial.request.options.iou == "auto":
        yield trial.field("box"), "it has a row for each cell, so nothing has selected them"
    if np.abs(median(offsets, axis=0)).max() > 0.3 or median(np.abs(offsets), axis=0).max() > 1:
        reason = f"its boxes follow the cells of a {size} model, but read so they miss them"
        yield trial.field("box"), reason


def _rival(trial: Trial, profile: str | None = None, **params: Any) -> Decoded:
    """The sample, read with another profile or other fields of `Params`."""
    reading = trial.reading
    changed = replace(reading, profile=profile or reading.profile, params={**reading.params, **params})
    return Trial(trial.request, changed).decoded


def _angles_follow_their_rule(trial: Trial) -> Objections:
    """A box turns about its cell, so under the wrong rule neighbours part."""
    reading = trial.reading
    if reading.kind == Kind.HEADS and "angle" in reading.params and trial.is_a_networks:
        other = "raw" if reading.params["angle"] == "sigmoid" else "sigmoid"
        both = trial.decoded, _rival(trial, angle=other)
        (gap, count), (least, _) = (divergence(one, one.objects) for one in both)
        if count >= 2 * _FEW and least < _CONVERGENT and gap > max(1.5 * least, 0.15):
            yield "angle", f"neighbouring cells agree on an object's box only with angle={other!r}"


def _priors_have_their_sizes(trial: Trial) -> Objections:
    """A centre's shift is in its prior's size, so with a wrong size neighbours fall short or overshoot."""
    if trial.reading.profile != Profile.RETINAFACE_V1 or not trial.is_a_networks:
        return
    (gap, count), sides = divergence(trial.decoded, trial.decoded.objects), trial.reading.choices["anchors"]
    for factor in (1 / 2, 2 / 3, 3 / 2, 2) if count and gap > _CONVERGENT / 2 else ():
        rival = _rival(trial, anchors=[[max(factor * side, 1) for side in level] for level in sides])
        if divergence(rival, rival.objects)[0] < min(gap / 2, _CONVERGENT):
            reason = f"neighbouring cells agree on a face only with other priors than {sides}"
            yield "anchors", f"{reason}; give the model's own min_sizes"


def _size_gap(decoded: Decoded) -> float:
    """The usual log of the ratio of the sizes that two sure anchors of one cell give. 0 if few do."""
    count = min(decoded.objects, LEADERS)
    places, logs = decoded.cells[0][:count], np.log(np.maximum(decoded.sizes[:count], 1e-3))
    gaps = np.abs(logs[:, None] - logs).max(axis=2)[np.triu((places[:, None] == places).all(axis=2), 1)]
    return float(median(gaps)) if len(gaps) >= _FEW else 0


def _sizes_follow_their_rule(trial: Trial) -> Objections:
    """Darknet and YOLOv5 have the same heads. Under the wrong rule, a cell's anchors part on a size."""
    reading = trial.reading
    if reading.profile not in _OTHER_SIZE_RULE or reading.basis or reading.choices["scores"] != LOGITS:
        return
    profile, name = _OTHER_SIZE_RULE[reading.profile]
    if (gap := _size_gap(trial.decoded)) > 0.1 and 0 < _size_gap(
        _rival(trial, profile, scale_xy=None)
    ) < gap / 5:
        yield trial.field("box"), f"a cell's anchors agree on an object's size only by {name}'s formula"


def _neighbours_agree(trial: Trial) -> Objections:
    if trial.reading.kind == Kind.HEADS and trial.is_a_networks:
        gap, count = divergence(trial.decoded, trial.decoded.objects)
        is_crowded = trial.decoded.objects > len(trial.decoded.sites) / 2
        # With priors, a large object's centre is too unsure to hold against a reading.
        is_clear = count >= 2 * _FEW and not trial.decoded.has_priors
        if is_crowded and gap > _CONVERGENT:
            reason = "read so, most anchors see an object, and their neighbours do not agree on its box"
            yield trial.field("classes"), reason
        if is_clear and gap > _DIVERGENT:
            yield trial.field("box"), "read so, neighbouring cells do not agree on an object's box"


def _levels_agree(trial: Trial) -> Objections:
    """Where two levels see one object, an anchor at the wrong place in its cell parts their boxes."""
    if trial.reading.kind != Kind.HEADS or trial.decoded.has_priors or not trial.is_a_networks:
        return
    decoded, shifts = trial.decoded, []
    places, steps = decoded.cells
    for leader, ratio in product(range(min(decoded.objects, LEADERS)), (0.5, 2)):
        step, centre = steps[leader] * ratio, decoded.centres[leader]
        near = np.flatnonzero(np.abs(places[:, 0] - centre[0]) <= step)
        near = near[(steps[near] == step) & (np.abs(places[near, 1] - centre[1]) <= step)]
        near = near[
            np.abs(decoded.sizes[near] - decoded.sizes[leader]).max(axis=1) < abs(step - steps[leader]) / 2
        ]
        if len(near):
            shifts.append(median(decoded.centres[near] - centre, axis=0) / (step - steps[leader]))
    if len(shifts) >= _FEW and median(shifts, axis=0).min() > 0.25:
        yield trial.field("box"), "read so, coarser levels put each object further down and to the right"
    if len(shifts) >= _FEW and median(shifts, axis=0).max() < -0.25 and decoded.plan.recipe.cell_offset == 0:
        yield trial.field("box"), "read so, coarser levels put each object further up and to the left"


def _selected_boxes_differ(trial: Trial) -> Objections:
    decoded, count = trial.decoded, min(trial.decoded.objects, 4 * LEADERS)
    is_stated = trial.request.options.iou != "auto" or trial.request.options.end2end
    if trial.reading.params["nms_iou_threshold"] is None and not is_stated and count >= 8:
        boxes, labels = decoded.boxes[:count], decoded.sites["label"][:count]
        is_near = (np.abs(boxes[:, None] - boxes) < np.tile(decoded.sizes[:count], 2) / 20).all(axis=2)
        if ((is_near & (labels[:, None] == labels)).sum(axis=1) > _FEW).mean() > 0.5:
            yield trial.field("box"), "it is read as needing no NMS, but each object has many boxes"


def _keypoints_lie_in_the_frame(trial: Trial) -> Objections:
    points, frame = trial.decoded.keypoints, trial.frame
    if points is None or frame is None:
        return
    points = points[: trial.decoded.objects or (LEADERS if trial.is_a_networks else 0)].reshape(-1, 2)
    if _share(_in_frame(points, points, frame)) < 0.5 or 0 < np.abs(points).max(initial=0) < SURELY_PIXELS:
        yield trial.field("keypoints"), "read so, its keypoints are not in the units of its boxes"


RULES: tuple[Callable[[Trial], Objections], ...] = (
    _there_is_background,
    _boxes_are_boxes,
    _sizes_follow_their_rule,
    _boxes_lie_in_the_frame,
    _boxes_lie_on_their_cells,
    _angles_follow_their_rule,
    _priors_have_their_sizes,
    _neighbours_agree,
    _levels_agree,
    _selected_boxes_differ,
    _keypoints_lie_in_the_frame,
)


def _keypoints_lie_by_their_boxes(decoded: Decoded, leaders: int) -> bool:
    if decoded.keypoints is None:
        return True
    points = decoded.keypoints[:leaders]
    centres, sizes = decoded.centres[: len(points), None], decoded.sizes[: len(points), None]
    return _share((np.abs(points - centres) < sizes).reshape(-1, 2)) > 0.5


def _list_proof(trial: Trial) -> Proof:
    decoded, reading = trial.decoded, trial.reading
    if reading.kind == Kind.QUERIES:
        # Without a softmax, no class stands for the background, and so all are low there.
        is_low = median(trial.values("classes").max(axis=1)) < -1
        is_softmax = reading.params.get("score_activation") == ScoreActivation.SOFTMAX
        return Proof(reading.choices["scores"] == LOGITS and is_low != is_softmax)
    listed = _witnesses(trial)
    if "image_pixels" in reading.choices:
        if len(listed) < 5 * ENOUGH or not trial.frame:
            return Proof(not reading.choices["image_pixels"])
        # So many guesses mostly fill the frame that they were scaled to.
        reach = quantile(decoded.boxes[listed, 2:], 0.98, axis=0) / trial.frame
        return Proof.SHOWN if np.abs(reach - 1).max() < 0.06 else Proof.NONE
    is_best_first = len(listed) > 1 and (np.diff(decoded.sites["x"][listed]) == 1).all()
    is_centred = box_terms(reading.choices["box_format"]) == CENTRE_AND_SIZE
    may_be_corners = is_centred and _share(decoded.sizes[listed] >= decoded.centres[listed]) == 1
    return Proof(bool(is_best_first and not may_be_corners))


def proof(trial: Trial) -> Proof:
    """For a reading that no rule objects to."""
    decoded, kind = trial.decoded, trial.reading.kind
    if kind in (Kind.SELECTION, Kind.QUERIES) or (
        "class" in trial.reading.levels[0] and not trial.reading.per_cell
    ):
        return _list_proof(trial)
    leaders = min(decoded.objects or LEADERS, LEADERS)
    if kind == Kind.ANCHORS:
        is_shown = _offsets_from_cells(trial) is not None
    else:
        boxes = decoded.boxes[:leaders]
        is_inside = _share(_in_frame(boxes[:, :2], boxes[:, 2:], trial.request.model_size)) > 2 / 3
        gap, count = divergence(decoded, leaders)
        is_shown = trial.is_a_networks and is_inside and gap < _CONVERGENT and 3 * count >= leaders
    if not (is_shown and _keypoints_lie_by_their_boxes(decoded, leaders)):
        return Proof.NONE
    # Proposal networks share their anchors, and differ in how they select.
    return Proof.LIKELY if trial.reading.profile == Profile.RCNN_PROPOSALS_V1 else Proof.SHOWN
