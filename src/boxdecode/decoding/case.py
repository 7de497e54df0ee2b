"""A case is all that a `Decoder` needs for outputs of one set of shapes and strides."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import dropwhile
from typing import Any

import numpy as np

from boxdecode.checks import Array, Size
from boxdecode.decoding.pipeline import Pipeline
from boxdecode.engine.binding import Slot, Wiring
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.choose import Choice, choose, choose_again, identity, literal
from boxdecode.exports.options import Options
from boxdecode.exports.outputs import Key, checked_outputs, output_field
from boxdecode.exports.planning import plan_reading
from boxdecode.exports.reading import Request
from boxdecode.plan import Plan
from boxdecode.planning.admission import CLASS_LIMIT
from boxdecode.tensors.spec import TensorSpec

_UNUSED = replace(Slot.like("unused", TensorSpec((1,), np.dtype(np.uint8))), is_used=False)


@dataclass(frozen=True)
class Case:
    pipeline: Pipeline
    export: str
    identity: Hashable
    is_settled: bool
    summary: str


def _summary(choice: Choice, plan: Plan) -> str:
    params = plan.params
    settings: dict[str, Any] = {
        "export": choice.export,
        "profile": params.profile,
        "model_size": params.model_input_size,
    }
    settings |= {name: value for name, value in choice.reading.choices.items() if name != "priors"}
    settings |= dict.fromkeys(choice.open_questions, "set by the first real frame")
    settings |= {
        "confidence": params.detection_threshold,
        "iou": params.nms_iou_threshold,
        "max_detections": params.max_detections,
        "multi_label": params.multi_label,
        "class_agnostic": params.class_agnostic,
        "resize": params.resize,
        "mode": params.mode,
    }
    settings |= {"classes": params.classes} if params.classes is not None else {}
    settings |= {"rcnn_per_level_topk": params.rcnn_per_level_topk} if params.rcnn_per_level_topk else {}
    listed = ", ".join(f"{name}={literal(value)}" for name, value in settings.items())
    return listed + "; the model has selected its boxes, so no NMS runs" * choice.reading.is_selected


def _check_same_model(arrays: Mapping[Key, Array | None], size: Size, first: Case) -> None:
    """A tensor of another dtype, or of another shape at the same input size, is not the one planned for."""
    is_same_size = size == first.pipeline.plan.params.model_input_size
    for array, slot in zip(arrays.values(), first.pipeline.wiring.inputs, strict=True):
        if array is None or not slot.is_used:
            continue
        shape, planned = (
            tuple(dropwhile((1).__eq__, lengths)) for lengths in (array.shape, slot.layout.shape)
        )
        if array.dtype != slot.dtype or (is_same_size and shape != planned):
            mend = "for several frames call decoder.batch(), and for another input size give model_size"
            raise BoxDecodeError(
                slot.name, f"got {array.dtype} {array.shape}, not {slot.dtype} {slot.layout.shape}; {mend}"
            )


def read_case(
    arrays: Mapping[Key, Array | None], options: Options, size: Size, first: Case | None, earlier: Case | None
) -> Case:
    """`first` is the decoder's first case, and `earlier` an unsettled one for these shapes and strides."""
    if first:
        _check_same_model(arrays, size, first)
    request = Request(checked_outputs(arrays, options), options, size)
    choice = choose_again(request, first.identity) if first and first.is_settled else choose(request)
    if earlier and earlier.identity == identity(choice.reading):
        pipeline = earlier.pipeline
    else:
        plan, places = plan_reading(request, choice.reading)
        slots = {
            output.key: Slot.like(output_field(output.key), TensorSpec.of(output.array))
            for output, _ in places
        }
        wiring = Wiring([slots.get(key, _UNUSED) for key in arrays], (), [(o.index, at) for o, at in places])
        pipeline = Pipeline(plan, wiring, checked_names(options.names, plan))
    return Case(
        pipeline, choice.export, identity(choice.reading), choice.is_settled, _summary(choice, pipeline.plan)
    )


def checked_names(names: Any, plan: Plan) -> dict[int, str] | None:
    """A list must name every class, and may name a trailing background too. A dict may skip ids."""
    count = plan.params.num_classes
    if not names or count == CLASS_LIMIT:
        return dict(names) if names else None
    end = max(names) + 1
    if end > count + (plan.recipe.background == count) or len(names) == end < count:
        raise BoxDecodeError("names", f"got {end} names for {count} classes; give one for each class")
    return dict(names)
