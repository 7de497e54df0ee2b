"""The vendor's fixed-size payloads, to and from the lifecycle's outputs. Unused bytes are zero."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from boxdecode import checks
from boxdecode.abi.job import LEVELS
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.options import CAPACITY_LIMIT, QUOTA_LIMIT
from boxdecode.tensors.arrays import as_array
from boxdecode.tensors.dtypes import checked_dtype
from boxdecode.tensors.packing import as_bytes

_KEYPOINTS, _MASK = 17, (160, 160)
_BOX = np.dtype([("xywh", "<i4", 4), ("score", "<f4"), ("class_id", "<i4")])
_BOX_FIELDS = ("xywh", "score", "class_id")
_KEYPOINT = np.dtype([("xy", "<u4", 2), ("visibility", "<f4")])
# What may follow the boxes: a record for each slot of the capacity.
_SECTIONS = {"masks": (np.dtype("u1"), _MASK), "pose": (_KEYPOINT, (_KEYPOINTS,))}
_HALF_LIMIT = 65504
_COUNT_BYTES = 4


class LevelProposals(NamedTuple):
    """One level's proposals, best first: float32 `xyxy` (N, 4) and `scores` (N,)."""

    xyxy: Array
    scores: Array


def _checked(outputs: Any, tasks: int, *, is_signed: bool = False) -> tuple[list[Array], int]:
    """The arrays and the count."""
    what = "the outputs of execute(): boxes, scores, class ids, count"
    what += ("", ", and the fifth", ", the fifth and the sixth")[tasks]
    arrays = list(checks.items("outputs", outputs, what, 4 + tasks if tasks else None))
    if not all(isinstance(array, np.ndarray) and array.dtype.kind in "fiu" for array in arrays):
        raise checks.refusal("outputs", outputs, f"give {what}")
    capacity = len(arrays[1]) if len(arrays) >= 4 and arrays[1].ndim else 0
    shapes = [array.shape for array in arrays]
    common = [(capacity, 4), (capacity,), (capacity,), (1,)]
    if shapes[:4] != common or any(shape[:1] != (capacity,) for shape in shapes[4:]):
        raise checks.refusal("outputs", shapes, f"give {what}")
    scores, class_ids, count = arrays[1], arrays[2], checks.whole("count", arrays[3][0], 0, capacity)
    if (scores.dtype, class_ids.dtype) != (np.float32, np.int32):
        reason = f"got {scores.dtype} scores and {class_ids.dtype} class ids"
        raise BoxDecodeError("outputs", f"{reason}; give {what}")
    for index, array in enumerate(arrays):
        if not (np.isfinite(array[:count]) & ((array[:count] >= 0) | is_signed)).all():
            reason = "got a value that is negative or not finite"
            raise BoxDecodeError(f"outputs[{index}]", f"{reason}; give {what}")
    return arrays, count


def _layout(sections: Sequence[str], capacity: int) -> np.dtype[Any]:
    rest = [(name, _SECTIONS[name][0], (capacity, *_SECTIONS[name][1])) for name in sections]
    return np.dtype([("count", "<i4"), ("boxes", _BOX, (capacity,)), *rest])


def _put_pose(field: str, points: Array, records: Array) -> None:
    if points.ndim != 3 or points.shape[1] > _KEYPOINTS or points.shape[2] != 3:
        raise checks.refusal(field, points.shape, f"give keypoints of (K, up to {_KEYPOINTS}, 3)")
    pixels, used = points[..., :2], records[:, : points.shape[1]]
    if not ((pixels <= checks.SIDE_LIMIT) & (pixels == np.floor(pixels))).all():
        raise BoxDecodeError(field, 'got coordinates that are not whole pixels; give those of mode="device"')
    used["xy"], used["visibility"] = pixels, points[..., 2]


def _put_masks(field: str, masks: Array, records: Array) -> None:
    if masks.shape[1:] != _MASK or masks.dtype != np.uint8:
        raise BoxDecodeError(field, f"got {masks.dtype} masks of {masks.shape[1:]}; give uint8 of {_MASK}")
    records[:] = masks


def _encode(outputs: Any, *sections: str) -> bytes:
    arrays, count = _checked(outputs, len(sections))
    if arrays[0].dtype != np.int32:
        reason = f'got {arrays[0].dtype} boxes; the payload holds those of mode="device"'
        raise BoxDecodeError("outputs[0]", reason)
    payload = np.zeros((), _layout(sections, len(arrays[0])))
    payload["count"] = count
    for name, array in zip(_BOX_FIELDS, arrays, strict=False):
        payload["boxes"][name][:count] = array[:count]
    for index, name in enumerate(sections, 4):
        put = _put_pose if name == "pose" else _put_masks
        put(f"outputs[{index}]", arrays[index][:count], payload[name][:count])
    return payload.tobytes()


def encode_boxes(outputs: Sequence[Array]) -> bytes:
    """The payload of boxes. Any further outputs are left out.

    Args:
        outputs: int32 boxes (K, 4), scores, class ids and count, as `execute` fills them in "device" mode.

    Example:
        payload = bd.wire.encode_boxes(buffers)
    """
    return _encode(outputs)


def encode_pose(outputs: Sequence[Array]) -> bytes:
    """The payload of boxes and 17 keypoints. Those past the model's own are zero.

    Args:
        outputs: those of `encode_boxes`, and keypoints (K, P, 3) in whole pixels.

    Example:
        payload = bd.wire.encode_pose(buffers)
    """
    return _encode(outputs, "pose")


def encode_masks(outputs: Sequence[Array]) -> bytes:
    """The payload of boxes and masks.

    Args:
        outputs: those of `encode_boxes`, and uint8 masks (K, 160, 160).

    Example:
        payload = bd.wire.encode_masks(buffers)
    """
    return _encode(outputs, "masks")


def encode_masks_and_pose(outputs: Sequence[Array]) -> bytes:
    """The masks' payload, and then the records of pose.

    Args:
        outputs: those of `encode_masks`, and keypoints (K, P, 3) in whole pixels.

    Example:
        payload = bd.wire.encode_masks_and_pose(buffers)
    """
    return _encode(outputs, "masks", "pose")


def _sized_bytes(payload: Any, capacity: int, needed: int) -> Array:
    data = as_bytes("payload", payload)
    if data.size != needed:
        reason = f"got {data.size:,} bytes, but a capacity of {capacity} takes {needed:,}"
        raise BoxDecodeError("payload", f"{reason}; check its kind, its capacity, and that it is whole")
    return data


def _malformed(reason: str) -> BoxDecodeError:
    return BoxDecodeError("payload", f"{reason}; check the payload's kind")


def _keypoints(records: Array, keypoints: int) -> Array:
    points = records[:, : checks.whole("keypoints", keypoints, 1, _KEYPOINTS)]
    if (points["xy"] > checks.SIDE_LIMIT).any() or not np.isfinite(points["visibility"]).all():
        raise _malformed("a keypoint lies in no image, or has no visibility")
    return np.concatenate([points["xy"], points["visibility"][..., None]], axis=2, dtype=np.float32)


def _capacity(payload: Any, stated: int | None, header: int, slot: int) -> int:
    """As stated, or else the number of slots of that size that follow the header."""
    if stated is not None:
        return checks.whole("capacity", stated, 1, CAPACITY_LIMIT)
    size = as_bytes("payload", payload).size
    slots, left = divmod(size - header, slot)
    if left or not 0 < slots <= CAPACITY_LIMIT:
        raise _malformed(f"got {size:,} bytes, not {header} and then {slot:,} for each of its slots")
    return slots


def _decode(
    payload: Any, capacity: int | None, *sections: str, keypoints: int = _KEYPOINTS
) -> tuple[Array, ...]:
    capacity = _capacity(payload, capacity, _COUNT_BYTES, _layout(sections, 1).itemsize - _COUNT_BYTES)
    layout = _layout(sections, capacity)
    record = _sized_bytes(payload, capacity, layout.itemsize).view(layout)[0].copy()
    count = checks.whole("payload.count", record["count"], 0, capacity)
    for name in ("boxes", *sections):
        record[name][count:] = 0
    boxes, scores, class_ids = (record["boxes"][name].copy() for name in _BOX_FIELDS)
    if (boxes[:, 2:] < 0).any() or (class_ids < 0).any() or not np.isfinite(scores).all():
        raise _malformed("a record has a negative size or class, or no score")
    rest = [_keypoints(record[name], keypoints) if name == "pose" else record[name] for name in sections]
    return boxes, scores, class_ids, np.array([count], np.int32), *rest


def decode_boxes(payload: Any, capacity: int | None = None) -> tuple[Array, ...]:
    """Boxes (K, 4), scores (K,), class ids (K,) and count (1,), as `execute` fills them.

    Args:
        payload: one that starts with boxes, as those of pose and masks do. What follows them is not read.
        capacity: the rows to return; by default, as many as the payload has room for.

    Example:
        boxes, scores, class_ids, (count,) = bd.wire.decode_boxes(payload)
    """
    data = as_bytes("payload", payload)
    if capacity is None:
        capacity = min(max((data.size - _COUNT_BYTES) // _BOX.itemsize, 1), CAPACITY_LIMIT)
    capacity = checks.whole("capacity", capacity, 1, CAPACITY_LIMIT)
    return _decode(data[: _layout((), capacity).itemsize], capacity)


def decode_pose(payload: Any, capacity: int | None = None, keypoints: int = _KEYPOINTS) -> tuple[Array, ...]:
    """Boxes (K, 4), scores, class ids, count and float32 keypoints (K, P, 3).

    Args:
        payload: bytes, as `encode_pose` gives them.
        capacity: the payload's number of slots, K. By default its length tells.
        keypoints: how many the model has, P.

    Example:
        boxes, scores, class_ids, (count,), keypoints = bd.wire.decode_pose(payload)
    """
    return _decode(payload, capacity, "pose", keypoints=keypoints)


def decode_masks(payload: Any, capacity: int | None = None) -> tuple[Array, ...]:
    """Boxes (K, 4), scores, class ids, count and uint8 masks (K, 160, 160).

    Args:
        payload: bytes, as `encode_masks` gives them.
        capacity: the payload's number of slots, K. By default its length tells.

    Example:
        boxes, scores, class_ids, (count,), masks = bd.wire.decode_masks(payload)
    """
    return _decode(payload, capacity, "masks")


def decode_masks_and_pose(
    payload: Any, capacity: int | None = None, keypoints: int = _KEYPOINTS
) -> tuple[Array, ...]:
    """Boxes (K, 4), scores, class ids, count, masks (K, 160, 160) and keypoints (K, P, 3).

    Args:
        payload: bytes, as `encode_masks_and_pose` gives them.
        capacity: the payload's number of slots, K. By default its length tells.
        keypoints: how many the model has, P.

    Example:
        boxes, scores, class_ids, (count,), masks, keypoints = bd.wire.decode_masks_and_pose(payload)
    """
    return _decode(payload, capacity, "masks", "pose", keypoints=keypoints)


def group_by_level(outputs: Sequence[Array]) -> list[LevelProposals]:
    """The proposals of each of the four levels, as float32 `xyxy` (N, 4) and `scores` (N,), best first.

    Args:
        outputs: those of `rcnn_proposals_v1`: boxes (K, 4), scores, class ids, count and levels (K,).

    Example:
        counts = [len(level.scores) for level in bd.wire.group_by_level(buffers)]
    """
    (boxes, scores, _, _, levels), count = _checked(outputs, 1)
    if levels.ndim != 1 or not np.isin(levels[:count], range(LEVELS)).all():
        raise checks.refusal("outputs[4]", levels, "give the levels, 0 to 3, of rcnn_proposals_v1")
    corners, scores, levels = boxes[:count].astype(np.float32), scores[:count], levels[:count]
    corners[:, 2:] += corners[:, :2]
    return [LevelProposals(corners[levels == level], scores[levels == level]) for level in range(LEVELS)]


def _level_layout(per_level: int) -> np.dtype[Any]:
    return np.dtype([("count", "<i4"), ("records", "<f2", (per_level, 6))])


def encode_rcnn(outputs: Sequence[Array], per_level: int) -> bytes:
    """The stage-one payload: for each level a count, and its proposals rounded to FP16.

    Args:
        outputs: as for `group_by_level`.
        per_level: the slots of each level, as in `rcnn_per_level_topk`.

    Example:
        payload = bd.wire.encode_rcnn(buffers, per_level=100)
    """
    payload = np.zeros(LEVELS, _level_layout(checks.whole("per_level", per_level, 1, QUOTA_LIMIT)))
    for level, (corners, scores) in enumerate(group_by_level(outputs)):
        if len(scores) > per_level:
            reason = f"got {per_level}, but level {level} has {len(scores)} proposals"
            raise BoxDecodeError("per_level", f"{reason}; decode with rcnn_per_level_topk={per_level}")
        if corners.max(initial=0) > _HALF_LIMIT:
            reason = f"a corner is {corners.max():g}, and FP16 ends at {_HALF_LIMIT}"
            raise BoxDecodeError("outputs[0]", reason)
        payload["count"][level] = len(scores)
        payload["records"][level, : len(scores)] = np.column_stack([scores, np.zeros_like(scores), corners])
    return payload.tobytes()


def decode_rcnn(payload: Any, per_level: int | None = None) -> list[LevelProposals]:
    """Each level's proposals, as `group_by_level` gives them.

    Args:
        payload: bytes, as `encode_rcnn` gives them.
        per_level: the slots of each level. By default the payload's length tells.

    Example:
        xyxy, scores = bd.wire.decode_rcnn(payload)[0]
    """
    if per_level is None:
        per_level = _capacity(payload, None, LEVELS * _COUNT_BYTES, LEVELS * 12)
    per_level = checks.whole("per_level", per_level, 1, QUOTA_LIMIT)
    layout, levels = _level_layout(per_level), []
    for level in _sized_bytes(payload, per_level, LEVELS * layout.itemsize).view(layout):
        records = level["records"][: checks.whole("payload.count", level["count"], 0, per_level)]
        if not np.isfinite(records).all() or records[:, 1].any():
            raise _malformed("a record is not finite, or its reserved word is set")
        levels.append(LevelProposals(records[:, 2:].astype(np.float32), records[:, 0].astype(np.float32)))
    return levels


def _oriented_layout(capacity: int) -> np.dtype[Any]:
    record = [("xywhr", "<f4", 5), ("score", "<f4"), ("class_id", "<i4"), ("zero", "<u4")]
    return np.dtype([("header", "<u4", 8), ("records", record, (capacity,))])


def _oriented_header(capacity: int, count: int) -> list[int]:
    """The second word is two halves: the version, and the header's size."""
    return [0x3156424F, 1 | 32 << 16, 32 + 32 * capacity, count, capacity, 32, 32, 0]


def encode_oriented(outputs: Sequence[Array]) -> bytes:
    """The payload `BBOX_OBB_V1`. It leaves out the upright hulls.

    Args:
        outputs: those of `task="oriented"`: hulls, scores, class ids, count, and float32 boxes (K, 5).

    Example:
        payload = bd.wire.encode_oriented(buffers)
    """
    (_, scores, class_ids, _, xywhr), count = _checked(outputs, 1, is_signed=True)
    if xywhr.shape[1:] != (5,) or xywhr.dtype != np.float32:
        raise checks.refusal("outputs[4]", xywhr.shape, "give oriented boxes, float32 (K, 5)")
    payload = np.zeros((), _oriented_layout(len(scores)))
    payload["header"] = _oriented_header(len(scores), count)
    for name, array in (("xywhr", xywhr), ("score", scores), ("class_id", class_ids)):
        payload["records"][name][:count] = array[:count]
    return payload.tobytes()


def decode_oriented(payload: Any, capacity: int | None = None) -> tuple[Array, ...]:
    """Oriented boxes (K, 5), scores, class ids and count. The payload has no hulls.

    Args:
        payload: bytes, as `encode_oriented` gives them.
        capacity: the payload's number of slots, K. By default its length tells.

    Example:
        xywhr, scores, class_ids, (count,) = bd.wire.decode_oriented(payload)
    """
    layout = _oriented_layout(capacity := _capacity(payload, capacity, 32, 32))
    header, records = _sized_bytes(payload, capacity, layout.itemsize).view(layout)[0].copy()
    if header.tolist() != _oriented_header(capacity, int(header[3])):
        raise _malformed("its header is not that of oriented boxes")
    records[(count := checks.whole("payload.count", header[3], 0, capacity)) :] = 0
    xywhr, scores, class_ids = (records[name].copy() for name in ("xywhr", "score", "class_id"))
    if not (np.isfinite(xywhr).all() and np.isfinite(scores).all()) or (class_ids < 0).any():
        raise _malformed("a record is not finite, or has a negative class")
    return xywhr, scores, class_ids, np.array([count], np.int32)


_FEATURES_MAGIC = 0x31565046
_VALUE_DTYPES = {1: "int8", 2: "bfloat16", 3: "float32"}  # by their codes
_FEATURES_HEADER = np.dtype(
    [
        ("magic", "<u4"),
        *[(name, "<u2") for name in ("version", "size")],
        *[(name, "<u4") for name in ("total", "count", "capacity")],
        ("length", "<u2"),
        ("dtypes", "u1", 3),
        ("layout", "u1"),
        ("flags", "<u2"),
        ("sections", "<u4", (3, 2)),  # the offset and stride of points, scores and descriptors
        ("reserved", "<u4", 4),
    ]
)


def encode_features(outputs: Sequence[Array], dtype: Any = "float32") -> bytes:
    """The payload `FEATURE_POINTS_V1`, from the outputs of `superpoint_v1`.

    Args:
        outputs: points (K, 2), scores (K,), descriptors (K, D) and count (1,), as `execute` fills them.
        dtype: of the descriptors: float32 or bfloat16. Descriptors that are int8 already stay as they are.

    Example:
        payload = bd.wire.encode_features(buffers, "bfloat16")
    """
    what = "the outputs of execute(): points, scores, descriptors, count"
    *arrays, counted = (as_array("outputs", one) for one in checks.items("outputs", outputs, what, 4))
    shapes, capacity, length = [one.shape for one in (*arrays, counted)], arrays[1].size, arrays[2].shape[-1:]
    if shapes != [(capacity, 2), (capacity,), (capacity, *length), (1,)] or not 0 < sum(length) < 2**16:
        raise checks.refusal("outputs", shapes, f"give {what}")
    count = checks.whole("count", counted[0], 0, capacity)
    stored = (
        arrays[2].dtype
        if arrays[2].dtype == np.int8
        else checked_dtype("dtype", dtype, ("float32", "bfloat16"))
    )
    header, body = np.zeros((), _FEATURES_HEADER), b""
    for index, (array, kind) in enumerate(zip(arrays, (np.dtype(np.float32),) * 2 + (stored,), strict=True)):
        section = np.zeros(array.shape, kind)
        section[:count] = array[:count]
        header["sections"][index] = header.nbytes + len(body), section[:1].nbytes
        body += section.tobytes()
    header["magic"], header["version"], header["size"], header["layout"] = (
        _FEATURES_MAGIC,
        1,
        header.nbytes,
        1,
    )
    header["total"], header["count"], header["capacity"] = header.nbytes + len(body), count, capacity
    header["length"], header["dtypes"] = (
        length[0],
        (3, 3, 1 + list(_VALUE_DTYPES.values()).index(stored.name)),
    )
    return header.tobytes() + body


def decode_features(payload: Any) -> tuple[Array, ...]:
    """Points (K, 2), scores, descriptors (K, D) in the payload's dtype, and count, from `FEATURE_POINTS_V1`.

    Args:
        payload: bytes, whose header gives K and D.

    Example:
        xy, scores, descriptors, (count,) = bd.wire.decode_features(payload)
    """
    data, size = as_bytes("payload", payload), _FEATURES_HEADER.itemsize
    header = data[:size].view(_FEATURES_HEADER)[0] if data.size >= size else np.zeros((), _FEATURES_HEADER)
    *codes, code = header["dtypes"].tolist()
    marks = [header["magic"], header["version"], header["layout"], *codes]
    if marks != [_FEATURES_MAGIC, 1, 1, 3, 3] or code not in _VALUE_DTYPES or not header["length"]:
        raise _malformed("its header is not that of feature points")
    if not size <= (end := int(header["size"])) <= (total := int(header["total"])) <= data.size:
        raise _malformed(f"got {data.size:,} bytes, but its header gives {total:,}, and {end} of its own")
    capacity = checks.whole("payload.capacity", header["capacity"], 0, CAPACITY_LIMIT)
    count, arrays = checks.whole("payload.count", header["count"], 0, capacity), {}
    widths, dtypes = (2, 1, int(header["length"])), ("float32", "float32", _VALUE_DTYPES[code])
    for (offset, stride), index in sorted(zip(header["sections"].tolist(), range(3), strict=True)):
        dtype = checked_dtype("payload", dtypes[index])
        start, row = end, widths[index] * dtype.itemsize
        end = offset + ((capacity - 1) * stride + row if capacity else 0)
        if offset < start or end > total or (capacity and stride < row):
            raise _malformed("its arrays overlap, or pass its end")
        arrays[index] = np.zeros((capacity, widths[index]), dtype)
        arrays[index].view(np.uint8)[:count] = np.ndarray((count, row), np.uint8, data, offset, (stride, 1))
    if not (np.isfinite(arrays[0]).all() and np.isfinite(arrays[1]).all()):
        raise _malformed("a point or a score is not finite")
    return arrays[0], arrays[1][:, 0], arrays[2], np.array([count], np.int32)
