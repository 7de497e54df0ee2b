"""DETR and RT-DETR: a box and a row of classes for each query."""

from collections.abc import Iterator
from functools import partial

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import PROBABILITY_LIMIT, extremes, score_tests
from boxdecode.exports.grids import as_rows, assignments, by_grid
from boxdecode.exports.options import CHANNELS_LAST, LOGITS, PROBABILITIES
from boxdecode.exports.reading import Part, Reading, Request
from boxdecode.params import Profile, ScoreActivation, Task

_HUGGING_FACE_NAMES = {"boxes": "pred_boxes", "scores": "logits"}


def _holds_fractions(boxes: Part) -> BoxDecodeError | None:
    low, high = extremes(boxes)
    if high > PROBABILITY_LIMIT or low < 1 - PROBABILITY_LIMIT:
        reason = f"the boxes of {boxes.output.field} run from {low:g} to {high:g}, so they are not normalised"
        return BoxDecodeError(
            "box_format", f'{reason}; if they still need the sigmoid, give box_format="logits"'
        )
    return None


def _arrangements(request: Request, has_background: bool) -> Iterator[tuple[Part, Part, bool]]:
    """Boxes, scores, and whether they came in one tensor."""
    lists = {output.key: as_rows(output, CHANNELS_LAST) for output in request.outputs}
    boxes, scores = (lists.get(name) for name in _HUGGING_FACE_NAMES.values())
    levels = by_grid(list(lists.values()))
    if boxes and scores:  # Hugging Face adds hidden states, which are not needed.
        yield boxes, scores, False
    elif len(levels) == 1:
        for (head,) in assignments(levels, ["boxes", "scores"]):
            yield head["boxes"], head["scores"], False
        # Ultralytics' older form. Six columns are its newer one, unless two classes are stated.
        rows = levels[0][0]
        if (
            len(lists) == 1
            and not has_background
            and (rows.channels != 6 or request.options.end2end is False)
        ):
            yield rows.cut(0, 4), rows.cut(4), True


def read(request: Request, *, has_background: bool) -> Iterator[Reading]:
    box_format = request.options.box_format or "cxcywh"
    for boxes, scores, is_joined in _arrangements(request, has_background):
        if boxes.channels != 4 or scores.channels <= has_background:
            continue
        kinds = [LOGITS] if has_background else request.score_kinds(PROBABILITIES if is_joined else LOGITS)
        for kind in kinds:
            choices = {
                "task": Task.DETECTION,
                "num_classes": scores.channels - has_background,
                "scores": kind,
            }
            yield Reading(
                Profile.DETR_V1,
                [{"boxes_input": boxes, "scores_input": scores}],
                {**choices, "axis_order": CHANNELS_LAST, "box_format": box_format},
                [partial(_holds_fractions, boxes)] * (box_format != "logits")
                + score_tests(request, kind, [scores]),
                witness=scores,
                params={"score_activation": ScoreActivation.SOFTMAX}
                if has_background
                else {"multi_label": not is_joined},
            )
