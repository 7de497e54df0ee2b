"""Oriented boxes: turn each candidate, and drop it if any better one overlaps it by ProbIoU.

A box is a Gaussian. Two can overlap only if they are of like size and near each other, so earlier boxes
are chained by class, size and place, and only those chains are walked.
"""

import math

import numpy as np

from boxdecode.abi.job import Job, Site
from boxdecode.abi.stages import LEAST_SPREAD_POWER, PROBIOU_EPSILON, SPREAD_SIZES, Gaussian, Rotations
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import fill_bytes, store, vector_of, view
from boxdecode.kernels.mathematics import HALF, ZERO, sigmoid
from boxdecode.kernels.sites import prior_of, read_at

_PI, _QUARTER = ZERO + math.pi, ZERO + 0.25
_UNIFORM = 1 / 12  # the variance of a side of length 1
_REACH = 2.0**30  # No valid box comes near it, and within it no transform overflows.
_LEAST_EXPONENT = 1023 + LEAST_SPREAD_POWER


@fused
def _size_of(spread: float) -> int:
    size: int = min(max(((view(spread, np.int64) >> 52) - _LEAST_EXPONENT) >> 1, 0), SPREAD_SIZES - 1)
    return size


@fused
def _greatest_spread(size: int) -> float:
    spread: float = view((_LEAST_EXPONENT + 2 * size + 2) << 52, np.float64)
    return spread


@fused
def _chain_of(state: Rotations, label: int, size: int, column: int, row: int) -> int:
    mixed = (((label * 8191 + size) * 1000003 + row) * 786433 + column) * 0x5851F42D4C957F2D
    return (mixed >> 40) & (len(state.newest) - 1)


@fused
def _overlap(state: Rotations, one: Gaussian, other: Gaussian) -> bool:
    """Whether their Bhattacharyya distance is under the limit. Most pairs need no logarithm."""
    x, y = one.x - other.x, one.y - other.y
    xx, yy, xy = one.xx + other.xx, one.yy + other.yy, one.xy + other.xy
    determinant, apart = xx * yy - xy * xy, xx * y * y + yy * x * x - 2 * xy * x * y
    if one.label != other.label or apart > 4.001 * state.limit * (determinant + PROBIOU_EPSILON):
        return False
    unlikeness = determinant / (4 * one.root * other.root + PROBIOU_EPSILON) + PROBIOU_EPSILON
    first = apart / (determinant + PROBIOU_EPSILON) / 4
    # The log of a number is at most 1 less than it.
    return first + (unlikeness - 1) / 2 < state.limit or first + math.log(unlikeness) / 2 < state.limit


@fused
def _chain_overlaps(state: Rotations, chain: int, box: Gaussian) -> bool:
    link = state.newest[chain] + 0
    while link and not _overlap(state, box, state.seen[link - 1]):
        link = state.seen[link - 1].older
    return link > 0


@kernel
def _is_overlapped(state: Rotations, box: Gaussian) -> bool:
    spread = box.xx + box.yy
    for size in range(_size_of(spread / state.spread_ratio), _size_of(spread * state.spread_ratio) + 1):
        if not state.sizes >> size & 1:
            continue
        greatest, per_pixel = _greatest_spread(size), state.cells_per_pixel[size]
        reach = 4.01 * state.limit  # Further off, the distance's first term alone is over the limit.
        across, down = math.sqrt(reach * (box.xx + greatest)), math.sqrt(reach * (box.yy + greatest))
        left, right = math.floor((box.x - across) * per_pixel), math.floor((box.x + across) * per_pixel)
        top, bottom = math.floor((box.y - down) * per_pixel), math.floor((box.y + down) * per_pixel)
        if (right - left + 1.0) * (bottom - top + 1.0) > state.count:  # Fewer boxes than cells to try.
            earlier = 0
            while earlier < state.count and not _overlap(state, box, state.seen[earlier]):
                earlier += 1
            return earlier < state.count
        for row in range(top, bottom + 1):
            for column in range(left, right + 1):
                if _chain_overlaps(state, _chain_of(state, box.label, size, column, row), box):
                    return True
    return False


@fused
def _admit(state: Rotations, box: Gaussian) -> bool:
    """A box that is dropped goes on suppressing. Its suppressor is most often in its own cell."""
    size = _size_of(box.xx + box.yy)
    per_pixel = state.cells_per_pixel[size]
    chain = _chain_of(state, box.label, size, math.floor(box.x * per_pixel), math.floor(box.y * per_pixel))
    is_dropped = _chain_overlaps(state, chain, box) or _is_overlapped(state, box)
    state.count += 1
    state.sizes |= 1 << size
    box.older, state.newest[chain] = state.newest[chain], state.count
    return not is_dropped


@kernel
def orient(state: Rotations, job: Job, site: Site, slot: int) -> bool:
    """Writes the box's centre, size and angle, and leaves its upright hull in the site."""
    if job.sieved == 0:
        fill_bytes(state.newest, 0, 4 * len(state.newest), 0)
        state.count = state.sizes = 0
    read_at(state.fields[site.head], site, state.angle)
    angle = (sigmoid(state.angle[0]) - _QUARTER) * _PI if state.is_sigmoid else state.angle[0]
    cos, sin, width, height = math.cos(angle), math.sin(angle), site.width, site.height
    x, y = (site.left + site.right) * HALF, (site.top + site.bottom) * HALF
    if state.turns_about_cell:
        head = job.heads[site.head]
        column, row, _, _ = prior_of(head, site)
        u, v = x - column * head.x_stride, y - row * head.y_stride
        x, y = column * head.x_stride + (u * cos - v * sin), row * head.y_stride + (u * sin + v * cos)
    if not abs(x) + abs(y) + abs(width) + abs(height) + abs(cos) < _REACH:  # NaN fails too.
        return False
    if state.limit > 0:
        box, along, beside = state.seen[state.count], width * (width * _UNIFORM), height * (height * _UNIFORM)
        box.x, box.y, box.label = x, y, 0 if job.class_agnostic else site.label
        box.xx, box.yy = along * cos * cos + beside * sin * sin, along * sin * sin + beside * cos * cos
        box.xy, box.root = (along - beside) * cos * sin, abs(width * (height * _UNIFORM))
        if not _admit(state, box):
            return False
    across, down = job.x_axis, job.y_axis
    centre = (x - across.offset) * across.factor, (y - down.offset) * down.factor
    output = view(job.outputs[state.output].data, np.float32)
    store(output, 5 * slot, vector_of(centre[0], centre[1], width * across.factor, height * down.factor))
    output[5 * slot + 4] = angle
    half_width = (abs(width * cos) + abs(height * sin)) * HALF
    half_height = (abs(width * sin) + abs(height * cos)) * HALF
    site.left, site.right = x - half_width, x + half_width
    site.top, site.bottom = y - half_height, y + half_height
    return True
