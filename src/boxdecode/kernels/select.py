"""The pipeline: scan every head, then decode and suppress candidates, best first, until full."""

from boxdecode.abi.job import BATCH, Job, Rule, Site, Suspicion
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import lround, part
from boxdecode.kernels.boxes import is_in_range
from boxdecode.kernels.mathematics import HALF, INFINITY
from boxdecode.kernels.nms import candidate, forget
from boxdecode.kernels.order import EXHAUSTED, heap_drop_least, key_index, key_score, peek, restart
from boxdecode.kernels.publish import publish_box, publish_count
from boxdecode.kernels.read import expect
from boxdecode.kernels.scores import best_class, drop_background
from boxdecode.kernels.sites import place, read_at, suspect

_UNREAD = -2


@fused
def _scan_heads(job: Job) -> int:
    job.suspect_head = -1
    total = job.skim(job) if job.skips_cells and job.anchor_limit == len(job.labels) else -1
    if total >= 0:
        return total
    total = 0
    for index in range(len(job.heads)):
        head = job.heads[index]
        end = head.gate.scan(head.gate, job.peaks, job.queue.keys, total)
        while end > total and key_index(job.queue.keys[end - 1]) >= job.anchor_limit:
            end -= 1
        total = end if job.rule == Rule.CLASS.value else job.rescore(job, index, total, end)
    return total


@fused
def _take(job: Job, site: Site) -> bool:
    """Fill in the next candidate's place and score, and its class if that is known. False if none is left."""
    queue, later_labels, heads = job.queue, job.later_labels, job.heads
    key = peek(queue)
    is_later_label = later_labels.size > 0 and later_labels.keys[0] < key
    if is_later_label:
        key = later_labels.keys[0]
        heap_drop_least(later_labels)
    elif key == EXHAUSTED:
        return False
    else:
        queue.taken += 1
    head = 0
    for index in range(1, len(heads)):
        head += key_index(key) >= heads[index].gate.first_anchor
    site.head, site.score = head, key_score(key)
    place(heads[head], key_index(key), site)
    expect(heads[head].boxes, site.y, site.x, site.anchor)
    expect(heads[head].scores, site.y, site.x, site.anchor)
    if job.multi_label:
        site.label = job.next_label(job, site, key, is_later_label or job.rule != Rule.CLASS.value)
    elif job.rule != Rule.CLASS.value:
        site.label = job.labels[key_index(key)]
    else:
        site.label = 0 if len(job.floors) == 1 and site.score > 0 else _UNREAD
    return True


@fused
def _decode(job: Job, first: int, end: int) -> None:
    """Stage by stage, so that the CPU can overlap the long chains of neighbouring candidates."""
    heads, sites, terms, row = job.heads, job.kept, job.terms, job.row
    term_count = len(terms) // BATCH
    for slot in range(first, end):
        site = sites[slot]
        read_at(heads[site.head].boxes, site, part(terms, (slot - first) * term_count, term_count))
    for slot in range(first, end):
        site = sites[slot]
        if site.label == _UNREAD:
            read_at(heads[site.head].scores, site, row)
            drop_background(job)
            site.label = best_class(job)
    for slot in range(first, end):
        site, own, at = sites[slot], part(terms, (slot - first) * term_count, term_count), job.columns
        if heads[site.head].sizes.count:
            read_at(heads[site.head].sizes, site, part(own, 2, 2))
        if len(at):
            own[0], own[1], own[2], own[3] = own[at[0]], own[at[1]], own[at[2]], own[at[3]]
        job.formula(heads[site.head], site, own)


@fused
def _survives(job: Job, site: Site) -> bool:
    if job.probability_limit < site.score < INFINITY:
        suspect(job, site.head, Suspicion.SCORE.value, site.score)
    if site.label < 0 or site.score < job.floors[site.label] or site.score == INFINITY:
        return False
    if job.keeps_all:
        return True
    if job.coordinate_limit < site.right < INFINITY:
        suspect(job, site.head, Suspicion.COORDINATE.value, site.right)
    return is_valid(site) and passes_nms(job, site, 0 if job.class_agnostic else site.label)


@fused
def is_valid(site: Site) -> bool:
    area = site.width * site.height
    has_size = (site.width > 0) & (site.height > 0) & (area >= HALF)
    return bool(has_size & is_in_range(site.left, site.top, site.right, site.bottom, area))


@fused
def passes_nms(job: Job, site: Site, group: int) -> bool:
    """Only boxes of one group suppress each other. One that passes is kept, and suppresses from now on."""
    if not job.suppresses:
        return True
    box = candidate(job.suppressor)
    if job.rounds:
        box.left, box.top, box.area = lround(site.left), lround(site.top), lround(site.width * site.height)
        box.right, box.bottom = lround(site.right), lround(site.bottom)
    else:
        box.left, box.top, box.right, box.bottom = site.left, site.top, site.right, site.bottom
        box.area = (box.right - box.left) * (box.bottom - box.top)
    box.label = group
    return job.admit(job.suppressor)


@fused
def _passes_sieve(job: Job, site: Site, slot: int) -> bool:
    if not job.sieve_state:
        return True
    passes = job.sieve(job.sieve_state, job, site, slot)
    job.sieved += 1
    return passes


@kernel
def select(job: Job) -> int:
    sites = job.kept
    restart(job.queue, _scan_heads(job), 3 * len(sites))
    job.later_labels.size = 0
    forget(job.suppressor)
    count = job.sieved = 0
    while True:
        # No more than there are free slots, so no candidate is decoded that would not be reached.
        first = end = count
        while end < min(first + BATCH, len(sites)) and _take(job, sites[end]):
            end += 1
        if end == first:
            break
        _decode(job, first, end)
        for slot in range(first, end):
            if _survives(job, sites[slot]) and _passes_sieve(job, sites[slot], count):
                publish_box(job, count, sites[slot])
                sites[count] = sites[slot]
                count += 1
    publish_count(job, count)
    return count
