"""SSD: a box tensor and a class tensor for each level, or one flat pair."""

from collections.abc import Iterator, Sequence
from itertools import permutations, product
from math import prod

from boxdecode.enums import Profile, Task
from boxdecode.exports.forms.form import Form
from boxdecode.exports.forms.pyramids import MOST_LEVELS, by_grid
from boxdecode.exports.part import Part, as_grid, as_rows
from boxdecode.exports.reading import Choices, Kind, Reading, Request
from boxdecode.families.ssd_recipes import SSD_RECIPES, SsdRecipe
from boxdecode.options import AXIS_ORDERS, CHANNELS_FIRST, LOGITS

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
        if 0 < len(levels) <= MOST_LEVELS and all(len(level) == 2 for level in levels):
            for pairs in product(*map(permutations, levels)):
                if classes := _class_count(pairs):
                    yield pairs, classes, axis_order


def _recipes(request: Request, pairs: Pairs) -> Iterator[tuple[Choices, SsdRecipe | None]]:
    """Each published recipe that fits the shapes, or the user's own priors, with the choices that follow."""
    options = request.options
    shapes = [(*boxes.grid, boxes.channels // 4) for boxes, _ in pairs]
    choices = {"box_format": options.box_format, "activation": options.activation, "priors": options.priors}
    if options.priors is not None and not options.ssd_recipe:
        if sum(map(prod, shapes)) == len(options.priors):
            yield choices, None
        return
    for name, recipe in SSD_RECIPES.items():
        if recipe.fits(request.model_size, shapes):
            own = {"box_format": options.box_format or recipe.box_format, "ssd_recipe": name}
            yield choices | own | {"activation": options.activation or recipe.activation}, recipe


def _by_anchor(scores: Part, classes: int, recipe: SsdRecipe | None) -> Part:
    if recipe and recipe.is_anchor_minor:
        return Part(scores.output, scores.reshape(*scores.grid, classes, -1).view.swapaxes(2, 3))
    return scores.reshape(*scores.grid, -1, classes)


def _is_as_published(recipe: SsdRecipe, classes: int, pairs: Pairs, axis_order: str) -> bool:
    """Of the two recipes that have the same shapes, NVIDIA's puts a flat list's channels first."""
    has_its_axes = len(pairs) == 1 and recipe.is_anchor_minor == (axis_order == CHANNELS_FIRST)
    return classes == recipe.classes or has_its_axes


class PriorHeads(Form):
    """An SSD's deltas and scores, by level or in one list."""

    @property
    def expects(self) -> str:
        return "box and class tensors, by level or flat, that fit a recipe at model_size or your priors"

    def read(self, request: Request) -> Iterator[Reading]:
        for pairs, classes, axis_order in _arrangements(request):
            for choices, recipe in _recipes(request, pairs):
                choices |= {"task": Task.DETECTION, "num_classes": classes, "axis_order": axis_order}
                params = self.params | (
                    {"nms_iou_threshold": recipe.iou, "multi_label": True} if recipe else {}
                )
                for kind in request.score_kinds(self.scores):
                    yield Reading(
                        Profile.SSD_V1,
                        Kind.HEADS,
                        [
                            {"box": boxes, "classes": _by_anchor(scores, classes, recipe)}
                            for boxes, scores in pairs
                        ],
                        choices | {"scores": kind},
                        params | ({"score_activation": choices["activation"]} if kind == LOGITS else {}),
                        ports=[{"box": boxes, "classes": scores} for boxes, scores in pairs],
                        is_rare=bool(recipe and not _is_as_published(recipe, classes, pairs, axis_order)),
                    )
