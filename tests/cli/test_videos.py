import json
import sys
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from tests.support.clips import CODECS, write_video
from tests.support.models import write_model
from tests.support.shared import ROOT, shared_path


def read_video(name):
    with av.open(name) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def records(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize("ending", CODECS)
def test_a_line_for_each_frame(command, ending):
    status, output, errors = command("run", write_model("m.onnx"), write_video(f"[red] é.{ending}"))
    lines = records(output)
    assert status == 0 and "40/" in errors and [line["frame"] for line in lines] == list(range(40))
    assert [line["time"] for line in lines] == pytest.approx(np.arange(40) / 20)
    assert {(line["video"], *line["image_size"], len(line["detections"])) for line in lines} == {
        (f"[red] é.{ending}", 96, 64, 1)
    }


@pytest.mark.parametrize("ending", ["mp4", "mkv"])
def test_longer_sound_and_uneven_times_are_no_damage(command, ending):
    times = [0, 1, 2, 9, 10, 30, 31]
    name = write_video(f"a.{ending}", size=(95, 63), sound=4, times=times)
    status, output, _ = command("run", write_model("m.onnx"), name, "--draw", ".")
    annotated = read_video(records(output)[0]["picture"])
    assert status == 0 and annotated[0][1].shape == (64, 96, 3)
    assert [time for time, _ in annotated] == pytest.approx(np.divide(times, 20), abs=0.002)


def test_a_phone_held_upright(command):
    photo = np.asarray(Image.open(ROOT / "examples/coffee.png").convert("RGB"))
    write_video("a.mp4", 3, (400, 600), np.rot90(photo), rotation=-90)
    Image.fromarray(photo).save("a.png")
    model = shared_path("models/yolov8n-seg_int8.tflite")
    status, output, _ = command("run", model, "a.mp4", "a.png", "--draw", "out")
    assert status == 0 and len(records(output)) == 4
    for record in records(output):
        cup = next(found for found in record["detections"] if found["class_name"] == "cup")
        assert record["image_size"] == [600, 400] and cup["xyxy"][:3] == pytest.approx([168, 17, 422], abs=20)
    frames, drawn = read_video("out/a.detections.mp4"), np.asarray(Image.open("out/a.detections.png"), int)
    assert (
        len(frames) == 3
        and np.abs(frames[0][1] - drawn).mean() < np.abs(frames[0][1] - photo.astype(int)).mean()
    )


@pytest.mark.parametrize(
    ("ending", "damage"), [("mp4", "cut"), ("mkv", "cut"), ("avi", "cut"), ("webm", "cut"), ("mp4", "zeros")]
)
def test_a_damaged_video_keeps_what_was_done(command, ending, damage):
    path = Path(write_video(f"a.{ending}"))
    data = path.read_bytes()
    middle = len(data) * 2 // 3
    path.write_bytes(data[:middle] + (b"" if damage == "cut" else bytes(4000) + data[middle + 4000 :]))
    status, _, errors = command(
        "run", write_model("m.onnx"), path, write_video("b.mp4", 2), "--out", "r.jsonl", "--draw", "."
    )
    done = [line for line in records(Path("r.jsonl").read_text()) if line["video"] == path.name]
    assert status == 1 and 10 < len(done) < 40 and f"{path}: stopped after {len(done)} frames" in errors
    assert len(read_video("a.detections.mp4")) == len(done) and len(read_video("b.detections.mp4")) == 2


def test_what_is_no_video_replaces_nothing(command, complaint, monkeypatch):
    model = write_model("m.onnx")
    for name in ("r.jsonl", "a.detections.mp4"):
        Path(name).write_text("earlier")
    playlist = f"ffconcat version 1.0\nfile {write_video('b.mp4', 2)}\n".encode()
    for content in (b"", b"words", Path("b.mp4").read_bytes()[:300], playlist):
        Path("a.mp4").write_bytes(content)
        status, _, errors = command("run", model, "a.mp4", "--out", "r.jsonl", "--draw", ".")
        assert status == 2 and "a.mp4: cannot read this video" in errors
    assert Path("r.jsonl").read_text() == Path("a.detections.mp4").read_text() == "earlier"
    assert "jsonl" in complaint("run", model, "b.mp4", "--format", "coco")
    assert "video" in complaint("run", model, "--out", "a.mp4", "b.mp4")
    monkeypatch.setitem(sys.modules, "av", None)
    assert "boxdecode[video]" in complaint("run", model, "b.mp4")


def test_memory_does_not_grow_with_length(command):
    model, peaks = write_model("m.onnx"), []
    for frames in (5, 20, 400):
        name = write_video("a.mp4", frames)
        tracemalloc.start()
        assert command("run", model, name, "--out", "r.jsonl", "--draw", ".")[0] == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 20 * 96 * 64 * 3
