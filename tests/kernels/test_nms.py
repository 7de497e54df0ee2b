import numpy as np
import pytest

import boxdecode as bd
from tests.support import reference
from tests.support.boxes import BOX_SETS
from tests.support.scenarios import encoded
from tests.support.small import refused


@pytest.mark.parametrize("iou", [0, 0.05, 0.3, 0.45, 0.7, 0.95, 1])
@pytest.mark.parametrize("kind", BOX_SETS)
def test_the_index_changes_nothing(kind, iou):
    rng = np.random.default_rng(0)
    boxes, scores = BOX_SETS[kind](rng, 1500)
    for labels in (None, rng.integers(-1, 2, len(boxes))):
        assert bd.nms(boxes, scores, iou, labels).tolist() == reference.greedy_nms(boxes, scores, iou, labels)


@pytest.mark.parametrize("iou", [0.7, 0.9])
def test_a_crowd_so_dense_that_the_cells_narrow(iou):
    rng = np.random.default_rng(4)
    centres, sizes = rng.uniform(0, 60, (6000, 2)), rng.uniform(64, 250, (6000, 2))
    boxes, scores = np.hstack([centres - sizes / 2, centres + sizes / 2]), rng.random(6000)
    assert bd.nms(boxes, scores, iou).tolist() == reference.greedy_nms(boxes, scores, iou, None)


@pytest.mark.parametrize("iou", [0, 0.3, 0.7, 1])
@pytest.mark.parametrize("sizes", [(0.01, 4), (0.01, 900), (3, 60)])
def test_the_index_allows_for_areas_that_round_apart_from_corners(sizes, iou):
    rng = np.random.default_rng(1)
    boxes = np.dstack(
        [
            rng.uniform(0, 150, (1, 3000, 2)),
            np.exp(rng.uniform(*np.log(sizes), (1, 3000, 2)) / 2 + 0.5)
            * np.exp(rng.uniform(*np.log(sizes), (1, 3000, 2)) / 2),
        ]
    )
    settings = {
        "model_input_size": (150, 150),
        "original_image_size": (150, 150),
        "num_classes": 1,
        "max_detections": 3000,
    }
    scenario = encoded(
        [boxes, rng.normal(2, 1, (1, 3000, 1))],
        "float32",
        profile="decoded_v1",
        heads=[bd.Head(0, 1)],
        nms_iou_threshold=iou,
        **settings,
    )
    assert scenario.check(layouts=["dense"]) > 10


@pytest.mark.parametrize("scale", [1e-12, 1e-4, 1e3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_unit_does_not_matter(dtype, scale):
    boxes, scores = BOX_SETS["crowded"](np.random.default_rng(2), 5000)
    scale = 2.0 ** round(np.log2(scale * 0.2))
    np.testing.assert_array_equal(bd.nms(boxes.astype(dtype) * dtype(scale), scores), bd.nms(boxes, scores))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_order_is_by_score_then_index(dtype):
    rng = np.random.default_rng(3)
    for count in (1, 17, 128, 129, 5000):
        boxes = np.arange(count)[:, None] + np.array([0, 0, 1, 1])
        for scores in (
            rng.normal(size=count),
            rng.integers(-2, 3, count) * -1.0,
            10 ** rng.uniform(-30, 30, count),
            1 + rng.random(count) * 1e-9,
        ):
            scores = scores.astype(dtype)
            np.testing.assert_array_equal(bd.nms(boxes, scores), np.argsort(-scores, kind="stable"))


def test_boxes_that_are_not_valid_take_no_part():
    boxes = [[0, 0, np.nan, 1], [5, 5, 5, 9], [9, 9, 0, 0], [0, 0, np.inf, 9], [0, 0, 9, 9], [0, 0, 9, 9]]
    assert bd.nms(boxes, [9, 8, 7, 6, np.nan, 1]).tolist() == [5]
    assert bd.nms([], []).tolist() == []


@pytest.mark.parametrize("label_type", ["int32", "int64", "uint8", "uint64", "longlong", ">i4", "float16"])
def test_short_lists_with_labels_of_any_type(label_type):
    rng = np.random.default_rng(4)
    for count in (*range(20), 127, 128, 129):
        boxes, scores = BOX_SETS["crowded"](rng, count)
        labels = rng.integers(0, 3, count)
        expected = reference.greedy_nms(boxes, scores, 0.45, labels)
        assert bd.nms(boxes, scores, 0.45, labels.astype(label_type)).tolist() == expected


def test_large_class_ids_stay_apart():
    assert len(bd.nms([[0, 0, 1, 1]] * 3, [1, 1, 1], class_id=np.array([2**60, 2**60 + 1, 2**60]))) == 2


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("xyxy", {"xyxy": np.zeros((2, 5))}),
        ("xyxy", {"xyxy": [[1, 2], [3]]}),
        ("xyxy", {"xyxy": np.broadcast_to(np.float32(0), (2**30, 4))}),
        ("scores", {"scores": [1]}),
        ("scores", {"scores": ["a", "b"]}),
        ("iou", {"iou": 1.5}),
        ("class_id", {"class_id": [0.5, 1]}),
    ],
)
def test_refusals(field, change):
    with refused(field):
        bd.nms(**{"xyxy": np.zeros((2, 4)), "scores": [1, 1]} | change)
