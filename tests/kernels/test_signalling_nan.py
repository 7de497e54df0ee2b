"""NEON's `fmaxnm` returns NaN for a signalling NaN, which would then hide the scores after it."""

import numpy as np
import pytest

import boxdecode as bd
from tests.support.scenarios import encoded


@pytest.mark.parametrize("layout", ["dense", "padded", "nchw", "sparse"])
def test_a_signalling_nan_hides_no_score(layout):
    rng = np.random.default_rng(0)
    scenario = encoded(
        [rng.uniform(0, 1, (8, 8, 4)), np.full((8, 8, 80), -9.0)],
        "float32",
        profile="yolo26_v1",
        heads=[bd.Head(0, 1)],
        model_input_size=(64, 64),
        original_image_size=(64, 64),
        num_classes=80,
        detection_threshold=0.25,
        max_detections=10,
    )
    scores = scenario.arrays[1]
    scores.view(np.uint32)[0, 0, :32] = 0x7F800001
    scores[0, 0, 40] = scores[5, 5, 3] = 2
    with np.errstate(invalid="ignore"):
        assert scenario.check(rng, [layout]) == 2
