"""Box formulas. Each turns an anchor's box channels, `terms`, into the site's box, in float32."""

import math

import numpy as np

from boxdecode.abi.job import DFL_BINS, HeadState, Site
from boxdecode.abi.spans import F32, Span
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.inline import inline
from boxdecode.compiler.vectors import (
    Vector,
    convert,
    fold_max,
    fold_sum,
    larger,
    load,
    repeat,
    smaller,
    splat,
    transpose,
    vector_of,
)
from boxdecode.kernels.mathematics import HALF, TWO, ZERO, exp_lanes, sigmoid
from boxdecode.kernels.sites import prior_of

_COORDINATE_LIMIT, _AREA_LIMIT = 2.0**24, 2.0**31


@inline
def is_in_range(left: Vector, top: Vector, right: Vector, bottom: Vector, area: Vector) -> Vector:
    """For a box of positive width and height. False if anything is NaN."""
    limit = _COORDINATE_LIMIT
    return (left >= -limit) & (top >= -limit) & (right <= limit) & (bottom <= limit) & (area < _AREA_LIMIT)


@fused
def _from_corners(site: Site, left: F32, top: F32, right: F32, bottom: F32) -> None:
    site.left, site.top, site.right, site.bottom = left, top, right, bottom
    site.width, site.height = right - left, bottom - top


@fused
def _from_centre(site: Site, x: F32, y: F32, width: F32, height: F32) -> None:
    site.left, site.right = x - width * HALF, x + width * HALF
    site.top, site.bottom = y - height * HALF, y + height * HALF
    site.width, site.height = width, height


@fused
def _from_distances(head: HeadState, site: Site, distances: Vector) -> None:
    x, y = convert(site.x, np.float32) + head.cell_offset, convert(site.y, np.float32) + head.cell_offset
    left, right = (x - distances[0]) * head.x_stride, (x + distances[2]) * head.x_stride
    _from_corners(site, left, (y - distances[1]) * head.y_stride, right, (y + distances[3]) * head.y_stride)


@inline
def _softmax_means(logits: Vector) -> Vector:
    tops = transpose(repeat(fold_max(logits, DFL_BINS), DFL_BINS), DFL_BINS)
    weights = exp_lanes(logits - tops)
    bins = weights.constants(list(range(DFL_BINS)) * 4)
    return fold_sum(weights * bins, DFL_BINS) / fold_sum(weights, DFL_BINS)


@kernel
def distributions(head: HeadState, site: Site, terms: Span[F32]) -> None:
    _from_distances(head, site, _softmax_means(load(terms, 0, 64)))


@fused
def _bin_of_each_side(terms: Span[F32], index: int, bins: int) -> Vector:
    return vector_of(terms[index], terms[bins + index], terms[2 * bins + index], terms[3 * bins + index])


@fused
def _means_of_any_length(terms: Span[F32], bins: int) -> Vector:
    tops = _bin_of_each_side(terms, 0, bins)
    for index in range(1, bins):
        tops = larger(_bin_of_each_side(terms, index, bins), tops)
    moments = sums = splat(ZERO, 4)
    for index in range(bins):
        weights = exp_lanes(_bin_of_each_side(terms, index, bins) - tops)
        moments, sums = moments + weights * convert(index, np.float32), sums + weights
    return moments / sums


@kernel
def distributions_of_any_length(head: HeadState, site: Site, terms: Span[F32]) -> None:
    _from_distances(head, site, _means_of_any_length(terms, head.boxes.count // 4))


@kernel
def distances(head: HeadState, site: Site, terms: Span[F32]) -> None:
    _from_distances(head, site, terms)


@kernel
def anchor_multiples(head: HeadState, site: Site, terms: Span[F32]) -> None:
    for index in range(4):
        terms[index] = TWO * (sigmoid(terms[index]) if head.is_sigmoid else terms[index])
    x = (terms[0] - HALF + convert(site.x, np.float32)) * head.x_stride
    y = (terms[1] - HALF + convert(site.y, np.float32)) * head.y_stride
    width = terms[2] * terms[2] * head.priors[2 * site.anchor]
    _from_centre(site, x, y, width, terms[3] * terms[3] * head.priors[2 * site.anchor + 1])


@kernel
def cell_fractions(head: HeadState, site: Site, terms: Span[F32]) -> None:
    """Darknet's: where in its cell the centre is, and the log of a factor for the anchor's size."""
    for index in range(2):
        fraction = sigmoid(terms[index]) if head.is_sigmoid else terms[index]
        terms[index] = (fraction - HALF) * head.cell_scale + HALF
    x = (terms[0] + convert(site.x, np.float32)) * head.x_stride
    y = (terms[1] + convert(site.y, np.float32)) * head.y_stride
    width = math.exp(terms[2]) * head.priors[2 * site.anchor]
    _from_centre(site, x, y, width, math.exp(terms[3]) * head.priors[2 * site.anchor + 1])


@kernel
def centre_and_size(head: HeadState, site: Site, terms: Span[F32]) -> None:
    """For boxes that arrive decoded, the stride is 1, or the model's size if they are normalised."""
    x, y = terms[0] * head.x_stride, terms[1] * head.y_stride
    _from_centre(site, x, y, terms[2] * head.x_stride, terms[3] * head.y_stride)


@kernel
def corners(head: HeadState, site: Site, terms: Span[F32]) -> None:
    left, top = terms[0] * head.x_stride, terms[1] * head.y_stride
    _from_corners(site, left, top, terms[2] * head.x_stride, terms[3] * head.y_stride)


@kernel
def corner_and_size(head: HeadState, site: Site, terms: Span[F32]) -> None:
    terms[2], terms[3] = terms[0] + terms[2], terms[1] + terms[3]
    corners(head, site, terms)


@kernel
def centre_and_size_logits(head: HeadState, site: Site, terms: Span[F32]) -> None:
    for index in range(4):
        terms[index] = sigmoid(terms[index])
    centre_and_size(head, site, terms)


@kernel
def deltas(head: HeadState, site: Site, terms: Span[F32]) -> None:
    """A shift of the prior's centre, and the log of a factor for its size."""
    x, y, width, height = prior_of(head, site)
    terms[0] = terms[0] * head.centre_variance * width + x
    terms[1] = terms[1] * head.centre_variance * height + y
    across, down = terms[2] * head.size_variance, terms[3] * head.size_variance
    terms[2] = math.exp(head.clamp if across > head.clamp else across) * width
    terms[3] = math.exp(head.clamp if down > head.clamp else down) * height
    centre_and_size(head, site, terms)


@fused
def _around_prior(head: HeadState, site: Site, distances: Vector) -> None:
    """The distances are in the prior's size, and that is in pixels. NaN stays NaN."""
    x, y, width, height = prior_of(head, site)
    left = larger(head.near_edge, x - distances[0] * width)
    top = larger(head.near_edge, y - distances[1] * height)
    right = smaller(head.right_edge, x + distances[2] * width)
    _from_corners(site, left, top, right, smaller(head.bottom_edge, y + distances[3] * height))


@kernel
def prior_distances(head: HeadState, site: Site, terms: Span[F32]) -> None:
    _around_prior(head, site, terms)


@kernel
def prior_distributions(head: HeadState, site: Site, terms: Span[F32]) -> None:
    _around_prior(head, site, _means_of_any_length(terms, head.boxes.count // 4))


@kernel
def prior_offsets(head: HeadState, site: Site, terms: Span[F32]) -> None:
    """A shift of the prior's centre, and a size, in pixels."""
    x, y, _, _ = prior_of(head, site)
    _from_centre(site, x + terms[0], y + terms[1], terms[2], terms[3])
