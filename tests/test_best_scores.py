"""Skipping cells through `Decoder`, saved decoders, `cut` and the command."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnxruntime.quantization import QuantFormat

import boxdecode as bd
from boxdecode.cli import main
from boxdecode.cli.commands import boxdecode
from tests.support.decoding_graphs import write_anchor_free, write_yolov5
from tests.support.forms import example
from tests.support.models import quantize
from tests.support.shared import ROOT, shared_path
from tests.support.small import refused
from tests.support.storage import encode

pytestmark = pytest.mark.filterwarnings("error:.*contradicts its class scores")
COFFEE, MODEL = ROOT / "examples/coffee.png", (640, 640)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def skipped(decoder):
    """In its last frame."""
    return decoder._latest[None]._idle[0].job.skipped


def assert_skips_and_agrees(decoder, plain, outputs):
    expected = plain(outputs, image_size=MODEL)
    for _ in range(2):
        found = decoder(outputs, image_size=MODEL)
        assert len(found) and pickle.dumps(found.arrays()) == pickle.dumps(expected.arrays())
    assert skipped(decoder) > 0 == skipped(plain)


def example_levels():
    """The example's bins, probabilities and distances."""
    frame = example()
    return frame.levels(frame.bins), frame.levels(frame.scores), frame.levels(frame.distances)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_rockchips_sums_serve_when_asked(dtype):
    tensors, limits = [], [None, (0, 1), (0, 1)] * 3
    for boxes, scores, _ in zip(*example_levels(), strict=True):
        tensors += [boxes, scores, scores.sum(axis=1, keepdims=True).clip(0, 1)]
    outputs, scales = zip(*map(encode, tensors, [dtype] * 9, limits, strict=True), strict=True)
    plain, decoder = (
        bd.Decoder.from_outputs(outputs, MODEL, export="rknn", quantization=scales, **options)
        for options in ({}, {"skip_cells": True})
    )
    for one in (
        decoder,
        pickle.loads(pickle.dumps(decoder)),
        bd.Decoder.from_toml(decoder.to_toml()),
        bd.Decoder.from_toml(plain.to_toml(), skip_cells=True),
    ):
        assert_skips_and_agrees(one, plain, outputs)
    stale = [np.roll(one, 5, axis=3) if one.shape[1] == 1 else one for one in outputs]
    with pytest.warns(RuntimeWarning, match=r"outputs\[8\] contradicts"):
        assert len(decoder(stale, image_size=MODEL)) == len(plain(stale, image_size=MODEL)) > 0
    with refused("skip_cells", "no tensor"):
        bd.Decoder.from_outputs([tensors[n] for n in range(9) if n % 3 < 2], MODEL, skip_cells=True)


def test_the_command_warns_in_one_line(capsys):
    boxes, scores, _ = (levels[2] for levels in example_levels())
    outputs = {"boxes": boxes, "scores": scores, "sum": scores.sum(axis=1, keepdims=True).clip(0, 1)}
    bd.Decoder.from_outputs(outputs, MODEL, export="rknn", skip_cells=True).save("sums.toml")
    np.savez("frame.npz", **outputs | {"sum": np.roll(outputs["sum"], 5, axis=3)})
    with warnings.catch_warnings(action="default"):
        assert main(["decode", "frame.npz", "--decoder", "sums.toml", "--image-size", "600x400"]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("boxdecode: warning: outputs['sum'] contradicts")


def test_a_file_with_has_best_score_still_opens():
    _, scores, sides = example_levels()
    outputs = [
        np.concatenate([box, one.max(axis=1, keepdims=True), one], axis=1)
        for box, one in zip(sides, scores, strict=True)
    ]
    plain = bd.Decoder.from_outputs(outputs, MODEL, export="luxonis")
    text = plain.to_toml().replace("skip_cells = false", "has_best_score = true")
    text = text.replace("bound_input", "extra_input")
    assert bd.Decoder.from_toml(text).to_toml() == plain.to_toml()
    assert_skips_and_agrees(bd.Decoder.from_toml(text, skip_cells=True), plain, outputs)


def assert_model_skips(path, **options):
    detector, plain = bd.Detector(path, **options), bd.Detector(path, skip_cells=False, **options)
    assert_skips_and_agrees(detector.decoder, plain.decoder, detector.outputs(COFFEE)[0])
    return detector


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("yolov8n_384x640", {}),
        ("yolo26n-seg_end2end", {"scores": "probabilities", "axis_order": "channels_last"}),
        ("deimv2-femto", {}),
    ],
)
def test_a_trained_model_cut_with_best_scores(name, form):
    model = shared_path(f"models/{name}.onnx")
    done = bd.cut(model, "heads.onnx", best_score=True, **form)
    assert [one.roles for one in done.outputs].count(["bound"]) == len(done.decoder.plan.params.heads)
    assert bd.Decoder.load("heads.toml").plan.params.skip_cells
    onnx.checker.check_model("heads.onnx")
    found, expected = assert_model_skips("heads.onnx")(COFFEE), bd.Detector(model)(COFFEE)
    np.testing.assert_allclose(found.xyxy, expected.xyxy, atol=0.05)


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
def test_best_scores_outlive_the_quantizer(form):
    arguments = ["cut", str(write_anchor_free("model.onnx")), "--out", "heads.onnx", "--best-score"]
    result = CliRunner().invoke(boxdecode, arguments)
    assert result.exit_code == 0 and result.output.count("bound") >= 3, result.output
    quantize("heads.onnx", "int8.onnx", [bd.Detector("heads.onnx").input(COFFEE)], quant_format=form)
    outputs = bd.Detector("int8.onnx").outputs(COFFEE)[0]
    for name in (name for name in outputs if name.endswith("_best")):
        np.testing.assert_array_equal(outputs[name], outputs[name[:-5]].max(axis=1, keepdims=True))
    assert bd.Decoder.from_onnx("int8.onnx").plan.params.skip_cells


def test_cut_refuses_best_scores_that_would_not_help():
    anchors = np.arange(10, 28).reshape(3, 3, 2).tolist()
    with refused("best_score", "objectness"):
        bd.cut(write_yolov5("model.onnx", anchors), "heads.onnx", best_score=True)
    with refused("best_score", "one class"):
        bd.cut(write_anchor_free("model.onnx", classes=1), "heads.onnx", best_score=True)
    assert not list(Path().glob("heads.*"))
