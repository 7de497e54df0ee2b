"""A second stage's pipeline: list each proposal's passing classes, then refine and suppress, best first.

Most proposals that pass are suppressed, so it pays to take each softmax once, and to decode by vectors.
"""

from boxdecode.abi.job import BATCH, CLASS_LANES, HeadState, Job
from boxdecode.abi.spans import F32, Span
from boxdecode.abi.stages import Regions
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.inline import inline
from boxdecode.compiler.vectors import (
    Region,
    Vector,
    any_lane,
    fold_max,
    fold_sum,
    lane_bits,
    larger,
    load,
    lowest_bit,
    opaque,
    part,
    quotient,
    smaller,
    splat,
    store,
)
from boxdecode.kernels.mathematics import INFINITY, ZERO, exp_lanes
from boxdecode.kernels.nms import forget
from boxdecode.kernels.order import EXHAUSTED, key_index, key_score, make_key, peek, restart
from boxdecode.kernels.publish import publish_box, publish_count
from boxdecode.kernels.select import passes_nms
from boxdecode.kernels.sieves import clip_to_image

_LEAST_SIDE, _NEARLY = ZERO + 0.01, ZERO + 0.999


@fused
def _exponentiate(row: Span[F32]) -> F32:
    """In place, less the top logit. Returns the sum."""
    tops, sums = splat(opaque(-INFINITY), CLASS_LANES), splat(ZERO, CLASS_LANES)
    for start in range(0, len(row), CLASS_LANES):
        tops = larger(load(row, start, CLASS_LANES), tops)
    top = fold_max(tops, CLASS_LANES)[0]
    for start in range(0, len(row), CLASS_LANES):
        weights = exp_lanes(load(row, start, CLASS_LANES) - top)
        store(row, start, weights)
        sums += weights
    total: F32 = fold_sum(sums, CLASS_LANES)[0]
    return total


@fused
def _list_classes(job: Job, keys: Span[int], total: int, row: Span[F32], weight: F32, first: int) -> int:
    """Append the keys of one row's classes, whose indices start at `first`. Returns the new total."""
    floors, least, best = job.floors, job.threshold * weight * _NEARLY, 1
    for label in range(2, 0 if job.multi_label else len(floors)):
        best = label if row[label] > row[best] else best
    for start in range(0, len(row), CLASS_LANES):
        passes = load(row, start, CLASS_LANES) >= least
        if not any_lane(passes):
            continue
        passed = lane_bits(passes) & ((1 << min(len(floors) - start, CLASS_LANES)) - 1 - (start == 0))
        while passed:
            label = start + lowest_bit(passed)
            score = row[label] / weight
            keys[total] = make_key(score, first + label)
            total += (score >= floors[label]) & (job.multi_label | (label == best))
            passed &= passed - 1
    return total


@fused
def _list_pairs(job: Job, regions: Regions) -> int:
    """Stage by stage, so that the CPU can overlap neighbouring rows."""
    head, found, length, total = job.heads[0], job.queue.keys, len(job.row), 0
    count = head.gate.scan(head.gate, job.peaks, found, 0)
    while count and key_index(found[count - 1]) >= job.anchor_limit:
        count -= 1
    for first in range(0, count, BATCH):
        batch = min(BATCH, count - first)
        for slot in range(batch):
            row, cell = part(regions.rows, slot * length, length), key_index(found[first + slot])
            store(row, length - CLASS_LANES, splat(-INFINITY, CLASS_LANES))
            y = quotient(cell, head.width)
            head.scores.read(head.scores, y, cell - y * head.width, 0, row)
        for slot in range(batch):
            regions.terms[slot] = _exponentiate(part(regions.rows, slot * length, length))
        for slot in range(batch):
            row, index = (
                part(regions.rows, slot * length, length),
                key_index(found[first + slot]) << regions.shift,
            )
            total = _list_classes(job, regions.queue.keys, total, row, regions.terms[slot], index)
    return total


@inline
def _refine_axis(
    terms: Region, axis: int, centre_variance: Vector, size_variance: Vector, clamp: Vector
) -> None:
    """`terms` has 8 for each of a batch: a proposal and its deltas. The new corners follow those, by side."""
    both = terms.load(0, 8 * BATCH)
    start, end, shift, growth = (both.shuffle(range(axis + at, 8 * BATCH, 8)) for at in (0, 2, 4, 6))
    centre = shift * centre_variance * (end - start) + (start + (end - start) * 0.5)
    half = exp_lanes(smaller(clamp, growth * size_variance)) * (end - start) * 0.5
    terms.store((8 + axis) * BATCH, centre - half)
    terms.store((10 + axis) * BATCH, centre + half)


@fused
def _refine(head: HeadState, regions: Regions) -> int:
    """The next batch of the queue. Returns its length."""
    queue, terms, batch = regions.queue, regions.terms, 0
    while batch < BATCH and peek(queue) != EXHAUSTED:
        key = queue.keys[queue.taken]
        cell, label = key_index(key) >> regions.shift, key & ((1 << regions.shift) - 1)
        y = quotient(cell, head.width)
        head.boxes.read(head.boxes, y, cell - y * head.width, 0, part(terms, 8 * batch, 4))
        regions.deltas.read(regions.deltas, y, cell - y * head.width, label, part(terms, 8 * batch + 4, 4))
        regions.batch[batch] = key
        queue.taken += 1
        batch += 1
    _refine_axis(terms, 0, head.centre_variance, head.size_variance, head.clamp)
    _refine_axis(terms, 1, head.centre_variance, head.size_variance, head.clamp)
    return batch


@kernel
def select_regions(job: Job, regions: Regions) -> int:
    job.suspect_head, corners, count = -1, part(regions.terms, 8 * BATCH, 4 * BATCH), 0
    restart(regions.queue, _list_pairs(job, regions), 8 * len(job.kept))
    forget(job.suppressor)
    while count < len(job.kept) and peek(regions.queue) != EXHAUSTED:
        for slot in range(_refine(job.heads[0], regions)):
            site, key = job.kept[count], regions.batch[slot]
            site.score, site.label = key_score(key), key & ((1 << regions.shift) - 1)
            site.left, site.top = corners[slot], corners[BATCH + slot]
            site.right, site.bottom = corners[2 * BATCH + slot], corners[3 * BATCH + slot]
            group = 0 if job.class_agnostic else site.label
            if clip_to_image(job, site, _LEAST_SIDE) and passes_nms(job, site, group):
                publish_box(job, count, site)
                count += 1
                if count == len(job.kept):
                    break
    publish_count(job, count)
    return count
