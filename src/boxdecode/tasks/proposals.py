"""Region proposals: how each kind of first stage selects them, and how a second stage refines them."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boxdecode import checks
from boxdecode.abi.job import BATCH, LEVELS, HeadState, new_queue
from boxdecode.abi.spans import blank_span, span
from boxdecode.abi.stages import Quotas, Regions
from boxdecode.families.recipe import Recipe
from boxdecode.params import Params
from boxdecode.tasks.base import Mount, TaskPlan
from boxdecode.tensors.fields import new_field
from boxdecode.tensors.port import Port
from boxdecode.tensors.spec import TensorSpec


def pyramid_level(area: int) -> int:
    # The float32 step and the 1e-6 are specified, and a simpler formula could move a boundary.
    octaves = float(np.float32(math.log2(math.sqrt(area) / 224.0)))
    return min(max(math.floor(octaves + 4.0 + 1e-6), 2), 5) - 2


def _least_area(level: int) -> int:
    return bisect_left(range(2**24), level, lo=1, key=pyramid_level)


_LEVEL_AREAS = checks.frozen(np.array([_least_area(level) for level in range(1, LEVELS)], np.float32))


class Proposals(TaskPlan):
    """Its sieve gives each box a pyramid level, and drops it if that level is full."""

    name, options = "level", ("rcnn_per_level_topk",)

    def __init__(self, params: Params, ports: Sequence[Port]) -> None:
        super().__init__(params, ports)
        quota = params.rcnn_per_level_topk
        if quota and params.max_detections != LEVELS * quota:
            rule = f"with rcnn_per_level_topk={quota}, give {LEVELS * quota}"
            raise checks.refusal("max_detections", params.max_detections, rule)
        self.needs_float_boxes = quota > 0

    @property
    def output(self) -> TensorSpec:
        return self.spec("int32")

    def mount(self, mount: Mount) -> None:
        quota = self.params.rcnn_per_level_topk or self.params.max_detections
        mount.state = Quotas(mount.output, span(_LEVEL_AREAS), blank_span(np.int32, LEVELS), quota)
        mount.sieve("fit_level")


class BestOfLevels(TaskPlan):
    """Each head offers its best anchors. Its sieve clips them, and they suppress only within their head."""

    options = ("candidates_per_level",)

    def with_rules(self, params: Params) -> Params:
        return replace(params, candidates_per_level=params.candidates_per_level or 1000)

    def mount(self, mount: Mount) -> None:
        quota, heads = self.params.candidates_per_level or 0, mount.job.heads
        for head in (HeadState * heads.size).from_address(heads.address):
            head.gate.quota = quota if head.gate.anchors > quota else 0
        mount.state = mount.job  # It has none of its own.
        mount.sieve_before_nms("clip_proposal")


class Refinement(TaskPlan):
    """Its pipeline moves each proposal by the deltas of each class that passes, and clips it."""

    has_strict_threshold = True

    def _pairs(self, recipe: Recipe) -> int:
        """The most that may pass, and one more. A row's scores add up to 1."""
        labels = min(self.params.num_classes - 1, int(1.01 / max(self.params.least_threshold, 1e-9)))
        return recipe.anchor_count * (labels if self.params.multi_label else 1) + 1

    def scratch_bytes(self, recipe: Recipe) -> int:
        return 2**14 + 17 * self._pairs(recipe) + 4 * BATCH * self.params.num_classes

    def mount(self, mount: Mount) -> None:
        classes = self.params.num_classes
        mount.state = Regions(
            new_field(mount.binding, mount.recipe.levels[0].channels["deltas"], classes),
            shift=(classes - 1).bit_length(),
            queue=new_queue(self._pairs(mount.recipe)),
            rows=blank_span(np.float32, BATCH * mount.job.row.size),
            terms=blank_span(np.float32, 12 * BATCH),
            batch=blank_span(np.int64, BATCH),
        )
        mount.select = mount.kernel("select_regions")
