"""Draw detections on their image."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.images.pictures import read_photo, size_of
from boxdecode.results.detections import VISIBLE, Detections
from boxdecode.results.features import Features
from boxdecode.results.lettering import draw_labels, given_words, usual_words
from boxdecode.results.palette import INK, SHADES, WHITE, class_colours, instance_colours
from boxdecode.results.surface import Surface

_USUAL_COVER = 0.1  # Labels that nobody asked for take no more of the picture than this.
# COCO's 17 keypoints: the face, the left side, the right side, and across the body.
_SKELETON = (
    ((0, 1), (0, 2), (1, 3), (2, 4)),
    ((5, 7), (7, 9), (5, 11), (11, 13), (13, 15)),
    ((6, 8), (8, 10), (6, 12), (12, 14), (14, 16)),
    ((5, 6), (11, 12)),
)
_BONES = np.array([(*ends, SHADES[1 + part, 0]) for part, bones in enumerate(_SKELETON) for ends in bones])
_ROUND_A_BOX = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])


def _draw_keypoints(surface: Surface, keypoints: Array, lines: Array) -> None:
    points = keypoints[..., :2]
    is_shown = (keypoints[..., 2] >= VISIBLE) & np.isfinite(points).all(axis=2)
    if points.shape[1] == 17:
        rows, bones = (is_shown[:, _BONES[:, 0]] & is_shown[:, _BONES[:, 1]]).nonzero()
        starts, ends, colours = _BONES[bones].T
        surface.stroke(points[rows, starts], points[rows, ends], lines[rows] / 2 + 0.25, colours)
    centres, radii = points[is_shown], lines[is_shown.nonzero()[0]] + 0.5
    surface.stroke(centres, centres, radii + 1, INK)
    surface.stroke(centres, centres, radii, WHITE)


def _whole_boxes(found: Detections) -> Array:
    """In whole pixels of the image, and none inverted."""
    if np.isnan(found.xyxy).any():
        raise BoxDecodeError("xyxy", "a box is not a number; leave that detection out")
    corners = np.minimum(np.maximum(found.xyxy.reshape(-1, 2, 2), 0), np.subtract(found.image_size, 1))
    corners.sort(axis=1)
    boxes: Array = corners.reshape(-1, 4).astype(np.int64)
    return boxes


def draw(image: Any, found: Detections | Features, labels: Sequence[str] | bool | None = True) -> Image.Image:
    """A Pillow copy of an RGB image, with boxes, labels, masks and skeletons.

    Args:
        image: a uint8 (H, W, 3) array in RGB, a Pillow image or a photo's path, of the result's `image_size`.
        found: what to draw. `Features` are dots, without labels.
        labels: a string for each detection, or False for none. By default, the class and the score.
            A label is left out if it could only go on top of another, or of a small object.

    Example:
        bd.draw(frame, found, labels=[f"#{n}" for n in range(len(found))]).save("picture.png")
    """
    if not isinstance(found, Detections | Features):
        raise checks.refusal("found", found, "give the Detections of one image")
    image = read_photo(image) if isinstance(image, str | os.PathLike) else image
    size = size_of(image)
    if size != tuple(found.image_size):
        raise BoxDecodeError("image", f"got a size of {size}; the detections are for {found.image_size}")
    if isinstance(found, Features):
        surface, points = Surface(image), np.dstack([found.xy[:, None], np.ones((len(found), 1))])
        _draw_keypoints(surface, points, np.full(len(found), 1 + (max(size) > 800)))
        return surface.picture()
    is_usual = labels is True or labels is None
    words = usual_words(found) if is_usual else given_words(labels, len(found))
    boxes, surface = _whole_boxes(found), Surface(image)
    sides = np.sqrt((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))
    # A line grows with its object, between limits that grow with the picture.
    lines = np.minimum(np.maximum(sides // 24, 1 + (max(size) > 800)), max(max(size) // 480, 2))
    classes = (found.class_id if found.level is None else found.level).astype(np.int64)
    if found._masks is None:
        colours = class_colours(classes)
    else:
        colours, cropper = instance_colours(classes, boxes, size), found._masks.cropper()
        for index in (-sides).argsort(kind="stable").tolist():  # The small ones go on top.
            surface.tint(cropper(index), int(lines[index]), int(colours[index]))
    corners = found.corners
    # Off a pixel's centre, a line of any whole width covers just that many pixels.
    outlines = (boxes[:, _ROUND_A_BOX] + 0.25 if corners is None else corners - 0.5)[::-1]
    surface.stroke(outlines, outlines[:, [1, 2, 3, 0]], lines[::-1, None] / 2, colours[::-1, None])
    if found.keypoints is not None:
        _draw_keypoints(surface, found.keypoints, lines)
    if words:
        draw_labels(surface.pixels, boxes, sides, words, colours.tolist(), _USUAL_COVER if is_usual else 1)
    return surface.picture()
