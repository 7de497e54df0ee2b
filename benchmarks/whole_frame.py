"""What goes before the model, and all the time of a frame outside it."""

import os
from functools import partial
from importlib.util import find_spec

import cv2
import numpy as np
import onnxruntime

import boxdecode as bd
from benchmarks.race import Race, check_same_objects
from tests.support.shared import ROOT, shared_path

SIZE, FILL = (640, 640), 114
FRAMES = [(320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160), (1013, 777), (1080, 1920)]
INT8 = {"dtype": "int8", "axis_order": "channels_last", "quantization": (1 / 255, -128)}


def _frame(size):
    return cv2.resize(cv2.imread(str(ROOT / "examples/coffee.png")), size, interpolation=cv2.INTER_CUBIC)


class CarefulOpenCV:
    """Every buffer is reused, the padding is written only once, and a frame that fits is not resized."""

    def __init__(self, frame):
        transform = bd.Transform.fit(frame.shape[1::-1], SIZE)
        (left, top), (width, height) = transform.offset, transform.content_size
        self.frame, self.small = frame, np.empty((height, width, 3), np.uint8)
        self.planes = [np.empty((height, width), np.uint8) for _ in range(3)]
        self.floats = np.full((1, 3, *SIZE), FILL / 255, np.float32)
        self.codes = np.full((1, *SIZE, 3), FILL - 128, np.int8)
        self.float_content = self.floats[0, ::-1, top : top + height, left : left + width]
        self.code_content = self.codes.view(np.uint8)[0, top : top + height, left : left + width]
        self.border = top, SIZE[1] - height - top, left, SIZE[0] - width - left

    def _resized(self):
        fits = self.frame.shape == self.small.shape
        return self.frame if fits else cv2.resize(self.frame, self.small.shape[1::-1], self.small)

    def letterbox(self):
        return cv2.copyMakeBorder(self._resized(), *self.border, cv2.BORDER_CONSTANT, value=(FILL,) * 3)

    def float32(self, scale):
        for plane, target in zip(cv2.split(self._resized(), self.planes), self.float_content, strict=True):
            scale(plane, target)
        return self.floats

    def int8(self):
        cv2.cvtColor(self._resized(), cv2.COLOR_BGR2RGB, self.code_content)
        self.code_content ^= 128
        return self.codes


def _scale_by_numpy(plane, target):
    np.multiply(plane, np.float32(1 / 255), target)


def _scale_by_opencv(plane, target):
    cv2.addWeighted(plane, 1 / 255, plane, 0, 0, target, cv2.CV_32F)


def _edgefirst(frame, dtype, expected):
    """On the CPU. It is given RGB, and the copy into its tensor is left untimed."""
    os.environ.update(EDGEFIRST_DISABLE_GL="1", EDGEFIRST_DISABLE_G2D="1")
    from edgefirst.image import ImageProcessor, PixelFormat

    processor = ImageProcessor()
    source = processor.create_image(*frame.shape[1::-1], PixelFormat.Rgb)
    source.from_numpy(np.ascontiguousarray(frame[..., ::-1]))
    target = processor.create_image(
        *SIZE, PixelFormat.Rgb if dtype == "int8" else PixelFormat.PlanarRgb, dtype
    )
    convert = partial(processor.convert, source, target, letterbox=(FILL, FILL, FILL, 255))
    convert()
    with target.map() as mapped:
        made = np.frombuffer(mapped.numpy(), dtype).reshape(expected.shape).astype(float)
    assert np.abs(made - expected).mean() < (2 if dtype == "int8" else 2 / 255)
    return convert


def preprocessing():
    for size in FRAMES:
        frame, name = _frame(size), f"{size[0]} x {size[1]}"
        opencv = CarefulOpenCV(frame)
        np.testing.assert_array_equal(opencv.letterbox(), bd.letterbox(frame, SIZE)[0])
        yield Race(
            f"{name}, letterbox",
            {"ours": partial(bd.letterbox, frame, SIZE)},
            {"OpenCV": opencv.letterbox},
            1,
        )
        floats = {
            "OpenCV": partial(opencv.float32, _scale_by_opencv),
            "OpenCV and NumPy": partial(opencv.float32, _scale_by_numpy),
        }
        for options, peers in (({}, floats), (INT8, {"OpenCV": opencv.int8})):
            prepare = bd.Preprocessor(SIZE, color_order="bgr", **options)
            tensor, dtype = prepare(frame)[0], prepare.dtype.name
            for peer in peers.values():
                np.testing.assert_allclose(peer(), tensor, atol=1e-6)
            peers["edgefirst-image"] = _edgefirst(frame, dtype, tensor)
            yield Race(f"{name}, to {dtype}", {"ours": partial(prepare, frame, out=tensor)}, peers, 1.5)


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
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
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


def whole_frame():
    path, frame, size = shared_path("models/yolov8n_384x640.onnx"), _frame((1920, 1080)), (640, 384)
    session = Replay(path)
    detector = bd.Detector(session, color_order="bgr")
    session.outputs, found = list(detector.outputs(frame)[0].values()), detector(frame)
    peers = {"OpenCV and NumPy": partial(_usual_script, frame, session, size)}
    if find_spec("ultralytics"):
        peers["Ultralytics"] = _ultralytics(path, frame, session.outputs, size)
    else:
        print("Ultralytics is not installed, so it is left out of the next race.")
    for name, peer in peers.items():
        check_same_objects(name, (found.xyxy, found.confidence, found.class_id), [*map(np.asarray, peer())])
    yield Race("A 1080p frame, outside YOLOv8n", {"ours": partial(detector, frame)}, peers, 2)
