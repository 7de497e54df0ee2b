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


def decode(arrays, **params):
    """The used part of boxes, scores, class ids and any fifth output. Ports 0 and 1 are the usual head."""
    arrays = [
        array if isinstance(array, np.ndarray) and array.dtype != float else np.float32(array)
        for array in arrays
    ]
    size = params.get("model_input_size", (640, 640))
    usual = {"heads": [bd.Head(0, 1)], "model_input_size": size, "original_image_size": size}
    params = bd.Params(**usual | {"num_classes": arrays[min(1, len(arrays) - 1)].shape[2]} | params)
    plan = bd.check_inference([bd.TensorSpec.of(array) for array in arrays], None, params)
    outputs = plan.allocate_outputs()
    count = bd.ExecutionContext(plan).execute(arrays, outputs)
    return [output[:count] for output in (*outputs[:3], *outputs[4:])]


def decode_corners(boxes, scores, dtype=np.float32, **params):
    """Boxes that are decoded already, as corners in and corners out."""
    arrays = [np.array([boxes], dtype), np.array(scores, dtype).reshape(1, len(boxes), -1)]
    xywh, *rest = decode(
        arrays, **{"profile": "decoded_v1", "box_format": "xyxy", "mode": "general"} | params
    )
    return np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]), *rest


def one_cell(grid, row, column, box, logit=5.0, dtype=np.float32):
    """Box and score tensors with one object."""
    boxes, scores = np.zeros((*grid, len(box)), dtype), np.full((*grid, 1), -20, dtype)
    boxes[row, column], scores[row, column] = box, logit
    return [boxes, scores]
