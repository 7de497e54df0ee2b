"""Faces, EfficientDet, NanoDet, PicoDet and Darknet, against careful NumPy scripts that keep their priors."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

import boxdecode as bd
from benchmarks.numpy_peer import BINS, SEARCHES, Tensor, corners, f32, logit, sigmoid
from benchmarks.one_read import one_read
from benchmarks.race import Race, check_same_objects
from tests.support.designs import SEEDED, Published, darknet_heads
from tests.support.storage import encode

_ALL = slice(None)
# By export: the outputs and columns of the boxes, the scores, any objectness and any landmarks
_PLACES = {
    "scrfd": ((slice(3, 6), _ALL), (slice(3), _ALL), None, (slice(6, 9), _ALL)),
    "yunet": ((slice(6, 9), _ALL), (slice(3), _ALL), (slice(3, 6), _ALL), (slice(9, 12), _ALL)),
    "retinaface": ((slice(1), _ALL), (slice(1, 2), slice(1, 2)), None, (slice(2, 3), _ALL)),
    "blazeface": ((slice(1), slice(4)), (slice(1, 2), _ALL), None, (slice(1), slice(4, None))),
    "nanodet": ((_ALL, slice(80, None)), (_ALL, slice(80)), None, None),
    "picodet": ((slice(4, 8), _ALL), (slice(4), _ALL), None, None),
    "efficientdet": ((slice(1), _ALL), (slice(1, 2), _ALL), None, None),
    "darknet": ((_ALL, slice(4)), (_ALL, slice(5, None)), (_ALL, slice(4, 5)), None),
}


@dataclass
class Script:
    """Tensors come by head. Results are in model pixels: the script is spared the way back to the image."""

    export: str
    search: object
    params: bd.Params
    priors: list
    boxes: list
    scores: list
    objectness: list
    landmarks: list

    @cached_property
    def has_logits(self):
        return self.params.score_activation == "sigmoid"

    @cached_property
    def cutoffs(self):
        least = self.params.detection_threshold ** (2 if self.export == "yunet" else 1)
        gated = self.objectness or self.scores
        return [
            (tensor.rows, tensor.raw_cutoff(logit(least) if self.has_logits else least)) for tensor in gated
        ]

    def gather(self, tensors, picks):
        parts = [tensor[pick] for tensor, pick in zip(tensors, picks, strict=True) if len(pick)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def candidates(self):
        """The anchors that pass in each head; and among those, each candidate's row, class and score."""
        picks = [self.search(rows, cutoff) for rows, cutoff in self.cutoffs]
        scores = self.gather(self.scores, picks)
        scores = sigmoid(scores) if self.has_logits else scores
        if self.export == "yunet":
            scores = np.sqrt(scores * self.gather(self.objectness, picks))
        elif self.objectness:
            scores *= sigmoid(self.gather(self.objectness, picks))
        if self.params.multi_label:
            rows, labels = np.nonzero(scores >= self.params.detection_threshold)
            return picks, rows, labels, scores[rows, labels]
        return (
            picks,
            _ALL,
            scores.argmax(axis=1),
            scores[:, 0] if scores.shape[1] == 1 else scores.max(axis=1),
        )

    def decoded(self, terms, priors):
        centres, sizes = priors[:, :2], priors[:, 2:4]
        if terms.shape[1] == 32:
            weights = np.exp(terms.reshape(-1, 4, 8))
            terms = weights @ BINS[:8] / weights.sum(axis=2)
        if self.export in ("scrfd", "nanodet", "picodet"):
            boxes = np.concatenate([centres - terms[:, :2] * sizes, centres + terms[:, 2:] * sizes], axis=1)
            return boxes.clip(0, self.params.model_input_size[0]) if self.export == "nanodet" else boxes
        if self.export == "blazeface":
            return corners(centres + terms[:, :2], terms[:, 2:])
        if self.export == "darknet":
            return corners(centres + sigmoid(terms[:, :2]) * priors[:, 4:], np.exp(terms[:, 2:]) * sizes)
        if self.export == "retinaface":
            return corners(centres + terms[:, :2] * f32(0.1) * sizes, np.exp(terms[:, 2:] * f32(0.2)) * sizes)
        terms = terms[:, [1, 0, 3, 2]] if self.export == "efficientdet" else terms
        return corners(centres + terms[:, :2] * sizes, np.exp(terms[:, 2:]) * sizes)

    def blended(self, boxes, scores, points):
        """One matrix of overlaps, and one product for all the means."""
        sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
        overlaps, areas = np.maximum(sides, 0).prod(axis=2), (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        joins = overlaps > self.params.nms_iou_threshold * (areas[:, None] + areas - overlaps)
        left, groups = scores.copy(), []
        while left[best := left.argmax()]:
            groups.append(left * joins[best])
            left -= groups[-1]
        weights = np.array(groups)
        shares = weights / weights.sum(axis=1, keepdims=True)
        return (
            shares @ boxes,
            weights.max(axis=1),
            np.zeros(len(groups)),
            shares @ points.reshape(len(boxes), -1),
        )

    def __call__(self):
        params, (picks, rows, labels, scores) = self.params, self.candidates()
        priors = self.gather(self.priors, picks)
        boxes, points = self.decoded(self.gather(self.boxes, picks), priors)[rows], None
        kept = _ALL
        if self.export != "blazeface":
            xywh = np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)
            limits = params.detection_threshold * 0.999, params.nms_iou_threshold
            if params.multi_label:
                kept = cv2.dnn.NMSBoxesBatched(xywh, scores, labels, *limits)[: params.max_detections]
            else:
                kept = cv2.dnn.NMSBoxes(xywh, scores, *limits)[: params.max_detections]
        if self.landmarks:
            offsets, own = self.gather(self.landmarks, picks)[kept], priors[kept, None]
            sizes = own[..., 2:] * f32(0.1) if self.export == "retinaface" else own[..., 2:]
            points = own[..., :2] + offsets.reshape(len(own), -1, 2) * sizes
        if self.export == "blazeface":
            return self.blended(boxes, scores, points)
        return boxes[kept], scores[kept], labels[kept], points


def _one_column(rows, cutoff):
    return np.flatnonzero(rows[:, 0] >= cutoff)


def _priors(level):
    """Darknet's are a cell's corner, the anchor's size and the stride."""
    if level.has_prior_table:
        return level.priors
    y, x, anchor = np.indices((*level.grid, level.anchors)).reshape(3, -1)
    stride = level.strides[0]
    return f32(np.column_stack([x * stride, y * stride, level.priors[anchor], np.full(len(x), stride)]))


def _race(name, outputs, size, dtype, **options):
    # Calibrated on one frame, a level with no object could not reach the threshold.
    pairs = [encode(one, dtype, (0, 1) if 0 <= one.min() <= one.max() <= 1 else None) for one in outputs]
    arrays, export = [array for array, _ in pairs], options["export"]
    decoder = bd.Decoder.from_outputs(arrays, size, quantization=[entry for _, entry in pairs], **options)
    plan, found = decoder.plan, decoder(arrays, image_size=size)
    width = 85 if export == "darknet" else 0
    roles = [
        [
            Tensor(one.reshape(-1, width or one.shape[-1])[:, place[1]], entry)
            for one, entry in pairs[place[0]]
        ]
        if place
        else []
        for place in _PLACES[export]
    ]
    gated = roles[2] or roles[1]
    searches = SEARCHES if gated[0].rows.shape[1] > 1 else {"numpy": _one_column}
    priors = [_priors(level) for level in plan.recipe.levels]
    peers = {label: Script(export, search, plan.params, priors, *roles) for label, search in searches.items()}
    for label, peer in peers.items():
        boxes, *rest = peer()
        ours = found.xyxy, found.confidence, found.class_id
        check_same_objects(f"{name}, {label}", ours, (boxes.clip(0, size * 2), *rest))

    scanned, columns = _PLACES[export][2] or _PLACES[export][1]
    marks = [np.zeros_like(array, f"i{array.itemsize}") for array in arrays[scanned]]
    for mark in marks:
        mark.reshape(-1, width or mark.shape[-1])[:, columns] = -1
    reader = one_read(list(zip(arrays[scanned], marks, strict=True)))
    calls = {"Decoder": lambda: decoder(arrays, image_size=size)}
    return Race(f"{name} {dtype}", calls, peers, 5, {"one read": reader})


def designs():
    faces = ("scrfd-500m", "yunet-s", "retinaface-mnet025", "blazeface-short", "blazeface-full")
    names = [f"{model}__{photo}" for model in faces for photo in ("astronaut", "mosaic")]
    for dtype in ("float32", "int8"):
        for name in [*names, "nanodet-plus-m__coffee", "picodet-layout__page-a", SEEDED]:
            frame = Published(name)
            yield _race(name.replace("__", " on "), frame.outputs, frame.size, dtype, **frame.options)
        heads = darknet_heads(np.random.default_rng(0), (416, 416))
        yield _race("darknet, seeded", heads, (416, 416), dtype, export="darknet", anchors="yolov3")
