"""What a caller says about a tensor, and the checked form that plans keep."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.tensors.dtypes import BOX_DTYPES, DTYPES, ID_DTYPES, checked_dtype
from boxdecode.tensors.layouts import Layout, PixelTiled, Strided, Tiled, dense_strides

AXIS_LIMIT = 2**24
_STRIDED_LIMIT, _TILED_LIMIT = 2**40, 2**31  # bytes; the kernels hold offsets within tiles in 32 bits


@dataclass(frozen=True)
class MlaCBlocked:
    """The tiled layout of SiMa.ai's accelerator, in channel blocks; see docs/numerics.md#tiled-storage.

    Args:
        tile: a tile's (height, width, channels).

    Example:
        spec = bd.TensorSpec((80, 80, 64), "int8", layout=bd.MlaCBlocked(tile=(4, 80, 64)))
    """

    tile: tuple[int, int, int]


@dataclass(frozen=True)
class MlaUnblocked:
    """The same tiles without channel blocks, for 8-bit elements: each pixel stays whole, padded to 16s.

    Args:
        tile: a tile's (height, width, channels).

    Example:
        spec = bd.TensorSpec((80, 80, 64), "int8", layout=bd.MlaUnblocked(tile=(4, 80, 64)))
    """

    tile: tuple[int, int, int]


Tiling = MlaCBlocked | MlaUnblocked


@dataclass(frozen=True)
class TensorSpec:
    """A tensor's shape, dtype and storage. With neither `strides` nor a `layout`, it is dense.

    Args:
        shape: for an input port, (H, W, C), after any axes of length 1.
        dtype: a NumPy dtype or its name, also "bfloat16".
        strides: the bytes from one element to the next, along each axis.
        layout: `MlaCBlocked` or `MlaUnblocked`, for tiles.

    Example:
        padded = bd.TensorSpec((20, 20, 51), "int8", strides=(20 * 64, 64, 1))
    """

    shape: tuple[int, ...]
    dtype: Any
    strides: tuple[int, ...] | None = None
    layout: Tiling | None = None

    @classmethod
    def of(cls, array: Array) -> TensorSpec:
        """The spec of an array, with its strides.

        Args:
            array: any NumPy array or view.

        Example:
            planes = np.zeros((80, 20, 20), np.int8)  # C, H, W
            spec = bd.TensorSpec.of(planes.transpose(1, 2, 0))
        """
        if not isinstance(array, np.ndarray):
            raise checks.refusal("array", array, "give a NumPy array")
        return cls(array.shape, array.dtype, array.strides)

    @property
    def nbytes(self) -> int:
        """The bytes from the first element to the last, padding included."""
        if self.layout is not None:
            return checked_spec("spec", self, BOX_DTYPES)[1].nbytes
        shape = checked_shape("spec", self)
        itemsize = checked_dtype("spec.dtype", self.dtype, DTYPES + ID_DTYPES).itemsize
        return Strided(shape, itemsize, checked_strides("spec", self, shape, itemsize)).nbytes


def checked_shape(field: str, spec: Any) -> tuple[int, ...]:
    if not isinstance(spec, TensorSpec):
        raise checks.refusal(field, spec, "give a TensorSpec, such as TensorSpec.of(array)")
    lengths = checks.items(f"{field}.shape", spec.shape, "a tuple of lengths")
    return tuple(checks.whole(f"{field}.shape", length, 1, AXIS_LIMIT) for length in lengths)


def checked_strides(field: str, spec: TensorSpec, shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    if spec.strides is None:
        return dense_strides(shape, itemsize)
    what = "one stride, in bytes, for each axis"
    strides = checks.items(f"{field}.strides", spec.strides, what, len(shape))
    return tuple(checks.whole(f"{field}.strides", step, -(2**62), 2**62) for step in strides)


def _checked_tiling(field: str, spec: TensorSpec, dtype: np.dtype[Any]) -> Tiling:
    if not isinstance(spec.layout, Tiling) or spec.strides is not None:
        raise checks.refusal(field, spec.layout, "give MlaCBlocked(tile) or strides, not both")
    if dtype.itemsize > 2 and dtype != np.int32:
        raise BoxDecodeError(
            field, f"{dtype} has no {type(spec.layout).__name__} form; give it dense or strided"
        )
    sides = checks.items(field, spec.layout.tile, "a tile of (height, width, channels)", 3)
    rows, columns, depth = (checks.whole(field, side, 1, AXIS_LIMIT) for side in sides)
    if isinstance(spec.layout, MlaUnblocked) and dtype.itemsize > 1:
        reason = f"without blocks, the order of the bytes of {dtype} is not known"
        raise BoxDecodeError(field, f"{reason}; compile the model with channel blocks")
    return type(spec.layout)((rows, columns, depth))


def checked_spec(field: str, spec: Any, dtypes: Sequence[str] = DTYPES) -> tuple[TensorSpec, Layout]:
    """An input's spec with exactly three axes and a NumPy dtype, and where its elements lie."""
    given = checked_shape(field, spec)
    if len(given) < 3 or any(length != 1 for length in given[:-3]):
        rule = "give (H, W, C); any axes before those must have length 1"
        raise checks.refusal(f"{field}.shape", given, rule)
    shape, dtype = given[-3:], checked_dtype(f"{field}.dtype", spec.dtype, dtypes)
    layout: Layout
    if spec.layout is None:
        strides = checked_strides(field, spec, given, dtype.itemsize)[-3:]
        used = tuple(step if length > 1 else 0 for length, step in zip(shape, strides, strict=True))
        spec, layout = TensorSpec(shape, dtype, strides), Strided(shape, dtype.itemsize, used)
    else:
        tiling = _checked_tiling(f"{field}.layout", spec, dtype)
        kind = Tiled if isinstance(tiling, MlaCBlocked) else PixelTiled
        spec, layout = TensorSpec(shape, dtype, layout=tiling), kind(shape, dtype.itemsize, tiling.tile)
    if layout.nbytes >= (_STRIDED_LIMIT if spec.layout is None else _TILED_LIMIT):
        raise checks.refusal(field, given, f"it spans {layout.nbytes:,} bytes; check its shape and strides")
    return spec, layout


def padded_size(spec: TensorSpec) -> int:
    """`nbytes`, and the padding after the last pixel."""
    steps = zip(spec.shape, spec.strides or (), strict=False)
    return max([spec.nbytes, *(length * abs(step) for length, step in steps)])
