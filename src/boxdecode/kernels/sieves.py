"""Sieves that change or test a box before NMS, and so run that themselves."""

import math

import numpy as np

from boxdecode.abi.job import Axis, Job, Site
from boxdecode.abi.spans import F32
from boxdecode.abi.stages import ClassReader
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import convert, larger, smaller
from boxdecode.kernels.boxes import centre_and_size, is_in_range
from boxdecode.kernels.mathematics import HALF, ZERO
from boxdecode.kernels.select import is_valid, passes_nms

_LEAST_PROPOSAL, _LEAST_DETECTION = ZERO + 0.001, ZERO + 0.01  # sides, in model pixels


@fused
def _clipped(axis: Axis, start: F32, end: F32) -> tuple[F32, F32]:
    """To the part of the model's input that the image covers. NaN stays NaN."""
    low, high = convert(axis.offset, np.float32), convert(axis.offset + axis.size / axis.factor, np.float32)
    return smaller(high, larger(low, start)), smaller(high, larger(low, end))


@fused
def _clip(job: Job, site: Site, least_side: F32) -> bool:
    """False if too little is left."""
    site.left, site.right = _clipped(job.x_axis, site.left, site.right)
    site.top, site.bottom = _clipped(job.y_axis, site.top, site.bottom)
    site.width, site.height = site.right - site.left, site.bottom - site.top
    is_left = (site.width >= least_side) & (site.height >= least_side)
    return bool(is_left & is_in_range(site.left, site.top, site.right, site.bottom, site.width * site.height))


@kernel
def clip_proposal(_reader: ClassReader, job: Job, site: Site, _slot: int) -> bool:
    return _clip(job, site, _LEAST_PROPOSAL) and passes_nms(job, site, site.head)


@kernel
def refine_proposal(reader: ClassReader, job: Job, site: Site, _slot: int) -> bool:
    """The site comes with its proposal's box, which is the prior of its class's deltas."""
    head, field, terms = job.heads[site.head], reader.fields[site.head], reader.values
    field.read(field, site.y, site.x, site.label, terms)
    terms[0] = terms[0] * head.centre_variance * site.width + (site.left + HALF * site.width)
    terms[1] = terms[1] * head.centre_variance * site.height + (site.top + HALF * site.height)
    terms[2] = math.exp(smaller(head.clamp, terms[2] * head.size_variance)) * site.width
    terms[3] = math.exp(smaller(head.clamp, terms[3] * head.size_variance)) * site.height
    centre_and_size(head, site, terms)
    return _clip(job, site, _LEAST_DETECTION) and passes_nms(
        job, site, 0 if job.class_agnostic else site.label
    )


@kernel
def keep_peak(reader: ClassReader, job: Job, site: Site, _slot: int) -> bool:
    """Only if no neighbouring cell has more of the site's class."""
    head, field, value = job.heads[site.head], reader.fields[site.head], reader.values
    field.read(field, site.y, site.x, site.label, value)
    own = value[0]
    for y in range(max(site.y - 1, 0), site.y + 1 + ((site.y + 1) * head.width < head.gate.anchors)):
        for x in range(max(site.x - 1, 0), min(site.x + 2, head.width)):
            field.read(field, y, x, site.label, value)
            if value[0] > own:
                return False
    return is_valid(site) and passes_nms(job, site, 0 if job.class_agnostic else site.label)
