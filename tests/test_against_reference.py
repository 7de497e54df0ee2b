"""The engine writes exactly what the plain reference does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import boxdecode as bd
from tests.support.scenarios import CASES, encoded, random_scenario
from tests.support.shared import capture
from tests.support.storage import DEVICE_DTYPES, DTYPES, LAYOUTS

SEEDS = st.integers(0, 2**32)
MODES_AND_DTYPES = [("device", dtype) for dtype in DEVICE_DTYPES] + [("general", dtype) for dtype in DTYPES]


@pytest.mark.parametrize(("profile", "task", "mode"), CASES)
@settings(max_examples=40)
@given(seed=SEEDS)
def test_awkward_frames_in_mixed_dtypes_and_layouts(profile, task, mode, seed):
    rng = np.random.default_rng(seed)
    random_scenario(rng, profile, task, mode).check(rng)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("task", ["detection", "segmentation"])
def test_one_dtype_in_every_layout(task, dtype):
    rng = np.random.default_rng(1)
    scenarios = (random_scenario(rng, "yolo_dfl_v1", task, "general", [dtype]) for _ in range(6))
    assert sum(scenario.check(rng, LAYOUTS) for scenario in scenarios) > 0


@pytest.mark.parametrize("dtype", DEVICE_DTYPES)
@pytest.mark.parametrize("coefficients", DEVICE_DTYPES)
def test_the_basis_has_a_dtype_of_its_own(coefficients, dtype):
    rng = np.random.default_rng(2)
    tensors = [rng.uniform(0, 2, (5, 5, 4)), rng.normal(size=(5, 5, 2)), rng.normal(size=(5, 5, 32))]
    scenario = encoded(
        [*tensors, rng.normal(size=(160, 160, 32))],
        [coefficients] * 3 + [dtype],
        profile="yolo26_v1",
        task="segmentation",
        heads=[bd.Head(0, 1, auxiliary_input=2)],
        mask_basis_input=3,
        model_input_size=(640, 640),
        original_image_size=(640, 640),
        num_classes=2,
        max_detections=3,
    )
    assert scenario.check(rng, LAYOUTS) == 3


@pytest.mark.parametrize(("mode", "dtype"), MODES_AND_DTYPES)
@pytest.mark.parametrize(
    ("model", "profile", "task", "threshold"),
    [
        ("yolov8n", "yolo_dfl_v1", "detection", 0.001),
        ("yolo26n-o2m", "yolo26_v1", "detection", 0.25),
        ("yolo11n-pose", "yolo_dfl_v1", "pose", 0.25),
        ("yolo26n-seg", "yolo26_v1", "segmentation", 0.25),
    ],
)
def test_real_frames(model, profile, task, threshold, mode, dtype):
    frame, roles = capture(f"{model}__bus"), ("box", "cls") if task == "detection" else ("box", "cls", "aux")
    tensors = [frame[f"{role}{level}"] for level in range(3) for role in roles]
    starts = range(0, len(tensors), len(roles))
    if task == "segmentation":
        tensors.append(frame["proto"])
    scenario = encoded(
        tensors,
        dtype,
        profile=profile,
        task=task,
        mode=mode,
        heads=[bd.Head(n, n + 1, auxiliary_input=None if task == "detection" else n + 2) for n in starts],
        mask_basis_input=9 if task == "segmentation" else None,
        model_input_size=(640, 640),
        original_image_size=(810, 1080),
        num_classes=frame["cls0"].shape[2],
        detection_threshold=threshold,
        max_detections=100 if task == "detection" else 8,
    )
    assert scenario.check(layouts=["dense", "padded", "nchw", "blocked"]) >= 4
