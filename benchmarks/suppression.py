"""RCNN proposals against ONNX Runtime's NMS alone, and `nms` against other libraries."""

import atexit
import os
import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np

import boxdecode as bd
from benchmarks.frames import Frame
from benchmarks.optional import peer_module
from benchmarks.race import Race
from tests.support.boxes import BOX_SETS, onnx_runtime_nms
from tests.support.scenarios import rcnn_tensors
from tests.support.storage import DEVICE_DTYPES

_LSNMS_SERVER = """
import sys, numpy, lsnms
boxes, scores = numpy.load(sys.argv[1]).values()
for line in sys.stdin:
    for _ in range(int(line)):
        kept = lsnms.nms(boxes, scores, iou_threshold=float(sys.argv[2]), score_threshold=0.0)
    print(len(kept), flush=True)
"""


def _check_count(name, ours, theirs):
    """Libraries differ on ties and on IoUs that round to the threshold."""
    if abs(ours - theirs) > 0.02 * ours:
        raise SystemExit(f"{name} kept {theirs}, and we kept {ours}")


def _decoded_proposals(frame):
    boxes, scores = [], []
    for level, (stride, deltas, logits) in enumerate(
        zip((4, 8, 16, 32, 60), frame.anchor_rows("box", 4), frame.anchor_rows("cls", 1), strict=True)
    ):
        widths = np.rint(16 * 2**level * np.array([2**0.5, 1, 2**-0.5])) * 2
        anchors = np.tile(np.stack([widths, widths[::-1]], axis=1), (len(deltas.rows) // 3, 1))
        cells = np.indices(frame.grids("box")[level])[::-1].reshape(2, -1).T.repeat(3, axis=0)
        centres, sizes = cells * stride + deltas[:, :2] * anchors, np.exp(deltas[:, 2:]) * anchors
        boxes.append(np.hstack([centres - sizes / 2, centres + sizes / 2]))
        scores.append(1 / (1 + np.exp(-logits[:, 0])))
    return np.concatenate(boxes, dtype=np.float32), np.concatenate(scores, dtype=np.float32)


def rcnn_race(dtype, layout, capacity=300, threshold=0.5, quota=0, target=None, seed=0):
    names = [f"{role}{level}" for level in range(5) for role in ("box", "cls")]
    frame = Frame(dict(zip(names, rcnn_tensors(np.random.default_rng(seed)), strict=True)), dtype, layout)
    mode = "device" if dtype in DEVICE_DTYPES else "general"
    ours, found = frame.contenders(
        ("box", "cls"),
        {"export": "rcnn", "mode": mode, "rcnn_per_level_topk": quota},
        profile="rcnn_proposals_v1",
        mode=mode,
        model_input_size=(544, 544),
        num_classes=1,
        max_detections=capacity,
        detection_threshold=threshold,
        rcnn_per_level_topk=quota,
    )
    boxes, scores = _decoded_proposals(frame)
    peer = onnx_runtime_nms(boxes, scores, 0.7, len(scores) if quota else capacity, threshold - 1e-7)
    if not quota:  # The peer knows no levels, so with quotas it keeps more.
        _check_count("ONNX Runtime", len(found[1]), len(peer()))
    name = f"RCNN {dtype} {layout}, {f'P = {quota}' if quota else capacity} at {threshold}"
    return Race(name, ours, {"ONNX Runtime": peer}, target, {"one read": frame.reader("cls")})


def rcnn():
    for form in [("int8", "nhwc"), ("bfloat16", "nhwc"), ("bfloat16", "blocked")]:
        for settings in [(300, 0.5, 0, 4), (1000, 0, 0, 8), (65536, 0, 16384, 50)]:
            yield rcnn_race(*form, *settings)


def _lsnms(python, boxes, scores, iou):
    """It pins an old Numba, so it has its own environment. Its time includes a trip through a pipe."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "boxes.npz"), (boxes - boxes.min()).astype(float), scores.astype(float))
        command = [python, "-c", _LSNMS_SERVER, str(Path(folder, "boxes.npz")), str(iou)]
        server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        atexit.register(server.kill)

        def call():
            print(1, file=server.stdin, flush=True)
            return range(int(server.stdout.readline()))

        call()
    return call


def _nms_race(kind, count, iou=0.5, target=None):
    boxes, scores = BOX_SETS[kind](np.random.default_rng(count), count)
    sized, wide = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]), scores.astype(float)
    peers, powerboxes = {}, peer_module("powerboxes")
    if powerboxes:
        peers["powerboxes rtree"] = lambda: powerboxes.rtree_nms(boxes, wide, iou, 0)
    if count <= 10_000:  # These are quadratic, and past that would take up to minutes a call.
        peers["OpenCV"] = lambda: cv2.dnn.NMSBoxes(sized, scores, 0, iou)
        if peer_module("onnxruntime") and peer_module("onnx"):
            peers["ONNX Runtime"] = onnx_runtime_nms(boxes, scores, iou)
        if powerboxes:
            peers["powerboxes"] = lambda: powerboxes.nms(boxes, wide, iou, 0)
    if iou and (python := os.environ.get("LSNMS_PYTHON")):  # At 0 it keeps only one box.
        peers["lsnms"] = _lsnms(python, boxes, scores, iou)
    for name, peer in peers.items():
        _check_count(name, len(bd.nms(boxes, scores, iou)), len(peer()))
    name = f"nms, {count:,} {kind}" + ("" if iou == 0.5 else f", IoU {iou}")
    return Race(name, {"nms": lambda: bd.nms(boxes, scores, iou)}, peers, target)


def nms():
    for kind in ("sparse", "crowded"):
        for count in (10, 100, 1000, 10_000, 100_000):
            yield _nms_race(kind, count, target=1 if count <= 100 else 2)
    for kind in ("equal scores", "identical", "huge and tiny"):
        yield _nms_race(kind, 10_000)
    yield _nms_race("identical", 100)
    yield _nms_race("far apart", 100_000, iou=0)
