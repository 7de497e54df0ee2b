"""Points, their descriptors, and the vendor's payload."""

import pickle
import struct

import numpy as np
import pytest

import boxdecode as bd
from tests.stages import plain
from tests.support.small import detect, refused
from tests.support.storage import BFLOAT16, DTYPES, LAYOUTS


def frame_of(photo="coffee"):
    frame, size = plain.saved(f"superpoint__{photo}")
    return frame, [frame["out0"], frame["out1"]], size


@pytest.mark.parametrize("export", [None, "superpoint"])
@pytest.mark.parametrize("photo", ["astronaut", "coffee"])
def test_the_publishers_answer(photo, export):
    frame, outputs, size = frame_of(photo)
    decoder = bd.Decoder.from_outputs(
        [0 * one for one in outputs] if export else outputs, size, export=export
    )
    decoder(outputs, image_size=size)
    for one in (decoder, pickle.loads(pickle.dumps(decoder)), bd.Decoder.from_toml(decoder.to_toml())):
        found = one(outputs, image_size=frame["original_size"])
        assert isinstance(found, bd.Features)
        np.testing.assert_allclose(found.xy, frame["ref_keypoints_model"] / frame["scale"], atol=1e-3)
        np.testing.assert_allclose(found.confidence, frame["ref_scores"], rtol=1e-5)
        np.testing.assert_allclose(found.descriptors[:256], frame["ref_descriptors"], atol=2e-4)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_storage(dtype, layout):
    rng = np.random.default_rng([DTYPES.index(dtype), LAYOUTS.index(layout)])
    grid, depth = (int(rng.integers(1, 6)), int(rng.choice([1, 4, 16, 37]))), rng.choice([1, 16, 40])
    logits = rng.normal(0, 2, (*grid, 65))
    logits[..., 64] += rng.choice([0, 12], grid, p=[0.8, 0.2])
    threshold, radius, border = (
        rng.choice([0, 0.005, 0.05]),
        int(rng.integers(0, 8)),
        int(rng.choice([0, 0, 3])),
    )
    capacity = int(rng.choice([3, 20000]))
    (xy, scores, descriptors), values = plain.executed(
        *([logits, rng.normal(0, 9, (*grid, depth))], dtype, layout, rng),
        profile="superpoint_v1",
        model_input_size=(8 * grid[1], 8 * grid[0]),
        num_classes=1,
        heads=[bd.Head(boxes_input=1, scores_input=0)],
        detection_threshold=threshold,
        max_detections=capacity,
        nms_radius=radius,
        border=border,
    )
    places, expected_scores, expected = plain.points(*values, threshold, radius, border)
    np.testing.assert_allclose(scores, np.sort(expected_scores)[::-1][:capacity], rtol=1e-5)
    rows = {place: row for row, place in enumerate(map(tuple, places.tolist()))}
    picks = [rows.pop(place) for place in map(tuple, xy.tolist())]
    np.testing.assert_allclose(scores, expected_scores[picks], rtol=1e-5)
    if depth > 1:  # A lone channel's sign is all rounding where its neighbours cancel.
        np.testing.assert_allclose(descriptors, expected[picks], atol=1e-4)


def test_a_letterboxs_padding_has_no_points():
    _, outputs, size = frame_of()
    whole, found = detect(outputs, size), detect(outputs, size, (312, 108), resize="letterbox")
    inside = whole[(whole.xy[:, 1] >= 50) & (whole.xy[:, 1] < 158)]
    assert 0 < len(inside) < len(whole)
    np.testing.assert_array_equal(found.xy, inside.xy - (0, 50))
    np.testing.assert_array_equal(found.descriptors, inside.descriptors)


def test_features_select_print_and_draw():
    _, outputs, size = frame_of()
    found = pickle.loads(pickle.dumps(detect(outputs, size)))
    assert repr(found[:3]) == "Features: 3 in 312 x 208, with descriptors of 256"
    for some in (found, found[:0]):
        picture = np.asarray(bd.draw(np.zeros((208, 312, 3), np.uint8), some))
        assert picture[some.xy[:1, 1].astype(int), some.xy[:1, 0].astype(int)].all()
        assert picture.any() == bool(some)


def test_mistakes():
    _, (logits, descriptors), size = frame_of()
    with refused("iou", "nms_radius"):
        detect([logits, descriptors], size, iou=0.5)
    with refused("outputs", "8 x 8"):
        detect([logits, descriptors], (624, 416), export="superpoint")
    with refused("outputs[0]", "before the softmax"):
        detect([np.exp(logits) / np.exp(logits).sum(axis=1), descriptors], size, export="superpoint")
    with refused("outputs[0]", "no point"):
        detect([logits[:, ::-1], descriptors], size, export="superpoint")


def some_outputs():
    rng = np.random.default_rng(0)
    arrays = [rng.random(shape, np.float32) for shape in ((5, 2), 5, (5, 6))]
    for array in arrays:
        array[3:] = 0
    return [*arrays, np.int32([3])]


def test_the_payloads_bytes():
    outputs = some_outputs()
    header = struct.pack(
        "<4sHHIIIH4BH6I16x", b"FPV1", 1, 68, 248, 3, 5, 6, 3, 3, 3, 1, 0, 68, 8, 108, 4, 128, 24
    )
    assert bd.wire.encode_features(outputs) == header + b"".join(array.tobytes() for array in outputs[:3])


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16, np.int8])
def test_a_payload_comes_back(dtype):
    outputs = some_outputs()
    outputs[2] = (100 * outputs[2]).astype(dtype)
    payload = bd.wire.encode_features(outputs, dtype)
    for back, given in zip(bd.wire.decode_features(payload + bytes(9)), outputs, strict=True):
        assert (back.dtype, back.shape, back.tobytes()) == (given.dtype, given.shape, given.tobytes())


def test_a_payload_with_gaps_and_another_order():
    header = struct.pack(
        "<4sHHIIIH4BH6I16x", b"FPV1", 1, 68, 112, 2, 2, 3, 3, 3, 1, 1, 0, 92, 12, 80, 8, 68, 4
    )
    body = bytes([1, 2, 3, 9, 4, 5, 6, 9]) + np.float32([9, 0.75, 9, 0.5, 10, 20, 9, 30, 40]).tobytes()
    decoded = [array.tolist() for array in bd.wire.decode_features(header + body)]
    assert decoded == [[[10, 20], [30, 40]], [0.75, 0.5], [[1, 2, 3], [4, 5, 6]], [2]]


@pytest.mark.parametrize("place", [0, 4, 7, 9, 12, 17, 21, 22, 24, 25, 28, 32, 36, 44, 48])
def test_a_damaged_payload_is_refused(place):
    payload = bytearray(bd.wire.encode_features(some_outputs()))
    with refused("payload"):
        bd.wire.decode_features(payload[: 5 * place])
    payload[place] += 16
    with pytest.raises(bd.BoxDecodeError):
        bd.wire.decode_features(payload)
