"""All the time of a frame outside the model."""

import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnx.parser
import onnxruntime

import boxdecode as bd
from benchmarks.optional import peer_module
from benchmarks.preprocessing import FILL, photo_at
from benchmarks.race import Race, check_same_objects
from tests.support.exports import fused_tensor
from tests.support.shared import SHARED, capture, heads_of, shared_path

_CONSTANT_MODEL = """<ir_version: 8, opset_import: ["" : 13]>
constant (float[1, 3, 384, 640] images) => (float[1, 84, 5040] output0) { output0 = Identity(rows) }"""


class Replay(onnxruntime.InferenceSession):
    """Once it has `outputs`, it returns them at once, so that the model takes no time."""

    outputs = None

    def run(self, names, feed):
        return self.outputs or super().run(names, feed)


def _usual_script(frame, session, size):
    """As people write it for a YOLO export, with OpenCV's quick helpers."""
    gain = min(size[0] / frame.shape[1], size[1] / frame.shape[0])
    width, height = round(frame.shape[1] * gain), round(frame.shape[0] * gain)
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    border = top, size[1] - height - top, left, size[0] - width - left
    canvas = cv2.copyMakeBorder(
        cv2.resize(frame, (width, height)), *border, cv2.BORDER_CONSTANT, value=(FILL,) * 3
    )
    rows = session.run(None, {"images": cv2.dnn.blobFromImage(canvas, 1 / 255, swapRB=True)})[0][0]
    scores = rows[4:].max(axis=0)
    passed = scores > 0.25
    rows, scores = rows[:, passed].T, scores[passed]
    labels, boxes = rows[:, 4:].argmax(axis=1), np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]])
    kept = cv2.dnn.NMSBoxesBatched(boxes, scores, labels, 0.25, 0.7)
    corners = (np.hstack([boxes[kept, :2], boxes[kept, :2] + boxes[kept, 2:]]) - (left, top) * 2) / gain
    return corners.clip(0, frame.shape[1::-1] * 2), scores[kept], labels[kept]


def _ultralytics(path, frame, outputs, size):
    """Its own predictor's two steps, with torchvision's NMS."""
    import torch
    import torchvision  # noqa: F401  Ultralytics uses it only if it is already loaded.
    from ultralytics import YOLO

    model = YOLO(str(path), task="detect")
    model.predict(frame, imgsz=size[::-1], conf=0.25, iou=0.7, device="cpu", verbose=False)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    predictor, rows = model.predictor, torch.from_numpy(outputs[0].copy())
    boxes = rows[:, :4].clone()

    @torch.inference_mode()
    def detect():
        rows[:, :4] = boxes  # Its NMS may rewrite them in place. This takes a few microseconds.
        found = predictor.postprocess(rows, predictor.preprocess([frame]), [frame])[0].boxes
        return found.xyxy, found.conf, found.cls

    return detect


def _constant_model(folder):
    """No weights are shipped. This returns the middle 384 rows of a capture, whatever it is shown."""
    rows = fused_tensor(heads_of(capture("yolov8n__coffee")))
    tops = np.concatenate([np.arange(0, 640, stride).repeat(640 // stride) for stride in (8, 16, 32)])
    rows = rows[..., (tops >= 128) & (tops < 512)]
    rows[:, 1] -= 128
    model, path = onnx.parser.parse_model(_CONSTANT_MODEL), Path(folder, "constant.onnx")
    model.graph.initializer.append(onnx.numpy_helper.from_array(rows, "rows"))
    names = {label: str(label) for label in range(80)}
    metadata = {"task": "detect", "stride": 32, "batch": 1, "imgsz": [384, 640], "names": names}
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path


def _race(path):
    frame, size = photo_at((1920, 1080)), (640, 384)
    session = Replay(path)
    detector = bd.Detector(session, color_order="bgr")
    session.outputs, found = list(detector.outputs(frame)[0].values()), detector(frame)
    peers = {"OpenCV and NumPy": partial(_usual_script, frame, session, size)}
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    if peer_module("ultralytics"):
        peers["Ultralytics"] = _ultralytics(path, frame, session.outputs, size)
    for name, peer in peers.items():
        check_same_objects(name, (found.xyxy, found.confidence, found.class_id), [*map(np.asarray, peer())])
    return Race("A 1080p frame, outside YOLOv8n", {"ours": partial(detector, frame)}, peers, 2)


def whole_frame():
    with TemporaryDirectory() as folder:
        path = shared_path("models/yolov8n_384x640.onnx") if SHARED.is_dir() else _constant_model(folder)
        yield _race(path)
