"""Oriented boxes: one more channel, the angle, and NMS by ProbIoU."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.abi.spans import blank_span, span
from boxdecode.abi.stages import LEAST_SPREAD_POWER, PROBIOU_EPSILON, SPREAD_SIZES, Gaussian, Rotations
from boxdecode.enums import Mode, Profile
from boxdecode.errors import BoxDecodeError
from boxdecode.families.recipe import Recipe, refuse_on_device
from boxdecode.params import Params
from boxdecode.tasks.base import Mount, TaskPlan
from boxdecode.tensors.port import Port
from boxdecode.tensors.spec import TensorSpec
from boxdecode.transform import Transform

_DEVICE_CLASSES = 256  # for YOLO26
_MOST_CHAINS = 2**13
ANGLE_DOUBT = "YOLO26's heads come with the angle before a sigmoid or in raw radians; give 'sigmoid' or 'raw'"


def _distance_limit(iou: Any) -> float:
    """ProbIoU is `1 - sqrt(1 - exp(-distance) + epsilon)`, and no distance is under epsilon."""
    limit = 0 if iou is None else -math.log(1 + PROBIOU_EPSILON - (1 - iou) ** 2)
    return limit if limit > PROBIOU_EPSILON else 0


class Oriented(TaskPlan):
    """Its sieve turns each candidate and suppresses, in place of the NMS of upright boxes."""

    name, role, options = "xywhr", "angle", ("angle",)
    is_geometry = True

    def __init__(self, params: Params, ports: Sequence[Port]) -> None:
        super().__init__(params, ports)
        self._is_decoded = params.profile in (Profile.DECODED_V1, Profile.SELECTED_V1)
        self._is_vendors_yolo26 = params.profile == Profile.YOLO26_V1 and params.mode == Mode.DEVICE
        self.has_strict_threshold = self._is_vendors_yolo26
        if self._is_vendors_yolo26 and (iou := params.nms_iou_threshold) not in ("auto", None, 0):
            refuse_on_device(params, "nms_iou_threshold", f"got {iou}; the device runs no NMS for this model")
        if self._is_vendors_yolo26 and (count := params.num_classes) > _DEVICE_CLASSES:
            refuse_on_device(params, "num_classes", f"got {count}; the device takes up to {_DEVICE_CLASSES}")

    def with_rules(self, params: Params) -> Params:
        if self._is_decoded and params.angle == "sigmoid":
            raise checks.refusal("angle", "sigmoid", "decoded boxes come with radians, so leave it out")
        if self._is_vendors_yolo26:
            params = replace(params, nms_iou_threshold=None, multi_label=True)
        elif params.profile == Profile.YOLO26_V1 and not params.angle:
            raise BoxDecodeError("angle", ANGLE_DOUBT)
        if params.transform:
            self.check_transform(params.transform)
        elif size := params.original_image_size:
            self.check_transform(Transform.fit(size, params.model_input_size, str(params.resize)))
        return replace(
            params, angle=params.angle or ("sigmoid" if params.profile == Profile.YOLO_DFL_V1 else "raw")
        )

    def check_transform(self, transform: Transform) -> None:
        """A letterbox makes each side whole, so its scales may differ by a model pixel a side."""
        (x, y), (width, height) = transform.scale, transform.image_size
        if abs(x - y) > min(1 / width + 1 / height, 0.1 * min(x, y)):
            reason = f"x is scaled by {x:.4g} and y by {y:.4g}, so an oriented box would not stay a rectangle"
            raise BoxDecodeError("resize", f"{reason}; scale both axes alike")

    def width(self, own_port: Port | None) -> int:
        return 1

    @property
    def output(self) -> TensorSpec:
        return self.spec("float32", 5)

    def _candidates(self, recipe: Recipe) -> int:
        """The most that NMS may see."""
        labels = self.params.num_classes if self.params.multi_label else 1
        return 0 if self.params.nms_iou_threshold is None else recipe.anchor_count * labels

    def scratch_bytes(self, recipe: Recipe) -> int:
        return ctypes.sizeof(Gaussian) * self._candidates(recipe) + 4 * _MOST_CHAINS

    def mount(self, mount: Mount) -> None:
        job, candidates = mount.job, self._candidates(mount.recipe)
        limit = _distance_limit(self.params.nms_iou_threshold)
        job.suppresses = False
        if self._is_vendors_yolo26:  # It keeps negative sizes.
            job.keeps_all = True
        spreads = 2.0 ** (LEAST_SPREAD_POWER + 2 * np.arange(1, SPREAD_SIZES + 1))
        mount.state = Rotations(
            mount.output,
            span(mount.fields("angle")),
            blank_span(np.float32, 1),
            is_sigmoid=self.params.angle == "sigmoid",
            turns_about_cell=not self._is_decoded,
            limit=limit,
            # Past this ratio, the distance's second term alone is over the limit. 1% is for rounding.
            spread_ratio=1.01 * (math.exp(2 * limit) + math.sqrt(math.expm1(4 * limit))) ** 2,
            # Like boxes overlap within sqrt(8 * limit * spread), so a little over that makes a cell.
            cells_per_pixel=span(1 / np.sqrt(16 * (limit or 1) * spreads)),
            newest=blank_span(np.int32, min(1 << (candidates // 8).bit_length(), _MOST_CHAINS)),
            seen=blank_span(Gaussian, candidates, zeroed=False),
        )
        mount.sieve("orient")
