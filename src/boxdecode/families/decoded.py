"""Boxes that the model has decoded: one for each anchor, or a list that it has also selected."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from boxdecode import checks
from boxdecode.abi.job import Rule
from boxdecode.conventions import CENTRE_AND_SIZE, CORNER_AND_SIZE, CORNERS, box_columns, box_terms
from boxdecode.enums import ScoreActivation, Task
from boxdecode.errors import BoxDecodeError
from boxdecode.families.recipe import (
    DECODED_KEYPOINTS,
    KEYPOINTS_IN_PIXELS,
    Family,
    Level,
    Recipe,
    Roles,
    share_channels,
)
from boxdecode.params import Params

_FORMULAS: dict[tuple[str, ...], str] = {
    CENTRE_AND_SIZE: "centre_and_size",
    CORNERS: "corners",
    CORNER_AND_SIZE: "corner_and_size",
}


def _recipe(
    params: Params, heads: Sequence[Roles], widths: Mapping[str, int], rule: Rule, box_format: str
) -> Recipe:
    """`widths` are those of the roles after the box."""
    columns, terms = box_columns(box_format), box_terms(box_format)
    if terms is None:
        raise checks.refusal("box_format", box_format, "these boxes are decoded, so name their columns")
    strides = params.model_input_size if params.normalized else (1, 1)
    levels = [
        Level(share_channels(params, head, {"boxes": len(columns), **widths}), strides) for head in heads
    ]
    keypoint_rule = KEYPOINTS_IN_PIXELS if params.keypoints_in_pixels else DECODED_KEYPOINTS
    order = tuple(map(columns.index, terms))
    return Recipe(
        levels,
        _FORMULAS[terms],
        rule,
        columns=order,
        keypoint_rule=keypoint_rule,
        taken={"box_format": box_format},
    )


def _has_objectness(params: Params, head: Roles) -> bool:
    """On a port of its own, or as the one channel of the scores' port that no other role explains."""
    port = head["scores"].port
    explained = params.num_classes + sum(
        channels.count for channels in head.values() if channels.port == port
    )
    if head["boxes"].port == port:
        explained += len(box_columns(params.box_format or "cxcywh"))
    return "extra" in head or port.channels == explained + 1


def _apart(params: Params, heads: Sequence[Roles]) -> Recipe:
    """Centres on one port and sizes on another, for each of a cell's anchors."""
    if params.task != Task.DETECTION or not all("sizes" in head for head in heads):
        raise BoxDecodeError("heads", "a sizes_input is for detection alone, and every head then needs one")
    checks.choice("box_format", params.box_format or "cxcywh", ["cxcywh"])
    anchors = max(heads[0]["boxes"].port.channels // 2, 1)
    has_objectness = "extra" in heads[0] or (
        heads[0]["scores"].port.channels == anchors * (1 + params.num_classes)
    )
    widths = {
        "boxes": 2,
        "sizes": 2,
        **({"extra": 1} if has_objectness else {}),
        "scores": params.num_classes,
    }
    strides = params.model_input_size if params.normalized else (1, 1)
    levels = [Level(share_channels(params, head, widths, anchors), strides, anchors) for head in heads]
    return Recipe(levels, _FORMULAS[CENTRE_AND_SIZE], Rule.OBJECTNESS if has_objectness else Rule.CLASS)


def _decoded(params: Params, heads: Sequence[Roles]) -> Recipe:
    if any("sizes" in head for head in heads):
        return _apart(params, heads)
    if _has_objectness(params, heads[0]):
        widths, rule = {"extra": 1, "scores": params.num_classes}, Rule.OBJECTNESS
    else:
        widths, rule = {"scores": params.num_classes}, Rule.CLASS
    return _recipe(params, heads, widths, rule, params.box_format or "cxcywh")


def _selected(params: Params, heads: Sequence[Roles]) -> Recipe:
    if params.multi_label:
        raise checks.refusal("multi_label", True, "each selected row has one class already, so leave it off")
    return _recipe(
        params,
        heads,
        {"scores": 1, "extra": 1},
        Rule.LISTED,
        params.box_format or ("cxcywh" if "angle" in heads[0] else "xyxy"),
    )


DECODED = Family(
    _decoded,
    general_tasks=(Task.POSE, Task.SEGMENTATION, Task.ORIENTED),
    activations=(ScoreActivation.IDENTITY, ScoreActivation.SIGMOID),
    options=("box_format", "normalized", "keypoints_in_pixels"),
)
SELECTED = replace(DECODED, prepare=_selected, iou=None)
