"""Sort proposals into pyramid levels, each with a quota."""

import numpy as np

from boxdecode.abi.job import LEVELS, Job, Site
from boxdecode.abi.stages import Quotas
from boxdecode.compiler.decorators import kernel
from boxdecode.compiler.vectors import fill_bytes, lround, view


@kernel
def fit_level(quotas: Quotas, job: Job, site: Site, slot: int) -> bool:
    """A box over its level's quota has entered NMS all the same, and goes on suppressing."""
    if job.sieved == 0:
        fill_bytes(quotas.counts, 0, 4 * LEVELS, 0)
    area, level = lround(site.width * site.height), 0
    for index in range(LEVELS - 1):
        level += area >= quotas.areas[index]
    if quotas.counts[level] == quotas.quota:
        return False
    quotas.counts[level] += 1
    view(job.outputs[quotas.output].data, np.int32)[slot] = level
    return True
