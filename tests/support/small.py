"""Small hand-made frames."""

from contextlib import contextmanager

import numpy as np
import pytest

import boxdecode as bd


@contextmanager
def refused(field, words=""):
    with pytest.raises(bd.BoxDecodeError) as caught:
        yield
    assert caught.value.field == field, caught.value
    assert words in str(caught.value)


def plan_for(arrays, params):
    return bd.check_inference([bd.TensorSpec.of(array) for array in arrays], None, params)


def _as_tensor(values):
    """Lists and float64 become float32."""
    return values if isinstance(values, np.ndarray) and values.dtype != float else np.float32(values)


def decode(arrays, **params):
    """The used part of boxes, scores, class ids and any fifth output. Ports 0 and 1 are the usual head."""
    arrays = [_as_tensor(values) for values in arrays]
    size, scores = params.get("model_input_size", (640, 640)), arrays[min(1, len(arrays) - 1)]
    usual = {"heads": [bd.Head(0, 1)], "model_input_size": size, "original_image_size": size}
    plan = plan_for(arrays, bd.Params(**usual | {"num_classes": scores.shape[2]} | params))
    outputs = plan.allocate_outputs()
    count = bd.ExecutionContext(plan).execute(arrays, outputs)
    return [output[:count] for output in (*outputs[:3], *outputs[4:])]


def decode_corners(boxes, scores, dtype=np.float32, **params):
    """Boxes that are decoded already, as corners in and corners out."""
    arrays = [np.array([boxes], dtype), np.array(scores, dtype).reshape(1, len(boxes), -1)]
    usual = {"profile": "decoded_v1", "box_format": "xyxy", "mode": "general"}
    xywh, *rest = decode(arrays, **usual | params)
    return as_corners(xywh), *rest


def as_corners(xywh):
    return np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])


def detect(outputs, model_size=(640, 640), image_size=None, **options):
    """Build a `Decoder` from a frame, and decode that frame."""
    decoder = bd.Decoder.from_outputs(outputs, model_size, **options)
    return decoder(outputs, image_size=model_size if image_size is None else image_size)


def one_cell(grid, row, column, box, logit=5.0, dtype=np.float32):
    """Box and score tensors with one object."""
    boxes, scores = np.zeros((*grid, len(box)), dtype), np.full((*grid, 1), -20, dtype)
    boxes[row, column], scores[row, column] = box, logit
    return [boxes, scores]
