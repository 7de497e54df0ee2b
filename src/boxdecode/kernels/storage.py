"""Raw elements to numbers. Only this file knows how each dtype is encoded.

A *key* is an element in a form that the CPU can compare directly, with NaN below every number.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from boxdecode.abi.scanning import HALF_INFINITIES, PROBE_BYTES, ROWS, Storage
from boxdecode.compiler.cpu import IS_ARM, has_extension
from boxdecode.compiler.inline import inline
from boxdecode.compiler.values import join
from boxdecode.compiler.vectors import Region, Vector, opaque, transpose, where

_HIGH_BYTES = 16


def _from_planes(low: Vector, high: Vector, storage: Storage) -> Vector:
    if not low.lanes:
        return (low.astype(np.uint16) | high.astype(np.uint16) << 8).view(storage.raw_dtype)
    return transpose(join([low, high]), 2).view(storage.raw_dtype)


@inline
def fetch(data: Region, offset: int, lanes: int, storage: Storage) -> Vector:
    """Neighbouring raw elements; one scalar if `lanes` is 0."""
    if storage.byte_planes:
        return _from_planes(data.load(offset, lanes), data.load(offset + _HIGH_BYTES, lanes), storage)
    return data.load(offset, lanes, storage.raw_dtype)


@inline
def fetch_rows(data: Region, offset: int, pitch: int, lanes: int, storage: Storage) -> Vector:
    """`ROWS` fetches, `pitch` bytes apart, end to end."""
    if storage.byte_planes and not lanes:
        low, high = (fetch_rows(data, offset + at, pitch, 0, Storage("uint8")) for at in (0, _HIGH_BYTES))
        return _from_planes(low, high, storage)
    return join([fetch(data, offset + pitch * row, lanes, storage) for row in range(ROWS)])


def cut_columns(matrix: Vector, width: int) -> list[Vector]:
    """Cut `ROWS` rows into strips of that width."""
    strips = np.arange(matrix.lanes).reshape(ROWS, -1, width).swapaxes(0, 1)
    return [matrix.shuffle(strip.ravel().tolist()) for strip in strips]


def fetch_quads(
    data: Region, offset: int, pitch: int, storage: Storage, rows: Sequence[int]
) -> Iterator[Vector]:
    """Sixteen channels of these rows, four at a time. Shuffles within a 16-byte unit are cheap."""
    units = [
        join([data.load(offset + pitch * row + 16 * unit, 16) for row in rows])
        for unit in range(storage.size)
    ]
    if storage.byte_planes:
        halves = zip(*(cut_columns(plane, 8) for plane in units), strict=True)
        units = [_from_planes(low, high, storage) for low, high in halves]
    for unit in units:
        yield from cut_columns(unit.view(storage.raw_dtype), 4)


def _widen_float16(raw: Vector) -> Vector:
    # Without an instruction for it, by integer steps, since subnormal arithmetic is slow on some CPUs.
    word = raw.astype(np.int32)
    magnitude = word & 0x7FFF
    normal = (magnitude << 13) + (112 << 23)
    normal = where(magnitude >= HALF_INFINITIES["float16"], normal | 0x7F800000, normal)
    subnormal = (magnitude.astype(np.float32) * 2.0**-24).view(np.int32)
    by_steps = (where(magnitude < 0x400, subnormal, normal) | word & -(2**31)).view(np.float32)
    converted = raw.view(np.float16).astype(np.float32)
    return converted if IS_ARM else where(has_extension("F16C", raw), converted, by_steps)


@inline
def to_values(raw: Vector, zero_point: float, scale: float, storage: Storage) -> Vector:
    if storage.dtype == "float32":
        return raw
    if storage.dtype == "bfloat16":
        return (raw.astype(np.int32) << 16).view(np.float32)
    if storage.dtype == "float16":
        return _widen_float16(raw)
    return (raw.astype(np.float32) - zero_point) * scale


def quad_values(raw: Vector, zero_point: float, scale: float, storage: Storage) -> Vector:
    """`to_values` for `fetch_quads`. On x86, mixing in zeros merges with its shuffles."""
    if IS_ARM or storage.size != 2 or storage.dtype == "float16":
        return to_values(raw, zero_point, scale, storage)
    high = transpose(join([raw ^ raw, raw]), 2).view(f"{raw.dtype.kind}4")
    if storage.dtype == "bfloat16":
        return high.view(np.float32)
    return to_values((high >> 16).view(np.int32), zero_point, scale, storage)


def _flip_negatives(word: Vector) -> Vector:
    return word ^ (word >> 15) & 0x7FFF


@inline
def to_keys(raw: Vector, storage: Storage) -> Vector:
    if storage.dtype not in HALF_INFINITIES:
        return raw
    # The sum wraps the positive NaNs, which lie above infinity, round to the bottom.
    return _flip_negatives(raw) + (0x7FFF - HALF_INFINITIES[storage.dtype])


@inline
def from_keys(keys: Vector, storage: Storage) -> Vector:
    if storage.dtype not in HALF_INFINITIES:
        return keys
    return _flip_negatives(keys - (0x7FFF - HALF_INFINITIES[storage.dtype]))


@inline
def fetch_probe(data: Region, offset: int, cutoff: Vector, storage: Storage) -> Vector:
    """`PROBE_BYTES` bytes in the form of `to_probe`. Of byte planes, only the high ones mean anything."""
    if storage.byte_planes:
        return _flip_for(data.load(offset, PROBE_BYTES, f"{storage.raw_dtype.kind}1"), cutoff, storage)
    return _flip_for(data.load(offset, PROBE_BYTES // storage.size, storage.raw_dtype), cutoff, storage)


def _flip_for(raw: Vector, cutoff: Vector, storage: Storage) -> Vector:
    if storage.dtype not in HALF_INFINITIES:
        return raw
    return raw ^ (cutoff >> 15).astype(raw.dtype) & np.iinfo(raw.dtype).max


@inline
def to_probe(cutoff: Vector, storage: Storage) -> Vector:
    """A raw cutoff in a cheaper form than a key. Whatever passes the cutoff passes this, and so may a NaN."""
    high = (cutoff >> 8).astype(f"{storage.raw_dtype.kind}1") if storage.byte_planes else cutoff
    return _flip_for(high, cutoff, storage)


@inline
def as_raw(item: Any, storage: Storage) -> Any:
    """A span, or a number, in the dtype of raw elements and keys."""
    return item.astype(storage.raw_dtype) if hasattr(item, "astype") else item.view(storage.raw_dtype)


@inline
def lowest_key(like: Vector) -> Vector:
    if like.dtype.kind == "f":
        return opaque(like.match(-np.inf)[1])
    return like.match(np.iinfo(like.dtype).min)[1]


@inline
def lowest_number(like: Vector, storage: Storage) -> Vector:
    """The least raw element that is not NaN."""
    if storage.dtype not in HALF_INFINITIES:
        return lowest_key(like)
    return like.match(HALF_INFINITIES[storage.dtype] - 2**15)[1]


@inline
def table_index(raw: Vector) -> Any:
    """An element's bits as an unsigned number."""
    return raw.view(f"u{raw.dtype.itemsize}").astype(np.int64)
