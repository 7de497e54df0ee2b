"""Build the kernels' structs from a plan: reserve the scratch, and compile the routines that it needs."""

import math
from typing import Any

import numpy as np

from boxdecode.jit.compiler import routine
from boxdecode.jit.structs import Span, blank_span, part_of, span
from boxdecode.kernels import mask_logits, masks, nms, read, scan, scores
from boxdecode.kernels.bind import Binding, View
from boxdecode.kernels.gate import Gate, Walk
from boxdecode.kernels.job import Head, Job, Rule, Site
from boxdecode.kernels.keypoints import Pose
from boxdecode.kernels.mask_logits import CHUNK
from boxdecode.kernels.order import Heap, new_queue
from boxdecode.kernels.peaks import PEAK_PADDING
from boxdecode.kernels.select import BATCH, LEVELS
from boxdecode.params import Mode, ScoreActivation
from boxdecode.plan import GatePlan, Plan, suppressor_capacity
from boxdecode.planning import tables
from boxdecode.planning.strips import storage_of
from boxdecode.profiles.recipe import Level
from boxdecode.tensors.layouts import Strided, Tiled
from boxdecode.tensors.port import Channels, Port

_EXACT_CHANNELS = 256  # Up to here, a sum of 8-bit products fits a float32 exactly.


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def _optional_span(array: Any) -> Span[Any]:
    return Span() if array is None else span(array)


def _tile_terms(layout: Tiled, channels: Channels, anchors: int) -> dict[str, Any]:
    numbers = channels.numbers(anchors)
    # Channels adjoin up to the end of their block, their slice or the field.
    is_last = np.ones(numbers.shape, bool)
    is_last[:, :-1] = (layout.lane(numbers[:, 1:]) == 0) | (channels.step != 1)
    ends, positions = np.flatnonzero(is_last), np.arange(numbers.size)
    runs = ends[np.searchsorted(ends, positions)] + 1 - positions
    cells = np.stack(layout.cell_terms(*np.indices(layout.shape[:2])), axis=-1).astype(np.int32)
    terms = np.stack([*layout.channel_terms(numbers.ravel()), runs], axis=-1)
    return {
        "width": layout.shape[1],
        "channel_stride": 1,
        "cell_terms": span(cells),
        "channel_terms": span(terms),
    }


def _field(binding: Binding, channels: Channels, anchors: int, *, unscaled: bool = False) -> read.Field:
    port, layout = channels.port, channels.port.layout
    if isinstance(layout, Tiled):
        addressing = _tile_terms(layout, channels, anchors)
    else:
        addressing = {
            "origin": int(layout.offsets(0, 0, channels.first)),
            "row_stride": layout.strides[0],
            "column_stride": layout.strides[1],
            "anchor_stride": channels.anchor_step * layout.channel_stride,
            "channel_stride": channels.step * layout.channel_stride,
        }
    return read.Field(
        source=part_of(binding.views, View, port.index),
        read=routine(read.read, storage_of(port)),
        count=channels.count,
        zero_point=port.quantization.zero_point,
        scale=1 if unscaled else port.quantization.scale,
        **addressing,
    )


def _basis_port(plan: Plan) -> Port:
    assert plan.params.mask_basis_input is not None
    return plan.ports[plan.params.mask_basis_input]


def _has_integer_masks(plan: Plan) -> bool:
    if plan.params.mask_basis_input is None:
        return False
    ports = [_basis_port(plan), *(level.channels["auxiliary"].port for level in plan.recipe.levels)]
    return all(port.dtype.itemsize == 1 for port in ports) and ports[0].channels <= _EXACT_CHANNELS


def _head(plan: Plan, binding: Binding, level: Level, gate: GatePlan, first_anchor: int) -> Head:
    is_sigmoid = plan.params.score_activation == ScoreActivation.SIGMOID
    fields = {
        role: _field(
            binding, channels, level.anchors, unscaled=role == "auxiliary" and _has_integer_masks(plan)
        )
        for role, channels in level.channels.items()
    }
    return Head(
        gate=Gate(
            source=part_of(binding.views, View, gate.port.index),
            scan=routine(scan.scan, storage_of(gate.port)),
            strips=span(gate.sweep.strips),
            windows=span(gate.sweep.windows),
            first_anchor=first_anchor,
            anchors=level.anchor_count,
            has_background=plan.recipe.rule == Rule.SOFTMAX,
            zero_point=gate.port.quantization.zero_point,
            scale=gate.port.quantization.scale,
            raw_cutoff=gate.raw_cutoff or 0,
            is_open=gate.raw_cutoff is not None,
            least_lead=tables.least_softmax_lead(plan.params.detection_threshold),
            scores=_optional_span(gate.scores),
            is_sigmoid=is_sigmoid,
        ),
        width=level.grid[1],
        anchors_per_cell=level.anchors,
        x_stride=level.strides[0],
        y_stride=level.strides[1],
        is_sigmoid=is_sigmoid,
        priors=_optional_span(level.priors),
        exponentials=_optional_span(level.exponentials),
        **fields,
    )


def _score_settings(plan: Plan) -> dict[str, Any]:
    params, recipe = plan.params, plan.recipe
    is_sigmoid = params.score_activation == ScoreActivation.SIGMOID
    wanted = np.full(params.num_classes, params.classes is None, np.uint8)
    wanted[list(params.classes or ())] = 1
    row = np.full(
        _round_up(recipe.levels[0].channels["scores"].count, scores.CLASS_LANES), -np.inf, np.float32
    )
    # An objectness of at most 1 can only lower a score.
    has_cutoff = is_sigmoid or recipe.rule == Rule.CLASS
    return {
        "rule": recipe.rule,
        "threshold": params.detection_threshold,
        "class_cutoff": tables.least_passing_value(params.detection_threshold, is_sigmoid)
        if has_cutoff
        else -math.inf,
        "background": -1 if recipe.background is None else recipe.background,
        "wanted": span(wanted),
        "row": span(row),
        "rescore": None if recipe.rule == Rule.CLASS else routine(scores.rescore),
        "next_label": routine(scores.next_label) if params.multi_label else None,
        "multi_label": params.multi_label,
    }


def _suppression_settings(plan: Plan) -> dict[str, Any]:
    iou, rounds = plan.params.nms_iou_threshold, plan.params.mode == Mode.DEVICE
    assert not isinstance(iou, str)
    threshold = float(np.float32(iou or 0)) if rounds else nms.rounded_threshold(iou or 0, np.float32)
    suppresses = iou is not None and (rounds or iou < 1)  # Only a rounded IoU can pass 1.
    return {
        "suppressor": nms.new_suppressor(suppressor_capacity(plan.params, plan.recipe), threshold),
        "admit": routine(nms.admit) if suppresses else None,
        "suppresses": suppresses,
        "class_agnostic": plan.params.class_agnostic,
        "rounds": rounds,
    }


def new_job(plan: Plan, binding: Binding) -> Job:
    params, recipe = plan.params, plan.recipe
    heads, anchors = [], 0
    for level, gate in zip(recipe.levels, plan.gates, strict=True):
        heads.append(_head(plan, binding, level, gate, anchors))
        anchors += level.anchor_count
    peaks = max(head.gate.anchors * (1 + head.gate.has_background) for head in heads) + PEAK_PADDING
    return Job(
        heads=span(heads),
        outputs=binding.outputs,
        peaks=blank_span(np.uint8, 4 * peaks),
        labels=blank_span(np.int32, anchors),
        queue=new_queue(anchors),
        later_labels=Heap(blank_span(np.int64, anchors if params.multi_label else 0)),
        formula=routine(recipe.formula),
        terms=blank_span(np.float32, BATCH * heads[0].boxes.count),
        rounds_boxes=plan.outputs[0].dtype == np.int32,
        level_areas=_optional_span(recipe.level_areas),
        quota=params.rcnn_per_level_topk or params.max_detections,
        level_counts=blank_span(np.int32, LEVELS),
        kept=blank_span(Site, params.max_detections),
        clears_tails=True,
        probability_limit=math.inf,
        **_score_settings(plan),
        **_suppression_settings(plan),
    )


def new_pose(plan: Plan) -> Pose:
    count, keypoints = plan.recipe.levels[0].channels["auxiliary"].count, plan.params.keypoints
    values = blank_span(np.float32, count)
    return Pose(
        **vars(plan.recipe.keypoint_rule), keypoints=keypoints, channels=count // keypoints, values=values
    )


def _basis_walk(port: Port) -> Walk:
    layout = port.layout
    if layout.pitch == layout.itemsize and port.grid[1] >= mask_logits.PLANE_PIXELS:
        return Walk.PLANES
    depth = min(layout.tile[2], port.channels) if isinstance(layout, Tiled) else port.channels
    has_chunks = (
        port.channels % CHUNK == depth % CHUNK == 0 and layout.channel_stride == storage_of(port).lane_stride
    )
    return Walk.ROWS if has_chunks else Walk.SCALAR


def new_basis(plan: Plan, binding: Binding) -> mask_logits.Basis:
    port, is_integer = _basis_port(plan), _has_integer_masks(plan)
    (height, width), depth = port.grid, _round_up(port.channels, CHUNK)
    scales = [
        level.channels["auxiliary"].port.quantization.scale * port.quantization.scale
        for level in plan.recipe.levels
    ]
    return mask_logits.Basis(
        field=_field(binding, Channels(port, 0, port.channels), 1, unscaled=is_integer),
        fill=routine(mask_logits.fill, storage_of(port), is_integer),
        width=width,
        height=height,
        x_scale=width / plan.params.model_input_size[0],
        y_scale=height / plan.params.model_input_size[1],
        walk=_basis_walk(port),
        run_width=width if isinstance(port.layout, Strided) else port.layout.tile[1],
        pitch=port.layout.pitch,
        is_integer=is_integer,
        logit_scales=span(np.array([min(scale, 3e38) if is_integer else 1 for scale in scales], np.float32)),
        coefficients=blank_span(np.float32, depth),
        weights=blank_span(np.uint8, 4 * depth),
        offsets=blank_span(np.int64, depth // CHUNK),
        partials=blank_span(np.float32, mask_logits.PARTS * width + CHUNK),
        pixel=blank_span(np.float32, depth),
        band_logits=blank_span(np.float32, max(width, masks.BAND_PIXELS) + masks.BYTE_LANES),
        band_bytes=blank_span(np.uint8, max(width, masks.BAND_PIXELS) + masks.BYTE_LANES),
        saturation=tables.least_passing_value(1, True),
    )
