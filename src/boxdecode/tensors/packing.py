"""Convert between arrays and the accelerator's tiled form. Decoding never needs this."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.tensors.dtypes import BOX_DTYPES
from boxdecode.tensors.layouts import BLOCK, Layout, Tiled
from boxdecode.tensors.spec import TensorSpec, Tiling, checked_spec


def as_bytes(field: str, buffer: Any) -> Array:
    """A uint8 view of contiguous one-dimensional bytes."""
    try:
        memory = memoryview(buffer)
    except TypeError, ValueError:
        memory = None
    if memory is None or memory.ndim != 1 or memory.itemsize != 1 or not memory.contiguous:
        raise checks.refusal(field, buffer, "give bytes, or a contiguous one-dimensional uint8 array")
    return np.frombuffer(memory, np.uint8)


def _byte_offsets(layout: Layout) -> Iterator[tuple[Array, Array]]:
    """Some rows, and their offsets by row, column, channel and byte."""
    assert isinstance(layout, Tiled)
    _, columns, channels = np.indices((1, *layout.shape[1:]), sparse=True)
    for rows in layout.row_bands():
        offsets = layout.offsets(rows[:, None, None], columns, channels)
        yield rows, offsets[..., None] + BLOCK * np.arange(layout.itemsize)


def pack(array: Array, layout: Tiling, fill: int = 0) -> Array:
    """An array's bytes in a tiled layout, as uint8 (bytes,). Decoding never needs this.

    Args:
        array: (H, W, C), of 8 or 16 bits, or int32.
        layout: `MlaCBlocked` or `MlaUnblocked`.
        fill: the value of every byte of padding.

    Example:
        packed = bd.pack(np.ones((20, 20, 80), np.int8), bd.MlaCBlocked(tile=(1, 20, 80)))
    """
    if not isinstance(layout, Tiling):
        raise checks.refusal("layout", layout, "give MlaCBlocked(tile=(height, width, channels))")
    dense = TensorSpec.of(array)
    _, tiled = checked_spec("array", TensorSpec(dense.shape, dense.dtype, layout=layout), BOX_DTYPES)
    packed = np.full(tiled.nbytes, checks.whole("fill", fill, 0, 255), np.uint8)
    for rows, offsets in _byte_offsets(tiled):
        band = np.ascontiguousarray(array.reshape(tiled.shape)[rows])
        packed[offsets] = band.view(np.uint8).reshape(offsets.shape)
    return packed


def unpack(buffer: Any, spec: TensorSpec) -> Array:
    """The (H, W, C) array that tiled bytes hold, as a copy. Decoding never needs this.

    Args:
        buffer: bytes, or a one-dimensional uint8 array, of at least `spec.nbytes`.
        spec: the tensor's, with its `layout`.

    Example:
        codes = bd.unpack(plan.split(device_buffer)[0], plan.inputs[0])
    """
    spec, tiled = checked_spec("spec", spec, BOX_DTYPES)
    if spec.layout is None:
        raise BoxDecodeError("spec.layout", "got None; give the MlaCBlocked layout that the bytes are in")
    packed = as_bytes("buffer", buffer)
    if packed.size < tiled.nbytes:
        raise BoxDecodeError("buffer", f"got {packed.size:,} bytes; this tensor takes {tiled.nbytes:,}")
    array = np.empty(spec.shape, spec.dtype)
    for rows, offsets in _byte_offsets(tiled):
        array[rows] = np.ascontiguousarray(packed[offsets]).view(spec.dtype)[..., 0]
    return array
