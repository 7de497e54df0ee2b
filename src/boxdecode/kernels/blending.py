"""Weighted NMS: a kept box, and its keypoints, become the mean by score of all that it suppresses."""

import numpy as np

from boxdecode.abi.job import Blend, Job, Site
from boxdecode.abi.stages import Points
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import convert, fill_bytes, load, store, vector_of, view
from boxdecode.kernels.keypoints import in_image, in_model
from boxdecode.kernels.publish import publish_box
from boxdecode.kernels.sites import prior_of, read_at

_LEAST_WEIGHT = 1e-60  # Scores of zero have a mean too.


@fused
def _area(site: Site) -> float:
    return float((np.float64(site.right) - site.left) * (np.float64(site.bottom) - site.top))


@fused
def _overlaps(one: Site, other: Site, threshold: float) -> bool:
    width = np.float64(min(one.right, other.right)) - max(one.left, other.left)
    height = np.float64(min(one.bottom, other.bottom)) - max(one.top, other.top)
    overlap = width * height
    return bool(width > 0 and overlap > (_area(one) + _area(other) - overlap) * threshold)


@fused
def _weight(site: Site) -> float:
    return max(float(site.score) + 0.0, _LEAST_WEIGHT)


@kernel
def blend(state: Blend, job: Job, site: Site, slot: int) -> bool:
    """The job has spare slots, which this never fills. So every candidate comes, and may join a kept box."""
    if job.sieved == 0:
        state.count = 0
    owner = 0
    while owner < slot and not _overlaps(job.kept[owner], site, state.threshold):
        owner += 1
    if owner == job.capacity:
        return False
    state.members[state.count] = site
    state.owners[state.count] = owner
    state.count += 1
    weight = _weight(site)
    sums = convert(vector_of(site.left, site.top, site.right, site.bottom), np.float64) * weight
    if owner < slot:
        sums, weight = sums + load(state.sums, 4 * owner, 4), weight + state.weights[owner]
        mean = convert(sums / weight, np.float32)
        site.left, site.top, site.right, site.bottom = mean[0], mean[1], mean[2], mean[3]
        site.score = job.kept[owner].score
        publish_box(job, owner, site)
    store(state.sums, 4 * owner, sums)
    state.weights[owner] = weight
    return owner == slot


@kernel
def blend_keypoints(job: Job, points: Points) -> None:
    """In place of `publish_keypoints`, for points without a visibility. The output holds the sums."""
    output, values, state = view(job.outputs[points.output].data, np.float32), points.values, job.blend
    fill_bytes(output, 0, 12 * job.count * points.keypoints, 0)
    if job.count == 0 or (len(points.has_points) and not points.has_points[0]):
        return
    for index in range(state.count):
        site, owner = state.members[index], state.owners[index]
        head, share = job.heads[site.head], convert(_weight(site) / state.weights[owner], np.float32)
        read_at(points.fields[site.head], site, values)
        x, y, width, height = prior_of(head, site)
        for point in range(points.keypoints):
            target = 3 * (owner * points.keypoints + point)
            output[target] += share * in_model(points, (x, width), values[2 * point], head.x_stride)
            output[target + 1] += share * in_model(points, (y, height), values[2 * point + 1], head.y_stride)
    for target in range(0, 3 * job.count * points.keypoints, 3):
        output[target] = in_image(job, job.x_axis, output[target])
        output[target + 1], output[target + 2] = in_image(job, job.y_axis, output[target + 1]), 1
