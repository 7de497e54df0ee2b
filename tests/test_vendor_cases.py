"""Results that the vendor's own tests assert against its kernel."""

import numpy as np
import pytest

import boxdecode as bd
from tests.support.small import decode

MODES = ["device", "general"]


@pytest.mark.parametrize("mode", MODES)
def test_yolo26_on_a_single_cell(mode):
    arrays = [np.full((1, 1, 4), 0.25), np.zeros((1, 1, 1))]
    boxes, scores, _ = decode(arrays, profile="yolo26_v1", mode=mode, original_image_size=(640, 360))
    assert (boxes.tolist(), scores.tolist()) == ([[160, 20, 320, 320]], [0.5])


@pytest.mark.parametrize("mode", MODES)
def test_a_decoded_box(mode):
    arrays = [[[[324, 324, 16, 16]]], [[[0.9]]]]
    boxes, _, _ = decode(arrays, profile="decoded_v1", mode=mode, original_image_size=(1280, 720))
    assert boxes.tolist() == [[632, 352, 32, 32]]


@pytest.mark.parametrize("mode", MODES)
def test_detr_keeps_two_identical_queries(mode):
    arrays = [np.zeros((1, 2, 4)), [[[np.log(4), 0, 0]] * 2]]
    settings = {"num_classes": 2, "detection_threshold": 0.6, "original_image_size": (1280, 720)}
    boxes, scores, _ = decode(arrays, profile="detr_v1", mode=mode, **settings)
    assert boxes.tolist() == [[320, 180, 640, 360]] * 2
    assert scores == pytest.approx(2 / 3)


def test_yolo26_masks_with_nms_off():
    scores = np.full((80, 80, 1), -20.0)
    scores[0, :4] = 5
    arrays = [np.ones((80, 80, 4)), scores, np.full((80, 80, 32), 1 / 32), np.ones((160, 160, 32))]
    heads = [bd.Head(0, 1, auxiliary_input=2)]
    *_, masks = decode(
        arrays, profile="yolo26_v1", task="segmentation", heads=heads, mask_basis_input=3, nms_iou_threshold=0
    )
    expected = np.zeros((4, 160, 160))
    for i in range(4):
        expected[i, :3, max(0, 2 * i - 1) : 2 * i + 3] = 186
    np.testing.assert_array_equal(masks, expected)
