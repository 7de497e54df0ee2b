"""Real heads, rearranged into every form that exporters emit, give one result."""

import numpy as np
import pytest

import boxdecode as bd
from tests.support.exports import fused_tensor, nchw, sigmoid, with_probabilities
from tests.support.shared import capture, heads_of
from tests.support.small import detect, refused
from tests.support.storage import encode

MODEL, IMAGE = (640, 640), (810, 1080)
DFL_MODELS = {"yolov8n": {}, "yolo11n-pose": {"task": "pose"}, "yolov8n-seg": {}}


def decode(outputs, model_size=MODEL, **options):
    return detect(outputs, model_size, IMAGE, **options)


def blank_decoder(outputs, model_size=MODEL, **options):
    """Built from zeros of the same shapes."""
    if isinstance(outputs, dict):
        zeros = {name: np.zeros_like(output) for name, output in outputs.items()}
    else:
        zeros = [np.zeros_like(output) for output in outputs]
    return bd.Decoder.from_outputs(zeros, model_size, **options)


def decode_after_zeros(outputs, model_size=MODEL, **options):
    return blank_decoder(outputs, model_size, **options)(outputs, image_size=IMAGE)


def assert_same(found, expected, pixels=0.02):
    assert len(expected) > 0
    np.testing.assert_array_equal(found.class_id, expected.class_id)
    np.testing.assert_allclose(found.xyxy, expected.xyxy, atol=pixels)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=pixels / 20)
    if expected.keypoints is not None:
        np.testing.assert_allclose(found.keypoints, expected.keypoints, atol=pixels)
    if expected.mask is not None:
        assert (found.mask != expected.mask).mean() <= pixels / 100


def assert_blank_agrees_or_refuses(outputs, expected, model_size=MODEL, **options):
    try:
        found = decode_after_zeros(outputs, model_size, **options)
    except bd.BoxDecodeError:
        return
    assert_same(found, expected)


@pytest.fixture(params=DFL_MODELS)
def model(request):
    heads = heads_of(capture(f"{request.param}__bus"))
    return heads, decode(heads, export="split"), DFL_MODELS[request.param]


@pytest.mark.parametrize("export", ["split", None])
def test_split_heads_in_any_order_and_axis_order(model, export):
    heads, expected, _ = model
    rng = np.random.default_rng(0)
    for arrange in (nchw, lambda array: array[None], np.asarray):
        outputs = [arrange(heads[name]) for name in rng.permutation(list(heads))]
        assert_same(decode(outputs, export=export), expected, 0)
        assert_blank_agrees_or_refuses(outputs, expected, export=export)


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_fused(model, normalized, is_transposed):
    heads, expected, options = model
    fused = fused_tensor(heads, normalized)
    outputs = [fused.transpose(0, 2, 1).copy() if is_transposed else fused]
    if "proto" in heads:
        outputs.insert(0, heads["proto"][None] if normalized else nchw(heads["proto"]))
    assert_same(decode(outputs, export="ultralytics", **options), expected)
    assert_same(decode(outputs, **options), expected)
    blank = blank_decoder(outputs, export="ultralytics", **options)
    assert "first real frame" in repr(blank)
    assert_same(blank(outputs, image_size=IMAGE), expected)
    assert f"normalized={normalized}" in repr(blank)


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("keypoints", [17, 4])
def test_pose_is_never_taken_for_detection(keypoints, normalized):
    fused = fused_tensor(heads_of(capture("yolo11n-pose__bus")), normalized)[:, : 5 + 3 * keypoints]
    with refused("task"):
        decode([fused], export="ultralytics")
    with refused("task"):
        decode_after_zeros([fused], export="ultralytics")
    found = decode([fused], export="ultralytics", task="pose", keypoints=keypoints)
    assert found.keypoints.shape == (4, keypoints, 3)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_quantized_tflite(dtype):
    fused = fused_tensor(heads_of(capture("yolov8n__astronaut")), normalized=True)
    codes, quantization = encode(fused, dtype)
    values = (codes.astype(np.float32) - quantization.zero_point) * quantization.scale
    found = decode([codes], export="ultralytics", quantization=[quantization])
    assert_same(found, decode([values], export="ultralytics"))


def test_rockchip(model):
    heads, expected, options = model
    heads = with_probabilities(heads)
    arrays = list(heads.values())
    if options.get("task") != "pose":
        arrays += [heads[f"cls{level}"].sum(axis=2, keepdims=True).clip(0, 1) for level in range(3)]
    assert_same(decode([nchw(array) for array in arrays], export="rknn", iou=0.7, **options), expected)


def test_hailo(model):
    heads, expected, _ = model
    pairs = [encode(array, "uint16") for array in reversed(with_probabilities(heads).values())]
    outputs, quantization = [array[None] for array, _ in pairs], [entry for _, entry in pairs]
    assert_same(decode(outputs, export="hailo", quantization=quantization), expected, 0.1)


@pytest.mark.parametrize("decode_by", [decode, decode_after_zeros])
def test_probabilities_are_not_taken_for_logits(model, decode_by):
    with refused("scores", "probabilities"):
        decode_by(with_probabilities(model[0]), export="split")


@pytest.mark.parametrize("classes", [1, 2, 4, 32, 64])
@pytest.mark.parametrize("name", ["yolov8n", "yolov8n-seg"])
def test_custom_class_counts(name, classes):
    heads = heads_of(capture(f"{name}__bus"))
    heads |= {f"cls{level}": heads[f"cls{level}"][..., :classes].copy() for level in range(3)}
    by_prefix = {"box": "boxes", "cls": "scores", "aux": "coefficients", "pro": "basis"}
    roles = {key: by_prefix[key[:3]] for key in heads}
    expected = decode(heads, export="split", roles=roles)
    assert expected.num_classes == classes
    fused = [fused_tensor(heads), *([nchw(heads["proto"])] if "proto" in heads else [])]
    assert_same(decode(fused, export="ultralytics"), expected)
    assert_same(decode_after_zeros(fused, export="ultralytics"), expected)
    if classes == 64 or (classes == 32 and "proto" in heads):
        with refused("roles", "cannot be told apart"):
            decode(heads, export="split")
    else:
        assert_same(decode(heads, export="split"), expected)


@pytest.mark.parametrize("name", ["yolov5n", "yolov5n-seg"])
def test_yolov5_forms(name):
    heads = heads_of(capture(f"{name}__bus"))
    expected, basis = decode(heads, export="yolov5"), [nchw(heads.pop("proto"))] if "seg" in name else []
    grouped = [array.reshape(*array.shape[:2], 3, -1).astype(np.float32) for array in heads.values()]
    assert_same(decode([*map(nchw, heads.values()), *basis], export="yolov5"), expected, 0)
    planes = [np.moveaxis(level, 2, 0)[None].copy() for level in grouped]
    assert_same(decode([*basis, *planes[::-1]], export="yolov5"), expected, 0)
    parts = [part for level in grouped for part in (sigmoid(level[..., :85]), level[..., 85:]) if part.size]
    activated = [nchw(part.reshape(*part.shape[:2], -1)) for part in parts]
    for export in ("rknn", "hailo"):
        assert_same(decode([*activated, *basis], export=export, anchors="yolov5"), expected)
        with refused("anchors"):
            decode([*activated, *basis], export=export)

    rows = []
    for level, sizes in zip(grouped, capture(f"{name}__bus")["anchors"], strict=True):
        level[..., :85] = sigmoid(level[..., :85])
        cells = np.indices(level.shape[:2]).T[:, :, None]
        level[..., :2] = (2 * level[..., :2] - 0.5 + cells) * 640 / len(level)
        level[..., 2:4] = (2 * level[..., 2:4]) ** 2 * sizes
        rows.append(level.reshape(-1, level.shape[3]))
    fused = np.concatenate(rows)[None]
    for export in ("yolov5", None):
        assert_same(decode([fused, *basis], export=export), expected)
    assert_same(decode([fused, *planes, *basis], export="yolov7"), expected)
    fused[..., :4] /= 640
    assert_same(decode([fused, *basis], export="yolov5"), expected)


def test_raw_anchored_heads_do_not_prove_their_anchors():
    frame = capture("yolov5n__bus")
    with refused("export", "yolov7"):
        decode(heads_of(frame))
    found = decode(heads_of(frame), export="yolov7", anchors=frame["anchors"])
    assert_same(found, decode(heads_of(frame), export="yolov5"))
    with refused("anchors"):
        decode([frame["head1"], frame["head2"]], export="yolov5")


def test_yolox_forms():
    heads = list(heads_of(capture("yolox-nano__bus")).values())
    expected = decode(heads, (416, 416), export="yolox")
    split = [nchw(part) for head in heads for part in np.split(head, [4, 5], axis=2)]
    assert_same(decode(split, (416, 416), export="yolox"), expected, 0)
    levels = [np.dstack([head[..., :4], sigmoid(head[..., 4:])]) for head in heads]
    flat = np.concatenate([level.reshape(-1, 85) for level in levels])[None]
    for export in ("yolox", None):
        assert_same(decode([flat], (416, 416), export=export), expected)
    with pytest.raises(bd.BoxDecodeError):
        decode([flat], (416, 416), export="ultralytics")


def test_hugging_face_detr_and_the_sigmoid_top_k():
    frame = capture("detr-resnet-50__bus")
    outputs = {
        "logits": frame["cls0"][None],
        "pred_boxes": frame["box_sigmoid"][None],
        "last_hidden_state": np.zeros((1, 100, 256), np.float32),
    }
    found = detect(outputs, (800, 800), (1600, 800), export="detr")
    expected = frame["ref_boxes_model_xyxy"].clip(0, 800)
    np.testing.assert_allclose(found.xyxy / [2, 1, 2, 1], expected, atol=0.02)
    with refused("box_format", "logits"):
        decode([frame["cls0"], frame["box0"]], export="detr")
    with refused("export", "x or y first"):
        decode(outputs)
    with refused("outputs['logits']", "see an object"):
        decode(outputs, export="rtdetr")
    outputs["logits"] = (frame["cls0"][:, :-1] - frame["cls0"][:, -1:])[None]
    best = np.sort(sigmoid(outputs["logits"]), axis=None)[::-1][:150]
    for export in ("rtdetr", "detr"):
        found = decode(outputs, export=export, max_detections=150, confidence=0)
        np.testing.assert_allclose(found.confidence, best, atol=1e-6)


def selected_rows(is_rtdetr):
    rng = np.random.default_rng(0)
    centres, sizes = rng.uniform(0.3, 0.7, (300, 2)), rng.uniform(0.05, 0.5, (300, 2))
    boxes = [centres, sizes] if is_rtdetr else [centres - sizes / 2, centres + sizes / 2]
    rows = np.column_stack([*boxes, np.linspace(0.9, 0, 300), rng.integers(0, 80, 300)])
    return rows.astype(np.float32)[None]


def test_rtdetr_is_never_mistaken_for_end_to_end_yolo():
    rtdetr, corners, export = selected_rows(True), selected_rows(False), "ultralytics"
    found = decode([rtdetr], export=export)
    np.testing.assert_allclose(found.xyxy, corners[0, : len(found), :4] * (IMAGE * 2), atol=0.01)
    assert_blank_agrees_or_refuses([rtdetr], found, export=export)
    letterboxed = decode([corners], export=export)
    np.testing.assert_allclose(letterboxed.xyxy[:, 1], found.xyxy[:, 1], atol=0.01)
    assert not np.allclose(letterboxed.xyxy, found.xyxy, atol=1)
    corners[..., :4] *= 640
    corners[:, 5:] = 0
    assert_same(decode([corners], export=export), letterboxed[:5])


def test_listed_class_ids_must_exist():
    decoder = bd.Decoder.from_outputs([selected_rows(True)], MODEL, export="rtdetr", num_classes=3)
    with refused("outputs[0]", "num_classes"):
        decoder([selected_rows(True)], image_size=IMAGE)


def test_a_wrong_model_size_is_refused():
    heads = heads_of(capture("yolov8n__bus"))
    with refused("model_size", "8400"):
        decode([fused_tensor(heads)], (640, 384), export="ultralytics")
    with refused("outputs", "model_size"):
        decode(heads, (640, 384), export="split")


@pytest.mark.parametrize("size", [(320, 320), (1280, 1280)])
def test_half_or_twice_the_model_size_is_refused(size):
    with refused("model_size", "model_size=(640, 640)"):
        decode([fused_tensor(heads_of(capture("yolov8n__bus")))], size, export="ultralytics")


def test_decoded_yolox_is_not_taken_for_a_model_with_one_more_class():
    heads = [head.astype(np.float32) for head in heads_of(capture("yolox-nano__bus")).values()]
    expected, rows = decode(heads, (416, 416), export="yolox"), []
    for head in heads:
        centres, sizes = head[..., :2] + np.indices(head.shape[:2]).T, np.exp(head[..., 2:4])
        boxes = np.dstack([centres, sizes]) * 416 / len(head)
        rows.append(np.dstack([boxes, sigmoid(head[..., 4:])]).reshape(-1, 85))
    outputs = [np.concatenate(rows, dtype=np.float32)[None]]
    for export in ("yolox", None):
        assert_same(decode(outputs, (416, 416), export=export), expected)
    assert_same(decode_after_zeros(outputs, (416, 416), export="yolox"), expected)
    with refused("outputs[0]", "objectness"):
        decode(outputs, (416, 416), export="ultralytics")


def test_other_keypoint_counts_are_not_guessed():
    with refused("keypoints"):
        decode([np.zeros((1, 68, 8400), np.float32)], export="ultralytics", task="pose")


def test_noise_as_a_warm_up_does_not_silence_real_frames():
    noise = np.random.default_rng(0).random((1, 84, 8400), np.float32)
    with refused("outputs[0]", "8400 of its 8400 anchors"):
        bd.Decoder.from_outputs([noise], MODEL, export="ultralytics")
    decoder = bd.Decoder.from_outputs(
        [noise * np.float32([1] * 5 + [0] * 79)[:, None] / 3], MODEL, export="ultralytics", normalized=True
    )
    with refused("outputs[0]", "read as normalised"):
        decoder([fused_tensor(heads_of(capture("yolov8n__bus")))], image_size=IMAGE)


@pytest.mark.parametrize("shape", [(84, 10), (84, 100), (100, 84), (10, 6)])
def test_a_hand_made_tensor_with_one_box(shape):
    tensor = np.zeros((1, *shape), np.float32)
    rows = tensor[0].T if shape[0] == 84 else tensor[0]
    rows[0, :6] = (75, 75, 125, 125, 0.9, 3) if shape[1] == 6 else (100, 100, 50, 50, 0.9, 0)
    assert detect([tensor], export="ultralytics").xyxy.tolist() == [[75, 75, 125, 125]]
