"""SSD: deltas on prior boxes, with class 0 as the background."""

from collections.abc import Sequence
from dataclasses import replace

from boxdecode import checks
from boxdecode.checks import Size
from boxdecode.errors import BoxDecodeError
from boxdecode.kernels import boxes
from boxdecode.params import Params, ScoreActivation
from boxdecode.profiles.recipe import Family, HeadPorts, Level, Recipe, share_channels
from boxdecode.profiles.ssd_recipes import SSD_RECIPES, SsdRecipe
from boxdecode.transform import Resize

_FORMULAS = {"cxcywh": boxes.prior_deltas, "cycxhw": boxes.prior_deltas_y_first}


def matching_recipe(name: str | None, model_size: Size, shapes: Sequence[tuple[int, ...]]) -> str:
    """No two recipes have the same number of priors, so the shapes choose one."""
    names = list(SSD_RECIPES) if name is None else [checks.choice("ssd_recipe", name, SSD_RECIPES)]
    for candidate in names:
        recipe = SSD_RECIPES[candidate]
        is_flat = len(shapes) == 1 and sorted(shapes[0][:2]) == [1, recipe.total] and shapes[0][2] == 1
        if model_size == (recipe.side, recipe.side) and (is_flat or list(shapes) == recipe.shapes):
            return candidate
    reason = (
        f"a {model_size} model with (rows, columns, anchors) of {list(shapes)} is not {' or '.join(names)}"
    )
    raise BoxDecodeError("ssd_recipe", f"{reason}; give levels finest first, or give your own priors")


def _recipe(params: Params, shapes: Sequence[tuple[int, ...]]) -> SsdRecipe | None:
    if params.priors is None or params.ssd_recipe is not None:
        return SSD_RECIPES[matching_recipe(params.ssd_recipe, params.model_input_size, shapes)]
    if params.box_format is None or params.score_activation is None:
        raise BoxDecodeError(
            "priors", 'with your own, also state the score activation, and box_format="cxcywh" or "cycxhw"'
        )
    return None


def _prepare(params: Params, heads: Sequence[HeadPorts]) -> Recipe:
    if params.num_classes < 2:
        raise checks.refusal(
            "num_classes", params.num_classes, "it counts the background, so give at least 2"
        )
    widths = {"boxes": 4, "scores": params.num_classes}
    groups = [4 + params.num_classes * (head.boxes == head.scores) for head in heads]
    shapes = [
        (*head.boxes.grid, max(head.boxes.channels // n, 1)) for head, n in zip(heads, groups, strict=True)
    ]
    recipe, total = _recipe(params, shapes), sum(rows * columns * count for rows, columns, count in shapes)
    given = recipe.priors(flat=len(heads) == 1) if recipe and params.priors is None else params.priors
    priors = checks.numbers(
        "priors", given, (total, 4), f"{total} rows of normalised (cx, cy, width, height)"
    )
    levels = []
    for head, (rows, columns, anchors) in zip(heads, shapes, strict=True):
        channels = share_channels(params, head, widths, anchors)
        if recipe and recipe.is_anchor_minor:
            for role, part in channels.items():
                channels[role] = replace(part, first=part.first * anchors, anchor_step=1, step=anchors)
        levels.append(Level(channels, params.model_input_size, anchors, priors[: rows * columns * anchors]))
        priors = priors[rows * columns * anchors :]
    formula = _FORMULAS[
        checks.choice("box_format", params.box_format or (recipe and recipe.box_format), _FORMULAS)
    ]
    defaults = (recipe.activation, recipe.iou) if recipe else (None, None)
    return Recipe(levels, formula, background=0, activation=defaults[0], iou=defaults[1])


SSD = Family(
    _prepare,
    activations=tuple(ScoreActivation),
    resize=Resize.STRETCH,
    iou=0.5,
    options=("ssd_recipe", "priors", "box_format"),
)
