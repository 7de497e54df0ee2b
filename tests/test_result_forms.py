"""Rows, polygons and YOLO label files."""

import json
import sys

import cv2
import numpy as np
import pytest
import supervision
from PIL import Image

import boxdecode as bd
from boxdecode.results import coco
from tests.support.small import refused
from tests.support.tiles import result, turned, with_masks, with_ovals

SIZE = 200, 100


def masked(masks):
    found = result([[0, 0, *SIZE]] * len(masks), SIZE)
    return with_masks(found, lambda index, x, y: masks[index] - 0.5)


def filled(outlines):
    return (
        cv2.fillPoly(np.zeros(SIZE[::-1], np.uint8), [np.int32(np.round(each)) for each in outlines], 1) > 0
    )


def ring_and_island():
    mask = np.zeros(SIZE[::-1], bool)
    mask[10:60, 20:80] = mask[20:30, 90:100] = True
    mask[30:40, 40:50] = False
    return mask


def test_rows_hold_plain_numbers():
    found = result([[1, 2, 3, 4], [5, 6, 7, 8]], scores=[0.75, 0.5], classes=[3, 1])
    found.names, found.keypoints = {3: "cat"}, np.ones((2, 1, 3), np.float32)
    first, second = found
    assert first == ((1, 2, 3, 4), 0.75, 3, "cat", ((1, 1, 1),), None, None, None)
    assert json.loads(json.dumps(second._asdict()))["class_name"] == "1"
    assert list(reversed(found)) == [second, first] and list(found[:0]) == []
    with pytest.raises(AttributeError):
        first.confidence = 1
    (one,) = turned([10, 20, 4, 2, 0])
    assert (one.xywhr, one.corners[0]) == ((10, 20, 4, 2, 0), (12, 21))


def test_polygons_of_boxes():
    assert result([1, 2, 3, 4]).to_polygons()[0][0].tolist() == [[1, 2], [3, 2], [3, 4], [1, 4]]
    found = turned([10, 20, 4, 2, 1])
    np.testing.assert_array_equal(found.to_polygons(), found.corners[:, None])


def test_polygons_fill_back_to_their_masks():
    found = with_ovals(result([[0, 0, 200, 100], [30.5, 20, 90, 41], [7.2, 7.2, 7.8, 7.8]], SIZE))
    *ovals, empty = found.to_polygons()
    np.testing.assert_array_equal([filled(parts) for parts in ovals], found.mask[:2])
    assert empty == []
    ((ring, island),) = masked([ring_and_island()]).to_polygons()
    assert (filled([ring]).sum(), filled([island]).sum(), ring.dtype) == (3000, 100, np.float32)


def test_only_masks_need_opencv(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    found = result([10, 10, 30, 30])
    assert found.to_polygons() and with_ovals(found).to_yolo("boxes")
    with refused("mask", "boxdecode[polygons]"):
        with_ovals(found).to_polygons()


def test_yolo_boxes():
    found = result([[20, 10, 60, 40], [-10, 50, 100, 150]], SIZE, [0.75, 0.5], [3, 0])
    assert found.to_yolo() == "3 0.2 0.25 0.2 0.3\n0 0.25 0.75 0.5 0.5\n"
    assert found[:1].to_yolo(confidence=True) == "3 0.2 0.25 0.2 0.3 0.75\n"


def test_yolo_keypoints():
    found = result([20, 10, 60, 40], SIZE)
    found.keypoints = np.float32([[[50, 20, 0.5], [50, 20, 0.4], [201, 20, 1], [np.nan, 0, 1]]])
    assert found.to_yolo() == "0 0.2 0.25 0.2 0.3 0.25 0.2 2" + " 0 0 0" * 3 + "\n"


def test_a_yolo_mask_is_one_line_with_its_parts_and_holes():
    mask, dot = ring_and_island(), np.zeros(SIZE[::-1], bool)
    dot[50, 100] = True
    first, second = masked([mask, ~np.ones_like(mask), dot]).to_yolo().splitlines()
    back = filled([np.float64(first.split()[1:]).reshape(-1, 2) * SIZE])
    assert back[mask].all() and (back & ~mask).sum() < 20  # the line to the island
    assert second == "0" + " 0.5 0.5" * 3


@pytest.mark.parametrize("kind", ["boxes", "masks", "oriented"])
def test_supervision_reads_the_label_files(kind, tmp_path):
    found = turned([[60, 40, 50, 20, 0.4], [150, 60, 20, 40, 2]], SIZE, classes=[1, 0])
    found = with_ovals(found)
    Image.new("RGB", SIZE).save(tmp_path / "a.png")
    (tmp_path / "a.txt").write_text(found.to_yolo(kind))
    (tmp_path / "data.yaml").write_text("names: [cat, dog]")
    paths = map(str, (tmp_path, tmp_path, tmp_path / "data.yaml"))
    ((_, _, read),) = supervision.DetectionDataset.from_yolo(*paths, is_obb=kind == "oriented")
    assert read.class_id.tolist() == [1, 0]
    np.testing.assert_allclose(read.xyxy, found.xyxy, atol=2 if kind == "masks" else 0.01)
    if kind == "masks":
        np.testing.assert_array_equal(read.mask, found.mask)
    if kind == "oriented":
        np.testing.assert_allclose(read["xyxyxyxy"], found.corners, atol=0.01)


def test_yolo_refusals():
    found = with_ovals(result([10, 10, 30, 30], keypoints=np.ones((1, 2, 3))))
    with refused("kind", "masks or keypoints"):
        found.to_yolo()
    with refused("kind", "boxes, masks, keypoints"):
        found.to_yolo("oriented")
    with refused("xyxy"):
        result([0, 0, np.nan, 9]).to_yolo()


def test_a_label_file_has_whole_classes_and_no_negative_sides():
    found = bd.Detections(np.float32([[100, 75, 50, 25]]), np.float32([0.5]), np.float32([3]), SIZE)
    assert found.to_yolo() == "3 0.375 0.5 0.25 0.5\n"


@pytest.mark.parametrize(
    ("count", "labels"),
    [(80, range(80)), (81, range(1, 81)), (90, [n - 1 for n in coco.CATEGORY_IDS]), (91, coco.CATEGORY_IDS)],
)
def test_cocos_names_get_cocos_ids_however_they_are_numbered(count, labels):
    found = result([[0, 0, 1, 1]] * 80, classes=labels)
    found.num_classes, found.names = count, dict(zip(labels, coco.NAMES, strict=True))
    assert tuple(record["category_id"] for record in found.to_coco(1)) == coco.CATEGORY_IDS
    found.names = dict(zip(labels, reversed(coco.NAMES), strict=True))
    assert [record["category_id"] for record in found.to_coco(1)] == list(labels)
