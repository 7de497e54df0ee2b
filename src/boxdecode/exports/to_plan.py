"""Turn a reading into a plan, and say where its ports lie in the runtime's outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from boxdecode.abi.job import LEVELS
from boxdecode.engine.wiring import Slot, Wiring
from boxdecode.enums import Mode, Profile, ScoreActivation
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part
from boxdecode.exports.reading import PORT_FIELDS, Columns, Reading, Request
from boxdecode.options import PROBABILITIES, STATEMENTS, Options
from boxdecode.params import TWINS, Head, Params
from boxdecode.planning.admission import ANY_CLASSES, DEVICE_CLASSES
from boxdecode.planning.plan import Plan, check_inference
from boxdecode.tasks import TASK_ROLES
from boxdecode.tensors.dtypes import is_quantized
from boxdecode.tensors.spec import TensorSpec

_EVALUATION_CONFIDENCE, _EVALUATION_IOU = 0.001, 0.7
_OPTION_NAMES = {twin: name for name, twin in TWINS.items()} | {"score_activation": "scores"}
_ASKED = [name for name in TWINS if name not in (*STATEMENTS, "model_size", "quantization", "iou")]
_UNUSED = replace(Slot.like("unused", TensorSpec((1,), np.dtype(np.uint8))), is_used=False)


def _stated(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _read_settings(reading: Reading) -> dict[str, Any]:
    """From the reading's choices, and then from the export's own rules."""
    is_activated = reading.choices["scores"] == PROBABILITIES
    return {
        "score_activation": ScoreActivation.IDENTITY if is_activated else ScoreActivation.SIGMOID,
        "num_classes": ANY_CLASSES,
        **_stated({name: reading.choices.get(name) for name in STATEMENTS if name in TWINS}),
        **reading.params,
    }


def asked_settings(
    options: Options, profile: str, defaults: Mapping[str, Any], num_classes: int | None
) -> dict[str, Any]:
    """What the user wants to keep, by field of `Params`, as `defaults` are."""
    settings: dict[str, Any] = {}
    has_nms = defaults["nms_iou_threshold"] is not None
    if options.evaluation:
        settings["detection_threshold"] = _EVALUATION_CONFIDENCE
        if has_nms:
            settings |= {"class_agnostic": False, "nms_iou_threshold": _EVALUATION_IOU}
            settings["multi_label"] = profile != Profile.SELECTED_V1
    if options.rcnn_per_level_topk:
        settings["max_detections"] = LEVELS * options.rcnn_per_level_topk
    if options.iou != "auto":
        settings["nms_iou_threshold"] = options.iou
    elif options.class_agnostic and not has_nms:
        raise BoxDecodeError("class_agnostic", "these outputs need no NMS, so give iou too if you want one")
    if options.mode == Mode.DEVICE and num_classes is None:
        settings["num_classes"] = DEVICE_CLASSES
    return settings | _stated({TWINS[name]: getattr(options, name) for name in _ASKED})


def in_the_users_terms(error: BoxDecodeError, ports: Sequence[Part] = ()) -> BoxDecodeError:
    fields = _OPTION_NAMES | {f"inputs[{index}]": part.output.field for index, part in enumerate(ports)}
    return BoxDecodeError(fields.get(error.field.split(".")[0], error.field), error.reason)


def _byte_offset(part: Part) -> int:
    return byte_bounds(part.view)[0] - byte_bounds(part.output.array)[0]


def _head(columns: Columns, ports: Sequence[Part]) -> Head:
    named = {field: ports.index(columns[word]) for word, field in PORT_FIELDS.items() if word in columns}
    auxiliary = [ports.index(columns[role]) for role in TASK_ROLES if role in columns]
    return Head(**named, auxiliary_input=auxiliary if len(auxiliary) > 1 else next(iter(auxiliary), None))


def _slot(output: Output | None) -> Slot:
    return _UNUSED if output is None else Slot.like(output.field, TensorSpec.of(output.array))


def plan_reading(request: Request, reading: Reading, settings: Mapping[str, Any]) -> tuple[Plan, Wiring]:
    """`settings` are fields of `Params`, and take precedence over the reading's."""
    ports = list(dict.fromkeys(reading.parts))
    params = Params(
        profile=reading.profile,
        model_input_size=request.model_size,
        heads=[_head(head, ports) for head in reading.heads],
        mask_basis_input=ports.index(reading.basis) if reading.basis else None,
        **_read_settings(reading) | dict(settings),
    )
    return plan_parts(params, ports, reading.taken or request.given)


def plan_parts(
    params: Params, ports: Sequence[Part], outputs: Sequence[Output | None]
) -> tuple[Plan, Wiring]:
    """The ports lie in the outputs, and have their quantization."""
    quantized = {index: part for index, part in enumerate(ports) if is_quantized(part.view.dtype)}
    params = replace(params, quantization={n: part.output.quantization for n, part in quantized.items()})
    try:
        plan = check_inference([TensorSpec.of(part.view) for part in ports], None, params)
    except BoxDecodeError as error:
        raise in_the_users_terms(error, ports) from None
    slots = [_slot(output) for output in outputs]
    return plan, Wiring(slots, (), [(part.output.index, _byte_offset(part)) for part in ports])
