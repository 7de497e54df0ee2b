"""The calls that `arm_cycles` traces. Each comes with its name, the kernels that count, and its size."""

from functools import partial
from itertools import product

import numpy as np

import boxdecode as bd
from benchmarks.frames import Frame
from tests.support.boxes import BOX_SETS
from tests.support.shared import dequantized, heads_of, shipped

MODEL = (640, 640)
_FORMS = list(product(("int8", "bfloat16", "float32"), ("nhwc", "nchw")))
_INT8 = {"dtype": "int8", "axis_order": "channels_last", "quantization": (1 / 255, -128)}


def _decode(name, dtype, layout, **options):
    frame = Frame(heads_of(dequantized(shipped(name))), dtype, layout)
    return partial(frame.decoder(MODEL, export="split", **options), frame.outputs(), image_size=MODEL)


def scan():
    for dtype, layout in _FORMS:
        size = 8400 * 80 * np.dtype(dtype).itemsize
        yield f"{dtype} {layout}", "scan", size, _decode("yolov8n__coffee", dtype, layout)


def masks():
    for dtype, layout in _FORMS:
        decode = _decode("yolo26n-seg__astronaut", dtype, layout, end2end=True, max_detections=1)
        left, top, right, bottom = decode().xyxy[0] / 4
        size = (right - left) * (bottom - top) * 32 * np.dtype(dtype).itemsize
        yield f"{dtype} {layout}", "fill", size, decode


def resize():
    """Every row costs about the same, so a band of 16 stands for the frame."""
    for width, options in product((1920, 1280, 800, 640), (_INT8, {})):
        band = np.random.default_rng(0).integers(0, 256, (width // 40, width, 3), np.uint8)
        prepare = bd.Preprocessor((640, 16), color_order="bgr", **options)
        yield f"{width} wide to {prepare.dtype}", "", 640 * 16 * 3, partial(prepare, band)


def nms():
    for kind, count in product(("sparse", "crowded"), (100, 1000)):
        boxes = BOX_SETS[kind](np.random.default_rng(0), count)
        yield f"{count} {kind} boxes", "", count, partial(bd.nms, *boxes)


GROUPS = {group.__name__: group for group in (scan, masks, resize, nms)}
