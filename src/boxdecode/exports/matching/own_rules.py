"""The judge's rules for families whose neighbouring anchors need not agree on a box."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from boxdecode.enums import Profile
from boxdecode.exports.matching import geometry, numbers
from boxdecode.exports.matching.geometry import Proof
from boxdecode.exports.matching.numbers import Objections
from boxdecode.exports.matching.trial import LEADERS, Trial
from boxdecode.families.superpoint import NO_POINT
from boxdecode.samples import ENOUGH, median, quantile

_PUBLISHED_DESCRIPTOR, _PUBLISHED_STRIDE = 256, 4  # SuperPoint's, and CenterNet's
_LEAST_SLOPE = 0.35  # in strides. Real objects give 0.75 or more, and distances in cells 0.25 or less.
_WILDEST_DELTA = 30  # three times its proposal's size


class Bench(NamedTuple):
    """The rules that a reading must pass; and then its proof, and whether the sample can settle it."""

    rules: tuple[Callable[[Trial], Objections], ...]
    finding: Callable[[Trial], tuple[Proof, bool]]


def _logits_are_logits(trial: Trial) -> Objections:
    values = trial.values("classes")
    if values.size >= ENOUGH and 0 <= values.min() < values.max() <= 1:
        yield trial.field("classes"), "it is read as logits, but all lie in [0, 1]; cut before the softmax"


def _deltas_refine_proposals(trial: Trial) -> Objections:
    corners, deltas = trial.values("proposals"), trial.values("box")
    if len(corners) and (corners[:, 2:] < corners[:, :2]).any(axis=1).mean() > 0.2:
        yield trial.field("proposals"), "it is read as the proposals, but its rows are not x1, y1, x2, y2"
    if 0 < corners.max(initial=0) <= numbers.SURELY_NORMALIZED:
        yield trial.field("proposals"), "it is read as the proposals, but they are not in the model's pixels"
    if len(deltas) and quantile(np.abs(deltas).ravel(), 0.9) > _WILDEST_DELTA:
        yield trial.field("box"), "it is read as deltas on the proposals, but they are far too large"


def _anchors_cover_the_model(trial: Trial) -> Objections:
    """A stride is rounded down, so a size just short of the padded one would draw all anchors inwards."""
    finest, size = trial.decoded.plan.recipe.levels[0], trial.request.model_size
    if trial.is_a_networks and (np.multiply(finest.strides, np.add(finest.grid[::-1], 1)) <= size).any():
        reason = f"got {size}, which is no multiple of the finest grid, {finest.grid[::-1]}"
        yield "model_size", f"{reason}; give the size of the input with its padding"


def _peaks_have_boxes(trial: Trial) -> Objections:
    decoded = trial.decoded
    if len(decoded.sites) >= 3 * ENOUGH and decoded.objects > (0.5 if trial.is_a_networks else 0.9) * len(
        decoded.sites
    ):
        yield trial.field("classes"), "read so, most cells of its heat map see an object"
    if not (leaders := min(decoded.objects or LEADERS * trial.is_a_networks, LEADERS, len(decoded.sites))):
        return
    places, steps = (values[:leaders] for values in decoded.cells)
    sizes, offsets = decoded.sizes[:leaders], decoded.centres[:leaders] - (places - steps[:, None] / 2)
    if median((sizes - np.abs(offsets)).min(axis=1)) <= 0:
        yield trial.field("box"), "read so, its boxes have no size, or lie far from their peaks"
    if median((sizes / trial.request.model_size).max(axis=1)) > 2:
        yield (
            trial.field("box"),
            f"read so, its boxes are far larger than the model's {trial.request.model_size}",
        )


def _distances_are_pixels(trial: Trial) -> Objections:
    """All around a peak they lead to one box, so from cell to cell they change by the stride."""
    level, decoded = trial.reading.levels[0], trial.decoded
    if "sizes" in level or not trial.is_a_networks or min(level["box"].grid) < 3:
        return
    leaders, stride = decoded.sites[: min(decoded.objects or LEADERS, LEADERS)], decoded.cells[1][0]
    slopes, (rows, columns) = [], level["box"].grid
    y, x = leaders["y"].clip(1, rows - 2), leaders["x"].clip(1, columns - 2)
    for axis, (across, down) in enumerate([(1, 0), (0, 1)]):
        after, before = (level["box"].at(y + sign * down, x + sign * across) for sign in (1, -1))
        change = trial.all_values(after) - trial.all_values(before)
        slopes.append((change[:, axis] - change[:, axis + 2]) / 4 / stride)
    are_specks = median(decoded.sizes[: len(leaders)].max(axis=1)) < 2 * stride
    slope = quantile(np.concatenate(slopes), 0.75)
    if slope < _LEAST_SLOPE and (decoded.objects >= 3 or are_specks):
        yield trial.field("box"), "read as distances in pixels, neighbouring cells do not agree on a box"
    if stride != _PUBLISHED_STRIDE and decoded.objects >= 3 and not 2 / 3 < slope < 3 / 2:
        reason = f"at a stride of {stride:g}, neighbouring cells do not agree on a box"
        yield "model_size", f"{reason}; give the (width, height) that the model was fed"


def _peaks_finding(trial: Trial) -> tuple[Proof, bool]:
    return Proof.SHOWN if trial.is_a_networks else Proof.LIKELY, trial.decoded.objects > 0


def _no_point_leads(trial: Trial) -> Objections:
    if trial.is_a_networks and trial.values("classes").mean(axis=0).argmax() != NO_POINT:
        yield trial.field("classes"), "its last channel is read as standing for no point, but does not lead"


def _points_finding(trial: Trial) -> tuple[Proof, bool]:
    is_published = trial.is_a_networks and trial.reading.levels[0]["box"].channels == _PUBLISHED_DESCRIPTOR
    return Proof.SHOWN if is_published else Proof.LIKELY, True


def _usual_finding(trial: Trial) -> tuple[Proof, bool]:
    return geometry.proof(trial), trial.decoded.objects > 0


USUAL = Bench(numbers.RULES + geometry.RULES, _usual_finding)
_OF_LOGITS = (*numbers.RULES_OF_STORAGE, _logits_are_logits)
# No values show how an RPN selects, or a second stage's weights.
BENCHES: dict[str, Bench] = {
    Profile.RPN_V1: Bench(
        (*USUAL.rules, _anchors_cover_the_model),
        lambda trial: (min(geometry.proof(trial), Proof.LIKELY), trial.decoded.objects > 0),
    ),
    Profile.ROI_HEADS_V1: Bench((*_OF_LOGITS, _deltas_refine_proposals), lambda _trial: (Proof.LIKELY, True)),
    Profile.CENTERNET_V1: Bench((*numbers.RULES, _peaks_have_boxes, _distances_are_pixels), _peaks_finding),
    Profile.SUPERPOINT_V1: Bench((*_OF_LOGITS, _no_point_leads), _points_finding),
}
