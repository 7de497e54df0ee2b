"""`ExecutionContext`: run a plan into the caller's buffers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.engine.runner import Engine
from boxdecode.engine.wiring import Wiring
from boxdecode.errors import BoxDecodeError
from boxdecode.planning.plan import Plan
from boxdecode.tensors.packing import as_bytes
from boxdecode.transform import Transform

_LISTS = (tuple, list)


def _as_arrays(field: str, tensors: tuple[Any, ...]) -> tuple[Array, ...]:
    return tuple(
        np.asarray(tensor) if isinstance(tensor, np.ndarray) else as_bytes(f"{field}[{index}]", tensor)
        for index, tensor in enumerate(tensors)
    )


class ExecutionContext:
    """All the scratch and compiled code that a plan needs. Give each thread its own.

    Args:
        plan: what `check_inference` returned, or a decoder's `plan`.

    Example:
        context = bd.ExecutionContext(plan)
    """

    def __init__(self, plan: Plan) -> None:
        if not isinstance(plan, Plan):
            raise checks.refusal("plan", plan, "give the Plan that check_inference() returned")
        self.plan = plan
        self._engine = engine = Engine(plan, Wiring.direct(plan))
        size = plan.params.original_image_size
        self._transform = plan.params.transform or (engine.aim(size, None) if size else None)
        # Not a lock: after an interrupt, a call could not tell whether it had one to release.
        self._calls_inside: set[object] = set()
        self._stages = [
            stage
            for task, mount in zip(plan.tasks, engine.mounts, strict=True)
            if (stage := task.mount(mount))
        ]
        engine.follow_mounts()

    def execute(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Array],
        *,
        image_size: Size | None = None,
        transform: Transform | None = None,
    ) -> int:
        """Decode one frame into your buffers, and return the count. Unused slots are zeroed.

        It releases the GIL, allocates no array, copies no tensor and starts no thread. If it refuses, the
        buffers are untouched.

        Args:
            inputs: an array or bytes for each port, as `plan.inputs` describes it.
            outputs: the buffers to fill, as `plan.allocate_outputs()` makes them.
            image_size: the original's (width, height), for this call alone.
            transform: how it was fitted to the model, for this call alone.

        Example:
            count = bd.ExecutionContext(plan).execute(plan.split(device_buffer), buffers)
        """
        engine = self._engine
        inputs = tuple(inputs) if type(inputs) in _LISTS else checks.items("inputs", inputs, "a list")
        outputs = tuple(outputs) if type(outputs) in _LISTS else checks.items("outputs", outputs, "a list")
        if image_size is None and transform is None:
            transform = self._transform
            if transform is None:
                raise BoxDecodeError("image_size", "the plan has no original_image_size, so give one")
        call, calls_inside = object(), self._calls_inside
        try:
            calls_inside.add(call)
            if len(calls_inside) > 1:
                raise BoxDecodeError("context", "another thread is using it; give each thread its own")
            if image_size is not None or transform is not engine.transform:
                engine.aim(image_size, transform)
            if engine.bind(id(inputs), id(outputs)):  # Perhaps some are buffers of another kind.
                inputs, outputs = _as_arrays("inputs", inputs), _as_arrays("outputs", outputs)
                if fault := engine.bind(id(inputs), id(outputs)):
                    raise engine.wiring.refusal(fault, engine.binding, inputs, outputs)
            count = engine.select()
            for stage in self._stages:
                stage()
            calls_inside.discard(call)  # Not in a `finally`, which an interrupt could cut short.
        except BaseException:
            calls_inside.discard(call)
            raise
        return count

    def __reduce__(self) -> tuple[Any, ...]:
        return ExecutionContext, (self.plan,)
