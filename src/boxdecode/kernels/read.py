"""Read one anchor's channels as float32, from any dtype and layout."""

import ctypes
from collections.abc import Callable

from boxdecode.jit.compiler import fused, kernel
from boxdecode.jit.structs import F32, I32, Span, struct
from boxdecode.jit.vectors import store
from boxdecode.kernels.bind import View
from boxdecode.kernels.storage import ROWS, Storage, fetch, fetch_rows, to_values

_WIDE = 16


@struct
class Field(ctypes.Structure):
    """The channels of a port that play one role, such as the box."""

    source: Span[View]
    read: Callable[["Field", int, int, int, Span[F32]], None]
    count: int
    zero_point: F32
    scale: F32
    origin: int
    # Strided ports, in bytes.
    row_stride: int
    column_stride: int
    anchor_stride: int
    channel_stride: int
    # Tiled ports: the terms of `MlaCBlocked`'s offset. Each channel also says how many adjoin it.
    width: int
    cell_terms: Span[I32]
    channel_terms: Span[int]


@fused
def locate(field: Field, y: int, x: int, anchor: int, channel: int) -> int:
    if len(field.cell_terms) == 0:
        cell_offset = field.origin + y * field.row_stride + x * field.column_stride
        return cell_offset + anchor * field.anchor_stride + channel * field.channel_stride
    cells, cell = field.cell_terms, 3 * (y * field.width + x)
    terms, term = field.channel_terms, 4 * (anchor * field.count + channel)
    return cells[cell] + terms[term] + cells[cell + 1] * terms[term + 1] + cells[cell + 2] * terms[term + 2]


@kernel
def read(field: Field, y: int, x: int, anchor: int, values: Span[F32], storage: Storage) -> None:
    data, count, zero_point, scale = field.source[0].data, field.count, field.zero_point, field.scale
    stride = field.channel_stride
    done = 0
    while done < count:
        offset = locate(field, y, x, anchor, done)
        run = field.channel_terms[4 * (anchor * count + done) + 3] if len(field.cell_terms) else count
        if run >= _WIDE and stride == storage.lane_stride:
            step = 0
            while step < run:
                step = min(step, run - _WIDE)  # The last vector overlaps the one before.
                raws = fetch(data, offset + step * stride, _WIDE, storage)
                store(values, done + step, to_values(raws, zero_point, scale, storage))
                step += _WIDE
        elif run >= ROWS:
            step = 0
            while step < run:
                step = min(step, run - ROWS)
                gathered = fetch_rows(data, offset + step * stride, stride, 0, storage)
                store(values, done + step, to_values(gathered, zero_point, scale, storage))
                step += ROWS
        else:
            for step in range(run):
                raw = fetch(data, offset + step * stride, 0, storage)
                values[done + step] = to_values(raw, zero_point, scale, storage)
        done += run
