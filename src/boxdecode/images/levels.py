"""What each level of a pixel, 0 to 255, becomes in a model's input."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.abi.resizing import Encoding
from boxdecode.checks import Array
from boxdecode.conventions import PIXELS
from boxdecode.errors import BoxDecodeError
from boxdecode.tensors.dtypes import is_quantized
from boxdecode.tensors.quantization import checked_quantization

LEVELS = np.arange(256, dtype=np.uint8)
SAY_PIXELS = f"say what values this model takes: {', '.join(PIXELS)}, or (mean, deviation)"
_COARSE_BITS = np.uint32(0xFFFFFE00)  # Fifteen bits of a gain, whose product with a level is exact.
_FEWEST_CODES = 192  # of 256. Calibration on the right pixels leaves nearly every level a code of its own.
# (mean, deviation), of pixels from 0 to 1
_NAMED = {
    "unit": (0, 1),
    "raw": (0, 1 / 255),
    "bgr": (0, 1 / 255),
    "signed": (0.5, 0.5),
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}


@dataclass(frozen=True)
class Levels:
    """`table` is (3, 256) elements. `terms` is (3, 3): each channel's mean, coarse gain and fine gain."""

    table: Array
    terms: Array
    is_bgr: bool

    @property
    def flip(self) -> int:
        return int(self.table.view(np.uint8)[0, 0])

    def check_suited(self, pixels: str) -> None:
        """For pixels that the user did not state."""
        if len(np.unique(self.table)) < _FEWEST_CODES:
            raise BoxDecodeError(
                "pixels", f"the input's quantization does not suit {pixels!r} pixels; {SAY_PIXELS}"
            )

    @property
    def encoding(self) -> Encoding:
        if self.table.dtype == np.float32:
            return Encoding.AFFINE
        is_flip = self.table.itemsize == 1 and (self.table.view(np.uint8) == LEVELS ^ self.flip).all()
        return Encoding.FLIP if is_flip else Encoding.TABLE


def _by_channel(field: str, value: Any, channels: int) -> Array:
    parts = (
        checks.items(field, value, "one number, or one for each channel") if np.iterable(value) else [value]
    )
    if len(parts) not in (1, channels):
        raise checks.refusal(
            field, value, f"give one number, or one for each of the model's {channels} channels"
        )
    return np.resize([checks.number(field, part) for part in parts], 3)


def _statistics(pixels: Any, channels: int) -> tuple[Array, Array, bool]:
    """The mean and the deviation in levels, and whether the model takes blue first."""
    if isinstance(pixels, str):
        name = checks.choice("pixels", pixels, PIXELS)
        parts: tuple[Any, ...] = (*_NAMED[name], "bgr" if name == "bgr" else "rgb")
    else:
        rule = f"one of {', '.join(PIXELS)}; or (mean, deviation)"
        parts = checks.items("pixels", pixels, rule)
        if len(parts) not in (2, 3):
            raise checks.refusal("pixels", pixels, f"give {rule}")
    mean, deviation = (_by_channel("pixels", part, channels) for part in parts[:2])
    if np.abs(mean).max() > 1 or not 1e-6 <= deviation.min() <= deviation.max() <= 1:
        rule = "give a mean and a positive deviation of pixels from 0 to 1; divide those of 0 to 255 by 255"
        raise checks.refusal("pixels", pixels, rule)
    is_bgr = len(parts) == 3 and checks.choice("pixels", parts[2], ("rgb", "bgr")) == "bgr"
    return 255 * mean, 255 * deviation, is_bgr and channels == 3


def _codes(values: Array, dtype: np.dtype[Any], quantization: Any) -> Array:
    if quantization is None and dtype == np.uint8 and (values == LEVELS).all():
        return values.astype(dtype)
    if quantization is None:
        mend = "give the input's (scale, zero_point)" + ", or pixels='raw'" * (dtype == np.uint8)
        raise BoxDecodeError("quantization", f"{dtype} cannot hold these pixels as they are; {mend}")
    stated, limits = checked_quantization("quantization", quantization, dtype), np.iinfo(dtype)
    with np.errstate(over="ignore"):
        codes: Array = np.rint(values / np.float32(stated.scale)) + stated.zero_point
    return codes.clip(limits.min, limits.max).astype(dtype)


def checked_levels(pixels: Any, dtype: np.dtype[Any], quantization: Any, channels: int) -> Levels:
    mean, deviation, is_bgr = _statistics(pixels, channels)
    # In two parts, a product rounds as the quotient would, and is several times quicker.
    coarse = ((1 / deviation).astype(np.float32).view(np.uint32) & _COARSE_BITS).view(np.float32)
    terms = np.array([mean, coarse, 1 / deviation - coarse], np.float32)
    centred = LEVELS - terms[0, :, None]
    values = centred * terms[1, :, None] + centred * terms[2, :, None]
    if is_quantized(dtype):
        return Levels(_codes(values, dtype, quantization), terms, is_bgr)
    checked_quantization("quantization", quantization, dtype)
    return Levels(values.astype(dtype), terms, is_bgr)
