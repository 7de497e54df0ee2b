import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import boxdecode as bd
from boxdecode.conventions import PUBLISHED_ANCHORS
from tests.support.forms import dense_forms, example, list_forms
from tests.support.scenarios import rcnn_scenario, rcnn_tensors
from tests.support.shared import ROOT, shared_path
from tests.support.small import one_cell
from tests.support.storage import BFLOAT16

CAPTURE, PHOTO = ROOT / "examples/coffee_yolov8n_int8.npz", ROOT / "examples/coffee.png"
LAYOUT = """
profile = "yolo26_v1"
model_input_size = [640, 640]
original_image_size = [640, 360]
num_classes = 1
max_detections = 2
heads = [{ boxes_input = 0, scores_input = 1 }]

[[inputs]]
shape = [1, 1, 4]
dtype = "int8"
layout = "mla_c_blocked"
tile = [1, 1, 4]
scale = 0.25
zero_point = 0

[[inputs]]
shape = [1, 1, 1]
dtype = "int8"
layout = "strided"
strides = [16, 16, 1]
scale = 1.0
zero_point = 1
"""


def detections(result):
    assert result[0] == 0, result
    return json.loads(result[1])["detections"]


def test_the_example(command):
    status, table, _ = command("decode", CAPTURE, "--image", PHOTO, "--draw", "out.png")
    assert status == 0 and "cup" in table and "2 found in 600 x 400" in table
    assert Image.open("out.png").tobytes() != Image.open(PHOTO).tobytes()
    (found,) = detections(command("decode", CAPTURE, "--json", "--classes", "60"))
    assert found["class_name"] == "dining table"


def test_npy_files_and_bf16(command):
    for name, array in zip("ab", one_cell((8, 8), 1, 1, [1] * 4, dtype=BFLOAT16), strict=True):
        np.save(name, array)
    flags = ["--model-size", "64", "--image-size", "64x64", "--export", "split", "--json"]
    (found,) = detections(command("decode", "a.npy", "b.npy", *flags))
    assert found["xyxy"] == [4, 4, 20, 20]


def test_proposals(command):
    scenario = rcnn_scenario(rcnn_tensors(np.random.default_rng(0)), "int8")
    np.savez("rpn", *scenario.arrays)
    flags = ["--model-size", "544", "--image-size", "99", "--export", "rcnn", "--rcnn-per-level-topk", "2"]
    for port, quantization in scenario.params.quantization.items():
        flags.append(f"--quantization=arr_{port}={quantization.scale},{quantization.zero_point}")
    found = detections(command("decode", "rpn.npz", "--json", *flags))
    assert sorted(proposal["level"] for proposal in found) == [0, 0, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_device_buffers_with_text_files_from_any_editor(command, encoding, newline):
    Path("frame.bin").write_bytes(bytes([1] * 32))
    Path("frame.toml").write_text(LAYOUT, encoding, newline=newline)
    Path("labels.txt").write_text("tasse à café \n\n", encoding, newline=newline)
    flags = ["--layout", "frame.toml", "--labels", "labels.txt", "--wire", "out.bin", "--save", "out.npz"]
    (found,) = detections(command("decode", "frame.bin", "--json", *flags))
    box = [160, 20, 480, 340]
    assert found == {"class_name": "tasse à café", "class_id": 0, "confidence": 0.5, "xyxy": box}
    sent, saved = bd.wire.decode_boxes(Path("out.bin").read_bytes(), 2)[0], np.load("out.npz")["boxes"]
    assert sent.tolist() == saved.tolist() == [[160, 20, 320, 320], [0] * 4]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('layout = "strided"', "", "no layout"),
        ("tile = [1, 1, 4]", "", "no tile"),
        ("scale = 1.0", "", "no scale"),
        ("num_classes", "classes_count", "num_classes"),
        ("max_detections", "max_detection", "the keys are"),
        ("[16, 16, 1]", "[32, 32, 1]", "48"),
        ("[1, 1, 1]", '"big"', "shape"),
        ("heads = [", "heads = ", "not valid TOML"),
        ("[{ boxes_input = 0, scores_input = 1 }]", "3", "heads"),
    ],
)
def test_mistakes_in_the_layout(complaint, old, new, words):
    Path("frame.bin").write_bytes(bytes(32))
    Path("frame.toml").write_text(LAYOUT.replace(old, new))
    assert words in complaint("decode", "frame.bin", "--layout", "frame.toml")


def test_files_that_cannot_be_read(complaint):
    Path("cut.npz").write_bytes(CAPTURE.read_bytes()[:5000])
    Path("empty.npy").touch()
    np.savez("pickled.npz", a=np.array([[{}]]))
    header = {"descr": "<f4", "fortran_order": False, "shape": (2**20, 2**20)}
    with zipfile.ZipFile("huge.npz", "w") as archive, archive.open("a.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    for name in ("cut.npz", "empty.npy", "pickled.npz", "huge.npz", "missing.npz", PHOTO):
        assert str(name) in complaint("decode", name)
    with Path("long.npy").open("wb") as file:
        file.truncate(2**31)
    assert "limit" in complaint("decode", "long.npy")
    Path("labels.txt").write_text("cup", "utf-16")
    assert "UTF-8" in complaint("decode", CAPTURE, "--labels", "labels.txt")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--draw", "out.png"], "--image"),
        (["--image", PHOTO, "--draw", PHOTO], "input"),
        (["--image", PHOTO, "--draw", "out.doc"], ".png"),
        (["--image", PHOTO, "--draw", "nowhere/out.png"], "folder"),
        (["--image", CAPTURE], "photo"),
        (["--confidence", "25"], "0 to 1"),
        (["--model-size", "big"], "WIDTHxHEIGHT"),
        (["--only", "x*"], "--only"),
    ],
)
def test_mistakes_in_the_flags(complaint, flags, words):
    assert words in complaint("decode", CAPTURE, *flags)
    assert not list(Path().iterdir())


def test_a_failed_write_leaves_the_old_file(complaint, monkeypatch):
    def fail(_picture, file, *_arguments, **_keywords):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    Path("out.png").write_bytes(b"old")
    monkeypatch.setattr(Image.Image, "save", fail)
    assert "No space" in complaint("decode", CAPTURE, "--image", PHOTO, "--draw", "out.png")
    assert [path.read_bytes() for path in Path().iterdir()] == [b"old"]


def test_inspect_explains_a_capture(command):
    status, report, _ = command("inspect", CAPTURE)
    assert status == 0 and "profile='yolo_dfl_v1'" in report
    assert "24 of 8400 anchors at 0.25; 2 kept" in report
    assert "Check" not in report
    assert "Check: Over a quarter" in command("inspect", CAPTURE, "--confidence", "1e-7")[1]
    assert "most anchors see an object" in command("inspect", CAPTURE, "--quantization", "cls0=0.088,-128")[1]
    status, report, _ = command("inspect", CAPTURE, "--export", "detr")
    assert status == 1 and "cls2" in report and "Cannot decode" in report


def test_inspect_says_what_one_scale_has_destroyed(command):
    fused = dense_forms(example())["fused"][0][0]
    np.savez("fused.npz", output=np.round(fused / 2.6) * np.float32(2.6), model_size=(640, 640))
    status, report, _ = command("inspect", "fused.npz")
    assert status == 1 and "destroyed its scores" in report and "cut the model before its decode" in report


def test_a_count_is_a_tensor_once_it_has_the_role(command):
    found = example().found
    outputs, export = list_forms(found.xyxy, found.confidence, found.class_id)["TFLite's operator"]
    np.savez("list.npz", *outputs, model_size=(640, 640), image_size=(640, 640), export=export)
    assert "2 found" in command("decode", "list.npz", "--role", "arr_2=count")[1]


def test_anchors_by_name(command):
    capture, flags = (
        shared_path("heads/yolov5n__bus.npz"),
        ["--only", "head*", "--export", "rknn", "--scores", "logits"],
    )
    assert "anchors=[[[12, 16]" in command("inspect", capture, *flags, "--anchors", "yolov7")[1]


def test_anchors_from_a_file(command, complaint):
    heads = [np.zeros((1, 18, side, side), np.float32) for side in (8, 4, 2)]
    np.savez("frame.npz", *heads, model_size=(64, 64), image_size=(64, 64), export="yolov5")
    decode, anchors = ["decode", "frame.npz", "--anchors", "own.npz"], np.array(PUBLISHED_ANCHORS["yolov5"])
    for fault, arrays in {
        "one named anchors": {"a": anchors, "b": anchors * 2},
        "a file with one array": {},
        "finest level first": {"a": anchors[::-1]},
        "not cells": {"a": anchors / [[[8]], [[16]], [[32]]]},
    }.items():
        np.savez("own.npz", **arrays)
        assert fault in complaint(*decode)
    tiny = np.arange(2, 11).repeat(2).reshape(3, 3, 2)
    np.savez("own.npz", other=anchors, anchors=tiny)
    assert "anchors=[[[2, 2]" in command("inspect", *decode[1:])[1]


def test_an_ascii_console_gets_escaped_names(tmp_path):
    (tmp_path / "labels.txt").write_text("café\n" * 80, "utf-8")
    arguments = [sys.executable, "-m", "boxdecode", "decode", CAPTURE, "--labels", tmp_path / "labels.txt"]
    assert b"caf\\xe9" in subprocess.check_output(arguments, env=os.environ | {"PYTHONIOENCODING": "ascii"})
