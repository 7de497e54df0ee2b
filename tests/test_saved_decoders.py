"""A decoder that was saved and loaded gives what it gave before, and infers nothing."""

import pickle
import re
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest

import boxdecode as bd
from boxdecode.exports.excerpts import excerpt_of
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part
from boxdecode.sources.description_text import as_toml
from boxdecode.sources.descriptions import Description
from boxdecode.sources.layout_files import DevicePorts
from boxdecode.sources.model_files import ModelFile
from tests.support.forms import MODEL, dense_forms, example, list_forms
from tests.support.models import write_model
from tests.support.scenarios import CASES, random_scenario
from tests.support.shared import ROOT, capture, heads_of, shared_path
from tests.support.small import plan_for, refused
from tests.support.storage import encode

VERSION_1 = ROOT / "tests/data/decoder_version_1.toml"
IMAGE = (600, 400)


def assert_same(found, expected):
    np.testing.assert_equal(found.arrays(), expected.arrays())
    assert (found.names, found.num_classes) == (expected.names, expected.num_classes)


def reloaded(decoder, outputs):
    expected = decoder(outputs, image_size=IMAGE)
    loaded = bd.Decoder.from_toml(text := decoder.to_toml())
    for one in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert_same(one(outputs, image_size=IMAGE), expected)
    assert loaded.to_toml() == text
    assert (loaded.export, loaded.model_size, loaded.pixels) == (
        decoder.export,
        decoder.model_size,
        decoder.pixels,
    )
    return loaded, expected


def example_tensors():
    with np.load(ROOT / "examples/coffee_yolov8n_int8.npz") as saved:
        return heads_of(saved)


def lists(rows=2):
    found = example().found[np.arange(rows) % 2]
    return list_forms(found.xyxy + np.float32(np.arange(rows)[:, None] / 9), found.confidence, found.class_id)


@pytest.mark.parametrize("name", dense_forms(example()))
def test_dense_forms(name):
    outputs, options = dense_forms(example())[name]
    loaded, expected = reloaded(bd.Decoder.from_outputs(outputs, MODEL, **options), outputs)
    assert len(expected) >= 2
    assert_same(loaded([np.asfortranarray(one) for one in outputs], image_size=IMAGE), expected)


@pytest.mark.parametrize("name", lists())
def test_lists_of_any_length(name):
    outputs, export = lists()[name]
    stated = {"image_pixels": False} if export == "rtdetr" else {}
    decoder = bd.Decoder.from_outputs(outputs, MODEL, export=export, **stated)
    loaded, _ = reloaded(decoder, outputs)
    for rows in (0, 1, 24, 2):
        found = loaded(outputs := lists(rows)[name][0], image_size=IMAGE)
        assert len(found) == rows
        assert_same(found, decoder(outputs, image_size=IMAGE))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("yolo11n-pose", {"names": "coco"}),
        ("yolo26n-seg", {"end2end": True, "export": "split", "mask_threshold": 0.7}),
        ("yolov5n-seg", {"export": "yolov5", "names": {5: 'a "bus"\n\x7f\\ é 🚌'}}),
        ("yolox-nano", {"export": "yolox", "iou": None}),
        (
            "detr-resnet-50",
            {"export": "detr", "box_format": "logits", "names": "coco", "class_confidence": {"bus": 0.9}},
        ),
    ],
)
def test_trained_heads(model, options):
    frame = capture(f"{model}__bus")
    outputs = heads_of(frame)
    assert reloaded(bd.Decoder.from_outputs(outputs, tuple(frame["model_size"]), **options), outputs)[1]


def test_a_list_may_outgrow_its_room():
    (rows,), export = lists()["YOLOv7's rows"]
    loaded, _ = reloaded(bd.Decoder.from_outputs([rows], MODEL, export=export), [rows])
    assert len(loaded([np.tile(rows, (100, 1))], image_size=IMAGE)) == 200


def test_anchors_on_an_axis_of_their_own_and_an_ignored_output():
    heads = heads_of(capture("yolov5n__bus")).values()
    outputs = [np.moveaxis(head.reshape(*head.shape[:2], 3, 85), 2, 0)[None] for head in heads] + ["text"]
    assert reloaded(bd.Decoder.from_outputs(outputs, MODEL, export="yolov5", roles={3: "ignore"}), outputs)[1]


@pytest.mark.parametrize(
    "name", ["yolo11n-pose", "yolo26n-seg_end2end", "yolov8n_384x640", "yolox_nano", "yolov8n-obb-tuned"]
)
def test_onnx_models(name):
    model = ModelFile(shared_path(f"models/{name}.onnx"))
    decoder = bd.Decoder.from_onnx(model, confidence=0)
    assert reloaded(decoder, list(model.sample_outputs(decoder.model_size, 1).values()))[1]


@pytest.mark.parametrize(("profile", "task", "mode"), CASES)
def test_every_setting_of_every_family_comes_back(profile, task, mode):
    for seed in range(4):
        scenario = random_scenario(np.random.default_rng(seed), profile, task, mode)
        plan = plan_for(scenario.arrays, scenario.params)
        text = as_toml(Description(plan.params, DevicePorts(plan.inputs)), plan, None)
        loaded = bd.Decoder.from_toml(text).plan
        assert loaded.inputs == plan.inputs
        for name in (field.name for field in fields(bd.Params)):
            value = getattr(plan.params, name)
            filled = (value,) if value is not None else (None, plan.recipe.taken.get(name))
            assert any(np.array_equal(getattr(loaded.params, name), one) for one in filled), name


def test_views_that_no_form_takes_yet():
    array = np.arange(2 * 24 * 10, dtype=np.float32).reshape(1, 2, 24, 10)
    for view in (array[0, 1, 1::3, 2:6].reshape(2, 4, 4), array[0, 0].reshape(3, 4, 20), array[0, :, 5:].T):
        output = Output(0, 0, array)
        part = excerpt_of(Part(output, view), array).part("inputs", output, array)
        np.testing.assert_array_equal(part.view, view, strict=True)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_file_of_version_1_from_any_editor(tmp_path, encoding, newline):
    path = tmp_path / "decoder.toml"
    path.write_text(VERSION_1.read_text(), encoding, newline=newline)
    for decoder in (bd.Decoder.load(path), bd.Decoder.from_toml(path.read_bytes().decode())):
        found = decoder(example_tensors(), image_size=MODEL)
        assert list(found.class_name) == ["cup", "dining table"]
        np.testing.assert_allclose(found.xyxy, example().found.xyxy, atol=1e-3)


def test_the_fill_is_the_files_and_not_its_labels(tmp_path):
    model = write_model(tmp_path / "model.onnx")
    text = bd.Decoder.from_onnx(model).to_toml()
    (path := tmp_path / "dark.toml").write_text(text.replace("fill = 114", "fill = 51"))
    assert bd.Detector(model, decoder=path).input(np.zeros((8, 32), np.uint8))["images"].max() == np.float32(
        0.2
    )
    assert bd.Decoder.load(path).to_toml() == path.read_text()
    assert bd.Decoder.from_toml(text.replace('"ultralytics"', '"yunet"')).fill == 114
    with refused("fill", "255"):
        bd.Decoder.from_toml(text.replace("fill = 114", "fill = 256"))


def test_loading_needs_no_runtime():
    code = f"import sys, boxdecode; boxdecode.Decoder.load({str(VERSION_1)!r}); print(sorted(sys.modules))"
    assert "'onnx" not in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_options_take_precedence_but_statements_are_the_files():
    def names(**options):
        return list(bd.Decoder.load(VERSION_1, **options)(example_tensors(), image_size=IMAGE).class_name)

    assert names(classes=["cup"]) == names(max_detections=1, model_size=MODEL) == ["cup"]
    assert names(class_confidence={"cup": 1}) == ["dining table"]
    assert len(names(iou=None)) == 24 < len(names(evaluation=True))
    for name, value in {"scores": "logits", "export": "rknn", "model_size": (320, 320), "iuo": 1}.items():
        with refused(name):
            names(**{name: value})


def test_a_quantized_model_gives_its_own_dtypes_and_scales():
    heads = example().heads
    text = bd.Decoder.from_outputs(heads, MODEL).to_toml()
    coded = {name: encode(head, "uint8") for name, head in heads.items()}
    outputs, scales = ({name: pair[index] for name, pair in coded.items()} for index in (0, 1))
    dtypes = dict.fromkeys(outputs, "uint8")
    expected = bd.Decoder.from_outputs(outputs, MODEL, quantization=scales)(outputs, image_size=IMAGE)
    decoder = bd.Decoder.from_toml(text, dtypes=dtypes, quantization=scales)
    assert_same(reloaded(decoder, outputs)[1], expected)
    with refused("quantization['box0']", "no entry"):  # The file's scales are for INT8.
        bd.Decoder.load(VERSION_1, dtypes=dtypes)
    assert bd.Decoder.load(VERSION_1, dtypes=dict.fromkeys(heads, "float32"))(heads, image_size=IMAGE)


def test_tensors_are_checked_against_the_file():
    decoder, tensors = bd.Decoder.load(VERSION_1), example_tensors()
    for wrong in (tensors["cls1"][..., :79], tensors["cls1"].view(np.uint8), tensors["cls1"].T, np.int8(1)):
        with refused("outputs['cls1']", "file has int8 (40, 40, 80)"):
            decoder(tensors | {"cls1": wrong}, image_size=IMAGE)
    with refused("outputs"):  # It was built from names, so a list could be in any order.
        decoder(list(tensors.values()), image_size=IMAGE)
    with refused("model_size"):
        decoder(tensors, image_size=IMAGE, model_size=(320, 320))
    frames = {name: np.stack([array] * 2) for name, array in tensors.items()}
    assert list(map(len, decoder.batch(frames, image_sizes=[IMAGE] * 2))) == [2, 2]
    with refused("outputs['box0']", "batch"):
        decoder(frames, image_size=IMAGE)


def test_an_open_choice_is_not_saved(tmp_path):
    (fused,), options = dense_forms(example())["fused"]
    decoder, path = bd.Decoder.from_outputs([np.zeros_like(fused)], MODEL, **options), tmp_path / "a.toml"
    path.write_text("old")
    with refused("normalized", "more than one reading"):
        decoder.save(path)
    assert path.read_text() == "old"
    decoder([fused], image_size=IMAGE)
    decoder.save(str(path), pixels=([0.5, 0.4, 0.3], 0.2, "bgr"))
    assert bd.Decoder.load(path).pixels == ((0.5, 0.4, 0.3), 0.2, "bgr")
    assert path.read_text().count("\n") < 40


def test_files_that_cannot_be_read(tmp_path):
    text, path = VERSION_1.read_text(), tmp_path / "decoder.toml"
    with refused(str(path), "cannot read"):
        bd.Decoder.load(path)
    path.write_text(text, "utf-16")
    with refused(str(path), "UTF-8"):
        bd.Decoder.load(path)
    with refused("text", "upgrade"):
        bd.Decoder.from_toml(text.replace("version = 1", "version = 2\nnew = true"))
    with refused("text", "version"):
        bd.Decoder.from_toml(text.replace("version = 1", ""))
    for end in range(0, len(text) - 1, 7):
        with pytest.raises(bd.BoxDecodeError):
            bd.Decoder.from_toml(text[:end])


@pytest.mark.parametrize("name", ["fused", "OpenVINO", "YOLOv7's rows", "Hailo's planes", "TensorRT"])
def test_any_wrong_value_decodes_or_is_refused(name):
    outputs, options = dense_forms(example()).get(name) or (lists()[name][0], {"export": lists()[name][1]})
    text = bd.Decoder.from_outputs(outputs, MODEL, **options).to_toml()
    wrong, refusals = ['"none"', "-1", "[[1]]", "{ a = 1 }", "1e99", "true", "[]", "[0, 1]"], 0
    for match in re.finditer(r'= ("[^"]*"|\[[^]{]*\]|[\w.]+)', text):
        for value in wrong:
            try:
                bd.Decoder.from_toml(text[: match.start(1)] + value + text[match.end(1) :])(
                    outputs, image_size=IMAGE
                )
            except bd.BoxDecodeError:
                refusals += 1
    assert refusals > 150
