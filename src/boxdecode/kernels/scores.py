"""An anchor's class and final score."""

import math

from boxdecode.abi.job import CLASS_LANES, HeadState, Job, Rule, Site, Suspicion
from boxdecode.abi.spans import F32, Span
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import (
    any_lane,
    fold_max,
    fold_sum,
    lane_bits,
    larger,
    load,
    lowest_bit,
    opaque,
    splat,
)
from boxdecode.kernels.mathematics import INFINITY, NAN, ONE, ZERO, exp_lanes, sigmoid
from boxdecode.kernels.order import heap_push, key_index, key_score, make_key
from boxdecode.kernels.sites import place, read_at, suspect


@fused
def highest(row: Span[F32]) -> F32:
    best = splat(opaque(-INFINITY), CLASS_LANES)
    for start in range(0, len(row), CLASS_LANES):
        best = larger(load(row, start, CLASS_LANES), best)
    value: F32 = fold_max(best, CLASS_LANES)[0]
    return value


@fused
def best_class(job: Job) -> int:
    """The first class with the row's highest value, or -1 if all are NaN."""
    row, top = job.row, highest(job.row)
    for start in range(0, len(row), CLASS_LANES):
        matches = load(row, start, CLASS_LANES) == top
        if any_lane(matches):
            label: int = start + lowest_bit(lane_bits(matches))
            return label if label < len(job.floors) else -1
    return -1


@fused
def drop_background(job: Job) -> None:
    if job.background >= 0:
        job.row[job.background] = NAN


@kernel
def _read_classes(job: Job, head: HeadState, site: Site) -> tuple[F32, F32]:
    """Fill the row. Returns a softmax's top logit and sum, or else zero and the objectness."""
    row, top, weight = job.row, ZERO, ONE
    read_at(head.scores, site, row)
    if job.rule == Rule.SOFTMAX.value:
        top, sums = highest(row), splat(ZERO, CLASS_LANES)
        for start in range(0, len(row), CLASS_LANES):
            sums += exp_lanes(load(row, start, CLASS_LANES) - top)
        weight = fold_sum(sums, CLASS_LANES)[0]
    elif job.rule == Rule.OBJECTNESS.value or job.rule == Rule.MEAN.value:
        read_at(head.extra, site, job.terms)
        weight = sigmoid(job.terms[0]) if head.is_sigmoid else job.terms[0]
    drop_background(job)
    return top, weight


@fused
def _score(job: Job, head: HeadState, value: F32, top: F32, weight: F32) -> F32:
    if job.rule == Rule.SOFTMAX.value:
        return math.exp(value - top) / weight
    product = weight * (sigmoid(value) if head.is_sigmoid else value)
    return math.sqrt(product) if job.rule == Rule.MEAN.value else product


@kernel
def _class_after(
    job: Job, head: HeadState, top: F32, weight: F32, last_score: F32, last: int
) -> tuple[int, F32]:
    """The row's next passing class in order of score, then of class; -1 if none is left."""
    row, cutoff = job.row, job.class_cutoff
    best, best_score, best_value = -1, -ONE, NAN
    for start in range(0, len(row), CLASS_LANES):
        passes = load(row, start, CLASS_LANES) >= cutoff
        passed = lane_bits(passes) if any_lane(passes) else 0
        while passed:
            label = start + lowest_bit(passed)
            passed &= passed - 1
            if row[label] <= best_value or label >= len(job.floors) or job.floors[label] == INFINITY:
                continue
            score = _score(job, head, row[label], top, weight)
            comes_later = score < last_score or (score == last_score and label > last)
            if comes_later and score >= job.floors[label] and score > best_score:
                best, best_score, best_value = label, score, row[label]
                cutoff = best_value
    return best, best_score


@kernel
def next_label(job: Job, site: Site, key: int, is_known: bool) -> int:
    """Multi-label: the class that this candidate stands for, or -1. Queues the anchor's next class."""
    head, index, score = job.heads[site.head], key_index(key), key_score(key)
    top, weight = _read_classes(job, head, site)
    label, following, next_score = job.labels[index] + 0, -1, score
    if not is_known:
        label, next_score = _class_after(job, head, top, weight, INFINITY, len(job.floors))
    if next_score == score:
        following, next_score = _class_after(job, head, top, weight, score, label)
    else:  # The anchor's best class is under its floor, or not finite.
        label, following = -1, label
    if following >= 0:
        job.labels[index] = following
        heap_push(job.later_labels, make_key(next_score, index))
    return label


@kernel
def rescore(job: Job, head_index: int, start: int, end: int) -> int:
    """Where the gate gave only a bound: settle each candidate, drop those that fail, return the new end."""
    head, keys, site, total = job.heads[head_index], job.queue.keys, job.kept[0], start
    for position in range(start, end):
        index = key_index(keys[position])
        place(head, index, site)
        if job.rule == Rule.LISTED.value:
            read_at(head.extra, site, job.terms)
            listed, score = job.terms[0] + 0.5, key_score(keys[position])
            label = int(listed) if 0 <= listed < len(job.floors) else -1
            if len(job.floors) <= listed < INFINITY:  # Below zero, it marks a row that is not in use.
                suspect(job, head_index, Suspicion.CLASS_ID.value, job.terms[0])
        else:
            top, weight = _read_classes(job, head, site)
            label = best_class(job)
            if label < 0:
                continue
            if job.probability_limit < job.row[label] < INFINITY:
                suspect(job, head_index, Suspicion.SCORE.value, job.row[label])
            if job.probability_limit < weight < INFINITY:
                suspect(job, head_index, Suspicion.OBJECTNESS.value, weight)
            score = _score(job, head, job.row[label], top, weight)
            if job.multi_label:
                label, score = _class_after(job, head, top, weight, INFINITY, len(job.floors))
        if label >= 0 and score >= job.threshold:
            job.labels[index] = label
            keys[total] = make_key(score, index)
            total += 1
    return total
