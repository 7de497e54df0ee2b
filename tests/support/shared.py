"""Tensors of trained models. Most may not be copied into the project, so they live beside it.

A few are shipped. `tests/data/heads/README.md` lists them.
"""

import os
import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
HEADS = ROOT / "tests/data/heads"
SHIPPED = {
    "yolov8n__coffee": ROOT / "examples/coffee_yolov8n_int8.npz",
    **{
        f"{model}__astronaut": HEADS / f"{model}__astronaut.npz"
        for model in ("yolov8n", "yolo11n-pose", "yolo26n", "yolo26n-o2m", "yolo26n-seg", "detr-resnet-50")
    },
}
_RAW_OUTPUT = re.compile(r"(box|cls|aux|head|prob)\d|proto")

# In a plain clone, the benchmarks name a shipped frame here for each one that it may replace.
stand_ins: dict[str, str] = {}
stood_in: set[str] = set()  # the shipped frames that `capture` gave in that way


def shared_path(name):
    if (HEADS / name).is_file():
        return HEADS / name
    if not SHARED.is_dir():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{name} is not shipped, and there is no {SHARED}")
    return SHARED / name


def capture(name):
    if name in stand_ins:
        stood_in.add(stand_ins[name])
        return dequantized(shipped(stand_ins[name]))
    with np.load(shared_path(f"heads/{name}.npz")) as archive:
        return dict(archive)


def shipped_label():
    """What a measurement's name ends with, if shipped frames stood in."""
    return f" [shipped, quantized tensors: {', '.join(sorted(stood_in))}]" if stood_in else ""


def shipped(name):
    """A quantized frame, with the answer that its publisher's code gave before the quantization."""
    with np.load(SHIPPED[name]) as archive, np.load(HEADS / "answers.npz") as answers:
        own = {key.removeprefix(f"{name}."): answers[key] for key in answers if key.startswith(f"{name}.")}
        return dict(archive) | own


def heads_of(frame):
    """A capture's raw outputs, by name."""
    return {name: array for name, array in frame.items() if _RAW_OUTPUT.fullmatch(name)}


def scales_of(frame):
    """The scale and zero point of each of a quantized capture's outputs."""
    return {name: frame[f"{name}_quant"] for name in heads_of(frame)}


def dequantized(frame):
    scales = scales_of(frame).items()
    return frame | {name: np.float32((frame[name] - zero) * scale) for name, (scale, zero) in scales}
