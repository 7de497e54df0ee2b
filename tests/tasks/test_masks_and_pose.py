"""The vendor's YOLOX form with masks and keypoints. Seeded tensors are in test_against_reference.py."""

import struct

import numpy as np
import pytest

import boxdecode as bd
from boxdecode.cli import main
from tests.support.small import detect, plan_for, refused

SIZE, TASK = (320, 256), "segmentation_pose"


def vendors_frame(size=SIZE):
    """The vendor's cell, as class 0, and another as class 1. Ports are by role, and then the basis."""
    grids = [(size[1] // stride, size[0] // stride) for stride in (8, 16, 32)]
    arrays = [np.zeros((*grid, width), np.float32) for width in (4, 3, 32, 15) for grid in grids]
    for scores in arrays[3:6]:
        scores[:] = -20
    arrays[3][10, 10], arrays[3][20, 20] = (4, 3, -20), (2, -20, 2)
    arrays[6][..., 0], arrays[9][..., :3] = 30, (0.25, 0.5, 0)
    return [*arrays, np.ones((160, 160, 32), np.float32)]


def params(**changes):
    heads = [bd.Head(level, 3 + level, auxiliary_input=[6 + level, 9 + level]) for level in range(3)]
    usual = {"profile": "yolox_v1", "task": TASK, "heads": heads, "mask_basis_input": 12, "num_classes": 2}
    usual |= {"model_input_size": SIZE, "original_image_size": SIZE, "keypoints": 5, "max_detections": 3}
    return bd.Params(**usual | {"pose_classes": [0]} | changes)


def executed():
    plan = plan_for(arrays := vendors_frame(), params())
    outputs = plan.allocate_outputs()
    assert bd.ExecutionContext(plan).execute(arrays, outputs) == 2
    return outputs


def test_the_vendors_case():
    boxes, scores, _, _, masks, keypoints = executed()
    assert boxes[0].tolist() == [76, 76, 8, 8]
    assert scores[0] == pytest.approx(1 / (1 + np.exp(-4)) / (1 + np.exp(-3)))
    assert keypoints[0, 0].tolist() == [84, 88, 0.5]
    assert not keypoints[1].any()
    assert masks[0, 50, 40] == masks[1, 100, 80] == 255


def test_the_payload_is_that_of_masks_and_then_the_pose_records():
    outputs = executed()
    payload, masks = bd.wire.encode_masks_and_pose(outputs), bd.wire.encode_masks(outputs[:5])
    assert (payload[: len(masks)], len(payload)) == (masks, len(masks) + 3 * 204)
    assert struct.unpack_from("<IIf", payload, len(masks)) == (84, 88, 0.5)
    for decoded, output in zip(bd.wire.decode_masks_and_pose(payload, 3, 5), outputs, strict=True):
        np.testing.assert_array_equal(decoded, output)
    with refused("outputs"):
        bd.wire.encode_masks(outputs)


def test_refusals():
    with refused("pose_classes"):
        plan_for(vendors_frame(), params(pose_classes=[2]))
    with refused("model_input_size", "multiples of 32"):
        plan_for(vendors_frame((328, 256)), params(model_input_size=(328, 256)))
    with refused("heads[0].auxiliary_input"):
        plan_for(vendors_frame(), params(heads=[bd.Head(0, 3, auxiliary_input=6)]))


def test_the_decoder_asks_for_the_task_and_then_gives_both():
    outputs = [array[None] for array in vendors_frame((640, 640))]
    with pytest.raises(bd.BoxDecodeError, match=f"task='{TASK}'"):
        detect(outputs, export="yolox", num_classes=2)
    found = detect(outputs, export="yolox", task=TASK, num_classes=2, pose_classes=[0])
    assert found.xyxy.tolist() == [[76, 76, 84, 84], [156, 156, 164, 164]]
    assert found.keypoints[:, 0].tolist() == [[84, 88, 0.5], [0, 0, 0]]
    assert found.mask[:, 80, 80].tolist() == [True, False]


def test_the_command_writes_the_payload(tmp_path):
    arrays = vendors_frame()
    lines = [f'profile = "yolox_v1"\ntask = "{TASK}"\nmodel_input_size = [320, 256]\nnum_classes = 2']
    lines += ["keypoints = 5\nmax_detections = 3\nmask_basis_input = 12"]
    for n in range(3):
        lines += [f"[[heads]]\nboxes_input = {n}\nscores_input = {3 + n}\nauxiliary_input = {[6 + n, 9 + n]}"]
    lines += [f'[[inputs]]\nshape = {list(a.shape)}\ndtype = "float32"\nlayout = "dense"' for a in arrays]
    layout, frame, wire, saved = (tmp_path / name for name in ("l.toml", "f.bin", "out.bin", "out.npz"))
    layout.write_text("\n".join(lines))
    frame.write_bytes(b"".join(array.tobytes() for array in arrays))
    flags = ["--layout", layout, "--image-size", "320x256", "--pose-classes", "0", "--wire", wire]
    assert main(["decode", *map(str, [frame, *flags, "--save", saved])]) == 0
    assert wire.read_bytes() == bd.wire.encode_masks_and_pose(executed())
    np.testing.assert_array_equal(np.load(saved)["sixth"], executed()[5])
