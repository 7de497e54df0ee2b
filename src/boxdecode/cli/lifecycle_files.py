"""What `decode --save` and `--wire` write: the lifecycle's outputs, and the vendor's payload."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from boxdecode import wire as wire_format
from boxdecode.checks import Array, Size
from boxdecode.decoder.decoder import Decoder
from boxdecode.decoder.described import BufferDecoder
from boxdecode.engine.context import ExecutionContext
from boxdecode.enums import Profile
from boxdecode.planning.plan import Plan
from boxdecode.sources.files import replacing

_OUTPUT_NAMES = ("boxes", "scores", "class_ids", "count", "fifth", "sixth")
_FEATURE_NAMES = ("xy", "scores", "descriptors", "count")


def _payload(plan: Plan, outputs: Sequence[Array]) -> bytes:
    if plan.params.profile == Profile.SUPERPOINT_V1:
        return wire_format.encode_features(outputs)
    per_level = plan.params.rcnn_per_level_topk or plan.params.max_detections
    encoders: dict[str, Callable[[Sequence[Array]], bytes]] = {
        "": wire_format.encode_boxes,
        "keypoints": wire_format.encode_pose,
        "masks": wire_format.encode_masks,
        "masks keypoints": wire_format.encode_masks_and_pose,
        "xywhr": wire_format.encode_oriented,
        "level": partial(wire_format.encode_rcnn, per_level=per_level),
    }
    return encoders[" ".join(task.name for task in plan.tasks)](outputs)


def _write_outputs(plan: Plan, outputs: Sequence[Array], save: Path | None, wire: Path | None) -> None:
    if wire:
        with replacing(wire) as file:
            file.write(_payload(plan, outputs))
    if save:
        names = _FEATURE_NAMES if plan.params.profile == Profile.SUPERPOINT_V1 else _OUTPUT_NAMES
        named: dict[str, Any] = dict(zip(names, outputs, strict=False))
        with replacing(save) as file:
            np.savez_compressed(file, **named)


def save_outputs(
    decoder: Decoder, buffers: Sequence[Array], size: Size, save: Path | None, wire: Path | None
) -> None:
    assert isinstance(decoder, BufferDecoder)
    plan = decoder.plan
    outputs, transform = plan.allocate_outputs(), plan.params.transform
    ports = decoder.port_bytes(buffers)
    ExecutionContext(plan).execute(
        ports, outputs, image_size=None if transform else size, transform=transform
    )
    _write_outputs(plan, outputs, save, wire)
