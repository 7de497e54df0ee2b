"""The pipeline: scan every head, then decode and suppress candidates, best first, until full."""

import math

import numpy as np

from boxdecode.jit.compiler import fused, kernel
from boxdecode.jit.vectors import convert, fill_bytes, lround, view
from boxdecode.kernels.boxes import is_in_range
from boxdecode.kernels.job import FIFTH, Job, Rule, Site, place, read_at, suspect
from boxdecode.kernels.mathematics import HALF, INFINITY
from boxdecode.kernels.nms import candidate, forget
from boxdecode.kernels.order import EXHAUSTED, heap_drop_least, key_index, key_score, peek, restart
from boxdecode.kernels.publish import publish_box, publish_count
from boxdecode.kernels.scores import best_class, drop_background

LEVELS = 4


@fused
def pyramid_level(area: float) -> int:
    # The float32 step and the 1e-6 are specified: both move the boundaries.
    octaves = convert(math.log2(math.sqrt(area) / 224.0), np.float32)
    level: int = min(max(math.floor(octaves + 4.0 + 1e-6), 2), 5) - 2
    return level


@fused
def _scan_heads(job: Job) -> int:
    total = 0
    job.suspect_head = -1
    for index in range(len(job.heads)):
        head = job.heads[index]
        end = head.gate.scan(head.gate, job.peaks, job.queue.keys, total)
        total = end if job.rule == Rule.CLASS.value else job.rescore(job, index, total, end)
        if head.gate.highest > job.probability_limit:
            suspect(job, index, head.gate.highest, False)
    return total


@fused
def _label(job: Job, site: Site, key: int, is_later_label: bool) -> int:
    """The candidate's class, or -1 if it has none that counts."""
    if job.multi_label:
        return job.next_label(job, site, key, is_later_label or job.rule != Rule.CLASS.value)
    score = key_score(key)
    if job.rule != Rule.CLASS.value:
        label = job.labels[key_index(key)] + 0
    elif len(job.wanted) == 1 and score > 0:
        label = 0
    else:
        read_at(job.heads[site.head].scores, site, job.row)
        drop_background(job)
        label = best_class(job)
    return label if label >= 0 and job.wanted[label] and score < INFINITY else -1


@fused
def _survives(job: Job, site: Site, label: int) -> bool:
    area = site.width * site.height
    is_valid = (site.width > 0) & (site.height > 0) & (area >= HALF)
    if not is_valid & is_in_range(site.left, site.top, site.right, site.bottom, area):
        return False
    if not job.suppresses:
        return True
    box = candidate(job.suppressor)
    if job.rounds:
        box.left, box.top, box.area = lround(site.left), lround(site.top), lround(area)
        box.right, box.bottom = lround(site.right), lround(site.bottom)
    else:
        box.left, box.top, box.right, box.bottom = site.left, site.top, site.right, site.bottom
        box.area = (box.right - box.left) * (box.bottom - box.top)
    box.label = 0 if job.class_agnostic else label
    return job.admit(job.suppressor)


@kernel
def select(job: Job) -> int:
    queue, later_labels, heads = job.queue, job.later_labels, job.heads
    restart(queue, _scan_heads(job))
    later_labels.size = 0
    forget(job.suppressor)
    fill_bytes(job.level_counts, 0, 4 * LEVELS, 0)
    count = 0
    while count < len(job.kept):
        key = peek(queue)
        is_later_label = later_labels.size > 0 and later_labels.keys[0] < key
        if is_later_label:
            key = later_labels.keys[0]
            heap_drop_least(later_labels)
        elif key == EXHAUSTED:
            break
        else:
            queue.taken += 1

        site, head_index = job.kept[count], 0
        for index in range(1, len(heads)):
            head_index += key_index(key) >= heads[index].gate.first_anchor
        head, site.head = heads[head_index], head_index
        place(head, key_index(key), site)
        read_at(head.boxes, site, job.terms)
        job.formula(head, site, job.terms)
        label = _label(job, site, key, is_later_label)
        if label < 0 or not _survives(job, site, label):
            continue

        if job.has_levels:
            level = pyramid_level(convert(lround(site.width * site.height), np.float64))
            if job.level_counts[level] == job.quota:
                continue  # It has entered NMS all the same, and goes on suppressing.
            job.level_counts[level] += 1
            view(job.outputs[FIFTH].data, np.int32)[count] = level
        publish_box(job, count, site, key_score(key), label)
        count += 1
    publish_count(job, count)
    return count
