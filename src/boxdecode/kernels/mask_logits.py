"""A mask's logits: the dot product of its coefficients with the basis.

Every path keeps four partial sums, of channels j, j + 4, ..., and folds them in the same order. So the
same values give the same logits in every layout. Two 8-bit tensors are multiplied in integers, exactly.
"""

import ctypes
from collections.abc import Callable

import numpy as np

from boxdecode.jit.compiler import fused, kernel
from boxdecode.jit.inline import inline
from boxdecode.jit.structs import F32, U8, Span, struct
from boxdecode.jit.values import join
from boxdecode.jit.vectors import (
    Region,
    Vector,
    convert,
    fold_sum,
    load,
    part,
    quotient,
    repeat,
    splat,
    store,
    transpose,
)
from boxdecode.kernels.mathematics import ZERO
from boxdecode.kernels.read import Field, locate
from boxdecode.kernels.scan import Walk
from boxdecode.kernels.storage import ROWS, Storage, fetch, fetch_quads, fetch_rows, to_values

CHUNK = 16  # channels
PARTS = 4
_PAIRED = (
    0,
    4,
    1,
    5,
    2,
    6,
    3,
    7,
)  # With pixels in this order, no sum crosses the middle of a 32-byte register.


@struct
class Basis(ctypes.Structure):
    field: Field
    fill: Callable[["Basis", int, int, int, int, Span[F32]], None]
    width: int
    height: int
    x_scale: F32  # basis pixels to a model pixel
    y_scale: F32
    walk: int
    run_width: int  # Pixels are `pitch` bytes apart within each run of this many.
    pitch: int
    is_integer: bool  # Then the coefficients and the basis are read unscaled.
    logit_scales: Span[F32]  # by head
    # One mask's state
    coefficients: Span[F32]  # padded with zeros to whole vectors, as is `pixel`
    weights: Span[U8]  # the same, as int16 if they are integers
    logit_scale: F32
    bias: int  # what the basis's zero point adds to an integer sum
    offsets: Span[int]
    pixel: Span[F32]
    band_logits: Span[F32]  # some rows of its crop
    band_bytes: Span[U8]
    saturation: F32  # the least logit whose sigmoid is 1


@inline
def _add_rows(
    sums: Vector,
    data: Region,
    offset: int,
    pitch: int,
    weights: Region,
    zero_point: F32,
    scale: F32,
    storage: Storage,
) -> Vector:
    """One chunk of `ROWS` pixels."""
    if sums.dtype.kind == "i":
        raw = fetch_rows(data, offset, pitch, CHUNK, storage).astype(np.int16).astype(np.int32)
        factors = repeat(weights.load(0, CHUNK), ROWS).astype(np.int32)
        return sums + fold_sum(raw * factors, 2)  # LLVM knows this as a widening multiply-add.
    for index, raw in enumerate(fetch_quads(data, offset, pitch, storage, _PAIRED)):
        sums += to_values(raw, zero_point, scale, storage) * repeat(weights.load(PARTS * index, PARTS), ROWS)
    return sums


@inline
def _add_planes(
    sums: Vector,
    data: Region,
    offset: int,
    stride: int,
    weights: Region,
    zero_point: F32,
    scale: F32,
    storage: Storage,
) -> Vector:
    """The same where channels are planes. The sums are listed part by part."""
    parts = sums.lanes // ROWS
    for first in range(0, CHUNK, parts):
        raw = join([fetch(data, offset + stride * (first + lane), ROWS, storage) for lane in range(parts)])
        factors = join([splat(weights.load(first + lane), ROWS) for lane in range(parts)])
        if sums.dtype.kind == "i":
            sums += raw.astype(np.int32) * factors
        else:
            sums += to_values(raw, zero_point, scale, storage) * factors
    return sums


@inline
def _no_sums(like: Vector, is_integer: bool) -> Vector:
    return (
        like.astype(np.int32).constants([0] * (CHUNK // 2 * ROWS))
        if is_integer
        else like.constants([0] * (PARTS * ROWS))
    )


@inline
def _chunk_of(weights: Region, chunk: int, is_integer: bool) -> Region:
    return part(weights.view(np.int16 if is_integer else np.float32), CHUNK * chunk, CHUNK)


@inline
def _totals(sums: Vector) -> Vector:
    return fold_sum(sums, sums.lanes // ROWS)


@inline
def _paired_totals(sums: Vector) -> Vector:
    """The same for the sums of `_add_rows`."""
    if sums.dtype.kind == "i":
        return _totals(sums)
    order = (0, 1, 4, 5, 2, 3, 6, 7)
    low = [PARTS * _PAIRED.index(pixel) + lane for pixel in order for lane in (0, 1)]
    halves = sums.shuffle(low) + sums.shuffle([lane + 2 for lane in low])
    low = [2 * order.index(pixel) for pixel in range(ROWS)]
    return halves.shuffle(low) + halves.shuffle([lane + 1 for lane in low])


@inline
def _by_pixel(sums: Vector) -> Vector:
    return transpose(sums, sums.lanes // ROWS)


@fused
def _fill_run(
    basis: Basis, y: int, start: int, end: int, logits: Region, storage: Storage, is_integer: bool
) -> None:
    """`ROWS` pixels at a time. Fewer than that spill over, into room that the caller fills next."""
    field, offsets, pitch, weights = basis.field, basis.offsets, basis.pitch, basis.weights
    data, zero_point, scale, plane = field.source[0].data, field.zero_point, field.scale, field.channel_stride
    for chunk in range(len(offsets)):
        offsets[chunk] = locate(field, y, start, 0, CHUNK * chunk)
    is_planar, bias, logit_scale = basis.walk == Walk.PLANES.value, basis.bias, basis.logit_scale
    x, last = 0, max(end - start - ROWS, 0)
    while x < end - start:
        x = min(x, last)
        sums = _no_sums(scale, is_integer)
        if is_planar:
            for chunk in range(len(offsets)):
                own = _chunk_of(weights, chunk, is_integer)
                sums = _add_planes(
                    sums, data, offsets[chunk] + x * pitch, plane, own, zero_point, scale, storage
                )
            totals = _totals(_by_pixel(sums))
        else:
            for chunk in range(len(offsets)):
                own = _chunk_of(weights, chunk, is_integer)
                sums = _add_rows(
                    sums, data, offsets[chunk] + x * pitch, pitch, own, zero_point, scale, storage
                )
            totals = _paired_totals(sums)
        store(logits, x, convert(totals - bias, np.float32) * logit_scale)
        x += ROWS


@fused
def _fill_pixels(basis: Basis, y: int, start: int, end: int, logits: Region) -> None:
    """For any layout and width. Sums of 8-bit products stay below 2^24, where float32 is exact."""
    field, pixel, coefficients = basis.field, basis.pixel, basis.coefficients
    for x in range(start, end):
        field.read(field, y, x, 0, pixel)
        sums = splat(ZERO, PARTS)
        for channel in range(0, len(pixel), PARTS):
            sums += load(pixel, channel, PARTS) * load(coefficients, channel, PARTS)
        logits[x - start] = fold_sum(sums, PARTS)[0] * basis.logit_scale


@kernel
def fill(
    basis: Basis,
    left: int,
    top: int,
    right: int,
    bottom: int,
    logits: Span[F32],
    storage: Storage,
    is_integer: bool,
) -> None:
    """Write a crop's logits, row after row. `logits` needs room for `ROWS` more."""
    done, first_run_end = 0, (quotient(left, basis.run_width) + 1) * basis.run_width
    for y in range(top, bottom):
        start, run_end = left, first_run_end
        while start < right:
            end, rest = min(right, run_end), part(logits, done, len(logits) - done)
            if basis.walk == Walk.SCALAR.value or start + ROWS > min(run_end, basis.width):
                _fill_pixels(basis, y, start, end, rest)
            else:
                _fill_run(basis, y, start, end, rest, storage, is_integer)
            done += end - start
            start, run_end = end, run_end + basis.run_width
