"""List a frame's candidates by the heads' bounds, and check the bounds on the way.

A bound is believed only where it was proved on all its anchors, and only in a frame that bears it out.
Whatever is in doubt gets the full scan, which lists the very same keys.
"""

from boxdecode.abi.job import AUDIT_PERIOD, CLASS_LANES, HeadState, Job, Site
from boxdecode.abi.scanning import Bound
from boxdecode.abi.spans import F32, Span
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import (
    fold_sum,
    larger,
    load,
    part,
    prefetch,
    smaller,
    splat,
)
from boxdecode.kernels.mathematics import INFINITY, ZERO, sigmoid
from boxdecode.kernels.order import key_index, make_key
from boxdecode.kernels.read import LINE, expect_all
from boxdecode.kernels.scores import highest
from boxdecode.kernels.sites import place, read_at

_FIRST_BYTES = 2048  # of a bound. The CPU's own prefetcher has caught on by then.


@fused
def _clamped(bound: Bound, value: F32) -> F32:
    """NaN stays NaN, and so contradicts nothing."""
    clamped: F32 = smaller(bound.high, larger(bound.low, value))
    return clamped


@fused
def _sum(row: Span[F32]) -> F32:
    sums = nothing = splat(ZERO, CLASS_LANES)
    for start in range(0, len(row), CLASS_LANES):
        sums += larger(load(row, start, CLASS_LANES), nothing)
    value: F32 = fold_sum(sums, CLASS_LANES)[0]
    return value


@kernel
def _checked_best(job: Job, head: HeadState, index: int, site: Site) -> F32:
    """An anchor's best class value. Notes the head if its bound contradicts the classes."""
    bound = head.bound
    place(head, index, site)
    read_at(head.scores, site, job.row)
    read_at(bound.field, site, job.terms)
    best, given = highest(job.row), _clamped(bound, job.terms[0])
    most = best if head.is_sigmoid else _sum(job.row) + bound.sum_slack
    if given < _clamped(bound, best) - bound.slack or given > _clamped(bound, most) + bound.slack:
        job.refuted_port = bound.port
    return best


@fused
def _visits(job: Job, head: HeadState) -> Span[int]:
    visits: Span[int] = part(job.queue.spare, head.gate.first_anchor, head.gate.anchors)
    return visits


@fused
def _plan_visits(job: Job) -> None:
    """Out of cache the time goes in waiting, so all heads ask for their lines before any is read."""
    heads, site, line = job.heads, job.kept[0], 0
    for index in range(len(heads)):
        data = heads[index].bound.gate.source[0].data
        for offset in range(0, min(len(data), _FIRST_BYTES), LINE):
            prefetch(data, offset)
    for index in range(len(heads)):
        head, visits = heads[index], _visits(job, heads[index])
        gate = head.bound.gate
        count = gate.scan(gate, job.peaks, visits, 0) if gate.is_open else 0
        head.bound.visit_count = count if count <= gate.quota else 0
        for position in range(head.bound.visit_count):
            place(head, visits[position], site)
            line = expect_all(head.scores, site.y, site.x, site.anchor, line)


@fused
def _visit(job: Job, head: HeadState, total: int) -> tuple[int, F32]:
    """Append those that pass to the keys. Returns the new total, and the best class value."""
    keys, visits, site, top, line = job.queue.keys, _visits(job, head), job.kept[0], -INFINITY, 0
    for position in range(head.bound.visit_count):
        best = _checked_best(job, head, visits[position], site)
        top = larger(best, top)
        if best >= job.class_cutoff:
            line = expect_all(head.boxes, site.y, site.x, site.anchor, line)
            keys[total] = make_key(sigmoid(best) if head.is_sigmoid else best, visits[position])
            total += 1
    return total, top


@fused
def _check_leader(job: Job, head: HeadState, keys: Span[int]) -> None:
    """A level that is read in full hides nothing, but may show that all the frame's bounds are stale."""
    leader = keys[0]
    for position in range(1, len(keys)):
        leader = min(leader, keys[position])
    _checked_best(job, head, key_index(leader), job.kept[0])


@fused
def _skim_head(job: Job, head: HeadState, total: int, is_audit: bool) -> int:
    bound, gate = head.bound, head.gate
    end, top = _visit(job, head, total)
    if bound.visit_count and bound.is_proved and not is_audit:
        job.skipped += gate.anchors - bound.visit_count
        return end
    full_end = gate.scan(gate, job.peaks, job.queue.keys, total)
    if not bound.visit_count:
        if bound.gate.is_open and full_end > total:
            _check_leader(job, head, part(job.queue.keys, total, full_end - total))
    elif full_end != end:
        job.refuted_port = bound.port
    elif not bound.is_proved and top > bound.low + bound.slack:  # Else a blank tensor would agree too.
        for index in range(gate.first_anchor, gate.first_anchor + gate.anchors):
            _checked_best(job, head, index, job.kept[0])
        bound.is_proved = True
    return full_end


@kernel
def skim(job: Job) -> int:
    """The number of keys, or -1 if the frame needs the full scan: all do, once a bound is refuted."""
    _plan_visits(job)
    job.frames += 1
    is_audit = job.frames % AUDIT_PERIOD == 0
    while job.refuted_port < 0:
        total = job.skipped = 0
        for index in range(len(job.heads)):
            total = _skim_head(job, job.heads[index], total, is_audit)
        if job.refuted_port < 0 and (total or not job.skipped):
            return total
        is_audit = True  # A bound left over from an empty scene points at nothing that could refute it.
    job.skipped = 0
    return -1
