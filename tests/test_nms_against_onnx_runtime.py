import numpy as np
import pytest

import boxdecode as bd
from tests.support.boxes import BOX_SETS, onnx_runtime_nms


@pytest.mark.parametrize("iou", [0.3, 0.45, 0.5, 0.7])
@pytest.mark.parametrize("kind", BOX_SETS)
def test_the_same_indices(kind, iou):
    boxes, scores = BOX_SETS[kind](np.random.default_rng(0), 4000)
    expected = onnx_runtime_nms(boxes, scores, iou)()
    np.testing.assert_array_equal(bd.nms(boxes, scores, iou), expected)
    np.testing.assert_array_equal(bd.nms(boxes.astype(float), scores.astype(float), iou), expected)
