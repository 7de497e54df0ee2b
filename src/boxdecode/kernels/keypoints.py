"""Keypoints of the kept boxes."""

import math

import numpy as np

from boxdecode.abi.job import FIFTH, Axis, Job
from boxdecode.abi.spans import F32
from boxdecode.abi.stages import Pose
from boxdecode.jit.compiler import fused, kernel
from boxdecode.jit.vectors import convert, lround, view
from boxdecode.kernels.mathematics import ONE, ZERO, sigmoid
from boxdecode.kernels.publish import to_image
from boxdecode.kernels.sites import read_at


@fused
def _coordinate(job: Job, pose: Pose, axis: Axis, cell: int, offset: F32, stride: F32) -> float:
    model = (convert(cell, np.float32) * pose.cell_weight + pose.shift + offset * pose.gain) * stride
    pixel = to_image(axis, model) if math.isfinite(model) else 0.0
    return lround(pixel) if job.rounds else pixel


@kernel
def publish_keypoints(job: Job, pose: Pose) -> None:
    output, values = view(job.outputs[FIFTH].data, np.float32), pose.values
    for slot in range(job.count):
        site = job.kept[slot]
        head = job.heads[site.head]
        read_at(head.auxiliary, site, values)
        x_stride, y_stride = (ONE, ONE) if pose.is_in_pixels else (head.x_stride, head.y_stride)
        for point in range(pose.keypoints):
            source, target = point * pose.channels, 3 * (slot * pose.keypoints + point)
            output[target] = _coordinate(job, pose, job.x_axis, site.x, values[source], x_stride)
            output[target + 1] = _coordinate(job, pose, job.y_axis, site.y, values[source + 1], y_stride)
            visibility = ONE
            if pose.channels == 3:
                visibility = sigmoid(values[source + 2]) if pose.is_sigmoid else values[source + 2]
            output[target + 2] = visibility if math.isfinite(visibility) else ZERO
