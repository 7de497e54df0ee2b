"""SSD: a box tensor and a class tensor for each level, or one flat pair."""

from collections.abc import Iterator, Sequence
from itertools import permutations, product
from math import prod
from typing import Any

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import score_tests
from boxdecode.exports.grids import by_grid
from boxdecode.exports.options import AXIS_ORDERS, LOGITS
from boxdecode.exports.part import Part, as_grid, as_rows
from boxdecode.exports.reading import Choices, Reading, Request
from boxdecode.exports.tasks import detection_choices
from boxdecode.params import Profile
from boxdecode.profiles.ssd import matching_recipe
from boxdecode.profiles.ssd_recipes import SSD_RECIPES

_MOST_LEVELS = 8
Pairs = Sequence[tuple[Part, ...]]  # (boxes, scores) for each level


def _class_count(pairs: Pairs) -> int | None:
    """With the background. None unless every level has the same."""
    for boxes, scores in pairs:
        if boxes.channels % 4 or not (boxes.output.may_be("boxes") and scores.output.may_be("scores")):
            return None
    count, *others = {4 * scores.channels / boxes.channels for boxes, scores in pairs}
    return int(count) if not others and count >= 2 and count.is_integer() else None


def _arrangements(request: Request) -> Iterator[tuple[Pairs, int, str]]:
    """The pairs, their class count and their axis order."""
    for axis_order in AXIS_ORDERS:
        parts = [as_rows(output, axis_order) for output in request.outputs]
        if len(parts) != 2 or not all(parts):
            parts = [as_grid(output, axis_order) for output in request.outputs]
        levels = by_grid(parts)
        if 0 < len(levels) <= _MOST_LEVELS and all(len(level) == 2 for level in levels):
            for pairs in product(*map(permutations, levels)):
                if classes := _class_count(pairs):
                    yield pairs, classes, axis_order


def _rules(request: Request, pairs: Pairs) -> tuple[Choices, dict[str, Any]] | None:
    """The choices and the params that follow from the priors, if those fit the shapes."""
    options = request.options
    shapes = [(*boxes.grid, boxes.channels // 4) for boxes, _ in pairs]
    choices = {"box_format": options.box_format, "activation": options.activation, "priors": options.priors}
    if options.priors is not None and not options.ssd_recipe:
        return (choices, {}) if sum(map(prod, shapes)) == len(options.priors) else None
    try:
        name = matching_recipe(options.ssd_recipe, request.model_size, shapes)
    except BoxDecodeError:
        return None
    recipe = SSD_RECIPES[name]
    choices |= {
        "box_format": options.box_format or recipe.box_format,
        "activation": options.activation or recipe.activation,
        "ssd_recipe": name,
    }
    return choices, {"class_agnostic": recipe.class_agnostic, "multi_label": not recipe.class_agnostic}


def read(request: Request) -> Iterator[Reading]:
    for pairs, classes, axis_order in _arrangements(request):
        rules = _rules(request, pairs)
        if rules is None:
            continue
        choices, params = rules
        heads = [{"boxes_input": boxes, "scores_input": scores} for boxes, scores in pairs]
        scores = [head["scores_input"] for head in heads]
        for kind in request.score_kinds(LOGITS):
            activation = {"score_activation": choices["activation"]} if kind == LOGITS else {}
            yield Reading(
                Profile.SSD_V1,
                heads,
                detection_choices(classes, kind, axis_order) | choices,
                score_tests(request, kind, scores),
                witness=scores[0],
                params=params | activation,
            )
