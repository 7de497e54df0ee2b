"""Turn a chosen reading into a plan, and say where its ports lie in the runtime's outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.lib.array_utils import byte_bounds

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.options import PROBABILITIES, Options
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part
from boxdecode.exports.reading import Reading, Request
from boxdecode.kernels.select import LEVELS
from boxdecode.params import Head, Params, ScoreActivation
from boxdecode.plan import Plan, check_inference
from boxdecode.planning.admission import ANY_CLASSES
from boxdecode.tensors.dtypes import is_quantized
from boxdecode.tensors.spec import TensorSpec

_EVALUATION_CONFIDENCE, _EVALUATION_IOU = 0.001, 0.7
_SHARED_CHOICES = ("task", "num_classes", "keypoints", "normalized", "box_format", "ssd_recipe", "priors")
_SHARED_OPTIONS = ("max_detections", "classes", "class_agnostic", "rcnn_per_level_topk", "resize", "mode")
_OPTION_NAMES = {"model_input_size": "model_size", "score_activation": "scores"}


def _stated(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _read_settings(reading: Reading) -> dict[str, Any]:
    """From the reading's choices, and then from the export's own rules."""
    is_activated = reading.choices["scores"] == PROBABILITIES
    return {
        "score_activation": ScoreActivation.IDENTITY if is_activated else ScoreActivation.SIGMOID,
        "num_classes": ANY_CLASSES,
        **_stated({name: reading.choices.get(name) for name in _SHARED_CHOICES}),
        **reading.params,
    }


def _asked_settings(options: Options, reading: Reading) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if options.evaluation:
        settings["detection_threshold"] = _EVALUATION_CONFIDENCE
        if reading.has_nms:
            settings |= {"multi_label": True, "class_agnostic": False, "nms_iou_threshold": _EVALUATION_IOU}
    if options.rcnn_per_level_topk:
        settings["max_detections"] = LEVELS * options.rcnn_per_level_topk
    if not reading.is_selected:
        settings |= _stated({"multi_label": options.multi_label})
        if options.iou != "auto":
            settings["nms_iou_threshold"] = options.iou
    settings |= _stated({"detection_threshold": options.confidence})
    return settings | _stated({name: getattr(options, name) for name in _SHARED_OPTIONS})


def _params(request: Request, reading: Reading, ports: Sequence[Part]) -> Params:
    if request.options.anchors is not None and "anchors" not in reading.params:
        raise BoxDecodeError("anchors", "these outputs have no anchors to apply, so leave it out")
    quantized = {index: part for index, part in enumerate(ports) if is_quantized(part.view.dtype)}
    return Params(
        profile=reading.profile,
        model_input_size=request.model_size,
        heads=[Head(**{name: ports.index(part) for name, part in head.items()}) for head in reading.heads],
        mask_basis_input=ports.index(reading.basis) if reading.basis else None,
        quantization={index: part.output.quantization for index, part in quantized.items()},
        **_read_settings(reading) | _asked_settings(request.options, reading),
    )


def _in_the_users_terms(error: BoxDecodeError, ports: Sequence[Part]) -> BoxDecodeError:
    fields = _OPTION_NAMES | {f"inputs[{index}]": part.output.field for index, part in enumerate(ports)}
    return BoxDecodeError(fields.get(error.field.split(".")[0], error.field), error.reason)


def _byte_offset(part: Part) -> int:
    return byte_bounds(part.view)[0] - byte_bounds(part.output.array)[0]


def plan_reading(request: Request, reading: Reading) -> tuple[Plan, list[tuple[Output, int]]]:
    """The plan; and for each port, its output and the offset of its lowest byte there."""
    ports = list(dict.fromkeys(reading.parts))
    params = _params(request, reading, ports)
    try:
        plan = check_inference([TensorSpec.of(part.view) for part in ports], None, params)
    except BoxDecodeError as error:
        raise _in_the_users_terms(error, ports) from None
    return plan, [(part.output, _byte_offset(part)) for part in ports]
