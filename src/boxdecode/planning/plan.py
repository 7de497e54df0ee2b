"""`check_inference`: judge a request once, and prepare all that does not depend on a frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from math import inf
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.abi.job import Rule
from boxdecode.checks import Array
from boxdecode.enums import Mode, ScoreActivation
from boxdecode.errors import BoxDecodeError
from boxdecode.families import FAMILIES
from boxdecode.families.recipe import Recipe
from boxdecode.params import Params
from boxdecode.planning.admission import checked_settings, tasks_of
from boxdecode.planning.bounds import BoundPlan, check_bounds, plan_bound
from boxdecode.planning.buffers import check_outputs, output_specs
from boxdecode.planning.gates import GatePlan, plan_gate
from boxdecode.planning.inputs import checked_ports
from boxdecode.planning.memory import check_memory, scratch_bytes
from boxdecode.planning.roles import checked_heads
from boxdecode.tasks.base import TaskPlan
from boxdecode.tensors.dtypes import is_quantized
from boxdecode.tensors.packing import as_bytes
from boxdecode.tensors.port import Port
from boxdecode.tensors.quantization import PROBABILITY_LIMIT, UNQUANTIZED, value_range
from boxdecode.tensors.spec import TensorSpec, padded_size


@dataclass(frozen=True, eq=False)
class Plan:
    """What `check_inference` returns. It never changes, so threads may share it, and it can be pickled.

    Attributes:
        params: the `Params`, with every default filled in.
        inputs: a `TensorSpec` of (H, W, C) for each port.
        outputs: a `TensorSpec` for each buffer that `execute` fills.
        scratch_bytes: the most that each `ExecutionContext` reserves.

    Example:
        shapes = [spec.shape for spec in decoder.plan.outputs]
    """

    params: Params
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    scratch_bytes: int
    ports: tuple[Port, ...] = field(repr=False)
    recipe: Recipe = field(repr=False)
    gates: tuple[GatePlan, ...] = field(repr=False)
    bounds: tuple[BoundPlan, ...] = field(repr=False)  # none unless it skips cells
    tasks: tuple[TaskPlan, ...] = field(repr=False)

    def allocate_outputs(self) -> tuple[Array, ...]:
        """Buffers for `execute`: boxes (K, 4), scores (K,), class ids (K,), count (1,), and the tasks'.

        K is `max_detections`; see docs/lifecycle.md#outputs.

        Example:
            boxes, scores, class_ids, count = plan.allocate_outputs()
        """
        return tuple(np.zeros(spec.shape, spec.dtype) for spec in self.outputs)

    @cached_property
    def padded_sizes(self) -> tuple[int, ...]:
        """The bytes that a device writes for each port: the padding after the last pixel too."""
        return tuple(map(padded_size, self.inputs))

    def split(self, buffer: Any, offsets: Sequence[int] | None = None) -> tuple[Array, ...]:
        """Each port's bytes in one device buffer, as uint8 views.

        Args:
            buffer: bytes, or a one-dimensional uint8 array.
            offsets: where each port starts. Without them, the ports lie back to back and fill the buffer.

        Example:
            ports = plan.split(device_buffer)
        """
        data = as_bytes("buffer", buffer)
        if offsets is None:
            spans = _back_to_back(self.padded_sizes, data.size)
        else:
            spans = _at_offsets(offsets, [port.layout.nbytes for port in self.ports], data.size)
        return tuple(data[start:end] for start, end in spans)

    def __reduce__(self) -> tuple[Any, ...]:
        return check_inference, (self.inputs, None, self.params)


def _back_to_back(sizes: Sequence[int], available: int) -> list[tuple[int, int]]:
    if (total := sum(sizes)) != available:
        mend = "check the specs, or give offsets if the buffer has gaps or more at its end"
        raise BoxDecodeError("buffer", f"got {available:,} bytes, but the ports take {total:,}; {mend}")
    return list(pairwise(accumulate(sizes, initial=0)))


def _at_offsets(offsets: Any, sizes: Sequence[int], available: int) -> list[tuple[int, int]]:
    given = checks.items("offsets", offsets, f"a byte offset for each of the {len(sizes)} ports", len(sizes))
    starts = [checks.whole("offsets", start, 0, 2**62) for start in given]
    spans = [(start, start + size) for start, size in zip(starts, sizes, strict=True)]
    if (last := max(end for _, end in spans)) > available:
        reason = f"got {available:,} bytes, but a port ends at {last:,}"
        raise BoxDecodeError("buffer", f"{reason}; check the offsets")
    return spans


def _check_room_for_logits(recipe: Recipe) -> None:
    for level in recipe.levels:
        port = level.channels["scores"].port
        low, high = value_range(port.dtype, port.quantization) if is_quantized(port.dtype) else (-inf, inf)
        if max(-low, high) <= PROBABILITY_LIMIT:
            reason = f"it is not stated, and {port.field} can only hold {low:.3g} to {high:.3g}"
            raise BoxDecodeError("score_activation", f'{reason}; for probabilities, give "identity"')


def _with_defaults(params: Params, recipe: Recipe, ports: Sequence[Port]) -> Params:
    family, iou = FAMILIES[params.profile], params.nms_iou_threshold
    if iou == "auto":
        iou = recipe.iou or family.iou
    if iou is not None and params.mode == Mode.DEVICE and family.skips_device_nms(iou):
        iou = None
    quantization = {port.index: port.quantization for port in ports if port.quantization is not UNQUANTIZED}
    return replace(
        params,
        resize=params.resize or family.resize,
        score_activation=params.score_activation or recipe.activation or family.activations[0],
        nms_iou_threshold=iou,
        quantization=checks.FrozenDict(quantization),
    )


def check_inference(
    inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec] | None, params: Params
) -> Plan:
    """Refuse every mistake that does not depend on a frame, and prepare the tables for decoding.

    Args:
        inputs: a `TensorSpec` for each port: (H, W, C), after any axes of length 1.
        outputs: the specs of your buffers, to have them checked; or None, to have them derived.
        params: what the ports mean, and what to keep.

    Example:
        specs = [bd.TensorSpec((20, 20, 64), "float32"), bd.TensorSpec((20, 20, 80), "float32")]
        heads = [bd.Head(0, 1)]
        params = bd.Params(profile="yolo_dfl_v1", model_input_size=(640, 640), num_classes=80, heads=heads)
        plan = bd.check_inference(specs, None, params)
    """
    params = checked_settings(params)
    specs, ports = checked_ports(inputs, params)
    tasks = tuple(task(params, ports) for task in tasks_of(params))
    recipe = FAMILIES[params.profile].prepare(params, checked_heads(params, ports, tasks))
    is_activation_stated = params.score_activation is not None
    params = _with_defaults(params, recipe, ports)
    for task in tasks:
        task.params = params = task.with_rules(params)
    if not is_activation_stated and params.score_activation != ScoreActivation.IDENTITY:
        _check_room_for_logits(recipe)
    if params.score_activation == ScoreActivation.SOFTMAX:
        recipe = replace(recipe, rule=Rule.SOFTMAX)
    check_bounds(params, recipe)
    for name in ("classes", "class_confidence"):
        if recipe.background in (getattr(params, name) or ()):
            rule = f"class {recipe.background} is the background, so leave it out"
            raise checks.refusal(name, getattr(params, name), rule)

    needed = output_specs(params, tasks)
    scratch = scratch_bytes(params, recipe, ports) + sum(task.scratch_bytes(recipe) for task in tasks)
    if outputs is not None:
        check_outputs(outputs, needed)
    check_memory(recipe, scratch, list(needed.values()))
    gates = tuple(plan_gate(params, recipe, level) for level in recipe.levels)
    bounds = tuple(plan_bound(params, level) for level in recipe.levels if params.skip_cells)
    return Plan(params, specs, tuple(needed.values()), scratch, ports, recipe, gates, bounds, tasks)
