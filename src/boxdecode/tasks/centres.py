"""Peaks of a heat map."""

from dataclasses import replace

import numpy as np

from boxdecode.abi.spans import blank_span
from boxdecode.abi.stages import HeatMap
from boxdecode.tasks.base import Mount, TaskPlan
from boxdecode.tensors.fields import new_field


class LocalPeaks(TaskPlan):
    """Its sieve drops a candidate that a neighbouring cell outdoes, so the map is never pooled."""

    def mount(self, mount: Mount) -> None:
        heat = mount.recipe.levels[0].channels["scores"]
        field = new_field(mount.binding, replace(heat, count=1, anchor_step=heat.step), heat.count)
        mount.state = HeatMap(field, blank_span(np.float32, 1))
        mount.sieve_before_nms("keep_peak")
