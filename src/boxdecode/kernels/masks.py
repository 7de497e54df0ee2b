"""Masks of the kept boxes: bytes on the basis's grid for the lifecycle, and logits for `Decoder`."""

import math

import numpy as np

from boxdecode.abi.job import BOXES, Job, Site
from boxdecode.abi.spans import F32
from boxdecode.abi.stages import BYTE_LANES, CROP_FIELDS, PAINT_LANES, Basis, Sampling
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import (
    any_lane,
    convert,
    copy_bytes,
    fill_bytes,
    lane_bits,
    larger,
    load,
    lowest_bit,
    lround,
    part,
    smaller,
    splat,
    store,
    view,
    where,
)
from boxdecode.kernels.mathematics import LOG2_E, ZERO, exp2_lanes, sigmoid
from boxdecode.kernels.numpy_abi import array_bytes
from boxdecode.kernels.sites import read_at
from boxdecode.kernels.upsample import sampled_range

_FULL = ZERO + 255
_UNDECIDED = 127  # sigmoid(0) * 255, truncated
_DOUBT = 3e-4  # several times the error of the vector sigmoid, in bytes


@kernel
def _choose(basis: Basis, site: Site) -> bool:
    """Make this box's mask the current one. True if its integer coefficients are all zero."""
    coefficients, product = basis.coefficients, basis.products[site.head]
    read_at(product.coefficients, site, coefficients)
    basis.field.scale, basis.logit_scale = product.basis_scale, product.logit_scale
    if not product.is_integer:
        basis.bias = 0
        copy_bytes(basis.weights, 0, coefficients, 0, 4 * len(coefficients))
        return False
    total, is_zero = ZERO, True
    for index in range(len(coefficients)):
        view(basis.weights, np.int16)[index] = coefficients[index]
        total += coefficients[index]
        is_zero &= coefficients[index] == 0
    basis.bias = int(total) * int(basis.field.zero_point)
    return is_zero


@fused
def _edge(job: Job, corner: F32, scale: F32, size: int) -> int:
    scaled = corner * scale
    return min(max(int(lround(scaled)) if job.rounds else math.ceil(scaled), 0), size)


@fused
def _logits_to_bytes(basis: Basis, count: int) -> None:
    """Exactly `trunc(sigmoid(logit) * 255)`: only a result near a whole number needs the scalar sigmoid."""
    logits, band_bytes, saturation = basis.band_logits, basis.band_bytes, basis.saturation
    for x in range(0, count, BYTE_LANES):
        values = load(logits, x, BYTE_LANES)
        estimate = 255.0 / (1.0 + exp2_lanes(smaller(larger(values, -10.0), 10.0) * -LOG2_E))
        whole = convert(estimate + _DOUBT, np.int32)
        store(band_bytes, x, where(values >= saturation, 255, whole))
        doubts = whole > convert(estimate - _DOUBT, np.int32)
        doubted = lane_bits(doubts) if any_lane(doubts) else 0
        while doubted:
            column = x + lowest_bit(doubted)
            band_bytes[column] = int(sigmoid(logits[column]) * _FULL)
            doubted &= doubted - 1


@fused
def _publish_band(job: Job, basis: Basis, slot: int, first: int, end: int) -> None:
    output, site, width, height = job.outputs[basis.output].data, job.kept[slot], basis.width, basis.height
    fill_bytes(output, (slot * height + first) * width, (end - first) * width, 0)
    top = max(_edge(job, site.top, basis.y_scale, height), first)
    bottom = min(_edge(job, site.bottom, basis.y_scale, height), end)
    left, right = _edge(job, site.left, basis.x_scale, width), _edge(job, site.right, basis.x_scale, width)
    if top >= bottom or left >= right:
        return
    span = right - left
    if _choose(basis, site):
        fill_bytes(basis.band_bytes, 0, (bottom - top) * span, _UNDECIDED)
    else:
        basis.products[site.head].fill(basis, left, top, right, bottom, basis.band_logits)
        _logits_to_bytes(basis, (bottom - top) * span)
    for y in range(top, bottom):
        copy_bytes(output, (slot * height + y) * width + left, basis.band_bytes, (y - top) * span, span)


@kernel
def publish_masks(job: Job, basis: Basis) -> None:
    for first in range(0, basis.height, basis.band_rows):
        for slot in range(job.count):
            _publish_band(job, basis, slot, first, min(first + basis.band_rows, basis.height))


@kernel
def measure_crops(job: Job, basis: Basis, columns: Sampling, rows: Sampling) -> int:
    """Write each box's `CROP_FIELDS` to the output, and return how many logits they need in all."""
    boxes, crops = view(job.outputs[BOXES].data, np.float32), view(job.outputs[basis.output].data, np.int64)
    total = 0
    for slot in range(job.count):
        at = slot * CROP_FIELDS
        for corner in range(4):
            crops[at + corner] = math.ceil(boxes[4 * slot + corner])
        crops[at + 2] = min(crops[at + 2], int(job.x_axis.size))
        crops[at + 3] = min(crops[at + 3], int(job.y_axis.size))
        left, right = sampled_range(columns, crops[at], crops[at + 2], basis.width)
        top, bottom = sampled_range(rows, crops[at + 1], crops[at + 3], basis.height)
        crops[at + 4] = left
        crops[at + 5] = top
        crops[at + 6] = right
        crops[at + 7] = bottom
        crops[at + 8] = total
        total += (right - left) * (bottom - top) + PAINT_LANES * (top < bottom)
    return total


@kernel
def fill_crops(job: Job, basis: Basis, array_id: int, size: int) -> None:
    """Fill the crops that `measure_crops` laid out."""
    crops, logits = (
        view(job.outputs[basis.output].data, np.int64),
        view(array_bytes(array_id, 4 * size), np.float32),
    )
    for band in range(0, basis.height, basis.band_rows):
        for slot in range(job.count):
            at = slot * CROP_FIELDS
            left, right = crops[at + 4], crops[at + 6]
            top, bottom = max(crops[at + 5], band), min(crops[at + 7], band + basis.band_rows)
            if top < bottom:
                start = crops[at + 8] + (top - crops[at + 5]) * (right - left)
                site, rest = job.kept[slot], part(logits, start, size - start)
                _choose(basis, site)
                basis.products[site.head].fill(basis, left, top, right, bottom, rest)
                store(logits, start + (bottom - top) * (right - left), splat(ZERO, PAINT_LANES))
