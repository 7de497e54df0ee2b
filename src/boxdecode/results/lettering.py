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

_LONGEST_NAME, _LONGEST_LABEL = 40, 80
_MARGINS = 7  # to a label's height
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


@lru_cache(maxsize=1024)
def _glyph(character: str, height: int) -> tuple[Array, int]:
    """Its coverage, with a margin on each side, and how far the pen moves on."""
    advance, margin = round(_font(height).getlength(character)), height // _MARGINS
    coverage = Image.new("L", (advance + 2 * margin, height))
    ImageDraw.Draw(coverage).text((margin, round(0.76 * height)), character, 255, _font(height), "ls")
    return np.asarray(coverage), advance


@lru_cache(maxsize=1024)
def _coverage(word: str, height: int) -> Array:
    """How much ink each pixel of a word has, from 0 to 255. Pillow would take many times as long."""
    glyphs, x = [_glyph(character, height) for character in word], 0
    coverage = np.zeros((height, sum(advance for _, advance in glyphs) + 2 * (height // _MARGINS)), np.uint8)
    for glyph, advance in glyphs:
        coverage[:, x : x + glyph.shape[1]] |= glyph
        x += advance
    return coverage


@cache
def _inked(colour: int) -> Array:
    """The pixel for each coverage."""
    ends = np.array([colour, INK], np.int32).view(np.uint8).reshape(2, 4)
    pixels: Array = np.linspace(ends[0], ends[1], 256).round().astype(np.uint8).view(np.int32).ravel()
    return pixels


def _write(strip: Array, words: list[str], colour: int) -> None:
    """As much as fits, at the strip's height."""
    for word in words:
        coverage = _coverage(word, len(strip))[:, : strip.shape[1]]
        strip[:, : coverage.shape[1]] = _inked(colour).take(coverage)
        strip = strip[:, coverage.shape[1] :]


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
        sum(_coverage(word, height).shape[1] for word in words)
        for words, height in zip(labels, heights, strict=True)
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
