"""A result's masks, kept as small crops of logits until someone asks for pixels."""

from collections.abc import Callable, Iterator
from ctypes import addressof
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from boxdecode import checks
from boxdecode.abi.spans import blank_span, span
from boxdecode.abi.stages import PAINT_LANES, Canvas, Sampling
from boxdecode.checks import Array, Size
from boxdecode.kernel_table import load_kernel
from boxdecode.transform import Transform


class MaskCrop(NamedTuple):
    """The part of a mask inside its box. `pixels[0, 0]` is the image's pixel (x, y)."""

    x: int
    y: int
    pixels: Array


def samplings(transform: Transform, model_size: Size, basis_size: Size) -> tuple[Sampling, Sampling]:
    """For columns and for rows: where the centre of an image pixel falls among the basis's centres."""
    axes = zip(transform.scale, transform.offset, model_size, basis_size, strict=True)
    columns, rows = (
        Sampling(scale * cells / side, (scale / 2 + offset) * cells / side - 0.5)
        for scale, offset, side, cells in axes
    )
    return columns, rows


@dataclass(frozen=True)
class MaskLogits:
    """The logits under each box, from which masks are painted when they are asked for."""

    crops: Array  # a row of `CROP_FIELDS` for each detection
    logits: Array
    transform: Transform
    model_size: Size
    basis_size: Size

    def __getitem__(self, picks: Array) -> "MaskLogits":
        return replace(self, crops=self.crops[picks])

    def _painter(self) -> Callable[[int, Array, int, int], None]:
        """It takes a crop's index, a zeroed array, the place of the crop's first pixel, and a row stride."""
        canvas = Canvas(
            *samplings(self.transform, self.model_size, self.basis_size),
            crops=span(np.ascontiguousarray(self.crops)),
            logits=span(self.logits),
            blend=blank_span(np.float32, self.basis_size[0] + PAINT_LANES),
        )
        kernel = load_kernel("paint")
        return lambda index, pixels, *where: kernel(addressof(canvas), index, id(pixels), pixels.size, *where)

    def whole(self) -> Array:
        count, (width, height) = len(self.crops), self.transform.image_size
        what = f"{count} full-size masks"
        checks.within_byte_limit("mask", count * height * width, what, "use mask_crops()")
        pixels, painter = np.zeros((count, height, width), bool), self._painter()
        for index, (left, top) in enumerate(self.crops[:, :2].tolist()):
            painter(index, pixels, (index * height + top) * width + left, width)
        return pixels

    def each_crop(self) -> Iterator[MaskCrop]:
        painter = self._painter()
        for index, (left, top, right, bottom) in enumerate(self.crops[:, :4].tolist()):
            width, height = max(right - left, 0), max(bottom - top, 0)
            checks.within_byte_limit("mask", width * height, "one mask's crop", "decode for a smaller image")
            pixels = np.zeros((height, width), bool)
            painter(index, pixels, 0, width)
            yield MaskCrop(left, top, pixels)
