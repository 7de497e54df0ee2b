"""What `boxdecode inspect` finds in a frame, and the mistakes that it suggests."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np

from boxdecode.checks import BYTE_LIMIT, Array
from boxdecode.decoder.decoder import Decoder
from boxdecode.options import CAPACITY_LIMIT
from boxdecode.results.detections import Detections
from boxdecode.tensors.dtypes import DTYPES, is_quantized
from boxdecode.tensors.quantization import UNQUANTIZED, checked_quantization, dequantize

TENSOR_COLUMNS = ("tensor", "dtype", "shape", "scale, zero point", "least", "greatest")


def describe_tensor(name: object, array: Array, entry: Any) -> tuple[list[object], list[str]]:
    """A row of `TENSOR_COLUMNS`, and what looks wrong. `entry` is the tensor's quantization, if stated."""
    if array.dtype.name not in DTYPES or not array.size:
        return [name, array.dtype, array.shape, "", "", ""], []
    quantization, scale = UNQUANTIZED, ""
    if entry is not None and is_quantized(array.dtype):
        quantization = checked_quantization(f"quantization[{name!r}]", entry, array.dtype)
        scale = f"{quantization.scale:.4g}, {quantization.zero_point}"
    values = dequantize(array, quantization)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (np.nan, np.nan)
    mistakes = []
    if others := values.size - finite.size:
        mistakes.append(f"{name!r} has {others} values that are not finite: did FP16 overflow?")
    if low == high:
        mistakes.append(f"{name!r} is constant: was it saved before the model ran?")
    elif scale and (share := (array == np.iinfo(array.dtype).max).mean()) > 0.05:
        finding = f"{share:.0%} of {name!r} is at its highest code"
        mistakes.append(f"{finding}: the calibration range is too narrow.")
    return [name, array.dtype, array.shape, scale, f"{low:.4g}", f"{high:.4g}"], mistakes


@dataclass(frozen=True)
class Census:
    """How many of a frame's anchors get how far."""

    anchors: int
    threshold: float
    passed: int
    is_capped: bool  # More may pass than there was room to count.
    kept: Detections
    best_score: float

    def __str__(self) -> str:
        passed = f"{self.passed} or more" if self.is_capped else self.passed
        counts = f"{passed} of {self.anchors} anchors at {self.threshold:g}; {len(self.kept)} kept"
        return f"{counts}; the best score is {self.best_score:.3f}"

    def mistakes(self) -> Iterator[str]:
        if self.anchors > 1000 and self.passed > self.anchors / 4:
            yield "Over a quarter of the anchors pass: is the sigmoid applied twice, or a zero point wrong?"
        if not self.passed:
            yield "Nothing passes. If the photo has objects, check the input's colour order and value range."
        if not isinstance(self.kept, Detections):
            return
        is_clipped_away = (self.kept.xyxy[:, 2:] == self.kept.xyxy[:, :2]).any(axis=1)
        if is_clipped_away.sum() > len(self.kept) / 4:
            yield "Many boxes lie outside the model's input: check model_size, which is (width, height)."


def take_census(build: Callable[..., Decoder], tensors: Any) -> Census:
    """`build` makes the decoder, with any options changed. `tensors` are what it is called with."""
    decoder = build()
    plan, size = decoder.plan, decoder.plan.params.model_input_size
    room = min(CAPACITY_LIMIT, BYTE_LIMIT // 8 // prod(plan.outputs[-1].shape[1:]))
    without_nms = partial(build, iou=None, rcnn_per_level_topk=0)
    size = plan.params.transform.image_size if plan.params.transform else size  # A file may have its own.
    kept = decoder(tensors, image_size=size)
    passed = len(without_nms(max_detections=room)(tensors, image_size=size))
    best = without_nms(max_detections=1, confidence=0)(tensors, image_size=size)
    return Census(
        anchors=plan.recipe.anchor_count,
        threshold=plan.params.detection_threshold,
        passed=passed,
        is_capped=passed == room,
        kept=kept,
        best_score=best.confidence.max(initial=0),
    )
