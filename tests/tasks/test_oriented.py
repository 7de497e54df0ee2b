"""Oriented boxes: Ultralytics' answers, the vendor's case, and a plain all-pairs NMS."""

import json
import pickle
import struct

import numpy as np
import onnxruntime
import pytest
import supervision
from PIL import Image

import boxdecode as bd
from boxdecode.cli import main
from tests.support import reference
from tests.support.exports import nchw
from tests.support.models import write_model
from tests.support.shared import shared_path
from tests.support.small import decode, detect, one_cell, plan_for, refused

SPLIT, ROWS = {"export": "split"}, {"export": "ultralytics"}
MODELS = {
    "yolov8n-obb-tuned": SPLIT,
    "yolo26n-obb-tuned-o2m": SPLIT | {"angle": "raw"},
    "yolo26n-obb-tuned": SPLIT | {"angle": "raw", "end2end": True},
    "yolo26n-obb-dota": SPLIT | {"angle": "sigmoid", "end2end": True},
    "yolov8n-obb-tuned-fused": ROWS,
    "yolov8n-obb-tuned-nms": ROWS,
    "yolo26n-obb-tuned-rows": ROWS,
    "yolo26n-obb-dota-rows": ROWS,
}
FRAMES = [f"{model}__junction-{photo}" for model in MODELS for photo in "ab"]
FRAMES += ["yolov8n-obb-pothole__chelsea", "yolov8n-obb-pothole__gravel"]


def load(name):
    saved = dict(np.load(shared_path(f"families/{name}.npz")))
    return saved, {key: saved[key] for key in saved if key[:-1] in ("box", "cls", "angle", "output")}


def assert_is_reference(found, saved, prefix):
    """Equal scores may come in any order, and any of them may be the last."""
    np.testing.assert_allclose(found.confidence, saved[f"{prefix}scores"], atol=1e-6)
    gaps = np.abs(found.xywhr[:, None] - saved[f"{prefix}xywhr"]).max(axis=2)
    gaps[found.class_id[:, None] != saved[f"{prefix}classes"]] = np.inf
    is_sure = found.confidence > found.confidence[-1] if len(found) == 300 else slice(None)
    assert gaps.min(axis=1)[is_sure].max() < 0.01
    np.testing.assert_allclose(
        found.corners[is_sure], saved[f"{prefix}corners"][gaps.argmin(axis=1)][is_sure], atol=0.01
    )


@pytest.mark.parametrize(("prefix", "confidence", "iou"), [("ref_", 0.25, 0.45), ("ref_low_", 0.01, 0.7)])
@pytest.mark.parametrize("name", FRAMES)
def test_the_publishers_answers(name, prefix, confidence, iou):
    (saved, outputs), options = load(name), MODELS.get(name.split("__")[0], ROWS)
    has_nms = not ("end2end" in options or "rows" in name or "nms" in name)
    options = options | {"task": "oriented", "confidence": confidence, "iou": iou if has_nms else "auto"}
    found = detect(outputs, saved["model_size"], saved["original_size"], **options)
    assert_is_reference(found, saved, prefix)
    hull = np.hstack([found.corners.min(axis=1), found.corners.max(axis=1)])
    np.testing.assert_allclose(found.xyxy, hull.clip(0, found.image_size * 2), atol=0.1)


@pytest.mark.parametrize("name", ["yolov8n-obb-tuned", "yolov8n-obb-tuned-fused", "yolo26n-obb-tuned-rows"])
def test_the_task_is_asked_for(name):
    saved, outputs = load(f"{name}__junction-a")
    with refused("task", "task='oriented'"):
        detect(outputs, saved["model_size"], **MODELS[name])


def test_yolo26s_angle_is_stated_or_comes_from_the_model(tmp_path):
    saved, outputs = load("yolo26n-obb-tuned__junction-a")
    with refused("angle", "sigmoid or in raw radians"):
        detect(outputs, saved["model_size"], export="split", task="oriented")
    metadata = {"task": "obb", "names": str(list("abcdefghijklmno")), "end2end": "True", "head": "OBB26"}
    decoder = bd.Decoder.from_onnx(write_model(tmp_path / "m.onnx", (768, 448), outputs, **metadata))
    assert_is_reference(decoder(outputs, image_size=saved["original_size"]), saved, "ref_")


@pytest.mark.parametrize("name", FRAMES[:8])
def test_the_other_rule_for_the_angle_is_refused(name):
    (saved, outputs), options = load(name), MODELS[name.split("__")[0]]
    right, wrong = ("raw", "sigmoid") if options.get("angle") == "raw" else ("sigmoid", "raw")
    with refused("angle", f"angle='{right}'"):
        detect(outputs, saved["model_size"], task="oriented", **options | {"angle": wrong})


@pytest.mark.parametrize("name", FRAMES[:8])
def test_a_joined_angle_is_not_taken_for_a_class(name):
    (saved, outputs), options = load(name), MODELS[name.split("__")[0]]
    axis, roles = 3 if outputs["angle0"].shape[3] == 1 else 1, ("box", "cls", "angle")
    joined = [np.concatenate([outputs[role + n] for role in roles], axis) for n in "012"]
    with pytest.raises(bd.BoxDecodeError, match="task='oriented'"):
        detect(joined, saved["model_size"])
    options = options | {"task": "oriented", "iou": "auto" if "end2end" in options else 0.45}
    assert_is_reference(detect(joined, saved["model_size"], saved["original_size"], **options), saved, "ref_")


def test_a_real_export_through_the_command(capsys, tmp_path):
    model, photo = shared_path("models/yolov8n-obb-tuned.onnx"), shared_path("photos/junction-a.jpg")
    assert main(["run", str(model), str(photo), "--iou", "0.45", "--draw", str(tmp_path)]) == 0
    record, decoder = json.loads(capsys.readouterr().out), bd.Decoder.from_onnx(model, iou=0.45)
    canvas, transform = bd.letterbox(Image.open(photo), (768, 544))
    outputs = onnxruntime.InferenceSession(model).run(None, {"images": np.float32(nchw(canvas)) / 255})
    found, expected = decoder(outputs, transform=transform), load("yolov8n-obb-tuned-fused__junction-a")[0]
    assert [row["corners"] for row in record["detections"]] == found.corners.tolist()
    assert np.median(np.abs(found.xywhr[:, None] - expected["ref_xywhr"]).max(axis=2).min(axis=1)) < 0.5
    assert (np.asarray(Image.open(record["picture"])) != np.asarray(Image.open(photo))).any()


@pytest.mark.parametrize("seed", range(40))
def test_nms_equals_all_pairs(seed):
    rng = np.random.default_rng(seed)
    sizes = np.exp(
        rng.uniform(0, rng.choice([2, 4, 7]), (500, 1)) + rng.uniform(0, rng.choice([0.3, 3]), (500, 2))
    )
    boxes = np.float32(
        np.column_stack([rng.uniform(-9, rng.choice([60, 900]), (500, 2)), sizes, rng.normal(0, 2, 500)])
    )
    scores = np.float32(np.eye(3)[rng.integers(0, 3, 500)] * np.linspace(0.9, 0.3, 500)[:, None])
    iou, agnostic = rng.choice([0, 0.01, 0.3, 0.45, 0.7, 0.95, 1]), bool(seed % 2)
    params = {
        "profile": "decoded_v1",
        "task": "oriented",
        "mode": "general",
        "heads": [bd.Head(0, 1, None, 2)],
    }
    params |= {"nms_iou_threshold": iou, "class_agnostic": agnostic, "max_detections": 500}
    kept = decode([boxes[None, :, :4], scores[None], boxes[None, :, 4:]], **params)[3]
    labels = scores.argmax(axis=1) * (not agnostic)
    overlaps = np.triu((reference.probiou(boxes[:, None], boxes) > iou) & (labels[:, None] == labels), 1)
    np.testing.assert_allclose(kept, boxes[~overlaps.any(axis=0)], atol=1e-3)


def vendors_frame():
    arrays = [np.zeros((side, side, width), np.float32) for width in (64, 2, 1) for side in (8, 4, 2)]
    for scores in arrays[3:6]:
        scores[:] = -20
    arrays[3][0, [0, 1, 2], [0, 0, 1]] = 8, 7, 6
    heads = [bd.Head(level, 3 + level, auxiliary_input=6 + level) for level in range(3)]
    params = {"profile": "yolo_dfl_v1", "task": "oriented", "model_input_size": (64, 64), "num_classes": 2}
    params |= {
        "transform": bd.Transform((200, 200), 0.5, (-5, 5)),
        "nms_iou_threshold": 0.5,
        "max_detections": 4,
    }
    return arrays, bd.Params(heads=heads, **params)


def test_the_vendors_case_and_payload():
    arrays, params = vendors_frame()
    plan = pickle.loads(pickle.dumps(plan_for(arrays, params)))
    outputs = plan.allocate_outputs()
    assert bd.ExecutionContext(plan).execute(arrays, outputs) == 2
    payload = bd.wire.encode_oriented(outputs)
    assert struct.unpack("<IHH6I", payload[:32]) == (0x3156424F, 1, 32, 160, 2, 4, 32, 32, 0)
    assert struct.unpack("<6fiI", payload[32:64]) == pytest.approx(
        (18, -2, 240, 240, np.pi / 4, 0.99966, 0, 0), abs=1e-3
    )
    assert payload[96:] == bytes(64)
    for decoded, index in zip(bd.wire.decode_oriented(payload, 4), (4, 1, 2, 3), strict=True):
        np.testing.assert_array_equal(decoded, outputs[index])
    with refused("payload", "header"):
        bd.wire.decode_oriented(bytes(160), 4)


def test_the_devices_yolo26_is_strict_and_keeps_negative_sizes():
    arrays = [*one_cell((8, 8), 1, 1, [-1, 1, -1, 1], 2), np.full((8, 8, 1), 0.5, np.float32)]
    arrays[0][5, 5], arrays[1][5, 5] = 1, 0
    params = {
        "profile": "yolo26_v1",
        "task": "oriented",
        "heads": [bd.Head(0, 1, None, 2)],
        "detection_threshold": 0.5,
    }
    assert decode(arrays, **params)[3].tolist() == [[120, 120, -160, 160, 0.5]]
    assert decode(arrays, mode="general", angle="raw", **params)[3].tolist() == [[440, 440, 160, 160, 0.5]]
    with refused("angle"):
        decode(arrays, mode="general", **params)
    with refused("nms_iou_threshold", "no NMS"):
        decode(arrays, nms_iou_threshold=0.45, **params)


def turned(image_size=(1280, 720), **options):
    rows = np.float32([[[320, 320, 100, 20, 0.9, 3, np.pi / 2], [600, 200, 100, 20, 0.8, 1, 0]]])
    return detect([rows], (640, 640), image_size, export="ultralytics", task="oriented", **options)


def test_a_stretched_image_is_refused():
    with refused("resize", "rectangle"):
        turned(resize="stretch")
    assert len(turned((90, 90), resize="stretch")) == 2
    decoder = bd.Decoder.from_outputs(rows := [np.zeros((1, 9, 7), "f")], (768, 448), task="oriented", **ROWS)
    assert not decoder(rows, transform=bd.Transform((1280, 723), (0.6, 433 / 723)))  # a side rounded down


def test_results_in_every_form():
    found = turned()
    np.testing.assert_allclose(found.xyxy, [[620, 260, 660, 460], [1100, 100, 1280, 140]], atol=1e-3)
    np.testing.assert_allclose(found.corners[1], [[1300, 140], [1300, 100], [1100, 100], [1100, 140]])
    assert pickle.loads(pickle.dumps(found[::-1])).xywhr[0].tolist() == found.xywhr[1].tolist()
    assert found[:0].corners.shape == (0, 4, 2)
    np.testing.assert_array_equal(
        found.to_supervision().data[supervision.config.ORIENTED_BOX_COORDINATES], found.corners
    )
    assert found.to_coco(1, range(4))[1]["segmentation"] == [found.corners[1].ravel().tolist()]
    for edited in (found.xyxy, found.xywhr, found.corners):
        with pytest.raises(ValueError, match="read-only"):
            edited += 1
