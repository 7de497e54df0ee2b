"""The exponential and the sigmoid, in float32."""

import math

import numpy as np

from boxdecode.abi.spans import F32
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.inline import inline
from boxdecode.compiler.vectors import Vector, bytes_at, view, where

# A float32 times a Python number would be a float64 in Numba.
ZERO: F32 = np.float32(0)  # type: ignore[assignment]
HALF, ONE, TWO, INFINITY, NAN = (ZERO + number for number in (0.5, 1, 2, math.inf, math.nan))

# 2^f on [-0.5, 0.5], highest power first: a minimax fit, good to 1e-7.
_POWER_OF_TWO = (0.0013264709, 0.009671511, 0.05550734, 0.24022242, 0.693147, 1.0)
LOG2_E = math.log2(math.e)
_ROUNDER = 1.5 * 2**23 + 127  # Adding it leaves a rounded, biased exponent in the low bits.


@fused
def sigmoid(logit: F32) -> F32:
    return ONE / (ONE + math.exp(-logit))


@inline
def exp2_lanes(power: Vector) -> Vector:
    """2^x within float32's normal range, the same on every CPU."""
    rounded = power + _ROUNDER
    fraction = power - (rounded - _ROUNDER)
    result = _POWER_OF_TWO[0]
    for coefficient in _POWER_OF_TWO[1:]:
        result = fraction * result + coefficient
    return result * (rounded.view(np.int32) << 23).view(np.float32)


@inline
def exp_lanes(exponent: Vector) -> Vector:
    """e^x for x <= 80. NaN stays NaN, and e^-80 stands for anything smaller."""
    return exp2_lanes(where(exponent < -80.0, -80.0, exponent) * LOG2_E)


@kernel
def sigmoid_in_place(address: int, count: int) -> None:
    """Fills the plan's tables, so that they hold exactly what a kernel would compute."""
    values = view(bytes_at(address, 4 * count), np.float32)
    for index in range(count):
        values[index] = sigmoid(values[index])
