"""The rules for settings that every profile shares."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.conventions import checked_box_format
from boxdecode.families import FAMILIES
from boxdecode.families.rcnn import QUOTA_LIMIT
from boxdecode.families.recipe import Family, refuse_on_device
from boxdecode.families.yolov5 import PUBLISHED_ANCHORS
from boxdecode.params import Mode, Params, Profile, Task
from boxdecode.transform import Resize, checked_transform

CAPACITY_LIMIT = 65536
CLASS_LIMIT = 65535
BIN_LIMIT = 1024
ANY_CLASSES = CLASS_LIMIT  # `num_classes` for selected rows, which do not show it
DEVICE_CLASSES, _DEVICE_KEYPOINTS = 336, 17
_PROFILE_OPTIONS = {option for family in FAMILIES.values() for option in family.options}


def checked_anchors(field: str, value: Any) -> Array:
    if isinstance(value, str):
        value = PUBLISHED_ANCHORS[checks.choice(field, value, PUBLISHED_ANCHORS)]
    return checks.numbers(field, value, (None, None, 2), "(width, height) pairs by level")


def checked_priors(field: str, value: Any) -> Array:
    return checks.numbers(field, value, (None, 4), "rows of (cx, cy, width, height)")


def _quantization(field: str, value: Any) -> dict[int, Any]:
    """Its entries are checked with their ports."""
    if not isinstance(value, Mapping | None):
        raise checks.refusal(field, value, "give a dict from input port to Quantization")
    return dict(value or {})


def _iou(field: str, value: Any) -> float | str:
    return "auto" if str(value) == "auto" else checks.fraction(field, value)


def _is_set(value: Any) -> bool:
    return value is not None and not (isinstance(value, int | np.integer | np.bool_) and value == 0)


def _refuse_foreign_options(params: Params, profile: Profile) -> None:
    foreign = _PROFILE_OPTIONS.difference(FAMILIES[profile].options)
    for field in fields(params):
        if field.name in foreign and _is_set(value := getattr(params, field.name)):
            raise checks.refusal(field.name, value, f"{profile} has no such setting, so leave it out")


def _each_checked(params: Params, family: Family) -> Params:
    def required(check: Callable[..., Any], name: str, *rule: Any) -> tuple[str, Any]:
        return name, check(name, getattr(params, name), *rule)

    def optional(check: Callable[..., Any], name: str, *rule: Any) -> tuple[str, Any]:
        return (name, None) if getattr(params, name) is None else required(check, name, *rule)

    settings = [
        required(_quantization, "quantization"),
        optional(checks.items, "classes", "a list of class ids"),
        required(checks.choice, "mode", Mode),
        required(checks.choice, "task", family.tasks + family.general_tasks),
        required(checks.size, "model_input_size"),
        optional(checks.size, "original_image_size"),
        optional(checks.choice, "resize", Resize),
        optional(checked_transform, "transform"),
        required(checks.whole, "num_classes", 1, CLASS_LIMIT),
        required(checks.items, "heads", "a list of Head"),
        required(checks.whole, "rcnn_per_level_topk", 0, QUOTA_LIMIT),
        required(checks.whole, "max_detections", 1, CAPACITY_LIMIT),
        optional(checks.choice, "score_activation", family.activations),
        required(checks.fraction, "detection_threshold"),
        optional(_iou, "nms_iou_threshold"),
        required(checks.flag, "class_agnostic"),
        required(checks.flag, "multi_label"),
        required(checks.flag, "normalized"),
        optional(checked_box_format, "box_format"),
        optional(checks.whole, "bins", 2, BIN_LIMIT),
        optional(checks.fraction, "cell_offset"),
        required(checks.flag, "keypoints_in_pixels"),
        required(checks.flag, "has_best_score"),
        required(checks.whole, "keypoints", 1, CLASS_LIMIT),
        optional(checked_anchors, "anchors"),
        optional(checked_priors, "priors"),
    ]
    return replace(params, **dict(settings))


def _class_ids(params: Params) -> tuple[int, ...] | None:
    if params.classes is None:
        return None
    return tuple(checks.whole("classes", label, 0, params.num_classes - 1) for label in params.classes)


def _check_image_size(params: Params) -> None:
    if params.transform and params.original_image_size not in (None, params.transform.image_size):
        rule = f"the transform is for {params.transform.image_size}, so leave one of them out"
        raise checks.refusal("original_image_size", params.original_image_size, rule)


def _check_device_bounds(params: Params, family: Family) -> None:
    if params.task in family.general_tasks:
        reason = f"got {params.task}; {params.profile} does only detection on the device"
        refuse_on_device(params, "task", reason)
    if params.num_classes > DEVICE_CLASSES:
        reason = f"got {params.num_classes}; the device takes up to {DEVICE_CLASSES}"
        refuse_on_device(params, "num_classes", reason)
    if params.task == Task.POSE and params.keypoints > _DEVICE_KEYPOINTS:
        reason = f"got {params.keypoints}; the device takes up to {_DEVICE_KEYPOINTS}"
        refuse_on_device(params, "keypoints", reason)


def checked_settings(given: Any) -> Params:
    """A copy with every plain setting checked and in one form."""
    if not isinstance(given, Params):
        raise checks.refusal("params", given, "give a Params")
    profile = checks.choice("profile", given.profile, Profile)
    family = FAMILIES[profile]
    _refuse_foreign_options(given, profile)
    params = _each_checked(given, family)
    params = replace(params, profile=profile, classes=_class_ids(params))
    _check_image_size(params)
    _check_device_bounds(params, family)
    return params
