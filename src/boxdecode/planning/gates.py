"""The tables for each head's scan."""

import math

import numpy as np

from boxdecode.abi.job import Rule
from boxdecode.checks import Array
from boxdecode.enums import ScoreActivation
from boxdecode.families.recipe import Level, Recipe
from boxdecode.params import Params
from boxdecode.planning.strips import plan_sweep
from boxdecode.records import record
from boxdecode.tensors import tables
from boxdecode.tensors.port import Port


@record
class GatePlan:
    """The scan of one head: of its objectness if it has one, or else of its classes."""

    port: Port
    strips: Array
    windows: Array
    raw_cutoff: float | None
    scores: Array | None


def least_factor(params: Params, recipe: Recipe) -> float:
    """The least probability that can be part of a passing score. The square leaves room for rounding."""
    return params.least_threshold**2 * (1 - 2**-20) if recipe.rule == Rule.MEAN else params.least_threshold


def plan_gate(params: Params, recipe: Recipe, level: Level) -> GatePlan:
    gated = level.channels["extra" if recipe.rule in (Rule.OBJECTNESS, Rule.MEAN) else "scores"]
    port, channels = gated.port, gated.numbers(level.anchors)
    is_sigmoid = params.score_activation == ScoreActivation.SIGMOID
    groups = [channels if recipe.background is None else np.delete(channels, recipe.background, axis=1)]
    least = tables.least_passing_value(least_factor(params, recipe), is_sigmoid)
    if recipe.rule == Rule.SOFTMAX:  # Any logit may win, so the kernel tests its lead over the background.
        groups.append(np.take(channels, [recipe.background or 0], axis=1))
        least = -math.inf
    cutoff = tables.raw_cutoff(port.dtype, port.quantization, least)
    has_table = port.dtype.itemsize < 4
    scores = tables.score_table(port.dtype, port.quantization, is_sigmoid) if has_table else None
    return GatePlan(port, *plan_sweep(port, groups), cutoff, scores)
