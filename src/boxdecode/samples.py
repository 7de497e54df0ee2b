"""Statistics of a sample. NumPy's own load `numpy.ma`, which would add a tenth to the first detection."""

from typing import Any

import numpy as np

from boxdecode.checks import Array

ENOUGH = 20  # rows, for their statistics to mean something


def quantile(values: Any, share: float, axis: int | None = None) -> Any:
    """As `np.quantile`, for values that are not NaN. Along the first axis, or over all."""
    ordered = np.sort(values, axis=axis)
    if not len(ordered):
        return np.nan
    index, fraction = divmod(share * (len(ordered) - 1), 1)
    low, high = ordered[int(index)], ordered[int(index) + (fraction > 0)]
    return low * (1 - fraction) + high * fraction if fraction else low


def median(values: Any, axis: int | None = None) -> Any:
    return quantile(values, 0.5, axis)


def distinct(values: Any, axis: int | None = None) -> Array:
    """In order. Asked for counts too, `np.unique` does not look for masks."""
    found: Array = np.unique(values, return_counts=True, axis=axis)[0]
    return found


def _dot(one: Array, other: Array) -> float:
    """Not by BLAS, whose threads take milliseconds to meet on a busy machine."""
    return float(np.einsum("i,i", one, other))


def correlation(one: Array, other: Array) -> float:
    """0 if either is constant, or short."""
    if len(one) < ENOUGH:
        return 0
    one, other = one - one.mean(dtype=float), other - other.mean(dtype=float)
    spread = np.sqrt(_dot(one, one) * _dot(other, other))
    return float(_dot(one, other) / spread) if spread > 0 else 0
