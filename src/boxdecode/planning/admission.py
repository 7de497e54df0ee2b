"""The rules that every profile shares: for settings and for ports."""

from collections.abc import Mapping
from dataclasses import fields, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.errors import BoxDecodeError
from boxdecode.params import BOX_FORMATS, Mode, Params, Profile, Task
from boxdecode.profiles import FAMILIES
from boxdecode.profiles.recipe import refuse_on_device
from boxdecode.tensors.dtypes import DEVICE_DTYPES
from boxdecode.tensors.port import Port
from boxdecode.tensors.quantization import checked_quantization
from boxdecode.tensors.spec import TensorSpec, checked_spec
from boxdecode.transform import Resize, checked_transform

CAPACITY_LIMIT = 65536
CLASS_LIMIT = 65535
PORT_LIMIT = 1024
_DEVICE_CLASSES, _DEVICE_KEYPOINTS, _DEVICE_AXIS = 336, 17, 32767
_PROFILE_OPTIONS = {option for family in FAMILIES.values() for option in family.options}


def _optional(check: Any, field: str, value: Any, *more: Any) -> Any:
    return None if value is None else check(field, value, *more)


def checked_settings(given: Any) -> Params:
    """A copy with every plain setting checked and in one form."""
    if not isinstance(given, Params):
        raise checks.refusal("params", given, "give a Params")
    profile = checks.choice("profile", given.profile, Profile)
    family, iou = FAMILIES[profile], given.nms_iou_threshold
    for field in fields(given):
        value = getattr(given, field.name)
        is_set = value is not None and not (isinstance(value, int | np.integer | np.bool_) and value == 0)
        if field.name in _PROFILE_OPTIONS and field.name not in family.options and is_set:
            raise checks.refusal(field.name, value, f"{profile} has no such setting, so leave it out")
    if not isinstance(given.quantization, Mapping | None):
        raise checks.refusal(
            "quantization", given.quantization, "give a dict from input port to Quantization"
        )
    classes = _optional(checks.items, "classes", given.classes, "a list of class ids")
    params = replace(
        given,
        profile=profile,
        mode=checks.choice("mode", given.mode, Mode),
        task=checks.choice("task", given.task, family.tasks + family.general_tasks),
        model_input_size=checks.size("model_input_size", given.model_input_size),
        original_image_size=_optional(checks.size, "original_image_size", given.original_image_size),
        resize=_optional(checks.choice, "resize", given.resize, Resize) or family.resize,
        transform=_optional(checked_transform, "transform", given.transform),
        num_classes=checks.whole("num_classes", given.num_classes, 1, CLASS_LIMIT),
        heads=checks.items("heads", given.heads, "a list of Head"),
        quantization=MappingProxyType(dict(given.quantization or {})),
        max_detections=checks.whole("max_detections", given.max_detections, 1, CAPACITY_LIMIT),
        score_activation=_optional(
            checks.choice, "score_activation", given.score_activation, family.activations
        ),
        detection_threshold=checks.fraction("detection_threshold", given.detection_threshold),
        nms_iou_threshold="auto"
        if str(iou) == "auto"
        else _optional(checks.fraction, "nms_iou_threshold", iou),
        class_agnostic=checks.flag("class_agnostic", given.class_agnostic),
        multi_label=checks.flag("multi_label", given.multi_label),
        normalized=checks.flag("normalized", given.normalized),
        box_format=_optional(checks.choice, "box_format", given.box_format, BOX_FORMATS),
        keypoints=checks.whole("keypoints", given.keypoints, 1, CLASS_LIMIT),
        anchors=_optional(
            checks.numbers, "anchors", given.anchors, (None, None, 2), "(width, height) pairs by level"
        ),
        priors=_optional(
            checks.numbers, "priors", given.priors, (None, 4), "rows of (cx, cy, width, height)"
        ),
    )
    if classes is not None:
        params = replace(
            params, classes=tuple(checks.whole("classes", n, 0, params.num_classes - 1) for n in classes)
        )
    if params.transform and params.original_image_size not in (None, params.transform.image_size):
        rule = f"the transform is for {params.transform.image_size}, so leave one of them out"
        raise checks.refusal("original_image_size", params.original_image_size, rule)
    if params.task in family.general_tasks:
        refuse_on_device(params, "task", f"got {params.task}; {profile} does only detection on the device")
    if params.num_classes > _DEVICE_CLASSES:
        refuse_on_device(
            params, "num_classes", f"got {params.num_classes}; the device takes up to {_DEVICE_CLASSES}"
        )
    if params.task == Task.POSE and params.keypoints > _DEVICE_KEYPOINTS:
        refuse_on_device(
            params, "keypoints", f"got {params.keypoints}; the device takes up to {_DEVICE_KEYPOINTS}"
        )
    return params


def checked_ports(inputs: Any, params: Params) -> tuple[tuple[TensorSpec, ...], tuple[Port, ...]]:
    given = checks.items("inputs", inputs, "a list of TensorSpec")
    if not 0 < len(given) <= PORT_LIMIT:
        raise BoxDecodeError("inputs", f"got {len(given)} tensors; give 1 to {PORT_LIMIT}")
    for index in params.quantization:
        checks.whole("quantization", index, 0, len(given) - 1)
    specs, ports = [], []
    for index, raw_spec in enumerate(given):
        spec, layout = checked_spec(f"inputs[{index}]", raw_spec)
        if spec.dtype.name not in DEVICE_DTYPES:
            reason = f"got {spec.dtype}; the device takes int8, bfloat16 and float32"
            refuse_on_device(params, f"inputs[{index}].dtype", reason)
        if max(spec.shape) > _DEVICE_AXIS:
            reason = f"got {spec.shape}; the device takes axes of up to {_DEVICE_AXIS}"
            refuse_on_device(params, f"inputs[{index}].shape", reason)
        quantization = checked_quantization(
            f"quantization[{index}]", params.quantization.get(index), spec.dtype
        )
        specs.append(spec)
        ports.append(Port(index, spec.dtype, layout, quantization))
    return tuple(specs), tuple(ports)
