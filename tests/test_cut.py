"""`bd.cut`, on trained models and on graphs whose rules are chosen here."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import QuantFormat
from onnxruntime.transformers.float16 import convert_float_to_float16

import boxdecode as bd
from tests.support.decoding_graphs import SIZE, write_anchor_free, write_yolov5
from tests.support.models import quantize, take_off_last_nodes, write_model
from tests.support.shared import ROOT, shared_path
from tests.support.small import refused

COFFEE = ROOT / "examples/coffee.png"
ANCHORS = [
    [[7, 9.5], [15, 11], [12, 25]],
    [[31, 20.25], [27, 44], [50, 38]],
    [[61, 83], [99, 70], [120, 111]],
]
FACES = {"model_size": (320, 320)}
TRAINED = {
    "yolov8n_384x640": ("yolo_dfl_v1", 6, {}),
    "yolo11n-pose": ("yolo_dfl_v1", 9, {}),
    "yolo26n-seg_end2end": ("yolo26_v1", 10, {}),
    "yolov8n-seg_int8": ("yolo_dfl_v1", 10, {}),
    "yolov8n-obb-tuned": ("yolo_dfl_v1", 9, {}),
    "yolox_nano": ("yolox_v1", 9, {"export": "yolox"}),
    "deimv2-femto": ("detr_v1", 2, {}),
    "retinaface_mnet025": ("retinaface_v1", 9, FACES | {"export": "retinaface", "anchors": "retinaface"}),
    "yunet_s_dynamic": ("yunet_v1", 12, FACES | {"export": "yunet"}),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_alike(found, expected, pixels=0.01):
    assert len(expected) and found.class_name == expected.class_name
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-5)
    for name in ("xyxy", "keypoints", "corners"):
        if getattr(expected, name) is not None:
            np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=pixels)
    if expected.mask is not None:
        assert (found.mask != expected.mask).mean() < 0.002


def assert_cut_is_alike(model, **options):
    """On a frame that the cut has not seen, and with the scores that seeded weights give."""
    done, keep = bd.cut(model, "heads.onnx", **options), {"confidence": 1e-4, "max_detections": 3}
    assert_alike(bd.Detector("heads.onnx", **keep)(COFFEE), bd.Detector(model, **keep)(COFFEE))
    return done


def without_names(source):
    graph = (model := onnx.load(source)).graph
    numbers = {tensor.name: tensor.name for tensor in graph.input}
    for node in graph.node:
        node.name = ""
        for names in (node.input, node.output):
            names[:] = [name and numbers.setdefault(name, str(len(numbers))) for name in names]
    for tensor in [*graph.initializer, *graph.output, *graph.value_info]:
        tensor.name = numbers.get(tensor.name, tensor.name)
    onnx.save(model, "nameless.onnx")
    return "nameless.onnx"


@pytest.mark.parametrize(
    ("name", "is_reshaped"),
    [*((name, True) for name in TRAINED), ("deimv2-femto", False), ("yunet_s_dynamic", False)],
)
def test_trained_models(name, is_reshaped):
    """Any form is made from the proven reading of the raw heads, so a reshaped cut checks that too."""
    profile, outputs, options = TRAINED[name]
    model, form = shared_path(f"models/{name}.onnx"), {}
    if is_reshaped:
        form = {"axis_order": "channels_first" if "deim" in name else "channels_last"}
        form["scores"] = "logits" if "retinaface" in name else "probabilities"
    done = bd.cut(without_names(model), "heads.onnx", **form, **options)
    assert (done.decoder.plan.params.profile, len(done.outputs)) == (profile, outputs)
    assert done.decoder.fill == (0 if "yunet" in name else 114)
    assert done.proof.clear_rows >= 300 and done.proof.score < (1e-3 if "yunet" in name else 1e-5)
    assert done.proof.pixels < (8 if "int8" in name else 0.01)
    onnx.checker.check_model("heads.onnx")

    photo = shared_path("photos/junction-a.jpg" if "obb" in name else "photos/astronaut.png")
    detector, expected = bd.Detector("heads.onnx"), bd.Detector(model, **options)(photo)
    tensors, transform = detector.outputs(photo)
    found = detector.decoder(tensors, transform=transform)
    assert_alike(found, expected, pixels=3 if "int8" in name else 0.01)
    assert [(one.name, one.shape) for one in done.outputs] == [
        (key, one.shape) for key, one in tensors.items()
    ]
    assert_alike(bd.Decoder.load("heads.toml")(list(tensors.values()), transform=transform), found)
    scores = [tensors[one.name] for one in done.outputs if "scores" in one.roles]
    assert all(one.min() >= 0 for one in scores) == (form.get("scores") == "probabilities")
    boxes = next(one for one in done.outputs if one.roles == ["boxes"])
    assert boxes.shape[-1 if is_reshaped != ("deim" in name) else 1] in (4, 8, 64)


@pytest.mark.parametrize("form", [{}, {"scores": "probabilities", "axis_order": "nhwc"}])
@pytest.mark.parametrize(("per_cell", "classes"), [(3, 3), (3, 80), (2, 1)])
def test_custom_yolov5_anchors_are_measured(per_cell, classes, form):
    anchors = np.array(ANCHORS)[:, :per_cell]
    model = write_yolov5("model.onnx", anchors, classes)
    if per_cell == 3:
        assert_cut_is_alike(model, **form)
    else:
        bd.cut(model, "heads.onnx", **form)
    np.testing.assert_array_equal(bd.Decoder.from_onnx("heads.onnx").plan.params.anchors, anchors)
    np.testing.assert_array_equal(bd.Decoder.load("heads.toml").plan.params.anchors, anchors)


def test_an_output_of_ones_own_form():
    anchors = np.arange(24).reshape(3, 4, 2) * 5.5 + 3
    rows = bd.Rows("cx cy w h objectness classes", iou=0.45, anchors_per_cell=[4])
    done = bd.cut(
        write_yolov5("model.onnx", anchors), "heads.onnx", export=bd.Export("four", [rows], "unit", fill=9)
    )
    np.testing.assert_array_equal(done.decoder.plan.params.anchors, anchors)
    assert done.decoder.fill == 9


@pytest.mark.parametrize("anchors", [4 * np.array(ANCHORS), ANCHORS[::-1]], ids=["large", "coarsest first"])
def test_unusual_anchors(anchors):
    done = bd.cut(write_yolov5("model.onnx", anchors), "heads.onnx")
    np.testing.assert_array_equal(done.decoder.plan.params.anchors, anchors)


def test_weights_in_another_file():
    model = onnx.load(write_anchor_free("model.onnx", bins=16))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights", size_threshold=500)
    assert_cut_is_alike("model.onnx")
    Path("weights").unlink()
    bd.Detector("heads.onnx")
    lengths = [
        one for tensor in model.graph.initializer for one in tensor.external_data if one.key == "length"
    ]
    lengths[0].value = str(2**31)
    Path("model.onnx").write_bytes(model.SerializeToString())
    with refused("model", "the limit is"):
        bd.cut("model.onnx", "new.onnx")


@pytest.mark.parametrize("step", ["unlink", "replace"])
def test_an_interrupt_leaves_no_decoder_of_another_model(step, monkeypatch):
    model, original = write_anchor_free("model.onnx"), getattr(Path, step)
    bd.cut(model, "heads.onnx")

    def interrupted(path, *arguments, **keywords):
        original(path, *arguments, **keywords)
        monkeypatch.setattr(Path, step, original)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        bd.cut(model, "heads.onnx", confidence=0.4)
    assert sorted(map(str, Path().iterdir())) == ["heads.onnx", "model.onnx"]
    threshold = bd.Decoder.from_onnx("heads.onnx").plan.params.detection_threshold
    assert threshold == (0.25 if step == "unlink" else 0.4)


def test_batches_and_open_sizes():
    assert assert_cut_is_alike(write_yolov5("two.onnx", ANCHORS, batch=2)).outputs[0].shape[0] == 2
    model = write_yolov5("open.onnx", ANCHORS, batch="n", side="side")
    with refused("model_size"):
        bd.cut(model, "heads.onnx")
    bd.cut(model, "heads.onnx", model_size=(SIZE, SIZE))
    assert onnxruntime.InferenceSession("heads.onnx").get_inputs()[0].shape == [1, 3, SIZE, SIZE]


def test_half_floats():
    onnx.save(convert_float_to_float16(onnx.load(write_yolov5("model.onnx", ANCHORS))), "half.onnx")
    np.testing.assert_allclose(
        bd.cut("half.onnx", "heads.onnx").decoder.plan.params.anchors, ANCHORS, atol=0.1
    )


@pytest.mark.parametrize(
    ("rules", "settled"),
    [
        ({"angle": "raw"}, {"angle": "raw"}),
        ({"angle": "sigmoid"}, {"angle": "sigmoid"}),
        ({"angle": "raw", "bins": 16, "classes": 1}, {"angle": "raw"}),  # The angle has the scores' shape.
        ({"classes": 4}, {"profile": "yolo26_v1"}),  # and so have the distances
        ({"bins": 8, "offset": 0.0}, {"bins": 8, "cell_offset": 0}),
        ({"keypoint_gain": 1.0}, {"keypoints": 5, "profile": "yolo26_v1"}),
        ({"keypoint_gain": 2.0, "bins": 16}, {"keypoints": 5, "profile": "yolo_dfl_v1"}),
        ({"selection": "all"}, {"nms_iou_threshold": None, "multi_label": True}),
        ({"selection": "best"}, {"nms_iou_threshold": None, "multi_label": False}),
        ({"selection": 0.55}, {"nms_iou_threshold": 0.55, "multi_label": False, "class_agnostic": False}),
    ],
    ids=str,
)
def test_the_numbers_settle_the_rules(rules, settled):
    params = assert_cut_is_alike(write_anchor_free("model.onnx", **rules)).decoder.plan.params
    assert {name: getattr(params, name) for name in settled} == settled


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda path: write_yolov5(path, ANCHORS, power=1.9), "gets the boxes of"),
        (lambda path: write_anchor_free(path, offset=0.45), "gets the boxes of"),
        (lambda path: write_anchor_free(path, keypoint_gain=1.5), "gets the keypoints of"),
        (write_model, "heads of a network"),
    ],
)
def test_a_decode_that_no_reading_gives_writes_nothing(write, words):
    """These networks see no object in any image, so only planted heads can show the difference."""
    Path("heads.toml").write_text("earlier")
    with refused("model", words):
        bd.cut(write(Path("model.onnx")), "heads.onnx")
    assert sorted(map(str, Path().iterdir())) == ["heads.toml", "model.onnx"]
    assert Path("heads.toml").read_text() == "earlier"


def test_options_are_saved_and_may_be_changed():
    model = write_anchor_free("model.onnx")
    bd.cut(
        model, "heads.onnx", confidence=0.4, iou=0.6, names=["a", "b", "c"], pixels="signed", images=[COFFEE]
    )
    detector = pickle.loads(pickle.dumps(bd.Detector("heads.onnx", iou=0.3)))
    params = detector.decoder.plan.params
    assert (params.detection_threshold, params.nms_iou_threshold) == (0.4, 0.3)
    assert (detector.pixels, detector.decoder.names[2]) == ("signed", "c")
    stored = onnxruntime.InferenceSession("heads.onnx")
    assert stored.get_modelmeta().custom_metadata_map["boxdecode"] == Path("heads.toml").read_text()
    assert bd.Decoder.from_onnx(stored).pixels == "signed"
    with refused("scores", "the file says"):
        bd.Decoder.from_onnx("heads.onnx", scores="probabilities")


def test_mistakes():
    model = write_anchor_free("model.onnx")
    bd.cut(model, "heads.onnx")
    Path("short.onnx").write_bytes(Path(model).read_bytes()[:300])
    for field, words, source, target, options in [
        ("model.onnx", "input", model, model, {}),
        ("out", ".onnx", model, "heads.toml", {}),
        ("model", "cut already", "heads.onnx", "new.onnx", {}),
        ("model", "cannot be read", "short.onnx", "new.onnx", {}),
        ("model", "cannot be read", "missing.onnx", "new.onnx", {}),
        ("model", "only ONNX", "model.tflite", "new.onnx", {}),
        ("scores", "logits", model, "new.onnx", {"scores": "sigmoid"}),
        ("images", "list", model, "new.onnx", {"images": str(COFFEE)}),
        ("confidense", "confidence", model, "new.onnx", {"confidense": 0.5}),
    ]:
        with refused(field, words):
            bd.cut(source, target, **options)
    bare = onnx.load("heads.onnx")
    del bare.metadata_props[-1]
    onnx.save(bare, "bare.onnx")
    with refused("model", "raw heads already"):
        bd.cut("bare.onnx", "new.onnx")
    assert not list(Path().glob("new.*"))


def test_only_an_earlier_cuts_files_are_replaced():
    model = write_anchor_free("model.onnx")
    bd.cut(model, "heads.onnx")
    bd.cut(model, "heads.onnx", confidence=0.4)
    Path("heads.toml").write_text(Path("heads.toml").read_text().replace("0.4", "0.6"))
    Path("project.toml").write_text("[project]")
    write_model("other.onnx")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for out, kept in [("heads", "heads.toml"), ("project", "project.toml"), ("other", "other.onnx")]:
        with refused(kept, "remove it"):
            bd.cut(model, f"{out}.onnx")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_model_that_onnx_runtime_has_optimised():
    model = onnx.load(write_anchor_free("model.onnx", is_activated_early=True))
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    settings.optimized_model_filepath = "fused.onnx"
    onnxruntime.InferenceSession("model.onnx", settings)
    assert "FusedConv" in {node.op_type for node in onnx.load("fused.onnx").graph.node}
    assert_cut_is_alike("fused.onnx")
    model.graph.node[0].domain = "com.microsoft.nchwc"
    onnx.save(model, "blocked.onnx")
    with refused("model", "one CPU"):
        bd.cut("blocked.onnx", "new.onnx")


@pytest.mark.parametrize(("operator", "words"), [("Sigmoid", "as logits"), ("Transpose", "does not fit")])
def test_outputs_that_were_changed_under_their_names_are_refused(operator, words):
    done = bd.cut(write_anchor_free("model.onnx"), "heads.onnx")
    model, scores = onnx.load("heads.onnx"), [one.name for one in done.outputs if one.roles == ["scores"]]
    for node in [node for node in model.graph.node if node.output[0] in scores]:
        model.graph.node.append(onnx.helper.make_node(operator, [f"{node.output[0]} raw"], node.output))
        node.output[0] += " raw"
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    onnx.save(model, "changed.onnx")
    with refused("decoder", words):
        bd.Detector("changed.onnx")


def test_a_description_that_is_not_the_models_is_refused():
    bd.cut(write_anchor_free("model.onnx"), "heads.onnx")
    model = onnx.load("heads.onnx")
    del model.graph.output[0]
    onnx.save(model, "fewer.onnx")
    with refused("decoder", "but the model has"):
        bd.Detector("fewer.onnx")
    model.metadata_props[-1].value = model.metadata_props[-1].value.replace("version = 1", "version = 2")
    onnx.save(model, "newer.onnx")
    with refused("the model's description", "upgrade"):
        bd.Decoder.from_onnx("newer.onnx")


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_the_description_outlives_the_quantizer(form):
    bd.cut(write_yolov5("model.onnx", ANCHORS), "heads.onnx", confidence=1e-4, iou=None, max_detections=2000)
    plain = bd.Detector("heads.onnx")
    # With weights of all 8 bits, ONNX Runtime's sums saturate on CPUs without VNNI, but only where it fuses.
    quantize("heads.onnx", "int8.onnx", [plain.input(COFFEE)], quant_format=form, reduce_range=True)
    expected, found = plain(COFFEE), bd.Detector("int8.onnx")(COFFEE)
    assert len(found) == len(expected) == 1008
    np.testing.assert_allclose(np.sort(found.xyxy, axis=0), np.sort(expected.xyxy, axis=0), atol=15)

    for detector in (
        bd.Detector(take_off_last_nodes("int8.onnx")),
        bd.Detector("int8.onnx", decoder="heads.toml"),
    ):
        tensors, transform = detector.outputs(COFFEE)
        assert {tensor.dtype.name for tensor in tensors.values()} == {"int8"}
        again = detector.decoder(list(tensors.values()), transform=transform)
        np.testing.assert_allclose(np.sort(again.xyxy, axis=0), np.sort(found.xyxy, axis=0), atol=0.01)
        np.testing.assert_allclose(again.confidence, found.confidence, rtol=1e-4)


def test_a_detector_takes_a_ready_decoder():
    model = shared_path("models/yolox_nano.onnx")
    usual = bd.Detector(model, export="yolox")
    by_position = bd.Decoder.from_outputs([*usual.outputs(COFFEE)[0].values()], (416, 416), export="yolox")
    by_position.save("listed.toml")
    expected = usual(COFFEE)
    for decoder in (usual.decoder, by_position, bd.Decoder.load("listed.toml"), "listed.toml"):
        assert_alike(pickle.loads(pickle.dumps(bd.Detector(model, decoder=decoder)))(COFFEE), expected)
    with refused("confidence", "fixed"):
        bd.Detector(model, decoder=by_position, confidence=0.5)
    with refused("decoder", "(416, 416)"):
        bd.Detector(write_model("other.onnx"), decoder=by_position)
    with refused("decoder", "path"):
        bd.Detector(model, decoder=7)
    sized = shared_path("models/deimv2-femto.onnx")
    with refused("decoder", "image_pixels"):
        bd.Detector(sized, decoder=bd.Decoder.from_onnx(sized, image_pixels=True))
