"""Run a plan into `Detections`, for any number of threads."""

from collections.abc import Mapping
from ctypes import addressof
from dataclasses import replace
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Size
from boxdecode.engine import Engine
from boxdecode.engine.basis import new_basis
from boxdecode.engine.binding import Slot, Wiring
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.evidence import PROBABILITY_LIMIT, SURELY_PIXELS, not_a_probability
from boxdecode.jit.compiler import entry
from boxdecode.kernels.bind import Fault
from boxdecode.kernels.job import Rule, Suspicion
from boxdecode.kernels.masks import fill_crops, measure_crops
from boxdecode.kernels.upsample import CROP_FIELDS, LANES, paint
from boxdecode.params import ScoreActivation, Task
from boxdecode.plan import Plan
from boxdecode.planning.admission import CLASS_LIMIT
from boxdecode.results.detections import Detections
from boxdecode.results.masks import MaskLogits, samplings
from boxdecode.tensors.spec import TensorSpec
from boxdecode.transform import Transform

_SAME_BYTES = int(Fault.SAME_BYTES)


class _Worker(Engine):
    """An engine with its own output buffers. For masks, the fifth lists crops instead of pixels."""

    def __init__(self, plan: Plan, wiring: Wiring) -> None:
        specs = [replace(plan.outputs[0], dtype=np.dtype(np.float32)), *plan.outputs[1:]]
        self.has_masks = plan.params.task == Task.SEGMENTATION
        if self.has_masks:
            specs[-1] = TensorSpec((plan.params.max_detections, CROP_FIELDS), np.dtype(np.int64))
        super().__init__(plan, replace(wiring, outputs=[Slot.like("results", spec) for spec in specs]))
        self.buffers = tuple(np.empty(spec.shape, spec.dtype) for spec in specs)
        self.job.gives_corners, self.job.clears_tails = True, False
        if plan.params.score_activation == ScoreActivation.IDENTITY:
            self.job.probability_limit = PROBABILITY_LIMIT
        if plan.params.normalized:
            self.job.coordinate_limit = SURELY_PIXELS * plan.params.model_input_size[0]
        if self.has_masks:
            self._basis = new_basis(plan, self.binding)
            self._measure, self._fill = entry(measure_crops), entry(fill_crops)
            entry(paint)  # So that the first use of a mask does not compile.

    def masks(self, count: int, transform: Transform) -> MaskLogits:
        sizes = self.plan.params.model_input_size, (self._basis.width, self._basis.height)
        columns, rows = samplings(transform, *sizes)
        job, basis = addressof(self.job), addressof(self._basis)
        total = self._measure(job, basis, addressof(columns), addressof(rows))
        checks.within_byte_limit("max_detections", 4 * total, "this frame's mask logits", "lower it")
        logits = np.empty(total + LANES, np.float32)
        logits[total:] = 0
        self._fill(job, basis, id(logits), logits.size)
        return MaskLogits(self.buffers[4][:count].copy(), logits, transform, *sizes)

    def complaint(self) -> BoxDecodeError:
        """What the frame showed to be wrong with its tensors."""
        job, channels, params = (
            self.job,
            self.plan.recipe.levels[self.job.suspect_head].channels,
            self.plan.params,
        )
        gated = "extra" if self.plan.recipe.rule == Rule.OBJECTNESS else "scores"
        role = (gated, "scores", "extra", "boxes")[job.suspicion]
        field = self.wiring.inputs[self.wiring.places[channels[role].port.index][0]].name
        if job.suspicion == Suspicion.CLASS_ID:
            reason = f"a row's class id is {job.suspect_value:g}, not from 0 to {params.num_classes - 1}"
            return BoxDecodeError(field, f"{reason}; check num_classes and names")
        if job.suspicion == Suspicion.COORDINATE:
            reach = job.suspect_value / params.model_input_size[0]
            reason = f"its boxes are read as normalised, but one reaches {reach:g}"
            return BoxDecodeError(
                field, f"{reason}; give normalized=False, or build the decoder from a real frame"
            )
        return not_a_probability(field, job.suspect_value)


class Pipeline:
    def __init__(self, plan: Plan, wiring: Wiring, names: Mapping[int, str] | None) -> None:
        self.plan, self.wiring, self._names = plan, wiring, names
        self._num_classes = None if plan.params.num_classes == CLASS_LIMIT else plan.params.num_classes
        self._idle = [_Worker(plan, wiring)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Pipeline, (self.plan, self.wiring, self._names)

    def run(
        self, arrays: tuple[Any, ...], image_size: Size | None, transform: Transform | None
    ) -> Detections | None:
        """None if the arrays are not the ones planned for."""
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = _Worker(self.plan, self.wiring)
        try:
            buffers = worker.buffers
            if fault := worker.bind(id(arrays), id(buffers)):
                if fault == _SAME_BYTES:
                    raise worker.wiring.refusal(fault, worker.binding, arrays, ())
                return None
            transform = worker.aim(image_size, transform)
            count = worker.select()
            if worker.job.suspect_head >= 0:
                raise worker.complaint()
            found = Detections(
                buffers[0][:count].copy(),
                buffers[1][:count].copy(),
                buffers[2][:count].copy(),
                transform.image_size,
                self._names,
                self._num_classes,
            )
            if worker.publish_keypoints:
                worker.publish_keypoints()
                found.keypoints = buffers[4][:count].copy()
            elif worker.has_masks:
                found._masks = worker.masks(count, transform)
            elif len(buffers) > 4:
                found.level = buffers[4][:count].copy()
            return found
        finally:
            self._idle.append(worker)
