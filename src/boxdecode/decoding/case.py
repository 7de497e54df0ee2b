"""A case is all that a `Decoder` needs for outputs of one set of shapes and strides."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from typing import Any

import numpy as np

from boxdecode.checks import Array, Size
from boxdecode.decoding.pipeline import Pipeline
from boxdecode.engine.binding import Slot, Wiring
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.choose import Choice, choose, choose_again
from boxdecode.exports.options import Options, as_arguments
from boxdecode.exports.outputs import Key, checked_outputs
from boxdecode.exports.planning import plan_reading
from boxdecode.exports.reading import Reading, Request
from boxdecode.plan import Plan
from boxdecode.planning.admission import ANY_CLASSES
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
    if params.classes is not None:
        settings["classes"] = params.classes
    if params.rcnn_per_level_topk:
        settings["rcnn_per_level_topk"] = params.rcnn_per_level_topk
    note = "; the model has selected its boxes, so no NMS runs" if choice.reading.is_selected else ""
    return as_arguments(settings) + note


def _without_leading_ones(shape: Sequence[int]) -> list[int]:
    return list(dropwhile(lambda length: length == 1, shape))


def _check_same_model(arrays: Mapping[Key, Array | None], size: Size, first: Case) -> None:
    """A tensor of another dtype, or of another shape at the same input size, is not the one planned for."""
    is_same_size = size == first.pipeline.plan.params.model_input_size
    for array, slot in zip(arrays.values(), first.pipeline.wiring.inputs, strict=True):
        if array is None or not slot.is_used:
            continue
        is_same_shape = _without_leading_ones(array.shape) == _without_leading_ones(slot.layout.shape)
        if array.dtype != slot.dtype or (is_same_size and not is_same_shape):
            reason = f"got {array.dtype} {array.shape}, not {slot.dtype} {slot.layout.shape}"
            mend = "for several frames call decoder.batch(), and for another input size give model_size"
            raise BoxDecodeError(slot.name, f"{reason}; {mend}")


def _new_pipeline(request: Request, reading: Reading, keys: Sequence[Key]) -> Pipeline:
    plan, places = plan_reading(request, reading)
    slots = {output.key: Slot.like(output.field, TensorSpec.of(output.array)) for output, _ in places}
    inputs = [slots.get(key, _UNUSED) for key in keys]
    wiring = Wiring(inputs, (), [(output.index, offset) for output, offset in places])
    return Pipeline(plan, wiring, checked_names(request.options.names, plan))


def read_case(
    arrays: Mapping[Key, Array | None], options: Options, size: Size, first: Case | None, earlier: Case | None
) -> Case:
    """`first` is the decoder's first case, and `earlier` an unsettled one for these shapes and strides."""
    if first:
        _check_same_model(arrays, size, first)
    request = Request(checked_outputs(arrays, options), options, size)
    choice = choose_again(request, first.identity) if first and first.is_settled else choose(request)
    identity = choice.reading.identity
    if earlier and earlier.identity == identity:
        pipeline = earlier.pipeline
    else:
        pipeline = _new_pipeline(request, choice.reading, list(arrays))
    return Case(pipeline, choice.export, identity, choice.is_settled, _summary(choice, pipeline.plan))


def checked_names(names: Any, plan: Plan) -> dict[int, str] | None:
    """A list must name every class, and may name a trailing background too. A dict may skip ids."""
    if not names:
        return None
    count, end = plan.params.num_classes, max(names) + 1
    is_known, most = count != ANY_CLASSES, count + (plan.recipe.background == count)
    is_short_list = len(names) == end < count
    if is_known and (end > most or is_short_list):
        raise BoxDecodeError("names", f"got {end} names for {count} classes; give one for each class")
    return dict(names)
