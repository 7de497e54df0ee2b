"""`Decoder` gives each publisher's own answer on its trained model."""

import numpy as np
import pytest

import boxdecode as bd
from tests.support.shared import SHIPPED, capture, dequantized, heads_of, scales_of, shared_path, shipped
from tests.support.small import detect

END_TO_END = {"export": "split", "end2end": True}
MODELS = {
    "yolov8n": {"export": "split"},
    "yolov8n-seg": {"export": "split"},
    "yolo11n-pose": {"export": "split"},
    "yolo26n": END_TO_END,
    "yolo26n-seg": END_TO_END,
    "yolo26n-pose": END_TO_END,
    "yolo26n-o2m": {"export": "split"},
    "yolov5n": {"export": "yolov5"},
    "yolov5n-seg": {"export": "yolov5"},
    "yolov6-lite-s": {"export": "yolov6"},
    "yolox-nano": {"export": "yolox", "resize": "letterbox"},
    "detr-resnet-50": {"export": "detr", "box_format": "logits", "resize": "letterbox"},
}
FRAMES = [(model, photo) for model in MODELS for photo in ("astronaut", "bus")]
FRAMES += [("yolov8n", "coffee"), ("yolo11n-pose", "coffee")]


def at_the_references_iou(model):
    has_nms = "end2end" not in MODELS[model] and "detr" not in model
    return MODELS[model] | ({"iou": 0.45, "class_agnostic": False} if has_nms else {})


def assert_is_reference(found, frame):
    np.testing.assert_array_equal(found.class_id, frame["ref_classes"])
    np.testing.assert_allclose(found.confidence, frame["ref_scores"], atol=1e-6)
    np.testing.assert_allclose(found.xyxy, frame["ref_boxes_xyxy"].reshape(-1, 4), atol=0.02)


@pytest.mark.parametrize(("model", "photo"), FRAMES)
def test_boxes_and_keypoints(model, photo):
    frame = capture(f"{model}__{photo}")
    found = detect(
        heads_of(frame), frame["model_size"], frame["original_size"], **at_the_references_iou(model)
    )
    assert_is_reference(found, frame)
    if "pose" in model:
        np.testing.assert_allclose(found.keypoints, frame["ref_keypoints"].reshape(-1, 17, 3), atol=0.02)


@pytest.mark.parametrize(("model", "photo"), [case for case in FRAMES if "seg" in case[0]])
def test_masks_on_the_basis(model, photo):
    frame = capture(f"{model}__{photo}")
    outputs = heads_of(frame)
    plan = bd.Decoder.from_outputs(
        outputs, (640, 640), max_detections=16, **at_the_references_iou(model)
    ).plan
    names = ("head",) if "v5" in model else ("box", "cls", "aux")
    inputs = [*(outputs[f"{name}{level}"] for level in range(3) for name in names), outputs["proto"]]
    buffers = plan.allocate_outputs()
    count = bd.ExecutionContext(plan).execute(inputs, buffers, image_size=(640, 640))
    logits = np.moveaxis(frame["proto"].astype(float) @ frame["ref_mask_coeffs"].T, 2, 0)
    differs = (buffers[4][:count] > 127) != np.unpackbits(frame["ref_masks"], axis=-1)
    assert np.abs(logits[differs]).max(initial=0) < 0.008  # The byte 127 covers logits up to that.


@pytest.mark.parametrize("is_dequantized", [False, True])
@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_frames(name, is_dequantized):
    """The answers were made before quantization, which moves each value by up to half a step."""
    frame = dequantized(shipped(name)) if is_dequantized else shipped(name)
    options = at_the_references_iou(name.split("__")[0])
    options["quantization"] = None if is_dequantized else scales_of(frame)
    found = detect(heads_of(frame), frame["model_size"], frame["image_size"], **options)
    pixels, score = (0.02, 1e-4) if "detr" in name else (1, 0.02)  # DETR's has 16 bits.
    np.testing.assert_array_equal(found.class_id, frame["ref_classes"])
    np.testing.assert_allclose(found.confidence, frame["ref_scores"], atol=score)
    np.testing.assert_allclose(found.xyxy, frame["ref_boxes_xyxy"], atol=pixels)
    if "pose" in name:
        np.testing.assert_allclose(found.keypoints[..., :2], frame["ref_keypoints"][..., :2], atol=1.6)
        np.testing.assert_allclose(found.keypoints[..., 2], frame["ref_keypoints"][..., 2], atol=score)


def test_shipped_masks():
    frame = shipped("yolo26n-seg__astronaut")
    outputs = heads_of(frame)
    options = {"quantization": scales_of(frame), "max_detections": 16, **END_TO_END}
    plan = bd.Decoder.from_outputs(outputs, (640, 640), **options).plan
    inputs = [outputs[f"{name}{level}"] for level in range(3) for name in ("box", "cls", "aux")]
    buffers = plan.allocate_outputs()
    count = bd.ExecutionContext(plan).execute([*inputs, outputs["proto"]], buffers, image_size=(640, 640))
    ours, theirs = buffers[4][:count] > 127, np.unpackbits(frame["ref_masks"], axis=-1) > 0
    assert (ours & theirs).sum() > 0.99 * (ours | theirs).sum()


@pytest.mark.parametrize("photo", ["astronaut", "bus"])
def test_ssd_mobilenet(photo):
    """Its 8-bit scores tie, and the publisher breaks ties its own way, so the order is left out."""
    frame = capture(f"ssd-mobilenet-v1__{photo}")
    outputs = {name: frame[name] for name in ("box_flat", "score_flat")}
    found = detect(
        outputs,
        (300, 300),
        export="ssd",
        ssd_recipe="mobilenet300",
        priors=frame["anchors"][:, [1, 0, 3, 2]],
        scores="probabilities",
        quantization={name: frame[f"{name}_quant"] for name in outputs},
        iou=0.45,
        class_agnostic=True,  # as in the TFLite operator, which made the reference
        multi_label=False,
    )
    np.testing.assert_allclose(found.confidence, frame["ref_scores"], atol=1e-6)
    distances = np.abs(found.xyxy[:, None] - frame["ref_boxes_model_xyxy"].clip(0, 300)).max(axis=2)
    assert distances.min(axis=1).max() < 0.02
    np.testing.assert_array_equal(found.class_id - 1, frame["ref_classes"][distances.argmin(axis=1)])


def test_ssd_mobilenet_levels_find_the_same_best_object():
    frame = capture("ssd-mobilenet-v1__bus")
    outputs = heads_of(frame)
    found = detect(outputs, (300, 300), quantization={name: frame[f"{name}_quant"] for name in outputs})
    assert found.class_id[0] == frame["ref_classes"][0] + 1
    np.testing.assert_allclose(found.xyxy[0], frame["ref_boxes_model_xyxy"][0].clip(0, 300), atol=3)


def litert_details(scale=0.0, zero_point=0):
    """A float tensor has a scale of 0, and empty lists."""
    scales, zero_points = ([scale], [zero_point]) if scale else ([], [])
    lists = {"scales": np.float32(scales), "zero_points": np.int32(zero_points)}
    return {"name": "Identity", "quantization": (scale, int(zero_point)), "quantization_parameters": lists}


@pytest.mark.parametrize(
    ("model", "options", "score"),
    [("int8", {}, 0.892), ("person", {}, 0.949), ("pose", {"task": "pose"}, 0.915)],
)
def test_tflite_captures(model, options, score):
    saved = np.load(shared_path(f"models/yolo11n-{model}_256_tflite__astronaut.npz"))
    outputs = [saved["output0"]]
    details = [litert_details(*saved["output0_quant"].tolist()) if model == "int8" else litert_details()]
    found = detect(outputs, (256, 256), (512, 512), export="ultralytics", quantization=details, **options)
    left, top, right, bottom = found.xyxy[0]
    assert [(left + right) / 2, (top + bottom) / 2, right - left] == pytest.approx([190, 261, 346], abs=5)
    assert found.confidence[0] == pytest.approx(score, abs=0.001)
    if model == "pose":
        assert found.keypoints[0, 0, :2] == pytest.approx([222, 128], abs=10)  # her nose
