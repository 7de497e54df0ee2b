"""The flags that several commands share. Most become keywords of `Decoder`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?:[x,](\d+))?", text)
    if not match:
        raise click.BadParameter(f"got {text!r}; give WIDTHxHEIGHT, such as 640x384")
    return int(match[1]), int(match[2] or match[1])


def _iou(text: str) -> float | str:
    return text if text in ("auto", "none") else float(text)


def _anchors(text: str) -> Any:
    return text if text in ("yolov5", "yolov7") else FILE.convert(text, None, None)


def _integers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def _assignment(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise click.BadParameter(f"got {text!r}; give TENSOR=VALUE")
    return name, value


def _quantization(text: str) -> tuple[str, tuple[float, int]]:
    name, value = _assignment(text)
    scale, _, zero_point = value.partition(",")
    return name, (float(scale), int(zero_point))


def _flag(name: str, kind: Any, description: str, metavar: str | None = None) -> Any:
    return click.option(f"--{name}", type=kind, metavar=metavar, help=description)


def _switch(name: str, description: str) -> Any:
    return click.option(f"--{name}/--no-{name}", default=None, help=description)


def _one_of(name: str, values: list[str], description: str) -> Any:
    return _flag(name, click.Choice(values), description)


def _for_each_tensor(name: str, keyword: str, kind: Any, description: str, value: str) -> Any:
    metavar = f"TENSOR={value}"
    return click.option(f"--{name}", keyword, type=kind, multiple=True, metavar=metavar, help=description)


def _all_of(*flags: Any) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


_EVALUATION = "Settings for mAP: multi-label, 0.001, IoU 0.7."
decoder_flags = _all_of(
    _flag("export", str, "Who made the outputs: split, ultralytics, rknn, hailo, yolov5, ...", "NAME"),
    _flag("model-size", size, "The size of the model's input.", "WxH"),
    _flag("labels", FILE, "Class names, one to a line."),
    _flag("confidence", float, "The least score to keep.  [default: 0.25]"),
    _flag("iou", _iou, "The NMS threshold.  [default: the export's]", "NUMBER|none"),
    _flag("max-detections", int, "The most to keep.  [default: 300]"),
    _flag("classes", _integers, "Keep only these classes.", "ID,ID"),
    _switch("class-agnostic", "Let any class suppress any other."),
    _switch("multi-label", "Let one box have several classes."),
    click.option("--evaluation", is_flag=True, default=None, help=_EVALUATION),
    _flag("rcnn-per-level-topk", int, "The most proposals to keep at each level."),
    _one_of("resize", ["letterbox", "top_left", "stretch"], "How the image is fitted to the model."),
    _one_of("mode", ["general", "device"], "device rounds as the specification does."),
    _one_of("task", ["detection", "pose", "segmentation"], "State the task."),
    _flag("num-classes", int, "State the number of classes."),
    _flag("keypoints", int, "State the number of keypoints."),
    _one_of("scores", ["logits", "probabilities"], "State what the scores are."),
    _switch("normalized", "State whether coordinates are fractions of the model."),
    _switch("image-pixels", "State whether coordinates are pixels of the original image."),
    _switch("end2end", "State whether the model needs no NMS."),
    _one_of("axis-order", ["channels_first", "channels_last"], "State where the channels are."),
    _flag("box-format", str, "State what a box's numbers are: cxcywh, xyxy, yxyx, ...", "FORMAT"),
    _flag("cell-offset", float, "State where in its cell an anchor stands: 0.5 or 0."),
    _one_of("activation", ["sigmoid", "softmax"], "State an SSD's activation."),
    _flag("ssd-recipe", str, "State which published SSD it is.", "NAME"),
    _flag("anchors", _anchors, "yolov5, yolov7, or a .npy of (levels, anchors, 2).", "NAME|FILE"),
    _flag("priors", FILE, "An SSD's priors: a .npy of (anchors, 4)."),
    _for_each_tensor("role", "roles", _assignment, "State a tensor's role.", "ROLE"),
    _for_each_tensor("quantization", "quantization", _quantization, "A tensor's quantization.", "SCALE,ZERO"),
)
capture_flags = _all_of(
    click.argument("files", nargs=-1, required=True, type=FILE),
    click.option("--only", multiple=True, metavar="PATTERN", help="Read only the tensors with such names."),
    _flag("image", FILE, "The original photo."),
)
pixels_flag = _all_of(
    _one_of("pixels", ["unit", "raw", "bgr", "signed", "imagenet"], "The values that the model is fed."),
)
