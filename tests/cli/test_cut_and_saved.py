"""`cut`, and `run` and `inspect` with saved decoders and manifests."""

import json
from pathlib import Path

import onnx

from tests.support.decoding_graphs import write_anchor_free
from tests.support.manifests import CONFIG, DETR, port_buffers, vendor_path
from tests.support.shared import ROOT, shared_path

CAPTURE, COFFEE = ROOT / "examples/coffee_yolov8n_int8.npz", ROOT / "examples/coffee.png"


def test_cut_prints_what_a_compiler_needs(command):
    model = shared_path("models/yolov8n_384x640.onnx")
    flags = ["--scores", "probabilities", "--axis-order", "nhwc", "--classes", "cup", "--image", COFFEE]
    status, report, _ = command("cut", model, "--out", "heads.onnx", *flags)
    assert status == 0 and "(1, 48, 80, 64)" in report and "15,120 rows agree" in report
    listed = {line.split()[0]: line.split()[1:] for line in report.splitlines() if line.startswith("  ")}
    convolutions = {
        node.name: node.output[0] for node in onnx.load(model).graph.node if node.op_type == "Conv"
    }
    assert (
        len(listed["nodes:"]) == 6 and [convolutions[name] for name in listed["nodes:"]] == listed["tensors:"]
    )
    found = json.loads(command("run", "heads.onnx", COFFEE)[1])["detections"]
    assert [one["class_name"] for one in found] == ["cup"]
    assert "1 kept" in command("inspect", "heads.onnx", "--image", COFFEE)[1]


def test_cut_says_why_it_writes_nothing(complaint):
    assert "gets the boxes" in complaint(
        "cut", write_anchor_free("m.onnx", offset=0.4), "--out", "heads.onnx"
    )
    assert [path.name for path in Path().iterdir()] == ["m.onnx"]
    Path("heads.toml").write_text("a\nb\nc\n")
    assert "input" in complaint("cut", "m.onnx", "--out", "heads.onnx", "--labels", "heads.toml")


def test_run_and_inspect_take_a_saved_decoder(command, complaint):
    model, named = shared_path("models/yolox_nano.onnx"), ["--export", "yolox"]
    assert command("inspect", model, "--image", COFFEE, *named, "--save-decoder", "saved.toml")[0] == 0
    Path("saved.toml").write_text(Path("saved.toml").read_text().replace('"yolox"', '"our own"'))
    usual = command("run", model, COFFEE, *named, "--confidence", 0.4)[1]
    assert (
        "xyxy" in usual
        and command("run", model, COFFEE, "--confidence", 0.4, "--decoder", "saved.toml")[1] == usual
    )
    assert "export='our own'" in command("inspect", model, "--decoder", "saved.toml", "--image", COFFEE)[1]
    assert "input" in complaint("run", model, COFFEE, "--decoder", "saved.toml", "--out", "saved.toml")
    assert "input" in complaint("inspect", model, "--decoder", "saved.toml", "--save-decoder", "saved.toml")
    assert "the model has" in complaint("run", write_anchor_free("m.onnx"), COFFEE, "--decoder", "saved.toml")
    assert "raw buffers" in complaint("inspect", model, "--manifest", vendor_path(CONFIG))


def test_inspect_takes_a_captures_decoder(command):
    assert command("inspect", CAPTURE, "--classes", "cup", "--save-decoder", "saved.toml")[0] == 0
    status, report, _ = command("inspect", CAPTURE, "--decoder", "saved.toml")
    assert status == 0 and "1 kept" in report and "cls2" in report
    assert command("inspect", CAPTURE, "--export", "detr", "--save-decoder", "other.toml")[0] == 1
    assert not Path("other.toml").exists()


def test_inspect_takes_a_manifest(command, complaint):
    for name, flags in [(CONFIG, []), (DETR, ["--decode-type", "detr"])]:
        Path("frame.bin").write_bytes(b"".join(port_buffers(name)))
        flags = ["--manifest", vendor_path(name), *flags, "--save-decoder", "saved.toml"]
        status, report, _ = command("inspect", "frame.bin", *flags)
        assert status == 0 and "int8" in report and " 0 kept" not in report
        for flag in ("--decoder", "--layout"):
            assert command("inspect", "frame.bin", flag, "saved.toml")[1].split("Candidates")[1] in report
    status, report, _ = command("inspect", "frame.bin", "--manifest", vendor_path(CONFIG))
    assert status == 1 and "Cannot decode" in report
    assert "device" in complaint("run", write_anchor_free("m.onnx"), COFFEE, "--decoder", "saved.toml")
