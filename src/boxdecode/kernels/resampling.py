"""Bilinear samples of one row, in OpenCV's integer arithmetic: 11-bit weights along x, and then along y."""

import math
from typing import Any

import numpy as np

from boxdecode.abi.resizing import I16, ROW_LANES, Resizing
from boxdecode.abi.spans import U8, Span
from boxdecode.compiler.cpu import IS_ARM
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.inline import inline
from boxdecode.compiler.values import join
from boxdecode.compiler.vectors import Region, Vector, bytes_at, copy_bytes, larger, part, prefetch, smaller

ONE = 2048  # the whole weight
_BLOCK, _WORD = 16, 8


@fused
def tap(index: int, scale: float) -> tuple[int, int, int]:
    """The first of the two source pixels, and the weight of each."""
    position = np.float32((index + 0.5) * scale - 0.5)
    first = math.floor(position)
    fraction = position - np.float32(first)
    return first, int(np.rint((np.float32(1) - fraction) * ONE)), int(np.rint(fraction * ONE))


@fused
def is_packed(job: Resizing) -> bool:
    """Whether each pixel's three colours lie side by side, and the pixels too."""
    return (job.image_channels == 3) & (job.channel_step == 1) & (3 <= job.pixel_step <= 4)


@kernel
def place_columns(job: Resizing, columns: int) -> None:
    offsets, weights, step, last = job.offsets, job.weights, job.pixel_step, job.image_width - 1
    scale, quick = 1 / (columns / job.image_width), 0
    reach = last * step + 3 - _WORD if is_packed(job) else last - 1 if step == 1 else -(2**62)
    for column in range(columns):
        first, near, far = tap(column, scale)
        if first < 0 or last == 0:
            first, near, far = 0, ONE, 0
        elif first >= last:
            first, near, far = last - 1, 0, ONE
        offsets[column], weights[2 * column], weights[2 * column + 1] = first * step, near, far
        quick += first * step <= reach
    job.quick_columns = quick if quick >= _BLOCK else 0


def _saturated(vector: Vector, dtype: Any) -> Vector:
    """Nothing is ever out of range, but x86 narrows with saturation in fewer steps than without."""
    limits = np.iinfo(dtype)
    return smaller(larger(vector, limits.min), limits.max).astype(dtype)


def _weighed(pairs: Vector, weights: Vector) -> Vector:
    """Eight pairs of levels to eight sums. x86 has one instruction for this."""
    products = pairs.astype(np.int32) * weights.astype(np.int32)
    return (products.shuffle(range(0, 16, 2)) + products.shuffle(range(1, 16, 2))) >> 4


@inline
def _sample_colours(
    row: Region, offsets: Region, weights: Region, sums: Region, x: int, pitch: int, step: int
) -> None:
    """A word holds both of a column's pixels. Shuffles stay within 16 bytes, where they are cheap."""
    red_green, blue = (0, 1, step, step + 1), (2, 2, step + 2, step + 2)
    picks = [
        unit + word + pick
        for unit in (0, 16)
        for part in (red_green, blue)
        for word in (0, 8)
        for pick in part
    ]
    halves = []
    for start in (0, 8):
        words = [row.load(offsets.load(x + start + n), 0, np.int64) for n in range(8)]
        low, high = (
            join([words[n + m] for m in (0, 1, 4, 5)]).view(np.uint8).shuffle(picks).view(np.int64)
            for n in (0, 2)
        )
        firsts, thirds = (low.shuffle([n, n + 4, n + 2, n + 6], high).view(np.uint16) for n in (0, 1))
        factors = weights.load(2 * (x + start), 16)
        halves.append([_weighed(pairs, factors) for pairs in (firsts & 255, firsts >> 8, thirds >> 8)])
    for channel, both in enumerate(zip(*halves, strict=True)):
        sums.store(x + pitch * channel, _saturated(join(both), np.int16))


@inline
def _sample_greys(row: Region, offsets: Region, weights: Region, sums: Region, x: int) -> None:
    halves = []
    for start in (0, 8):
        pairs = join([row.load(offsets.load(x + start + n), 0, np.int16) for n in range(8)])
        halves.append(_weighed(pairs.view(np.uint8), weights.load(2 * (x + start), 16)))
    sums.store(x, _saturated(join(halves), np.int16))


@kernel
def sample_row(job: Resizing, y: int, next_y: int, sums: Span[I16], columns: int) -> None:
    """Resize one source row along x, and start to fetch the one that comes next."""
    offsets, weights, pitch, step, quick = (
        job.offsets,
        job.weights,
        job.pitch,
        job.pixel_step,
        job.quick_columns,
    )
    address, ahead = job.origin + y * job.row_step, (next_y - y) * job.row_step
    if is_packed(job):
        row = bytes_at(address, (job.image_width - 1) * step + 3)
        for start in range(0, quick, _BLOCK):
            x = min(start, quick - _BLOCK)
            prefetch(row, ahead + offsets[x])
            prefetch(row, ahead + offsets[x + 5])
            prefetch(row, ahead + offsets[x + 10])
            if step == 3:
                _sample_colours(row, offsets, weights, sums, x, pitch, 3)
            else:
                _sample_colours(row, offsets, weights, sums, x, pitch, 4)
    second = step if job.image_width > 1 else 0
    for channel in range(job.image_channels):
        first, plane = address + channel * job.channel_step, part(sums, channel * pitch, pitch)
        if step == 1:
            row = bytes_at(first, job.image_width)
            for start in range(0, quick, _BLOCK):
                prefetch(row, ahead + offsets[start])
                _sample_greys(row, offsets, weights, plane, min(start, quick - _BLOCK))
        for x in range(quick, columns):
            near, far = bytes_at(first + offsets[x], 1)[0], bytes_at(first + offsets[x] + second, 1)[0]
            plane[x] = (near * weights[2 * x] + far * weights[2 * x + 1]) >> 4


def _high_products(sums: Vector, weight: Any) -> Vector:
    """The upper 16 bits of each. NEON's instruction for that doubles the product first."""
    if not IS_ARM:
        return (sums.astype(np.int32) * weight.broadcast(sums.lanes) >> 16).astype(np.int16)
    registers = (sums.shuffle(range(start, start + 8)) for start in range(0, sums.lanes, 8))
    return join([one.intrinsic("aarch64.neon.sqdmulh", weight.broadcast(8).code) for one in registers]) >> 1


@inline
def _blend(upper: Region, lower: Region, near: Any, far: Any, levels: Region, x: int) -> None:
    above, below = (
        _high_products(sums.load(x, ROW_LANES), weight.astype(np.int16))
        for sums, weight in ((upper, near), (lower, far))
    )
    rounded = (above + below + 2) >> 2
    levels.store(x, rounded if IS_ARM else _saturated(rounded, np.uint8))


@fused
def blend_rows(
    upper: Span[I16], lower: Span[I16], near: int, far: int, levels: Span[U8], columns: int
) -> None:
    for x in range(0, columns, ROW_LANES):
        _blend(upper, lower, near, far, levels, x)


def _pair_sums(pairs: Region, x: int) -> Vector:
    if IS_ARM:  # It can part even bytes from odd ones as it loads them.
        both = pairs.load(x, 2 * ROW_LANES, np.uint8)
        even, odd = (both.shuffle(range(first, both.lanes, 2)).astype(np.uint16) for first in (0, 1))
        return even + odd
    words = pairs.load(x, ROW_LANES, np.uint16)
    return (words & 255) + (words >> 8)


@inline
def _average(upper: Region, lower: Region, levels: Region, x: int) -> None:
    levels.store(x, (_pair_sums(upper, x) + _pair_sums(lower, x) + 2) >> 2)


@fused
def halve_rows(upper: Span[I16], lower: Span[I16], levels: Span[U8], columns: int) -> None:
    """At exactly half the size every weight is a half, and the arithmetic comes to a rounded mean of four."""
    for x in range(0, columns, ROW_LANES):
        _average(upper, lower, levels, x)


@inline
def _split(row: Region, planes: Region, x: int, pitch: int, step: int) -> None:
    pixels = row.load(x * step, ROW_LANES * step)
    for channel in range(3):
        planes.store(x + pitch * channel, pixels.shuffle(range(channel, pixels.lanes, step)))


@kernel
def split_row(job: Resizing, y: int, planes: Span[U8], pitch: int) -> None:
    """A source row as planes, at its own size."""
    address, step, width = job.origin + y * job.row_step, job.pixel_step, job.image_width
    quick = width - (step == 4)  # A view of three channels in four ends before its last pixel does.
    quick = quick if is_packed(job) and quick >= ROW_LANES else 0
    row = bytes_at(address, quick * step)
    for start in range(0, quick, ROW_LANES):
        if step == 3:
            _split(row, planes, min(start, quick - ROW_LANES), pitch, 3)
        else:
            _split(row, planes, min(start, quick - ROW_LANES), pitch, 4)
    for channel in range(job.image_channels):
        first = address + channel * job.channel_step
        if step == 1:
            copy_bytes(planes, channel * pitch, bytes_at(first, width), 0, width)
        else:
            for x in range(quick, width):
                planes[channel * pitch + x] = bytes_at(first + x * step, 1)[0]
