import itertools
import pickle
import tracemalloc

import cv2
import numpy as np
import pytest
import supervision

import boxdecode as bd
from tests.support.small import refused
from tests.support.tiles import cut, result, scattered, turned, with_ovals

SIDE_BY_SIDE = [(0, 0), (80, 0)], (180, 100)


def merged(left, right, **options):
    return bd.merge([result(left), result(right)], *SIDE_BY_SIDE, **options).xyxy.tolist()


def area(*outlines):
    common = np.float32(outlines[0])
    for outline in outlines[1:]:
        size, common = cv2.intersectConvexConvex(common, np.float32(outline))
        if size <= 0:
            return 0
    return cv2.contourArea(common)


def outline_of(left, top, right, bottom):
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)


def upright_area(*outlines):
    low, high = np.max([each[0] for each in outlines], 0), np.min([each[2] for each in outlines], 0)
    return (high - low).clip(0).prod()


def plain_groups(results, offsets, metric, threshold, class_agnostic):
    """Every pair is tried. A row is a score, a class, a tile, an outline and the tile's outline."""
    rows, measure = [], upright_area if results[0].xywhr is None else area
    for tile, (found, offset) in enumerate(zip(results, offsets, strict=True)):
        for one in found:
            outline = np.float32(one.corners or outline_of(*one.xyxy)) + np.float32(offset)
            seen = outline_of(0, 0, *found.image_size) + offset
            rows.append((one.confidence, one.class_id, tile, outline.astype(float), seen))
    rows.sort(key=lambda row: -row[0])
    pairs = []
    for (i, a), (j, b) in itertools.combinations(enumerate(rows), 2):
        if a[2] == b[2] or not (class_agnostic or a[1] == b[1]) or not (both := measure(a[3], b[3])):
            continue
        sizes, seen = [measure(a[3]), measure(b[3])], measure(a[3], b[3], a[4], b[4])
        agreement = seen and seen / (measure(a[3], a[4], b[4]) + measure(b[3], a[4], b[4]) - seen)
        if (max(both / min(sizes), agreement) if metric == "ios" else both / (sum(sizes) - both)) > threshold:
            pairs.append((-agreement * seen, i, j))
    groups = [{index} for index in range(len(rows))]
    for _, i, j in sorted(pairs):
        union = groups[i] | groups[j]
        if len({rows[index][2] for index in union}) == len(union):
            groups = [union if index in union else group for index, group in enumerate(groups)]
    return [[rows[n] for n in sorted(group)] for index, group in enumerate(groups) if index == min(group)]


@pytest.mark.parametrize("kind", ["boxes", "oriented"])
@pytest.mark.parametrize("seed", range(16))
def test_it_equals_trying_every_pair(seed, kind):
    rng, size = np.random.default_rng(seed), (260, 230)
    boxes = scattered(rng, 25, size, (8, rng.choice([20, 60, 150])))
    results, offsets = cut(rng, boxes, size, 100, int(rng.choice([50, 80])), noise=2, classes=2, kind=kind)
    rule = {
        "metric": ["ios", "iou"][seed % 2],
        "threshold": rng.uniform(0.05, 0.9),
        "class_agnostic": seed % 3 == 0,
    }
    found, groups = bd.merge(results, offsets, size, **rule), plain_groups(results, offsets, **rule)
    assert [(one.confidence, one.class_id) for one in found] == [group[0][:2] for group in groups]
    if kind == "boxes":
        points = [np.concatenate([row[3] for row in group]) for group in groups]
        assert found.xyxy.tolist() == [[*each.min(axis=0), *each.max(axis=0)] for each in points]


@pytest.mark.parametrize("seed", range(10))
def test_a_crowded_scene_comes_back_whole(seed):
    """Objects of one class overlap and nest, and some are larger than a tile."""
    rng, size = np.random.default_rng(seed), (2000, 1500)
    boxes = np.vstack([scattered(rng, 300, size), scattered(rng, 3, size, (500, 1200))])
    found = bd.merge(*cut(rng, boxes, size, noise=0, classes=1), size)
    np.testing.assert_allclose(
        sorted(found.xyxy.round(2).tolist()), sorted(boxes.round(2).tolist()), atol=0.02
    )


def test_a_fragment_joins_by_ios_but_not_by_iou():
    whole, fragment = [40, 10, 90, 50], [0, 10, 10, 50]
    assert merged(whole, fragment) == [whole]
    assert merged(whole, fragment, metric="iou") == [whole, [80, 10, 90, 50]]
    assert len(merged(whole, fragment, threshold=1)) == 2


def test_halves_that_share_only_the_overlap_join():
    assert merged([10, 10, 100, 50], [0, 10, 90, 50]) == [[10, 10, 170, 50]]


def test_what_one_tile_kept_apart_stays_apart():
    adult, child = [60, 10, 100, 90], [85, 50, 95, 80]
    assert merged([adult, child], []) == [adult, child]
    assert merged([adult, child], [0, 10, 30, 90]) == [[60, 10, 110, 90], child]
    assert merged([adult, child], [5, 50, 15, 80]) == [adult, child]
    assert merged(adult, [[5, 50, 15, 80], [0, 10, 20, 90]]) == [adult, child]


def test_classes_and_names():
    results = [result([80, 0, 99, 9], scores=[0.4]), result([0, 0, 19, 9], scores=[0.7], classes=[1])]
    for found in results:
        found.names, found.num_classes = {0: "car", 1: "van"}, 2
    assert bd.merge(results, *SIDE_BY_SIDE).class_name == ["van", "car"]
    found = bd.merge(results, *SIDE_BY_SIDE, class_agnostic=True)
    assert (found.class_name, found.num_classes, found.image_size) == (["van"], 2, (180, 100))


def test_masks_join_across_seams():
    rng, size = np.random.default_rng(0), (300, 220)
    boxes = scattered(rng, 12, size, (20, 150)).round()
    results, offsets = cut(rng, boxes, size, 100, 80, noise=0, kind="masks")
    found = bd.merge(results, offsets, size)
    expected = with_ovals(result(found.xyxy, size))
    assert sorted(found.xyxy.tolist()) == sorted(boxes.tolist())
    for same in found, pickle.loads(pickle.dumps(found)), bd.merge([found], [(0, 0)], size):
        assert (same.mask != expected.mask).sum() < 10 < expected.mask.sum()
    np.testing.assert_array_equal(found[[5, 2]].mask, found.mask[[5, 2]])
    assert [crop.pixels.sum() for crop in found.mask_crops()] == found.mask.sum(axis=(1, 2)).tolist()
    assert len(found.to_coco(1, [1, 2, 3])) == 12


def test_masks_of_a_huge_image_stay_small():
    rng, size = np.random.default_rng(0), (12000, 9000)
    results, offsets = cut(rng, scattered(rng, 200, size), size, kind="masks")
    bd.merge(results, offsets, size)[:1].to_coco(1, [1, 2, 3])  # Kernels load outside the count.
    tracemalloc.start()
    found = bd.merge(results, offsets, size)
    converted = found.to_supervision()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7 and isinstance(converted.mask, supervision.CompactMask)
    assert converted.mask.shape == (len(found), 9000, 12000)
    for index, (x, y, pixels) in enumerate(found.mask_crops()):
        assert converted.mask.offsets[index].tolist() == [x, y]
        np.testing.assert_array_equal(converted.mask.crop(index), pixels)


def test_a_padded_tile_is_cut_to_the_image():
    tile = with_ovals(result([[10, 10, 70, 70], [60, 0, 90, 30]]))
    found = bd.merge([tile], [(100, 0)], (150, 50))
    assert found.xyxy.tolist() == [[110, 10, 150, 50]]
    np.testing.assert_array_equal(found.mask[0, :, 100:], tile.mask[0, :50, :50])


def test_each_keypoint_comes_from_a_tile_that_saw_it():
    left = result(
        [20, 10, 100, 50], keypoints=np.float32([[[30, 20, 0.6], [99, 20, 0.1], [120, 9, 1], [5, 5, 0]]])
    )
    right = result(
        [0, 10, 60, 50], keypoints=np.float32([[[1, 20, 0.9], [50, 20, 0.5], [45, 30, 1], [6, 6, 0]]])
    )
    found = bd.merge([left, right], *SIDE_BY_SIDE)
    np.testing.assert_allclose(found.keypoints, [[[30, 20, 0.6], [130, 20, 0.5], [125, 30, 1], [5, 5, 0]]])
    assert right.keypoints[0, 0, 0] == 1


def test_oriented_neighbours_stay_apart_though_their_hulls_overlap():
    results = [turned([88, 50, 24, 3, np.pi / 4]), turned([12, 46, 24, 3, np.pi / 4])]
    np.testing.assert_allclose(bd.merge(results, *SIDE_BY_SIDE).xywhr[:, :2], [[88, 50], [92, 46]])


@pytest.mark.parametrize("second", [(60, 10, 0.3), (10, 60, 0.3 + np.pi / 2), (-60, 10, 0.3)])
def test_oriented_fragments_join_along_their_length(second):
    way = np.array([np.cos(0.3), np.sin(0.3)])
    centre = np.array([90, 50])
    results = [turned([*centre - 30 * way, 80, 10, 0.3]), turned([*centre + 20 * way - (80, 0), *second])]
    found = bd.merge(results, *SIDE_BY_SIDE)
    np.testing.assert_allclose(found.xywhr, [[*centre - 10 * way, 120, 10, 0.3]], atol=1e-3)
    np.testing.assert_allclose(found.xyxy[0], [*found.corners[0].min(0), *found.corners[0].max(0)])


@pytest.mark.parametrize("kind", ["boxes", "masks", "keypoints", "oriented"])
def test_nothing_found_keeps_its_kind(kind):
    results, offsets = cut(np.random.default_rng(0), np.empty((0, 4)), (900, 700), kind=kind)
    found = bd.merge(results, offsets, (900, 700))
    assert len(found) == 0 and found._columns.keys() == results[0]._columns.keys()
    assert found.to_yolo() == "" and len(bd.merge([], [], (9, 9))) == 0


def test_arrays_of_other_types_and_boxes_with_no_area():
    boxes = np.array([[1, 2, 30, 40], [5, 5, 5, 5], [9, 90, 3, 3]])
    tile = bd.Detections(boxes, np.array([0.5, 0.4, 0.3]), np.uint8([0, 0, 0]), (100, 100))
    found = bd.merge([tile, tile], np.zeros((2, 2), np.int16), [180, 100])
    assert [array.dtype for array in found.arrays().values()] == [np.int32, np.float32, np.float32]
    assert found.xyxy.tolist() == boxes[[0, 1, 1, 2, 2]].tolist()


def test_many_matches_for_each_box():
    tile = result([[0, 0, 50, 50 + n] for n in range(40)])
    assert bd.merge([tile] * 5, [(0, 0)] * 5, (100, 100)).xyxy.tolist() == tile.xyxy.tolist()


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("results", result([[0, 0, 9, 9]] * 2)),
        ("results", [result([]), None]),
        ("results", [result([]), result([], (180, 100))]),
        ("results", [result([]), result([0, 0, np.nan, 9])]),
        ("results", [result([0, 0, 9, 9]), turned([5, 5, 2, 2, 0])]),
        ("results", [result([]), result([0, 0, 9, 9], classes=[0, 1])]),
        ("results", [result([0, 0, 9, 9]), result([0, 0, 9, 9], scores=[[0.5]])]),
        ("offsets", [(0, 0)]),
        ("offsets", [(0, 0), (0, 100)]),
        ("offsets", [(0, 0), (-1, 0)]),
        ("offsets", [(0, 0), (0.5, 0)]),
        ("offsets", [0, 80]),
        ("image_size", 180),
        ("metric", "giou"),
        ("threshold", 50),
        ("class_agnostic", "no"),
    ],
)
def test_refusals(field, value):
    arguments = {"results": [result([])] * 2, "offsets": SIDE_BY_SIDE[0], "image_size": SIDE_BY_SIDE[1]}
    with refused(field):
        bd.merge(**arguments | {field: value})


def test_results_from_other_decoders_are_checked():
    def made(boxes=1, scores=(0.5,), ids=(3.0,), size=(100, 100)):
        return bd.Detections(np.tile([85.0, 5, 95, 20], (boxes, 1)), np.array(scores), np.array(ids), size)

    assert bd.merge([made(), made(size=[100, 100])], *SIDE_BY_SIDE).class_id.tolist() == [3, 3]
    wrong = [[made(), made(ids=[value])] for value in (0.9, np.nan, np.inf, 2**32 + 1, "cat")]
    wrong += [[made(), made(size=size)] for size in (None, (-100, 100), (100, 100, 3))]
    wrong += [[made(boxes=2), made(scores=(0.5, 0.5), ids=(1, 1))]]  # Only their totals agree.
    for results in wrong:
        with refused("results"):
            bd.merge(results, *SIDE_BY_SIDE)
