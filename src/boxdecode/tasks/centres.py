"""Peaks of a heat map."""

from dataclasses import replace

from boxdecode.tasks.base import Mount, TaskPlan


class LocalPeaks(TaskPlan):
    """Its sieve drops a candidate that a neighbouring cell outdoes, so the map is never pooled."""

    def mount(self, mount: Mount) -> None:
        heat = mount.recipe.levels[0].channels["scores"]
        mount.sieve_before_nms("keep_peak", replace(heat, count=1, anchor_step=heat.step), heat.count)
