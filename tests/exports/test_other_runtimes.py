"""Other runtimes' forms give the frame's own objects, and no name gives other ones."""

import pickle

import numpy as np
import pytest

import boxdecode as bd
from boxdecode.exports.catalog import EXPORTS
from tests.support.exports import fused_tensor, nchw, sigmoid
from tests.support.forms import (
    MODEL,
    Frame,
    as_centres,
    dense_forms,
    example,
    filled,
    list_forms,
    side_by_side,
)
from tests.support.shared import capture, heads_of, shared_path
from tests.support.small import detect, refused
from tests.support.storage import encode

FOUND = example().found
DENSE = dense_forms(example())
LISTS = list_forms(FOUND.xyxy, FOUND.confidence, FOUND.class_id)


def assert_same(found, expected=FOUND):
    np.testing.assert_array_equal(found.class_id, expected.class_id)
    np.testing.assert_allclose(found.xyxy, expected.xyxy, atol=0.01)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-5)


def zeros_like(outputs):
    if isinstance(outputs, dict):
        return dict(zip(outputs, zeros_like(list(outputs.values())), strict=True))
    return [np.zeros_like(output) for output in outputs]


@pytest.mark.parametrize("name", DENSE)
def test_dense_forms(name):
    outputs, options = DENSE[name]
    for sample in (outputs, zeros_like(outputs)):
        decoder = bd.Decoder.from_outputs(sample, MODEL, iou=0.45, **options)
        assert_same(decoder(outputs, image_size=MODEL))


@pytest.mark.parametrize("name", DENSE)
@pytest.mark.usefixtures("advice_tried_once")
def test_no_other_name_gives_other_objects(name):
    for export in [None, *EXPORTS]:
        try:
            found = detect(DENSE[name][0], export=export, iou=0.45, multi_label=False)
        except bd.BoxDecodeError:
            continue
        assert_same(found)


@pytest.mark.parametrize("name", LISTS)
def test_lists_of_any_length_after_any_other(name):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 300, (2, 24, 2))
    boxes, scores = (
        side_by_side(corners[0], corners.sum(axis=0) + 5),
        np.linspace(0.9, 0.3, 24, dtype=np.float32),
    )
    labels, export = rng.integers(0, 80, 24), LISTS[name][1]
    frames = {n: list_forms(boxes[:n], scores[:n], labels[:n])[name][0] for n in (0, 1, 24, 3)}
    for sample in frames.values():
        decoder = pickle.loads(pickle.dumps(bd.Decoder.from_outputs(sample, MODEL, export=export)))
        for count, outputs in [*frames.items(), *frames.items()]:
            expected = bd.Detections(boxes[:count], scores[:count], labels[:count], MODEL)
            assert_same(decoder(outputs, image_size=MODEL), expected)


@pytest.mark.parametrize("name", LISTS)
def test_a_list_must_be_named(name):
    with pytest.raises(bd.BoxDecodeError, match=r"name the export|may be the outputs of"):
        detect(LISTS[name][0])


def test_a_list_may_outgrow_its_first_plan():
    rows = side_by_side(
        np.zeros(999),
        np.tile([1, 2, 30, 40], (999, 1)) + np.arange(999)[:, None] / 2,
        np.arange(999) % 80,
        np.linspace(1, 0.5, 999),
    )
    decoder = bd.Decoder.from_outputs([rows[:2]], MODEL, export="yolov7", max_detections=1000)
    for count in (999, 0, 70, 2, 999):
        np.testing.assert_array_equal(decoder([rows[:count]], image_size=MODEL).xyxy, rows[:count, 1:5])


def test_hailo_wraps_its_lists():
    lists = LISTS["Hailo's lists"][0]
    for outputs in ([lists], {"yolov8n/nms": [lists]}, {"yolov8n/nms": lists}):
        assert_same(detect(outputs, export="hailo"))


def test_rows_of_several_frames_are_not_mixed():
    (rows,), export = LISTS["YOLOv7's rows"]
    decoder, both = bd.Decoder.from_outputs([rows], MODEL, export=export), rows.copy()
    both[1:, 0] = 1
    with refused("outputs[0]", "one frame's rows"):
        decoder([both], image_size=MODEL)
    with refused("outputs", "one frame at a time"):
        decoder.batch([both], image_sizes=[MODEL] * len(both))


def test_a_batch_of_counted_lists():
    frames = [
        list_forms(FOUND.xyxy[:n], FOUND.confidence[:n], FOUND.class_id[:n])["TensorRT"][0] for n in (2, 0, 1)
    ]
    batch = {name: np.concatenate([frame[name] for frame in frames]) for name in frames[0]}
    decoder = bd.Decoder.from_outputs(batch, MODEL, export="tensorrt")
    assert list(map(len, decoder.batch(batch, image_sizes=[MODEL] * 3))) == [2, 0, 1]


@pytest.mark.parametrize("count", [-1, 101])
def test_a_count_must_fit_its_list(count):
    outputs = LISTS["TensorRT"][0]
    decoder = bd.Decoder.from_outputs(outputs, MODEL, export="tensorrt")
    with refused("outputs['num_dets']", "a count"):
        decoder(outputs | {"num_dets": np.int32([[count]])}, image_size=MODEL)


@pytest.mark.parametrize(
    "columns",
    [
        "class score y2 x2 y1 x1",
        "x1 x2 score y1 _ y2 class",
        "x1 y1 w h, class score",
        "score, h w cy cx, class",
    ],
)
def test_a_users_own_rows(columns):
    values = dict(
        zip(
            ["x1", "y1", "x2", "y2", "cx", "cy", "w", "h"],
            [*FOUND.xyxy.T, *as_centres(FOUND.xyxy).T],
            strict=True,
        )
    )
    values |= {"score": FOUND.confidence, "class": FOUND.class_id, "_": [1e6, np.nan]}
    outputs = [filled(side_by_side(*map(values.get, tensor.split())), 9) for tensor in columns.split(",")]
    decoder = bd.Decoder.from_outputs(
        outputs[::-1], MODEL, export=bd.Export("ours", [bd.Rows(columns, iou=None)])
    )
    assert decoder.export == "ours"
    assert_same(pickle.loads(pickle.dumps(decoder))(outputs[::-1], image_size=MODEL))


def test_a_users_own_heads():
    frame = example()
    ours = bd.Export("ours", [bd.Heads("_ classes, distances", iou=0.45, scores="logits")])
    assert_same(detect(frame.levels(frame.cells[:, 0], frame.logits) + frame.levels(frame.bins), export=ours))


@pytest.mark.parametrize(
    ("kind", "tensors"),
    [
        (bd.Rows, "x1 y1 x2 y2 score"),
        (bd.Rows, "x1 y1, x2 y2 score class"),
        (bd.Rows, "x1 y1 x2 y2 score class score"),
        (bd.Rows, "x1 y1 x2 y2 conf class"),
        (bd.Rows, "x1 y1 classes x2 y2"),
        (bd.Rows, "x1 y1 x2 y2 score class count"),
        (bd.Rows, ["x1", "y1"]),
        (bd.Heads, "offsets classes"),
        (bd.Heads, "distances,"),
    ],
)
def test_a_form_that_makes_no_sense_is_refused(kind, tensors):
    with refused("tensors"):
        kind(tensors, iou=None)


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32"])
@pytest.mark.parametrize("options", [{}, {"confidence": 0}, {"evaluation": True}, {"classes": [60]}])
def test_scanning_only_the_best_score_finds_the_same(dtype, options):
    results = []
    for name in ("Luxonis", "Luxonis, with ones"):
        outputs, quantization = zip(*(encode(level, dtype, (0, 16)) for level in DENSE[name][0]), strict=True)
        skips = {"skip_cells": name == "Luxonis"}
        results.append(detect(outputs, export="luxonis", quantization=quantization, **options, **skips))
    assert_same(*results)


def test_any_number_of_bins():
    frame = example()
    bins = np.pad(frame.bins.reshape(-1, 4, 16), [(0, 0), (0, 0), (0, 9)], constant_values=-30).reshape(
        -1, 100
    )
    assert_same(detect(frame.levels(bins) + frame.levels(frame.logits), export="split", iou=0.45))
    assert_same(detect(frame.levels(frame.logits, bins), export="split", iou=0.45, num_classes=80))


def test_eight_bins_after_the_classes_need_their_offset():
    sides = np.tile(np.eye(8)[2] * 30 - 30, 4)  # two cells each
    outputs = [np.float32(np.tile([-9, *sides], (8, 8, 1)))]
    outputs[0][3, 4, 0] = 5
    ours = {"export": bd.Export("ours", [bd.Heads("classes distances", iou=0.6, scores="logits")])}
    with refused("cell_offset", "NanoDet"):
        detect(outputs, (64, 64), num_classes=1, **ours)
    for offset, corner in [(0, [16, 8]), (0.5, [20, 12])]:
        found = detect(outputs, (64, 64), num_classes=1, cell_offset=offset, **ours)
        np.testing.assert_allclose(found.xyxy[:, :2], [corner], atol=1e-4)


@pytest.fixture
def people():
    heads = heads_of(capture("yolo11n-pose__bus"))
    return heads, detect(heads, export="split", iou=0.45)


def test_rockchips_pose(people):
    heads, expected = people
    frame, points = Frame(heads), fused_tensor(heads)[:, 5:].reshape(1, 17, 3, 8400)
    found = detect([*frame.levels(frame.bins, frame.logits), points], export="rknn", iou=0.45)
    assert_same(found, expected)
    np.testing.assert_allclose(found.keypoints, expected.keypoints, atol=0.01)


def test_normalised_boxes_beside_keypoints_in_pixels(people):
    fused = fused_tensor(people[0])
    fused[:, :4] /= 640
    for sample in (fused, 0 * fused):
        decoder = bd.Decoder.from_outputs([sample], MODEL, export="ultralytics", task="pose", iou=0.45)
        np.testing.assert_allclose(
            decoder([fused], image_size=MODEL).keypoints, people[1].keypoints, atol=0.01
        )


def test_keypoints_that_could_be_pairs_or_triples_are_counted_by_the_user(people):
    heads, expected = people
    pairs = {
        f"aux{n}": heads[f"aux{n}"].reshape(side, side, 17, 3)[:, :, :12, :2].reshape(side, side, 24)
        for n, side in enumerate((80, 40, 20))
    }
    with refused("keypoints", "8 with a visibility, or 12 without"):
        detect(heads | pairs, export="split")
    found = detect(heads | pairs, export="split", keypoints=12, iou=0.45)
    np.testing.assert_array_equal(found.keypoints[..., :2], expected.keypoints[:, :12, :2])


def test_rockchip_centres_yolox_so_only_its_name_can_tell():
    frame = capture("yolox-nano__bus")
    heads = [nchw(np.dstack([head[..., :4], sigmoid(head[..., 4:])])) for head in heads_of(frame).values()]
    found = detect(heads, (416, 416), frame["original_size"], export="rknn")
    np.testing.assert_allclose(found.xyxy, frame["ref_boxes_xyxy"], atol=0.02)
    with refused("export", "rknn, yolox"):
        detect(heads, (416, 416))


@pytest.mark.parametrize("photo", ["astronaut", "coffee"])
@pytest.mark.parametrize("is_fed_the_model_size", [False, True])
def test_rtdetrs_boxes_in_whichever_size_it_was_fed(photo, is_fed_the_model_size):
    saved = np.load(shared_path(f"families/deimv2-femto__{photo}.npz"))
    outputs, size = {name: saved[name] for name in ("labels", "boxes", "scores")}, saved["original_size"]
    if is_fed_the_model_size:
        outputs["boxes"] = outputs["boxes"] / np.tile(size / 416, 2).astype(np.float32)
    for stated in (None, not is_fed_the_model_size):
        found = detect(outputs, (416, 416), size, export="rtdetr", image_pixels=stated)
        np.testing.assert_allclose(
            found.xyxy, saved["ref_boxes_xyxy"][:3].clip(0, np.tile(size, 2)), atol=0.01
        )


def test_tflites_operator_in_either_order():
    saved = np.load(shared_path("families/ssd-mobilenet-v2-postprocess__coffee.npz"))
    outputs = [saved[f"out{n}"] for n in range(4)]
    for ordered in (outputs, outputs[::-1]):
        found = detect(ordered, (300, 300), saved["original_size"], export="ssd")
        np.testing.assert_allclose(found.xyxy, saved["ref_boxes_xyxy"].clip(0, [600, 400] * 2), atol=0.01)
        np.testing.assert_array_equal(found.class_id, saved["ref_classes"])


@pytest.mark.parametrize("dtype", ["l", "q", "uint32", "uint64", "float64", "uint8"])
def test_class_ids_of_any_type(dtype):
    (count, boxes, scores, labels), export = LISTS["YOLO-NAS's batch"]
    labels = labels.clip(0)
    decoder = bd.Decoder.from_outputs(
        [count[0, 0], boxes, scores, labels.astype(dtype)], MODEL, export=export
    )
    twin = {"l": "q", "q": "l"}.get(dtype, dtype)  # ONNX Runtime's int64 is not NumPy's own.
    assert_same(decoder([count[0, 0], boxes, scores, labels.astype(twin)], image_size=MODEL))


def test_hailo_with_one_class_or_a_few_names():
    assert len(detect([np.float32([[0.1, 0.1, 0.5, 0.5, 0.9]])], export="hailo")) == 1
    lists = [rows if len(rows) else np.empty(0) for rows in LISTS["Hailo's lists"][0]]
    assert detect(lists, export="hailo", names={0: "person"}).class_name == ["41", "60"]


def test_best_classes_of_three_anchors_a_cell():
    rows = np.repeat(DENSE["DeepStream"][0][0], 3, axis=1)
    assert_same(detect([rows], export="deepstream"))


@pytest.mark.parametrize("classes", [1, 2])
def test_older_deepstream_with_few_classes(classes):
    rows = DENSE["older DeepStream"][0][0].copy()
    rows[..., 5] = (rows[..., 5] == 60) * (classes - 1)
    np.testing.assert_allclose(detect([rows], export="deepstream").xyxy[0], FOUND.xyxy[0], atol=0.01)
    with pytest.raises(bd.BoxDecodeError):
        detect([rows], export="ultralytics")
