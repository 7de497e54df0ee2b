"""Face detectors. Their landmarks are keypoints without a visibility."""

from collections.abc import Sequence
from functools import partial

from boxdecode.abi.job import Rule
from boxdecode.checks import Size
from boxdecode.conventions import PUBLISHED_SIDES
from boxdecode.enums import Resize, ScoreActivation, Task
from boxdecode.families.recipe import Family, KeypointRule, Recipe
from boxdecode.families.tiers import Design, PriorOption, Tiers, square_tiers

_SIDES = PriorOption(
    "anchors",
    PUBLISHED_SIDES["retinaface"],
    "give the model's min_sizes by level, or if they are [[16, 32], [64, 128], [256, 512]], retinaface",
)
_ONE_SCORE = {"boxes": 4, "scores": 1}
_ACTIVATED = (ScoreActivation.IDENTITY, ScoreActivation.SIGMOID)
_Face = partial(Family, general_tasks=(Task.POSE,))


def _scrfd(size: Size, _sizing: None) -> list[Tiers]:
    return [
        square_tiers(size, {stride: [stride] * 2 for stride in (8, 16, 32)}),
        square_tiers(size, {stride: [stride] for stride in (8, 16, 32, 64, 128)}),
    ]


def _yunet(size: Size, _sizing: None) -> list[Tiers]:
    return [square_tiers(size, {stride: [stride] for stride in (8, 16, 32)})]


def _retinaface(size: Size, sides: Sequence[Sequence[float]]) -> list[Tiers]:
    return [square_tiers(size, {8 << level: own for level, own in enumerate(sides)})]


def _blazeface(size: Size, _sizing: None) -> list[Tiers]:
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
        option=_SIDES,
    ),
    activations=(ScoreActivation.IDENTITY, ScoreActivation.SOFTMAX),
    resize=Resize.PAD,
    iou=0.4,
    options=("anchors",),
)
BLAZEFACE = _Face(
    Design(_blazeface, Recipe((), "prior_offsets", blends=True), _ONE_SCORE, 6), resize=Resize.WARP, iou=0.3
)
