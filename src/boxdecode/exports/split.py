"""Anchor-free YOLO heads, cut before the decode: plain, Rockchip's, Hailo's and YOLOv6's."""

from collections.abc import Iterator, Mapping, Sequence

from boxdecode.exports.evidence import score_tests
from boxdecode.exports.grids import Pyramid, Roles, assignments, pyramids
from boxdecode.exports.options import LOGITS
from boxdecode.exports.part import Part
from boxdecode.exports.reading import Reading, Request
from boxdecode.exports.tasks import task_choices
from boxdecode.params import Profile, Task

_PROFILES = {64: Profile.YOLO_DFL_V1, 4: Profile.YOLO26_V1}  # by box channels
_FIELDS = {
    "boxes": "boxes_input",
    "scores": "scores_input",
    "keypoints": "auxiliary_input",
    "coefficients": "auxiliary_input",
}


def _without_sum(level: Sequence[Part]) -> Sequence[Part]:
    """Rockchip adds the sum of the classes. With one class it equals the scores, so either may go."""
    sums = [part for part in level if part.channels == 1 and part.output.role is None]
    return [part for part in level if part not in sums[-1:]]


def _split_combined(head: Part, num_classes: int) -> Roles:
    edge = head.channels - num_classes
    return {"boxes": head.cut(0, edge), "scores": head.cut(edge)}


def _arrangements(request: Request, pyramid: Pyramid, may_have_sum: bool) -> Iterator[list[Roles]]:
    roles = ["boxes", "scores", "coefficients"] if pyramid.basis else ["boxes", "scores"]
    yield from assignments(pyramid.levels, roles)
    if may_have_sum and len(pyramid.levels[0]) == len(roles) + 1:
        yield from assignments([_without_sum(level) for level in pyramid.levels], roles)
    if not pyramid.basis:
        if not may_have_sum or request.options.task == Task.POSE:
            yield from assignments(pyramid.levels, [*roles, "keypoints"])
        if len(pyramid.levels[0]) == 1 and request.options.num_classes:
            yield [_split_combined(level[0], request.options.num_classes) for level in pyramid.levels]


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
            ports = [{_FIELDS[role]: part for role, part in head.items()} for head in heads]
            auxiliary = ports[0].get("auxiliary_input")
            task = task_choices(request.options, auxiliary.channels if auxiliary else 0, pyramid.basis)
            profile = profiles.get(heads[0]["boxes"].channels)
            if not task or not profile:
                continue
            scores = [head["scores"] for head in heads]
            for kind in request.score_kinds(usual):
                choices = task | {
                    "num_classes": scores[0].channels,
                    "scores": kind,
                    "axis_order": pyramid.axis_order,
                    "end2end": end2end,
                }
                yield Reading(
                    str(profile),
                    ports,
                    choices,
                    score_tests(request, kind, scores),
                    witness=scores[0],
                    basis=pyramid.basis,
                    params={"nms_iou_threshold": None, "multi_label": True} if end2end else {},
                )
