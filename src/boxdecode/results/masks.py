"""A result's masks, kept as small crops of logits until someone asks for pixels."""

from ctypes import addressof
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.jit.compiler import entry
from boxdecode.jit.structs import blank_span, span
from boxdecode.kernels.upsample import LANES, Canvas, Sampling, paint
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
    crops: Array  # a row of `CROP_FIELDS` for each detection
    logits: Array
    transform: Transform
    model_size: Size
    basis_size: Size

    def take(self, picks: Array) -> "MaskLogits":
        return replace(self, crops=self.crops[picks])

    def _paint(self, pixels: Array, origins: Array, row_strides: Array) -> None:
        columns, rows = samplings(self.transform, self.model_size, self.basis_size)
        canvas = Canvas(
            columns,
            rows,
            *map(span, (np.ascontiguousarray(self.crops), self.logits, pixels, origins, row_strides)),
            blend=blank_span(np.float32, self.basis_size[0] + 2 * LANES),
        )
        entry(paint)(addressof(canvas))

    def whole(self) -> Array:
        count, (width, height) = len(self.crops), self.transform.image_size
        what = f"{count} full-size masks"
        checks.within_byte_limit("mask", count * height * width, what, "use mask_crops()")
        pixels = np.zeros((count, height, width), bool)
        origins = (np.arange(count) * height + self.crops[:, 1]) * width + self.crops[:, 0]
        self._paint(pixels, origins, np.full(count, width))
        return pixels

    def crop(self, index: int) -> MaskCrop:
        left, top, right, bottom = self.crops[index, :4].tolist()
        width, height = max(right - left, 0), max(bottom - top, 0)
        checks.within_byte_limit("mask", width * height, "one mask's crop", "decode for a smaller image")
        pixels = np.zeros((height, width), bool)
        self.take(np.array([index]))._paint(pixels, np.array([0]), np.array([width]))
        return MaskCrop(left, top, pixels)
