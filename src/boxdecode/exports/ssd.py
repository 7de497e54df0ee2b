"""SSD: a box tensor and a class tensor for each level, or one flat pair."""

from collections.abc import Iterator, Sequence
from itertools import permutations, product
from typing import Any

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import score_tests
from boxdecode.exports.grids import AXIS_ORDERS, as_grid, as_rows, by_grid
from boxdecode.exports.options import LOGITS
from boxdecode.exports.reading import Part, Reading, Request
from boxdecode.params import Profile, Task
from boxdecode.profiles.ssd import matching_recipe
from boxdecode.profiles.ssd_recipes import SSD_RECIPES

_MOST_LEVELS = 8


def _arrangements(request: Request) -> Iterator[tuple[Sequence[tuple[Part, ...]], str]]:
    """A (boxes, scores) pair for each level, and the axis order."""
    for axis_order in AXIS_ORDERS:
        parts = [as_rows(output, axis_order) for output in request.outputs]
        if len(parts) != 2 or not all(parts):
            parts = [as_grid(output, axis_order) for output in request.outputs]
        levels = by_grid(parts)
        if 0 < len(levels) <= _MOST_LEVELS and all(len(level) == 2 for level in levels):
            for pairs in product(*map(permutations, levels)):
                classes = {4 * scores.channels / boxes.channels for boxes, scores in pairs}
                fits = all(
                    b.channels % 4 == 0 and b.output.may_be("boxes") and s.output.may_be("scores")
                    for b, s in pairs
                )
                if fits and len(classes) == 1 and min(classes) >= 2 and min(classes).is_integer():
                    yield pairs, axis_order


def _rules(
    request: Request, shapes: Sequence[tuple[int, ...]]
) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The choices and the params that follow from the priors, if those fit the shapes."""
    options = request.options
    own = {"box_format": options.box_format, "activation": options.activation, "priors": options.priors}
    if options.priors is not None and not options.ssd_recipe:
        return (own, {}) if sum(h * w * a for h, w, a in shapes) == len(options.priors) else None
    try:
        name = matching_recipe(options.ssd_recipe, request.model_size, shapes)
    except BoxDecodeError:
        return None
    recipe = SSD_RECIPES[name]
    own |= {
        "box_format": options.box_format or recipe.box_format,
        "activation": options.activation or recipe.activation,
    }
    return {**own, "ssd_recipe": name}, {
        "class_agnostic": recipe.class_agnostic,
        "multi_label": not recipe.class_agnostic,
    }


def read(request: Request) -> Iterator[Reading]:
    for pairs, axis_order in _arrangements(request):
        rules = _rules(request, [(*boxes.view.shape[:2], boxes.channels // 4) for boxes, _ in pairs])
        if rules is None:
            continue
        (choices, params), scores = rules, [pair[1] for pair in pairs]
        classes = 4 * scores[0].channels // pairs[0][0].channels
        for kind in request.score_kinds(LOGITS):
            yield Reading(
                Profile.SSD_V1,
                [{"boxes_input": boxes, "scores_input": part} for boxes, part in pairs],
                {
                    "task": Task.DETECTION,
                    "num_classes": classes,
                    "scores": kind,
                    "axis_order": axis_order,
                    **choices,
                },
                score_tests(request, kind, scores),
                witness=scores[0],
                params=params | ({"score_activation": choices["activation"]} if kind == LOGITS else {}),
            )
