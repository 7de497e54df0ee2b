"""RCNN proposals against ONNX Runtime's NMS alone, and `nms` against other libraries."""

import os
import subprocess
import tempfile
import weakref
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

_SERVER = """
import sys, time, numpy, lsnms, powerboxes
boxes, scores = numpy.load(sys.argv[1]).values()
iou, scores, positive = float(sys.argv[2]), scores.astype(float), (boxes - boxes.min()).astype(float)
call = eval("lambda: " + sys.argv[3])
for line in sys.stdin:
    start = time.perf_counter()
    for _ in range(int(line)):
        kept = call()
    print(time.perf_counter() - start, len(kept), flush=True)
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


class _Elsewhere:
    """A call in PEERS_PYTHON. lsnms pins an old Numba, and powerboxes has no build for our Python."""

    def __init__(self, boxes, scores, iou, call):
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "boxes.npz"), boxes, scores)
            command = [os.environ["PEERS_PYTHON"], "-c", _SERVER, path, str(iou), call]
            self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            weakref.finalize(self, self._server.kill)
            self()

    def seconds(self, count):
        print(count, file=self._server.stdin, flush=True)
        seconds, self._kept = self._server.stdout.readline().split()
        return float(seconds)

    def __call__(self):
        self.seconds(1)
        return range(int(self._kept))


def _nms_race(kind, count, iou=0.5, target=None):
    boxes, scores = BOX_SETS[kind](np.random.default_rng(count), count)
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    peers, others = {}, {"powerboxes rtree": "powerboxes.rtree_nms(boxes, scores, iou, 0)"}
    if count <= 10_000:  # These are quadratic, and past that would take up to minutes a call.
        peers["OpenCV"] = lambda: cv2.dnn.NMSBoxes(sized, scores, 0, iou)
        if peer_module("onnxruntime") and peer_module("onnx"):
            peers["ONNX Runtime"] = onnx_runtime_nms(boxes, scores, iou)
        others["powerboxes"] = "powerboxes.nms(boxes, scores, iou, 0)"
    if iou:  # At 0 it keeps only one box.
        others["lsnms"] = "lsnms.nms(positive, scores, iou_threshold=iou, score_threshold=0.0)"
    if "PEERS_PYTHON" in os.environ:
        peers |= {name: _Elsewhere(boxes, scores, iou, call) for name, call in others.items()}
    for name, peer in peers.items():
        _check_count(name, len(bd.nms(boxes, scores, iou)), len(peer()))
    name = f"nms, {count:,} {kind}" + ("" if iou == 0.5 else f", IoU {iou}")
    return Race(name, {"nms": lambda: bd.nms(boxes, scores, iou)}, peers, target)


def nms():
    if "PEERS_PYTHON" not in os.environ:
        print("Left out of the races: lsnms and powerboxes (PEERS_PYTHON is not set)", flush=True)
    for kind in ("sparse", "crowded"):
        for count in (10, 100, 1000, 10_000, 100_000):
            yield _nms_race(kind, count, target=1 if count <= 100 else 2)
    for kind in ("equal scores", "identical", "huge and tiny"):
        yield _nms_race(kind, 10_000)
    yield _nms_race("identical", 100)
    yield _nms_race("far apart", 100_000, iou=0)
