"""Frames of a real size, which the seeded scenarios are too small to stand for."""

import numpy as np
import pytest

import boxdecode as bd
from tests.support.scenarios import encoded

LAYOUTS = ["dense", "nchw", "blocked"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("task", "dtype"), [("detection", "int8"), ("detection", "bfloat16"), ("segmentation", "int8")]
)
def test_dfl_heads(task, dtype, layout):
    rng, has_masks = np.random.default_rng(3), task == "segmentation"
    tensors, heads = [], []
    for side in (20, 10, 5):
        port = len(tensors)
        heads.append(bd.Head(port, port + 1, auxiliary_input=port + 2 if has_masks else None))
        # Few scores pass, so the scan both skips groups of anchors and looks into them.
        tensors += [rng.normal(0, 3, (side, side, 64)), rng.normal(-6, 1.6, (side, side, 80))]
        tensors += [rng.normal(size=(side, side, 32))] * has_masks
    scenario = encoded(
        tensors + [rng.normal(size=(160, 160, 32))] * has_masks,
        dtype,
        profile="yolo_dfl_v1",
        task=task,
        heads=heads,
        mask_basis_input=len(tensors) if has_masks else None,
        model_input_size=(640, 640),
        original_image_size=(810, 1080),
        num_classes=80,
        detection_threshold=0.25,
        max_detections=3 if has_masks else 100,
    )
    assert scenario.check(rng, [layout]) >= 3


def test_a_crowd_of_one_class_goes_through_the_spatial_index():
    rng, side = np.random.default_rng(4), 24
    bins = rng.normal(0, 1, (side, side, 4, 16)) - 1.5 * np.arange(16)  # Near bins win, so boxes are small.
    scenario = encoded(
        [bins.reshape(side, side, 64), rng.normal(2, 1, (side, side, 1))],
        "int8",
        profile="yolo_dfl_v1",
        heads=[bd.Head(0, 1)],
        model_input_size=(8 * side, 8 * side),
        original_image_size=(8 * side, 8 * side),
        num_classes=1,
        detection_threshold=0.25,
        nms_iou_threshold=0.1,
        max_detections=side * side,
    )
    # The index takes over at about 200 kept boxes of a class.
    assert 300 < scenario.check(rng, ["dense"]) < 500
