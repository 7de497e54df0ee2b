"""`check_inference`: judge a request once, and prepare all that does not depend on a frame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from types import MappingProxyType
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.kernels.job import Rule
from boxdecode.params import Mode, Params, ScoreActivation, Task
from boxdecode.planning import admission, tables
from boxdecode.planning.strips import Sweep, plan_sweep
from boxdecode.profiles import FAMILIES
from boxdecode.profiles.recipe import Level, Recipe
from boxdecode.tensors.dtypes import checked_dtype, is_quantized
from boxdecode.tensors.layouts import Tiled, dense_strides
from boxdecode.tensors.packing import as_bytes
from boxdecode.tensors.port import Port
from boxdecode.tensors.spec import TensorSpec, checked_shape, checked_strides

OUTPUT_NAMES = ("boxes", "scores", "class ids", "count", "fifth output")


@dataclass(frozen=True)
class GatePlan:
    """The scan of one head: of its objectness if it has any, or else of its classes."""

    port: Port
    sweep: Sweep
    raw_cutoff: float | None
    scores: Array | None


@dataclass(frozen=True, eq=False)
class Plan:
    """A checked request and its tables. It never changes, so threads and contexts may share it."""

    params: Params  # with every default filled in
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    scratch_bytes: int  # at most, for each context
    ports: tuple[Port, ...] = field(repr=False)
    recipe: Recipe = field(repr=False)
    gates: tuple[GatePlan, ...] = field(repr=False)

    def allocate_outputs(self) -> tuple[Array, ...]:
        """Boxes, scores, class ids, count, and the fifth output if there is one."""
        return tuple(np.zeros(spec.shape, spec.dtype) for spec in self.outputs)

    @property
    def padded_sizes(self) -> tuple[int, ...]:
        """The bytes that a device writes for each port: the padding after the last pixel too."""
        return tuple(
            max(
                [
                    spec.nbytes,
                    *(
                        length * abs(step)
                        for length, step in zip(spec.shape, spec.strides or (), strict=False)
                    ),
                ]
            )
            for spec in self.inputs
        )

    def split(self, buffer: Any, offsets: Sequence[int] | None = None) -> tuple[Array, ...]:
        """Each port's bytes in one device buffer, without a copy: back to back, or at `offsets`."""
        data, sizes = as_bytes("buffer", buffer), [port.layout.nbytes for port in self.ports]
        if offsets is None:
            sizes = list(self.padded_sizes)
            *starts, total = accumulate(sizes, initial=0)
            if data.size != total:
                mend = "check the specs, or give offsets if the buffer has gaps or more at its end"
                raise BoxDecodeError(
                    "buffer", f"got {data.size:,} bytes, but the ports take {total:,}; {mend}"
                )
        else:
            given = checks.items(
                "offsets", offsets, f"a byte offset for each of the {len(sizes)} ports", len(sizes)
            )
            starts = [checks.whole("offsets", start, 0, 2**62) for start in given]
            if (end := max(map(sum, zip(starts, sizes, strict=True)))) > data.size:
                raise BoxDecodeError(
                    "buffer", f"got {data.size:,} bytes, but a port ends at {end:,}; check the offsets"
                )
        return tuple(data[start : start + size] for start, size in zip(starts, sizes, strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        return check_inference, (self.inputs, None, self.params)


def _with_defaults(params: Params, recipe: Recipe, ports: Sequence[Port]) -> Params:
    family, iou = FAMILIES[params.profile], params.nms_iou_threshold
    if iou == "auto":
        iou = recipe.iou or family.iou
    if iou is not None and params.mode == Mode.DEVICE and family.skips_device_nms(iou):
        iou = None
    return replace(
        params,
        score_activation=params.score_activation or recipe.activation or family.activations[0],
        nms_iou_threshold=iou,
        quantization=MappingProxyType(
            {port.index: port.quantization for port in ports if is_quantized(port.dtype)}
        ),
    )


def _output_specs(params: Params, recipe: Recipe, basis: Port | None) -> tuple[TensorSpec, ...]:
    capacity, is_rounded = (
        params.max_detections,
        params.mode == Mode.DEVICE and not params.rcnn_per_level_topk,
    )
    outputs: list[tuple[tuple[int, ...], str]] = [((capacity, 4), "int32" if is_rounded else "float32")]
    outputs += [((capacity,), "float32"), ((capacity,), "int32"), ((1,), "int32")]
    if params.task == Task.POSE:
        outputs.append(((capacity, params.keypoints, 3), "float32"))
    elif basis is not None:
        outputs.append(((capacity, *basis.grid), "uint8"))
    elif recipe.level_areas is not None:
        outputs.append(((capacity,), "int32"))
    return tuple(TensorSpec(shape, np.dtype(dtype)) for shape, dtype in outputs)


def _check_outputs(outputs: Any, needed: Sequence[TensorSpec]) -> None:
    given = checks.items(
        "outputs", outputs, f"specs for {', '.join(OUTPUT_NAMES[: len(needed)])}", len(needed)
    )
    for index, (spec, wanted) in enumerate(zip(given, needed, strict=True)):
        name, size = f"outputs[{index}]", wanted.dtype.itemsize
        if (shape := checked_shape(name, spec)) != wanted.shape:
            raise checks.refusal(f"{name}.shape", shape, f"give {wanted.shape} for the {OUTPUT_NAMES[index]}")
        checked_dtype(f"{name}.dtype", spec.dtype, [wanted.dtype.name])
        steps = zip(shape, checked_strides(name, spec, shape, size), dense_strides(shape, size), strict=True)
        if spec.layout is not None or any(length > 1 and step != dense for length, step, dense in steps):
            raise checks.refusal(name, spec.layout or spec.strides, "an output must be dense and contiguous")


def suppressor_capacity(params: Params, recipe: Recipe) -> int:
    """Past a level's quota, survivors go on suppressing, so then every anchor may have to be kept."""
    if params.nms_iou_threshold is None:
        return 0
    return (
        sum(level.anchor_count for level in recipe.levels)
        if params.rcnn_per_level_topk
        else params.max_detections
    )


def _scratch_bytes(params: Params, recipe: Recipe, ports: Sequence[Port]) -> int:
    anchors = sum(level.anchor_count for level in recipe.levels)
    tiled_cells = sum(math.prod(port.grid) for port in ports if isinstance(port.layout, Tiled))
    per_port = sum(4096 + 40 * port.channels + 24 * port.grid[1] for port in ports)
    per_box = 64 * params.max_detections + 220 * suppressor_capacity(params, recipe)
    return (
        2**16
        + (30 + 8 * params.multi_label) * anchors
        + 12 * tiled_cells
        + per_port
        + per_box
        + params.num_classes
    )


def _table_bytes(level: Level) -> int:
    """Small tiles make many strips."""
    layout = level.channels["scores"].port.layout
    runs = layout.shape[0] * (-(-layout.shape[1] // layout.tile[1]) if isinstance(layout, Tiled) else 1)
    return runs * (
        128 * level.anchors
        + 32 * layout.shape[2] // (min(layout.tile[2], 16) if isinstance(layout, Tiled) else 1)
    )


def _gate(params: Params, recipe: Recipe, level: Level) -> GatePlan:
    gated = level.channels["extra" if recipe.rule == Rule.OBJECTNESS else "scores"]
    port, channels = gated.port, gated.numbers(level.anchors)
    is_sigmoid = params.score_activation == ScoreActivation.SIGMOID
    groups = [channels if recipe.background is None else np.delete(channels, recipe.background, axis=1)]
    least = tables.least_passing_value(params.detection_threshold, is_sigmoid)
    if recipe.rule == Rule.SOFTMAX:  # Any logit may win, so the kernel tests its lead over the background.
        groups.append(np.take(channels, [recipe.background or 0], axis=1))
        least = -math.inf
    cutoff = tables.raw_cutoff(port.dtype, port.quantization, least)
    scores = (
        tables.score_table(port.dtype, port.quantization, is_sigmoid) if port.dtype.itemsize < 4 else None
    )
    return GatePlan(port, plan_sweep(port, groups), cutoff, scores)


def check_inference(
    inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec] | None, params: Params
) -> Plan:
    """Refuse what cannot be decoded, and prepare the rest. With `outputs=None` their specs are derived."""
    params = admission.checked_settings(params)
    specs, ports = admission.checked_ports(inputs, params)
    basis = admission.checked_basis(params, ports)
    recipe = FAMILIES[params.profile].prepare(params, admission.checked_heads(params, ports, basis))
    params = _with_defaults(params, recipe, ports)
    if params.score_activation == ScoreActivation.SOFTMAX:
        recipe = replace(recipe, rule=Rule.SOFTMAX)
    if recipe.background in (params.classes or ()):
        raise checks.refusal(
            "classes", params.classes, f"class {recipe.background} is the background, so leave it out"
        )

    output_specs, scratch = _output_specs(params, recipe, basis), _scratch_bytes(params, recipe, ports)
    if outputs is not None:
        _check_outputs(outputs, output_specs)
    output_bytes = sum(math.prod(spec.shape) * spec.dtype.itemsize for spec in output_specs)
    working_bytes = scratch + sum(map(_table_bytes, recipe.levels))
    culprit, mend = (
        ("max_detections", "lower it") if output_bytes > working_bytes else ("inputs", "use smaller grids")
    )
    checks.within_byte_limit(culprit, output_bytes + working_bytes, "scratch and outputs", mend)
    gates = tuple(_gate(params, recipe, level) for level in recipe.levels)
    return Plan(params, specs, output_specs, scratch, ports, recipe, gates)
