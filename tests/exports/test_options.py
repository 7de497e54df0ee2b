"""Options that are left open, or that leave nothing to read."""

import numpy as np

import boxdecode as bd
from boxdecode.options import OPTIONS
from tests.support.small import one_cell, refused

OUTPUTS = one_cell((8, 8), 1, 1, [1] * 4)


def test_none_means_the_default():
    unstated = {name: None for name in OPTIONS if name not in ("model_size", "iou")}
    decoder = bd.Decoder.from_outputs(OUTPUTS, (64, 64), **unstated | {"export": "split"})
    assert repr(decoder) == repr(bd.Decoder.from_outputs(OUTPUTS, (64, 64), export="split"))


def test_some_output_must_be_left_to_decode():
    with refused("roles", "every output"):
        bd.Decoder.from_outputs(OUTPUTS, (64, 64), roles=["ignore", "ignore"])


def test_a_level_that_lacks_a_tensor_is_refused():
    outputs = [np.zeros((1, c, side, side), np.float32) for side in (136, 68, 34, 17, 9) for c in (12, 3)]
    with refused("outputs"):
        bd.Decoder.from_outputs(outputs[:-1], (544, 544), export="rcnn")


def test_roles_may_be_stated_for_one_level_only():
    outputs = [np.zeros((1, side, side, c), np.float32) for side in (52, 26, 13) for c in (4, 1, 80)]
    roles = [None] * 6 + ["boxes", "objectness", "scores"]
    decoder = bd.Decoder.from_outputs(outputs, (416, 416), roles=roles, export="yolox")
    assert "num_classes=80" in repr(decoder)


def test_priors_must_be_rows():
    outputs = [np.zeros((1, 7, channels), np.float32) for channels in (4, 3)]
    with refused("priors", "rows"):
        bd.Decoder.from_outputs(outputs, (64, 64), export="ssd", priors=5)
