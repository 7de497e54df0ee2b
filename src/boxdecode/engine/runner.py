"""One plan's kernels and scratch."""

import os
import warnings
from collections.abc import Callable
from ctypes import addressof
from functools import partial
from pathlib import Path

from boxdecode import checks
from boxdecode.abi.job import TASK_OUTPUTS, Axis, Job
from boxdecode.checks import Size
from boxdecode.engine.assembly import new_job
from boxdecode.engine.wiring import Wiring
from boxdecode.errors import BoxDecodeError
from boxdecode.kernel_table import load_kernel
from boxdecode.planning.plan import Plan
from boxdecode.tasks.base import Mount
from boxdecode.transform import Transform, checked_transform

_REMEMBERED_SIZES = 256
_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


def _select_and_warn(select: Callable[[], int], job: Job, wiring: Wiring) -> int:
    """Says once that a bound has failed, since earlier frames may have relied on it."""
    count = select()
    if job.refuted_port >= 0 and job.skips_cells:
        name = wiring.inputs[wiring.places[job.refuted_port][0]].name
        reason = f"{name} contradicts its class scores, so from this frame on no cell is skipped"
        mend = "earlier frames may lack objects; check that tensor's order and scale, or turn skip_cells off"
        try:
            warnings.warn(f"{reason}; {mend}", RuntimeWarning, skip_file_prefixes=(_PACKAGE,))
        except RuntimeWarning:
            job.skips_cells = False
            raise
        job.skips_cells = False  # Only now, so that after an interrupt the next frame says it.
    return count


class Engine:
    """For one thread at a time. The arrays given to `bind` must stay alive until the frame is done."""

    def __init__(self, plan: Plan, wiring: Wiring) -> None:
        self.plan, self.wiring = plan, wiring
        self.binding = wiring.binding(plan)
        self.job = new_job(plan, self.binding)
        self.transform: Transform | None = None
        self._fitted: dict[Size, Transform] = {}

        binding, job = addressof(self.binding), addressof(self.job)
        self.bind: Callable[[int, int], int] = partial(load_kernel("bind"), binding)
        self.select: Callable[[], int] = partial(load_kernel("select"), job)
        if plan.bounds:
            self.select = partial(_select_and_warn, self.select, self.job, wiring)
        outputs = range(TASK_OUTPUTS, TASK_OUTPUTS + len(plan.tasks))
        self.mounts = [Mount(plan.recipe, self.job, self.binding, output) for output in outputs]

    def follow_mounts(self) -> None:
        """Once the tasks are mounted: one may have brought a pipeline of its own."""
        self.select = next((mount.select for mount in self.mounts if mount.select), self.select)

    def _fit(self, image_size: Size) -> Transform:
        if len(self._fitted) == _REMEMBERED_SIZES:
            self._fitted.clear()
        params = self.plan.params
        self._fitted[image_size] = Transform.fit(image_size, params.model_input_size, str(params.resize))
        return self._fitted[image_size]

    def aim(self, image_size: Size | None, transform: Transform | None) -> Transform:
        """Set the image whose pixels the next results are in."""
        if transform is None:
            size = checks.size("image_size", image_size)
            transform = self._fitted.get(size) or self._fit(size)
        elif image_size is not None:
            raise BoxDecodeError("transform", "it holds the image's size, so give no image or image_size too")
        if transform is not self.transform:
            checked_transform("transform", transform)
            for task in self.plan.tasks:
                task.check_transform(transform)
            (width, height), (left, top) = transform.image_size, transform.offset
            columns, rows = transform.content_size
            self.transform = None  # If an interrupt leaves the axes half set, the next call sets them anew.
            self.job.x_axis = Axis(left, width / columns, width)
            self.job.y_axis = Axis(top, height / rows, height)
            self.transform = transform
        return transform
