"""Darknet's heads give OpenCV 4's answer, and are kept apart from YOLOv5's, which have their shapes."""

import numpy as np
import pytest

import boxdecode as bd
from boxdecode.cli import main
from tests.support.designs import darknet_heads, from_json
from tests.support.exports import nchw
from tests.support.forms import dense_forms, example
from tests.support.reference import ANCHORS
from tests.support.shared import ROOT, capture, heads_of
from tests.support.small import decode, detect, refused

ANSWERS, SIZE = ROOT / "tests/data/darknet_opencv4.npz", (160, 128)
SAVED = dict(np.load(ANSWERS))
HEADS = [np.float32(SAVED[f"head{level}"]) for level in range(3)]
FORMS = {
    "channels last": HEADS,
    "coarsest first": [nchw(head[0]) for head in HEADS[::-1]],
    "by anchor": [np.moveaxis(head.reshape(*head.shape[:3], 3, -1), 3, 1).copy() for head in HEADS],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("yolov3", {"anchors": "yolov3"}),
        ("yolov3", {"anchors": ANCHORS["yolov5_v1"]}),
        ("yolov4", {"anchors": "yolov4"}),
        ("yolov4", {"anchors": ANCHORS["yolov7_v1"], "scale_xy": [1.2, 1.1, 1.05]}),
    ],
)
def test_opencvs_answer(model, options, form):
    decoder, expected = bd.Decoder.from_outputs(FORMS[form], SIZE, export="darknet", **options), SAVED[model]
    assert len(expected) > 8
    for one in (decoder, bd.Decoder.from_toml(decoder.to_toml())):
        found = one(FORMS[form], image_size=(320, 384))
        np.testing.assert_allclose(found.xyxy / [2, 3, 2, 3], expected[:, :4].clip(0, SIZE * 2), atol=1e-3)
        np.testing.assert_allclose(
            np.transpose([found.confidence, found.class_id]), expected[:, 4:], atol=1e-6
        )


def test_the_command(capsys):
    flags = "--only head* --export darknet --model-size 160x128 --anchors yolov3 --scale-xy 1,1,1 --json"
    assert main(["decode", str(ANSWERS), *flags.split(), "--image-size", "160x128"]) == 0
    found = from_json(capsys.readouterr().out)
    np.testing.assert_allclose(found.xyxy, SAVED["yolov3"][:, :4].clip(0, SIZE * 2), atol=0.02)


def test_a_tiny_model_has_two_levels():
    anchors = ANCHORS["yolov5_v1"][1:]
    assert len(detect(HEADS[1:], SIZE, export="darknet", anchors=anchors, scale_xy=1.05))
    with refused("anchors", "2 levels"):
        detect(HEADS[1:], SIZE, export="darknet", anchors="yolov3")
    with refused("scale_xy", "2 levels"):
        detect(HEADS[1:], SIZE, export="darknet", anchors=anchors, scale_xy=[1.2, 1.1, 1.05])


def test_the_anchors_must_be_stated():
    with refused("anchors", "cfg"):
        detect(HEADS, SIZE, export="darknet")
    with refused("anchors", "cfg"):
        decode([HEADS[0][0]], profile="darknet_v1", heads=[bd.Head(0, 0)], num_classes=3)
    for anchors in ("yolov3", [[10, 13, 16, 30, 33, 23]] * 3):
        with refused("anchors"):
            detect(heads_of(capture("yolov5n__bus")), export="yolov5", anchors=anchors)


@pytest.mark.parametrize("photo", ["astronaut", "bus"])
def test_yolov5s_heads_are_refused(photo):
    for anchors in ("yolov3", ANCHORS["yolov5_v1"]):
        with refused("outputs['head0']", "YOLOv5's formula"):
            detect(heads_of(capture(f"yolov5n__{photo}")), export="darknet", anchors=anchors)


def test_darknets_heads_are_not_yolov5s():
    heads = darknet_heads(np.random.default_rng(1), (416, 416))
    for export in ("yolov5", None):
        with pytest.raises(bd.BoxDecodeError, match="Darknet's formula" if export else None):
            detect(heads, (416, 416), export=export)


def test_joined_heads_of_as_many_channels_are_refused():
    for outputs, _ in dense_forms(example()).values():
        with pytest.raises(bd.BoxDecodeError):
            detect(outputs, export="darknet", anchors="yolov3")


def test_anchors_in_the_cfgs_order_or_in_cells_are_refused():
    heads, anchors = darknet_heads(np.random.default_rng(0), (128, 128)), np.array(ANCHORS["yolov5_v1"])
    mistakes = {
        "finest level first": anchors[::-1],
        "not cells": anchors / np.reshape([8, 16, 32], (3, 1, 1)),
        "pairs by level": anchors.reshape(3, 6),
    }
    for words, wrong in mistakes.items():
        with refused("anchors", words):
            detect(heads, (128, 128), export="darknet", anchors=wrong)
