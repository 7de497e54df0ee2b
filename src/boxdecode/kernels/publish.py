"""Write a kept box in image pixels, and clear what a frame leaves unused."""

import numpy as np

from boxdecode.abi.job import BOXES, CLASS_IDS, COUNT, SCORES, Axis, Job, Site
from boxdecode.abi.spans import F32
from boxdecode.compiler.decorators import fused
from boxdecode.compiler.vectors import fill_bytes, larger, lround, smaller, store, vector_of, view


@fused
def to_image(axis: Axis, coordinate: F32) -> float:
    pixel: float = smaller(larger((coordinate - axis.offset) * axis.factor, 0.0), axis.size)
    return pixel


@fused
def publish_box(job: Job, slot: int, site: Site) -> None:
    left, right = to_image(job.x_axis, site.left), to_image(job.x_axis, site.right)
    top, bottom = to_image(job.y_axis, site.top), to_image(job.y_axis, site.bottom)
    width, height, boxes = right - left, bottom - top, job.outputs[BOXES].data
    if job.rounds_boxes:
        left, top, width, height = lround(left), lround(top), lround(width), lround(height)
        right, bottom = left + width, top + height
    if job.gives_corners:
        store(view(boxes, np.float32), 4 * slot, vector_of(left, top, right, bottom))
    elif job.rounds_boxes:
        store(view(boxes, np.int32), 4 * slot, vector_of(left, top, width, height))
    else:
        store(view(boxes, np.float32), 4 * slot, vector_of(left, top, width, height))
    view(job.outputs[SCORES].data, np.float32)[slot] = site.score
    view(job.outputs[CLASS_IDS].data, np.int32)[slot] = site.label


@fused
def publish_count(job: Job, count: int) -> None:
    job.count = view(job.outputs[COUNT].data, np.int32)[0] = count
    for index in range(len(job.outputs) if job.clears_tails else 0):
        if index != COUNT:
            data = job.outputs[index].data
            used = len(data) // job.capacity * count
            fill_bytes(data, used, len(data) - used, 0)
