"""Each publisher's own rules hold where the user states none."""

import numpy as np
import pytest

import boxdecode as bd
from tests.support.forms import MODEL, dense_forms, example
from tests.support.small import decode, detect, one_cell, refused

DENSE = dense_forms(example())


@pytest.mark.parametrize(
    ("name", "iou"),
    [
        ("joined", 0.7),
        ("fused", 0.7),
        ("17 bins", 0.45),
        ("YOLOv6 fused", 0.45),
        ("Luxonis", 0.5),
        ("Qualcomm", 0.7),
    ],
)
def test_the_iou_is_the_publishers(name, iou):
    outputs, options = DENSE[name]
    assert bd.Decoder.from_outputs(outputs, MODEL, **options).plan.params.nms_iou_threshold == iou


def test_yolox_lets_any_class_suppress_any_other():
    rows = np.zeros((1, 21, 7), np.float32)
    rows[0, :2] = [(1, 1, 1, 1, 0.9, 0.9, 0), (0, 1, 1, 1, 0.8, 0, 0.9)]
    assert len(detect([rows], (32, 32), export="yolox")) == 1
    assert len(detect([rows], (32, 32), export="yolox", class_agnostic=False)) == 2


def test_yolov7_scores_a_lone_class_by_its_objectness():
    heads = [np.full((1, 18, side, side), -9, np.float32) for side in (8, 4, 2)]
    heads[0][0, :6, 3, 3] = [0, 0, 0, 0, np.log(0.82 / 0.18), 0]
    fused = np.zeros((1, 252, 6), np.float32)
    fused[0, 27] = [28, 28, 12, 16, 0.82, 0.5]
    for export, score in [("yolov7", 0.82), ("yolov5", 0.41)]:
        assert detect(heads, (64, 64), export=export, anchors=export).confidence == pytest.approx([score])
        assert detect([fused], (64, 64), export=export).confidence == pytest.approx([score])
    assert detect(
        heads, (64, 64), export="rknn", scores="logits", anchors="yolov7"
    ).confidence == pytest.approx([0.82])


def test_torchvisions_ssd300_is_not_read_in_nvidias_order():
    deltas, logits = np.zeros((1, 8732, 4), np.float32), np.zeros((1, 8732, 91), np.float32)
    logits[..., 0], logits[0, 4 * (5 * 38 + 9), 7] = 9, 19
    decoder = bd.Decoder.from_outputs([deltas, logits], (300, 300), export="ssd")
    assert "iou=0.45" in repr(decoder)
    np.testing.assert_allclose(
        decoder([deltas, logits], image_size=(300, 300)).xyxy, [[65.5, 33.5, 86.5, 54.5]], atol=1e-3
    )
    with refused("ssd_recipe", "ssd300, torchvision300"):
        detect([deltas, logits[..., :81]], (300, 300), export="ssd")


def test_tensorflows_ssd_suppresses_by_class():
    deltas, logits = np.zeros((1, 1917, 4), np.float32), np.full((1, 1917, 91), -9, np.float32)
    logits[0, 600, 3:5] = 2
    assert detect([deltas, logits], (300, 300), export="ssd").class_id.tolist() == [3, 4]


def test_the_lifecycle_asks_what_a_narrow_score_port_holds():
    outputs = one_cell((8, 8), 1, 1, [1] * 4, 100, np.int8)
    params = {"profile": "yolo26_v1", "quantization": {0: (1, 0), 1: (1 / 255, -128)}}
    with refused("score_activation", "0 to 1"):
        decode(outputs, **params)
    assert decode(outputs, score_activation="identity", **params)[1][0] == pytest.approx(228 / 255)
    assert decode(outputs, score_activation="sigmoid", **params)[1][0] == pytest.approx(0.7097, abs=1e-4)


def test_too_large_a_quota_is_blamed():
    outputs = [np.zeros((1, c, side, side), np.float32) for side in (136, 68, 34, 17, 9) for c in (12, 3)]
    with refused("rcnn_per_level_topk"):
        bd.Decoder.from_outputs(outputs, (544, 544), export="rcnn", rcnn_per_level_topk=16385)
    with refused("rcnn_per_level_topk"):
        decode(outputs, profile="rcnn_proposals_v1", rcnn_per_level_topk=16385, max_detections=65540)
