"""One plan's compiled kernels and scratch."""

from collections.abc import Callable
from ctypes import addressof
from functools import partial
from typing import Any

from boxdecode.checks import Size
from boxdecode.engine.assembly import new_job, new_pose
from boxdecode.engine.binding import Wiring
from boxdecode.errors import BoxDecodeError
from boxdecode.jit.compiler import entry
from boxdecode.kernels.bind import bind
from boxdecode.kernels.job import Axis
from boxdecode.kernels.keypoints import publish_keypoints
from boxdecode.kernels.select import select
from boxdecode.params import Task
from boxdecode.plan import Plan
from boxdecode.transform import Transform, checked_transform

_REMEMBERED_SIZES = 256


class Engine:
    """For one thread at a time. The arrays given to `bind` must stay alive until the frame is done."""

    def __init__(self, plan: Plan, wiring: Wiring) -> None:
        self.plan, self.wiring = plan, wiring
        self.binding = wiring.binding(plan)
        self.job = new_job(plan, self.binding)
        self.transform: Transform | None = None
        self._fitted: dict[Size, Transform] = {}

        self.bind: Callable[[int, int], int] = partial(
            entry(bind, release_gil=False), addressof(self.binding)
        )
        self.select: Callable[[], int] = partial(entry(select), addressof(self.job))
        self.publish_keypoints: Callable[[], None] | None = None
        if plan.params.task == Task.POSE:
            self._pose = new_pose(plan)
            self.publish_keypoints = partial(
                entry(publish_keypoints), addressof(self.job), addressof(self._pose)
            )

    def _fit(self, image_size: Any) -> Transform:
        is_plain = (
            type(image_size) is tuple
            and len(image_size) == 2
            and type(image_size[0]) is type(image_size[1]) is int
        )
        fitted = self._fitted.get(image_size) if is_plain else None
        if fitted is None:
            if len(self._fitted) == _REMEMBERED_SIZES:
                self._fitted.clear()
            params = self.plan.params
            fitted = Transform.fit(image_size, params.model_input_size, str(params.resize))
            self._fitted[fitted.image_size] = fitted
        return fitted

    def aim(self, image_size: Size | None, transform: Transform | None) -> Transform:
        """Set the image whose pixels the next results are in."""
        if transform is None:
            transform = self._fit(image_size)
        elif image_size is not None:
            raise BoxDecodeError(
                "transform", "it holds the image's size, so give no image or image_size with it"
            )
        if transform is not self.transform:
            checked_transform("transform", transform)
            sizes = transform.image_size
            contents = transform.content_size
            offsets = transform.offset
            self.job.x_axis = Axis(offsets[0], sizes[0] / contents[0], sizes[0])
            self.job.y_axis = Axis(offsets[1], sizes[1] / contents[1], sizes[1])
            self.transform = transform
        return transform
