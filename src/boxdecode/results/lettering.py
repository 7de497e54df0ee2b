"""Labels on a picture: their text, their size, and a place where they hide nothing small."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.results.detections import Detections
from boxdecode.results.palette import INK
from boxdecode.results.surface import pixels_of

_LONGEST_NAME, _LONGEST_LABEL = 40, 80
_LONGEST_KEPT = 16  # A cache of longer words could take hundreds of megabytes.
_RGB = 2**24 - 1
_SMALL = 4  # A label may lie on a box only if that has this many times its area, or half the picture's.
_HEIGHTS = np.array([14, 18, 22, 28, 36, 48, 64, 96, 128, 192])  # Few, so that rendered words are reused.


def usual_words(found: Detections) -> list[list[str]]:
    """Each label's words: the class's name, and the score."""
    names = found.class_name if found.level is None else [f"level {level}" for level in found.level]
    scores = found.confidence.tolist()
    return [
        [*name[:_LONGEST_NAME].split(), f"{score:.2f}"] for name, score in zip(names, scores, strict=True)
    ]


def given_words(labels: Any, count: int) -> list[list[str]]:
    if labels is False:
        return []
    what = f"True, False, or a string for each of the {count} detections"
    texts = checks.items("labels", labels, what, count)
    if not all(isinstance(text, str) for text in texts):
        raise checks.refusal("labels", labels, f"give {what}")
    return [text[:_LONGEST_LABEL].split() for text in texts]


@cache
def _font(height: int) -> Any:
    return ImageFont.load_default(round(0.78 * height))


@lru_cache(maxsize=4096)
def _glyph(character: str, height: int) -> tuple[Image.Image, int]:
    """Its coverage, with a margin of a quarter of the height on its left, and how far the pen moves on."""
    advance = round(_font(height).getlength(character))
    coverage = Image.new("L", (advance + height // 2, height))
    ImageDraw.Draw(coverage).text((height // 4, round(0.76 * height)), character, 255, _font(height), "ls")
    return coverage, advance


@lru_cache(maxsize=4096)
def _width(word: str, height: int) -> int:
    return sum(_glyph(character, height)[1] for character in word) + 2 * (height // 7)


@lru_cache(maxsize=1024)
def _chip(word: str, height: int, colour: int) -> Array:
    """A word on its background. Setting text takes 30 times as long as copying it."""
    chip, x = Image.new("RGB", (_width(word, height), height), colour & _RGB), height // 7 - height // 4
    pen = ImageDraw.Draw(chip)
    for character in word:
        coverage, advance = _glyph(character, height)
        pen.bitmap((x, 0), coverage, INK & _RGB)
        x += advance
    return pixels_of(chip)


def _write(strip: Array, words: list[str], colour: int) -> None:
    """As much as fits, at the strip's height."""
    for word in words:
        render = _chip if len(word) <= _LONGEST_KEPT else _chip.__wrapped__
        chip = render(word, len(strip), colour)[:, : strip.shape[1]]
        strip[:, : chip.shape[1]] = chip
        strip = strip[:, chip.shape[1] :]


def _heights(sides: Array, image_size: Size) -> list[int]:
    """A label grows with its object, between limits that grow with the picture."""
    side = max(image_size)
    wanted = np.minimum(np.maximum(sides / 4, side / 200), side / 80 + 10)
    heights: list[int] = _HEIGHTS[_HEIGHTS[1:].searchsorted(wanted, "right")].tolist()
    return heights


def _places(box: list[int], width: int, height: int) -> Iterator[tuple[int, int]]:
    """Top left corners for a label that touches the box, in order of preference."""
    left, top, right, bottom = box
    yield left, top - height
    yield left, top
    yield left, bottom
    yield right - width, top - height
    yield right - width, bottom
    yield right, top
    yield left - width, top
    yield left, bottom - height


def draw_labels(
    pixels: Array, boxes: Array, sides: Array, labels: Sequence[list[str]], colours: list[int], cover: float
) -> None:
    """Each beside its box, in turn, until they cover that share of the picture.

    One that finds no place clear of labels and small boxes is left out.
    """
    image_size = pixels.shape[1], pixels.shape[0]
    cell = max(image_size) // 1000 + 1  # Places are counted in cells of this many pixels a side.
    columns, rows = image_size[0] // cell, image_size[1] // cell
    heights = _heights(sides, image_size)
    widths = [
        sum(_width(word, height) for word in words) for words, height in zip(labels, heights, strict=True)
    ]
    sizes = [(-(-width // cell), -(-height // cell)) for width, height in zip(widths, heights, strict=True)]
    cells = (boxes // cell + (0, 0, 1, 1)).tolist()
    is_taken, room = np.zeros((rows, columns), bool), cover * rows * columns
    small = min(_SMALL * max(width * height for width, height in sizes), rows * columns / 2)
    for left, top, right, bottom in cells:
        if (right - left) * (bottom - top) < small:
            is_taken[top:bottom, left:right] = True
    for box, words, (width, height), size, colour in zip(cells, labels, sizes, heights, colours, strict=True):
        for x, y in _places(box, width, height) if words and room > 0 else ():
            x = max(min(x, columns - width), 0)
            if 0 <= y <= rows - height and not np.count_nonzero(
                place := is_taken[y : y + height, x : x + width]
            ):
                place[...] = True
                room -= width * height
                _write(pixels[y * cell : y * cell + size, x * cell :], words, colour)
                break
