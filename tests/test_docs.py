"""Every example in the docs runs, in order, in a folder with the files that the docs speak of."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import boxdecode as bd
from boxdecode.cli import main
from tests.support.clips import write_video
from tests.support.shared import ROOT, shared_path

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODEL = "models/yolov8n-seg_int8.onnx"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_each_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.onnx").symlink_to(shared_path(MODEL))
    Path("model.tflite").symlink_to(shared_path(MODEL).with_suffix(".tflite"))
    Path("float.onnx").symlink_to(shared_path("models/yolov8n_384x640.onnx"))
    write_video("clip.mp4", frames=2)
    Path("photos").symlink_to(shared_path("photos"))
    Path("examples").symlink_to(ROOT / "examples")
    frame = np.asarray(Image.open("examples/coffee.png").convert("RGB"))
    tensor = bd.letterbox(frame, (320, 320))[0].transpose(2, 0, 1)[None].astype(np.float32) / 255
    outputs = onnxruntime.InferenceSession("model.onnx").run(None, {"images": tensor})
    names = {"frame": frame, "outputs": outputs}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path(code.split()[1]).write_text(code)
        for line in code.splitlines():
            if line.startswith("boxdecode "):
                assert main(shlex.split(line, comments=True)[1:]) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_pose_example(capsys):
    runpy.run_path(ROOT / "examples/dfl_pose.py")
    assert capsys.readouterr().out == "1 person at [24, 104, 120, 120], score 0.95, nose at [80.0, 160.0]\n"


def test_the_ray_example(tmp_path):
    pytest.importorskip("ray.data")
    command = [sys.executable, ROOT / "examples/ray_data.py", shared_path(MODEL), shared_path("photos")]
    environment = os.environ | {"RAY_ADDRESS": "local", "RAY_USAGE_STATS_ENABLED": "0"}
    subprocess.run([*command, tmp_path], check=True, timeout=240, env=environment)
    records = [json.loads(line) for path in tmp_path.glob("*.json") for line in path.read_text().splitlines()]
    found = {(Path(record["image_id"]).stem, record["category_id"]) for record in records}
    assert found >= {("astronaut", 1), ("chelsea", 17), ("coffee", 47)}
