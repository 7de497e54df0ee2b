"""Activation tables and raw-domain cutoffs. They come from the kernels' own arithmetic, so they are exact."""

import math
from bisect import bisect_left
from functools import lru_cache
from typing import Any

import numpy as np

from boxdecode.checks import Array, frozen
from boxdecode.kernel_table import load_kernel
from boxdecode.tensors.dtypes import is_quantized
from boxdecode.tensors.quantization import Quantization, dequantize

_INFINITY_BITS = 0x7F800000


def _sigmoid(values: Array) -> Array:
    results = np.array(values, np.float32)
    load_kernel("sigmoid_in_place")(results.ctypes.data, results.size)
    return frozen(results)


def _all_codes(dtype: np.dtype[Any]) -> Array:
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def _float_of_rank(rank: int) -> Array:
    """Ranks number the float32 values in order, with zero at 0."""
    sign = 1 << 31 if rank < 0 else 0
    return np.array([sign | abs(rank)], np.uint32).view(np.float32)


@lru_cache(maxsize=32)
def score_table(dtype: np.dtype[Any], quantization: Quantization, is_sigmoid: bool) -> Array:
    """The score of every 8-bit or 16-bit element, indexed by its bits."""
    values = dequantize(_all_codes(dtype), quantization)
    return _sigmoid(values) if is_sigmoid else frozen(values)


@lru_cache(maxsize=32)
def least_passing_value(threshold: float, is_sigmoid: bool) -> float:
    """The least float32 whose score reaches the threshold."""

    def passes(rank: int) -> bool:
        value = _float_of_rank(rank)
        score = _sigmoid(value) if is_sigmoid else value
        return bool(score[0] >= np.float32(threshold))

    ranks = range(-_INFINITY_BITS, _INFINITY_BITS + 1)
    return float(_float_of_rank(ranks[bisect_left(ranks, True, key=passes)])[0])


def raw_cutoff(dtype: np.dtype[Any], quantization: Quantization, least_value: float) -> float | None:
    """The least element with at least that value, if there is one. A 16-bit float is given by its bits."""
    if dtype.itemsize == 4:
        return least_value
    values = score_table(dtype, quantization, False)
    with np.errstate(invalid="ignore"):
        # From the end, so that of the two zeros it finds the negative one, whose key is the lower.
        passing = np.flatnonzero(values >= np.float32(least_value))[::-1]
    if not passing.size:
        return None
    least = _all_codes(dtype)[passing[values[passing].argmin()]]
    return float(least if is_quantized(dtype) else least.view(np.int16))


def least_softmax_lead(threshold: float) -> float:
    """A class that trails the background by more cannot reach the threshold, whatever the others are."""
    safe = threshold * (1 - 1e-4)  # far more than the softmax's rounding error
    return math.log(safe / (1 - safe)) if safe > 1e-30 else -math.inf
