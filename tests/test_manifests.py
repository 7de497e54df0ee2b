"""The vendor's manifests and configs: their ports, and trained heads that are stored in them."""

import copy
import json
import pickle

import numpy as np
import pytest

import boxdecode as bd
from boxdecode.sources.manifests import read_manifest
from boxdecode.tensors.spec import MlaUnblocked
from tests.support.manifests import (
    BF16,
    CONFIG,
    DECODED,
    DETR,
    MODELS,
    POSE,
    SEGMENTATION,
    SSD,
    YOLOV7,
    YOLOV8,
    expected,
    port_buffers,
    real_tensors,
    tiled,
    vendor_path,
)
from tests.support.shared import capture, heads_of
from tests.support.small import as_corners, detect, plan_for, refused

MODEL = (640, 640)


def opened(name, **options):
    return bd.Decoder.from_manifest(vendor_path(name), **options)


def whole(name, *arguments, **keywords):
    return b"".join(port_buffers(name, *arguments, **keywords))


@pytest.fixture
def edited(tmp_path):
    """The path of one of the files, with some text replaced."""

    def edit(name, old, new):
        text = json.dumps(json.loads(vendor_path(name).read_text()))
        assert old in text
        (tmp_path / name).write_text(text.replace(old, new))
        return tmp_path / name

    return edit


def assert_same(found, other):
    assert len(found)
    np.testing.assert_equal(found.arrays(), other.arrays())


@pytest.mark.parametrize("name", MODELS)
def test_the_ports(name):
    decoder, wanted = opened(name), expected(name)
    decoder(buffer := whole(name), image_size=MODEL)
    plan, start = decoder.plan, 0
    assert list(decoder.model_size) == wanted["model_size"] and len(buffer) == sum(wanted["buffer_bytes"])
    assert [port.name for port in read_manifest(vendor_path(name)).ports] == [
        p["name"] for p in wanted["ports"]
    ]
    for index, (spec, port) in enumerate(zip(plan.inputs, wanted["ports"], strict=True)):
        storage = list(spec.layout.tile if spec.layout else spec.strides)
        assert (list(spec.shape), spec.dtype.name, storage) == (
            port["shape"],
            port["dtype"],
            port["tile"] or port["strides"],
        )
        assert start == sum(wanted["buffer_bytes"][: port["buffer"]]) + port["offset"]
        start += plan.padded_sizes[index]
        scale = port["scale"] and bd.Quantization(float(np.float32(port["scale"])), port["zero_point"])
        assert plan.params.quantization.get(index) == scale
    for key, value in (wanted["inferred_params"] or {}).items():
        assert getattr(plan.params, key) == (
            tuple(bd.Head(*head) for head in value) if key == "heads" else value
        )
    if stated := wanted.get("stated"):
        settings = (
            plan.params.max_detections,
            plan.params.detection_threshold,
            plan.params.nms_iou_threshold or 0,
        )
        assert settings == (stated["topk"], stated["detection_threshold"], stated["nms_iou_threshold"])


@pytest.mark.parametrize("name", MODELS)
def test_trained_heads_give_the_publishers_best_box(name):
    as_published = {"class_agnostic": True, "multi_label": False} if name == SSD else {}
    frame, decoder = capture(f"{MODELS[name]}__astronaut"), opened(name, names="coco", **as_published)
    found = decoder(whole(name), image_size=decoder.model_size)
    best = frame["ref_boxes_model_xyxy"][0].clip(0, frame["model_size"][0]) / frame["model_size"][0]
    # Another model's calibration clips the best scores, so a neighbouring cell may win.
    assert np.abs(found.xyxy / (decoder.model_size * 2) - best).max(axis=1).min() < 0.03
    assert found.class_name[0] == "person" and len(found) <= len(frame["ref_scores"]) + 2
    assert (found.mask is not None, found.keypoints is not None) == (name == SEGMENTATION, name == POSE)


@pytest.mark.parametrize("name", MODELS)
def test_every_way_to_give_the_bytes(name):
    decoder, buffers = opened(name), port_buffers(name)
    buffer, size = b"".join(buffers), (1280, 720)
    found = decoder(buffers, image_size=size)
    for one in (decoder, bd.Decoder.from_toml(decoder.to_toml()), pickle.loads(pickle.dumps(decoder))):
        for given in (buffer, memoryview(buffer), np.frombuffer(buffer, np.int8)[None], [buffer], buffers):
            assert_same(one(given, image_size=size), found)
    outputs = decoder.plan.allocate_outputs()
    count = bd.ExecutionContext(decoder.plan).execute(decoder.plan.split(buffer), outputs, image_size=size)
    np.testing.assert_allclose(as_corners(outputs[0][:count]), found.xyxy, atol=1e-3)
    for wrong in (buffer[:-1], buffer * 2, buffers[:-1], [*buffers[:-1], buffers[-1] * 2], "text", {}, []):
        with pytest.raises(bd.BoxDecodeError):
            decoder(wrong, image_size=size)


def test_tiles_give_what_the_same_dense_tensors_do():
    decoder, buffers = opened(SEGMENTATION), port_buffers(SEGMENTATION)
    dense = list(map(bd.unpack, buffers, decoder.plan.inputs, strict=True))
    options = {"export": "split", "scores": "probabilities", "quantization": decoder.plan.params.quantization}
    assert_same(decoder(buffers, image_size=MODEL), detect(dense, **options))


def test_tiles_without_blocks(edited):
    decoder = bd.Decoder.from_manifest(edited(SEGMENTATION, '"cblock": true', '"cblock": false'))
    blocked = opened(SEGMENTATION)(whole(SEGMENTATION), image_size=MODEL)
    for one in (decoder, bd.Decoder.from_toml(decoder.to_toml())):
        assert_same(one(whole(SEGMENTATION, is_blocked=False), image_size=MODEL), blocked)
    with pytest.raises(bd.BoxDecodeError, match="with channel blocks"):
        bd.Decoder.from_manifest(edited(BF16, '"cblock": true', '"cblock": false'))


def test_packing_agrees_with_plain_loops():
    rng = np.random.default_rng(0)
    for kind, dtype in [(MlaUnblocked, np.int8), (bd.MlaCBlocked, np.int32)] * 20:
        shape, tile = (tuple(rng.integers(1, [7, 7, 70]).tolist()) for _ in range(2))
        array = rng.integers(-(2**31), 2**31, shape).astype(dtype)
        plain = tiled(array, tile, kind is bd.MlaCBlocked)
        assert bd.pack(array, kind(tile)).size == len(plain)
        np.testing.assert_array_equal(bd.unpack(plain, bd.TensorSpec(shape, dtype, layout=kind(tile))), array)


def test_int32_boxes_are_their_real_values():
    decoder, buffers = opened(DETR, confidence=0.1), port_buffers(DETR)
    found = decoder(buffers, image_size=MODEL)
    scores, boxes = map(bd.unpack, buffers, decoder.plan.inputs, strict=True)
    options = {"export": "detr", "box_format": "logits", "confidence": 0.1, "max_detections": 24}
    scales = {0: decoder.plan.params.quantization[0]}
    real = [scores, np.float32((boxes + 127357) / 512)]
    assert_same(found, detect(real, (640, 480), MODEL, quantization=scales, **options))


def test_centres_and_sizes_apart_give_what_the_raw_heads_do():
    arrays = [np.float32(tensor) for tensor in real_tensors(YOLOV7)]
    settings = {"model_input_size": MODEL, "num_classes": 80, "mode": "general"}
    heads = [bd.Head(port, port + 2, sizes_input=port + 1) for port in (0, 3, 6)]
    plan = plan_for(arrays, bd.Params(profile="decoded_v1", heads=heads, **settings))
    count = bd.ExecutionContext(plan).execute(arrays, outputs := plan.allocate_outputs(), image_size=MODEL)
    raw = detect(heads_of(capture("yolov5n__astronaut")), export="yolov5")
    np.testing.assert_allclose(as_corners(outputs[0][:count]), raw.xyxy, atol=1e-3)
    np.testing.assert_allclose(outputs[1][:count], raw.confidence, atol=1e-6)
    with refused("heads", "sizes_input"):
        plan_for(arrays, bd.Params(profile="yolox_v1", heads=heads, **settings))


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        (DECODED, "box_format", "cxcywh"),
        (DETR, "box_format", "logits"),
        (YOLOV7, "roles", ["boxes", "sizes", "scores"] * 3),
    ],
)
def test_what_is_open_is_proven_or_stated(name, option, value):
    decoder, buffer = opened(name), whole(name)
    noise = np.random.default_rng(0).bytes(len(buffer))
    assert "waiting" in repr(decoder)
    for attempt in (bytes(len(buffer)), noise):
        with refused(option):
            decoder(attempt, image_size=MODEL)
    for attempt in (lambda: decoder.plan, decoder.to_toml):
        with refused(option, "does not say"):
            attempt()
    decoder(buffer, image_size=MODEL)
    assert decoder.to_toml() == opened(name, **{option: value}).to_toml()


@pytest.mark.parametrize("name", [DECODED, YOLOV7])
def test_a_scene_without_objects_is_proof_enough(name):
    decoder, tensors = opened(name), [one * (one.shape[2] < 80) for one in real_tensors(name)]
    assert not decoder(whole(name, tensors), image_size=MODEL)
    assert decoder.plan.params.box_format == "cxcywh"


def test_values_can_prove_the_other_reading():
    decoder = opened(DECODED)
    corners = decoder(whole(DECODED, real_tensors(DECODED, corners=True)), image_size=MODEL)
    assert decoder.plan.params.box_format == "xyxy"
    np.testing.assert_allclose(
        corners.xyxy[0], opened(DECODED)(whole(DECODED), image_size=MODEL).xyxy[0], atol=8
    )


def test_scores_go_by_scales_then_names_and_values(edited):
    assert (
        bd.Decoder.from_manifest(edited(YOLOV8, "class_prob", "class_logit")).plan.params.score_activation
        == "identity"
    )
    with refused("scores", "probabilities"):
        opened(YOLOV8, scores="logits")
    logits, decoder = whole(BF16, real_tensors(CONFIG)), opened(BF16)
    assert not decoder(bytes(len(logits)), image_size=MODEL)
    with refused("scores", "give scores='logits'"):
        decoder(logits, image_size=MODEL)
    unnamed = bd.Decoder.from_manifest(edited(BF16, "class_prob", "out"), decode_type="yolov8")
    assert_same(unnamed(logits, image_size=MODEL), opened(BF16, scores="logits")(logits, image_size=MODEL))


def test_what_no_values_show_must_be_stated(edited, tmp_path):
    with refused("decode_type", "yolo26-pose"):
        bd.Decoder.from_manifest(edited(YOLOV8, "bbox_", "out_"))
    twins = write_config(tmp_path, [np.zeros((20, 20, 64))] * 2, 640, "yolov8")
    with refused("roles", "trade places"):
        bd.Decoder.from_manifest(twins)
    assert bd.Decoder.from_manifest(twins, roles={1: "boxes"}, scores="logits").plan.params.heads == (
        bd.Head(1, 0),
    )
    with refused("anchors"):
        bd.Decoder.from_manifest(write_config(tmp_path, [np.zeros((80, 80, 21))], 640, "yolov5"))


@pytest.mark.parametrize(
    ("model", "decode_type", "options"),
    [
        ("yolo26n-pose", "yolo26-pose", {"export": "split"}),
        ("yolov5n", "yolov5", {"export": "yolov5"}),
        ("yolov5n-seg", "yolov5-seg", {"export": "yolov5"}),
        ("yolox-nano", "yolox", {"export": "yolox", "resize": "letterbox", "class_agnostic": False}),
    ],
)
def test_other_decode_types(tmp_path, model, decode_type, options):
    frame = capture(f"{model}__bus")
    heads = [head.astype(np.float16) for head in heads_of(frame).values()]
    path, size = (
        write_config(tmp_path, heads, int(frame["model_size"][0]), decode_type),
        tuple(frame["model_size"]),
    )
    found = bd.Decoder.from_manifest(path)([tiled(head, head.shape) for head in heads], image_size=size)
    assert_same(found, detect(heads, size, **options))


def write_config(folder, heads, side, decode_type):
    config = {"decode_type": decode_type, "model_width": side, "model_height": side}
    for axis, name in enumerate(("height", "width", "depth")):
        config[f"input_{name}"] = config[f"slice_{name}"] = [head.shape[axis] for head in heads]
    config |= {"data_type": ["FP16"] * len(heads), "dq_scale": [1] * len(heads), "dq_zp": [0] * len(heads)}
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "config.json"


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        (CONFIG, '"size": 1209600', '"size": 1209616', "1209616 bytes"),
        (CONFIG, '"num_in_tensor": 6', '"num_in_tensor": 5', "num_in_tensor"),
        (CONFIG, '"yolov8"', '"centernet"', "decode_type"),
        (CONFIG, '"yolov8"', '"yolo26"', "does not fit"),
        (CONFIG, '"num_classes": 80', '"num_classes": 81', "num_classes"),
        (CONFIG, "11.328456438342892", "0", "scale"),
        (CONFIG, '"dq_zp"', '"zp"', "no 'dq_zp'"),
        (YOLOV8, '"align_c16": true', '"align_c16": false', "align_c16"),
        (YOLOV8, "dequantization_transform", "softmax", "softmax"),
        (YOLOV8, "[1, 80, 80, 64]", "[2, 80, 80, 64]", "length 1"),
        (SSD, '"begin": [0, 0, 0, 0]', '"begin": [0, 0, 0, 4]', "begins at 0"),
        (SSD, "}", "", "not valid JSON"),
    ],
)
def test_refusals(edited, name, old, new, words):
    with pytest.raises(bd.BoxDecodeError, match=words):
        bd.Decoder.from_manifest(edited(name, old, new))


def test_a_file_from_any_editor(tmp_path):
    (path := tmp_path / "a.json").write_text(vendor_path(SSD).read_text(), "utf-8-sig", newline="\r\n")
    assert (text := bd.Decoder.from_manifest(path).to_toml()) == opened(SSD).to_toml()
    assert 'ssd_recipe = "mobilenet300"' in text and 'box_format = "cycxhw"' in text


def places(value, path=()):
    yield path
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield from places(child, (*path, key))


@pytest.mark.parametrize("name", [YOLOV8, SSD, DETR])
def test_any_wrong_entry_opens_or_is_refused(name, tmp_path):
    original, rng, refusals = json.loads(vendor_path(name).read_text()), np.random.default_rng(0), 0
    every, wrong = list(places(original))[1:], [None, -1, "x", [], {}, [[1]], 1e99, 10**30, True]
    for _ in range(200):
        *way, key = every[rng.integers(len(every))]
        parent = document = copy.deepcopy(original)
        for step in way:
            parent = parent[step]
        parent[key] = wrong[rng.integers(len(wrong))]
        (tmp_path / name).write_text(json.dumps(document))
        try:
            bd.Decoder.from_manifest(tmp_path / name)
        except bd.BoxDecodeError:
            refusals += 1
    assert refusals > 20


def test_a_config_for_a_batch(edited):
    with refused("batch_size"):
        bd.Decoder.from_manifest(edited(CONFIG, '"batch_size": 1', '"batch_size": 4'))
