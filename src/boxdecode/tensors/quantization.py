"""Affine quantization: `value = (code - zero_point) * scale`, in float32."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.tensors.dtypes import is_quantized

# Every code then has its own finite, normal value.
_LEAST_SCALE, _GREATEST_SCALE = 1e-37, 1e30
# Quantization can carry a probability half a step past 1, and a step is at most 1.
PROBABILITY_LIMIT = 1.5


@dataclass(frozen=True)
class Quantization:
    """What a tensor's integers stand for: `value = (code - zero_point) * scale`. A plain pair does as well.

    Args:
        scale: the value of one step. SiMa.ai's manifests hold its reciprocal.
        zero_point: the code that stands for 0.

    Example:
        probabilities = bd.Quantization(scale=1 / 255, zero_point=-128)
    """

    scale: float
    zero_point: int = 0


UNQUANTIZED = Quantization(1.0, 0)


def dequantize(array: Array, quantization: Quantization) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):  # Raw bits may be a signalling NaN.
        values = array.astype(np.float32)
        values -= np.float32(quantization.zero_point)
        values *= np.float32(quantization.scale)
        return values


def value_range(dtype: np.dtype[Any], quantization: Quantization) -> tuple[float, float]:
    """The least and greatest values that quantized elements can have."""
    codes = np.iinfo(dtype)
    low, high = dequantize(np.array([codes.min, codes.max]), quantization).tolist()
    return low, high


def _single(field: str, value: Any) -> Any:
    if not isinstance(value, np.ndarray | list | tuple):
        return value
    values = value.ravel().tolist() if isinstance(value, np.ndarray) else value
    if len(set(map(repr, values))) != 1:
        rule = "a tensor takes one scale and zero point; dequantize per-channel data first"
        raise checks.refusal(field, value, rule)
    return values[0]


def checked_quantization(
    field: str, entry: Any, dtype: np.dtype[Any], *, holds_boxes: bool = False
) -> Quantization:
    """Takes a `Quantization`, a `(scale, zero_point)` pair, or None. INT32 is quantized only as boxes."""
    if not (is_quantized(dtype) or (holds_boxes and dtype == np.int32)):
        if entry is not None:
            raise checks.refusal(field, entry, f"a {dtype.name} tensor is not quantized, so remove its entry")
        return UNQUANTIZED
    if entry is None:
        raise BoxDecodeError(field, f"this {dtype.name} tensor has no entry; give its scale and zero point")
    if isinstance(entry, Quantization):
        entry = entry.scale, entry.zero_point
    scales, zero_points = checks.items(field, entry, "(scale, zero_point)", 2)
    scale, zero_point = _single(field, scales), _single(field, zero_points)
    if isinstance(zero_point, float | np.floating) and float(zero_point).is_integer():
        zero_point = int(zero_point)
    codes = np.iinfo(dtype)
    scale = checks.number(f"{field}.scale", scale, _LEAST_SCALE, _GREATEST_SCALE)
    zero_point = checks.whole(f"{field}.zero_point", zero_point, codes.min, codes.max)
    return Quantization(float(np.float32(scale)), zero_point)
