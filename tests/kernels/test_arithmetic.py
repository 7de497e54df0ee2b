"""The reference follows the documented float32 steps. These tests hold those steps to exact mathematics."""

import numpy as np

import boxdecode as bd
from tests.support.small import decode


def softmax(logits):
    weights = np.exp(logits.astype(float) - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def test_dfl_sizes_are_the_softmax_means():
    logits = (
        np.random.default_rng(0)
        .normal(0, np.linspace(0.1, 30, 500)[:, None, None], (500, 4, 16))
        .astype(np.float32)
    )
    logits[:, :, 0] = -np.inf
    moved = bd.Transform((1000, 1000), offset=-100)
    boxes, _, _ = decode(
        [logits.reshape(20, 25, 64), np.ones((20, 25, 1))],
        profile="yolo_dfl_v1",
        mode="general",
        model_input_size=(25, 20),
        original_image_size=None,
        transform=moved,
        nms_iou_threshold=None,
        max_detections=500,
    )
    sides = softmax(logits) @ np.arange(16)
    np.testing.assert_allclose(boxes[:, 2:], sides[:, :2] + sides[:, 2:], atol=1e-5, rtol=0)


def test_softmax_scores():
    logits = np.random.default_rng(0).normal(0, 5, (1, 200, 92)).astype(np.float32)
    _, scores, _ = decode(
        [np.zeros((1, 200, 4)), logits], profile="detr_v1", num_classes=91, detection_threshold=0
    )
    np.testing.assert_allclose(scores, np.sort(softmax(logits)[0, :, :-1].max(axis=1))[::-1], rtol=3e-6)


def test_keypoints_that_are_not_finite_become_zero_axis_by_axis():
    raw = [np.nan, 0, np.nan, 0, np.inf, np.inf, 9, -9, -np.inf]
    arrays = [np.full((1, 1, 4), 0.25), np.ones((1, 1, 1)), [[raw]]]
    *_, points = decode(
        arrays, profile="yolo26_v1", task="pose", keypoints=3, heads=[bd.Head(0, 1, auxiliary_input=2)]
    )
    assert points.tolist() == [[[0, 320, 0], [320, 0, 1], [640, 0, 0]]]
