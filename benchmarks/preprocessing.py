"""What goes before the model."""

import os
from functools import partial

import cv2
import numpy as np

import boxdecode as bd
from benchmarks.optional import peer_module
from benchmarks.race import Race
from tests.support.shared import ROOT

SIZE, FILL = (640, 640), 114
FRAMES = [(320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160), (1013, 777), (1080, 1920)]
INT8 = {"dtype": "int8", "axis_order": "channels_last", "quantization": (1 / 255, -128)}


def photo_at(size):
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
    os.environ.update(EDGEFIRST_DISABLE_GL="1", EDGEFIRST_DISABLE_G2D="1")
    for size in FRAMES:
        frame, name = photo_at(size), f"{size[0]} x {size[1]}"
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
            if peer_module("edgefirst.image"):
                peers["edgefirst-image"] = _edgefirst(frame, dtype, tensor)
            yield Race(f"{name}, to {dtype}", {"ours": partial(prepare, frame, out=tensor)}, peers, 1.5)
