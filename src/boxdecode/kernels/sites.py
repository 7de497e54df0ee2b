"""Find a candidate's anchor, and read its channels."""

from boxdecode.abi.job import HeadState, Job, Site
from boxdecode.abi.scanning import Field
from boxdecode.abi.spans import F32, Span
from boxdecode.jit.compiler import fused
from boxdecode.jit.vectors import quotient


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
