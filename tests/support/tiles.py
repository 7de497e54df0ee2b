"""Scenes cut into tiles, as a detector would see them."""

import numpy as np

import boxdecode as bd
from boxdecode.results.detections import corners_of
from boxdecode.results.mask_crops import MaskLogits


def result(boxes, size=(100, 100), scores=None, classes=None, **columns):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    scores = np.linspace(0.9, 0.5, len(boxes)) if scores is None else scores
    classes = np.zeros(len(boxes)) if classes is None else classes
    return bd.Detections(boxes, np.float32(scores), np.int32(classes), size, columns=columns)


def turned(xywhr, size=(100, 100), **rest):
    xywhr = np.array(xywhr, np.float32).reshape(-1, 5)
    corners = corners_of(xywhr)
    hulls = np.hstack([corners.min(axis=1), corners.max(axis=1)]).clip(0, 2 * size)
    return result(hulls, size, xywhr=xywhr, **rest)


def with_masks(found, logits_at, cell=1):
    """`logits_at(index, x, y)` gives a detection's logits, which are kept for every `cell` pixels."""
    crops, parts, total = [], [], 0
    basis = [-(-side // cell) for side in found.image_size]
    for index, box in enumerate(np.ceil(found.xyxy).astype(int)):
        (left, top), (right, bottom) = (
            np.maximum(box[:2] // cell - 1, 0),
            np.minimum(box[2:] // cell + 2, basis),
        )
        y, x = (np.mgrid[top:bottom, left:right] + 0.5) * cell - 0.5
        parts += [np.ravel(logits_at(index, x, y)), np.zeros(16)]
        crops.append([*box, left, top, right, bottom, total])
        total += x.size + 16
    masks = MaskLogits(
        np.int64(crops).reshape(-1, 9),
        np.concatenate([[], *parts]).astype(np.float32),
        bd.Transform(found.image_size),
        (basis[0] * cell, basis[1] * cell),
        tuple(basis),
    )
    return result(
        found.xyxy, found.image_size, found.confidence, found.class_id, **found._columns, masks=masks
    )


def with_ovals(found, boxes=None, cell=1):
    """Each mask is the oval inside its row of `boxes`, which are the result's own by default."""
    boxes = found.xyxy if boxes is None else boxes

    def logits_at(index, x, y):
        left, top, right, bottom = boxes[index]
        return 1 - np.hypot((2 * x - left - right) / (right - left), (2 * y - top - bottom) / (bottom - top))

    return with_masks(found, logits_at, cell)


def scattered(rng, count, image_size, sides=(12, 90)):
    centres, sizes = rng.uniform(0, image_size, (count, 2)), rng.uniform(*sides, (count, 2))
    return np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 2 * image_size)


def cut(rng, boxes, image_size, side=640, step=512, noise=1.0, classes=3, kind="boxes"):
    """The results and offsets of tiles that each find whatever reaches 4 pixels into them."""
    starts = [sorted({*range(0, length - side, step), max(length - side, 0)}) for length in image_size]
    offsets, results = [(x, y) for y in starts[1] for x in starts[0]], []
    labels, angles = rng.integers(0, classes, len(boxes)), rng.uniform(-0.4, 0.4, len(boxes))
    for offset in offsets:
        moved = boxes - np.tile(offset, 2)
        seen = np.flatnonzero((np.diff(moved.clip(0, side).reshape(-1, 2, 2), axis=1)[:, 0] > 4).all(axis=1))
        own = (moved[seen] + rng.uniform(-noise, noise, (len(seen), 4))).clip(0, side)
        rest = {
            "size": (side, side),
            "scores": np.sort(rng.uniform(0.3, 1, len(seen)))[::-1],
            "classes": labels[seen],
        }
        centres, sizes = (own[:, :2] + own[:, 2:]) / 2, own[:, 2:] - own[:, :2]
        found = (
            turned(np.c_[centres, sizes, angles[seen]], **rest) if kind == "oriented" else result(own, **rest)
        )
        if kind == "keypoints":
            places = centres[:, None] + sizes[:, None] * rng.uniform(-0.5, 0.5, (len(seen), 17, 2))
            found.keypoints = np.float32(np.dstack([places, rng.uniform(0.3, 1, (len(seen), 17))]))
        results.append(with_ovals(found, moved[seen], 4 if noise else 1) if kind == "masks" else found)
    return results, offsets
