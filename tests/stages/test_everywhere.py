"""These families through the command and `Detector`, and beside other families' tensors."""

import json
import re

import numpy as np
import onnx
import pytest
from PIL import Image

import boxdecode as bd
from boxdecode.cli import main
from tests.stages import plain
from tests.stages.frames import FRAMES, outputs_of
from tests.support.models import write_model
from tests.support.shared import capture, heads_of, shared_path
from tests.support.small import detect


def printed_scores(capsys):
    record = json.loads(capsys.readouterr().out)
    return record.get("confidence") or [row["confidence"] for row in record["detections"]]


@pytest.mark.parametrize("export", FRAMES)
def test_the_command_on_a_capture(export, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    outputs, size = outputs_of(export)
    expected = detect(outputs, size, export=export).confidence.tolist()
    np.savez("frame.npz", model_size=size, **outputs)
    Image.new("RGB", size).save("photo.png")
    given = ["frame.npz", "--image", "photo.png"]
    assert (
        main(["decode", *given, "--export", export, "--draw", "drawn.png", "--save-decoder", "own.toml"]) == 0
    )
    assert f"{len(expected)} found" in capsys.readouterr().out and np.asarray(Image.open("drawn.png")).any()
    assert main(["decode", *given, "--decoder", "own.toml", "--json"]) == 0
    assert printed_scores(capsys) == expected
    assert main(["inspect", *given, "--export", export]) == 0
    assert f"{len(expected)} kept" in (report := capsys.readouterr().out) and "Check" not in report


@pytest.mark.parametrize("export", FRAMES)
def test_a_model_file(export, tmp_path, capsys):
    outputs, size = outputs_of(export)
    path = write_model(
        tmp_path / "model.onnx", size, outputs, channels="1" if export == "superpoint" else "3"
    )
    model = onnx.load(path)
    del model.metadata_props[:]
    onnx.save(model, path)
    photo = shared_path("photos/coffee.png")
    expected = detect(outputs, size, (600, 400), export=export).confidence.tolist()
    assert bd.Detector(path, export=export)(photo).confidence.tolist() == expected
    assert main(["run", str(path), str(photo), "--export", export]) == 0
    assert printed_scores(capsys) == expected
    assert (main(["run", str(path), str(photo), "--export", export, "--format", "coco"]) != 0) == (
        export == "superpoint"
    )


def test_a_devices_buffers_become_the_payload(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outputs, size = outputs_of("superpoint")
    arrays = [array[0].transpose(1, 2, 0).astype(np.float32) for array in outputs.values()]
    text = 'profile = "superpoint_v1"\nmodel_input_size = [312, 208]\nnum_classes = 1\n'
    text += "detection_threshold = 0.005\n[[heads]]\nboxes_input = 1\nscores_input = 0\n"
    text += "".join(
        f'[[inputs]]\nshape = {list(array.shape)}\ndtype = "float32"\nlayout = "dense"\n' for array in arrays
    )
    (tmp_path / "layout.toml").write_text(text)
    (tmp_path / "frame.bin").write_bytes(b"".join(array.tobytes() for array in arrays))
    files = ["--layout", "layout.toml", "--wire", "payload.bin", "--save", "outputs.npz"]
    assert main(["decode", "frame.bin", "--image-size", "312x208", *files]) == 0
    xy, _, descriptors, (count,) = bd.wire.decode_features((tmp_path / "payload.bin").read_bytes())
    np.testing.assert_array_equal(xy[:count], detect(outputs, size).xy)
    np.testing.assert_array_equal(descriptors, np.load("outputs.npz")["descriptors"])


def strangers():
    for path in sorted(shared_path("families").glob("*__*.npz")):
        frame, size = plain.saved(path.stem)
        names = [
            name
            for name in frame
            if re.fullmatch(r"(out|output|box|cls|angle|prob)\d*|logits|pred_boxes", name)
        ]
        yield path.stem, [frame[name] for name in names], size
    for path in sorted(shared_path("heads").glob("*__bus.npz")):
        frame = capture(path.stem)
        yield path.stem, list(heads_of(frame).values()), frame["model_size"]
        yield (
            path.stem,
            [array for name, array in heads_of(frame).items() if name.endswith("0")],
            frame["model_size"],
        )
    for export, (name, _) in FRAMES.items():
        outputs, size = outputs_of(export)
        yield f"{export} {name}", list(outputs.values()), size


@pytest.mark.usefixtures("advice_tried_once")
def test_no_other_familys_tensors_are_taken():
    for name, outputs, size in strangers():
        for export in FRAMES.keys() - {re.split("[- ]|__", name)[0]} if outputs else ():
            with pytest.raises(bd.BoxDecodeError):
                detect(outputs, size, export=export)
                pytest.fail(f"{export} took {name}")
