"""Keypoints of the kept boxes."""

import math

import numpy as np

from boxdecode.abi.job import Axis, Job
from boxdecode.abi.spans import F32
from boxdecode.abi.stages import Points
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import fill_bytes, lround, view
from boxdecode.kernels.mathematics import ONE, ZERO, sigmoid
from boxdecode.kernels.publish import to_image
from boxdecode.kernels.sites import prior_of, read_at


@fused
def in_model(points: Points, prior: tuple[F32, F32], offset: F32, stride: F32) -> F32:
    return (prior[0] * points.weight + points.shift + offset * points.gain * prior[1]) * stride


@fused
def in_image(job: Job, axis: Axis, model: F32) -> float:
    pixel = to_image(axis, model) if math.isfinite(model) else 0.0
    return lround(pixel) if job.rounds else pixel


@kernel
def publish_keypoints(job: Job, points: Points) -> None:
    output, values = view(job.outputs[points.output].data, np.float32), points.values
    for slot in range(job.count):
        site = job.kept[slot]
        if len(points.has_points) and not points.has_points[site.label]:
            fill_bytes(output, 12 * slot * points.keypoints, 12 * points.keypoints, 0)
            continue
        head = job.heads[site.head]
        read_at(points.fields[site.head], site, values)
        x, y, width, height = prior_of(head, site)
        x_stride, y_stride = (ONE, ONE) if points.is_in_pixels else (head.x_stride, head.y_stride)
        for point in range(points.keypoints):
            source, target = point * points.channels, 3 * (slot * points.keypoints + point)
            output[target] = in_image(job, job.x_axis, in_model(points, (x, width), values[source], x_stride))
            output[target + 1] = in_image(
                job, job.y_axis, in_model(points, (y, height), values[source + 1], y_stride)
            )
            visibility = ONE
            if points.channels == 3:
                visibility = sigmoid(values[source + 2]) if points.is_sigmoid else values[source + 2]
            output[target + 2] = visibility if math.isfinite(visibility) else ZERO
