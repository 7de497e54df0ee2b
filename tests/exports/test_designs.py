"""Faces, EfficientDet, NanoDet and PicoDet give their publishers' answers, by every way in."""

import pickle
from itertools import product

import numpy as np
import pytest
from PIL import Image

import boxdecode as bd
from boxdecode.cli import main
from boxdecode.exports.catalog import EXPORTS
from boxdecode.families import FAMILIES
from tests.support.designs import SEEDED, TRAINED, Published, from_json
from tests.support.shared import capture, heads_of, shared_path
from tests.support.small import decode, detect, refused
from tests.support.storage import DTYPES, encode

MOSAIC = "retinaface-mnet025__mosaic"
ONE_OF_EACH = [name for name in TRAINED if name.endswith(("mosaic", "coffee", "page-a"))] + [SEEDED]
# At a low threshold, these publishers' wider overlaps suppress a few more faces.
SPARE_ROWS = {"scrfd-500m__mosaic": 7, MOSAIC: 1}


def assert_same(found, expected, atol=0):
    assert len(expected) and found.arrays().keys() == expected.arrays().keys()
    for name, array in expected.arrays().items():
        np.testing.assert_allclose(found.arrays()[name], array, atol=atol, rtol=0)


def as_grids(frame):
    """Each list as (1, rows, columns, channels) for each of its levels."""
    design = FAMILIES[f"{frame.export}_v1"].prepare
    sizing = design.option and design.option.value(frame.size, frame.decoder().plan.params)
    variant = design.variants(frame.size, sizing)[frame.size == (192, 192)]
    grids = []
    for output in frame.outputs:
        rows = output.reshape(-1, output.shape[-1])
        tiers = [tier for tier in variant if tier.anchor_count == len(rows)] or variant
        parts = np.split(rows, np.cumsum([tier.anchor_count for tier in tiers])[:-1])
        grids += [part.reshape(1, *tier.grid, -1) for part, tier in zip(parts, tiers, strict=True)]
    return grids


@pytest.mark.parametrize("name", [*TRAINED, SEEDED])
def test_the_publishers_answer(name):
    frame = Published(name)
    assert frame.is_the_answer(frame.decode())
    if low := frame.thresholds["ref_low"]:
        found = frame.decode(confidence=float(low))
        matches = frame.matches(found, "ref_low")
        assert matches.any(axis=1).all() and len(found) == len(matches) + SPARE_ROWS.get(name, 0)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_grids_lists_and_either_order_give_the_same(name):
    frame = Published(name)
    expected, grids = frame.decode(), as_grids(frame)
    forms = [
        grids,
        frame.outputs[::-1],
        [np.squeeze(one, 0) if one.ndim == 3 else one for one in frame.outputs],
    ]
    forms += [[np.moveaxis(one, -1, 1).copy() for one in grids]]
    forms += [[one.swapaxes(-1, -2).copy() for one in frame.outputs]]
    for outputs in forms:
        decoder = frame.decoder(outputs)
        assert_same(decoder(outputs, **frame.call), expected)
        assert_same(bd.Decoder.from_toml(decoder.to_toml())(outputs, **frame.call), expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_every_dtype_gives_what_its_values_do(name, dtype):
    frame = Published(name)
    outputs, entries = map(list, zip(*(encode(one, dtype) for one in frame.outputs), strict=True))
    values = [
        (np.float32(one) - entry.zero_point) * np.float32(entry.scale) if entry else np.float32(one)
        for one, entry in zip(outputs, entries, strict=True)
    ]
    assert_same(frame.decode(outputs, quantization=entries), frame.decoder()(values, **frame.call))


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_zeros_pickles_batches_and_drawings(name):
    frame = Published(name)
    expected, outputs = frame.decode(), [one.reshape(1, *one.shape[-2:]) for one in frame.outputs]
    decoder = frame.decoder([0 * one for one in outputs])
    assert_same(decoder(outputs, **frame.call), expected)
    calls = {f"{key}s": [value] * 2 for key, value in frame.call.items()}
    pair = pickle.loads(pickle.dumps(decoder)).batch([np.concatenate([one, one]) for one in outputs], **calls)
    assert_same(pair[1], expected)
    assert bd.Decoder.from_toml(decoder.to_toml()).pixels == EXPORTS[frame.export].pixels
    assert np.asarray(bd.draw(Image.new("RGB", frame.image_size), expected)).any()


@pytest.mark.parametrize("name", [one for one in ONE_OF_EACH if "blazeface" not in one])
def test_scores_before_their_activation(name):
    frame = Published(name)
    logits = []
    for one in frame.outputs:
        columns = slice(80) if frame.export == "nanodet" else slice(None)
        scores, changed = one[..., columns].astype(float).clip(1e-9, 1 - 1e-9), one.copy()
        if 0 <= one[..., columns].min() <= one[..., columns].max() <= 1:
            changed[..., columns] = np.log(scores if frame.export == "retinaface" else scores / (1 - scores))
        logits.append(changed)
    assert frame.is_the_answer(frame.decode(logits))


@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.usefixtures("advice_tried_once")
def test_no_other_name_takes_them_and_no_name_gives_no_other_answer(name):
    frame = Published(name)
    for export in EXPORTS.keys() - {frame.export}:
        with pytest.raises(bd.BoxDecodeError):
            frame.decode(export=export)
    if name.startswith(("scrfd", "yunet", "retinaface", "blazeface")):
        assert frame.is_the_answer(frame.decode(export=None))
    else:
        with pytest.raises(bd.BoxDecodeError, match=frame.export):
            frame.decode(export=None)


@pytest.mark.parametrize(
    "model",
    ["yolov8n", "yolo26n", "yolo11n-pose", "yolov5n", "yolov6-lite-s", "yolox-nano", "detr-resnet-50"],
)
@pytest.mark.usefixtures("advice_tried_once")
def test_they_take_no_other_familys_tensors(model):
    frame = capture(f"{model}__bus")
    for export in {name.split("-")[0] for name in ONE_OF_EACH}:
        with pytest.raises(bd.BoxDecodeError):
            detect(heads_of(frame), frame["model_size"], export=export)


@pytest.mark.parametrize("photo", ["astronaut", "mosaic"])
def test_prior_sizes_must_be_stated_and_wrong_ones_are_refused(photo):
    small, usual = Published(f"retinaface-1mb__{photo}"), Published(f"retinaface-mnet025__{photo}")
    for frame, export in product((small, usual), ("retinaface", None)):
        with refused("anchors", "min_sizes"):
            frame.decode(export=export, anchors=None)
    with refused("anchors", "min_sizes"):
        usual.decoder([0 * one for one in usual.outputs], anchors=None)
    with refused("anchors", "min_sizes"):
        small.decode(anchors="retinaface")
    assert usual.is_the_answer(usual.decode(anchors="retinaface"))
    with refused("anchors", "min_sizes"):
        usual.decode(anchors=small.options["anchors"])
    for anchors in ("yolov5", "yolov4"):
        with refused("anchors", "min_sizes"):
            usual.decode(anchors=anchors)
    for anchors in ([[16, 0]], [[]], [16, 32], [["a"]]):
        with refused("anchors"):
            usual.decode(anchors=anchors)


def test_retinafaces_background_has_no_name():
    with refused("names", "one for each class"):
        Published(MOSAIC).decode(names=["background", "face"])


def test_blazefaces_boxes_are_in_pixels():
    frame = Published("blazeface-short__mosaic")
    with refused("outputs[0]", "smaller than a pixel"):
        frame.decode([frame.outputs[0] / 128, frame.outputs[1]])


def test_levels_may_differ_in_their_number_of_priors(tmp_path, capsys):
    sides = [[10, 16, 24], [32, 48], [64, 96], [128, 192, 256]]
    outputs = [np.zeros((1, 192 + 32 + 8 + 3, width), np.float32) for width in (4, 2, 10)]
    outputs[1][0] = 1, 0
    outputs[1][0, 192 + 2 * 5 + 1] = 0.1, 0.9
    decoder = bd.Decoder.from_outputs(outputs, (64, 64), export="retinaface", anchors=sides)
    for one in (decoder, bd.Decoder.from_toml(decoder.to_toml())):
        assert one(outputs, image_size=(64, 64)).xyxy.tolist() == [[0, 0, 48, 48]]
    np.savez(path := tmp_path / "frame.npz", *outputs, model_size=(64, 64), image_size=(64, 64))
    assert main(["decode", str(path), "--export", "retinaface", "--anchors", str(sides), "--json"]) == 0
    assert from_json(capsys.readouterr().out).xyxy.tolist() == [[0, 0, 48, 48]]


@pytest.mark.parametrize(
    "name", [MOSAIC, "retinaface-1mb__mosaic", "yunet-s__mosaic", "picodet-layout__page-b"]
)
def test_a_size_with_as_many_priors_is_refused(name):
    frame = Published(name)
    with refused("model_size", "come in rows of"):
        bd.Decoder.from_outputs(frame.outputs, frame.size[::-1], **frame.options)


def test_half_a_cell_tells_nanodet_from_picodet():
    nanodet, picodet = Published("nanodet-plus-m__astronaut"), Published("picodet-layout__page-a")
    with refused("outputs[0]", "down and to the right"):
        nanodet.decode(np.split(nanodet.outputs[0], [80], axis=1)[::-1], export="picodet")
    with refused("outputs[0]", "up and to the left"):
        picodet.decode([np.dstack(picodet.outputs[level::4]) for level in range(4)], export="nanodet")


def test_scrfd_without_landmarks_and_with_five_levels():
    frame = Published("scrfd-500m__mosaic")
    found = frame.decode(frame.outputs[:6])
    assert found.keypoints is None and (found.xyxy == frame.decode().xyxy).all()
    outputs = [np.zeros((side * side, width), np.float32) for width in (1, 4) for side in (32, 16, 8, 4, 2)]
    outputs[4][3], outputs[9][3] = 0.9, (0.5, 0.25, 0.5, 1)
    assert detect(outputs, (256, 256), export="scrfd").xyxy.tolist() == [[64, 96, 192, 256]]


@pytest.mark.parametrize(("lite", "side"), [(0, 320), (1, 384), (2, 448), (3, 512)])
def test_efficientdets_priors_are_googles(lite, side):
    anchors = np.load(shared_path("families/efficientdet-anchors.npz"))[f"lite{lite}"]
    outputs = [np.zeros((1, len(anchors), width), np.float32) for width in (4, 1)]
    (level,) = bd.Decoder.from_outputs(outputs, (side, side), export="efficientdet").plan.recipe.levels
    centres, halves = level.priors[:, 1::-1], level.priors[:, :1:-1] / 2
    np.testing.assert_allclose(np.hstack([centres - halves, centres + halves]), anchors, atol=2e-4)


def test_lite3x_and_lite4_have_the_same_shapes():
    outputs = [np.zeros((1, 76725, width), np.float32) for width in (4, 2)]
    outputs[1][0, 9 * (80 * 10 + 10), 1] = 0.9
    with refused("anchor_scale", "give its own"):
        detect(outputs, export="efficientdet")
    with refused("anchor_scale", "give its own"):
        decode(outputs, profile="efficientdet_v1", mode="general")
    for scale, box in [(3, [72, 72, 96, 96]), (4, [68, 68, 100, 100])]:
        assert detect(outputs, export="efficientdet", anchor_scale=scale).xyxy.tolist() == [box]


def test_boxes_and_as_many_classes_need_their_roles():
    outputs = [np.zeros((1, 19206, 4), np.float32) for _ in range(2)]
    with refused("roles"):
        detect(outputs, (320, 320), export="efficientdet")
    outputs[0][0, 900, 2] = 0.9
    assert detect(outputs, (320, 320), export="efficientdet", roles=["scores", "boxes"]).class_id == [2]


def test_blending_does_not_depend_on_the_capacity():
    frame = Published("blazeface-short__mosaic")
    assert_same(frame.decode(max_detections=1), frame.decode()[:1])


def test_the_lifecycle_names_what_does_not_fit():
    outputs = [np.zeros((1, 896, width), np.float32) for width in (16, 1)]
    params = {"profile": "blazeface_v1", "mode": "general", "task": "pose", "keypoints": 6}
    params |= {"heads": [bd.Head(0, 1, auxiliary_input=0)], "model_input_size": (128, 128)}
    outputs[0][0, 0, 2:4], outputs[1][:] = 8, -9
    outputs[1][0, 0] = 2
    boxes, _, _, points = decode(outputs, **params)
    assert boxes.tolist() == [[0, 0, 8, 8]] and points.tolist() == [[[4, 4, 1]] * 6]
    with refused("heads", "(24, 24, 2)"):
        decode(outputs, **params | {"model_input_size": (192, 192)})
    with refused("num_classes", "one class"):
        decode(outputs, **params, num_classes=2)
    with refused("heads", "two variants"):
        decode([one[:, :180] for one in outputs], **params | {"model_input_size": (37, 69)})


@pytest.mark.parametrize(
    ("model", "name", "pixels"),
    [
        ("yunet_s_dynamic.onnx", "yunet-s", 0.02),
        ("retinaface_mnet025.onnx", "retinaface-mnet025", 0.1),
        ("face_detection_short_range.tflite", "blazeface-short", 0.02),
    ],
)
@pytest.mark.parametrize("photo", ["astronaut", "mosaic"])
def test_a_detector_feeds_what_the_publisher_does(model, name, pixels, photo):
    frame = Published(f"{name}__{photo}")
    detector = bd.Detector(shared_path(f"models/{model}"), model_size=frame.size, **frame.options)
    found = detector(shared_path(f"photos/{photo}.png"))
    assert frame.is_the_answer(found, pixels=pixels, score=1e-4)


def test_a_detector_says_what_a_file_does_not_show():
    with refused("export", "may be those of yunet, but the sample does not prove it; name the export"):
        bd.Detector(shared_path("models/yunet_s_dynamic.onnx"), model_size=(320, 320))


@pytest.mark.parametrize("name", [one for one in ONE_OF_EACH if not one.startswith("scrfd")])
def test_the_command(name, tmp_path, capsys):
    frame = Published(name)
    settings = {key: frame.options[key] for key in ("export", "anchors") if key in frame.options}
    np.savez(
        tmp_path / "frame.npz",
        *frame.outputs,
        model_size=frame.size,
        original_size=frame.image_size,
        **settings,
    )
    flags = ["--confidence", frame.options["confidence"], "--max-detections", frame.options["max_detections"]]
    assert main(["decode", str(tmp_path / "frame.npz"), *map(str, flags), "--json"]) == 0
    assert frame.is_the_answer(from_json(capsys.readouterr().out))
