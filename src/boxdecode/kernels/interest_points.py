"""SuperPoint's pipeline: scan the cells, list their pixels, suppress, and sample descriptors.

A pixel under the threshold can suppress none above it, so only those above it are ever looked at.
"""

import math
from itertools import product

import numpy as np

from boxdecode.abi.job import SCORES, Axis, Job
from boxdecode.abi.scanning import Field
from boxdecode.abi.spans import F32, Span
from boxdecode.abi.stages import BAND_CELLS, CELL, DESCRIPTORS, POINT_LANES, POINTS, Band, PointSearch
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.inline import inline
from boxdecode.compiler.values import join
from boxdecode.compiler.vectors import (
    Region,
    Vector,
    any_lane,
    convert,
    copy_bytes,
    fill_bytes,
    fold_max,
    fold_sum,
    lane_bits,
    lanes_of,
    larger,
    load,
    lowest_bit,
    opaque,
    part,
    quotient,
    smaller,
    splat,
    store,
    view,
    where,
)
from boxdecode.kernels.mathematics import INFINITY, ONE, ZERO, exp_lanes
from boxdecode.kernels.order import key_index, key_score, make_key, peek, restart
from boxdecode.kernels.publish import publish_count, to_image

_PIXELS = CELL * CELL
_ROUNDS = 3
_KEPT = -ONE
_LEAST_LENGTH = ZERO + 1e-12


@fused
def _pixel(search: PointSearch, key: int) -> tuple[int, int]:
    cell, channel = key_index(key) >> 6, key & (_PIXELS - 1)
    row = cell >> search.shift
    return CELL * (cell - (row << search.shift)) + (channel & 7), CELL * row + (channel >> 3)


@fused
def _place(search: PointSearch, key: int) -> int:
    """In the map."""
    x, y = _pixel(search, key)
    return (y + search.radius) * search.pitch + x + search.radius


@inline
def _turn(planes: Region, first: Vector, cells: Region, start: Vector, depth: Vector) -> None:
    """Transpose a square, in fours by eight. Shuffles stay within 16 bytes, where they are cheap."""
    picks = [[half + at + lane // 2 + lane % 2 * 8 for half in (0, 4) for lane in range(4)] for at in (0, 2)]
    for cell, plane in product(range(0, POINT_LANES, 4), range(0, POINT_LANES, 8)):
        fours = [planes.load(first + cell + BAND_CELLS * (plane + row), 4) for row in range(8)]
        rows = [join(fours[row::4]) for row in range(4)]
        for _ in range(2):
            rows = [rows[index].shuffle(own, rows[index + 2]) for index in range(2) for own in picks]
        for index, row in enumerate(rows):
            cells.store((first + cell + index) * depth + start + plane, row)


@kernel
def _read_cell(field: Field, band: Band, y: int, x: int, values: Span[F32]) -> None:
    run, planes, depth = band.run, band.planes, len(values)
    if not run.count:
        field.read(field, y, x, 0, values)
        return
    if band.row_step:
        y, x = 0, y * band.row_step + x
    if y != band.y or x >= band.x + run.count:
        band.y, band.x = y, min(x, run.width - run.count)
        for start in range(0, depth, POINT_LANES):
            for lane in range(POINT_LANES):
                if start + lane < field.count:
                    run.read(run, y, band.x, start + lane, part(planes, lane * BAND_CELLS, BAND_CELLS))
                else:
                    store(planes, lane * BAND_CELLS, splat(ZERO, BAND_CELLS))
            for first in range(0, run.count, POINT_LANES):
                _turn(planes, first, band.cells, start, depth)
    copy_bytes(values, 0, band.cells, 4 * depth * (x - band.x), 4 * depth)


@fused
def _list_pixels(job: Job, search: PointSearch) -> int:
    """Those that pass the threshold, into the queue and the map."""
    head, cells, keys, row, total = job.heads[0], job.queue.keys, search.queue.keys, search.row, 0
    for position in range(head.gate.scan(head.gate, job.peaks, cells, 0)):
        cell = key_index(cells[position])
        y = quotient(cell, search.columns)
        x = cell - y * search.columns
        _read_cell(head.scores, search.logits, y, x, row)
        logits, rest = load(row, 0, _PIXELS), load(row, _PIXELS, CELL)  # Its first lane is "no point".
        top = larger(rest[0], fold_max(larger(logits, opaque(-INFINITY)), _PIXELS)[0])
        weights = exp_lanes(logits - top)
        scores = weights / (fold_sum(weights, _PIXELS)[0] + exp_lanes(rest - top)[0])
        store(row, 0, scores)
        passed = lane_bits(scores >= job.floors[0])
        while passed:
            channel = lowest_bit(passed)
            key = keys[total] = make_key(row[channel], ((y << search.shift) + x) * _PIXELS + channel)
            search.map[_place(search, key)] = row[channel]
            total += 1
            passed &= passed - 1
    return total


@fused
def _suppress(search: PointSearch, total: int) -> int:
    """One round: keep the open pixels that lead their windows, and close those windows."""
    heat, keys, leaders, pitch = search.map, search.queue.keys, search.queue.spare, search.pitch
    side, corner = 2 * search.radius + 1, search.radius * (pitch + 1)
    in_window, near = lanes_of((1 << side) - 1, POINT_LANES), min(search.radius, 1)
    left = hopeful = count = 0
    for position in range(total):  # Without a branch, most are seen to trail a pixel beside them.
        key = keys[left] = keys[position]
        place = leaders[hopeful] = _place(search, key)
        beside = larger(heat[place - near], heat[place + near])
        beside = larger(beside, larger(heat[place - near * pitch], heat[place + near * pitch]))
        left += heat[place] != 0
        hopeful += (heat[place] > 0) & (heat[place] >= beside)
    for position in range(hopeful):
        place = leaders[count] = leaders[position]
        best = splat(ZERO, POINT_LANES)
        for line in range(side):
            best = larger(load(heat, place - corner + line * pitch, POINT_LANES), best)
        count += not any_lane((best > heat[place]) & in_window)
    for position in range(count):
        for line in range(side):
            start = leaders[position] - corner + line * pitch
            values = load(heat, start, POINT_LANES)
            store(heat, start, where(in_window, smaller(values, ZERO), values))
        heat[leaders[position]] = _KEPT
    return left


@fused
def _is_inside(axis: Axis, pixel: int, cells: int, border: int) -> bool:
    """Clear of the model's border, and not in a letterbox's padding."""
    return border <= pixel < CELL * cells - border and 0 <= (pixel - axis.offset) * axis.factor < axis.size


@fused
def _gather_kept(job: Job, search: PointSearch, total: int) -> int:
    """It leaves the map blank for the next frame."""
    keys, count = search.queue.keys, 0
    for position in range(total):
        key = keys[count] = keys[position]
        (x, y), place = _pixel(search, key), _place(search, key)
        if search.map[place] == _KEPT and _is_inside(job.x_axis, x, search.columns, search.border):
            count += _is_inside(job.y_axis, y, search.rows, search.border)
        search.map[place] = 0
    return count


@fused
def _between(pixel: int, cells: int) -> tuple[int, F32]:
    """The cell before a pixel's sample, and how far that lies towards the next."""
    place = (pixel - 3.5) / (CELL * cells - 4.5) * (cells - 1)
    return math.floor(place), convert(place - math.floor(place), np.float32)


@fused
def _corner(search: PointSearch, key: int, corner: int) -> tuple[int, F32]:
    """One of the four cells around a point, and its weight. One off the grid has no weight."""
    x, y = _pixel(search, key)
    (column, across), (row, down) = _between(x, search.columns), _between(y, search.rows)
    column, row = column + (corner & 1), row + (corner >> 1)
    weight = (across if corner & 1 else ONE - across) * (down if corner >> 1 else ONE - down)
    own_column, own_row = min(max(column, 0), search.columns - 1), min(max(row, 0), search.rows - 1)
    return own_row * search.columns + own_column, weight if (column, row) == (own_column, own_row) else ZERO


@fused
def _inverse_length(values: Span[F32]) -> F32:
    squares = splat(ZERO, POINT_LANES)
    for start in range(0, len(values), POINT_LANES):
        squares += load(values, start, POINT_LANES) * load(values, start, POINT_LANES)
    inverse: F32 = ONE / larger(_LEAST_LENGTH, math.sqrt(fold_sum(squares, POINT_LANES)[0]))
    return inverse


@fused
def _read_cells(job: Job, search: PointSearch, count: int) -> None:
    """Those that the points need, each once, and in order: in planes, neighbours share their cache lines."""
    field, slots, depth, used = job.heads[0].boxes, search.slots, len(search.blend), 0
    fill_bytes(slots, 0, 4 * len(slots), 0)
    for position in range(count):
        for corner in range(4):
            slots[_corner(search, search.queue.keys[position], corner)[0]] = 1
    for row in range(search.rows):
        for column in range(search.columns):
            if slots[row * search.columns + column]:
                slots[row * search.columns + column] = used
                _read_cell(field, search.descriptors, row, column, part(search.cells, used * depth, depth))
                used += 1
    for slot in range(used):
        search.gains[slot] = _inverse_length(part(search.cells, slot * depth, depth))


@fused
def _term(search: PointSearch, key: int, corner: int) -> tuple[Span[F32], F32]:
    cell, weight = _corner(search, key, corner)
    slot, depth = search.slots[cell], len(search.blend)
    return part(search.cells, slot * depth, depth), weight * search.gains[slot]


@fused
def _publish(job: Job, search: PointSearch, slot: int, key: int) -> None:
    (x, y), points = _pixel(search, key), view(job.outputs[POINTS].data, np.float32)
    points[2 * slot] = to_image(job.x_axis, convert(x, np.float32))
    points[2 * slot + 1] = to_image(job.y_axis, convert(y, np.float32))
    view(job.outputs[SCORES].data, np.float32)[slot] = key_score(key)
    (one, first), (two, second) = _term(search, key, 0), _term(search, key, 1)
    (three, third), (four, fourth) = _term(search, key, 2), _term(search, key, 3)
    blend, size = search.blend, 4 * job.heads[0].boxes.count
    for start in range(0, len(blend), POINT_LANES):
        upper = load(one, start, POINT_LANES) * first + load(two, start, POINT_LANES) * second
        lower = load(three, start, POINT_LANES) * third + load(four, start, POINT_LANES) * fourth
        store(blend, start, upper + lower)
    gain = _inverse_length(blend)
    for start in range(0, len(blend), POINT_LANES):
        store(blend, start, load(blend, start, POINT_LANES) * gain)
    copy_bytes(job.outputs[DESCRIPTORS].data, slot * size, blend, 0, size)


@kernel
def select_points(job: Job, search: PointSearch) -> int:
    job.suspect_head = search.logits.y = search.descriptors.y = -1
    total, queue = _list_pixels(job, search), search.queue
    for _ in range(_ROUNDS):
        total = _suppress(search, total)
    total = _gather_kept(job, search, total)
    count = min(total, len(job.kept))
    restart(queue, total, count)
    for _ in range(count):  # This sorts them in place.
        peek(queue)
        queue.taken += 1
    _read_cells(job, search, count)
    for slot in range(count):
        _publish(job, search, slot, queue.keys[slot])
    publish_count(job, count)
    return count
