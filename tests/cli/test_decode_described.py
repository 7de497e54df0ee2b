"""`decode` with a saved decoder, with a manifest, and with the flags that speak of classes."""

import json
from pathlib import Path

import numpy as np

import boxdecode as bd
from boxdecode.cli.saved_frames import open_frame
from tests.support.forms import example, list_forms
from tests.support.manifests import CONFIG, DETR, SSD, YOLOV8, port_buffers, vendor_path
from tests.support.shared import ROOT

CAPTURE = ROOT / "examples/coffee_yolov8n_int8.npz"


def names(command, *arguments):
    status, output, errors = command("decode", *arguments, "--json")
    assert status == 0, errors
    return [one["class_name"] for one in json.loads(output)["detections"]]


def test_classes_by_name(command, complaint):
    assert names(command, CAPTURE, "--labels", "coco", "--classes", "dining table, 3") == ["dining table"]
    assert names(command, CAPTURE, "--class-confidence", "60=1", "--class-confidence", "cup=0.3") == ["cup"]
    assert "CLASS=SCORE" in complaint("decode", CAPTURE, "--class-confidence", "0.5")
    assert "mask_threshold" in complaint("decode", CAPTURE, "--mask-threshold", "0.7")


def test_a_decoder_is_saved_and_taken(command, complaint):
    first = command("decode", CAPTURE, "--classes", "cup", "--save-decoder", "saved.toml", "--json")
    assert first[0] == 0 and command("decode", CAPTURE, "--decoder", "saved.toml", "--json") == first
    assert names(command, CAPTURE, "--decoder", "saved.toml", "--classes", "60") == ["dining table"]
    assert "the file says" in complaint("decode", CAPTURE, "--decoder", "saved.toml", "--scores", "logits")
    assert "input" in complaint("decode", CAPTURE, "--decoder", "saved.toml", "--save-decoder", "saved.toml")
    assert "only one" in complaint("decode", CAPTURE, "--decoder", "saved.toml", "--layout", "saved.toml")


def test_a_decoder_of_a_list_with_a_count(command):
    found = example().found
    outputs, export = list_forms(found.xyxy, found.confidence, found.class_id)["TFLite's operator"]
    bd.Decoder.from_outputs(outputs, (640, 640), export=export).save("saved.toml")
    np.savez("list.npz", *outputs)
    assert names(command, "list.npz", "--decoder", "saved.toml", "--image-size", "640") == ["41", "60"]


def test_a_config_gives_the_vendors_payload(command):
    Path("frame.bin").write_bytes(b"".join(port_buffers(CONFIG)))
    flags = ["--manifest", vendor_path(CONFIG), "--labels", "coco", "--wire", "payload.bin"]
    assert names(command, "frame.bin", *flags, "--save-decoder", "saved.toml") == ["person"]
    payload = Path("payload.bin").read_bytes()
    assert len(payload) == 580 and bd.wire.decode_boxes(payload)[3] == 1
    assert names(command, "frame.bin", "--decoder", "saved.toml") == ["person"]
    assert names(command, "frame.bin", "--layout", "saved.toml") == ["person"]


def test_a_frame_shows_its_tensors(tmp_path):
    (path := tmp_path / "frame.bin").write_bytes(b"".join(port_buffers(DETR)))
    frame = open_frame([path], (), {}, manifest=vendor_path(DETR))
    arrays, scales = frame.tensors()
    assert [array.shape for array in arrays.values()] == [(1, 100, 92), (1, 100, 4)]
    assert scales[1].zero_point == -127357 and frame.build(iou=0.5).plan.params.box_format == "logits"
    arrays, scales = open_frame([CAPTURE], (), {}).tensors()
    assert len(arrays) == 6 and arrays.keys() == scales.keys()


def test_a_file_for_each_port(command, complaint):
    for name in (SSD, DETR):
        files = [Path(f"{index}.bin") for index in range(len(port_buffers(name)))]
        for file, buffer in zip(files, port_buffers(name), strict=True):
            file.write_bytes(buffer)
        flags = ["--manifest", vendor_path(name), "--labels", "coco", "--image-size", "512"]
        assert names(command, *files, *flags, "--save", "outputs.npz")[0] == "person"
    assert "1,209,600" in complaint(
        "decode", "0.bin", "--manifest", vendor_path(YOLOV8), "--image-size", "64"
    )
    assert "--manifest" in complaint("decode", CAPTURE, "--decode-type", "yolov8")
