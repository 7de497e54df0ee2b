"""What two masks, or two turned boxes, have in common."""

import numpy as np

from boxdecode.checks import Array
from boxdecode.results.mask_crops import MaskCrop


def shared_pixels(one: MaskCrop, other: MaskCrop) -> tuple[Array, Array]:
    """Each crop's pixels, where the two cover the same part of the image."""
    left, top = max(one.x, other.x), max(one.y, other.y)
    ours, theirs = (crop.pixels[top - crop.y :, left - crop.x :] for crop in (one, other))
    height, width = map(min, ours.shape, theirs.shape, strict=True)
    return ours[:height, :width], theirs[:height, :width]


def mask_iou(one: MaskCrop, other: MaskCrop) -> float:
    """1 for two empty masks."""
    ours, theirs = shared_pixels(one, other)
    shared = int(np.count_nonzero(ours & theirs))
    either = int(np.count_nonzero(one.pixels) + np.count_nonzero(other.pixels)) - shared
    return shared / either if either else 1


def _edges(points: list[complex]) -> list[tuple[complex, complex]]:
    return list(zip(points, points[1:] + points[:1], strict=True))


def _signed_area(points: list[complex]) -> float:
    return sum((start.conjugate() * end).imag for start, end in _edges(points)) / 2


def polygon_iou(one: Array, other: Array) -> float:
    """Of two convex outlines, each (corners, 2). One is clipped by every edge of the other in turn."""
    ours, theirs = ([complex(x, y) for x, y in outline.tolist()] for outline in (one, other))
    area, shared = _signed_area(theirs), ours
    for start, end in _edges(theirs):
        inward, kept = (end - start).conjugate() * area, []
        for point, following in _edges(shared):
            depth, next_depth = ((point - start) * inward).imag, ((following - start) * inward).imag
            if depth >= 0:
                kept.append(point)
            if depth * next_depth < 0:
                kept.append(point + (following - point) * depth / (depth - next_depth))
        shared = kept
    common = abs(_signed_area(shared))
    return min(common / (abs(area) + abs(_signed_area(ours)) - common), 1) if area and common else 0
