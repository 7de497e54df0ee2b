"""The flags that several commands share. Most become keywords of `Decoder`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


def size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?:[x,](\d+))?", text)
    if not match:
        raise click.BadParameter(f"got {text!r}; give WIDTHxHEIGHT, such as 640x384")
    return int(match[1]), int(match[2] or match[1])


def _iou(text: str) -> float | str:
    return text if text in ("auto", "none") else float(text)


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


def _switch(name: str, description: str) -> Any:
    return click.option(f"--{name}/--no-{name}", default=None, help=description)


def _one_of(name: str, *values: str, description: str) -> Any:
    return click.option(f"--{name}", type=click.Choice(values), help=description)


def _all_of(*flags: Any) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


decoder_flags = _all_of(
    click.option(
        "--export", metavar="NAME", help="Who made the outputs: split, ultralytics, rknn, hailo, yolov5, ..."
    ),
    click.option("--model-size", type=size, metavar="WxH", help="The size of the model's input."),
    click.option("--labels", type=FILE, help="Class names, one to a line."),
    click.option("--confidence", type=float, help="The least score to keep.  [default: 0.25]"),
    click.option(
        "--iou", type=_iou, metavar="NUMBER|none", help="The NMS threshold.  [default: the export's]"
    ),
    click.option("--max-detections", type=int, help="The most to keep.  [default: 300]"),
    click.option("--classes", type=_integers, metavar="ID,ID", help="Keep only these classes."),
    _switch("class-agnostic", "Let any class suppress any other."),
    _switch("multi-label", "Let one box have several classes."),
    click.option(
        "--evaluation", is_flag=True, default=None, help="Settings for mAP: multi-label, 0.001, IoU 0.7."
    ),
    click.option("--rcnn-per-level-topk", type=int, help="The most proposals to keep at each level."),
    _one_of(
        "resize", "letterbox", "top_left", "stretch", description="How the image is fitted to the model."
    ),
    _one_of("mode", "general", "device", description="device rounds as the specification does."),
    _one_of("task", "detection", "pose", "segmentation", description="State the task."),
    click.option("--num-classes", type=int, help="State the number of classes."),
    click.option("--keypoints", type=int, help="State the number of keypoints."),
    _one_of("scores", "logits", "probabilities", description="State what the scores are."),
    _switch("normalized", "State whether coordinates are fractions of the model."),
    _switch("end2end", "State whether the model needs no NMS."),
    _one_of("axis-order", "channels_first", "channels_last", description="State where the channels are."),
    _one_of(
        "box-format", "cxcywh", "cycxhw", "xyxy", "logits", description="State what a box's numbers are."
    ),
    _one_of("activation", "sigmoid", "softmax", description="State an SSD's activation."),
    click.option("--ssd-recipe", metavar="NAME", help="State which published SSD it is."),
    click.option("--anchors", type=FILE, help="YOLOv5's anchors: a .npy of (levels, anchors, 2)."),
    click.option("--priors", type=FILE, help="An SSD's priors: a .npy of (anchors, 4)."),
    click.option(
        "--role",
        "roles",
        type=_assignment,
        multiple=True,
        metavar="TENSOR=ROLE",
        help="State a tensor's role.",
    ),
    click.option(
        "--quantization",
        type=_quantization,
        multiple=True,
        metavar="TENSOR=SCALE,ZERO",
        help="A tensor's quantization.",
    ),
)
capture_flags = _all_of(
    click.argument("files", nargs=-1, required=True, type=FILE),
    click.option("--only", multiple=True, metavar="PATTERN", help="Read only the tensors with such names."),
    click.option("--image", type=FILE, help="The original photo."),
)
pixels_flag = _all_of(
    _one_of(
        "pixels", "unit", "raw", "bgr", "signed", "imagenet", description="The values that the model is fed."
    )
)
