"""A sample as one reading sees it. Every anchor is decoded, by the kernels that will decode the frames."""

from ctypes import sizeof, string_at
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from boxdecode.abi.job import Site
from boxdecode.checks import Array, Size
from boxdecode.engine.runner import Engine
from boxdecode.engine.wiring import Slot
from boxdecode.enums import Mode
from boxdecode.exports.part import Part
from boxdecode.exports.reading import Reading, Request
from boxdecode.exports.to_plan import plan_reading
from boxdecode.options import CAPACITY_LIMIT, LOGITS
from boxdecode.planning.plan import Plan
from boxdecode.records import record
from boxdecode.samples import correlation, median
from boxdecode.transform import Transform

SURE = 0.25  # the score from which an anchor is taken to see an object
LEADERS = 32  # the best anchors, which are looked at closely
_MARGIN = 2**16  # around the model's frame, so that no keypoint is clipped
_EVERY_ANCHOR = {
    "detection_threshold": 0,
    "nms_iou_threshold": None,
    "multi_label": False,
    "mode": Mode.GENERAL,
    "max_detections": LEADERS,
}


@record
class Decoded:
    """Anchors, best first, with their boxes in model pixels, valid or not."""

    plan: Plan
    sites: Array  # of `Site`
    keypoints: Array | None  # (leaders, keypoints, 2)

    @cached_property
    def boxes(self) -> Array:
        corners = np.stack([self.sites[side] for side in ("left", "top", "right", "bottom")], axis=1)
        finite: Array = np.nan_to_num(corners.astype(float), posinf=2**40, neginf=-(2**40))
        return finite

    @cached_property
    def centres(self) -> Array:
        centres: Array = self.boxes[:, :2] + self.sizes / 2
        return centres

    @cached_property
    def sizes(self) -> Array:
        return np.subtract(self.boxes[:, 2:], self.boxes[:, :2])

    @property
    def scores(self) -> Array:
        return self.sites["score"]

    @property
    def has_priors(self) -> bool:
        return self.plan.recipe.levels[0].priors is not None and not self.plan.recipe.is_anchor_free

    @cached_property
    def objects(self) -> int:
        """How many of the first are sure."""
        return int(np.count_nonzero(self.scores >= SURE))

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """For raw heads: each anchor's own place, and how far it is to the next, in model pixels."""
        places, steps = np.zeros((len(self.sites), 2), order="F"), np.zeros(len(self.sites))
        for number, level in enumerate(self.plan.recipe.levels):
            here = self.sites["head"] == number
            x, y, anchor = (self.sites[name][here] for name in ("x", "y", "anchor"))
            if level.priors is not None and level.has_prior_table:
                rows = (y * level.grid[1] + x) * level.anchors + anchor
                priors, known = level.priors[rows] * (level.strides * 2), level.table_steps
                places[here] = priors[:, :2]
                steps[here] = (
                    np.sqrt(np.abs(priors[:, 2:].prod(axis=1))) / 3 if known is None else known[rows]
                )
            else:
                strides = np.multiply(level.strides, level.prior_step)
                places[here], steps[here] = (np.stack([x, y], axis=1) + 0.5) * strides, strides[0]
        return places, steps


@record
class Trial:
    """What the judge may ask about one reading of a sample. Each answer is worked out when it is needed."""

    request: Request
    reading: Reading

    @cached_property
    def _known(self) -> dict[Part, Array]:
        return {}

    @cached_property
    def _arrays(self) -> tuple[Any, ...]:
        return tuple(output and output.array for output in self.reading.taken or self.request.given)

    @cached_property
    def _rows(self) -> int | None:
        """Of a list, those in use."""
        reading = self.reading
        if reading.given_rows is None:
            return None
        return reading.ending.rows(self._arrays, reading.given_rows) if reading.ending else reading.given_rows

    def all_values(self, part: Part) -> Array:
        """The real values, with a row for each cell. They are large, so they last only as long as a trial."""
        if part not in self._known:
            values = part.output.real_values(part.view)
            self._known[part] = values.reshape(-1, values.shape[-1])
        return self._known[part]

    def values_of(self, part: Part) -> Array:
        """With a row for each anchor in use."""
        values, ids = self.all_values(part), self.reading.levels[0].get("class")
        if ids and len(labels := self.all_values(ids)) == len(values):
            used: Array = values[: self._rows][labels[: self._rows, 0] > -0.5]
            return used
        return values[: self._rows]

    def field(self, word: str) -> str:
        """How a refusal names the tensor with that part. A list's classes are its scores."""
        return (self.reading.columns(word) or self.reading.columns("score"))[0].output.field

    def values(self, word: str) -> Array:
        """Of the finest level."""
        return self.values_of(self.reading.levels[0][word])

    def probabilities(self, word: str, best_of: slice | None = None) -> Array:
        """Of all levels: a row for each anchor, or its best of some channels."""
        levels = [self.values_of(part) for part in self.reading.columns(word)]
        values = np.concatenate([one[:, best_of].max(axis=1) for one in levels] if best_of else levels)
        if self.reading.choices["scores"] == LOGITS:
            np.tanh(np.divide(values, 2, out=values), out=values)
            values += 1
            values /= 2
        return values

    @cached_property
    def is_blank(self) -> bool:
        """Then it shows nothing."""
        if self._rows is not None and self._rows < 2:
            return not self.values("box").any()
        return all(part.output.is_constant or self._is_made(part) for part in self.reading.parts)

    @property
    def lacks_proposals(self) -> bool:
        """A second stage's sample needs none, and then the first call's are still to be judged."""
        return "proposals" in self.reading.levels[0] and not self.values("proposals").any()

    def _is_made(self, part: Part) -> bool:
        return part.output.index >= len(self.request.given)

    @cached_property
    def is_a_networks(self) -> bool:
        """Whether neighbouring cells are alike. Noise and hand-made boxes are no evidence either way."""
        boxes = self.reading.levels[0]["box"]
        values = self.values_of(boxes)
        if values.any(axis=1).mean() < 0.5 if len(values) else True:
            return False
        # Neighbours lie one row apart, or as many as a cell has anchors.
        gaps = (
            [boxes.view.shape[2]] if boxes.view.ndim == 4 else [1, 3, 4, 6][: 4 if boxes.grid[0] == 1 else 1]
        )
        columns = values.T[:: max(values.shape[1] // 8, 1)]
        return any(median([correlation(one[gap:], one[:-gap]) for one in columns]) > 0.3 for gap in gaps)

    @property
    def frame(self) -> Size | None:
        """What the boxes should lie in, if that is known."""
        return (
            self.request.image_size if self.reading.choices.get("image_pixels") else self.request.model_size
        )

    @cached_property
    def decoded(self) -> Decoded:
        plan, wiring = plan_reading(self.request, self.reading, _EVERY_ANCHOR)
        anchors = min(plan.recipe.anchor_count, CAPACITY_LIMIT)
        # Keypoints are published for the leaders alone, and masks not at all.
        specs = [
            replace(spec, shape=(anchors, *spec.shape[1:])) if len(spec.shape) < 3 else spec
            for spec in plan.outputs
        ]
        plan = replace(plan, params=replace(plan.params, max_detections=anchors))
        engine = Engine(plan, replace(wiring, outputs=[Slot.like("trial", spec) for spec in specs]))
        job, buffers = engine.job, tuple(np.empty(spec.shape, spec.dtype) for spec in specs)
        job.keeps_all, job.clears_tails = True, False
        if self._rows is not None:
            job.anchor_limit = self._rows
        if fault := engine.bind(id(self._arrays), id(buffers)):
            raise engine.wiring.refusal(fault, engine.binding, self._arrays, buffers)
        pairs = zip(plan.tasks, engine.mounts, strict=True)
        stages = {task.name: (task.mount(mount), mount.output) for task, mount in pairs if task.is_geometry}
        count = engine.select()
        sites = np.frombuffer(string_at(job.kept.address, count * sizeof(Site)), Site)
        publish_keypoints, output = stages.get("keypoints", (None, 0))
        if not publish_keypoints:
            return Decoded(plan, sites, None)
        job.count = min(count, LEADERS)
        engine.aim(None, Transform((2 * _MARGIN, 2 * _MARGIN), offset=-_MARGIN))
        publish_keypoints()
        return Decoded(plan, sites, buffers[output][: job.count, :, :2] - _MARGIN)
