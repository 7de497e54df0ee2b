"""One real frame of YOLOv8n, rearranged as each exporter and runtime would return it."""

from functools import cache, cached_property

import numpy as np

import boxdecode as bd
from tests.support.exports import nchw, sigmoid
from tests.support.shared import ROOT

MODEL = (640, 640)
Y_FIRST = [1, 0, 3, 2]


def side_by_side(*columns):
    return np.column_stack(columns).astype(np.float32)


def filled(values, length, fill=0):
    """With a batch axis, and with more rows after the given ones."""
    rest = np.full((length - len(values), *values.shape[1:]), fill, values.dtype)
    return np.concatenate([values, rest])[None]


def as_centres(corners):
    return side_by_side((corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2])


class Frame:
    """DFL heads, with a row for each cell. `found` is what they hold, at IoU 0.45."""

    def __init__(self, heads):
        self.heads = {name: np.float32(head) for name, head in heads.items()}
        self.sides = [len(heads[f"box{level}"]) for level in range(3)]
        self.bins, self.logits = self.rows("box"), self.rows("cls")
        self.scores = sigmoid(self.logits)
        weights = np.exp(self.bins.reshape(-1, 4, 16))
        self.distances = np.float32(weights @ np.arange(16) / weights.sum(axis=2))
        self.cells = np.concatenate([np.indices((n, n))[::-1].reshape(2, -1).T for n in self.sides])
        self.strides = np.repeat(640 / np.array(self.sides), np.square(self.sides))[:, None]
        low, high = self.cells + 0.5 - self.distances[:, :2], self.cells + 0.5 + self.distances[:, 2:]
        self.corners = side_by_side(low * self.strides, high * self.strides)
        self.best, self.labels = self.scores.max(axis=1), self.scores.argmax(axis=1)

    def rows(self, role):
        return np.concatenate(
            [self.heads[f"{role}{n}"].reshape(side**2, -1) for n, side in enumerate(self.sides)]
        )

    def flat_levels(self, *columns):
        return np.split(side_by_side(*columns), np.cumsum(np.square(self.sides))[:-1])

    def levels(self, *columns):
        return [
            nchw(rows.reshape(n, n, -1))
            for rows, n in zip(self.flat_levels(*columns), self.sides, strict=True)
        ]

    @cached_property
    def found(self):
        return bd.Decoder.from_outputs(self.heads, MODEL, export="split", iou=0.45)(
            self.heads, image_size=MODEL
        )


@cache
def example():
    with np.load(ROOT / "examples/coffee_yolov8n_int8.npz") as saved:
        names = [f"{role}{level}" for role in ("box", "cls") for level in range(3)]
        return Frame(
            {name: (saved[name] - saved[f"{name}_quant"][1]) * saved[f"{name}_quant"][0] for name in names}
        )


def dense_forms(frame):
    """By name: the outputs, and the options that they need."""
    bins, logits, scores, corners = frame.bins, frame.logits, frame.scores, frame.corners
    split, centres = {"export": "split", "num_classes": logits.shape[1]}, as_centres(corners)
    more_bins = np.pad(bins.reshape(-1, 4, 16), [(0, 0), (0, 0), (0, 1)], constant_values=-30).reshape(-1, 68)
    fused = np.ascontiguousarray(side_by_side(centres, scores).T)
    return {
        "joined": (frame.levels(bins, logits), split),
        "joined, classes first": (frame.levels(logits, frame.distances), split),
        "joined and flat": ([side_by_side(bins, logits)], split),
        "a flat pair": ([bins.T.copy()[None], logits.T.copy()[None]], split),
        "flat by level": (frame.flat_levels(logits) + frame.flat_levels(bins), split),
        "17 bins": (frame.levels(more_bins) + frame.levels(scores), {"export": "rknn"}),
        "YOLOv6 joined": (frame.levels(scores, frame.distances), split | {"export": "yolov6"}),
        "Luxonis": (frame.levels(frame.distances, frame.best, scores), {"export": "luxonis"}),
        "Luxonis, with ones": (frame.levels(frame.distances, frame.best**0, scores), {"export": "luxonis"}),
        "fused": ([fused[None]], {"export": "ultralytics"}),
        "fused, through a runtime": ([fused[None, None]], {"export": "tensorrt"}),
        "before the last concat": (
            [fused[None, :4].copy(), fused[None, 4:].copy()],
            {"export": "ultralytics"},
        ),
        "YOLOv6 fused": ([side_by_side(centres, frame.best**0, scores)[None]], {"export": "yolov6"}),
        "DeepStream": ([side_by_side(corners, frame.best, frame.labels)[None]], {"export": "deepstream"}),
        "older DeepStream": (
            [side_by_side(centres, frame.best, frame.labels)[None]],
            {"export": "deepstream"},
        ),
        "YOLO-NAS": ([corners[None], scores[None]], {"export": "yolonas", "multi_label": False}),
        "Qualcomm": ([corners[None], frame.best[None], np.uint8(frame.labels)[None]], {"export": "qualcomm"}),
    }


def list_forms(boxes, scores, labels):
    """The same for objects that a model has selected. Rows that are not in use hold what they may."""
    count, fractions, image = len(scores), boxes / np.float32(640), np.zeros(len(scores))
    by_class = [side_by_side(fractions[:, Y_FIRST], scores)[labels == label] for label in range(80)]
    marked = filled(side_by_side(image, labels, scores, fractions), 200, 0.5)
    marked[0, count, 0] = -1
    return {
        "Hailo's lists": ([rows if len(rows) else np.empty((0, 5)) for rows in by_class], "hailo"),
        "Hailo's planes": ([np.stack([filled(rows, 100)[0].T for rows in by_class])[None]], "hailo"),
        "TensorRT": (
            {
                "num_dets": np.int32([[count]]),
                "det_boxes": filled(boxes, 100),
                "det_scores": filled(scores, 100),
                "det_classes": filled(np.int32(labels), 100),
            },
            "tensorrt",
        ),
        "IMX500": (
            [filled(boxes, 300), filled(scores, 300), filled(np.float32(labels), 300), np.float32([[count]])],
            "imx500",
        ),
        "TFLite's operator": (
            [
                filled(scores, 25, 7),
                filled(fractions[:, Y_FIRST], 25, 99),
                np.float32([count]),
                filled(np.float32(labels), 25, 1e9),
            ],
            "ssd",
        ),
        "OpenVINO": ([marked[None]], "openvino"),
        "YOLOv7's rows": ([side_by_side(image, boxes, labels, scores)], "yolov7"),
        "YOLO-NAS's rows": ([side_by_side(image, boxes, scores, labels)], "yolonas"),
        "YOLO-NAS's batch": (
            [
                np.int64([[count]]),
                filled(boxes, 1000, -1),
                filled(scores, 1000, -1),
                filled(np.int64(labels), 1000, -1),
            ],
            "yolonas",
        ),
        "CoreML": (
            {
                "confidence": np.float32(np.eye(80)[labels] * scores[:, None]),
                "coordinates": as_centres(fractions),
            },
            "coreml",
        ),
        "RT-DETR": ([filled(np.int64(labels), 300), filled(boxes, 300), filled(scores, 300)], "rtdetr"),
        "end to end": ([filled(side_by_side(boxes, scores, labels), 300)], "ultralytics"),
    }
