"""The keyword arguments of `Decoder.from_outputs` and `Decoder.from_onnx`."""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Literal

import numpy as np

from boxdecode import checks
from boxdecode.checks import Size
from boxdecode.conventions import checked_box_format
from boxdecode.errors import BoxDecodeError
from boxdecode.families.rcnn import QUOTA_LIMIT
from boxdecode.families.ssd_recipes import SSD_RECIPES
from boxdecode.params import Mode, Task
from boxdecode.planning.admission import CLASS_LIMIT, checked_anchors, checked_priors
from boxdecode.transform import Resize

Key = int | str  # of an output
LOGITS, PROBABILITIES = "logits", "probabilities"
CHANNELS_FIRST, CHANNELS_LAST = "channels_first", "channels_last"
AXIS_ORDERS = (CHANNELS_FIRST, CHANNELS_LAST)
_AXIS_ORDER_ALIASES = {"nchw": CHANNELS_FIRST, "nhwc": CHANNELS_LAST}

# The options that a reading's choices must agree with, in the order in which refusals name them.
STATEMENTS = (
    "task",
    "end2end",
    "axis_order",
    "num_classes",
    "keypoints",
    "scores",
    "normalized",
    "image_pixels",
    "box_format",
    "cell_offset",
    "ssd_recipe",
    "priors",
    "activation",
    "anchors",
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """A setting left at None comes from the model's metadata, the tensors, or the export's own rule."""

    model_size: Size | None = None
    export: Any = None  # a name, or an `Export`
    quantization: Any = None
    names: Sequence[str] | Mapping[int, str] | None = None

    # What the tensors mean
    task: Task | str | None = None
    num_classes: int | None = None
    keypoints: int | None = None
    scores: str | None = None
    normalized: bool | None = None
    image_pixels: bool | None = None
    end2end: bool | None = None
    axis_order: str | None = None
    box_format: str | None = None
    roles: Sequence[str | None] | Mapping[str, str] | None = None
    anchors: Any = None
    cell_offset: float | None = None
    ssd_recipe: str | None = None
    priors: Any = None
    activation: str | None = None

    # What to keep
    confidence: float | None = None
    iou: float | Literal["auto"] | None = "auto"
    max_detections: int | None = None
    classes: Sequence[int] | None = None
    class_agnostic: bool | None = None
    multi_label: bool | None = None
    evaluation: bool = False
    rcnn_per_level_topk: int = 0

    resize: Resize | str | None = None
    mode: Mode | str = Mode.GENERAL


def _as_typed(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return re.sub(r"\.0\b", "", str(value.astype(float).round(3).tolist()))
    return repr(str(value) if isinstance(value, str) else value)


def as_arguments(settings: Mapping[str, Any]) -> str:
    """As the user would type them, so an enum is its string and an array is a list."""
    return ", ".join(f"{name}={_as_typed(value)}" for name, value in settings.items())


def _names(field: str, names: Any) -> dict[int, str]:
    if not isinstance(names, Mapping):
        names = dict(enumerate(checks.items(field, names, "a list or a dict")))
    return {checks.whole(field, index, 0, CLASS_LIMIT - 1): str(name) for index, name in names.items()}


def _axis_order(field: str, value: Any) -> str:
    name = checks.choice(field, value, [*AXIS_ORDERS, *_AXIS_ORDER_ALIASES])
    return _AXIS_ORDER_ALIASES.get(name, name)


def named_by_key(entries: Mapping[Any, Any]) -> dict[Key, Any]:
    """OpenVINO's keys are ports. Each goes by its name, or by its position if it has none."""
    return {
        key if isinstance(key, str | int) else _port_name(key, index): entry
        for index, (key, entry) in enumerate(entries.items())
    }


def _port_name(port: Any, index: int) -> Key:
    try:
        return str(port.any_name)
    except (AttributeError, RuntimeError):
        return index


def _by_output(_field: str, entries: Any) -> Any:
    return deepcopy(named_by_key(entries) if isinstance(entries, Mapping) else entries)


def _iou(field: str, iou: Any) -> float | str:
    if str(iou) == "auto":
        return "auto"
    if checks.fraction(field, iou) == 0:
        raise checks.refusal(field, iou, "give None to turn NMS off, or a threshold above 0")
    return float(iou)


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "model_size": checks.size,
    "names": _names,
    "task": lambda field, value: checks.choice(field, value, Task),
    "num_classes": lambda field, value: checks.whole(field, value, 1, CLASS_LIMIT),
    "keypoints": lambda field, value: checks.whole(field, value, 1, CLASS_LIMIT),
    "scores": lambda field, value: checks.choice(field, value, (LOGITS, PROBABILITIES)),
    "axis_order": _axis_order,
    "box_format": checked_box_format,
    "activation": lambda field, value: checks.choice(field, value, ("sigmoid", "softmax")),
    "ssd_recipe": lambda field, value: checks.choice(field, value, SSD_RECIPES),
    "anchors": checked_anchors,
    "priors": checked_priors,
    "classes": lambda field, value: checks.items(field, value, "a list of class ids"),
    "confidence": checks.fraction,
    "iou": _iou,
    "rcnn_per_level_topk": lambda field, value: checks.whole(field, value, 0, QUOTA_LIMIT),
    "cell_offset": checks.fraction,
    "quantization": _by_output,
    "roles": _by_output,
    "image_pixels": checks.flag,
    **dict.fromkeys(("normalized", "end2end", "class_agnostic", "multi_label", "evaluation"), checks.flag),
}


def _checked(name: str, value: Any) -> Any:
    return _CHECKS[name](name, value) if name in _CHECKS else value


def checked_options(given: Mapping[str, Any]) -> Options:
    """A copy that the caller cannot change. The plan checks the settings that it shares with `Params`."""
    known = [field.name for field in fields(Options)]
    for name in given:
        if name not in known:
            nearest = " or ".join(get_close_matches(name, known, n=2, cutoff=0))
            raise BoxDecodeError(name, f"there is no such option; is it {nearest}?")
    checked = {name: _checked(name, given[name]) for name in known if given.get(name) is not None}
    if given.get("iou", "auto") is None:  # For every other option, None means the default.
        checked["iou"] = None
    return Options(**checked)
