"""The keyword arguments of `Decoder.from_outputs` and `Decoder.from_onnx`."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Literal

from boxdecode import checks
from boxdecode.checks import Size
from boxdecode.errors import BoxDecodeError
from boxdecode.params import BOX_FORMATS, Mode, Task
from boxdecode.planning.admission import CLASS_LIMIT, checked_anchors, checked_priors
from boxdecode.profiles.ssd_recipes import SSD_RECIPES
from boxdecode.transform import Resize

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
    "box_format",
)
SSD_STATEMENTS = ("ssd_recipe", "priors", "activation")


@dataclass(frozen=True, kw_only=True)
class Options:
    """A setting left at None comes from the model's metadata, the tensors, or the export's own rule."""

    model_size: Size | None = None
    export: str | None = None
    quantization: Any = None
    names: Sequence[str] | Mapping[int, str] | None = None

    # What the tensors mean
    task: Task | str | None = None
    num_classes: int | None = None
    keypoints: int | None = None
    scores: str | None = None
    normalized: bool | None = None
    end2end: bool | None = None
    axis_order: str | None = None
    box_format: str | None = None
    roles: Sequence[str | None] | Mapping[str, str] | None = None
    anchors: Any = None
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


def as_arguments(settings: Mapping[str, Any]) -> str:
    """As the user would type them, so an enum is its string."""
    plain = {name: str(value) if isinstance(value, str) else value for name, value in settings.items()}
    return ", ".join(f"{name}={value!r}" for name, value in plain.items())


def _names(field: str, names: Any) -> dict[int, str]:
    if not isinstance(names, Mapping):
        names = dict(enumerate(checks.items(field, names, "a list or a dict")))
    return {checks.whole(field, index, 0, CLASS_LIMIT - 1): str(name) for index, name in names.items()}


def _axis_order(field: str, value: Any) -> str:
    name = checks.choice(field, value, [*AXIS_ORDERS, *_AXIS_ORDER_ALIASES])
    return _AXIS_ORDER_ALIASES.get(name, name)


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
    "box_format": lambda field, value: checks.choice(field, value, BOX_FORMATS),
    "activation": lambda field, value: checks.choice(field, value, ("sigmoid", "softmax")),
    "ssd_recipe": lambda field, value: checks.choice(field, value, SSD_RECIPES),
    "anchors": checked_anchors,
    "priors": checked_priors,
    "classes": lambda field, value: checks.items(field, value, "a list of class ids"),
    "confidence": checks.fraction,
    "iou": _iou,
    "rcnn_per_level_topk": lambda field, value: checks.whole(field, value, 0, CLASS_LIMIT),
    **dict.fromkeys(("normalized", "end2end", "class_agnostic", "multi_label", "evaluation"), checks.flag),
}


def _checked(name: str, value: Any) -> Any:
    if name in _CHECKS:
        return _CHECKS[name](name, value)
    return deepcopy(dict(value) if isinstance(value, Mapping) else value)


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
