"""Boxes that the model has decoded: one for each anchor, or a list that it has also selected."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from boxdecode import checks
from boxdecode.kernels import boxes
from boxdecode.kernels.job import Rule
from boxdecode.params import Params, ScoreActivation, Task
from boxdecode.profiles.recipe import Family, HeadPorts, KeypointRule, Level, Recipe, share_channels

_FORMULAS = {"cxcywh": boxes.centre_and_size, "xyxy": boxes.corners}


def _recipe(
    params: Params, heads: Sequence[HeadPorts], widths: Mapping[str, int], rule: Rule, box_format: str
) -> Recipe:
    strides = params.model_input_size if params.normalized else (1, 1)
    levels = [Level(share_channels(params, head, widths), strides) for head in heads]
    formula = _FORMULAS[checks.choice("box_format", params.box_format or box_format, _FORMULAS)]
    return Recipe(levels, formula, rule, keypoint_rule=KeypointRule(cell_weight=0, is_sigmoid=False))


def _has_objectness(params: Params, head: HeadPorts) -> bool:
    """On a port of its own, or as the one channel of the scores' port that no other role explains."""
    explained = params.num_classes
    if head.boxes == head.scores:
        explained += 4
    if head.auxiliary in (None, head.scores):
        explained += head.auxiliary_width
    return head.extra is not None or head.scores.channels == explained + 1


def _decoded(params: Params, heads: Sequence[HeadPorts]) -> Recipe:
    if _has_objectness(params, heads[0]):
        widths, rule = {"boxes": 4, "extra": 1, "scores": params.num_classes}, Rule.OBJECTNESS
    else:
        widths, rule = {"boxes": 4, "scores": params.num_classes}, Rule.CLASS
    return _recipe(params, heads, widths, rule, "cxcywh")


def _selected(params: Params, heads: Sequence[HeadPorts]) -> Recipe:
    if params.multi_label:
        raise checks.refusal("multi_label", True, "each selected row has one class already, so leave it off")
    return _recipe(params, heads, {"boxes": 4, "scores": 1, "extra": 1}, Rule.LISTED, "xyxy")


DECODED = Family(
    _decoded,
    general_tasks=(Task.POSE, Task.SEGMENTATION),
    activations=(ScoreActivation.IDENTITY, ScoreActivation.SIGMOID),
    options=("box_format", "normalized"),
)
SELECTED = replace(DECODED, prepare=_selected, iou=None)
