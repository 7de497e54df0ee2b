"""Careful NumPy + OpenCV decoders: threshold raw values, decode only what passes, call OpenCV's NMS.

There is more than one good way to find what passes. Each is a `search`, and all of them race.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

f32 = np.float32
BINS = np.arange(17, dtype=f32)


@dataclass
class Tensor:
    """Rows of channels, as a view of what the runtime returned."""

    rows: np.ndarray
    quantization: object = None

    def values(self, raw):
        if self.quantization is None:
            return raw.astype(f32, copy=False)
        return (raw.astype(f32) - f32(self.quantization.zero_point)) * f32(self.quantization.scale)

    def __getitem__(self, index):
        return self.values(self.rows[index])

    def raw_cutoff(self, value):
        if self.quantization is None:
            return f32(value)
        codes = np.iinfo(self.rows.dtype)
        code = np.ceil(value / self.quantization.scale + self.quantization.zero_point)
        return self.rows.dtype.type(np.clip(code, codes.min, codes.max))


def _comparable(rows):
    """NumPy has no vector code for 16-bit floats, so widening first is quicker."""
    return rows.astype(f32) if rows.dtype.name in ("bfloat16", "float16") else rows


def by_maximum(rows, cutoff):
    return np.flatnonzero(_comparable(rows).max(axis=1) >= cutoff)


def _rows_with_hits(hits):
    if not hits.flags.c_contiguous:
        return np.flatnonzero(hits.any(axis=1))
    marked = np.zeros(len(hits), bool)
    marked[np.flatnonzero(hits) // hits.shape[1]] = True
    return np.flatnonzero(marked)


def by_comparison(rows, cutoff):
    return _rows_with_hits(_comparable(rows) >= cutoff)


def by_bits(rows, cutoff):
    """BF16 against a negative cutoff, as integers: further than a careful script goes."""
    return _rows_with_hits(rows.view(np.uint16) <= cutoff.view(np.uint32) >> 16)


SEARCHES = {"numpy max": by_maximum, "numpy compare": by_comparison}


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def logit(probability):
    return np.log(probability / (1 - probability)) if probability else -np.inf


def corners(centres, sizes):
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=1)


@dataclass
class Peer:
    """Tensors come by level. Results are in model pixels: the peers are spared the way back to the image."""

    search: object
    threshold: float
    model_size: tuple
    boxes: list
    scores: list
    grids: list = ()
    objectness: list = ()
    auxiliary: list = ()
    basis: Tensor = None
    priors: np.ndarray = None  # a row for each anchor
    has_logits: bool = True
    multi_label: bool = False
    iou: float = 0.45
    capacity: int = 300

    @cached_property
    def cutoffs(self):
        value = logit(self.threshold) if self.has_logits else self.threshold
        return [tensor.raw_cutoff(value) for tensor in self.objectness or self.scores]

    @cached_property
    def cells(self):
        """Column, row and stride of every anchor."""
        tables = []
        for (rows, columns), tensor in zip(self.grids, self.boxes, strict=True):
            y, x = (
                np.indices((rows, columns))
                .reshape(2, -1)
                .repeat(len(tensor.rows) // (rows * columns), axis=1)
            )
            tables.append(
                np.stack([x, y, np.full_like(x, self.model_size[0] // columns)], axis=1).astype(f32)
            )
        return tables

    def gather(self, tensors, picks):
        return np.concatenate([tensor[pick] for tensor, pick in zip(tensors, picks, strict=True)])

    def activate(self, values):
        return sigmoid(values) if self.has_logits else values

    def pairs(self):
        """Multi-label: every anchor and class that passes."""
        picks, labels = [], []
        for tensor, cutoff in zip(self.scores, self.cutoffs, strict=True):
            anchors = self.search(tensor.rows, cutoff)
            rows, columns = np.nonzero(_comparable(tensor.rows[anchors]) >= cutoff)
            picks.append(anchors[rows])
            labels.append(columns)
        scores = self.gather(self.scores, zip(picks, labels, strict=True))
        return picks, self.activate(scores), np.concatenate(labels)

    def candidates(self):
        if self.multi_label:
            return self.pairs()
        gated = zip(self.objectness or self.scores, self.cutoffs, strict=True)
        if self.objectness:
            picks = [np.flatnonzero(tensor.rows[:, 0] >= cutoff) for tensor, cutoff in gated]
        else:
            picks = [self.search(tensor.rows, cutoff) for tensor, cutoff in gated]
        rows = self.gather(self.scores, picks)
        labels = rows.argmax(axis=1)
        scores = self.activate(rows[np.arange(len(rows)), labels])
        if self.objectness:
            scores *= self.activate(self.gather(self.objectness, picks)[:, 0])
        return picks, scores, labels

    def suppress(self, boxes, scores, labels, agnostic=False):
        sized = np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)
        groups = np.zeros_like(labels) if agnostic else labels
        kept = cv2.dnn.NMSBoxesBatched(sized, scores, groups, max(self.threshold - 1e-7, 0), self.iou)
        keep = np.asarray(kept, int)[: self.capacity]
        return boxes[keep], scores[keep], labels[keep], keep

    def extend(self, found, picks, keep=slice(None), scale=1):
        """Add masks, or keypoints as they are."""
        if not self.auxiliary:
            return found
        extras = self.gather(self.auxiliary, picks)[keep]
        if self.basis is not None:
            return *found, self.masks(found[0], extras)
        points = extras.reshape(len(extras), -1, 3)
        return *found, points[..., :2] * scale, points[..., 2]

    def distances(self):
        picks, scores, labels = self.candidates()
        sides, cells = self.gather(self.boxes, picks), self.gather(self.cells, picks)
        if (count := sides.shape[1] // 4) > 1:
            bins = sides.reshape(-1, 4, count)
            weights = np.exp(bins - bins.max(axis=2, keepdims=True))
            sides = weights @ BINS[:count] / weights.sum(axis=2)
        centres = cells[:, :2] + 0.5
        boxes = np.concatenate([centres - sides[:, :2], centres + sides[:, 2:]], axis=1) * cells[:, 2:]
        *found, keep = self.suppress(boxes, scores, labels)
        if not self.auxiliary or self.basis is not None:
            return self.extend(found, picks, keep)
        *found, offsets, visibility = self.extend(found, picks, keep, 2)
        return *found, (offsets + cells[keep, None, :2]) * cells[keep, None, 2:], sigmoid(visibility)

    def masks(self, boxes, coefficients):
        """Bytes on the basis's grid. Only each crop is widened and multiplied."""
        masks = np.zeros((self.capacity, *self.basis.rows.shape[:2]), np.uint8)
        for mask, (left, top, right, bottom), weights in zip(
            masks, np.ceil(boxes / 4).clip(0).astype(int), coefficients, strict=False
        ):
            mask[top:bottom, left:right] = sigmoid(self.basis[top:bottom, left:right] @ weights) * 255
        return masks

    def yolov5(self):
        picks, scores, labels = self.candidates()
        terms, cells = 2 * sigmoid(self.gather(self.boxes, picks)), self.gather(self.cells, picks)
        sizes = terms[:, 2:] ** 2 * self.gather(self.priors, [pick % 3 for pick in picks])
        boxes = corners((terms[:, :2] - 0.5 + cells[:, :2]) * cells[:, 2:], sizes)
        *found, keep = self.suppress(boxes, scores, labels)
        return self.extend(found, picks, keep)

    def yolox(self):
        picks, scores, labels = self.candidates()
        terms, cells = self.gather(self.boxes, picks), self.gather(self.cells, picks)
        boxes = corners(terms[:, :2] + cells[:, :2], np.exp(terms[:, 2:])) * cells[:, 2:]
        return self.suppress(boxes, scores, labels)

    def decoded(self):
        """Coordinates are normalised."""
        picks, scores, labels = self.candidates()
        terms = self.gather(self.boxes, picks) * self.model_size[0]
        *found, keep = self.suppress(corners(terms[:, :2], terms[:, 2:]), scores, labels)
        return self.extend(found, picks, keep, self.model_size[0])

    def selected(self):
        """The same, where rows are corners, a score and a class."""
        picks = [np.flatnonzero(self.scores[0].rows[:, 0] >= self.cutoffs[0])]
        rows = self.boxes[0][picks[0]]
        found = rows[:, :4] * self.model_size[0], rows[:, 4], np.rint(rows[:, 5]).astype(np.int32)
        return self.extend(found, picks, scale=self.model_size[0])

    @cached_property
    def level_priors(self):
        return np.split(self.priors, np.cumsum([len(tensor.rows) for tensor in self.boxes])[:-1])

    def _ssd_boxes(self, terms, picks):
        priors = self.gather(self.level_priors, picks)
        centres, sizes = priors[:, :2], priors[:, 2:]
        boxes = corners(terms[:, :2] * 0.1 * sizes + centres, np.exp(terms[:, 2:] * 0.2) * sizes)
        return boxes * self.model_size[0]

    def ssd_sigmoid(self):
        picks, scores, labels = self.candidates()
        boxes = self._ssd_boxes(self.gather(self.boxes, picks)[:, [1, 0, 3, 2]], picks)
        return self.suppress(boxes, scores, labels + 1, agnostic=True)

    def _softmax(self, tensor, background, classes):
        """Only anchors whose best class is near the background get their exponentials."""
        lead = tensor.values(_comparable(tensor.rows[:, classes]).max(axis=1)) - tensor[:, background]
        picks = np.flatnonzero(lead >= logit(self.threshold))
        if not len(picks):
            return picks, np.zeros(0, f32), picks
        rows = tensor[picks]
        weights = np.exp(rows - rows.max(axis=1, keepdims=True))
        scores = weights[:, classes].max(axis=1) / weights.sum(axis=1)
        passed = scores >= self.threshold
        return picks[passed], scores[passed], rows[passed, classes].argmax(axis=1) + classes.start

    def ssd_softmax(self):
        levels = [self._softmax(tensor, 0, slice(1, None)) for tensor in self.scores]
        picks, scores, labels = zip(*levels, strict=True)
        boxes = self._ssd_boxes(self.gather(self.boxes, picks), picks)
        return self.suppress(boxes, np.concatenate(scores), np.concatenate(labels))

    def detr(self):
        picks, scores, labels = self._softmax(self.scores[0], -1, slice(0, -1))
        return self._queries(picks, scores, labels)

    def rtdetr(self):
        picks, scores, labels = self.pairs()
        return self._queries(picks[0], scores, labels)

    def _queries(self, picks, scores, labels):
        order = np.argsort(-scores, kind="stable")
        terms = sigmoid(self.boxes[0][picks[order]]) * self.model_size[0]
        return corners(terms[:, :2], terms[:, 2:]), scores[order], labels[order]


def full_size_masks(boxes, coefficients, basis, transform):
    """Boolean masks at the image's size. Each box's own logits are the only ones made and resized."""
    (width, height) = transform.image_size
    gain = np.divide(transform.scale, 4)
    shift = np.divide(transform.offset, 4)
    masks = np.zeros((len(boxes), height, width), bool)
    for mask, box, weights in zip(masks, np.ceil(boxes).astype(int), coefficients, strict=True):
        first = np.maximum((box[:2] * gain + shift).astype(int) - 1, 0)
        last = (box[2:] * gain + shift).astype(int) + 2
        logits = basis[first[1] : last[1], first[0] : last[0]] @ weights
        size = np.rint(np.array(logits.shape[::-1]) / gain).astype(int)
        x, y = np.maximum(box[:2] - np.rint((first - shift) / gain).astype(int), 0)
        inside = cv2.resize(logits, tuple(size))[y : y + box[3] - box[1], x : x + box[2] - box[0]]
        np.greater(inside, 0, out=mask[box[1] : box[1] + inside.shape[0], box[0] : box[0] + inside.shape[1]])
    return masks
