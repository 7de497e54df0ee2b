"""COCO's run-length encoding of masks."""

from collections.abc import Iterator
from ctypes import addressof
from typing import Any

import numpy as np

from boxdecode.checks import Array, Size
from boxdecode.kernel_table import load_kernel
from boxdecode.results.mask_crops import AnyMasks, MaskCrop, MaskLogits


def _edges_of_pixels(crop: MaskCrop, height: int) -> Array:
    """Where a pixel differs from the one above, counted down the image's columns."""
    pixels, width = crop.pixels.ravel(), crop.pixels.shape[1]
    first_row, last_row = np.flatnonzero(pixels[:width]), np.flatnonzero(pixels[-width:])
    inside = np.flatnonzero(pixels[width:] != pixels[:-width]) + width
    rows, columns = np.divmod(np.concatenate([first_row, inside, last_row + pixels.size]), width)
    edges: Array = (columns + crop.x) * height + rows + crop.y
    return edges


def _edges_of_logits(masks: MaskLogits, height: int) -> Iterator[Array]:
    """Each is overwritten by the next."""
    canvas_of, kernel, edges = masks.canvases(), load_kernel("list_edges"), np.empty(2**13, np.int64)
    for index in range(len(masks.crops)):
        canvas = addressof(canvas_of(index))
        while (count := kernel(canvas, index, height, id(edges), len(edges))) > len(edges):
            edges = np.empty(count, np.int64)
        yield edges[:count]


def _encoded(edges: Array, image_size: Size) -> dict[str, Any]:
    width, height = image_size
    edges.sort()
    text = np.empty((len(edges) + 1) * ((width * height).bit_length() // 5 + 1), np.uint8)
    written = load_kernel("write_counts")(id(edges), len(edges), width * height, id(text), len(text))
    return {"size": [height, width], "counts": text[:written].tobytes().decode()}


def crop_run_lengths(crop: MaskCrop, image_size: Size) -> dict[str, Any]:
    """The whole image's runs, down each column, from the crop alone."""
    return _encoded(_edges_of_pixels(crop, image_size[1]), image_size)


def run_lengths(masks: AnyMasks | None, count: int, image_size: Size) -> list[dict[str, Any]]:
    """The same for each of a result's masks, if it has any."""
    if isinstance(masks, MaskLogits):
        return [_encoded(edges, image_size) for edges in _edges_of_logits(masks, image_size[1])]
    return (
        [crop_run_lengths(crop, image_size) for crop in map(masks.cropper(), range(count))] if masks else []
    )
