"""DETR: a softmax with a background class. With a sigmoid it is RT-DETR, which has no background."""

from collections.abc import Sequence

from boxdecode import checks
from boxdecode.enums import Resize, ScoreActivation
from boxdecode.families.recipe import Family, Level, Recipe, Roles, share_channels
from boxdecode.params import Params

_FORMULAS = {"logits": "centre_and_size_logits", "cxcywh": "centre_and_size"}


def _prepare(params: Params, heads: Sequence[Roles]) -> Recipe:
    has_background = params.score_activation in (None, ScoreActivation.SOFTMAX)
    widths = {"boxes": 4, "scores": params.num_classes + has_background}
    levels = [Level(share_channels(params, head, widths), params.model_input_size) for head in heads]
    box_format = checks.choice("box_format", params.box_format or "logits", _FORMULAS)
    background = params.num_classes if has_background else None
    return Recipe(levels, _FORMULAS[box_format], background=background, taken={"box_format": box_format})


DETR = Family(
    _prepare,
    activations=(ScoreActivation.SOFTMAX, ScoreActivation.SIGMOID, ScoreActivation.IDENTITY),
    resize=Resize.STRETCH,
    iou=None,
    options=("box_format",),
    skips_device_nms=lambda _iou: True,
)
