"""An engine with output buffers of its own, which it copies into `Detections`."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from boxdecode.abi.binding import Fault
from boxdecode.abi.job import BOXES, CLASS_IDS, SCORES, TASK_OUTPUTS, Suspicion
from boxdecode.checks import Array, Size
from boxdecode.engine.runner import Engine
from boxdecode.engine.wiring import Slot, Wiring
from boxdecode.enums import Profile, ScoreActivation
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.intake import Ending, Intake
from boxdecode.exports.matching.numbers import SURELY_PIXELS
from boxdecode.planning.plan import Plan
from boxdecode.records import record
from boxdecode.results.detections import Detections
from boxdecode.results.features import Features
from boxdecode.results.names import frozen_names
from boxdecode.tensors.quantization import PROBABILITY_LIMIT
from boxdecode.transform import Transform

_SAME_BYTES = int(Fault.SAME_BYTES)
_unmoved = lru_cache(Transform)


def _features(xy: Array, scores: Array, descriptors: Array, image_size: Size, *_of_boxes: Any) -> Any:
    return Features(xy, scores, descriptors, image_size)


@record
class Setup:
    """A plan, and all else that turns a call's arrays into `Detections`."""

    plan: Plan
    wiring: Wiring
    names: Mapping[int, str] | None = None
    num_classes: int | None = None  # Selected rows do not show it.
    intake: Intake | None = None
    ending: Ending | None = None
    is_in_image_pixels: bool = False

    @property
    def rows_vary(self) -> bool:
        return self.intake is not None and self.intake.rows_vary


class Worker(Engine):
    """An engine for one thread of a `Decoder`."""

    def __init__(self, setup: Setup) -> None:
        plan, wiring = setup.plan, setup.wiring
        params, (boxes, *common) = plan.params, plan.outputs[:TASK_OUTPUTS]
        columns = [task.buffer for task in plan.tasks if task.name]
        specs = [replace(boxes, dtype=np.dtype(np.float32)), *common, *columns]
        super().__init__(plan, replace(wiring, outputs=[Slot.like("results", spec) for spec in specs]))
        self._buffers = tuple(np.empty(spec.shape, spec.dtype) for spec in specs)
        self._names, self._num_classes = frozen_names(setup.names), setup.num_classes
        self._intake, self._ending, self._rows = deepcopy(setup.intake), setup.ending, self.job.anchor_limit
        self._is_in_image_pixels = setup.is_in_image_pixels
        self.job.gives_corners, self.job.clears_tails = True, False
        if params.score_activation == ScoreActivation.IDENTITY:
            self.job.probability_limit = PROBABILITY_LIMIT
        if params.normalized:
            self.job.coordinate_limit = SURELY_PIXELS * params.model_input_size[0]
        self._collectors = []
        for task, mount in zip(plan.tasks, self.mounts, strict=True):
            if task.name:
                self._collectors.append((task.name, task.collector(mount, self._buffers[mount.output])))
            else:
                task.mount(mount)
        self.follow_mounts()
        gives_features = params.profile == Profile.SUPERPOINT_V1
        self._result: Callable[..., Detections] = _features if gives_features else Detections

    def _fit(self, image_size: Size) -> Transform:
        """A file's own transform takes the place of a resize."""
        own = self.plan.params.transform
        if own and image_size != own.image_size:
            raise BoxDecodeError("transform", f"it is for an image of {own.image_size}, not {image_size}")
        return own or super()._fit(image_size)

    def run(
        self, arrays: tuple[Any, ...], image_size: Size | None, transform: Transform | None
    ) -> Detections | None:
        """None if the arrays are not the ones planned for."""
        buffers, rows = self._buffers, self._rows
        if self._intake:
            if not (taken := self._intake.take(arrays)):
                return None
            arrays, rows = taken
            self.job.anchor_limit = rows
        if fault := self.bind(id(arrays), id(buffers)):
            if fault == _SAME_BYTES:
                raise self.wiring.refusal(fault, self.binding, arrays, ())
            return None
        if self._ending:
            self.job.anchor_limit = self._ending.rows(arrays, rows)
        if self._is_in_image_pixels:
            image_size, transform = None, _unmoved(self.aim(image_size, transform).image_size)
        transform = self.aim(image_size, transform)
        count = self.select()
        if self.job.suspect_head >= 0:
            raise self._complaint()
        columns = {}
        for name, collect in self._collectors:
            columns[name] = collect(count, transform)
        return self._result(
            buffers[BOXES][:count].copy(),
            buffers[SCORES][:count].copy(),
            buffers[CLASS_IDS][:count].copy(),
            transform.image_size,
            self._names,
            self._num_classes,
            columns,
        )

    def _suspect_field(self) -> str:
        recipe = self.plan.recipe
        role = {
            Suspicion.OBJECTNESS: "extra",
            Suspicion.SCORE: "scores",
            Suspicion.CLASS_ID: "extra",
            Suspicion.COORDINATE: "boxes",
        }[Suspicion(self.job.suspicion)]
        port = recipe.levels[self.job.suspect_head].channels[role].port
        given, _offset = self.wiring.places[port.index]
        return self.wiring.inputs[given].name

    def _complaint(self) -> BoxDecodeError:
        """What the frame showed to be wrong with its tensors."""
        params, field, value = self.plan.params, self._suspect_field(), self.job.suspect_value
        if self.job.suspicion == Suspicion.CLASS_ID:
            reason = f"a row's class id is {value:g}, not from 0 to {params.num_classes - 1}"
            return BoxDecodeError(field, f"{reason}; check num_classes")
        if self.job.suspicion == Suspicion.COORDINATE:
            reach = value / params.model_input_size[0]
            return BoxDecodeError(field, f"its boxes are read as normalised, but one reaches {reach:g}")
        return BoxDecodeError(field, f"its scores are read as probabilities, but one is {value:g}")
