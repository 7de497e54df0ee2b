"""The keywords of `Decoder.from_outputs` and `Decoder.from_onnx`, which are also the command's flags."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, Literal, TypedDict

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.conventions import checked_anchors, checked_box_format, checked_scale_xy
from boxdecode.declaring import CLASS_LIMIT, Option, declared
from boxdecode.enums import Mode, Resize, Task
from boxdecode.errors import BoxDecodeError

Key = int | str  # of an output
LOGITS, PROBABILITIES = "logits", "probabilities"
CHANNELS_FIRST, CHANNELS_LAST = AXIS_ORDERS = ("channels_first", "channels_last")
COCO = "coco"
CLASS_OPTIONS = ("classes", "class_confidence", "pose_classes")  # those that speak of classes
CAPACITY_LIMIT, QUOTA_LIMIT = 65536, 16384
_AXIS_ORDERS = {"nchw": CHANNELS_FIRST, "nhwc": CHANNELS_LAST} | {order: order for order in AXIS_ORDERS}


def named_by_key(entries: Mapping[Any, Any]) -> dict[Key, Any]:
    """OpenVINO's keys are ports. Each goes by its name, or by its position if it has none."""
    return {
        key if isinstance(key, str | int) else _port_name(key, index): entry
        for index, (key, entry) in enumerate(entries.items())
    }


def _port_name(port: Any, index: int) -> Key:
    try:
        return str(port.any_name)
    except AttributeError, RuntimeError:
        return index


def _by_output(_field: str, entries: Any) -> Any:
    return deepcopy(named_by_key(entries) if isinstance(entries, Mapping) else entries)


class ListedNames(dict[int, str]):
    """Names that came as a list, which must have one for every class. A dict may skip some."""


def _names(field: str, names: Any) -> dict[int, str] | str:
    if isinstance(names, str) and names == COCO:  # Which list that is, the model's classes will show.
        return COCO
    if not isinstance(names, Mapping):
        return ListedNames(enumerate(map(str, checks.items(field, names, f'a list, a dict or "{COCO}"'))))
    return {checks.whole(field, index, 0, CLASS_LIMIT - 1): str(name) for index, name in names.items()}


def _class(field: str, label: Any) -> int | str:
    return str(label) if isinstance(label, str) else checks.whole(field, label, 0, CLASS_LIMIT - 1)


def _classes(field: str, labels: Any) -> tuple[int | str, ...]:
    return tuple(_class(field, label) for label in checks.items(field, labels, "a list of ids or names"))


def _class_confidence(field: str, scores: Any) -> dict[int | str, float]:
    if not isinstance(scores, Mapping):
        raise checks.refusal(field, scores, "give a dict from a class's id or name to its least score")
    return checks.FrozenDict({_class(field, key): checks.fraction(field, one) for key, one in scores.items()})


def _mask_threshold(field: str, value: Any) -> float:
    if checks.fraction(field, value) in (0, 1):
        raise checks.refusal(field, value, "give a probability above 0 and below 1")
    return float(value)


def id_or_name(text: str) -> int | str:
    """A class, where all is text: in a flag, or as a key in a file."""
    return int(text) if re.fullmatch(r"-?[0-9]{1,9}", text) else text


def _axis_order(field: str, value: Any) -> str:
    return _AXIS_ORDERS[checks.choice(field, value, _AXIS_ORDERS)]


def _priors(field: str, value: Any) -> Array:
    return checks.numbers(field, value, (None, 4), "rows of (cx, cy, width, height)")


def _iou(field: str, iou: Any) -> float | str:
    if str(iou) != "auto" and checks.fraction(field, iou) == 0:
        raise checks.refusal(field, iou, "give None to turn NMS off, or a threshold above 0")
    return "auto" if str(iou) == "auto" else float(iou)


_stated = partial(Option, is_statement=True)
_EXPORT = Option("Who made the outputs: split, ultralytics, rknn, hailo, ...", syntax="NAME")
_NAMES = Option("Class names, one to a line; or coco.", _names, flag="labels", syntax="FILE|coco")
_QUANTIZATION = Option("A tensor's quantization.", _by_output, syntax="TENSOR=SCALE,ZERO")
_IOU = Option(
    "The NMS threshold.  [default: the publisher's]", _iou, param="nms_iou_threshold", syntax="IOU|none"
)
_CONFIDENCE = Option("The least score to keep.  [default: 0.25]", param="detection_threshold")
_QUOTA = Option("The most proposals to keep at each level.", least=0, most=QUOTA_LIMIT)
_CLASSES = Option("Keep only these classes, by id or name.", _classes, syntax="CLASS,CLASS")
_CLASS_CONFIDENCE = Option("One class's own least score.", _class_confidence, syntax="CLASS=SCORE")
_MASK_THRESHOLD = Option("The probability above which a pixel is masked.  [default: 0.5]", _mask_threshold)
_POSE_CLASSES = Option("Only these classes have keypoints.", _classes, syntax="CLASS,CLASS")
_BOX_FORMAT = _stated("What a box's numbers are: cxcywh, xyxy, ...", checked_box_format, syntax="NAME")
_ANCHORS = _stated("Sizes by level; or yolov5, retinaface, ...", checked_anchors, syntax="NAME|JSON|NPY")
_ANCHOR_SCALE = _stated("EfficientDet's: 3 or 4.", partial(checks.number, least=0.1, most=100))
_SCALE_XY = _stated("Darknet's scale_x_y, finest level first.", checked_scale_xy, syntax="NUMBER,NUMBER")


class Keywords(TypedDict, total=False):
    """None means the default, except for `iou`. Refusals name statements in this order."""

    export: Annotated[Any, _EXPORT]
    names: Annotated[Sequence[str] | Mapping[int, str] | Literal["coco"] | None, _NAMES]
    quantization: Annotated[Any, _QUANTIZATION]
    roles: Annotated[Any, Option("A tensor's role.", _by_output, flag="role", syntax="TENSOR=ROLE")]

    confidence: Annotated[float | None, _CONFIDENCE]
    class_confidence: Annotated[Mapping[Any, float] | None, _CLASS_CONFIDENCE]
    iou: Annotated[float | Literal["auto"] | None, _IOU]
    max_detections: Annotated[int | None, Option("The most to keep.  [default: 300]", most=CAPACITY_LIMIT)]
    classes: Annotated[Sequence[int | str] | None, _CLASSES]
    class_agnostic: Annotated[bool | None, Option("Let any class suppress any other.")]
    multi_label: Annotated[bool | None, Option("Let one box have several classes.")]
    evaluation: Annotated[bool | None, Option("Settings for mAP: multi-label, 0.001, IoU 0.7.")]
    skip_cells: Annotated[bool | None, Option("Trust a sum or best score to say which cells to read.")]
    mask_threshold: Annotated[float | None, _MASK_THRESHOLD]
    pose_classes: Annotated[Sequence[int | str] | None, _POSE_CLASSES]
    rcnn_per_level_topk: Annotated[int | None, _QUOTA]
    candidates_per_level: Annotated[int | None, Option("An RPN's best, before NMS.  [default: 1000]")]
    nms_radius: Annotated[int | None, Option("How far a point suppresses.  [default: 4]", least=0, most=7)]
    border: Annotated[int | None, Option("The margin that has no points.  [default: 4]", least=0)]
    resize: Annotated[Resize | str | None, Option("How the image is fitted to the model.")]
    mode: Annotated[Mode | str | None, Option("device rounds as the specification does.")]

    task: Annotated[Task | str | None, _stated("What the model gives beside boxes.")]
    end2end: Annotated[bool | None, _stated("Whether the model needs no NMS.")]
    axis_order: Annotated[str | None, _stated("channels_first or channels_last.", _axis_order, syntax="NAME")]
    num_classes: Annotated[int | None, _stated("The number of classes.")]
    keypoints: Annotated[int | None, _stated("The number of keypoints.")]
    scores: Annotated[Literal["logits", "probabilities"] | None, _stated("What the scores are.")]
    normalized: Annotated[bool | None, _stated("Whether coordinates are fractions of the model.")]
    image_pixels: Annotated[bool | None, _stated("Whether they are pixels of the original image.")]
    box_format: Annotated[str | None, _BOX_FORMAT]
    cell_offset: Annotated[float | None, _stated("Where in its cell an anchor stands: 0.5 or 0.")]
    angle: Annotated[Literal["sigmoid", "raw"] | None, _stated("How an oriented head gives its angle.")]
    ssd_recipe: Annotated[str | None, _stated("Which published SSD it is.", syntax="NAME")]
    priors: Annotated[Any, _stated("An SSD's priors: (anchors, 4).", _priors, syntax="NPY")]
    activation: Annotated[Literal["sigmoid", "softmax"] | None, _stated("An SSD's activation.")]
    anchors: Annotated[Any, _ANCHORS]
    anchor_scale: Annotated[float | None, _ANCHOR_SCALE]
    scale_xy: Annotated[float | Sequence[float] | None, _SCALE_XY]


_MODEL_SIZE = Option("The size of the model's input.", checks.size, param="model_input_size", syntax="WxH")
OPTIONS = {"model_size": _MODEL_SIZE} | declared(Keywords)
STATEMENTS = [name for name, option in OPTIONS.items() if option.is_statement]


class Options(SimpleNamespace):
    """Checked keywords, as attributes. None leaves one to the metadata, the tensors or the export."""

    def but(self, **changes: Any) -> Options:
        return Options(**vars(self) | changes)


def checked_options(given: Mapping[str, Any]) -> Options:
    """A copy that the caller cannot change."""
    values = dict.fromkeys(OPTIONS) | {"iou": "auto", "mode": Mode.GENERAL}
    for name, value in given.items():
        if name not in OPTIONS:
            nearest = " or ".join(checks.nearest(name, OPTIONS))
            raise BoxDecodeError(name, f"there is no such option; is it {nearest}?")
        if value is not None or name == "iou":
            values[name] = None if value is None else OPTIONS[name].checked(name, value)
    return Options(**values)


def _as_typed(value: Any) -> str:
    if hasattr(value, "round"):
        return re.sub(r"\.0\b", "", str(value.astype(float).round(3).tolist()))
    return repr(str(value) if isinstance(value, str) else value)


def as_arguments(settings: Mapping[str, Any]) -> str:
    """As the user would type them, so an enum is its string and an array is a list."""
    return ", ".join(f"{name}={_as_typed(value)}" for name, value in settings.items())
