"""Draw detections on their image."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.images import as_rgb
from boxdecode.results.detections import VISIBLE, Detections

_PALETTE = (
    "#00c2ff",
    "#ff5d73",
    "#3ddc84",
    "#ffc233",
    "#b98cff",
    "#ff8a3d",
    "#2ee6d6",
    "#ff7ad9",
    "#c6e84a",
    "#7aa2ff",
)
_INK = "#10151c"
_MASK_OPACITY = 100
_LABELLED = 40  # More labels than this would hide the picture.
_LONGEST_NAME = 40
# COCO's 17 keypoints: the face, the left side, the right side, and across the body.
_SKELETON = (
    ((0, 1), (0, 2), (1, 3), (2, 4)),
    ((5, 7), (7, 9), (5, 11), (11, 13), (13, 15)),
    ((6, 8), (8, 10), (6, 12), (12, 14), (14, 16)),
    ((5, 6), (11, 12)),
)


def _draw_mask(picture: Image.Image, x: int, y: int, pixels: Array, colour: str) -> None:
    inside = Image.fromarray(np.pad(pixels, 1).astype(np.uint8) * 255)
    core = np.asarray(inside.filter(ImageFilter.MinFilter(3))) > 0
    opacity = np.where(core, np.uint8(_MASK_OPACITY), np.asarray(inside))  # The outline stays solid.
    picture.paste(colour, (x - 1, y - 1), Image.fromarray(opacity))


def _draw_keypoints(pen: ImageDraw.ImageDraw, points: Array, line: int) -> None:
    is_visible = points[:, 2] >= VISIBLE
    skeleton = _SKELETON if len(points) == 17 else ()
    for colour, bones in zip(_PALETTE[1:], skeleton, strict=False):
        for ends in map(list, bones):
            if is_visible[ends].all():
                pen.line(points[ends, :2].ravel().tolist(), colour, line + 1)
    for x, y, _ in points[is_visible].tolist():
        pen.circle((x, y), 1.4 * line, "white", _INK)


def _draw_label(
    pen: ImageDraw.ImageDraw, text: str, box: list[float], colour: str, taken: list[Any], line: int
) -> None:
    """Above the box, or else just inside it, clear of the labels that are there already."""
    size = 6 * line + 2
    font = ImageFont.load_default(size)
    width, height = pen.textlength(text, font) + 4 * line, size + 3 * line
    left = max(min(box[0], pen.im.size[0] - width), 0)
    top = box[1] - height + 1 if box[1] >= height else box[1]
    for other in sorted(taken, key=lambda other: other[1]):
        if left < other[2] and other[0] < left + width and top < other[3] and other[1] < top + height:
            top = other[3] + 1
    taken.append((left, top, left + width, top + height))
    pen.rounded_rectangle(taken[-1], line, colour)
    pen.text((left + 2 * line, top + height / 2), text, _INK, font, anchor="lm")


def _labels(found: Detections) -> list[str]:
    names = found.class_name if found.level is None else [f"level {level}" for level in found.level]
    one_line = (" ".join(name.split())[:_LONGEST_NAME] for name in names[:_LABELLED])
    return [f"{name} {score:.2f}" for name, score in zip(one_line, found.confidence, strict=False)]


def draw(image: Any, found: Detections) -> Image.Image:
    """A Pillow copy of an RGB image, with boxes, labels, masks and skeletons."""
    picture = as_rgb(image).copy()
    if picture.size != found.image_size:
        reason = f"got a size of {picture.size}; the detections are for {found.image_size}"
        raise BoxDecodeError("image", reason)
    pen, line = ImageDraw.Draw(picture), max(2, round(max(picture.size) / 320))
    groups = found.class_id if found.level is None else found.level
    colours = [_PALETTE[group % len(_PALETTE)] for group in groups]
    for crop, colour in zip(found.mask_crops(), colours, strict=False):
        _draw_mask(picture, *crop, colour)
    corners = found.corners
    for index, colour in reversed(list(enumerate(colours))):
        if corners is None:
            pen.rounded_rectangle(found.xyxy[index].tolist(), line, outline=colour, width=line)
        else:
            pen.line(corners[index, [0, 1, 2, 3, 0, 1]].ravel().tolist(), colour, line, joint="curve")
    if found.keypoints is not None:
        for points in found.keypoints:
            _draw_keypoints(pen, points, line)
    taken: list[Any] = []
    for label, box, colour in zip(_labels(found), found.xyxy.tolist(), colours, strict=False):
        _draw_label(pen, label, box, colour, taken, line)
    return picture
