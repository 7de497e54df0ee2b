"""Region proposals: how each kind of first stage selects them, and how a second stage refines them."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boxdecode import checks
from boxdecode.abi.job import LEVELS, HeadState
from boxdecode.abi.spans import blank_span, span
from boxdecode.abi.stages import Quotas
from boxdecode.params import Params
from boxdecode.tasks.base import Mount, TaskPlan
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
        mount.sieve_before_nms("clip_proposal", mount.recipe.levels[0].channels["boxes"], 1)


class Refinement(TaskPlan):
    """Its sieve moves a proposal by the deltas of the candidate's class, and clips it."""

    has_strict_threshold = True

    def mount(self, mount: Mount) -> None:
        deltas = mount.recipe.levels[0].channels["deltas"]
        mount.sieve_before_nms("refine_proposal", deltas, self.params.num_classes)
