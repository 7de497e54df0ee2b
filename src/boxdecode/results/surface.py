"""A picture while it is drawn: an int32 array of pixels, laid out as Pillow lays out RGB."""

from ctypes import addressof
from typing import Any

import numpy as np
from PIL import Image, _imaging

from boxdecode.abi.spans import span
from boxdecode.abi.strokes import STROKE_FIELDS, Sheet
from boxdecode.checks import Array
from boxdecode.images import as_rgb
from boxdecode.kernel_table import load_kernel
from boxdecode.results.mask_crops import MaskCrop


def _pixels_of(picture: Image.Image) -> Array:
    """Read-only int32 (height, width), from an RGB image."""
    return np.frombuffer(picture.tobytes("raw", "RGBX"), np.int32).reshape(picture.size[::-1])


class Surface:
    """It starts as a copy of an image. Colours are pixels, and a pixel's centre has whole coordinates."""

    def __init__(self, image: Any) -> None:
        is_plain = isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,)
        self.pixels = np.empty(image.shape[:2], np.int32) if is_plain else _pixels_of(as_rgb(image)).copy()
        self._sheet = Sheet(span(self.pixels), *self.pixels.shape[::-1])
        if is_plain:
            photo = np.ascontiguousarray(image)
            load_kernel("copy_photo")(addressof(self._sheet), id(photo))

    def stroke(self, starts: Array, ends: Array, radii: Any, colours: Any) -> None:
        """Lines with round ends, in order. The ends are (..., 2), and the rest broadcast to their rows."""
        strokes = np.empty((*starts.shape[:-1], STROKE_FIELDS))
        strokes[..., :2], strokes[..., 2:4], strokes[..., 4], strokes[..., 5] = starts, ends, radii, colours
        load_kernel("draw_strokes")(addressof(self._sheet), id(strokes), strokes.size // STROKE_FIELDS)

    def tint(self, crop: MaskCrop, line: int, colour: int) -> None:
        x, y, pixels = crop
        mask = np.ascontiguousarray(pixels[: max(self._sheet.height - y, 0), : max(self._sheet.width - x, 0)])
        load_kernel("draw_mask")(addressof(self._sheet), id(mask), x, y, *mask.shape[::-1], line, colour)

    def picture(self) -> Image.Image:
        """It shares the pixels. `Image.frombuffer` does just this for RGBX, but would copy them for RGB."""
        height, width = self.pixels.shape
        mapped = _imaging.map_buffer(self.pixels, (width, height), "raw", 0, ("RGB", 4 * width, 1))
        return Image.Image()._new(mapped)
