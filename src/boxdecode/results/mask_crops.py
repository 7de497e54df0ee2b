"""A result's masks, kept as small crops of logits until someone asks for pixels."""

from collections.abc import Callable, Sequence
from ctypes import addressof
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from boxdecode import checks
from boxdecode.abi.spans import blank_span, span
from boxdecode.abi.stages import PAINT_LANES, Canvas, Sampling
from boxdecode.checks import Array, Size
from boxdecode.kernel_table import load_kernel
from boxdecode.records import record
from boxdecode.transform import Transform


class MaskCrop(NamedTuple):
    """The part of a mask inside its box. `pixels[0, 0]` is the image's pixel (x, y)."""

    x: int
    y: int
    pixels: Array


def _blank_crop(left: int, top: int, right: int, bottom: int) -> MaskCrop:
    width, height = max(right - left, 0), max(bottom - top, 0)
    checks.within_byte_limit("mask", width * height, "one mask's crop", "decode for a smaller image")
    return MaskCrop(left, top, np.zeros((height, width), bool))


def _blank_masks(count: int, width: int, height: int) -> Array:
    checks.within_byte_limit("mask", count * height * width, f"{count} full-size masks", "use mask_crops()")
    return np.zeros((count, height, width), bool)


def _lay(part: MaskCrop, onto: MaskCrop) -> None:
    x, y, (height, width) = part.x - onto.x, part.y - onto.y, part.pixels.shape
    onto.pixels[y : y + height, x : x + width] |= part.pixels


def samplings(transform: Transform, model_size: Size, basis_size: Size) -> tuple[Sampling, Sampling]:
    """For columns and for rows: where the centre of an image pixel falls among the basis's centres."""
    axes = zip(transform.scale, transform.offset, model_size, basis_size, strict=True)
    columns, rows = (
        Sampling(scale * cells / side, (scale / 2 + offset) * cells / side - 0.5)
        for scale, offset, side, cells in axes
    )
    return columns, rows


@record
class MaskLogits:
    """The logits under each box, from which masks are painted when they are asked for."""

    crops: Array  # a row of `CROP_FIELDS` for each detection
    logits: Array
    transform: Transform
    model_size: Size
    basis_size: Size

    def __getitem__(self, picks: Array) -> MaskLogits:
        return replace(self, crops=self.crops[picks])

    def canvases(self) -> Callable[[int], Canvas]:
        """It gives what the kernels read for the crop at an index."""
        canvas = Canvas(
            *samplings(self.transform, self.model_size, self.basis_size),
            crops=span(np.ascontiguousarray(self.crops)),
            logits=span(self.logits),
            blend=blank_span(np.float32, self.basis_size[0] + PAINT_LANES),
            runs=blank_span(np.int64, self.basis_size[0] + 2),
            runs_above=blank_span(np.int64, self.basis_size[0] + 2),
        )
        return lambda _index: canvas

    def _painter(self) -> Callable[[int, Array, int, int], None]:
        """It takes a crop's index, a zeroed array, the place of the crop's first pixel, and a row stride."""
        canvas_of, kernel = self.canvases(), load_kernel("paint")
        return lambda index, pixels, *where: kernel(
            addressof(canvas_of(index)), index, id(pixels), pixels.size, *where
        )

    def whole(self) -> Array:
        count, (width, height) = len(self.crops), self.transform.image_size
        pixels, painter = _blank_masks(count, width, height), self._painter()
        for index, (left, top) in enumerate(self.crops[:, :2].tolist()):
            painter(index, pixels, (index * height + top) * width + left, width)
        return pixels

    def cropper(self) -> Callable[[int], MaskCrop]:
        """It makes the crop of the detection at an index."""
        painter = self._painter()

        def crop(index: int) -> MaskCrop:
            blank = _blank_crop(*self.crops[index, :4].tolist())
            painter(index, blank.pixels, 0, blank.pixels.shape[1])
            return blank

        return crop


@record
class JoinedMasks:
    """Each mask is the union of some masks of tiles, which stay as they are until pixels are asked for."""

    tiles: Sequence[Any]  # each one's masks, or None if it has no detections
    pieces: Array  # a row for each: its tile, its index there, and that tile's x and y
    ranges: Array  # for each detection, where its pieces start and stop
    image_size: Size

    def __getitem__(self, picks: Array) -> JoinedMasks:
        return replace(self, ranges=self.ranges[picks])

    def whole(self) -> Array:
        masks, cropper = _blank_masks(len(self.ranges), *self.image_size), self.cropper()
        for index, mask in enumerate(masks):
            _lay(cropper(index), MaskCrop(0, 0, mask))
        return masks

    def cropper(self) -> Callable[[int], MaskCrop]:
        cropper_of, (width, height) = cache(lambda tile: self.tiles[tile].cropper()), self.image_size

        def crop(index: int) -> MaskCrop:
            parts = []
            for tile, row, left, top in self.pieces[slice(*self.ranges[index])].tolist():
                x, y, pixels = cropper_of(tile)(row)
                x, y = min(x + left, width), min(y + top, height)
                parts.append(MaskCrop(x, y, np.ascontiguousarray(pixels[: height - y, : width - x])))
            if len(parts) == 1:
                return parts[0]
            boxes = [(x, y, x + pixels.shape[1], y + pixels.shape[0]) for x, y, pixels in parts]
            lefts, tops, rights, bottoms = zip(*boxes, strict=True)
            union = _blank_crop(min(lefts), min(tops), max(rights), max(bottoms))
            for part in parts:
                _lay(part, union)
            return union

        return crop


AnyMasks = MaskLogits | JoinedMasks
