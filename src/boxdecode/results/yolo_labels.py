"""The lines of YOLO's label files. Trainers refuse coordinates outside the image, so all are clipped."""

from collections.abc import Iterable

import numpy as np

from boxdecode.checks import Array, Size
from boxdecode.errors import BoxDecodeError
from boxdecode.results.mask_crops import MaskCrop
from boxdecode.results.polygons import single_outline

_IN_SIGHT = 2  # COCO's flag for a point that is labelled and visible


def fractions(points: Array, image_size: Size) -> Array:
    """Any array that ends in x and y."""
    inside: Array = np.clip(points / np.array(image_size, np.float64), 0, 1)
    return inside


def box_rows(xyxy: Array, image_size: Size) -> Array:
    low, high = fractions(xyxy[:, :2], image_size), fractions(xyxy[:, 2:], image_size)
    return np.hstack([(low + high) / 2, abs(high - low)])


def point_rows(keypoints: Array, is_visible: Array, image_size: Size) -> Array:
    """A point that is hidden or outside the image is unlabelled: three zeros."""
    points, (count, places) = keypoints[..., :2], is_visible.shape
    is_labelled = is_visible & ((points >= 0) & (points <= image_size)).all(axis=2)
    triples = np.dstack([fractions(points, image_size), np.full((count, places), _IN_SIGHT)])
    return np.where(is_labelled[..., None], triples, 0).reshape(count, 3 * places)


def mask_row(crop: MaskCrop, image_size: Size) -> Array:
    return fractions(single_outline(crop), image_size).ravel()


def as_text(class_id: Array, rows: Iterable[Array], scores: Array | None) -> str:
    """An empty row, which is an empty mask's, has no line."""
    ends = [""] * len(class_id) if scores is None else [f" {score:.6g}" for score in scores.tolist()]
    text = "".join(
        f"{label}{' %.6g' * len(row) % tuple(row.tolist())}{end}\n"
        for label, row, end in zip(class_id.astype(int).tolist(), rows, ends, strict=True)
        if len(row)
    )
    if "nan" in text:
        raise BoxDecodeError("xyxy", "a box or a score is not a number; leave that detection out")
    return text
