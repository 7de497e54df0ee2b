"""One row of a mask's logits: the dot product of its coefficients with the basis.

Every path keeps eight partial sums, of channels j, j + 8, ..., and folds them in the same order. So the
same values give the same logits in every layout. Two 8-bit tensors are multiplied in integers, exactly.
"""

import ctypes
from collections.abc import Callable

import numpy as np

from boxdecode.jit.compiler import fused, kernel
from boxdecode.jit.inline import inline
from boxdecode.jit.structs import F32, U8, Span, struct
from boxdecode.jit.vectors import Vector, convert, fold_sum, load, repeat, splat, store, transpose
from boxdecode.kernels.mathematics import ZERO
from boxdecode.kernels.read import Field, locate
from boxdecode.kernels.scan import Walk
from boxdecode.kernels.storage import ROWS, Storage, fetch_rows, to_values


@struct
class Basis(ctypes.Structure):
    field: Field
    fill_row: Callable[["Basis", int, int, int], None]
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
    logit_scale: F32
    bias: int  # what the basis's zero point adds to an integer sum
    offsets: Span[int]
    pixel: Span[F32]
    logits: Span[F32]  # by column
    row_bytes: Span[U8]
    saturation: F32  # the least logit whose sigmoid is 1


@inline
def _factors(numbers: Vector, is_integer: bool) -> Vector:
    # Going through 16 bits tells LLVM that a widening multiply will do.
    return numbers.astype(np.int16).astype(np.int32) if is_integer else numbers


@inline
def _elements(raw: Vector, zero_point: F32, scale: F32, storage: Storage, is_integer: bool) -> Vector:
    return raw.astype(np.int32) if is_integer else to_values(raw, zero_point, scale, storage)


@fused
def _fill_run(
    basis: Basis, y: int, start: int, end: int, last: int, storage: Storage, is_integer: bool
) -> None:
    """Eight pixels by eight channels at a time. No group of pixels starts after `last`."""
    field, offsets, coefficients, pitch = basis.field, basis.offsets, basis.coefficients, basis.pitch
    data, zero_point, scale, plane = field.source[0].data, field.zero_point, field.scale, field.channel_stride
    start = min(start, last)
    for chunk in range(len(offsets)):
        offsets[chunk] = locate(field, y, start, 0, ROWS * chunk) - start * pitch
    nothing = repeat(splat(_factors(ZERO, is_integer), ROWS), ROWS)
    x = start
    while x < end:
        x = min(x, last)
        sums = nothing
        if basis.walk == Walk.ROWS.value:
            for chunk in range(len(offsets)):
                weights = repeat(_factors(load(coefficients, ROWS * chunk, ROWS), is_integer), ROWS)
                raw = fetch_rows(data, offsets[chunk] + x * pitch, pitch, ROWS, storage)
                sums += _elements(raw, zero_point, scale, storage, is_integer) * weights
            totals = fold_sum(sums, ROWS)
        else:
            for chunk in range(len(offsets)):
                weights = repeat(_factors(load(coefficients, ROWS * chunk, ROWS), is_integer), ROWS)
                raw = fetch_rows(data, offsets[chunk] + x * pitch, plane, ROWS, storage)
                sums += _elements(raw, zero_point, scale, storage, is_integer) * transpose(weights, ROWS)
            totals = fold_sum(transpose(sums, ROWS), ROWS)
        store(basis.logits, x, convert(totals - basis.bias, np.float32) * basis.logit_scale)
        x += ROWS


@fused
def _fill_pixels(basis: Basis, y: int, start: int, end: int) -> None:
    """For any layout and width. Sums of 8-bit products stay below 2^24, where float32 is exact."""
    field, pixel, coefficients = basis.field, basis.pixel, basis.coefficients
    for x in range(start, end):
        field.read(field, y, x, 0, pixel)
        sums = splat(ZERO, ROWS)
        for channel in range(0, len(pixel), ROWS):
            sums += load(pixel, channel, ROWS) * load(coefficients, channel, ROWS)
        basis.logits[x] = fold_sum(sums, ROWS)[0] * basis.logit_scale


@kernel
def fill_row(basis: Basis, y: int, start: int, end: int, storage: Storage, is_integer: bool) -> None:
    """Fill `basis.logits[start:end]`."""
    run_start = 0
    while start < end:
        run_end = min(run_start + basis.run_width, basis.width)
        if start < run_end:
            if basis.walk == Walk.SCALAR.value or run_end - run_start < ROWS:
                _fill_pixels(basis, y, start, min(end, run_end))
            else:
                _fill_run(basis, y, start, min(end, run_end), run_end - ROWS, storage, is_integer)
            start = run_end
        run_start = run_end
