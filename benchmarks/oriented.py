"""Oriented boxes on aerial frames, against NumPy's ProbIoU and OpenCV's rotated NMS."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import cv2
import numpy as np

import boxdecode as bd
from benchmarks.numpy_peer import BINS, SEARCHES, Peer, Tensor, sigmoid
from benchmarks.race import Race
from tests.support.shared import shared_path
from tests.support.storage import encode

IOU, BLOCK = 0.45, 128
_LIMIT = np.float32(-np.log(1 - (1 - IOU) ** 2))


def by_probiou(boxes, scores, labels, capacity):
    """A block at a time, until there are enough. Only near pairs get the whole formula."""
    order = np.argsort(-scores, kind="stable")
    (x, y, width, height, angle), labels = np.ascontiguousarray(boxes[order].T), labels[order]
    along, beside, cos, sin = width**2 / 12, height**2 / 12, np.cos(angle), np.sin(angle)
    terms = np.stack([x, y, along * cos**2 + beside * sin**2, along * sin**2 + beside * cos**2])
    terms = np.vstack([terms, (along - beside) * cos * sin, np.sqrt(along * beside)])
    reach, alive = np.sqrt(4 * _LIMIT * (along + beside)), np.ones(len(order), bool)
    for start in range(0, len(order), BLOCK):
        block, end = slice(start, start + BLOCK), min(start + BLOCK, len(order))
        is_near = np.abs(x[block, None] - x[:end]) + np.abs(y[block, None] - y[:end])
        is_near = is_near < 1.5 * (reach[block, None] + reach[:end])
        later, earlier = np.divmod(np.flatnonzero(is_near), end)
        later += start
        rivals = (earlier < later) & (labels[earlier] == labels[later])
        one, other = terms[:, later := later[rivals]], terms[:, earlier[rivals]]
        (dx, dy), (xx, yy, xy) = one[:2] - other[:2], one[2:5] + other[2:5]
        determinant = xx * yy - xy**2
        distance = (yy * dx**2 + xx * dy**2 - 2 * xy * dx * dy) / determinant / 4
        alive[later[distance + np.log(determinant / (4 * one[5] * other[5])) / 2 < _LIMIT]] = False
        if np.count_nonzero(alive[:end]) >= capacity:
            break
    return order[alive][:capacity]


def by_opencv(boxes, scores, labels, capacity):
    """It has no classes, so each is moved out of the others' way."""
    rows = np.column_stack([boxes[:, :2] + 4096 * labels[:, None], boxes[:, 2:4], np.degrees(boxes[:, 4])])
    rectangles = [((x, y), (width, height), angle) for x, y, width, height, angle in rows.tolist()]
    return np.asarray(cv2.dnn.NMSBoxesRotated(rectangles, scores, 0, IOU), int)[:capacity]


@dataclass
class OrientedPeer(Peer):
    def decode(self, suppress):
        picks, scores, labels = self.candidates()
        bins, cells = self.gather(self.boxes, picks).reshape(-1, 4, 16), self.gather(self.cells, picks)
        weights = np.exp(bins - bins.max(axis=2, keepdims=True))
        sides = weights @ BINS[:16] / weights.sum(axis=2)
        angle = (sigmoid(self.gather(self.auxiliary, picks)[:, 0]) - 0.25) * np.float32(np.pi)
        (u, v), cos, sin = (sides[:, 2:] - sides[:, :2]).T / 2, np.cos(angle), np.sin(angle)
        centres = cells[:, :2] + 0.5 + np.column_stack([u * cos - v * sin, u * sin + v * cos])
        sized = np.hstack([centres, sides[:, :2] + sides[:, 2:]]) * cells[:, 2:]
        boxes = np.column_stack([sized, angle])
        return boxes[suppress(boxes, scores, labels, self.capacity)]


def _race(photo, threshold, dtype):
    saved = np.load(shared_path(f"families/yolov8n-obb-tuned__junction-{photo}.npz"))
    size, names = tuple(saved["model_size"].tolist()), list(product(("box", "cls", "angle"), "012"))
    pairs = [encode(np.ascontiguousarray(saved[role + n][0].transpose(1, 2, 0)), dtype) for role, n in names]
    outputs, grids = [array[None] for array, _ in pairs], [array.shape[:2] for array, _ in pairs[:3]]
    options = {"export": "split", "task": "oriented", "confidence": threshold, "iou": IOU}
    options["quantization"] = [quantization for _, quantization in pairs] if dtype == "int8" else None
    decode = partial(bd.Decoder.from_outputs(outputs, size, **options), outputs, image_size=size)
    rows = [Tensor(array.reshape(-1, array.shape[2]), quantization) for array, quantization in pairs]
    peers, found = {}, decode().xywhr
    for (name, search), suppress in product(SEARCHES.items(), (by_probiou, by_opencv)):
        peer = OrientedPeer(search, threshold, size, rows[:3], rows[3:6], grids, auxiliary=rows[6:])
        call = peers[name if suppress is by_probiou else f"OpenCV, {name}"] = partial(peer.decode, suppress)
        # OpenCV is greedy and measures areas, so it keeps some other boxes.
        share = (np.abs(found[:, None] - call()).max(axis=2).min(axis=1) < 1).mean()
        if share < (0.9 if suppress is by_probiou else 0.7):
            raise SystemExit(f"junction-{photo}: {suppress.__name__} finds {share:.0%} of our boxes")
    return Race(f"Oriented {dtype.upper()}, junction-{photo} at {threshold}", {"Decoder": decode}, peers, 10)


def oriented():
    for dtype, threshold, photo in product(("int8", "float32"), (0.25, 0.001), "ab"):
        yield _race(photo, threshold, dtype)
