"""Keypoints of the kept boxes."""

import ctypes
import math

import numpy as np

from boxdecode.jit.compiler import fused, kernel
from boxdecode.jit.structs import F32, Span, struct
from boxdecode.jit.vectors import convert, lround, view
from boxdecode.kernels.job import FIFTH, Axis, Job, read_at
from boxdecode.kernels.mathematics import ONE, ZERO, sigmoid
from boxdecode.kernels.publish import to_image


@struct
class Pose(ctypes.Structure):
    """A coordinate is `(cell * cell_weight + shift + offset * gain) * stride`."""

    cell_weight: F32
    shift: F32
    gain: F32
    keypoints: int
    channels: int  # of one keypoint: 3, or 2 if it has no visibility
    is_sigmoid: bool
    is_in_pixels: bool  # Then the stride is 1, whatever the boxes' is.
    values: Span[F32]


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
