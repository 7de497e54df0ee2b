"""Keypoints: of a person's pose, or a face's landmarks."""

from collections.abc import Sequence

import numpy as np

from boxdecode.abi.spans import blank_span, span
from boxdecode.abi.stages import Points
from boxdecode.families.recipe import refuse_on_device
from boxdecode.params import Params
from boxdecode.tasks.base import Mount, Stage, TaskPlan
from boxdecode.tensors.port import Port
from boxdecode.tensors.spec import TensorSpec

_DEVICE_KEYPOINTS = 17


class Keypoints(TaskPlan):
    """Each kept box's points, placed by the family's `KeypointRule`."""

    name = role = "keypoints"
    options = ("pose_classes",)
    is_geometry = True

    def __init__(self, params: Params, ports: Sequence[Port]) -> None:
        super().__init__(params, ports)
        if params.keypoints > _DEVICE_KEYPOINTS:
            refuse_on_device(
                params, "keypoints", f"got {params.keypoints}; the device takes up to {_DEVICE_KEYPOINTS}"
            )

    def width(self, own_port: Port | None) -> int:
        if own_port and own_port.channels == 2 * self.params.keypoints:
            reason = "got two channels a keypoint; the device needs a third, visibility"
            refuse_on_device(self.params, own_port.field, reason)
            return own_port.channels
        return 3 * self.params.keypoints

    @property
    def output(self) -> TensorSpec:
        return self.spec("float32", self.params.keypoints, 3)

    def mount(self, mount: Mount) -> Stage:
        fields, keypoints = mount.fields("keypoints"), self.params.keypoints
        posed = self.params.pose_classes
        has_points = np.isin(np.arange(0 if posed is None else self.params.num_classes), posed or ())
        mount.state = Points(
            mount.output,
            span(fields),
            keypoints=keypoints,
            channels=fields[0].count // keypoints,
            values=blank_span(np.float32, fields[0].count),
            has_points=span(has_points.view(np.uint8)),
            **vars(mount.recipe.keypoint_rule),
        )
        return mount.kernel("blend_keypoints" if mount.job.blend.members.size else "publish_keypoints")
