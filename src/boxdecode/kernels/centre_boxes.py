"""CenterNet's two box formulas."""

import numpy as np

from boxdecode.abi.job import HeadState, Site
from boxdecode.abi.spans import F32, Span
from boxdecode.compiler.decorators import kernel
from boxdecode.compiler.vectors import convert
from boxdecode.kernels.boxes import centre_and_size, distances


@kernel
def distances_in_pixels(head: HeadState, site: Site, terms: Span[F32]) -> None:
    for index in range(4):
        terms[index] /= head.y_stride if index & 1 else head.x_stride
    distances(head, site, terms)


@kernel
def offset_and_size(head: HeadState, site: Site, terms: Span[F32]) -> None:
    terms[0] += convert(site.x, np.float32)
    terms[1] += convert(site.y, np.float32)
    centre_and_size(head, site, terms)
