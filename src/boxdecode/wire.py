"""The vendor's fixed-size payloads, to and from the lifecycle's outputs. Unused bytes are zero."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.kernels.select import LEVELS
from boxdecode.planning.admission import CAPACITY_LIMIT
from boxdecode.profiles.rcnn import QUOTA_LIMIT
from boxdecode.tensors.packing import as_bytes

_KEYPOINTS, _MASK = 17, (160, 160)
_BOX = np.dtype([("xywh", "<i4", 4), ("score", "<f4"), ("class_id", "<i4")])
_KEYPOINT = np.dtype([("xy", "<u4", 2), ("visibility", "<f4")])
_FIFTHS = {
    "boxes": (np.dtype("u1"), (0,)),
    "pose": (_KEYPOINT, (_KEYPOINTS,)),
    "masks": (np.dtype("u1"), _MASK),
}
_HALF_LIMIT = 65504


class Proposals(NamedTuple):
    """One level's proposals, best first."""

    xyxy: Array
    scores: Array


def _checked(outputs: Any, length: int | None) -> tuple[list[Array], int]:
    what = "the outputs of execute(): boxes, scores, class ids, count" + ", and the fifth" * (length == 5)
    arrays = list(checks.items("outputs", outputs, what, length))
    if not all(isinstance(array, np.ndarray) and array.dtype.kind in "fiu" for array in arrays):
        raise checks.refusal("outputs", outputs, f"give {what}")
    capacity = len(arrays[1]) if len(arrays) >= 4 and arrays[1].ndim else 0
    shapes = [array.shape for array in arrays]
    if shapes[:4] != [(capacity, 4), (capacity,), (capacity,), (1,)] or any(
        s[:1] != (capacity,) for s in shapes[4:]
    ):
        raise checks.refusal("outputs", shapes, f"give {what}")
    count = checks.whole("count", arrays[3][0], 0, capacity)
    if (arrays[1].dtype, arrays[2].dtype) != (np.float32, np.int32):
        raise BoxDecodeError(
            "outputs", f"got {arrays[1].dtype} scores and {arrays[2].dtype} class ids; give {what}"
        )
    for index, array in enumerate(arrays):
        if not (np.isfinite(array[:count]) & (array[:count] >= 0)).all():
            raise BoxDecodeError(
                f"outputs[{index}]", f"got a value that is negative or not finite; give {what}"
            )
    return arrays, count


def _layout(kind: str, capacity: int) -> np.dtype[Any]:
    dtype, shape = _FIFTHS[kind]
    return np.dtype([("count", "<i4"), ("boxes", _BOX, (capacity,)), ("fifth", dtype, (capacity, *shape))])


def _encode(kind: str, outputs: Any) -> tuple[Array, Array, int]:
    """The payload with its boxes filled in, the used part of the fifth output, and the count."""
    arrays, count = _checked(outputs, None if kind == "boxes" else 5)
    if arrays[0].dtype != np.int32:
        raise BoxDecodeError(
            "outputs[0]", f'got {arrays[0].dtype} boxes; the payload holds those of mode="device"'
        )
    payload = np.zeros((), _layout(kind, len(arrays[0])))
    payload["count"] = count
    for name, array in zip(("xywh", "score", "class_id"), arrays, strict=False):
        payload["boxes"][name][:count] = array[:count]
    return payload, arrays[-1][:count], count


def encode_boxes(outputs: Sequence[Array]) -> bytes:
    return _encode("boxes", outputs)[0].tobytes()


def encode_pose(outputs: Sequence[Array]) -> bytes:
    """Keypoints past the model's own are zero."""
    payload, points, count = _encode("pose", outputs)
    if points.ndim != 3 or points.shape[1] > _KEYPOINTS or points.shape[2] != 3:
        raise checks.refusal("outputs[4]", points.shape, f"give keypoints of (K, up to {_KEYPOINTS}, 3)")
    pixels = points[..., :2]
    if not ((pixels >= 0) & (pixels <= checks.SIDE_LIMIT) & (pixels == np.floor(pixels))).all():
        raise BoxDecodeError(
            "outputs[4]", 'got coordinates that are not whole pixels; give those of mode="device"'
        )
    payload["fifth"]["xy"][:count, : points.shape[1]] = pixels
    payload["fifth"]["visibility"][:count, : points.shape[1]] = points[..., 2]
    return payload.tobytes()


def encode_masks(outputs: Sequence[Array]) -> bytes:
    payload, masks, count = _encode("masks", outputs)
    if masks.shape[1:] != _MASK or masks.dtype != np.uint8:
        raise BoxDecodeError(
            "outputs[4]", f"got {masks.dtype} masks of {masks.shape[1:]}; give uint8 of {_MASK}"
        )
    payload["fifth"][:count] = masks
    return payload.tobytes()


def _read(payload: Any, size: int, fixed: int, each: int, most: int) -> tuple[Array, int]:
    """The payload's bytes and the capacity, which must be the one stated."""
    data, capacity = as_bytes("payload", payload), checks.whole("capacity", size, 1, most)
    if data.size != fixed + each * capacity:
        reason = f"got {data.size:,} bytes, but a capacity of {capacity} takes {fixed + each * capacity:,}"
        raise BoxDecodeError("payload", f"{reason}; check its kind, its capacity, and that it is whole")
    return data, capacity


def _decode(kind: str, payload: Any, capacity: int) -> tuple[list[Array], Array]:
    data, capacity = _read(payload, capacity, 4, _layout(kind, 1).itemsize - 4, CAPACITY_LIMIT)
    record = data.view(_layout(kind, capacity))[0].copy()
    count = checks.whole("payload.count", record["count"], 0, capacity)
    boxes = record["boxes"]
    fifth = record["fifth"]
    boxes[count:], fifth[count:] = 0, 0
    if (
        (boxes["xywh"][:, 2:] < 0).any()
        or (boxes["class_id"] < 0).any()
        or not np.isfinite(boxes["score"]).all()
    ):
        raise BoxDecodeError(
            "payload", "a record has a negative size or class, or no score; check the payload's kind"
        )
    return [
        boxes["xywh"].copy(),
        boxes["score"].copy(),
        boxes["class_id"].copy(),
        np.array([count], np.int32),
    ], fifth


def decode_boxes(payload: Any, capacity: int) -> tuple[Array, ...]:
    """Boxes, scores, class ids and count, as `execute` fills them."""
    return tuple(_decode("boxes", payload, capacity)[0])


def decode_pose(payload: Any, capacity: int, keypoints: int = _KEYPOINTS) -> tuple[Array, ...]:
    common, points = _decode("pose", payload, capacity)
    points = points[:, : checks.whole("keypoints", keypoints, 1, _KEYPOINTS)]
    if (points["xy"] > checks.SIDE_LIMIT).any() or not np.isfinite(points["visibility"]).all():
        raise BoxDecodeError(
            "payload", "a keypoint lies in no image, or has no visibility; check the payload's kind"
        )
    return *common, np.concatenate([points["xy"], points["visibility"][..., None]], axis=2, dtype=np.float32)


def decode_masks(payload: Any, capacity: int) -> tuple[Array, ...]:
    common, masks = _decode("masks", payload, capacity)
    return *common, masks


def group_by_level(outputs: Sequence[Array]) -> list[Proposals]:
    """RCNN outputs as float32 corners and scores, for each of the four levels."""
    (boxes, scores, _, _, levels), count = _checked(outputs, 5)
    if levels.ndim != 1 or not np.isin(levels[:count], range(LEVELS)).all():
        raise checks.refusal("outputs[4]", levels, "give the levels, 0 to 3, of rcnn_proposals_v1")
    corners = boxes[:count].astype(np.float32)
    corners[:, 2:] += corners[:, :2]
    return [
        Proposals(corners[levels[:count] == n], scores[:count][levels[:count] == n]) for n in range(LEVELS)
    ]


def _level_layout(per_level: int) -> np.dtype[Any]:
    return np.dtype([("count", "<i4"), ("records", "<f2", (per_level, 6))])


def encode_rcnn(outputs: Sequence[Array], per_level: int) -> bytes:
    """The stage-one payload: for each level a count, and `per_level` records of FP16."""
    payload = np.zeros(LEVELS, _level_layout(checks.whole("per_level", per_level, 1, QUOTA_LIMIT)))
    for level, (corners, scores) in enumerate(group_by_level(outputs)):
        if len(scores) > per_level:
            reason = f"got {per_level}, but level {level} has {len(scores)} proposals"
            raise BoxDecodeError("per_level", f"{reason}; decode with rcnn_per_level_topk={per_level}")
        if corners.max(initial=0) > _HALF_LIMIT:
            raise BoxDecodeError(
                "outputs[0]", f"a corner is {corners.max():g}, and FP16 ends at {_HALF_LIMIT}"
            )
        payload["count"][level] = len(scores)
        payload["records"][level, : len(scores)] = np.column_stack([scores, np.zeros_like(scores), corners])
    return payload.tobytes()


def decode_rcnn(payload: Any, per_level: int) -> list[Proposals]:
    data, per_level = _read(payload, per_level, 4 * LEVELS, 12 * LEVELS, QUOTA_LIMIT)
    levels = []
    for level in data.view(_level_layout(per_level)):
        records = level["records"][: checks.whole("payload.count", level["count"], 0, per_level)]
        if not np.isfinite(records).all() or records[:, 1].any():
            raise BoxDecodeError(
                "payload", "a record is not finite, or its reserved word is set; check the payload's kind"
            )
        levels.append(Proposals(records[:, 2:].astype(np.float32), records[:, 0].astype(np.float32)))
    return levels
