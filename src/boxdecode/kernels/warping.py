"""MediaPipe's way to a model's input: OpenCV 4's bilinear warp, which samples at pixels' corners."""

import numpy as np

from boxdecode.abi.resizing import Resizing
from boxdecode.abi.spans import U8, Span
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import bytes_at, part
from boxdecode.kernels.numpy_abi import array_bytes, length
from boxdecode.kernels.preparing import describe_image, write_row

_BITS = 5  # of a sample's place between two pixels
_ONE = 1 << _BITS


@fused
def _tap(index: int, model_side: int, image_side: int, step: float) -> tuple[int, int, int, int]:
    """Two source pixels and their weights. One that lies outside the image has none."""
    place = int(np.rint(((index - model_side / 2) * step + image_side / 2) * _ONE))
    first, far, last = place >> _BITS, place & (_ONE - 1), image_side - 1
    near, far = (_ONE - far) * (0 <= first <= last), far * (-1 <= first < last)
    return min(max(first, 0), last), min(max(first + 1, 0), last), near, far


@fused
def _along_x(job: Resizing, row: int, left: int, right: int, near: int, far: int) -> int:
    """Relative to the fill, which so takes the weight that is left over."""
    first, second = bytes_at(row + left, 1)[0], bytes_at(row + right, 1)[0]
    return int(near * (np.int64(first) - job.fill) + far * (np.int64(second) - job.fill))


@fused
def _sample_row(
    job: Resizing, upper: int, lower: int, above: int, below: int, step: float, plane: Span[U8]
) -> None:
    for x in range(job.width):
        left, right, near, far = _tap(x, job.width, job.image_width, step)
        left, right = left * job.pixel_step, right * job.pixel_step
        total = above * _along_x(job, upper, left, right, near, far)
        total += below * _along_x(job, lower, left, right, near, far)
        plane[x] = job.fill + ((total + _ONE * _ONE // 2) >> (2 * _BITS))


@kernel
def warp(job: Resizing, image: int, out: int, is_swapped: int) -> None:
    """`image` and `out` are the ids of arrays."""
    tensor = array_bytes(out, job.width * job.height * job.channels * job.itemsize)
    is_swapped ^= describe_image(job, image)
    step = max(job.image_width / job.width, length(image, 0) / job.height)
    for y in range(job.height):
        upper, lower, above, below = _tap(y, job.height, length(image, 0), step)
        for channel in range(job.image_channels):
            first, plane = (
                job.origin + channel * job.channel_step,
                part(job.planes, channel * job.pitch, job.pitch),
            )
            _sample_row(
                job, first + upper * job.row_step, first + lower * job.row_step, above, below, step, plane
            )
        write_row(job, y, is_swapped, tensor)
