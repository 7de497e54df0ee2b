"""An image to a model's input, a row at a time, so that every step between the two stays in the first cache.

source rows -> sums along x -> planes of levels, padded -> whole pixels or grey, if asked for -> elements
"""

from typing import Any

import numpy as np

from boxdecode.abi.resizing import ROW_LANES, TERM_LANES, Encoding, Resizing
from boxdecode.abi.spans import U8, Span
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.inline import inline
from boxdecode.compiler.values import join
from boxdecode.compiler.vectors import (
    Region,
    bytes_at,
    copy_bytes,
    fill_bytes,
    load,
    part,
    splat,
    store,
    view,
)
from boxdecode.kernels.numpy_abi import array_bytes, data_address, length, rank, stride
from boxdecode.kernels.resampling import (
    blend_rows,
    halve_rows,
    is_packed,
    place_columns,
    sample_row,
    split_row,
    tap,
)

_LUMA = (9798, 19235, 3735)  # BT.601's weights of red, green and blue, in 15 bits


@inline
def _interleave(planes: Region, merged: Region, x: int, first: int, second: int, third: int) -> None:
    a, b, c = (planes.load(x + start, ROW_LANES) for start in (first, second, third))
    picks = np.arange(3 * ROW_LANES).reshape(3, -1).T.ravel().tolist()
    merged.store(x * 3, join([a, b]).shuffle(picks, join([c, c])))


@inline
def _to_grey(planes: Region, merged: Region, x: int, red: int, green: int, blue: int) -> None:
    pairs = zip((red, green, blue), _LUMA, strict=True)
    total = sum(planes.load(x + start, ROW_LANES).astype(np.int32) * weight for start, weight in pairs)
    merged.store(x, (total + 2**14) >> 15)


@inline
def _flip(levels: Region, target: Region, at: int, bits: int) -> None:
    target.store(at, levels.load(at, ROW_LANES) ^ bits)


@inline
def _scale(levels: Region, target: Region, at: int, means: Region, coarse: Region, fine: Region) -> None:
    """No load follows a store, or a core that runs in order could not overlap the three parts."""
    for start, loaded in [(start, levels.load(at + start, 8)) for start in range(0, TERM_LANES, 8)]:
        picks = range(start, start + 8)
        centred = loaded.astype(np.float32) - means.shuffle(picks)
        target.view(np.float32).store(
            at + start, centred * coarse.shuffle(picks) + centred * fine.shuffle(picks)
        )


@inline
def _look_up(levels: Region, target: Region, table: Region, at: int, first: int, dtype: Any) -> None:
    target.view(dtype).store(at, table.view(dtype).load(first + levels.load(at)))


@inline
def _look_up_six(
    levels: Region, target: Region, table: Region, at: int, first: int, step: int, dtype: Any
) -> None:
    for n in range(6):
        _look_up(levels, target, table, at + n, first + step * (n % 3), dtype)


@kernel
def _encode(job: Resizing, levels: Span[U8], run: int, target: Span[U8]) -> None:
    """One run of a row: a plane, or all of its whole pixels."""
    count, done, table = len(levels), 0, job.table
    first, step = 256 * run, 0 if job.is_planar else 256
    if job.encoding == Encoding.FLIP:
        done, flip = count - count % ROW_LANES, job.flip
        for at in range(0, done, ROW_LANES):
            _flip(levels, target, at, flip)
    elif job.encoding == Encoding.AFFINE:
        if count >= TERM_LANES:
            terms, done = part(job.terms, 3 * TERM_LANES * run, 3 * TERM_LANES), count
            means = load(terms, 0, TERM_LANES)
            coarse, fine = load(terms, TERM_LANES, TERM_LANES), load(terms, 2 * TERM_LANES, TERM_LANES)
            for at in range(0, count, TERM_LANES):
                _scale(levels, target, min(at, count - TERM_LANES), means, coarse, fine)
    elif job.itemsize == 1:
        done = count - count % 6
        for at in range(0, done, 6):
            _look_up_six(levels, target, table, at, first, step, np.uint8)
    else:
        done = count - count % 6
        for at in range(0, done, 6):
            _look_up_six(levels, target, table, at, first, step, np.uint16)
    for at in range(done, count):
        if job.itemsize == 1:
            _look_up(levels, target, table, at, first + step * (at % 3), np.uint8)
        elif job.itemsize == 2:
            _look_up(levels, target, table, at, first + step * (at % 3), np.uint16)
        else:
            _look_up(levels, target, table, at, first + step * (at % 3), np.uint32)


@kernel
def write_row(job: Resizing, y: int, is_swapped: int, tensor: Span[U8]) -> None:
    planes, merged, width = job.planes, job.merged, job.width
    second = job.pitch if job.image_channels == 3 else 0
    first, step = (2 * second, -second) if is_swapped else (0, second)
    size = width * job.itemsize
    if not job.is_planar:
        for x in range(0, width, ROW_LANES):
            _interleave(planes, merged, x, first, second, second + step)
        _encode(job, part(merged, 0, 3 * width), 0, part(tensor, 3 * y * size, 3 * size))
    elif job.channels < job.image_channels:
        for x in range(0, width, ROW_LANES):
            _to_grey(planes, merged, x, first, second, second + step)
        _encode(job, part(merged, 0, width), 0, part(tensor, y * size, size))
    else:
        for run in range(job.channels):
            _encode(
                job,
                part(planes, first + run * step, width),
                run,
                part(tensor, (run * job.height + y) * size, size),
            )


@inline
def _swap(pixels: Region, target: Region, at: int, bits: int) -> None:
    """Each byte comes from its own place, or from two before or after. Loads cost less than shuffles."""
    for start in range(0, 3 * ROW_LANES, ROW_LANES):
        places = np.arange(start, start + ROW_LANES)
        result = pixels.load(at + start, ROW_LANES)
        for channel, shift in ((0, 2), (2, -2)):
            first = min(max(start + shift, 0), 2 * ROW_LANES)  # Stay inside these pixels.
            picks = np.where(places % 3 == channel, ROW_LANES + places + shift - first, places - start)
            result = result.shuffle(picks.tolist(), pixels.load(at + first, ROW_LANES))
        target.store(at + start, result ^ bits)


@fused
def _write_pixels(
    job: Resizing, pixels: Span[U8], is_swapped: int, left: int, y: int, tensor: Span[U8]
) -> None:
    """A source row that is already of the right size and layout."""
    count, size = len(pixels), 3 * job.width * job.itemsize
    is_direct = (job.encoding == Encoding.FLIP) & (count == size)
    target = part(tensor, y * size, size) if is_direct else part(job.merged, 3 * left, count)
    bits = job.flip if is_direct else 0
    if is_swapped:
        for at in range(0, count, 3 * ROW_LANES):
            _swap(pixels, target, min(at, count - 3 * ROW_LANES), bits)
    else:
        for at in range(0, count, ROW_LANES):
            _flip(pixels, target, min(at, count - ROW_LANES), bits)
    if not is_direct:
        _encode(job, part(job.merged, 0, 3 * job.width), 0, part(tensor, y * size, size))


@kernel
def _pad_rows(job: Resizing, start: int, end: int, tensor: Span[U8]) -> None:
    fill_bytes(job.planes, 0, len(job.planes), job.fill)
    fill_bytes(job.merged, 0, len(job.merged), job.fill)
    if start < end:
        write_row(job, start, 0, tensor)
    runs = job.channels if job.is_planar else 1
    size = job.width * job.itemsize * (1 if job.is_planar else 3)
    for run in range(runs):
        for y in range(start + 1, end):
            copy_bytes(tensor, (run * job.height + y) * size, tensor, (run * job.height + start) * size, size)


@fused
def describe_image(job: Resizing, image: int) -> bool:
    """Returns whether its channels run backwards in memory. They are read forwards all the same."""
    is_colour = rank(image) == 3 and length(image, 2) > 1
    step = stride(image, 2) if is_colour else 0
    job.origin = data_address(image) + min(2 * step, 0)
    job.image_width, job.image_channels = length(image, 1), 3 if is_colour else 1
    job.row_step, job.pixel_step, job.channel_step = stride(image, 0), stride(image, 1), abs(step)
    return step < 0


@kernel
def prepare(
    job: Resizing, image: int, out: int, is_swapped: int, left: int, top: int, columns: int, rows: int
) -> None:
    """`image` and `out` are the ids of arrays. The image becomes `columns` by `rows` at `left`, `top`."""
    tensor = array_bytes(out, job.width * job.height * job.channels * job.itemsize)
    is_swapped ^= describe_image(job, image)
    _pad_rows(job, 0, top, tensor)
    pitch, last = job.pitch, length(image, 0) - 1
    content = part(job.planes, left, 3 * pitch - left)
    is_whole = (columns == job.image_width) & (rows == last + 1)
    is_half = (2 * columns == job.image_width) & (2 * rows == last + 1)
    is_laid_out = is_whole & is_packed(job) & (job.pixel_step == 3) & (not job.is_planar)
    if not (is_whole | is_half):
        place_columns(job, columns)
    above, below = part(job.sums, 0, 3 * pitch), part(job.sums, 3 * pitch, 3 * pitch)
    scale, in_above, in_below = 1 / (rows / (last + 1)), -1, -1  # the source rows that those two hold
    for y in range(rows):
        if is_laid_out and columns >= ROW_LANES:
            _write_pixels(
                job, bytes_at(job.origin + y * job.row_step, 3 * columns), is_swapped, left, top + y, tensor
            )
            continue
        if is_whole:
            split_row(job, y, content, pitch)
        else:
            first, near, far = tap(y, scale)
            upper, lower, coming = min(max(first, 0), last), min(first + 1, last), tap(y + 1, scale)[0]
            if upper == in_below:
                above, below, in_above, in_below = below, above, in_below, in_above
            if is_half:
                split_row(job, upper, view(above, np.uint8), 2 * pitch)
                split_row(job, lower, view(below, np.uint8), 2 * pitch)
            else:
                if upper != in_above:
                    sample_row(job, upper, coming, above, columns)
                    in_above = upper
                if far and lower != in_below:
                    sample_row(job, lower, coming + 1, below, columns)
                    in_below = lower
            for at in range(0, job.image_channels * pitch, pitch):
                levels = part(content, at, pitch - left)
                if is_half:
                    halve_rows(part(above, at, pitch), part(below, at, pitch), levels, columns)
                else:
                    blend_rows(part(above, at, pitch), part(below, at, pitch), near, far, levels, columns)
                store(levels, columns, splat(job.fill, ROW_LANES))  # The last block ran into the padding.
        write_row(job, top + y, is_swapped, tensor)
    _pad_rows(job, top + rows, job.height, tensor)
