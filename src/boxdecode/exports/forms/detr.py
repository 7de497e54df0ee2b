"""DETR and RT-DETR: a box and a row of classes for each query."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import are_fractions, extremes, score_tests
from boxdecode.exports.grids import assignments, by_grid
from boxdecode.exports.options import CHANNELS_LAST, LOGITS, PROBABILITIES
from boxdecode.exports.part import Part, as_rows
from boxdecode.exports.reading import Reading, Request
from boxdecode.exports.selected import ROW_WIDTH
from boxdecode.exports.tasks import detection_choices
from boxdecode.params import Profile, ScoreActivation


def _holds_fractions(boxes: Part) -> BoxDecodeError | None:
    low, high = extremes(boxes)
    if are_fractions(low, high):
        return None
    reason = f"the boxes of {boxes.output.field} run from {low:g} to {high:g}, so they are not normalised"
    return BoxDecodeError("box_format", f'{reason}; if they still need the sigmoid, give box_format="logits"')


def _arrangements(request: Request, has_background: bool) -> Iterator[tuple[Part, Part, bool]]:
    """Boxes, scores, and whether they came in one tensor."""
    lists = {output.key: as_rows(output, CHANNELS_LAST) for output in request.outputs}
    boxes, scores = lists.get("pred_boxes"), lists.get("logits")
    levels = by_grid(list(lists.values()))
    if boxes and scores:  # Hugging Face's names. It adds hidden states, which are not needed.
        yield boxes, scores, False
    elif len(levels) == 1:
        for (head,) in assignments(levels, ["boxes", "scores"]):
            yield head["boxes"], head["scores"], False
        # Ultralytics' older form. Six columns are its newer one, unless two classes are stated.
        rows = levels[0][0]
        is_older = rows.channels != ROW_WIDTH or request.options.end2end is False
        if len(lists) == 1 and is_older and not has_background:
            yield rows.cut(0, 4), rows.cut(4), True


def read(request: Request, *, has_background: bool) -> Iterator[Reading]:
    box_format = request.options.box_format or "cxcywh"
    for boxes, scores, is_joined in _arrangements(request, has_background):
        classes = scores.channels - has_background
        if boxes.channels != 4 or classes < 1:
            continue
        params: dict[str, Any]
        if has_background:
            kinds, params = [LOGITS], {"score_activation": ScoreActivation.SOFTMAX}
        else:
            kinds = request.score_kinds(PROBABILITIES if is_joined else LOGITS)
            params = {"multi_label": not is_joined}
        box_tests = [] if box_format == "logits" else [partial(_holds_fractions, boxes)]
        for kind in kinds:
            yield Reading(
                Profile.DETR_V1,
                [{"boxes_input": boxes, "scores_input": scores}],
                detection_choices(classes, kind, CHANNELS_LAST) | {"box_format": box_format},
                [*box_tests, *score_tests(request, kind, [scores])],
                witness=scores,
                params=params,
            )
