"""Peaks of a heat map."""

import numpy as np
import pytest

import boxdecode as bd
from tests.stages import plain
from tests.support.small import detect, refused
from tests.support.storage import DTYPES, LAYOUTS

WIDE = bd.Transform((1024, 1024), offset=-256)  # so that no box is clipped


def forms_of(photo):
    frame, size = plain.saved(f"centernet-mbv3__{photo}")
    papers = [frame["out1"].transpose(0, 3, 1, 2), frame["ctdet_size"], frame["ctdet_offset"]]
    return frame, size, {"ref": [frame["out0"], frame["out1"]], "ref_ctdet": papers}


def in_order(boxes, scores, labels):
    """Without the last score, whose ties may be cut anywhere."""
    rows = np.column_stack([scores, labels, boxes])[scores > scores[-1]]
    return rows[np.lexsort(rows.round(3).T[::-1])]


@pytest.mark.parametrize("form", ["ref", "ref_ctdet"])
@pytest.mark.parametrize("photo", ["astronaut", "coffee"])
def test_the_publishers_answers(photo, form):
    frame, size, forms = forms_of(photo)
    expected = in_order(*(frame[f"{form}_{name}"] for name in ("boxes_model_xyxy", "scores", "classes")))
    for outputs in (forms[form], forms[form][::-1]):
        decoder = bd.Decoder.from_outputs(outputs, size, export="centernet", confidence=0, max_detections=100)
        for one in (decoder, bd.Decoder.from_toml(decoder.to_toml())):
            found = one(outputs, transform=WIDE)
            np.testing.assert_allclose(
                in_order(found.xyxy - 256, found.confidence, found.class_id), expected, atol=1e-3
            )
            assert one.pixels == "raw" if form == "ref" else one.pixels[2] == "bgr"


@pytest.mark.parametrize("classes", [[0], [0, 27], [0, 27, 41, 60]])
@pytest.mark.parametrize("is_blank", [False, True])
def test_values_tell_like_tensors_apart(classes, is_blank):
    frame, size, forms = forms_of("astronaut")
    heat = frame["out1"][..., classes].astype(np.float32).clip(1e-6)
    expected = plain.centres(heat[0], [frame["out0"][0].astype(float)], 4, 0.25, 300)[0]
    for scores in (heat, np.log(heat / (1 - heat))):
        for outputs in ([scores, frame["out0"]], [*forms["ref_ctdet"][1:], scores.transpose(0, 3, 1, 2)]):
            decoder = bd.Decoder.from_outputs(
                [one * (not is_blank) for one in outputs], size, export="centernet"
            )
            np.testing.assert_allclose(decoder(outputs, image_size=size).xyxy, expected, atol=0.2)
    assert len(expected)


@pytest.mark.parametrize("side", [256, 1024])
def test_distances_show_a_wrong_model_size(side):
    with refused("model_size", "at a stride of"):
        detect(forms_of("coffee")[2]["ref"], (side, side), export="centernet")


def test_distances_in_other_units_are_refused():
    frame, size, _ = forms_of("astronaut")
    for factor in (1 / 4, 1 / 512, 16, -1):
        with refused("outputs[0]"):
            detect([frame["out0"] * factor, frame["out1"]], size, export="centernet")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_storage(dtype, layout):
    rng = np.random.default_rng([DTYPES.index(dtype), LAYOUTS.index(layout)])
    grid, classes = tuple(rng.integers(1, 24, 2).tolist()), int(rng.choice([1, 3, 20]))
    terms = [rng.uniform(-3, 20, (*grid, 4))]
    if rng.random() < 0.5:
        terms = [rng.random((*grid, 2)), rng.uniform(-1, 9, (*grid, 2))]
    threshold, capacity = rng.choice([0, 0.25]), int(rng.choice([10, 300]))
    rules = {"multi_label": bool(rng.random() < 0.7), "iou": 0.3 if rng.random() < 0.3 else None}
    outputs, (heat, *values) = plain.executed(
        *([rng.integers(0, 33, (*grid, classes)) / 32, *terms], dtype, layout, rng),
        profile="centernet_v1",
        model_input_size=(4 * grid[1], 4 * grid[0]),
        num_classes=classes,
        heads=[bd.Head(1, 0, sizes_input=2 if len(terms) == 2 else None)],
        score_activation="identity",
        detection_threshold=threshold,
        max_detections=capacity,
        multi_label=rules["multi_label"],
        nms_iou_threshold=rules["iou"],
    )
    plain.assert_same_boxes(outputs, plain.centres(heat, values, 4, threshold, capacity, **rules))
