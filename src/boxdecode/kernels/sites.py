"""Find a candidate's anchor, and read its channels."""

import numpy as np

from boxdecode.abi.job import HeadState, Job, Site
from boxdecode.abi.scanning import Field
from boxdecode.abi.spans import F32, Span
from boxdecode.compiler.decorators import fused
from boxdecode.compiler.vectors import convert, quotient
from boxdecode.kernels.mathematics import ONE


@fused
def place(head: HeadState, index: int, site: Site) -> None:
    """Find the cell and anchor that a candidate's index stands for."""
    local = index - head.gate.first_anchor
    cell = local if head.anchors_per_cell == 1 else quotient(local, head.anchors_per_cell)
    site.anchor = local - cell * head.anchors_per_cell
    site.y = quotient(cell, head.width)
    site.x = cell - site.y * head.width


@fused
def suspect(job: Job, head: int, suspicion: int, value: F32) -> None:
    job.suspect_head, job.suspicion, job.suspect_value = head, suspicion, value


@fused
def read_at(field: Field, site: Site, values: Span[F32]) -> None:
    field.read(field, site.y, site.x, site.anchor, values)


@fused
def prior_of(head: HeadState, site: Site) -> tuple[F32, F32, F32, F32]:
    """Its centre and size. Times the head's strides, they are model pixels."""
    priors = head.priors
    if head.has_prior_table:
        at = 4 * ((site.y * head.width + site.x) * head.anchors_per_cell + site.anchor)
        return priors[at], priors[at + 1], priors[at + 2], priors[at + 3]
    x = (convert(site.x, np.float32) + head.cell_offset) * head.prior_step
    y = (convert(site.y, np.float32) + head.cell_offset) * head.prior_step
    return (x, y, priors[2 * site.anchor], priors[2 * site.anchor + 1]) if len(priors) else (x, y, ONE, ONE)
