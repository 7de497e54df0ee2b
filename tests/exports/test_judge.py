"""The judge refuses what no detector would give, and passes whatever one may."""

import re
from ast import literal_eval

import numpy as np
import pytest

import boxdecode as bd
from boxdecode.decoder import case
from boxdecode.exports.catalog import EXPORTS
from tests.support.forms import MODEL, Frame, dense_forms, example, filled, side_by_side
from tests.support.shared import capture, heads_of, shared_path
from tests.support.small import detect, refused
from tests.support.storage import encode

FRAME = example()
DENSE = dense_forms(FRAME)
FUSED = DENSE["fused"][0][0]
# Frames of families other than YOLO's, and the names that they rightly go by, if any.
STRANGERS = {
    "blazeface-full__mosaic": (None, "blazeface"),
    "blazeface-short__astronaut": (None, "blazeface"),
    "centernet-mbv3__coffee": ("centernet",),
    "efficientdet-lite0__SEEDED": ("efficientdet",),
    "maskrcnn-tuned__scene-a": ("rcnn", "rpn"),
    "nanodet-plus-m__coffee": ("nanodet",),
    "picodet-layout__page-a": ("picodet",),
    "retinaface-1mb__mosaic": (),
    "scrfd-500m__mosaic": (None, "scrfd"),
    "superpoint__coffee": (None, "superpoint"),
    "yolo26n-obb-dota__junction-b": (),
    "yolo26n-obb-dota-rows__junction-a": (),
    "yolo26n-obb-tuned-o2m__junction-a": (),
    "yolov8n-obb-pothole__gravel": (),
    "yolov8n-obb-tuned__junction-a": (),
    "yolov8n-obb-tuned-fused__junction-b": (),
    "yolov8n-obb-tuned-nms__junction-a": (),
    "yunet-s__mosaic": (None, "yunet"),
}


def rows(found):
    return side_by_side(found.xyxy, found.confidence, found.class_id)


def best_rows():
    best = np.argsort(-FRAME.best)[:300]
    return side_by_side(FRAME.corners[best], FRAME.best[best], FRAME.labels[best])[None]


def selection():
    return filled(rows(FRAME.found), 300)


@pytest.mark.parametrize("name", STRANGERS)
@pytest.mark.usefixtures("advice_tried_once")
def test_other_families_are_refused_under_every_name(name):
    saved = np.load(shared_path(f"families/{name}.npz"))
    outputs = [
        saved[key]
        for key in saved
        if re.fullmatch(r"(out|output|box|cls|angle|prob|objectness|deltas)\d+|output", key)
    ]
    for export in {None, *EXPORTS}.difference(STRANGERS[name]):
        with pytest.raises(bd.BoxDecodeError) as caught:
            detect(outputs, saved["model_size"], export=export)
        right = ["task='oriented'"] if "obb" in name else [f"export={one!r}" for one in STRANGERS[name]]
        assert set(re.findall("pass with (.*)", str(caught.value))) <= set(right)


@pytest.mark.parametrize("name", ["joined", "Luxonis", "17 bins", "fused", "DeepStream"])
@pytest.mark.usefixtures("advice_tried_once")
def test_advice_leads_to_the_right_answer(name):
    outputs, followed = DENSE[name][0], 0
    for export in EXPORTS:
        options = {"export": export, "iou": 0.45, "multi_label": False, "num_classes": 80}
        try:
            detect(outputs, **options)
        except bd.BoxDecodeError as refusal:
            for option, value in re.findall(r"(\w+)=('\w+'|\(.*?\))", str(refusal)):
                found, followed = detect(outputs, **options | {option: literal_eval(value)}), followed + 1
                np.testing.assert_allclose(rows(found), rows(FRAME.found), atol=0.01)
    assert followed


def test_without_a_name_what_shows_nothing_is_refused():
    for outputs in ([0 * FUSED], [0 * head for head in FRAME.heads.values()]):
        with refused("export", "does not prove it"):
            bd.Decoder.from_outputs(outputs, MODEL)


def test_a_form_that_nobody_has_listed_is_refused():
    """Sides in another order, distances in pixels, y before x, and a corner in place of the centre."""
    sides = FRAME.distances
    for boxes in (sides[:, [1, 0, 3, 2]], sides[:, [0, 2, 1, 3]], sides * FRAME.strides, np.log(sides)):
        for export in (None, "split"):
            with pytest.raises(bd.BoxDecodeError):
                detect(FRAME.levels(boxes) + FRAME.levels(FRAME.logits), export=export)
    cornered = FUSED.copy()
    cornered[0, :2] -= FUSED[0, 2:4] / 2
    for fused in (FUSED[:, [1, 0, 3, 2, *range(4, 84)]], cornered):
        with refused("outputs[0]", "miss them"):
            detect([fused], export="ultralytics")


def test_one_class_joined_heads_are_not_yolox():
    outputs = FRAME.levels(FRAME.bins, FRAME.logits[:, 41])
    assert len(detect(outputs, iou=0.45)) == 1
    with pytest.raises(bd.BoxDecodeError, match="export='split'"):
        detect(outputs, export="yolox")


def test_rows_as_many_as_the_cells_are_still_rows():
    outputs = selection() * np.float32([0.3] * 4 + [1, 0])
    found = detect([outputs], (320, 192), export="ultralytics")
    np.testing.assert_allclose(found.xyxy, FRAME.found.xyxy * 0.3, atol=0.01)


def test_a_calls_model_size_is_judged_too():
    for outputs, export in [([FUSED], "ultralytics"), ([selection()], "ultralytics"), (FRAME.heads, "split")]:
        decoder = bd.Decoder.from_outputs(outputs, MODEL, export=export)
        with refused("model_size"):
            decoder(outputs, image_size=MODEL, model_size=(320, 320))
        assert len(decoder(outputs, image_size=MODEL))


def test_anchors_are_stated_where_values_cannot_show_them():
    heads = [
        head.reshape(*head.shape[:2], 3, 85)[..., :11].reshape(*head.shape[:2], -1)
        for head in heads_of(capture("yolov5n__bus")).values()
    ]
    with refused("anchors", "6 classes"):
        detect(heads, export="yolov5")
    with refused("anchors", "yolov5, yolov7"):
        detect(heads, export="yolov5", anchors="yolov8")
    assert "anchors=[[[12, 16], [19, 36]" in repr(
        bd.Decoder.from_outputs(heads, MODEL, export="yolov5", anchors="yolov7")
    )


@pytest.mark.parametrize("is_dequantized", [False, True])
@pytest.mark.parametrize(
    ("tensor", "lost"), [(FUSED, "scores"), (best_rows() / np.float32([640] * 4 + [1, 1]), "")]
)
def test_quantization_that_one_scale_has_ruined(tensor, lost, is_dequantized):
    codes, quantization = encode(tensor, "int8")
    outputs, entries, field = [codes], [quantization], "quantization[0]"
    if is_dequantized:
        values = (np.float32(codes) - quantization.zero_point) * np.float32(quantization.scale)
        outputs, entries, field = [values], None, "outputs[0]"
    with refused(field, "cut the model before its decode"):
        detect(outputs, export="ultralytics", quantization=entries)
    with refused(field, f"destroyed its {lost}"):
        detect(outputs, quantization=entries)


def crowd(cells):
    """The frame with an object on every block of that many cells a side, and every cell of it sure."""
    sides = FRAME.cells % cells + 0.5
    frame = Frame(FRAME.heads)
    is_object = (FRAME.strides[:, 0] == 8) & (FRAME.cells < 80 // cells * cells).all(axis=1)
    frame.logits = np.where(is_object[:, None] & (np.arange(80) == 3), 1 + FRAME.best[:, None], -9)
    return frame.levels(sides, cells - sides) + frame.levels(frame.logits)


@pytest.mark.parametrize("cells", [3, 5, 16])
def test_a_crowd_passes(cells):
    for export in ("split", None)[: 1 + (cells > 3)]:
        assert len(detect(crowd(cells), export=export, max_detections=1000)) == (80 // cells) ** 2


@pytest.mark.parametrize("name", ["17 bins", "Luxonis", "fused", "joined", "DeepStream"])
def test_empty_scenes_and_eight_bits_pass(name, monkeypatch):
    empty = Frame(FRAME.heads | {f"cls{n}": FRAME.heads[f"cls{n}"] - 9 for n in range(3)})
    (scene, options), objects = dense_forms(empty)[name], DENSE[name][0]
    decoder = bd.Decoder.from_outputs([0 * output for output in scene], MODEL, iou=0.45, **options)
    assert len(decoder(scene, image_size=MODEL)) == 0
    with monkeypatch.context() as patch:
        patch.setattr(case, "choose", None)  # A scene that has been seen is not judged again.
        assert len(decoder(scene, image_size=MODEL)) == 0
    assert len(decoder(objects, image_size=MODEL)) == 2
    monkeypatch.setattr(case, "choose", None)  # Nor is any frame, once one has had objects.
    assert [len(decoder(outputs, image_size=MODEL)) for outputs in (scene, objects)] == [0, 2]


def test_an_empty_rockchip_scene_in_eight_bits(monkeypatch):
    boxes = [encode(level, "int8") for level in FRAME.levels(FRAME.bins)]
    frames = [
        [encode(level * gain, "int8", (0, 1)) for level in FRAME.levels(FRAME.scores)] for gain in (0, 1)
    ]
    empty, objects = ([codes for codes, _ in boxes + scores] for scores in frames)
    decoder = bd.Decoder.from_outputs(
        empty, MODEL, export="rknn", quantization=[entry for _, entry in boxes + frames[0]]
    )
    with monkeypatch.context() as patch:
        patch.setattr(case, "choose", None)
        assert len(decoder(empty, image_size=MODEL)) == 0
    assert len(decoder(objects, image_size=MODEL)) == 2


def test_a_wrong_name_is_caught_by_the_first_real_frame_even_if_it_finds_nothing():
    decoder = bd.Decoder.from_outputs([0 * FUSED], MODEL, export="yolox")
    with pytest.raises(bd.BoxDecodeError, match="export='ultralytics'"):
        decoder([FUSED], image_size=MODEL)


def test_rows_that_still_need_nms_get_it_or_are_refused():
    with refused("outputs[0]", "many boxes"):
        detect([best_rows()], export="ultralytics")
    for outputs in (best_rows(), DENSE["DeepStream"][0][0]):
        found = detect([outputs], export="ultralytics", end2end=True, iou=0.45)
        np.testing.assert_allclose(rows(found), rows(FRAME.found), atol=0.01)


@pytest.mark.parametrize("option", ["class_agnostic", "multi_label"])
def test_an_option_that_selected_rows_cannot_hold_is_refused(option):
    with refused(option):
        detect([selection()], export="ultralytics", **{option: True})


@pytest.mark.parametrize("names", [{41: "cup"}, ["person"]])
def test_a_class_without_a_name_may_walk_in(names):
    found = detect([selection()], export="ultralytics", names=names)
    assert found.class_name[1] == "60"


@pytest.mark.parametrize("name", ["fused", "17 bins", "YOLOv6 fused", "DeepStream"])
def test_one_infinite_score_costs_one_box(name):
    broken = Frame(FRAME.heads)
    broken.scores[77, 5] = broken.best[77] = np.inf
    outputs, options = dense_forms(broken)[name]
    for sample in (outputs, DENSE[name][0]):
        assert (
            len(bd.Decoder.from_outputs(sample, MODEL, iou=0.45, **options)(outputs, image_size=MODEL)) == 2
        )


def test_a_huge_broadcast_output_is_refused_or_decoded():
    huge = np.broadcast_to(np.float32(0), (1, 84, 12_000_000))
    assert bd.Decoder.from_outputs([huge], MODEL, export="ultralytics").export == "ultralytics"
    with refused("outputs[0]", "elements"):
        bd.Decoder.from_outputs([np.broadcast_to(huge, (9, 84, 12_000_000))], MODEL)


def test_many_tensors_are_refused_without_trying_them_in_every_role(monkeypatch):
    monkeypatch.setattr("boxdecode.exports.forms.pyramids.as_grid", None)
    with refused("outputs"):
        bd.Decoder.from_outputs([np.zeros((1, 8, 8, 4), np.float32)] * 200, (64, 64))


@pytest.mark.parametrize("size", [(384, 640), (512, 480), (768, 320)])
def test_another_size_with_as_many_anchors_is_refused(size):
    fused = FUSED[..., FRAME.cells[:, 1] * FRAME.strides[:, 0] < 384]
    with refused("model_size", "rows of 80"):
        detect([fused], size, export="ultralytics")
    with refused("model_size", "rows of 80"):
        bd.Decoder.from_outputs([fused], (640, 384))([fused], image_size=MODEL, model_size=size)


@pytest.mark.parametrize(("step", "dtype"), [(2.53, np.float16), (4, np.float32)])
def test_ruined_scores_in_other_disguises(step, dtype):
    with refused("outputs[0]", "destroyed its scores"):
        detect([(np.round(FUSED / step) * step).astype(dtype)], export="ultralytics")


def test_a_background_class_is_no_objectness():
    centres, rest = FUSED[0, :4].T, 1 - FRAME.best
    for columns in ((FRAME.scores, rest), (rest, FRAME.scores)):
        for export in (None, "yolox", "ultralytics"):
            with pytest.raises(bd.BoxDecodeError) as caught:
                detect([side_by_side(centres, *columns)[None]], export=export)
            assert "pass with" not in str(caught.value)


def test_distances_from_a_cells_corner_show_where_levels_meet():
    frame = Frame(heads_of(capture("yolov8n__bus")))
    outputs = frame.levels(np.add(frame.distances, [-0.5, -0.5, 0.5, 0.5])) + frame.levels(frame.logits)
    with refused("cell_offset", "cell_offset=0"):
        detect(outputs, export="split")
    np.testing.assert_allclose(
        detect(outputs, export="split", cell_offset=0, iou=0.45).xyxy, frame.found.xyxy, atol=0.01
    )


def test_rows_that_are_not_in_use_are_not_judged():
    found = detect([filled(rows(FRAME.found), 300, -1)], export="ultralytics")
    np.testing.assert_allclose(rows(found), rows(FRAME.found), atol=1e-4)


def test_names_show_where_joined_classes_begin():
    assert detect(DENSE["joined"][0], export="split", names=[str(n) for n in range(80)]).num_classes == 80
