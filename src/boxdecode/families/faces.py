"""Face detectors. Their landmarks are keypoints without a visibility."""

from functools import partial
from typing import Any

from boxdecode import checks
from boxdecode.abi.job import Rule
from boxdecode.checks import Size
from boxdecode.enums import Resize, ScoreActivation, Task
from boxdecode.families.recipe import Family, KeypointRule, Recipe
from boxdecode.families.tiers import Design, Tiers, square_tiers

_RETINAFACE_SIDES = ((16, 32), (64, 128), (256, 512))
_ONE_SCORE = {"boxes": 4, "scores": 1}
_ACTIVATED = (ScoreActivation.IDENTITY, ScoreActivation.SIGMOID)
_Face = partial(Family, general_tasks=(Task.POSE,))


def _scrfd(size: Size, _settings: Any) -> list[Tiers]:
    return [
        square_tiers(size, {stride: [stride] * 2 for stride in (8, 16, 32)}),
        square_tiers(size, {stride: [stride] for stride in (8, 16, 32, 64, 128)}),
    ]


def _yunet(size: Size, _settings: Any) -> list[Tiers]:
    return [square_tiers(size, {stride: [stride] for stride in (8, 16, 32)})]


def _retinaface(size: Size, settings: Any) -> list[Tiers]:
    sides = _RETINAFACE_SIDES if settings.anchors is None else settings.anchors
    if not isinstance(sides, tuple):
        raise checks.refusal(
            "anchors", sides, f"give the priors' sides by level, such as {_RETINAFACE_SIDES}"
        )
    return [square_tiers(size, {8 << level: own for level, own in enumerate(sides)})]


def _blazeface(size: Size, _settings: Any) -> list[Tiers]:
    """Short range and full range. Their boxes are in pixels, so every prior has a side of 1."""
    return [square_tiers(size, {8: [1] * 2, 16: [1] * 6}), square_tiers(size, {4: [1]})]


SCRFD = _Face(
    Design(_scrfd, Recipe((), "prior_distances", cell_offset=0, is_anchor_free=True), _ONE_SCORE, 5),
    activations=_ACTIVATED,
    resize=Resize.TOP_LEFT,
    iou=0.4,
)
YUNET = _Face(
    Design(
        _yunet,
        Recipe((), "deltas", Rule.MEAN, cell_offset=0),
        {"boxes": 4, "extra": 1, "scores": 1},
        keypoints=5,
    ),
    activations=_ACTIVATED,
    resize=Resize.PAD,
    iou=0.3,
)
RETINAFACE = _Face(
    Design(
        _retinaface,
        Recipe((), "deltas", background=1, variances=(0.1, 0.2), keypoint_rule=KeypointRule(gain=0.1)),
        {"boxes": 4, "scores": 2},
        keypoints=5,
        usual=lambda _size: {"anchors": _RETINAFACE_SIDES},
    ),
    activations=(ScoreActivation.IDENTITY, ScoreActivation.SOFTMAX),
    resize=Resize.PAD,
    iou=0.4,
    options=("anchors",),
)
BLAZEFACE = _Face(
    Design(_blazeface, Recipe((), "prior_offsets", blends=True), _ONE_SCORE, 6), resize=Resize.WARP, iou=0.3
)
