"""Every way in which some heads might be read. The uncut model's numbers then leave one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, permutations, product
from typing import Any

import numpy as np

from boxdecode.checks import Array
from boxdecode.cutting.graphs import Tensors
from boxdecode.cutting.original import Original
from boxdecode.enums import Mode, Task
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.catalog import EXPORTS
from boxdecode.exports.declared_outputs import runtime_ports
from boxdecode.exports.matching.fitting import fitting_readings
from boxdecode.exports.outputs import checked_outputs
from boxdecode.exports.reading import Kind, Reading, Request
from boxdecode.exports.to_plan import plan_reading
from boxdecode.options import checked_options
from boxdecode.planning.admission import shows_classes
from boxdecode.sources.descriptions import Description

_MOST_ORDERS, _MOST_ANCHORS = 24, 16
_PRIORS = ("ssd_recipe", "priors", "anchors", "anchor_scale", "scale_xy")
_LOUD = 12  # a logit


def _levels(heads: Tensors) -> list[list[str]]:
    """Finest first."""
    levels = defaultdict(list)
    for name, head in heads.items():
        levels[head.shape[2:] if head.ndim == 4 else ()].append(name)
    return [levels[grid] for grid in sorted(levels, reverse=True)]


def _orders(heads: Tensors) -> Iterator[Tensors]:
    """Level by level. Forms tell tensors of one shape by their order, so each such order is tried."""
    levels = _levels(heads)
    shapes = [heads[name].shape for name in max(levels, key=len)]
    twins = [[n for n, one in enumerate(shapes) if one == shape] for shape in dict.fromkeys(shapes)]
    for swaps in islice(product(*map(permutations, twins)), _MOST_ORDERS):
        places = dict(zip(chain(*twins), chain(*swaps), strict=True))
        names = [
            level[places[n] if len(level) == len(shapes) else n]
            for level in levels
            for n in range(len(level))
        ]
        yield {name: heads[name] for name in names}


def _measured_anchors(original: Original, heads: Tensors, per_cell: int) -> Array | None:
    """An anchor's box has just its size where its logits are zero. So the model's own decode shows it."""
    widest = [max(level, key=lambda name: heads[name].shape[1]) for level in _levels(heads)]
    combined = [name for name in widest if heads[name].shape[1] == heads[widest[-1]].shape[1]]
    sizes = []
    for name, anchor in product(combined, range(per_cell)):
        planted = {other: np.full(head.shape, -_LOUD, head.dtype) for other, head in heads.items()}
        height, width = heads[name].shape[2:]
        channels = planted[name].reshape(per_cell, -1, height, width)[anchor, :, height // 2, width // 2]
        channels[:4], channels[4:6] = 0, _LOUD
        if not len(rows := original.evidence(planted).rows):
            return None
        sizes.append(rows.xyxy[0, 2:] - rows.xyxy[0, :2])
    return np.array(sizes, float).round(3).reshape(-1, per_cell, 2)


def _statements(original: Original, heads: Tensors) -> Iterator[dict[str, Any]]:
    """What shapes cannot show, and forms therefore try only when it is stated."""
    params = original.decoder.plan.params
    known: dict[str, Any] = {"model_size": params.model_input_size, "task": params.task}
    known["export"] = tuple(EXPORTS)  # Some forms are read only by name.
    known["num_classes"] = classes = params.num_classes if shows_classes(params) else None
    if any(task.name == "keypoints" for task in original.decoder.plan.tasks):
        known["keypoints"] = params.keypoints
    if all(len(level) == 1 for level in _levels(heads)) and all(head.ndim == 4 for head in heads.values()):
        channels = list(heads.values())[-1].shape[1]
        for per_cell in range(1, min(channels // (5 + (classes or 1)), _MOST_ANCHORS) + 1):
            if (
                not channels % per_cell
                and (sizes := _measured_anchors(original, heads, per_cell)) is not None
            ):
                yield known | {"anchors": sizes}
    angles = ["sigmoid", "raw"] if params.task == Task.ORIENTED else [None]
    for offset, angle in product([None, 0], angles):
        yield known | {"cell_offset": offset, "angle": angle}
    yield known | {"box_format": "logits"}
    # Where the uncut model leaves its boxes undecoded, its heads go by the same priors.
    if priors := {name: value for name in _PRIORS if (value := getattr(params, name)) is not None}:
        yield known | priors


def _selections(original: Original) -> list[dict[str, Any]]:
    """How rows are kept: as the uncut model's are, or in each way in which it may keep them itself."""
    if not original.selects:
        params = original.decoder.plan.params
        return [
            {name: getattr(params, name) for name in ("nms_iou_threshold", "multi_label", "class_agnostic")}
        ]
    ious: Sequence[float | None] = original.nms_ious
    ways = product(ious or [None], [False, True], [False, True])
    return [
        {"nms_iou_threshold": iou, "multi_label": is_multi_label, "class_agnostic": is_agnostic}
        for iou, is_multi_label, is_agnostic in ways
        if iou or not is_agnostic
    ]


def _readings(original: Original, heads: Tensors) -> Iterator[tuple[Request, Reading]]:
    for statements in _statements(original, heads):
        with suppress(BoxDecodeError):
            options = checked_options(statements)
            request = Request(checked_outputs(dict(heads.items()), options), options, options.model_size)
            request, readings = fitting_readings(request)
            readings.sort(key=lambda reading: original.decoder.export not in reading.exports)
            yield from ((request, one) for one in readings if one.kind in (Kind.HEADS, Kind.QUERIES))


def descriptions(original: Original) -> Iterator[Description]:
    """Each has the heads in the order that it needs, and the uncut model's names and way to resize."""
    decoder = original.decoder
    for heads in _orders(original.one_frame(original.heads)):
        for (request, reading), selection in product(_readings(original, heads), _selections(original)):
            settings = selection | {"resize": decoder.plan.params.resize, "mode": Mode.GENERAL}
            try:
                params = plan_reading(request, reading, settings)[0].params
                ports = runtime_ports(request, reading, list(heads), takes_lists=True)
            except BoxDecodeError:
                continue
            export = decoder.export if decoder.export in reading.exports else reading.export
            yield Description(
                replace(params, quantization={}), ports, export, decoder.names, fill=decoder.fill
            )
