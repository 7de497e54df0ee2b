"""Build the kernels' structs from a plan: reserve the scratch, and find the routines that it needs."""

import math
from ctypes import addressof
from typing import Any

import numpy as np

from boxdecode.abi.binding import Binding, View
from boxdecode.abi.job import BATCH, CLASS_LANES, Blend, HeadState, Heap, Job, Rule, Site, new_queue
from boxdecode.abi.overlaps import new_suppressor, rounded_threshold
from boxdecode.abi.scanning import Bound, Gate, peak_bytes
from boxdecode.abi.spans import Span, blank_span, part_of, span
from boxdecode.checks import Array
from boxdecode.enums import Mode, ScoreActivation
from boxdecode.families.recipe import IN_ORDER, Level
from boxdecode.kernel_table import load_kernel
from boxdecode.planning.bounds import BoundPlan
from boxdecode.planning.gates import GatePlan, least_factor
from boxdecode.planning.memory import is_blending, suppressor_capacity
from boxdecode.planning.plan import Plan
from boxdecode.tensors import tables
from boxdecode.tensors.fields import new_field, round_up


def _optional_span(array: Any) -> Span[Any]:
    return Span() if array is None else span(array)


def _gate(plan: Plan, binding: Binding, level: Level, gate: GatePlan, first_anchor: int) -> Gate:
    return Gate(
        source=part_of(binding.views, View, gate.port.index),
        scan=load_kernel("scan", gate.port.storage),
        strips=span(gate.strips),
        windows=span(gate.windows),
        first_anchor=first_anchor,
        anchors=level.anchor_count,
        has_background=plan.recipe.rule == Rule.SOFTMAX,
        zero_point=gate.port.quantization.zero_point,
        scale=gate.port.quantization.scale,
        raw_cutoff=gate.raw_cutoff or 0,
        is_open=gate.raw_cutoff is not None,
        least_lead=tables.least_softmax_lead(plan.params.least_threshold),
        scores=_optional_span(gate.scores),
        is_sigmoid=plan.params.score_activation == ScoreActivation.SIGMOID,
    )


def _bound(plan: Plan, binding: Binding, level: Level, bound: BoundPlan, first_anchor: int) -> Bound:
    gate = _gate(plan, binding, level, bound.gate, first_anchor)
    gate.is_bound, gate.quota = True, bound.most_visits
    field = new_field(binding, level.channels["bound"], level.anchors)
    return Bound(gate, field, bound.gate.port.index, bound.low, bound.high, bound.slack, bound.sum_slack)


def _head(plan: Plan, binding: Binding, index: int, first_anchor: int) -> HeadState:
    is_sigmoid, level = plan.params.score_activation == ScoreActivation.SIGMOID, plan.recipe.levels[index]
    recipe, own = plan.recipe, level.channels.keys() & {"boxes", "scores", "extra", "sizes"}
    right, bottom = plan.params.model_input_size if recipe.clips else (math.inf, math.inf)
    return HeadState(
        gate=_gate(plan, binding, level, plan.gates[index], first_anchor),
        bound=_bound(plan, binding, level, plan.bounds[index], first_anchor) if plan.bounds else Bound(),
        width=level.grid[1],
        anchors_per_cell=level.anchors,
        x_stride=level.strides[0],
        y_stride=level.strides[1],
        cell_offset=recipe.cell_offset,
        is_sigmoid=is_sigmoid,
        priors=_optional_span(level.priors),
        has_prior_table=level.has_prior_table,
        prior_step=level.prior_step,
        centre_variance=recipe.variances[0],
        size_variance=recipe.variances[1],
        clamp=recipe.clamp,
        cell_scale=level.cell_scale,
        near_edge=0 if recipe.clips else -math.inf,
        right_edge=right,
        bottom_edge=bottom,
        **{role: new_field(binding, level.channels[role], level.anchors) for role in own},
    )


def _floors(plan: Plan) -> Array:
    params = plan.params
    floors = np.full(params.num_classes, params.detection_threshold, np.float32)
    for label, threshold in (params.class_confidence or {}).items():
        floors[label] = threshold
    if any(task.has_strict_threshold for task in plan.tasks):
        floors = np.nextafter(floors, np.float32(np.inf))
    if params.classes is not None:
        floors[~np.isin(np.arange(params.num_classes), params.classes)] = np.inf
    return floors


def _score_settings(plan: Plan) -> dict[str, Any]:
    params, recipe = plan.params, plan.recipe
    is_sigmoid = params.score_activation == ScoreActivation.SIGMOID
    row_length = round_up(recipe.levels[0].channels["scores"].count, CLASS_LANES)
    class_cutoff = -math.inf
    # An objectness of at most 1 can only lower a score.
    if is_sigmoid or recipe.rule == Rule.CLASS:
        class_cutoff = tables.least_passing_value(least_factor(params, recipe), is_sigmoid)
    return {
        "rule": recipe.rule,
        "threshold": params.least_threshold,
        "class_cutoff": class_cutoff,
        "background": -1 if recipe.background is None else recipe.background,
        "floors": span(_floors(plan)),
        "row": span(np.full(row_length, -np.inf, np.float32)),
        "rescore": None if recipe.rule == Rule.CLASS else load_kernel("rescore"),
        "next_label": load_kernel("next_label") if params.multi_label else None,
        "multi_label": params.multi_label,
        "skips_cells": params.skip_cells,
        "skim": load_kernel("skim") if params.skip_cells else None,
        "refuted_port": -1,
    }


def _suppression_settings(plan: Plan) -> dict[str, Any]:
    iou, rounds = plan.params.nms_iou_threshold, plan.params.mode == Mode.DEVICE
    assert not isinstance(iou, str)
    threshold = float(np.float32(iou or 0)) if rounds else rounded_threshold(iou or 0, np.float32)
    suppresses = iou is not None and (rounds or iou < 1)  # Only a rounded IoU can pass 1.
    return {
        "suppressor": new_suppressor(suppressor_capacity(plan.params, plan.recipe), threshold),
        "admit": load_kernel("admit") if suppresses else None,
        "suppresses": suppresses,
        "class_agnostic": plan.params.class_agnostic,
        "rounds": rounds,
    }


def _blend_in_place_of_nms(plan: Plan, job: Job) -> None:
    anchors, slots, iou = plan.recipe.anchor_count, job.capacity, plan.params.nms_iou_threshold
    assert isinstance(iou, float)
    members = blank_span(Site, anchors, zeroed=False), blank_span(np.int32, anchors)
    sums = blank_span(np.float64, slots), blank_span(np.float64, 4 * slots)
    job.blend = Blend(rounded_threshold(iou, np.float32), *members, 0, *sums)
    job.kept, job.suppresses = blank_span(Site, slots + BATCH), False
    job.sieve, job.sieve_state = load_kernel("blend"), addressof(job.blend)


def new_job(plan: Plan, binding: Binding) -> Job:
    params, recipe = plan.params, plan.recipe
    heads, anchors = [], 0
    for index, level in enumerate(recipe.levels):
        heads.append(_head(plan, binding, index, anchors))
        anchors += level.anchor_count
    peaks = max(peak_bytes(head.gate, head.gate.anchors // head.anchors_per_cell) for head in heads)
    job = Job(
        heads=span(heads),
        outputs=binding.outputs,
        peaks=blank_span(np.uint8, peaks),
        anchor_limit=anchors,
        labels=blank_span(np.int32, anchors),
        queue=new_queue(anchors),
        later_labels=Heap(blank_span(np.int64, anchors if params.multi_label else 0)),
        formula=load_kernel(recipe.formula),
        terms=blank_span(np.float32, BATCH * (heads[0].boxes.count + heads[0].sizes.count)),
        columns=Span() if recipe.columns == IN_ORDER else span(np.array(recipe.columns, np.int32)),
        rounds_boxes=plan.outputs[0].dtype == np.int32,
        kept=blank_span(Site, params.max_detections),
        capacity=params.max_detections,
        clears_tails=True,
        probability_limit=math.inf,
        coordinate_limit=math.inf,
        **_score_settings(plan),
        **_suppression_settings(plan),
    )
    if is_blending(params, recipe):
        _blend_in_place_of_nms(plan, job)
    return job
