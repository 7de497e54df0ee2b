"""`merge` against supervision and SAHI, and `draw` against supervision's annotators."""

import itertools
from functools import partial

import numpy as np
import supervision as sv
from PIL import Image

import boxdecode as bd
from benchmarks.optional import peer_module
from benchmarks.race import Race
from tests.support.tiles import cut, scattered

_NAMES = {0: "person", 1: "car", 2: "traffic light"}


def _for_supervision(found, *, is_compact):
    converted = found.to_supervision()
    if is_compact and converted.mask is not None:
        converted.mask = sv.CompactMask.from_dense(converted.mask, converted.xyxy, found.image_size[::-1])
    return converted


def _supervision_merge(tiles, offsets, size, method):
    moved = []
    for tile, offset in zip(tiles, offsets, strict=True):
        data = {name: value + offset if name == "xyxyxyxy" else value for name, value in tile.data.items()}
        mask = None if tile.mask is None else tile.mask.with_offset(*offset, size[::-1])
        moved.append(sv.Detections(tile.xyxy + 2 * offset, mask, tile.confidence, tile.class_id, data=data))
    return method(sv.Detections.merge(moved), 0.5, overlap_metric=sv.OverlapMetric.IOS)


def _unite_by_boxes(found, threshold, overlap_metric):
    """Its own methods compare masks, which `merge` does not. This compares boxes, and unites only crops."""
    rows = np.column_stack([found.xyxy, found.confidence, found.class_id])
    corners, unions = found.mask.offsets, []
    for group in sv.box_non_max_merge(rows, threshold, overlap_metric):
        crops, places = (
            [found.mask.crop(index) for index in group],
            corners[group] - corners[group].min(axis=0),
        )
        union = np.zeros(np.max(places[:, ::-1] + [crop.shape for crop in crops], axis=0), bool)
        for (x, y), crop in zip(places, crops, strict=True):
            union[y : y + crop.shape[0], x : x + crop.shape[1]] |= crop
        unions.append(union)
    return unions


def _sahi_merges(results, offsets, size):
    """Its objects are made and moved beforehand, which leaves it less to do than the others."""
    from sahi.postprocess.backends import set_postprocess_backend
    from sahi.postprocess.combine import GreedyNMMPostprocess
    from sahi.prediction import ObjectPrediction

    objects = []
    for found, offset in zip(results, offsets, strict=True):
        for one, parts in zip(found, found.to_polygons(), strict=True):
            outlines = (
                [(part + offset).ravel().tolist() for part in parts] if found.mask is not None else None
            )
            box = np.add(one.xyxy, 2 * offset).tolist()
            rest = {"score": one.confidence, "full_shape": list(size[::-1])}
            objects.append(ObjectPrediction(box, one.class_id, one.class_name, outlines or None, **rest))

    def merge_with(backend):
        set_postprocess_backend(backend)
        return GreedyNMMPostprocess(0.5, "IOS", class_agnostic=False)(objects)

    return {f"SAHI {backend}": partial(merge_with, backend) for backend in ("numpy", "numba")}


def _merge_race(kind, count, size):
    rng = np.random.default_rng(count)
    results, offsets = cut(rng, scattered(rng, count, size), size, kind=kind)
    tiles = [_for_supervision(found, is_compact=True) for found in results]
    peers = {
        f"supervision {method.__name__}": partial(_supervision_merge, tiles, offsets, size, method)
        for method in (sv.Detections.with_nmm, sv.Detections.with_nms)
    }
    # SAHI has no oriented boxes, and neither peer merges keypoints.
    if kind != "oriented" and peer_module("sahi"):
        peers |= _sahi_merges(results, offsets, size)

    ours = {"boxdecode": partial(bd.merge, results, offsets, size)}
    if kind == "masks":  # The peers make their unions at once, so the ratio is that of making ours too.
        ours = {
            "boxdecode, with every mask's pixels": lambda: list(
                bd.merge(results, offsets, size).mask_crops()
            ),
            "boxdecode, with the masks left for later": ours["boxdecode"],
        }
        peers["supervision, matched by boxes"] = partial(
            _supervision_merge, tiles, offsets, size, _unite_by_boxes
        )
    for name, call in (ours | peers).items():
        if not 0.8 * count <= len(call()) <= 1.1 * count:  # The peers also fuse objects that nest.
            raise SystemExit(f"{name} made {len(call())} objects of {count}")
    name = f"merge, {kind}, {sum(map(len, results)):,} in {len(results)} tiles"
    return Race(name, ours, peers, 5)


def merging():
    yield _merge_race("boxes", 40, (1920, 1080))
    for kind in "boxes", "masks", "oriented":
        yield _merge_race(kind, 500, (3840, 2160))
    yield _merge_race("boxes", 8000, (16000, 12000))


def _annotators(found, image):
    """supervision's, at the sizes that it advises. They draw on their own copy, as `draw` does."""
    line, scale = (
        sv.calculate_optimal_line_thickness(found.image_size),
        sv.calculate_optimal_text_scale(found.image_size),
    )
    steps = [(sv.BoxAnnotator if found.xywhr is None else sv.OrientedBoxAnnotator)(thickness=line).annotate]
    if found.mask is not None:
        steps.insert(0, sv.MaskAnnotator().annotate)
    points = None if found.keypoints is None else found.to_supervision_keypoints()
    joints = [] if points is None else [sv.EdgeAnnotator(thickness=line), sv.VertexAnnotator(radius=line + 1)]
    labeller = sv.LabelAnnotator(text_scale=scale, text_padding=2 * line)

    def annotate(converted, scores):
        scene, names = image.copy(), converted["class_name"]
        for step in steps:
            scene = step(scene, converted)
        for annotator in joints:
            scene = annotator.annotate(scene, points)
        labels = [f"{name} {score:.2f}" for name, score in zip(names, next(scores), strict=True)]
        return labeller.annotate(scene, converted, labels)

    return annotate


def _draw_race(kind, count, size, given):
    rng = np.random.default_rng(count)
    boxes = scattered(rng, count, size, (size[0] / 50, size[0] / 6))
    (found,), _ = cut(rng, boxes, size, side=size[0], kind=kind)
    found = bd.merge([found], [(0, 0)], size)
    found.names, frame = _NAMES, rng.integers(0, 256, (*size[::-1], 3), np.uint8)
    image = frame if given == "an array" else Image.fromarray(frame)
    scores = itertools.cycle(rng.uniform(0.25, 1, (997, len(found))))  # As in a video, the text changes.

    def ours():
        found.confidence[:] = next(scores)
        return bd.draw(image, found)

    annotate, peers = _annotators(found, image), {}
    for is_compact in {False, kind == "masks"}:
        converted = _for_supervision(found, is_compact=is_compact)
        peers["supervision" + ", compact" * is_compact] = partial(annotate, converted, scores)
    return Race(f"draw, {count} {kind}, on {given} of {size[0]} x {size[1]}", {"boxdecode": ours}, peers, 1)


def drawing():
    for kind in "boxes", "masks", "keypoints", "oriented":
        for count, size in (10, (640, 480)), (5, (1920, 1080)), (3, (3840, 2160)), (60, (3840, 2160)):
            for given in "an array", "a Pillow image":
                yield _draw_race(kind, count, size, given)
