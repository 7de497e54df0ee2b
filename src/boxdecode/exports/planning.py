"""Turn a chosen reading into a plan, and say where its ports lie in the runtime's outputs."""

from collections.abc import Mapping
from typing import Any

from numpy.lib.array_utils import byte_bounds

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.options import PROBABILITIES
from boxdecode.exports.outputs import Output
from boxdecode.exports.reading import Reading, Request
from boxdecode.kernels.select import LEVELS
from boxdecode.params import Head, Params, ScoreActivation
from boxdecode.plan import Plan, check_inference
from boxdecode.planning.admission import CLASS_LIMIT
from boxdecode.tensors.dtypes import is_quantized
from boxdecode.tensors.spec import TensorSpec

_EVALUATION_CONFIDENCE, _EVALUATION_IOU = 0.001, 0.7
_SHARED_CHOICES = ("task", "num_classes", "keypoints", "normalized", "box_format", "ssd_recipe", "priors")
_OPTION_NAMES = {"model_input_size": "model_size", "score_activation": "scores"}


def _stated(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _settings(request: Request, reading: Reading) -> dict[str, Any]:
    """The reading, then the export's own rules, then what the user asked for."""
    options, choices = request.options, reading.choices
    activation = ScoreActivation.IDENTITY if choices["scores"] == PROBABILITIES else ScoreActivation.SIGMOID
    settings = {"score_activation": activation, "num_classes": CLASS_LIMIT}
    settings |= _stated({name: choices.get(name) for name in _SHARED_CHOICES}) | dict(reading.params)
    if options.anchors is not None and "anchors" not in settings:
        raise BoxDecodeError("anchors", "these outputs have no anchors to apply, so leave it out")
    if options.evaluation:
        settings["detection_threshold"] = _EVALUATION_CONFIDENCE
        if reading.has_nms:
            settings |= {"multi_label": True, "class_agnostic": False, "nms_iou_threshold": _EVALUATION_IOU}
    if options.iou != "auto" and not reading.is_selected:
        settings["nms_iou_threshold"] = options.iou
    if options.rcnn_per_level_topk:
        settings["max_detections"] = LEVELS * options.rcnn_per_level_topk
    asked = {
        "detection_threshold": options.confidence,
        "max_detections": options.max_detections,
        "multi_label": None if reading.is_selected else options.multi_label,
    }
    shared = ("classes", "class_agnostic", "rcnn_per_level_topk", "resize", "mode")
    return settings | _stated(asked | {name: getattr(options, name) for name in shared})


def plan_reading(request: Request, reading: Reading) -> tuple[Plan, list[tuple[Output, int]]]:
    """The plan; and for each port, its output and the offset of its lowest byte there."""
    parts = list(dict.fromkeys(reading.parts))
    params = Params(
        profile=reading.profile,
        model_input_size=request.model_size,
        heads=[Head(**{name: parts.index(part) for name, part in head.items()}) for head in reading.heads],
        mask_basis_input=len(parts) - 1 if reading.basis else None,
        quantization={
            n: part.output.quantization for n, part in enumerate(parts) if is_quantized(part.view.dtype)
        },
        **_settings(request, reading),
    )
    try:
        plan = check_inference([TensorSpec.of(part.view) for part in parts], None, params)
    except BoxDecodeError as error:
        fields = _OPTION_NAMES | {f"inputs[{n}]": part.output.field for n, part in enumerate(parts)}
        raise BoxDecodeError(fields.get(error.field.split(".")[0], error.field), error.reason) from None
    return plan, [
        (part.output, byte_bounds(part.view)[0] - byte_bounds(part.output.array)[0]) for part in parts
    ]
