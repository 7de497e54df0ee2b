"""Read one anchor's channels as float32, from any dtype and layout."""

import numpy as np

from boxdecode.abi.scanning import ROWS, Field, Storage
from boxdecode.abi.spans import F32, Span
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import address_of, convert, prefetch, store
from boxdecode.kernels.storage import fetch, fetch_rows, to_values

_WIDE = 16
LINE = 64  # bytes of the cache


@fused
def _cell(field: Field, y: int, x: int) -> tuple[int, int, int]:
    terms, at = field.cell_terms, 3 * (y * field.width + x)
    return terms[at], terms[at + 1], terms[at + 2]


@fused
def _tiled_offset(cell: tuple[int, int, int], terms: Span[int], value: int) -> int:
    return cell[0] + terms[4 * value] + cell[1] * terms[4 * value + 1] + cell[2] * terms[4 * value + 2]


@fused
def locate(field: Field, y: int, x: int, anchor: int, channel: int) -> int:
    if len(field.cell_terms):
        return _tiled_offset(_cell(field, y, x), field.channel_terms, anchor * field.count + channel)
    cell_offset = field.origin + y * field.row_stride + x * field.column_stride
    return cell_offset + anchor * field.anchor_stride + channel * field.channel_stride


@fused
def expect(field: Field, y: int, x: int, anchor: int) -> None:
    """Start loading the ends of what `read` will need."""
    if len(field.cell_terms) == 0:
        first = locate(field, y, x, anchor, 0)
        prefetch(field.source[0].data, first)
        prefetch(field.source[0].data, first + (field.count - 1) * field.channel_stride)


@kernel
def expect_all(field: Field, y: int, x: int, anchor: int, last_line: int) -> int:
    """Start loading all that `read` will need, unless it begins on that line. Returns where it begins."""
    data = field.source[0].data
    line: int = (address_of(data) + locate(field, y, x, anchor, 0)) // LINE
    if line != last_line:
        step = _WIDE if len(field.cell_terms) else max(LINE // max(abs(field.channel_stride), 1), 1)
        for channel in range(0, field.count - 1, step):
            prefetch(data, locate(field, y, x, anchor, channel))
        prefetch(data, locate(field, y, x, anchor, field.count - 1))
    return line


@fused
def _read_run(field: Field, offset: int, run: int, values: Span[F32], done: int, storage: Storage) -> None:
    """Evenly spaced elements. The last vector overlaps the one before."""
    data = field.source[0].data
    stride = field.channel_stride
    zero_point = field.zero_point
    scale = field.scale
    step = 0
    if run >= _WIDE and stride == storage.lane_stride:
        while step < run:
            step = min(step, run - _WIDE)
            raws = fetch(data, offset + step * stride, _WIDE, storage)
            store(values, done + step, to_values(raws, zero_point, scale, storage))
            step += _WIDE
    elif run >= ROWS:
        while step < run:
            step = min(step, run - ROWS)
            gathered = fetch_rows(data, offset + step * stride, stride, 0, storage)
            store(values, done + step, to_values(gathered, zero_point, scale, storage))
            step += ROWS
    else:
        while step < run:
            raw = fetch(data, offset + step * stride, 0, storage)
            values[done + step] = to_values(raw, zero_point, scale, storage)
            step += 1


@fused
def _read_words(field: Field, y: int, x: int, anchor: int, values: Span[F32]) -> None:
    """Tiled INT32, lowest plane first."""
    for index in range(field.count):
        data, offset = field.source[0].data, locate(field, y, x, anchor, index)
        word = convert(convert(data[offset + 3 * _WIDE], np.int8), np.int64)
        for plane in range(2, -1, -1):
            word = 256 * word + convert(data[offset + _WIDE * plane], np.int64)
        values[index] = (convert(word, np.float32) - field.zero_point) * field.scale


@kernel
def read(field: Field, y: int, x: int, anchor: int, values: Span[F32], storage: Storage) -> None:
    if len(field.cell_terms) == 0:
        _read_run(field, locate(field, y, x, anchor, 0), field.count, values, 0, storage)
        return
    if storage.is_int32:
        _read_words(field, y, x, anchor, values)
        return
    data, zero_point, scale = field.source[0].data, field.zero_point, field.scale
    cell, terms, count, done = _cell(field, y, x), field.channel_terms, field.count, 0
    while done < count:
        offset = _tiled_offset(cell, terms, anchor * count + done)
        run = terms[4 * (anchor * count + done) + 3]
        if run == _WIDE:  # a whole block
            store(values, done, to_values(fetch(data, offset, _WIDE, storage), zero_point, scale, storage))
            done += _WIDE
        else:
            _read_run(field, offset, run, values, done, storage)
            done += run
