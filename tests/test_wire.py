import struct

import numpy as np
import pytest

from boxdecode import wire
from tests.support.scenarios import random_scenario, rcnn_scenario, rcnn_tensors
from tests.support.small import refused


def outputs(fifth=None, boxes=((1, 2, 3, 4), (9, 9, 9, 9)), dtype=np.int32):
    """One detection, and a dirty second slot."""
    common = [np.array(boxes, dtype), np.float32([0.75, 9]), np.int32([5, 9]), np.int32([1])]
    return common if fifth is None else [*common, fifth]


BOXES = struct.pack("<i4ifi", 1, 1, 2, 3, 4, 0.75, 5) + bytes(24)


def test_the_bytes_of_each_payload():
    assert wire.encode_boxes(outputs()) == BOXES
    points, masks = np.full((2, 1, 3), [7, 8, 0.5], np.float32), np.full((2, 160, 160), 3, np.uint8)
    assert wire.encode_pose(outputs(points)) == BOXES + struct.pack("<IIf", 7, 8, 0.5) + bytes(33 * 12)
    assert wire.encode_masks(outputs(masks)) == BOXES + bytes([3] * 25600) + bytes(25600)
    proposals = outputs(np.int32([2, 0]), [(1.5, 2.25, 4, 8)] * 2, np.float32)
    record = struct.pack("<i6H", 1, 0x3A00, 0, 0x3E00, 0x4080, 0x4580, 0x4920)
    assert wire.encode_rcnn(proposals, 1) == bytes(32) + record + bytes(16)


@pytest.mark.parametrize(
    ("task", "kind"), [("detection", "boxes"), ("pose", "pose"), ("segmentation", "masks")]
)
def test_round_trips(task, kind):
    scenario = random_scenario(np.random.default_rng(3), "yolo_dfl_v1", task, "device")
    sent = scenario.with_params(detection_threshold=0.1, max_detections=9, classes=None).execute()
    extra = {"keypoints": scenario.params.keypoints} if task == "pose" else {}
    received = getattr(wire, f"decode_{kind}")(getattr(wire, f"encode_{kind}")(sent), 9, **extra)
    assert sent[3][0] > 0
    for ours, theirs in zip(sent, received, strict=True):
        np.testing.assert_array_equal(theirs, ours, strict=True)


def test_proposals_are_grouped_in_order_and_come_back_as_fp16():
    tensors = rcnn_tensors(np.random.default_rng(0))
    sent = rcnn_scenario(tensors, "int8", rcnn_per_level_topk=20, max_detections=80).execute()
    _, scores, _, (count,), levels = sent
    groups, decoded = wire.group_by_level(sent), wire.decode_rcnn(wire.encode_rcnn(sent, 20), 20)
    for level, (group, received) in enumerate(zip(groups, decoded, strict=True)):
        np.testing.assert_array_equal(group.scores, scores[:count][levels[:count] == level])
        np.testing.assert_array_equal(received.xyxy, group.xyxy.astype(np.float16))
    with refused("per_level", "rcnn_per_level_topk"):
        wire.encode_rcnn(sent, 19)


def test_the_length_gives_the_capacity():
    points, masks = np.full((2, 17, 3), 7, np.float32), np.full((2, 160, 160), 3, np.uint8)
    for kind, sent in {
        "boxes": outputs(),
        "pose": outputs(points),
        "masks": outputs(masks),
        "masks_and_pose": [*outputs(masks), points],
        "oriented": outputs(np.ones((2, 5), np.float32)),
    }.items():
        payload, decode = getattr(wire, f"encode_{kind}")(sent), getattr(wire, f"decode_{kind}")
        np.testing.assert_equal(decode(payload), decode(payload, 2))
    proposals = wire.encode_rcnn(outputs(np.int32([2, 0])), 3)
    np.testing.assert_equal(wire.decode_rcnn(proposals), wire.decode_rcnn(proposals, 3))


def test_boxes_are_read_from_the_front_of_a_longer_payload():
    masks = wire.encode_masks(outputs(np.full((2, 160, 160), 255, np.uint8)))
    for payload in (masks, BOXES + b"\xff" * 12):
        np.testing.assert_equal(wire.decode_boxes(payload, 2), wire.decode_boxes(BOXES))
        boxes, _, _, (count,) = wire.decode_boxes(payload)
        assert count == 1 and boxes[0].tolist() == [1, 2, 3, 4] and not boxes[1:].any()
    with refused("payload.count"):
        wire.decode_boxes(wire.encode_oriented(outputs(np.ones((2, 5), np.float32))))


@pytest.mark.parametrize(
    ("field", "call"),
    [
        ("payload", lambda: wire.decode_boxes(BOXES[:-24], 2)),
        ("payload", lambda: wire.decode_pose(BOXES, 2)),
        ("payload", lambda: wire.decode_pose(BOXES)),
        ("payload", lambda: wire.decode_boxes(b"")),
        ("payload", lambda: wire.decode_rcnn(bytes(65))),
        ("payload", lambda: wire.decode_boxes("text", 2)),
        ("payload", lambda: wire.decode_boxes(BOXES[:4] + b"\xff" * 48, 2)),
        ("payload.count", lambda: wire.decode_boxes(b"\3" + BOXES[1:], 2)),
        ("payload.count", lambda: wire.decode_rcnn(b"\xff" * 64, 1)),
        ("capacity", lambda: wire.decode_masks(BOXES, 2**40)),
        ("per_level", lambda: wire.decode_rcnn(bytes(64), 0)),
        ("outputs", lambda: wire.encode_pose(outputs())),
        ("outputs", lambda: wire.encode_boxes([outputs()[n] for n in (0, 2, 1, 3)])),
        ("outputs[0]", lambda: wire.encode_boxes(outputs(boxes=[(0, 0, -1, 1)] * 2))),
        ("payload", lambda: wire.decode_pose(BOXES + b"\xff" * 408, 2)),
        ("outputs[0]", lambda: wire.encode_boxes(outputs(dtype=np.float32))),
        ("outputs[4]", lambda: wire.encode_pose(outputs(np.zeros((2, 18, 3), np.float32)))),
        ("outputs[4]", lambda: wire.encode_masks(outputs(np.zeros((2, 80, 80), np.uint8)))),
        ("outputs[0]", lambda: wire.encode_rcnn(outputs(np.int32([0, 0]), [(0, 0, 70000, 1)] * 2), 1)),
    ],
)
def test_refusals(field, call):
    with refused(field):
        call()
