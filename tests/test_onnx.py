import numpy as np
import onnxruntime
import pytest
from PIL import Image

import boxdecode as bd
from tests.support.exports import nchw
from tests.support.models import BOX, write_model
from tests.support.shared import shared_path
from tests.support.small import detect, one_cell, refused

MODELS = ["yolov8n_384x640", "yolo11n-pose", "yolo26n-seg_end2end", "yolov8n-seg_int8"]


def mask_ious(ours, theirs):
    return (ours & theirs).sum(axis=(1, 2)) / (ours | theirs).sum(axis=(1, 2))


@pytest.mark.parametrize("name", MODELS)
def test_real_exports_give_the_publishers_results(name):
    path, expected = shared_path(f"models/{name}.onnx"), np.load(shared_path(f"models/{name}.expected.npz"))
    session, decoder = (
        onnxruntime.InferenceSession(path),
        bd.Decoder.from_onnx(path, iou="auto" if "end2end" in name else 0.45),
    )
    size = decoder.plan.params.model_input_size
    for photo_name in ("astronaut", "chelsea", "coffee"):
        photo = np.asarray(Image.open(shared_path(f"photos/{photo_name}.png")).convert("RGB"))
        outputs = session.run(None, {"images": nchw(bd.letterbox(photo, size)[0]).astype(np.float32) / 255})
        found = decoder(outputs, image=photo)
        np.testing.assert_array_equal(found.class_id, expected[f"{photo_name}/class_id"])
        np.testing.assert_allclose(found.xyxy, expected[f"{photo_name}/xyxy"], atol=0.02)
        np.testing.assert_allclose(found.confidence, expected[f"{photo_name}/confidence"], atol=1e-4)
        if "pose" in name and len(found):
            np.testing.assert_allclose(found.keypoints, expected[f"{photo_name}/keypoints"], atol=0.02)
        if "seg" in name:
            assert mask_ious(found.mask, expected[f"{photo_name}/mask"]).min() >= 0.98
        if "end2end" in name:
            normalised = [outputs[0] / np.float32([640] * 4 + [1] * 34), outputs[1]]
            again = detect(normalised, size, found.image_size, export="ultralytics")
            np.testing.assert_allclose(again.xyxy, found.xyxy, atol=0.01)
        if size[0] != size[1]:
            with refused("model_size"):
                bd.Decoder.from_outputs(outputs, size[::-1], export="ultralytics")
            with refused("model_size"):
                decoder(outputs, image=photo, model_size=size[::-1])
        if "v8" in name:  # Without the metadata, the values must lead to the same reading.
            np.testing.assert_array_equal(detect(outputs, size, found.image_size, iou=0.45).xyxy, found.xyxy)


def test_yolox_is_recognised_without_metadata():
    decoder = bd.Decoder.from_onnx(shared_path("models/yolox_nano.onnx"))
    assert (decoder.export, decoder.plan.params.resize) == ("yolox", "top_left")


def test_a_dynamic_model_needs_its_size_stated(tmp_path):
    path = write_model(tmp_path / "m.onnx", ("width", "height"), imgsz="[32, 32]")
    decoder = bd.Decoder.from_onnx(path)
    small = np.zeros((1, 5, 21), np.float32)
    wide = np.zeros((1, 5, 42), np.float32)
    small[0, :, 0] = wide[0, :, 0] = BOX
    with refused("model_size"):
        decoder([small], image_size=(64, 64))
    for outputs, size, box in [
        (small, (32, 32), [24, 24, 40, 40]),
        (wide, (64, 32), [0, 24, 8, 40]),
        (wide, (32, 64), [24, 0, 40, 8]),
    ]:
        found = decoder({"output0": outputs}, image_size=(64, 64), model_size=size)
        assert (found.xyxy.tolist(), found.class_name) == ([box], ["thing"])
    with refused("outputs['output0']", "model_size"):
        bd.Decoder.from_onnx(path, model_size=(32, 32))([wide], image_size=(64, 64))


def test_metadata_names_rtdetr(tmp_path):
    rows = {"output0": np.float32([[[0.25, 0.25, 0.5, 0.5, 0.9, 0]]])}
    path = write_model(tmp_path / "m.onnx", outputs=rows, head="RTDETRDecoder", end2end="True")
    decoder = bd.Decoder.from_onnx(path)
    assert decoder(rows, image_size=(200, 100)).xyxy.tolist() == [[0, 0, 100, 50]]


@pytest.mark.parametrize(
    ("field", "words", "metadata"),
    [
        ("task", "classification", {"task": "classify"}),
        ("model", "'names'", {"names": "__import__('os')"}),
        ("names", "", {"names": "7"}),
        ("num_classes", "give 1", {"names": "['a', 'b']"}),
    ],
)
def test_metadata_refusals(tmp_path, field, words, metadata):
    with refused(field, words):
        bd.Decoder.from_onnx(write_model(tmp_path / "m.onnx", **metadata))


def test_files_that_are_not_models(tmp_path):
    path = write_model(tmp_path / "m.onnx")
    with refused("model_size", "(32, 32)"):
        bd.Decoder.from_onnx(path, model_size=(64, 64))
    path.write_bytes(path.read_bytes()[:200])
    for bad in (path, tmp_path / "missing.onnx", None):
        with refused("model"):
            bd.Decoder.from_onnx(bad)


def test_a_data_set_named_after_rtdetr_is_not_the_model(tmp_path):
    description = "Ultralytics YOLOv8n model trained on /data/RT-DETR/coco.yaml"
    assert (
        bd.Decoder.from_onnx(write_model(tmp_path / "m.onnx", description=description)).export
        == "ultralytics"
    )


def test_a_cut_yolo26_stays_end_to_end(tmp_path):
    outputs = dict(zip(("box", "cls"), map(nchw, one_cell((4, 4), 1, 1, [1] * 4)), strict=True))
    outputs |= dict(zip(("box1", "cls1"), map(nchw, one_cell((2, 2), 1, 1, [1] * 4)), strict=True))
    decoder = bd.Decoder.from_onnx(write_model(tmp_path / "m.onnx", outputs=outputs, end2end="True"))
    assert (decoder.export, decoder.plan.params.nms_iou_threshold) == ("split", None)


def test_rtdetr_is_fed_its_size():
    path = shared_path("models/deimv2-femto.onnx")
    session, photo = (
        onnxruntime.InferenceSession(path),
        Image.open(shared_path("photos/coffee.png")).convert("RGB"),
    )
    pixels = nchw(bd.letterbox(photo, (416, 416), "stretch")[0]).astype(np.float32) / 255
    expected = np.load(shared_path("families/deimv2-femto__coffee.npz"))["ref_boxes_xyxy"][0]
    for size in ((416, 416), photo.size):
        outputs = session.run(None, {"images": pixels, "orig_target_sizes": np.int64([size])})
        np.testing.assert_allclose(bd.Decoder.from_onnx(path)(outputs, image=photo).xyxy[0], expected, atol=5)
