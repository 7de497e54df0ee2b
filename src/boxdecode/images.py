"""Images on their way into a model."""

from typing import TYPE_CHECKING, Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.enums import Resize
from boxdecode.errors import BoxDecodeError
from boxdecode.transform import Transform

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


def as_rgb(image: Any) -> "Image":
    """A Pillow image in RGB, which may be the one given. An array's channels keep their order."""
    from PIL import Image

    checks.size("image", size_of(image))
    if not isinstance(image, Image.Image):
        array = np.asarray(image)
        if array.dtype != np.uint8:
            raise BoxDecodeError("image", f"got {array.dtype} pixels; give uint8")
        image = Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
    elif image.mode[0] in "IF":  # Pillow would clip these at 255.
        image = Image.fromarray(_as_eight_bits(image))
    converted: Image.Image = image if image.mode == "RGB" else image.convert("RGB")
    return converted


def letterbox(
    image: Any, model_size: Size, resize: Resize | str = Resize.LETTERBOX, fill: int = 114
) -> tuple[Array, Transform]:
    """The image fitted to the model, as uint8 (height, width, 3), and the transform to give the decoder."""
    from PIL import Image

    source = as_rgb(image)
    width, height = checks.size("model_size", model_size)
    transform = Transform.fit(source.size, (width, height), resize)
    checks.within_byte_limit("model_size", 4 * width * height, "the canvas", "give a smaller size")
    left, top = map(int, transform.offset)
    columns, rows = map(int, transform.content_size)
    # `Image.resize` would average when it shrinks. Detectors are trained on plain bilinear samples.
    steps = (source.width / columns, 0, 0, 0, source.height / rows, 0)
    content = source.transform((columns, rows), Image.Transform.AFFINE, steps, Image.Resampling.BILINEAR)
    canvas = np.full((height, width, 3), checks.whole("fill", fill, 0, 255), np.uint8)
    canvas[top : top + rows, left : left + columns] = np.asarray(content)
    return canvas, transform
