"""Mask R-CNN's masks: a small square for each detection, which is stretched over its box."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.abi.stages import CROP_FIELDS, PAINT_LANES, Canvas, Sampling
from boxdecode.checks import Array, Size
from boxdecode.errors import BoxDecodeError
from boxdecode.options import CHANNELS_FIRST, CHANNELS_LAST, LOGITS, OPTIONS
from boxdecode.records import record
from boxdecode.results.mask_crops import MaskLogits
from boxdecode.tensors.arrays import as_array
from boxdecode.tensors.dtypes import DTYPES, checked_dtype
from boxdecode.tensors.quantization import PROBABILITY_LIMIT, checked_quantization, dequantize
from boxdecode.transform import Transform

_FIELD = "mask_logits"


@record
class RoiMasks(MaskLogits):
    """Each crop is a whole square, with a sampling of its own. Its "logits" are probabilities, shifted."""

    samplings: Array  # a row for each detection: the gain and shift of its columns, then of its rows

    def __getitem__(self, picks: Array) -> RoiMasks:
        return replace(self, crops=self.crops[picks], samplings=self.samplings[picks])

    def canvases(self) -> Callable[[int], Canvas]:
        canvas, rows = super().canvases()(0), self.samplings.tolist()

        def canvas_of(index: int) -> Canvas:
            canvas.columns, canvas.rows = Sampling(*rows[index][:2]), Sampling(*rows[index][2:])
            return canvas

        return canvas_of


def _by_class(array: Array, count: int, num_classes: int | None, axis_order: Any) -> Array:
    """As (N, classes, M, M)."""
    orders = [CHANNELS_FIRST, CHANNELS_LAST]
    if axis_order is not None:
        orders = [OPTIONS["axis_order"].checked("axis_order", axis_order)]
    views = [array[:, None]] if array.ndim == 3 else []
    if array.ndim == 4:
        views = [array if order == CHANNELS_FIRST else array.transpose(0, 3, 1, 2) for order in orders]
    views = [
        view
        for view in views
        if len(view) == count
        and view.shape[2] == view.shape[3] > 0
        and view.shape[1] in (1, num_classes or view.shape[1])
    ]
    if not views:
        shape = f"({count}, {num_classes or 'classes'}, M, M)"
        raise checks.refusal(_FIELD, array.shape, f"give {shape}: a row for each detection, in their order")
    if len(views) > 1:
        raise BoxDecodeError(
            "axis_order", f"masks of {array.shape} fit with their classes first or last; state it"
        )
    return views[0]


def own_planes(
    logits: Any, class_id: Array, num_classes: int | None, quantization: Any, axis_order: Any
) -> Array:
    """float32 (N, M, M): a copy of each detection's plane for its class."""
    array = as_array(_FIELD, logits)
    dtype = checked_dtype(_FIELD, array.dtype, (*DTYPES, "float64"))
    planes = _by_class(array, len(class_id), num_classes, axis_order)
    labels = class_id if planes.shape[1] != 1 else np.zeros_like(class_id)
    if len(labels) and not 0 <= labels.min() <= labels.max() < planes.shape[1]:
        raise checks.refusal(_FIELD, array.shape, "a detection's class has no plane in it")
    needed = 4 * len(labels) * (planes.shape[2] + 2) ** 2
    checks.within_byte_limit(_FIELD, needed, "the masks", "give fewer detections, or smaller masks")
    return dequantize(
        planes[np.arange(len(labels)), labels], checked_quantization("quantization", quantization, dtype)
    )


def _centred(planes: Array, scores: Any) -> Array:
    """Twice the probability, less 1."""
    low, high = (np.fmin.reduce(planes, None), np.fmax.reduce(planes, None)) if planes.size else (0, 0)
    if scores is None and 0 <= low < high <= 1:
        reason = "the masks are read as logits, but all lie in [0, 1]"
        raise BoxDecodeError("scores", f'{reason}; give "probabilities", or "logits" if they are')
    if scores is None or OPTIONS["scores"].checked("scores", scores) == LOGITS:
        planes *= 0.5
        np.tanh(planes, out=planes)
        return planes
    if high > PROBABILITY_LIMIT or low < 1 - PROBABILITY_LIMIT:
        raise BoxDecodeError("scores", f"the masks are read as probabilities, but reach {low:g} to {high:g}")
    planes *= 2
    planes -= 1
    return planes


def pasted(planes: Array, xyxy: Array, image_size: Size, scores: Any, threshold: Any) -> RoiMasks:
    """As torchvision does it: each plane gets a blank border, and its box grows to match."""
    (count, side, _), boxes = planes.shape, xyxy.astype(np.float32)
    if not (np.abs(boxes) <= checks.SIDE_LIMIT).all():
        raise BoxDecodeError("xyxy", "a box is not a number, or lies in no image; leave that detection out")
    level, padded = 2 * OPTIONS["mask_threshold"].checked("threshold", threshold) - 1, side + 2
    values = np.full(count * padded**2 + PAINT_LANES, -1 - level, np.float32)
    inner = values[:-PAINT_LANES].reshape(count, padded, padded)[:, 1:-1, 1:-1]
    np.subtract(_centred(planes, scores), level, out=inner)

    centres, halves = (boxes[:, 2:] + boxes[:, :2]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2 * (padded / side)
    first, end = (centres - halves).astype(np.int64), (centres + halves).astype(np.int64) + 1
    crops = np.zeros((count, CROP_FIELDS), np.int64)
    crops[:, :2], crops[:, 2:4] = (np.minimum(np.maximum(edge, 0), image_size) for edge in (first, end))
    crops[:, 6:8], crops[:, 8] = padded, np.arange(count) * padded**2
    gains = padded / np.maximum(end - first, 1)
    samplings = np.stack([gains, (0.5 - first) * gains - 0.5], axis=2).reshape(count, 4)
    return RoiMasks(crops, values, Transform(image_size), image_size, (padded, padded), samplings)
