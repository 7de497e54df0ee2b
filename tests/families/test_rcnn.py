import numpy as np
import pytest

import boxdecode as bd
from boxdecode.families.rcnn import GRIDS, anchor_sizes
from tests.support import reference
from tests.support.exports import nchw
from tests.support.scenarios import rcnn_scenario, rcnn_tensors
from tests.support.small import as_corners, detect, refused

LAYOUTS = ["dense", "padded", "nchw", "blocked", None]


def blank():
    fills = {12: 0.0, 3: -20.0}  # by channels: deltas, then logits
    return [np.full((side, side, channels), fill) for side in GRIDS for channels, fill in fills.items()]


def with_proposals(*proposals, dtype="float32", **params):
    """Each is (head, row, column, anchor, logit, deltas). Returns the used part of each output."""
    tensors = blank()
    for head, row, column, anchor, logit, deltas in proposals:
        tensors[2 * head][row, column, 4 * anchor : 4 * anchor + 4] = deltas
        tensors[2 * head + 1][row, column, anchor] = logit
    outputs = rcnn_scenario(tensors, dtype, **{"original_image_size": (544, 544)} | params).execute()
    return [output[: outputs[3][0]] for output in outputs]


@pytest.mark.parametrize("dtype", ["int8", "bfloat16"])
@pytest.mark.parametrize(
    "params",
    [
        {"max_detections": 300},
        {"max_detections": 1, "detection_threshold": 0.9},
        {"max_detections": 1000, "detection_threshold": 0},
        {"max_detections": 160, "rcnn_per_level_topk": 40, "detection_threshold": 0.3},
        {"max_detections": 300, "mode": "general"},
    ],
    ids=str,
)
def test_bit_for_bit_in_every_layout(dtype, params):
    rng = np.random.default_rng(0)
    tensors = rcnn_tensors(rng, blobs=5)
    for deltas in tensors[::2]:
        spots = rng.random(deltas.shape) < 0.05
        deltas[spots] = rng.choice([0.0, -0.0, 1e-40, np.nan, np.inf, -np.inf, 3, -9], spots.sum())
    assert rcnn_scenario(tensors, dtype, **params).check(rng, LAYOUTS) > 0


def test_the_best_come_first_however_few_the_guess_set_aside():
    tensors = rcnn_tensors(np.random.default_rng(1))
    settings = {"max_detections": 50, "nms_iou_threshold": 0.01, "detection_threshold": 0.4}
    assert rcnn_scenario(tensors, "int8", **settings).check() > 5


def test_anchors_are_rounded_before_they_are_doubled():
    assert anchor_sizes(0).tolist() == [[46, 22], [32, 32], [22, 46]]
    assert anchor_sizes(4).tolist() == [[724, 362], [512, 512], [362, 724]]


@pytest.mark.parametrize(("head", "stride"), list(enumerate((4, 8, 16, 32, 60))))
def test_strides_with_no_half_cell_shift(head, stride):
    shrink = np.log(8 / (32 << head))
    boxes = with_proposals((head, 3, 5, 1, 5, [0, 0, shrink, shrink]))[0]
    assert boxes.tolist() == [[5 * stride - 4, 3 * stride - 4, 8, 8]]


def test_deltas_have_no_coder_factors():
    boxes, _, class_ids, _, _ = with_proposals((0, 50, 50, 1, 5, [1, -0.5, np.log(2), 0]))
    assert (boxes.tolist(), class_ids.tolist()) == ([[200, 168, 64, 32]], [0])


def test_ties_go_by_head_then_cell_then_anchor():
    places = [(0, 10, 90, 2), (0, 50, 10, 0), (0, 50, 10, 2), (1, 10, 10, 0)]
    boxes = with_proposals(*((*place, 5, [0, 0, 0, 0]) for place in places[::-1]))[0]
    assert boxes[:, :2].tolist() == [[349, 17], [17, 189], [29, 177], [35, 57]]


def test_invalid_and_suppressed_boxes_take_no_capacity():
    proposals = [
        (0, 9, 9, 1, 9, [0, 0, 200, 0]),
        (0, 9, 30, 1, 8, [0, 0, -9, -9]),
        (0, 50, 50, 1, 7, [0] * 4),
        (0, 50, 51, 1, 6, [0] * 4),
    ]
    scores = with_proposals(*proposals, (0, 90, 90, 1, 1, [0] * 4), max_detections=2)[1]
    np.testing.assert_array_equal(scores, reference.sigmoid([7, 1]))


def test_int8_exponentials_that_overflow_fail_as_boxes():
    scenario = rcnn_scenario(rcnn_tensors(np.random.default_rng(2), blobs=2), "int8")
    scenario = scenario.with_params(quantization={**scenario.params.quantization, 0: bd.Quantization(2, 0)})
    scenario.check()


@pytest.mark.parametrize("boundary", [112**2, 224**2, 448**2])
def test_levels_on_both_sides_of_each_boundary(boundary):
    areas = range(boundary - 3, boundary + 3)
    proposals = [(0, 10 + n, 10, 1, 9 - n, [0, 0, np.log(area / 1024), 0]) for n, area in enumerate(areas)]
    levels = with_proposals(*proposals, nms_iou_threshold=None, original_image_size=(50, 30))[4]
    assert levels.tolist() == [reference.level_of(area) for area in areas]
    assert levels[-1] == levels[0] + 1


def test_a_survivor_over_its_quota_still_suppresses():
    def square(side):
        return [0, 0, np.log(side / 32), np.log(side / 32)]

    proposals = [
        (0, 20, 20, 1, 9, square(30)),
        (0, 80, 80, 1, 8, square(110)),
        (0, 80, 81, 1, 7, square(114)),
        (0, 30, 100, 1, 6, square(120.5)),
    ]
    boxes, scores, _, _, levels = with_proposals(*proposals, rcnn_per_level_topk=1, max_detections=4)
    assert levels.tolist() == [0, 1]
    np.testing.assert_array_equal(scores, reference.sigmoid([9, 6]))
    assert (boxes.dtype, boxes[1, 2]) == (np.float32, pytest.approx(120.5))


def test_only_quotas_reserve_scratch_for_every_anchor():
    usual = rcnn_scenario(blank(), "int8", max_detections=40)
    assert usual.with_params(rcnn_per_level_topk=10).plan().scratch_bytes > 4 * usual.plan().scratch_bytes


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("score_activation", {"score_activation": "identity"}),
        ("num_classes", {"num_classes": 2}),
        ("task", {"task": "pose"}),
        ("heads", {"heads": [bd.Head(2 * n, 2 * n + 1) for n in (1, 0, 2, 3, 4)]}),
        ("inputs[1]", {"heads": [bd.Head(1, 0)] + [bd.Head(2 * n, 2 * n + 1) for n in range(1, 5)]}),
        ("max_detections", {"rcnn_per_level_topk": 10}),
        ("rcnn_per_level_topk", {"rcnn_per_level_topk": 16385}),
        ("quantization[9]", {"quantization": dict.fromkeys(range(9), bd.Quantization(1, 0))}),
    ],
)
def test_refusals(field, change):
    with refused(field):
        rcnn_scenario(blank(), "int8").with_params(**change).plan()


@pytest.mark.parametrize("quota", [0, 25])
def test_decoder_gives_the_lifecycles_proposals(quota):
    tensors = rcnn_tensors(np.random.default_rng(3))
    scenario = rcnn_scenario(tensors, "int8", rcnn_per_level_topk=quota, max_detections=4 * quota or 300)
    boxes, scores, _, (count,), levels = scenario.execute()
    outputs = [nchw(array) for array in reversed(scenario.arrays)]
    quantization = list(reversed(scenario.params.quantization.values()))
    options = {"export": "rcnn", "mode": "device", "confidence": 0.5, "rcnn_per_level_topk": quota}
    found = detect(outputs, (544, 544), (800, 600), quantization=quantization, **options)
    np.testing.assert_allclose(found.xyxy, as_corners(boxes[:count]), atol=1e-3)
    np.testing.assert_array_equal(found.confidence, scores[:count])
    np.testing.assert_array_equal(found.level, levels[:count])


def test_the_activation_may_be_left_out():
    scenario = rcnn_scenario(blank(), "bfloat16", score_activation=None)
    assert scenario.plan().params.score_activation == "sigmoid"
