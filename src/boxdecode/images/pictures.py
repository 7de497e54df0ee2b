"""What users give as an image: an array, a Pillow image or the path of a photo."""

import os
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.errors import BoxDecodeError

if TYPE_CHECKING:
    from PIL.Image import Image

_COLOUR_CHANNELS = (1, 3, 4)
# Two TIFF tags, and the second one's value for a picture whose zero is white.
_BITS_PER_SAMPLE, _PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0


def size_of(image: Any) -> Size:
    """(width, height) of an H, W or H, W, C array, or of a Pillow image."""
    shape = getattr(image, "shape", None)
    if shape is None and isinstance(size := getattr(image, "size", None), tuple):
        return size
    if shape is None or not (len(shape) == 2 or (len(shape) == 3 and shape[2] in _COLOUR_CHANNELS)):
        got = type(image).__name__ if shape is None else f"shape {tuple(shape)}"
        raise BoxDecodeError("image", f"got {got}; give the original as an H, W, C array or a Pillow image")
    return shape[1], shape[0]


def _as_eight_bits(image: Any) -> Array:
    """Deep grey pixels, scaled by the range that their mode or file states. Their values cannot tell it."""
    is_pgm = image.mode == "I" and image.format == "PPM"  # Pillow stretches these to 65535.
    is_unsigned = image.mode.startswith("I;16") and image.format != "FITS"  # FITS is signed in any mode.
    if not (is_pgm or is_unsigned):
        reason = f"got signed or 32-bit pixels (Pillow's mode {image.mode}), whose range is unknown"
        raise BoxDecodeError("image", f"{reason}; scale them to unsigned 8 or 16 bits")
    tags = getattr(image, "tag_v2", {})  # Pillow neither stretches 12-bit TIFFs nor inverts deep ones.
    white = 2 ** tags.get(_BITS_PER_SAMPLE, [16])[0] - 1
    pixels: Array = (np.asarray(image).astype(np.uint32) * 255 // white).astype(np.uint8)
    return 255 - pixels if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else pixels


def _loaded(image: Image) -> Image:
    """Pillow reads a file's pixels only when they are first used."""
    try:
        image.load()
    except (OSError, ValueError, SyntaxError, AssertionError) as error:  # It asserts that the file is open.
        raise BoxDecodeError(
            "image", f"cannot read its pixels: {str(error) or 'its file is closed'}"
        ) from error
    return image


def as_rgb(image: Any) -> Image:
    """A Pillow image in RGB, which may be the one given. An array's channels keep their order."""
    from PIL import Image

    checks.size("image", size_of(image))
    if not isinstance(image, Image.Image):
        array = np.asarray(image)
        if array.dtype != np.uint8:
            raise BoxDecodeError("image", f"got {array.dtype} pixels; give uint8")
        image = Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
    elif _loaded(image).mode[0] in "IF":  # Pillow would clip these at 255.
        image = Image.fromarray(_as_eight_bits(image))
    converted: Image.Image = image if image.mode == "RGB" else image.convert("RGB")
    return converted


def read_photo(path: str | os.PathLike[str]) -> Image:
    """Upright, and in RGB. Pillow refuses more than 179 million pixels."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as photo:
            ImageOps.exif_transpose(photo, in_place=True)
            return as_rgb(photo)
    except UnidentifiedImageError as error:
        raise BoxDecodeError(str(path), "cannot read this photo: it is no known image format") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BoxDecodeError(str(path), f"cannot read this photo: {reason}") from error


def checked_color_order(value: Any) -> str | None:
    return None if value is None else checks.choice("color_order", value, ("rgb", "bgr"))


def as_pixels(image: Any, color_order: str | None) -> tuple[Array, bool]:
    """A uint8 array, without a copy if it is one, and whether blue comes first. Only arrays have an order."""
    if type(image) is not np.ndarray:
        if isinstance(image, str | os.PathLike):
            image = read_photo(image)
        checks.size("image", size_of(image))
        if not hasattr(image, "shape"):
            return np.asarray(_loaded(image) if image.mode == "L" else as_rgb(image)), False
        image = np.asarray(image)
    checks.size("image", size_of(image))
    if image.dtype != np.uint8:
        raise BoxDecodeError("image", f"got {image.dtype} pixels; give uint8")
    if color_order is None and image.shape[2:] > (1,):
        reason = "an array does not show it; give 'bgr' for OpenCV's frames, or 'rgb'"
        raise BoxDecodeError("color_order", reason)
    return image, color_order == "bgr"
