"""Masks of the kept boxes: bytes on the basis's grid for the lifecycle, and logits for `Decoder`."""

import math

import numpy as np

from boxdecode.jit.compiler import fused, kernel
from boxdecode.jit.structs import F32
from boxdecode.jit.vectors import (
    any_lane,
    convert,
    copy_bytes,
    fill_bytes,
    lane_bits,
    larger,
    load,
    lowest_bit,
    lround,
    smaller,
    store,
    view,
    where,
)
from boxdecode.kernels.bind import array_bytes
from boxdecode.kernels.job import BOXES, FIFTH, Job, Site, read_at
from boxdecode.kernels.mask_logits import Basis
from boxdecode.kernels.mathematics import ZERO, exp_lanes, sigmoid
from boxdecode.kernels.upsample import CROP_FIELDS, Sampling, sampled_range

BYTE_LANES = 16
_FULL = ZERO + 255
_UNDECIDED = 127  # sigmoid(0) * 255, truncated
_DOUBT = 3e-4  # several times the error of the vector sigmoid, in bytes


@kernel
def _choose(job: Job, basis: Basis, site: Site) -> bool:
    """Make this box's mask the current one. True if its integer coefficients are all zero."""
    coefficients = basis.coefficients
    read_at(job.heads[site.head].auxiliary, site, coefficients)
    basis.logit_scale = basis.logit_scales[site.head]
    if not basis.is_integer:
        return False
    total, is_zero = ZERO, True
    for index in range(len(coefficients)):
        total += coefficients[index]
        is_zero &= coefficients[index] == 0
    basis.bias = int(total) * int(basis.field.zero_point)
    return is_zero


@fused
def _edge(job: Job, corner: F32, scale: F32, size: int) -> int:
    scaled = corner * scale
    return min(max(int(lround(scaled)) if job.rounds else math.ceil(scaled), 0), size)


@fused
def _logits_to_bytes(basis: Basis, start: int, end: int) -> None:
    """Exactly `trunc(sigmoid(logit) * 255)`: only a result near a whole number needs the scalar sigmoid."""
    logits, row_bytes = basis.logits, basis.row_bytes
    for x in range(start, end, BYTE_LANES):
        values = load(logits, x, BYTE_LANES)
        estimate = 255.0 / (1.0 + exp_lanes(0.0 - smaller(larger(values, -10.0), 10.0)))
        whole = convert(estimate + _DOUBT, np.int32)
        store(row_bytes, x, where(values >= basis.saturation, 255, whole))
        doubts = whole > convert(estimate - _DOUBT, np.int32)
        doubted = lane_bits(doubts) if any_lane(doubts) else 0
        while doubted:
            column = x + lowest_bit(doubted)
            row_bytes[column] = int(sigmoid(logits[column]) * _FULL)
            doubted &= doubted - 1


@kernel
def publish_masks(job: Job, basis: Basis) -> None:
    output, width, height = job.outputs[FIFTH].data, basis.width, basis.height
    written = 0  # Everything between two rows of crops, in one slot or across slots, is one gap.
    for slot in range(job.count):
        site = job.kept[slot]
        left, right = (
            _edge(job, site.left, basis.x_scale, width),
            _edge(job, site.right, basis.x_scale, width),
        )
        top, bottom = (
            _edge(job, site.top, basis.y_scale, height),
            _edge(job, site.bottom, basis.y_scale, height),
        )
        is_zero = _choose(job, basis, site)
        for y in range(top, bottom if left < right else top):
            start = (slot * height + y) * width + left
            if start > written:
                fill_bytes(output, written, start - written, 0)
            if is_zero:
                fill_bytes(output, start, right - left, _UNDECIDED)
            else:
                basis.fill_row(basis, y, left, right)
                _logits_to_bytes(basis, left, right)
                copy_bytes(output, start, basis.row_bytes, left, right - left)
            written = start + right - left
    fill_bytes(output, written, job.count * height * width - written, 0)


@kernel
def measure_crops(job: Job, basis: Basis, columns: Sampling, rows: Sampling) -> int:
    """Write each box's `CROP_FIELDS` to the fifth output, and return how many logits they need in all."""
    boxes, crops = view(job.outputs[BOXES].data, np.float32), view(job.outputs[FIFTH].data, np.int64)
    total = 0
    for slot in range(job.count):
        at = slot * CROP_FIELDS
        for corner in range(4):
            crops[at + corner] = math.ceil(boxes[4 * slot + corner])
        crops[at + 2] = min(crops[at + 2], int(job.x_axis.size))
        crops[at + 3] = min(crops[at + 3], int(job.y_axis.size))
        left, right = sampled_range(columns, crops[at], crops[at + 2], basis.width)
        top, bottom = sampled_range(rows, crops[at + 1], crops[at + 3], basis.height)
        crops[at + 4], crops[at + 5], crops[at + 6], crops[at + 7], crops[at + 8] = (
            left,
            top,
            right,
            bottom,
            total,
        )
        total += (right - left) * (bottom - top)
    return total


@kernel
def copy_logits(job: Job, basis: Basis, array_id: int, size: int) -> None:
    """Fill the crops that `measure_crops` laid out."""
    crops, target = view(job.outputs[FIFTH].data, np.int64), array_bytes(array_id, size)
    for slot in range(job.count):
        _choose(job, basis, job.kept[slot])
        at = slot * CROP_FIELDS
        left, right, start = crops[at + 4], crops[at + 6], crops[at + 8]
        for y in range(crops[at + 5], crops[at + 7]):
            basis.fill_row(basis, y, left, right)
            copy_bytes(target, 4 * start, basis.logits, 4 * left, 4 * (right - left))
            start += right - left
