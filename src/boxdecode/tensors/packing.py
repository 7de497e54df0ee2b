"""Convert between arrays and the accelerator's tiled form. Decoding never needs this."""

from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.tensors.layouts import BLOCK, Layout
from boxdecode.tensors.spec import MlaCBlocked, TensorSpec, checked_spec


def as_bytes(field: str, buffer: Any) -> Array:
    """A uint8 view of contiguous one-dimensional bytes."""
    try:
        memory = memoryview(buffer)
    except (TypeError, ValueError):
        memory = None
    if memory is None or memory.ndim != 1 or memory.itemsize != 1 or not memory.contiguous:
        raise checks.refusal(field, buffer, "give bytes, or a contiguous one-dimensional uint8 array")
    return np.frombuffer(memory, np.uint8)


def _byte_offsets(layout: Layout) -> Array:
    """By row, column, channel and byte."""
    checks.within_byte_limit(
        "layout", layout.nbytes, "the tiled tensor", "use a smaller tensor or deeper tiles"
    )
    return layout.offsets(*np.indices(layout.shape, sparse=True))[..., None] + BLOCK * np.arange(
        layout.itemsize
    )


def pack(array: Array, layout: MlaCBlocked, fill: int = 0) -> Array:
    """The bytes of an H, W, C array in that layout, with `fill` in every byte of padding."""
    if not isinstance(layout, MlaCBlocked):
        raise checks.refusal("layout", layout, "give MlaCBlocked(tile=(height, width, channels))")
    dense = TensorSpec.of(array)
    _, tiled = checked_spec("array", TensorSpec(dense.shape, dense.dtype, layout=layout))
    offsets = _byte_offsets(tiled)
    packed = np.full(tiled.nbytes, checks.whole("fill", fill, 0, 255), np.uint8)
    packed[offsets] = np.ascontiguousarray(array).view(np.uint8).reshape(offsets.shape)
    return packed


def unpack(buffer: Any, spec: TensorSpec) -> Array:
    """The H, W, C array that these tiled bytes hold."""
    spec, tiled = checked_spec("spec", spec)
    if spec.layout is None:
        raise BoxDecodeError("spec.layout", "got None; give the MlaCBlocked layout that the bytes are in")
    packed = as_bytes("buffer", buffer)
    if packed.size < tiled.nbytes:
        raise BoxDecodeError("buffer", f"got {packed.size:,} bytes; this tensor takes {tiled.nbytes:,}")
    elements: Array = np.ascontiguousarray(packed[_byte_offsets(tiled)]).view(spec.dtype)
    return elements.reshape(spec.shape)
