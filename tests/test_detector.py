import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnx import helper, numpy_helper
from PIL import Image

import boxdecode as bd
from boxdecode.detector.tiles import tile_corners
from tests.support.models import write_model
from tests.support.shared import ROOT, shared_path
from tests.support.small import refused

COFFEE, CUP = ROOT / "examples/coffee.png", 41
TFLITE = "models/yolov8n-seg_int8.tflite"


class Spy:
    """A session of the user's own, which notes what it is fed."""

    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path)

    def __getattr__(self, name):
        return getattr(self.session, name)

    def run(self, names, feed):
        self.fed = feed["images"].copy()
        return self.session.run(names, feed)


def write_fed_model(path, dtype, shape, quantization=None):
    """The usual tiny model with another input, which is dequantized after a transpose if it has a scale."""
    model = onnx.load(write_model(path))
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("images", kind, shape))
    if quantization:
        numbers = np.float32(quantization[0]), np.array(quantization[1], dtype)
        model.graph.initializer.extend(map(numpy_helper.from_array, numbers, ("scale", "zero"), strict=False))
        model.graph.node.append(helper.make_node("Transpose", ["images"], ["turned"]))
        model.graph.node.append(helper.make_node("DequantizeLinear", ["turned", "scale", "zero"], ["real"]))
    onnx.save(model, path)
    return path


def assert_same(found, expected):
    assert len(expected)
    for name, array in expected.arrays().items():
        np.testing.assert_array_equal(found.arrays()[name], array)


@pytest.mark.parametrize(
    "name", ["yolov8n_384x640", "yolo11n-pose", "yolo26n-seg_end2end", "yolov8n-seg_int8"]
)
def test_the_publishers_results(name):
    expected = np.load(shared_path(f"models/{name}.expected.npz"))
    detector = bd.Detector(shared_path(f"models/{name}.onnx"), iou="auto" if "end2end" in name else 0.45)
    for photo in ("astronaut", "chelsea", "coffee"):
        found = detector(shared_path(f"photos/{photo}.png"))
        np.testing.assert_array_equal(found.class_id, expected[f"{photo}/class_id"])
        np.testing.assert_allclose(found.xyxy, expected[f"{photo}/xyxy"], atol=0.05)
        np.testing.assert_allclose(found.confidence, expected[f"{photo}/confidence"], atol=1e-4)


@pytest.mark.parametrize("model", ["models/yolox_nano.onnx", TFLITE])
def test_every_kind_of_image_from_threads_and_pickles(model):
    detector = bd.Detector(shared_path(model), color_order="bgr", classes=[CUP])
    expected, frame = detector(COFFEE), cv2.imread(str(COFFEE))
    assert expected.xyxy[0, :3] == pytest.approx([168, 17, 422], abs=20)
    images = [str(COFFEE), Image.open(COFFEE), frame, cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA), frame * 0] * 2
    images[1].load()
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(pickle.loads(pickle.dumps(detector)), images))
    for found in results[:4] + results[5:9]:
        assert_same(found, expected)
    assert not results[4] and not results[9]
    grey = frame[..., 1]
    assert_same(detector(grey[..., None]), detector(np.dstack([grey] * 3)))
    with refused("color_order"):
        bd.Detector(shared_path(model))(frame)


def test_tflite_is_fed_and_read_as_by_hand():
    interpreter = Interpreter(str(shared_path(TFLITE)))
    own = bd.Detector(interpreter, export="ultralytics")(COFFEE)
    canvas, transform = bd.letterbox(Image.open(COFFEE), (256, 256))
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], (canvas[None] ^ 128).view(np.int8))
    interpreter.invoke()
    details = interpreter.get_output_details()
    outputs, pairs = (
        [interpreter.get_tensor(one["index"]) for one in details],
        [one["quantization"] for one in details],
    )
    decoder = bd.Decoder.from_outputs(outputs, (256, 256), export="ultralytics", quantization=pairs)
    expected, found = decoder(outputs, transform=transform), bd.Detector(shared_path(TFLITE))(COFFEE)
    assert_same(found, expected)
    assert_same(own, expected)
    assert "cup" in list(found.class_name) and (found.mask == expected.mask).all()


def test_tflite_metadata_and_damage(tmp_path):
    path, whole = tmp_path / "m.tflite", shared_path(TFLITE).read_bytes()
    with zipfile.ZipFile(shared_path(TFLITE)) as archive:
        bare = whole[: archive.infolist()[0].header_offset]

    def with_entry(name, text):
        path.write_bytes(bare)
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr(name, text)
        return path

    names = ", ".join(f'"{n}": "é{n}"' for n in range(80))
    entry = f'{{"task": "segment", "end2end": false, "names": {{{names}}}}}'
    assert "é41" in list(bd.Detector(with_entry("metadata.json", entry))(COFFEE).class_name)
    assert bd.Detector(with_entry("labels.txt", "cup\n"), export="ultralytics")(COFFEE).names is None
    with refused("model", "metadata"):
        bd.Detector(with_entry("temp_meta.txt", "{'names"))
    for damaged in (whole[:5000], b""):
        path.write_bytes(damaged)
        with refused("model", "LiteRT cannot load"):
            bd.Detector(path)


@pytest.mark.parametrize(
    ("dtype", "shape", "quantization", "options", "expected"),
    [
        ("float32", [1, 3, 32, 32], None, {}, [1, 0.2, 0]),
        ("float16", ["n", 32, 32, 3], None, {"pixels": "signed"}, [1, -0.6, -1]),
        ("float32", [4, 3, 32, 32], None, {"pixels": ((0, 0.1, 0), 0.5)}, [2, 0.2, 0]),
        ("uint8", [1, 32, 32, 3], None, {}, [255, 51, 0]),
        ("uint8", [1, 1, 32, 32], None, {}, [106]),
        ("uint8", [1, 3, 32, 32], (1 / 200, 10), {}, [210, 50, 10]),
        ("int8", [1, 32, 32, 3], (1 / 255, -128), {}, [127, -77, -128]),
        ("int8", [1, 32, 32, 3], (1, -128), {"pixels": "bgr"}, [-128, -77, 127]),
        ("int8", [1, 3, 32, 32], None, {"input_quantization": (1 / 255, -128)}, [127, -77, -128]),
    ],
)
def test_the_input_comes_from_the_file(tmp_path, dtype, shape, quantization, options, expected):
    spy = Spy(write_fed_model(tmp_path / "m.onnx", dtype, shape, quantization))
    found = bd.Detector(spy, **options)(Image.new("RGB", (64, 64), (255, 51, 0)))
    assert found.xyxy.tolist() == [[24, 24, 40, 40]] and spy.fed.dtype == dtype
    assert (spy.fed[-1, 5, 5] if shape[3] == 3 else spy.fed[-1, :, 5, 5]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("field", "dtype", "shape", "quantization", "options"),
    [
        ("input_quantization", "int8", [1, 3, 32, 32], None, {}),
        ("input_quantization", "float32", [1, 3, 32, 32], None, {"input_quantization": (1, 0)}),
        ("pixels", "int8", [1, 3, 32, 32], (1, -128), {}),
        ("pixels", "int8", [1, 3, 32, 32], (1 / 128, 0), {}),
        ("pixels", "uint8", [1, 3, 32, 32], None, {"pixels": "unit"}),
        ("model", "int32", [1, 3, 32, 32], None, {}),
        ("model_size", "float32", [1, 3, "h", "w"], None, {}),
        ("confidense", "float32", [1, 3, 32, 32], None, {"confidense": 0.5}),
    ],
)
def test_an_input_that_is_not_known_is_refused(tmp_path, field, dtype, shape, quantization, options):
    with refused(field):
        bd.Detector(write_fed_model(tmp_path / "m.onnx", dtype, shape, quantization), **options)


def test_int8_outputs_of_an_onnx_file(tmp_path):
    model = onnx.load(write_model(tmp_path / "m.onnx"))
    rows = np.zeros((1, 5, 21), np.float32)
    rows[0, :, 0] = 0.5, 0.5, 0.25, 0.25, 0.75
    model.graph.node[0].CopyFrom(
        helper.make_node("Constant", [], ["real"], value=numpy_helper.from_array(rows))
    )
    model.graph.node.append(
        helper.make_node("Constant", [], ["scale"], value=numpy_helper.from_array(np.float32(1 / 128)))
    )
    model.graph.initializer.append(numpy_helper.from_array(np.int8(-100), "zero"))
    model.graph.node.append(helper.make_node("QuantizeLinear", ["real", "scale", "zero"], ["output0"]))
    onnx.save(model, tmp_path / "m.onnx")
    for source in (tmp_path / "m.onnx", onnxruntime.InferenceSession(model.SerializeToString())):
        found = bd.Detector(source)(Image.new("RGB", (64, 64)))
        assert (found.xyxy.tolist(), found.confidence.tolist()) == ([[24, 24, 40, 40]], [0.75])
    stated = bd.Detector(source, quantization=[(1 / 256, -100)])
    assert stated(Image.new("RGB", (64, 64))).confidence.tolist() == [0.375]


def test_a_frame_is_fed_again_if_it_shows_another_way_to_resize(tmp_path):
    outputs = {
        "boxes": np.float32([[[0.25, 0.125, 0.75, 0.5]] + [[0, 0, 0, 0]] * 9]),
        "scores": np.float32([[0.9] + [0] * 9]),
        "classes": np.float32([[3] + [0] * 9]),
        "count": np.float32([1]),
    }

    class BlankOnBlack(Spy):
        def run(self, names, feed):
            return [output * feed["images"].any() for output in super().run(names, feed)]

    spy = BlankOnBlack(write_model(tmp_path / "m.onnx", (320, 320), outputs, names="None"))
    detector = bd.Detector(spy, export="imx500", pixels="unit")
    assert detector.decoder.plan.params.resize == "letterbox"
    found = detector(Image.new("RGB", (800, 160), "white"))
    assert (spy.fed == 1).all() and found.xyxy.tolist() == [[100, 40, 400, 120]]


def test_an_export_of_ones_own_brings_its_pixels(tmp_path):
    spy, forms = Spy(write_model(tmp_path / "m.onnx")), [bd.Rows("cx cy w h classes", iou=0.5)]
    bd.Detector(spy, export=bd.Export("yolox", forms, pixels="signed"))(Image.new("RGB", (8, 8)))
    assert (spy.fed == -1).all()
    with refused("pixels", "say what"):
        bd.Detector(spy, export=bd.Export("ours", forms, pixels=None))


@pytest.mark.parametrize(
    ("module", "model"), [("onnxruntime", "models/yolox_nano.onnx"), ("ai_edge_litert", TFLITE)]
)
def test_a_missing_runtime_names_its_extra(module, model):
    program = f"import sys, boxdecode as bd; sys.modules[{module!r}] = None; bd.Detector(sys.argv[1])"
    errors = subprocess.run(
        [sys.executable, "-c", program, shared_path(model)], capture_output=True, text=True
    ).stderr
    assert f"pip install 'boxdecode[{model.rpartition('.')[2]}]'" in errors


def test_tiles_cover_the_image_and_overlap():
    rng = np.random.default_rng(0)
    for _ in range(300):
        (width, tile), overlap = rng.integers(1, 3000, 2).tolist(), rng.choice([0, 0.2, 0.9])
        starts = [x for x, _ in tile_corners((width, 5), (tile, 9), overlap)]
        assert starts[0] == 0 and starts[-1] == max(width - tile, 0)
        assert all(0 < step <= tile * (1 - overlap) + 1 for step in np.diff(starts))


def test_tiles_find_what_the_whole_image_hides():
    detector = bd.Detector(shared_path("models/yolov8n-seg_int8.onnx"), color_order="rgb", classes=[CUP])
    photo = np.asarray(Image.open(COFFEE).convert("RGB").resize((240, 160)))
    image, places = np.full((800, 2400, 3), 114, np.uint8), [(20, 30), (1090, 290), (2150, 620)]
    for x, y in places:
        image[y : y + 160, x : x + 240] = photo
    found = detector.tiled(image, overlap=0.3)
    assert len(detector(image)) < len(found) == 3 and found.image_size == (2400, 800)
    order = found.xyxy[:, 0].argsort()
    np.testing.assert_allclose(found.xyxy[order, :2] - places, [[68, 7]] * 3, atol=40)
    assert all(crop.pixels.sum() > 4000 for crop in found.mask_crops())
    assert_same(detector.tiled(photo, (640, 640)), detector(photo))
    for field, value in (("tile_size", (1, 1)), ("tile_size", 640), ("overlap", 1), ("metric", "area")):
        with refused(field):
            detector.tiled(image, **{field: value})


def test_a_uint8_input_whose_scale_is_out_of_sight(tmp_path):
    path = write_fed_model(tmp_path / "m.onnx", "uint8", [1, 3, 32, 32], (1 / 200, 10))
    wrapped, orphan = Spy(path), Spy(path)
    wrapped._model_path = None
    (tmp_path / "m.onnx").unlink()
    for session in wrapped, orphan:
        with refused("input_quantization", "cannot be read"):
            bd.Detector(session)
        for options, white in ({"input_quantization": (1 / 200, 10)}, 210), ({"pixels": "raw"}, 255):
            bd.Detector(session, **options)(Image.new("RGB", (8, 8), "white"))
            assert (session.fed == white).all()


@pytest.mark.parametrize(("dtype", "given", "fed"), [("float32", "signed", "signed"), ("uint8", None, "raw")])
def test_a_detectors_decoder_saves_what_the_model_is_fed(tmp_path, dtype, given, fed):
    detector = bd.Detector(write_fed_model(tmp_path / "m.onnx", dtype, [1, 3, 32, 32]), pixels=given)
    assert bd.Decoder.from_toml(detector.decoder.to_toml()).pixels == detector.decoder.pixels == fed
