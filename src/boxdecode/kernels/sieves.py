"""Sieves that change or test a box before NMS, and so run that themselves."""

import numpy as np

from boxdecode.abi.job import Axis, Job, Site
from boxdecode.abi.spans import F32
from boxdecode.abi.stages import HeatMap
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import convert, larger, smaller
from boxdecode.kernels.boxes import is_in_range
from boxdecode.kernels.mathematics import ZERO
from boxdecode.kernels.select import is_valid, passes_nms

_LEAST_SIDE = ZERO + 0.001  # of a proposal, in model pixels


@fused
def _clipped(axis: Axis, start: F32, end: F32) -> tuple[F32, F32]:
    """To the part of the model's input that the image covers. NaN stays NaN."""
    low, high = convert(axis.offset, np.float32), convert(axis.offset + axis.size / axis.factor, np.float32)
    return smaller(high, larger(low, start)), smaller(high, larger(low, end))


@fused
def clip_to_image(job: Job, site: Site, least_side: F32) -> bool:
    """False if too little is left."""
    site.left, site.right = _clipped(job.x_axis, site.left, site.right)
    site.top, site.bottom = _clipped(job.y_axis, site.top, site.bottom)
    site.width, site.height = site.right - site.left, site.bottom - site.top
    is_left = (site.width >= least_side) & (site.height >= least_side)
    return bool(is_left & is_in_range(site.left, site.top, site.right, site.bottom, site.width * site.height))


@kernel
def clip_proposal(_state: int, job: Job, site: Site, _slot: int) -> bool:
    return clip_to_image(job, site, _LEAST_SIDE) and passes_nms(job, site, site.head)


@kernel
def keep_peak(heat: HeatMap, job: Job, site: Site, _slot: int) -> bool:
    """Only if no neighbouring cell has more of the site's class."""
    head, field, value = job.heads[0], heat.field, heat.value
    field.read(field, site.y, site.x, site.label, value)
    own = value[0]
    for y in range(max(site.y - 1, 0), site.y + 1 + ((site.y + 1) * head.width < head.gate.anchors)):
        for x in range(max(site.x - 1, 0), min(site.x + 2, head.width)):
            field.read(field, y, x, site.label, value)
            if value[0] > own:
                return False
    return is_valid(site) and passes_nms(job, site, 0 if job.class_agnostic else site.label)
