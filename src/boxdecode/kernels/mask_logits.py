"""A mask's logits: the dot product of its coefficients with the basis.

Every path keeps four partial sums, of channels j, j + 4, ..., and folds them in the same order. So the
same values give the same logits in every layout. Two 8-bit tensors are multiplied in integers, exactly.
"""

import numpy as np

from boxdecode.abi.scanning import ROWS, Storage, Walk
from boxdecode.abi.spans import F32, Span
from boxdecode.abi.stages import CHUNK, PARTS, PLANE_PIXELS, Basis
from boxdecode.compiler.cpu import IS_ARM, has_extension
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.inline import inline
from boxdecode.compiler.values import join
from boxdecode.compiler.vectors import (
    Region,
    Vector,
    add_dots,
    fold_sum,
    load,
    part,
    prefetch,
    quotient,
    repeat,
    splat,
    store,
    where,
)
from boxdecode.kernels.mathematics import ZERO
from boxdecode.kernels.read import locate
from boxdecode.kernels.storage import cut_columns, fetch, fetch_quads, fetch_rows, quad_values, to_values

_INTEGER_PARTS = PARTS if IS_ARM else CHUNK // 2
# With pixels in this order, no sum crosses the middle of a 32-byte register.
_PAIRED = (0, 4, 1, 5, 2, 6, 3, 7)


def _add_by_dots(sums: Vector, codes: Vector, weights: Vector) -> Vector:
    """The instruction takes signed bytes. A weight has nine bits, so it goes in as two halves and a rest."""
    half, rest = (weights >> 1).astype(np.int8), (weights & 1).astype(np.int8)

    def added(total: Vector, pixel: Vector) -> Vector:
        return add_dots(add_dots(add_dots(total, pixel, half), pixel, half), pixel, rest)

    if codes.dtype.kind == "u":  # Each is read as 128 less, and that is made good.
        codes = (codes ^ 128).view(np.int8)
        sums -= repeat(added(sums.constants([0] * PARTS), half.constants([-128] * CHUNK)), ROWS)
    totals = (sums.shuffle(range(PARTS * row, PARTS * (row + 1))) for row in range(ROWS))
    pixels = (codes.shuffle(range(CHUNK * row, CHUNK * (row + 1))) for row in range(ROWS))
    return join(list(map(added, totals, pixels, strict=False)))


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
        codes = fetch_rows(data, offset, pitch, CHUNK, storage)
        raw = codes.astype(np.int16).astype(np.int32)
        factors = repeat(weights.load(0, CHUNK), ROWS).astype(np.int32)
        if not IS_ARM:
            return sums + fold_sum(raw * factors, 2)  # LLVM knows this as a widening multiply-add.
        by_dots = _add_by_dots(sums, codes, weights.load(0, CHUNK))
        # NEON's multiply-add works lane by lane, and one register of sums for each pixel avoids spills.
        for quad, weight in zip(cut_columns(raw, PARTS), cut_columns(factors, PARTS), strict=True):
            sums += quad * weight
        return where(has_extension("ASIMDDP", sums), by_dots, sums)
    for index, raw in enumerate(fetch_quads(data, offset, pitch, storage, _PAIRED)):
        factors = repeat(weights.load(PARTS * index, PARTS), ROWS)
        sums += quad_values(raw, zero_point, scale, storage) * factors
    return sums


@inline
def _zeros(like: Vector, lanes: int, is_integer: bool) -> Vector:
    return like.astype(np.int32 if is_integer else np.float32).constants([0] * lanes)


@inline
def _no_row_sums(like: Vector, is_integer: bool) -> Vector:
    return _zeros(like, ROWS * (_INTEGER_PARTS if is_integer else PARTS), is_integer)


@inline
def _weights(weights: Region, is_integer: bool) -> Region:
    return weights.view(np.int16 if is_integer else np.float32)


@inline
def _row_totals(sums: Vector) -> Vector:
    if sums.dtype.kind == "i":
        while IS_ARM and sums.lanes > ROWS:  # NEON adds neighbours in one instruction.
            sums = fold_sum(sums, 2)
        return fold_sum(sums, sums.lanes // ROWS)
    order = (0, 1, 4, 5, 2, 3, 6, 7)
    low = [PARTS * _PAIRED.index(pixel) + lane for pixel in order for lane in (0, 1)]
    halves = sums.shuffle(low) + sums.shuffle([lane + 2 for lane in low])
    low = [2 * order.index(pixel) for pixel in range(ROWS)]
    return halves.shuffle(low) + halves.shuffle([lane + 1 for lane in low])


@inline
def _as_logits(totals: Vector, bias: int, scale: F32) -> Vector:
    return (totals - bias).astype(np.float32) * scale if totals.dtype.kind == "i" else totals


@fused
def _fill_rows(
    basis: Basis, y: int, start: int, end: int, logits: Region, storage: Storage, is_integer: bool
) -> None:
    """Where a pixel's channels adjoin. Fewer than `ROWS` pixels spill over, into room that is filled next."""
    field = basis.field
    offsets = basis.offsets
    pitch = basis.pitch
    weights = _weights(basis.weights, is_integer)
    data, zero_point, scale = field.source[0].data, field.zero_point, field.scale
    for chunk in range(len(offsets)):
        offsets[chunk] = locate(field, y, start, 0, CHUNK * chunk)
    x, last, bias, logit_scale = 0, max(end - start - ROWS, 0), basis.bias, basis.logit_scale
    while x < end - start:
        x = min(x, last)
        sums = _no_row_sums(scale, is_integer)
        for chunk in range(max(len(offsets), 1)):  # Known to run, it leaves the sums in their registers.
            own = part(weights, CHUNK * chunk, CHUNK)
            sums = _add_rows(sums, data, offsets[chunk] + x * pitch, pitch, own, zero_point, scale, storage)
        store(logits, x, _as_logits(_row_totals(sums), bias, logit_scale))
        x += ROWS


@inline
def _products(raw: Vector, weight: Vector, zero_point: F32, scale: F32, storage: Storage) -> Vector:
    if weight.dtype.kind == "i":
        return raw.astype(np.int32) * weight
    return to_values(raw, zero_point, scale, storage) * weight


@fused
def _fill_planes(
    basis: Basis, y: int, start: int, end: int, logits: Region, storage: Storage, is_integer: bool
) -> None:
    """Where each channel is a plane. One partial sum at a time: planes often compete for one cache set."""
    field = basis.field
    width = basis.width
    partials = basis.partials
    weights = _weights(basis.weights, is_integer)
    data, zero_point, scale, plane = field.source[0].data, field.zero_point, field.scale, field.channel_stride
    row, count = locate(field, y, 0, 0, 0), field.count
    for first in range(PARTS):
        for group in range(start, end, PLANE_PIXELS):
            x = min(group, width - PLANE_PIXELS)
            sums, channel = _zeros(scale, PLANE_PIXELS, is_integer), first
            while channel < count:
                offset = row + x * storage.size + channel * plane
                raw = fetch(data, offset, PLANE_PIXELS, storage)
                prefetch(data, offset + field.row_stride)  # The CPU cannot follow so many short streams.
                sums += _products(raw, weights[channel], zero_point, scale, storage)
                channel += PARTS
            store(partials, first * width + x, sums - basis.bias if first == 0 else sums)
    for x in range(start, end, ROWS):
        even = load(partials, x, ROWS) + load(partials, 2 * width + x, ROWS)
        odd = load(partials, width + x, ROWS) + load(partials, 3 * width + x, ROWS)
        store(logits, x - start, (even + odd) * basis.logit_scale)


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
            if basis.walk == Walk.PLANES.value:
                _fill_planes(basis, y, start, end, rest, storage, is_integer)
            elif basis.walk == Walk.SCALAR.value or start + ROWS > min(run_end, basis.width):
                _fill_pixels(basis, y, start, end, rest)
            else:
                _fill_rows(basis, y, start, end, rest, storage, is_integer)
            done += end - start
            start, run_end = end, run_end + basis.run_width
