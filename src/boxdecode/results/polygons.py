"""Masks as polygons. OpenCV traces them through the pixels on their edges, so `cv2.fillPoly` undoes it."""

import numpy as np

from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.results.mask_crops import MaskCrop

_LEAST_CORNERS = 3


def _traced(crop: MaskCrop, *, with_holes: bool) -> list[Array]:
    """Largest first. A dot or a line repeats its corners, because readers want three."""
    try:
        import cv2
    except ImportError as error:
        reason = "tracing its outline needs OpenCV; pip install 'boxdecode[polygons]'"
        raise BoxDecodeError("mask", reason) from error
    if not crop.pixels.size:
        return []
    mode = cv2.RETR_LIST if with_holes else cv2.RETR_EXTERNAL
    contours, _ = cv2.findContours(crop.pixels.view(np.uint8), mode, cv2.CHAIN_APPROX_SIMPLE, offset=crop[:2])
    outlines = (each[:, 0].astype(np.float32) for each in sorted(contours, key=cv2.contourArea, reverse=True))
    return [
        each if len(each) >= _LEAST_CORNERS else np.resize(each, (_LEAST_CORNERS, 2)) for each in outlines
    ]


def outer_outlines(crop: MaskCrop) -> list[Array]:
    return _traced(crop, with_holes=False)


def _nearest(points: Array, point: Array) -> int:
    return int(np.abs(points.view(np.complex64) - point.view(np.complex64)).argmin())


def single_outline(crop: MaskCrop) -> Array:
    """One polygon for all parts and holes. It goes out to each along a short line, and back the same way."""
    whole, *others = _traced(crop, with_holes=True) or [np.empty((0, 2), np.float32)]
    for other in others:
        entry = _nearest(other, whole[_nearest(whole, other[0])])
        fork = _nearest(whole, other[entry])
        whole = np.concatenate([whole[: fork + 1], other[entry:], other[: entry + 1], whole[fork:]])
    return whole
