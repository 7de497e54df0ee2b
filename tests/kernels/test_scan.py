"""A raw cutoff only saves work: for every raw element it decides as the float expression does."""

from functools import cache

import numpy as np
import pytest

import boxdecode as bd
from tests.support import reference
from tests.support.storage import DTYPES, store

THRESHOLDS = [0, 1e-40, 1e-6, 0.001, 0.25, 0.49999997, 0.5, 0.50000006, 0.7, 0.9999999, 1]
QUANTIZATIONS = {"int8": (0.21, -60), "uint8": (1 / 255, 0), "int16": (0.0011, 900), "uint16": (0.003, 41000)}


@cache
def elements(dtype, activation):
    """Every element there is, with its score. For float32, those on each side of every threshold."""
    size = np.dtype(dtype).itemsize
    raw = np.arange(256**size if size < 4 else 0, dtype=f"u{size}").view(dtype)
    if size == 4:
        with np.errstate(divide="ignore"):
            centres = np.float32(
                [*THRESHOLDS, *np.log(THRESHOLDS / (1 - np.array(THRESHOLDS))), 16.635532, -88.7228, np.nan]
            )
        raw = (
            (centres.view(np.int32)[:, None] + np.arange(-256, 256, dtype=np.int32)).view(np.float32).ravel()
        )
    scale, zero_point = QUANTIZATIONS.get(dtype, (1, 0))
    with np.errstate(invalid="ignore"):
        values = (raw.astype(np.float32) - np.float32(zero_point)) * np.float32(scale)
    return raw, reference.sigmoid(values) if activation == "sigmoid" else values


@pytest.mark.parametrize("activation", ["sigmoid", "identity"])
@pytest.mark.parametrize(
    ("layout", "classes"),
    [("dense", 1), ("padded", 1), ("blocked", 1), ("dense", 32), ("nchw", 5), ("blocked", 32)],
)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_element_at_many_thresholds(dtype, layout, classes, activation):
    raw, scores = elements(dtype, activation)
    logits = np.full((len(raw), classes), np.iinfo(dtype).min if dtype in QUANTIZATIONS else np.nan, dtype)
    logits[np.arange(len(raw)), np.arange(len(raw)) % classes] = raw
    logits = logits.reshape(-1, 64, classes)
    tensor, spec = store(logits, layout, np.random.default_rng(0), tile=(2, 64, classes))
    boxes = np.ones((*logits.shape[:2], 4), np.float32)
    for threshold in THRESHOLDS:
        params = bd.Params(
            profile="decoded_v1",
            mode="general",
            heads=[bd.Head(0, 1)],
            model_input_size=(64, 64),
            num_classes=classes,
            quantization={1: bd.Quantization(*QUANTIZATIONS[dtype])} if dtype in QUANTIZATIONS else {},
            score_activation=activation,
            detection_threshold=threshold,
            nms_iou_threshold=None,
            max_detections=len(raw),
        )
        plan = bd.check_inference([bd.TensorSpec.of(boxes), spec], None, params)
        outputs = plan.allocate_outputs()
        count = bd.ExecutionContext(plan).execute([boxes, tensor], outputs, image_size=(64, 64))
        expected = scores[np.isfinite(scores) & (scores >= np.float32(threshold))]
        np.testing.assert_array_equal(outputs[1][:count], np.sort(expected)[::-1])


@pytest.mark.parametrize("layout", ["dense", "padded", "nchw", "blocked"])
@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32"])
def test_a_lone_score_is_found_wherever_it_lies(dtype, layout):
    """The rough first test reads whole vectors, and must not skip a byte at any edge or alignment."""
    rng = np.random.default_rng(0)
    for classes in (3, 16, 17, 48, 80):
        logits, boxes = np.full((3, 43, classes), -9, dtype), np.ones((3, 43, 4), np.float32)
        quantization = {1: bd.Quantization(1, 0)} if dtype == "int8" else {}
        params = bd.Params(
            profile="yolov6_v1",
            mode="general",
            heads=[bd.Head(0, 1)],
            model_input_size=(43, 3),
            num_classes=classes,
            quantization=quantization,
        )
        stored = [bd.TensorSpec.of(boxes), store(logits, layout, rng, (1, 43, classes))[1]]
        plan = bd.check_inference(stored, None, params)
        context, outputs = bd.ExecutionContext(plan), plan.allocate_outputs()
        for flat in {
            *range(70),
            *range(logits.size - 70, logits.size),
            *rng.integers(0, logits.size, 150).tolist(),
        }:
            logits.flat[flat] = 1
            tensor = store(logits, layout, rng, (1, 43, classes))[0]
            logits.flat[flat] = -9
            assert context.execute([boxes, tensor], outputs, image_size=(43, 3)) == 1
            assert outputs[2][0] == flat % classes
