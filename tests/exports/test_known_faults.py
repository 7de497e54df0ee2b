"""Mistakes that users of other decoders have reported, each with the right value."""

from itertools import permutations

import numpy as np
import pytest

import boxdecode as bd
from tests.support.shared import ROOT, heads_of
from tests.support.small import decode, decode_corners, detect, one_cell, refused

FUSED = {"export": "ultralytics", "axis_order": "channels_first"}


def fused(*columns, dtype=np.float32):
    """An Ultralytics tensor of 30 anchors, with these first."""
    tensor = np.zeros((1, len(columns[0]), 30), dtype)
    tensor[0, :, : len(columns)] = np.transpose(columns)
    return [tensor]


def test_odd_letterbox_padding():
    assert bd.Transform.fit((3775, 1571), (1280, 1280)).offset == (0, 373)
    sizes = {"model_input_size": (1280, 1280), "original_image_size": (3775, 1571)}
    boxes, _, _ = decode_corners([(0, 373, 9, 640), (0, 640, 9, 906)], [0.9, 0.8], **sizes)
    assert boxes[:, 1::2].ravel() == pytest.approx([0, 786.97, 786.97, 1571], abs=0.01)


def test_keypoints_do_not_drift_from_boxes():
    outputs = fused((160, 170, 20, 20, 0.9, 160, 160, 1))
    found = detect(outputs, (320, 320), (998, 483), task="pose", keypoints=1, **FUSED)
    assert found.xyxy[0, 1] == found.keypoints[0, 0, 1] == pytest.approx(243.06, abs=0.01)


@pytest.mark.parametrize(
    ("resize", "expected"), [("letterbox", [300, 180, 600, 480]), ("top_left", [300, 600, 600, 900])]
)
def test_padding_side(resize, expected):
    found = detect(fused((150, 250, 100, 100, 0.9)), image_size=(1920, 1080), resize=resize, **FUSED)
    assert found.xyxy.tolist() == [expected]


def test_stretch():
    found = detect(fused((325, 325, 10, 10, 0.9)), image_size=(1280, 720), resize="stretch", **FUSED)
    assert found.xyxy[0, :2].tolist() == [640, 360]


def test_sigmoid_is_not_applied_twice():
    boxes, scores = one_cell((8, 8), 1, 1, [0] * 64, 0.9)
    assert detect([boxes, scores.clip(0)], export="rknn").confidence == pytest.approx([0.9])
    assert len(detect([boxes, scores * 0], export="rknn")) == 0


def test_a_logit_declared_as_a_probability_names_its_tensor():
    boxes, scores = one_cell((8, 8), 1, 1, [0] * 64, 2.0)
    outputs = {"box": boxes, "cls": scores.clip(0)}
    with refused("outputs['cls']", "is 2"):
        detect(outputs, export="rknn")
    decoder = bd.Decoder.from_outputs(outputs | {"cls": scores.clip(0) / 4}, (640, 640), export="rknn")
    with refused("outputs['cls']", "is 2"):
        decoder(outputs, image_size=(640, 640))


def test_objectness_is_not_forgotten():
    found = detect(fused((50, 50, 9, 9, 0.3, 0.99)), export="yolov5", axis_order="nchw")
    assert found.confidence == pytest.approx([0.297])


def test_one_scale_for_pixels_and_scores():
    with refused("quantization[0]", "reciprocal"):
        detect(fused((50, 50, 9, 9, 0), dtype=np.int8), quantization=[(2.51, 0)], **FUSED)


@pytest.mark.parametrize("export", ["split", None])
def test_reciprocal_scales_of_logits(export):
    saved = np.load(ROOT / "examples/coffee_yolov8n_int8.npz")
    outputs = heads_of(saved)
    entries = {name: (1 / saved[f"{name}_quant"][0], saved[f"{name}_quant"][1]) for name in outputs}
    with refused("quantization['cls0']", "reciprocal"):
        detect(outputs, export=export, quantization=entries)


def test_dfl_does_not_overflow():
    logits = np.tile(200 * np.eye(16)[3], 4)
    assert detect(one_cell((80, 80), 9, 9, logits), export="split").xyxy.tolist() == [[52, 52, 100, 100]]


def test_the_threshold_is_not_truncated():
    outputs = fused((100, 100, 100, 100, 64), dtype=np.int16)
    found = detect([(outputs[0] - 128).astype(np.int8)], quantization=[(1 / 255, -128)], **FUSED)
    assert found.confidence == pytest.approx([0.25098], abs=1e-5)


def test_per_channel_scales_are_refused():
    outputs = one_cell((8, 8), 1, 1, [10] * 4, dtype=np.int8)
    with refused("quantization[0]", "per-channel"):
        detect(outputs, export="split", quantization=[(np.array([0.1, 0.2, 0.3, 0.4]), 0), (1, 0)])


def test_normalised_boxes():
    found = detect(fused((0.5, 0.5, 0.25, 0.5, 0.9)), (640, 384), **FUSED)
    assert found.xyxy.tolist() == [[240, 96, 400, 288]]


def test_corners_are_not_taken_for_sizes():
    boxes = [(500, 500, 520, 520), (530, 500, 550, 520)]
    assert len(bd.nms(boxes, [0.9, 0.8])) == len(decode_corners(boxes, [0.9, 0.8])[0]) == 2


def test_height_and_width_are_not_swapped():
    outputs = one_cell((48, 80), 40, 70, [1] * 4)
    assert detect(outputs, (640, 384), export="split").xyxy.tolist() == [[556, 316, 572, 332]]
    with refused("outputs"):
        detect(outputs, (384, 640), export="split")


def test_every_order_of_the_outputs_gives_one_result():
    outputs = one_cell((8, 8), 1, 2, [1] * 4) + one_cell((4, 4), 3, 3, [0.5] * 4, 1)
    results = {detect(list(order), export="split").xyxy.tobytes() for order in permutations(outputs)}
    assert results == {np.float32([(120, 40, 280, 200), (480, 480, 640, 640)]).tobytes()}
    with refused("roles"):
        detect([outputs[0], outputs[0] - 9], export="split")


def test_a_wrong_class_count():
    outputs = [np.zeros((8, 8, channels), np.float32) for channels in (64, 3)]
    with refused("num_classes", "give 3"):
        detect(outputs, export="split", num_classes=80)


def test_fp16_areas_do_not_overflow():
    scores = np.zeros((2, 80))
    scores[:, 79] = 0.9
    boxes = [(0, 0, 300, 300), (1, 1, 301, 301)]
    assert decode_corners(boxes, scores, np.float16)[2].tolist() == [79]
    assert bd.nms(np.float16(boxes), np.float16([1, 1]), class_id=[79, 79]).tolist() == [0]


@pytest.mark.parametrize("mode", ["device", "general"])
def test_the_boundary_and_ties(mode):
    boxes = [[0, 0, 2, 1], [0, 0, 1, 1]]
    assert decode_corners(boxes, [0.9, 0.9], nms_iou_threshold=0.5, mode=mode)[0].tolist() == boxes


def test_a_bad_best_box_takes_no_slot():
    boxes = [(np.nan, 0, 9, 9), (5, 5, 5, 5), (9, 9, 0, 0), (0, 0, 9, 9)]
    assert decode_corners(boxes, [0.9, 0.8, 0.7, 0.6], max_detections=1)[0].tolist() == [[0, 0, 9, 9]]


def test_a_mask_crop_off_the_edge():
    outputs = [*fused((0.5, 0.5, 7, 7, 0.9, 1, 1)), np.ones((1, 2, 8, 8), np.float32)]
    found = detect(outputs, (8, 8), normalized=False, **FUSED)
    assert found.mask.sum() == found.mask[0, :4, :4].sum() == 16


@pytest.mark.parametrize(("box", "expected"), [([0] * 64, [84, 32]), ([1] * 4, [86, 40])])
def test_each_keypoint_formula(box, expected):
    outputs = [*one_cell((80, 80), 5, 10, box), np.tile(np.float32([0.25, -0.5, 0]), (80, 80, 1))]
    assert detect(outputs, export="split").keypoints[0, 0].tolist() == [*expected, 0.5]


def test_all_anchors_at_one_score_come_in_anchor_order():
    outputs = [np.full((side, side, width), 0.5, np.float32) for side in (80, 40, 20) for width in (4, 80)]
    heads = [bd.Head(n, n + 1) for n in (0, 2, 4)]
    boxes, _, class_ids = decode(outputs, profile="yolo26_v1", heads=heads, max_detections=8400)
    cells = [(x * s, y * s, s, s) for s in (8, 16, 32) for y in range(640 // s) for x in range(640 // s)]
    assert (boxes.tolist(), class_ids.any()) == (np.array(cells).tolist(), False)
