"""A region proposal network's five heads."""

from collections.abc import Iterator

from boxdecode.exports.evidence import score_tests
from boxdecode.exports.grids import assignments, by_grid
from boxdecode.exports.options import AXIS_ORDERS, LOGITS
from boxdecode.exports.part import as_grid
from boxdecode.exports.reading import Reading, Request
from boxdecode.exports.tasks import detection_choices
from boxdecode.params import Profile
from boxdecode.profiles.rcnn import ANCHORS, GRIDS


def read(request: Request) -> Iterator[Reading]:
    for axis_order in AXIS_ORDERS:
        levels = by_grid([as_grid(output, axis_order) for output in request.outputs])
        if [level[0].grid for level in levels] != [(side, side) for side in GRIDS]:
            continue
        for heads in assignments(levels, ["boxes", "scores"]):
            scores = [head["scores"] for head in heads]
            if (heads[0]["boxes"].channels, scores[0].channels) == (4 * ANCHORS, ANCHORS):
                yield Reading(
                    Profile.RCNN_PROPOSALS_V1,
                    [{"boxes_input": head["boxes"], "scores_input": head["scores"]} for head in heads],
                    detection_choices(1, LOGITS, axis_order),
                    score_tests(request, LOGITS, scores),
                    witness=scores[0],
                )
