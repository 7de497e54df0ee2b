"""The vendor's nine files, and trained heads stored as each of them says."""

import json

import numpy as np

from tests.support.forms import Frame, as_centres
from tests.support.shared import capture, heads_of, shared_path
from tests.support.storage import BFLOAT16

YOLOV8, BF16, SEGMENTATION, SSD = (
    "yolov8n_int8_mpk.json",
    "yolov8n_bf16_mpk.json",
    "yolo_v9c_seg_mpk.json",
    "ssd_mobilenet_v1-w8a8-mpk.json",
)
CONFIG, POSE, DECODED, YOLOV7, DETR = (
    f"boxdecode_{name}.json" for name in ("yolov8n", "yolov8-pose", "yolov9s", "yolov7", "detr")
)
MODELS = {
    **dict.fromkeys([YOLOV8, BF16, CONFIG, DECODED], "yolov8n"),
    SEGMENTATION: "yolov8n-seg",
    SSD: "ssd-mobilenet-v1",
    POSE: "yolo11n-pose",
    YOLOV7: "yolov5n",
    DETR: "detr-resnet-50",
}


def vendor_path(name):
    return shared_path(f"vendor/{name}")


def expected(name):
    return json.loads(vendor_path("expected.json").read_text())[name]


def _sigmoid(values):
    return 1 / (1 + np.exp(-np.float64(values)))


def _decoded_anchors(frame):
    for level, sizes in enumerate(frame["anchors"]):
        head = frame[f"head{level}"]
        side = len(head)
        values, cells = _sigmoid(head).reshape(side, side, 3, 85), np.indices((side, side)).T[:, :, None]
        centres = (2 * values[..., :2] - 0.5 + cells) * 640 / side
        parts = centres, (2 * values[..., 2:4]) ** 2 * sizes, values[..., 4:]
        yield from (part.reshape(side, side, -1) for part in parts)


def real_tensors(name, corners=False):
    """For each port, the real values of a trained model on the photo of the astronaut."""
    frame = capture(f"{MODELS[name]}__astronaut")
    if name == YOLOV7:
        return list(_decoded_anchors(frame))
    if name == DETR:
        return [frame["cls0"], frame["box0"]]
    heads = heads_of(frame)
    if name == SSD:
        heads = {
            key: (head - frame[f"{key}_quant"][1]) * frame[f"{key}_quant"][0] for key, head in heads.items()
        }
    if name in (YOLOV8, BF16, SEGMENTATION, DECODED):
        heads |= {key: _sigmoid(head) for key, head in heads.items() if key.startswith("cls")}
    if name == DECODED:
        dense = Frame(heads_of(frame))
        levels = dense.levels(dense.corners if corners else as_centres(dense.corners))
        heads |= {f"box{n}": np.moveaxis(level[0], 0, 2) for n, level in enumerate(levels)}
    return [
        heads[key] for role in ("box", "cls", "aux", "proto") for key in sorted(heads) if key.startswith(role)
    ]


def tiled(array, tile, is_blocked=True):
    """By loops, so that it shares nothing with `pack`."""
    pieces = []
    for first in range(0, array.shape[2], tile[2]):
        for top in range(0, array.shape[0], tile[0]):
            for left in range(0, array.shape[1], tile[1]):
                part = array[top : top + tile[0], left : left + tile[1], first : first + tile[2]]
                part = np.ascontiguousarray(np.pad(part, [(0, 0), (0, 0), (0, -part.shape[2] % 16)], "edge"))
                planes = part.view(np.uint8).reshape(*part.shape[:2], -1, 16, array.itemsize).swapaxes(3, 4)
                pieces.append((np.moveaxis(planes, 2, 0) if is_blocked else planes).tobytes())
    return b"".join(pieces)


def port_buffers(name, tensors=None, is_blocked=True):
    buffers = []
    for port, values in zip(expected(name)["ports"], tensors or real_tensors(name), strict=True):
        values = np.float64(values).reshape(port["shape"])
        if port["scale"] is None:
            array = values.astype(BFLOAT16)
        else:
            codes = np.iinfo(port["dtype"])
            array = (np.rint(values / port["scale"]) + port["zero_point"]).clip(codes.min, codes.max)
            array = array.astype(port["dtype"])
        if port["tile"]:
            buffers.append(tiled(array, port["tile"], is_blocked))
        else:
            buffers.append(tiled(array, port["shape"], is_blocked=False))
        assert len(buffers[-1]) == port["bytes"]
    return buffers
