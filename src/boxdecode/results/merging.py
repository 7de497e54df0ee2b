"""`merge`: one result for a large image, from those of its tiles."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.errors import BoxDecodeError
from boxdecode.results.detections import VISIBLE, Detections, corners_of
from boxdecode.results.grouping import group
from boxdecode.results.mask_crops import JoinedMasks

_SHAPES = "give each an xyxy of shape (N, 4), and a confidence and a class_id of shape (N,)"
_TOP_LEFT_TWICE = np.array([0, 1, 0, 1])


def _tiles(results: Sequence[Detections], offsets: Any, image_size: Size) -> Array:
    """Each tile's left, top, right and bottom. It may hang over the image's right and bottom."""
    offsets = checks.items(
        "offsets", offsets, f"an (x, y) for each of the {len(results)} results", len(results)
    )
    tiles: list[int] = []
    width, height = image_size
    for found, offset in zip(results, offsets, strict=True):
        if not isinstance(found, Detections):
            raise checks.refusal("results", found, "give a Detections for each tile")
        x, y = checks.items("offsets", offset, "each tile's top left corner as (x, y)", 2)
        if not (type(x) is type(y) is int and 0 <= x < width and 0 <= y < height):
            x, y = checks.whole("offsets", x, 0, width - 1), checks.whole("offsets", y, 0, height - 1)
        size = checks.size("results", found.image_size)
        if (x or y) and size == image_size:
            reason = f"the one at ({x}, {y}) has the size of the whole image; decode it with its tile's size"
            raise BoxDecodeError("results", reason)
        tiles += x, y, x + size[0], y + size[1]
    return np.array(tiles, np.float64).reshape(-1, 4)


def _kind(found: Detections) -> tuple[Any, ...]:
    columns = {name: getattr(column, "shape", ())[1:] for name, column in found._columns.items()}
    return found.names, found.num_classes, columns


def _example(results: Sequence[Detections]) -> Detections:
    """A result that is like all the others. Empty ones have no say."""
    first, *others = [found for found in results if len(found)] or results[:1]
    kind = _kind(first)
    if any(_kind(found) != kind for found in others):
        reason = (
            "they differ in their names, class count, keypoints, masks or angles; give those of one model"
        )
        raise BoxDecodeError("results", reason)
    return first


def _by_group(groups: Array, boxes: Array) -> tuple[Array, Array]:
    """The rows by group, with each group's largest box first; and where each group starts among them."""
    members = np.lexsort(((boxes[:, 0] - boxes[:, 2]) * (boxes[:, 3] - boxes[:, 1]), groups))
    counts = np.bincount(groups)
    return members, counts.cumsum() - counts


def _is_inside(points: Array, tiles: Array) -> Array:
    """For (N, P, 2) points, each row with its own tile."""
    x, y, (left, top, right, bottom) = points[..., 0], points[..., 1], tiles.T[..., None]
    is_inside: Array = (left <= x) & (x <= right) & (top <= y) & (y <= bottom)
    return is_inside


def _joined_keypoints(points: Array, tiles: Array, starts: Array) -> Array:
    """Each point comes from the group's first member that saw it, or else from its very first."""
    count, places = points.shape[:2]
    is_seen = (points[..., 2] >= VISIBLE) & _is_inside(points, tiles)
    rows = np.minimum.reduceat(np.arange(count)[:, None] + count * ~is_seen, starts) % max(count, 1)
    joined: Array = points.reshape(-1, 3).take(rows * places + np.arange(places), axis=0)
    return joined


def _joined_xywhr(xywhr: Array, tiles: Array, starts: Array, groups: Array) -> Array:
    """The group's first box, grown along its own sides to hold the corners that its tile could not see."""
    first, corners = starts[groups], corners_of(xywhr)
    x, y, width, height, angle = xywhr[starts].T.astype(np.float64)
    turn = np.exp(1j * angle)
    own = (corners[..., 0] + 1j * corners[..., 1] - (x + 1j * y)[groups, None]) / turn[groups, None]
    is_new = ~_is_inside(corners, tiles[first])
    is_new[starts] = False
    own, middles, sides = (own * is_new).ravel(), [], []
    for reach, side in (own.real, width), (own.imag, height):
        low = np.minimum(np.minimum.reduceat(reach, 4 * starts), -abs(side) / 2)
        high = np.maximum(np.maximum.reduceat(reach, 4 * starts), abs(side) / 2)
        middles.append((low + high) / 2)
        sides.append(np.copysign(high - low, side))
    shift = (middles[0] + 1j * middles[1]) * turn
    return np.stack([x + shift.real, y + shift.imag, *sides, angle], 1, dtype=np.float32)


def _clipped(boxes: Array, image_size: Size) -> Array:
    clipped: Array = np.minimum(np.maximum(boxes, 0), np.array(2 * image_size, np.float32))
    return clipped


def _whole_ids(ids: Array) -> Array:
    """Other decoders give them as floats, in a column beside the scores."""
    if ids.dtype != np.int32 and not (
        ids.dtype.kind in "iuf" and ((abs(ids) < 2.0**31) & (ids == ids.round())).all()
    ):
        raise BoxDecodeError("results", "their class_id has a value that is no whole number of 32 bits")
    return ids.astype(np.int32, copy=False)


def _in_whole_image(results: Sequence[Detections], tiles: Array, image_size: Size) -> dict[str, Array]:
    """All the arrays, moved and best first, with each row's `tile`, and its `row` among all as given."""
    parts = [found.arrays() for found in results if len(found)] or [results[0].arrays()]
    try:
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if any(not len(part["xyxy"]) == len(part["confidence"]) == len(part["class_id"]) for part in parts):
            raise ValueError
    except ValueError:
        raise BoxDecodeError("results", _SHAPES) from None
    arrays["tile"] = np.arange(len(results)).repeat([len(found) for found in results])
    count = len(arrays["tile"])
    if [arrays[name].shape for name in ("xyxy", "confidence", "class_id")] != [
        (count, 4),
        (count,),
        (count,),
    ]:
        raise BoxDecodeError("results", _SHAPES)
    arrays["class_id"] = _whole_ids(arrays["class_id"])
    for name in arrays.keys() & {"xyxy", "confidence", "xywhr", "keypoints"}:
        arrays[name] = arrays[name].astype(np.float32, copy=False)
        if name != "keypoints" and np.count_nonzero(np.isfinite(arrays[name])) < arrays[name].size:
            raise BoxDecodeError("results", f"their {name} has a value that is not finite")
    shifts = tiles.astype(np.float32).take(_TOP_LEFT_TWICE, axis=1).take(arrays["tile"], axis=0)
    boxes = arrays["xyxy"] + shifts
    arrays["xyxy"] = _clipped(boxes, image_size)
    if "xywhr" in arrays:
        arrays["xywhr"][:, :2] += shifts[:, :2]
    if "keypoints" in arrays:
        arrays["keypoints"][..., :2] += shifts[:, None, :2]
    order = (-arrays["confidence"]).argsort(kind="stable")
    if np.count_nonzero(boxes != arrays["xyxy"]):  # What lies wholly in a tile's padding is not in the image.
        order = order[(boxes[order, :2] < image_size).all(axis=1)]
    return {name: array.take(order, axis=0) for name, array in arrays.items()} | {"row": order}


def merge(
    results: Sequence[Detections],
    offsets: Sequence[tuple[int, int]],
    image_size: Size,
    *,
    metric: Literal["ios", "iou"] = "ios",
    threshold: float = 0.5,
    class_agnostic: bool = False,
) -> Detections:
    """Join the results of overlapping tiles into one for the whole image, best first.

    Detections of different tiles that match become one, with the best one's score and class, a box around
    them all, and the union of their masks. Two detections of one tile never become one.

    Args:
        results: each tile's detections in its own pixels, so that their `image_size` is the tile's.
        offsets: each tile's top left corner in the image, as (x, y).
        image_size: the whole image's (width, height).
        metric: "iou" matches by intersection over union. "ios" also joins fragments: it matches by
            intersection over the smaller box, or by the IoU of the parts that both tiles saw.
        threshold: what the metric must exceed.
        class_agnostic: whether detections of different classes may match.

    Example:
        left, right = detector(frame[:, :360]), detector(frame[:, 240:600])
        whole = bd.merge([left, right], offsets=[(0, 0), (240, 0)], image_size=(600, 400))
    """
    results = checks.items("results", None if isinstance(results, Detections) else results, "a list of them")
    image_size = checks.size("image_size", image_size)
    rule = checks.choice("metric", metric, ("ios", "iou")), checks.fraction("threshold", threshold)
    class_agnostic = checks.flag("class_agnostic", class_agnostic)
    tiles = _tiles(results, offsets, image_size)
    if not results:
        return Detections(
            np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int32), image_size
        )
    example, arrays = _example(results), _in_whole_image(results, tiles, image_size)
    xyxy, confidence, class_id = arrays.pop("xyxy"), arrays.pop("confidence"), arrays.pop("class_id")
    tile, row, boxes, corners = (
        arrays.pop("tile"),
        arrays.pop("row"),
        xyxy.astype(np.float64, order="C"),
        np.empty(0),
    )
    if "xywhr" in arrays:
        upright = arrays["xywhr"].copy()
        upright[:, 2:4] = abs(upright[:, 2:4])  # A negative side would turn the corners the other way.
        corners = corners_of(upright)[:, ::-1].copy()
    leaders = group(boxes, corners, class_id.astype(np.int64) * (not class_agnostic), tile, tiles, *rule)
    is_leader = leaders == np.arange(len(leaders))
    kept = is_leader.nonzero()[0]
    merged = boxes.take(kept, axis=0).astype(np.float32)
    columns: dict[str, Any] = {name: array.take(kept, axis=0) for name, array in arrays.items()}
    if example._columns:
        groups = (is_leader.cumsum() - 1)[leaders]
        members, starts = _by_group(groups, xyxy)
        seen = tiles.take(tile[members], axis=0)
        if "keypoints" in arrays:
            columns["keypoints"] = _joined_keypoints(arrays["keypoints"].take(members, axis=0), seen, starts)
        if "xywhr" in arrays:
            columns["xywhr"] = _joined_xywhr(arrays["xywhr"][members], seen, starts, groups[members])
            outline = corners_of(columns["xywhr"]).transpose(1, 0, 2).astype(np.float32, order="C")
            merged = _clipped(np.hstack([outline.min(axis=0), outline.max(axis=0)]), image_size)
        if example._masks is not None:
            row -= np.cumsum([0, *map(len, results)])[tile]
            pieces = np.column_stack([tile[members], row[members], seen[:, :2].astype(np.int64)])
            ranges = np.column_stack([starts, starts + np.bincount(groups)])
            columns["masks"] = JoinedMasks([found._masks for found in results], pieces, ranges, image_size)
    return Detections(
        merged, confidence[kept], class_id[kept], image_size, example.names, example.num_classes, columns
    )
