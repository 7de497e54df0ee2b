"""torchvision's proposals, its second stage and its masks."""

import pickle
from functools import partial

import numpy as np
import pytest

import boxdecode as bd
from tests.stages import plain
from tests.support.small import detect, refused
from tests.support.storage import DTYPES, LAYOUTS, encode

SCENES = pytest.mark.parametrize("scene", "ac")


def scene_of(name):
    """The frame, the model's size, and the transform from the original image."""
    frame, size = plain.saved(f"maskrcnn-tuned__scene-{name}")
    return frame, size, bd.Transform(frame["original_size"], frame["resized_size"] / frame["original_size"])


def first_stage(frame):
    return [frame[f"{role}{level}"] for role in ("objectness", "deltas") for level in range(5)]


def second_stage(name="a", **options):
    frame, size, transform = scene_of(name)
    outputs = [frame["class_logits"], frame["box_deltas"]]
    decoder = bd.Decoder.from_outputs(outputs, size, export="roi_heads", confidence=0.05, **options)
    return frame, outputs, partial(decoder, transform=transform), decoder


@SCENES
@pytest.mark.parametrize(("name", "options"), [("", {}), ("uncapped_", {"max_detections": 5000})])
def test_torchvisions_proposals(scene, name, options):
    frame, size, _ = scene_of(scene)
    decoder = bd.Decoder.from_outputs(first_stage(frame), size, export="rpn", **options)
    for one in (decoder, pickle.loads(pickle.dumps(decoder)), bd.Decoder.from_toml(decoder.to_toml())):
        found = one(first_stage(frame), transform=bd.Transform(frame["resized_size"]))
        np.testing.assert_allclose(found.xyxy, frame[f"ref_{name}proposals"], atol=1e-3)
        np.testing.assert_allclose(found.confidence, frame[f"ref_{name}proposal_scores"], rtol=1e-5)
    assert (decoder.pixels, decoder.plan.params.resize, found.level) == ("imagenet", "top_left", None)


def test_one_rpn_serves_every_input_size():
    (first, size, _), (other, other_size, _) = map(scene_of, "ac")
    anchors = first["cell_anchors"][..., 2:] - first["cell_anchors"][..., :2]
    decoder = bd.Decoder.from_outputs(first_stage(first), size, export="rpn", anchors=anchors)
    found = decoder(first_stage(other), model_size=other_size, transform=bd.Transform(other["resized_size"]))
    np.testing.assert_allclose(found.xyxy, other["ref_proposals"], atol=1e-3)
    with pytest.raises(bd.BoxDecodeError):
        decoder(first_stage(other), model_size=(768, 1088), image_size=size)


def test_an_rpns_size_includes_its_padding():
    with refused("model_size", "with its padding"):
        detect(first_stage(scene_of("c")[0]), (382, 544), export="rpn")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_proposals_in_any_storage(dtype, layout):
    rng = np.random.default_rng([DTYPES.index(dtype), LAYOUTS.index(layout)])
    size, count = (int(rng.integers(64, 150)), int(rng.integers(64, 150))), rng.integers(1, 5)
    grids = [(-(-size[1] // stride), -(-size[0] // stride)) for stride in (8, 16, 64)]
    anchors, quota = rng.uniform(8, 90, (3, count, 2)), int(rng.choice([1, 7, 60, 1000]))
    tensors = []
    for grid in grids:  # Eighths make ties at the end of a quota.
        tensors += [
            rng.normal(0, 0.7, (*grid, 4 * count)),
            rng.integers(-60, 30, (*grid, count)) / 8 + 1 / 16,
        ]
    threshold, capacity = rng.choice([0, 0, 0.4]), int(rng.choice([20, 1000]))
    outputs, values = plain.executed(
        *(tensors, dtype, layout, rng),
        profile="rpn_v1",
        model_input_size=size,
        num_classes=1,
        heads=[bd.Head(0, 1), bd.Head(2, 3), bd.Head(4, 5)],
        anchors=anchors,
        candidates_per_level=quota,
        detection_threshold=threshold,
        max_detections=capacity,
    )
    levels = list(zip(values[::2], values[1::2], strict=True))
    plain.assert_same_boxes(outputs, plain.proposals(levels, anchors, size, quota, threshold, capacity))
    assert len(outputs[0])


def test_other_anchors_must_be_stated():
    frame, size, _ = scene_of("a")
    outputs = [frame[f"{role}{level}"] for level in (1, 2, 2) for role in ("objectness", "deltas")]
    outputs, anchors = [one.copy() for one in outputs], 2 * frame["cell_anchors"][[1, 2, 2], :, 2:]
    with refused("outputs", "give anchors"):
        detect(outputs, size, export="rpn")
    with refused("anchors", "above 0"):
        detect(outputs, size, export="rpn", anchors=-anchors)
    found = detect(outputs, size, export="rpn", anchors=anchors, max_detections=3000)
    levels = [
        [one[0].transpose(1, 2, 0).astype(float) for one in outputs[n : n + 2][::-1]] for n in (0, 2, 4)
    ]
    np.testing.assert_allclose(
        found.xyxy, plain.proposals(levels, anchors, size, 1000, 0, 3000)[0], atol=0.01
    )


@SCENES
def test_torchvisions_detections_and_masks(scene):
    frame, outputs, decode, decoder = second_stage(scene, max_detections=100)
    found, proposals = decode(outputs, proposals=frame["ref_proposals"]), frame["ref_proposals"]
    np.testing.assert_allclose(found.xyxy, frame["ref_boxes_xyxy"], atol=1e-3)
    np.testing.assert_allclose(found.confidence, frame["ref_scores"], atol=1e-6)
    np.testing.assert_array_equal(found.class_id, frame["ref_classes"])
    for other in (pickle.loads(pickle.dumps(decoder)), bd.Decoder.from_toml(decoder.to_toml())):
        again = other(outputs, proposals=proposals, **decode.keywords)
        np.testing.assert_array_equal(again.xyxy, found.xyxy)
    masked = found.with_roi_masks(frame["mask_logits"])
    expected = np.unpackbits(frame["ref_masks"], axis=-1)[..., : found.image_size[0]]
    assert (masked.mask != expected).sum() <= 2 and found.mask is None
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(masked[::-3])).mask, masked.mask[::-3])
    assert [crop.pixels.sum() for crop in masked.mask_crops()] == masked.mask.sum(axis=(1, 2)).tolist()
    photo = np.zeros((*found.image_size[::-1], 3), np.uint8)
    assert bd.draw(photo, masked).tobytes() != bd.draw(photo, found).tobytes()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_second_stage_in_any_storage(dtype, layout):
    rng = np.random.default_rng([DTYPES.index(dtype), LAYOUTS.index(layout)])
    grid, classes = (rng.integers(1, 3), rng.integers(20, 90)), int(rng.choice([2, 4, 8, 9, 33]))
    corners = rng.uniform(-20, 180, (*grid, 2))
    corners = np.dstack([corners, corners + rng.uniform(0, 90, (*grid, 2))]) * (rng.random((*grid, 1)) < 0.9)
    tensors = [rng.normal(0, 3, (*grid, 4 * classes)), rng.normal(0, 2, (*grid, classes)), corners]
    threshold, capacity = rng.choice([0, 0.05, 0.2]), int(rng.choice([5, 300]))
    rules = {"multi_label": bool(rng.random() < 0.7), "class_agnostic": bool(rng.random() < 0.3)}
    outputs, values = plain.executed(
        *(tensors, dtype, layout, rng),
        profile="roi_heads_v1",
        model_input_size=(200, 160),
        num_classes=classes,
        heads=[bd.Head(0, 1, extra_input=2)],
        detection_threshold=threshold,
        class_confidence={1: 0.3},
        max_detections=capacity,
        **rules,
    )
    rows, floors = [one.reshape(-1, one.shape[2]) for one in values], np.full(classes, threshold)
    floors[1] = 0.3
    plain.assert_same_boxes(outputs, plain.refined(*rows, (200, 160), floors, capacity, **rules))
    assert len(outputs[0])


@pytest.mark.parametrize("classes", [4, 6])
@pytest.mark.parametrize("first", [0, 3, 300, 1000])
def test_any_number_of_proposals_after_any_other(first, classes):
    frame, size, _ = scene_of("a")
    tensors = [frame["box_deltas"][:, : 4 * classes], frame["class_logits"][:, :classes]]
    (arrays, scales, values), corners = plain.as_stored(tensors, "int16"), frame["ref_proposals"]
    sample = [array[:first] for array in arrays]
    decoder = bd.Decoder.from_outputs(sample, size, export="roi_heads", quantization=scales)
    for rows in (40, 1000, 0, 999, 1, 1000):
        found = decoder([array[:rows] for array in arrays], proposals=corners[:rows], image_size=size)
        expected = (
            plain.refined(*(one[:rows] for one in (*values, corners)), size, 0.25, 300)[0] if rows else []
        )
        np.testing.assert_allclose(found.xyxy, np.reshape(expected, (-1, 4)), atol=0.01)


def test_proposals_by_keyword_or_among_the_outputs():
    frame, size, _ = scene_of("a")
    named, corners = (
        {name: frame[name][None] for name in ("box_deltas", "class_logits")},
        frame["ref_proposals"],
    )
    decoder = bd.Decoder.from_outputs(named, size, export="roi_heads")
    expected = decoder(named, proposals=corners.astype(float), image_size=size).xyxy
    np.testing.assert_array_equal(detect({"rois": corners} | named, size, export="roi_heads").xyxy, expected)
    with refused("proposals", "was run on"):
        decoder(named, image_size=size)
    assert len(expected) > 20


def test_mistakes_with_a_second_stage():
    frame, outputs, decode, _ = second_stage()
    corners = frame["ref_proposals"]
    with refused("proposals", "was run on"):
        decode(outputs)
    for wrong in (corners[:, :3], corners.ravel(), corners.tolist(), np.stack([corners] * 2)):
        with refused("proposals"):
            decode(outputs, proposals=wrong)
    with refused("outputs", "(999, 4)"):
        decode(outputs, proposals=corners[1:])
    with refused("outputs[0]", "before the softmax"):
        bd.Decoder.from_outputs([plain.softmax(outputs[0]), outputs[1]], (544, 544), export="roi_heads")
    with refused("outputs[2]", "not in the model's pixels"):
        decode(outputs, proposals=corners / 544)
    with refused("outputs[2]", "not x1, y1, x2, y2"):
        decode(outputs, proposals=np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]))
    with refused("proposals", "leave them out"):
        heads = first_stage(frame)
        bd.Decoder.from_outputs(heads, (544, 544), export="rpn")(heads, proposals=corners, image_size=(9, 9))


def test_numbers_that_are_not_finite_lose_only_their_rows():
    frame, (logits, deltas), decode, _ = second_stage()
    corners, kept = frame["ref_proposals"], np.arange(1000) % 7 > 2
    expected = decode([logits[kept], deltas[kept]], proposals=corners[kept])
    logits[::7, 2], deltas[1::7], corners[2::7, 0] = np.nan, np.nan, np.nan
    np.testing.assert_array_equal(decode([logits, deltas], proposals=corners).xyxy, expected.xyxy)


def seeded_masks(rng, side, count=12):
    corners = rng.uniform(-15, 70, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(0, 8, (count, 2)) ** 2]).astype(np.float32)
    found = bd.Detections(boxes, np.ones(count), rng.integers(0, 3, count), (80, 60), num_classes=3)
    return found, rng.normal(0, 3, (count, 3, side, side))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("side", [1, 14, 28])
def test_masks_in_any_storage(dtype, side):
    found, logits = seeded_masks(np.random.default_rng(side), side)
    (array,), (scale,), (values,) = plain.as_stored([logits], dtype)
    own = np.arange(len(found)), found.class_id
    expected = plain.pasted(plain.sigmoid(values[own]), found.xyxy, found.image_size)
    for given, threshold in ((array, 0.5), (array.transpose(0, 2, 3, 1), 0.3), (array[own], 0.8)):
        mask = found.with_roi_masks(given, quantization=scale, threshold=threshold).mask
        assert mask.any() and ((mask == (expected > threshold)) | (abs(expected - threshold) < 1e-5)).all()


def test_mistakes_with_masks():
    found, logits = seeded_masks(np.random.default_rng(0), 14)
    for wrong in (logits[1:], logits[:, :2], logits[..., 1:], logits[0, 0]):
        with refused("mask_logits", "a row for each detection"):
            found.with_roi_masks(wrong)
    with refused("quantization"):
        found.with_roi_masks(encode(logits, "int8")[0])
    with refused("mask_logits", "smaller masks"):
        found.with_roi_masks(np.broadcast_to(np.float32(-2), (len(found), 3, 5000, 5000)))
    with refused("axis_order"):
        found.with_roi_masks(logits[..., :3, :3])
    with refused("scores", "probabilities"):
        found.with_roi_masks(plain.sigmoid(logits))
    stated = found.with_roi_masks(plain.sigmoid(logits), scores="probabilities")
    np.testing.assert_array_equal(stated.mask, found.with_roi_masks(logits).mask)
    assert found[:0].with_roi_masks(logits[:0]).mask.shape == (0, 60, 80)
