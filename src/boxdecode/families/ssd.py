"""SSD: deltas on prior boxes, with class 0 as the background."""

import math
from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.enums import Resize, ScoreActivation, Task
from boxdecode.errors import BoxDecodeError
from boxdecode.families.recipe import IN_ORDER, Family, KeypointRule, Level, Recipe, Roles, share_channels
from boxdecode.families.ssd_recipes import SSD_RECIPES, SsdRecipe
from boxdecode.params import Params
from boxdecode.tensors.port import Channels

_COLUMNS = {"cxcywh": IN_ORDER, "cycxhw": (1, 0, 3, 2)}


def _fitting_recipe(params: Params, shapes: Sequence[tuple[int, ...]]) -> SsdRecipe:
    """Of two that fit, the one that was published with this class count, or else the specification's."""
    name, model_size = params.ssd_recipe, params.model_input_size
    names = list(SSD_RECIPES) if name is None else [checks.choice("ssd_recipe", name, SSD_RECIPES)]
    if fitting := [SSD_RECIPES[name] for name in names if SSD_RECIPES[name].fits(model_size, shapes)]:
        return min(fitting, key=lambda recipe: recipe.classes != params.num_classes)
    model = f"a {model_size} model with (rows, columns, anchors) of {list(shapes)}"
    mend = "give levels finest first, or give your own priors"
    raise BoxDecodeError("ssd_recipe", f"{model} is not {' or '.join(names)}; {mend}")


def _published(params: Params, shapes: Sequence[tuple[int, ...]]) -> SsdRecipe | None:
    """None for a model that is all the user's own."""
    if params.priors is None or params.ssd_recipe is not None:
        return _fitting_recipe(params, shapes)
    if params.box_format is None or params.score_activation is None:
        reason = 'with your own, also state the score activation, and box_format="cxcywh" or "cycxhw"'
        raise BoxDecodeError("priors", reason)
    return None


def _shape(params: Params, head: Roles) -> tuple[int, int, int]:
    """Rows, columns and anchors."""
    per_anchor = 4 + params.num_classes if head["boxes"].port == head["scores"].port else 4
    return *head["boxes"].port.grid, max(head["boxes"].port.channels // per_anchor, 1)


def _priors_by_level(params: Params, published: SsdRecipe | None, counts: Sequence[int]) -> list[Array]:
    given, total = params.priors, sum(counts)
    if published and given is None:
        given = published.priors(flat=len(counts) == 1)
    what = f"{total} rows of normalised (cx, cy, width, height)"
    return np.split(checks.numbers("priors", given, (total, 4), what), np.cumsum(counts[:-1], dtype=int))


def _value_by_value(channels: Channels, anchors: int) -> Channels:
    return replace(channels, first=channels.first * anchors, anchor_step=1, step=anchors)


def _prepare(params: Params, heads: Sequence[Roles]) -> Recipe:
    if params.num_classes < 2:
        rule = "it counts the background, so give at least 2"
        raise checks.refusal("num_classes", params.num_classes, rule)
    shapes = [_shape(params, head) for head in heads]
    published = _published(params, shapes)
    all_priors = _priors_by_level(params, published, [prod(shape) for shape in shapes])
    levels = []
    for head, (_, _, anchors), priors in zip(heads, shapes, all_priors, strict=True):
        channels = share_channels(params, head, {"boxes": 4, "scores": params.num_classes}, anchors)
        if published and published.is_anchor_minor:
            channels = {role: _value_by_value(part, anchors) for role, part in channels.items()}
        levels.append(Level(channels, params.model_input_size, anchors, priors))
    box_format = params.box_format or (published and published.box_format)
    columns = _COLUMNS[checks.choice("box_format", box_format, _COLUMNS)]
    variances = params.variances or (0.1, 0.2)
    clamp = params.clamp or (published.clamp if published else math.inf)
    name = next((name for name, one in SSD_RECIPES.items() if one is published), None)
    taken = {"ssd_recipe": name, "box_format": box_format, "variances": variances}
    recipe = Recipe(
        levels,
        "deltas",
        background=0,
        columns=columns,
        variances=variances,
        clamp=clamp,
        keypoint_rule=KeypointRule(gain=variances[0]),
        taken=taken | {"clamp": clamp if clamp < math.inf else None},
    )
    return replace(recipe, activation=published.activation, iou=published.iou) if published else recipe


SSD = Family(
    _prepare,
    general_tasks=(Task.POSE,),
    activations=tuple(ScoreActivation),
    resize=Resize.STRETCH,
    iou=0.5,
    options=("ssd_recipe", "priors", "box_format", "variances", "clamp"),
)
