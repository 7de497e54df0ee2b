"""Anchor-free YOLO heads, cut before the decode: plain, Rockchip's, Hailo's and YOLOv6's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from boxdecode.exports.evidence import score_tests
from boxdecode.exports.grids import Pyramid, assignments, pyramids
from boxdecode.exports.options import LOGITS
from boxdecode.exports.reading import Part, Reading, Request
from boxdecode.params import Profile, Task

_PROFILES = {64: Profile.YOLO_DFL_V1, 4: Profile.YOLO26_V1}
_FIELDS = {
    "boxes": "boxes_input",
    "scores": "scores_input",
    "keypoints": "auxiliary_input",
    "coefficients": "auxiliary_input",
}


def keypoint_count(request: Request, channels: int) -> int | None:
    """Keypoints without visibility are read only when their number is stated."""
    if request.options.keypoints and channels == 2 * request.options.keypoints:
        return request.options.keypoints
    return channels // 3 if channels and channels % 3 == 0 else None


def _without_sum(level: Sequence[Part]) -> Sequence[Part]:
    """Rockchip adds the sum of the classes. With one class it equals the scores, so either may go."""
    sums = [part for part in level if part.channels == 1 and part.output.role is None]
    return [part for part in level if part not in sums[-1:]]


def _split_combined(request: Request, level: Sequence[Part]) -> dict[str, Part]:
    edge = level[0].channels - (request.options.num_classes or 0)
    return {"boxes": level[0].cut(0, edge), "scores": level[0].cut(edge)}


def _arrangements(request: Request, pyramid: Pyramid, may_have_sum: bool) -> Iterator[list[dict[str, Part]]]:
    roles = ["boxes", "scores", "coefficients"] if pyramid.basis else ["boxes", "scores"]
    yield from assignments(pyramid.levels, roles)
    if may_have_sum and len(pyramid.levels[0]) == len(roles) + 1:
        yield from assignments([_without_sum(level) for level in pyramid.levels], roles)
    if not pyramid.basis:
        if not may_have_sum or request.options.task == Task.POSE:
            yield from assignments(pyramid.levels, [*roles, "keypoints"])
        if len(pyramid.levels[0]) == 1 and request.options.num_classes:
            yield [_split_combined(request, level) for level in pyramid.levels]


def _task(request: Request, head: Mapping[str, Part], basis: Part | None) -> dict[str, Any] | None:
    if basis:
        return {"task": Task.SEGMENTATION} if head["coefficients"].channels == basis.channels else None
    if "keypoints" not in head:
        return {"task": Task.DETECTION}
    count = keypoint_count(request, head["keypoints"].channels)
    return {"task": Task.POSE, "keypoints": count} if count else None


def read_heads(
    request: Request,
    usual: str | None = LOGITS,
    *,
    may_have_sum: bool = False,
    profiles: Mapping[int, str] = _PROFILES,
) -> Iterator[Reading]:
    end2end = bool(request.options.end2end)
    for pyramid in pyramids(request):
        for heads in _arrangements(request, pyramid, may_have_sum):
            profile, task = profiles.get(heads[0]["boxes"].channels), _task(request, heads[0], pyramid.basis)
            scores = [head["scores"] for head in heads]
            for kind in request.score_kinds(usual) if profile and task else ():
                choices = {
                    "num_classes": scores[0].channels,
                    "scores": kind,
                    "axis_order": pyramid.axis_order,
                }
                yield Reading(
                    str(profile),
                    [{_FIELDS[role]: part for role, part in head.items()} for head in heads],
                    {**(task or {}), **choices, "end2end": end2end},
                    score_tests(request, kind, scores),
                    witness=scores[0],
                    basis=pyramid.basis,
                    params={"nms_iou_threshold": None, "multi_label": True} if end2end else {},
                )
