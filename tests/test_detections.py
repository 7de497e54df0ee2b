import copy
import json
import operator
import pickle

import numpy as np
import pytest
import supervision
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import boxdecode as bd
from boxdecode.results.mask_crops import MaskCrop
from boxdecode.results.run_lengths import crop_run_lengths
from tests.support.small import detect, refused

MODEL = (64, 48)


def segmented(seed=0, count=9, classes=80, names=None, **image):
    """Detections with ragged masks, and the tensors they came from."""
    rng = np.random.default_rng(seed)
    centres, sizes = rng.uniform(0, MODEL, (count, 2)), rng.uniform(1, 70, (count, 2))
    scores = np.eye(classes)[-1 - np.arange(count) % classes] * np.linspace(0.9, 0.3, count)[:, None]
    rows = np.hstack([centres, sizes, scores, rng.normal(size=(count, 16))])
    outputs = [np.float32(rows), np.float32(rng.normal(0.2, 1, (12, 16, 16)))]
    options = {"export": "ultralytics", "axis_order": "channels_last", "iou": None, "names": names}
    decoder = bd.Decoder.from_outputs(outputs, MODEL, **options)
    return decoder(outputs, **image or {"image_size": (160, 100)}), outputs


def posed():
    outputs = [np.float32([[30, 20, 40, 30, 0.9, *np.tile([25, 15, 0.8], 17)]])]
    return detect(outputs, MODEL, export="ultralytics", task="pose", axis_order="nhwc")


def bilinear(logits, transform):
    """The basis's logits at the centre of each of the image's pixels."""
    axes = zip(transform.image_size, transform.scale, transform.offset, strict=True)
    columns, lines = (((np.arange(side) + 0.5) * scale + offset) / 4 - 0.5 for side, scale, offset in axes)
    across = [np.interp(columns, range(16), row) for row in logits]
    return np.transpose([np.interp(lines, range(12), column) for column in np.transpose(across)])


@pytest.mark.parametrize("seed", range(30))
def test_masks_are_bilinear_samples_of_the_logits_inside_each_box(seed):
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(1, rng.choice([12, 400]), 2).tolist())
    if seed % 4:
        transform = bd.Transform.fit(size, MODEL, rng.choice(list(bd.Resize)))
    else:
        transform = bd.Transform(size, rng.uniform(0.1, 3, 2), rng.uniform(-9, 9, 2))
    found, (rows, basis) = segmented(seed, transform=transform)
    x, y = np.arange(size[0]), np.arange(size[1])[:, None]
    for mask, box, row, crop in zip(found.mask, found.xyxy, rows, found.mask_crops(), strict=True):
        left, top, right, bottom = box
        inside = (left <= x) & (x < right) & (top <= y) & (y < bottom)
        logits = bilinear(basis @ row[-16:], transform)
        assert np.abs(logits[mask != (inside & (logits > 0))]).max(initial=0) < 1e-5
        height, width = crop.pixels.shape
        window = mask[crop.y : crop.y + height, crop.x : crop.x + width]
        assert crop.pixels.sum() == mask.sum() == (window & crop.pixels).sum()


def test_a_result_stays_small_and_outlives_the_runtimes_buffers():
    expected = segmented()[0].mask
    found, outputs = segmented()
    for output in outputs:
        output[...] = 0
    np.testing.assert_array_equal(found.mask, expected)
    saved = pickle.dumps(found)
    assert len(saved) < expected.nbytes / 10
    np.testing.assert_array_equal(pickle.loads(saved).mask, expected)


def test_past_the_byte_limit_masks_point_to_crops():
    found, _ = segmented(count=140, image_size=(3840, 2160))
    with refused("mask", "mask_crops()"):
        _ = found.mask
    assert next(found.mask_crops()).pixels.any()


def test_indexing_and_repr():
    found, _ = segmented(classes=2, names=["cat", "dog\n"])
    for index in (slice(1, 6, 2), found.class_id == 1, [4, 0], np.zeros(9, bool)):
        np.testing.assert_array_equal(found[index].xyxy, found.xyxy[index])
        np.testing.assert_array_equal(found[index].mask, found.mask[index])
    assert [len(found[index]) for index in range(9)] == [1] * 9
    assert found[-1].class_name == ["dog\n"]
    assert repr(found).splitlines()[::6] == ["Detections: 9 in 160 x 100, with masks", "  and 4 more"]


def pets():
    return segmented(classes=2, names=["cat", "dog"])[0]


COPIES = {
    "slice": lambda found: found[:],
    "copy": copy.copy,
    "deep copy": copy.deepcopy,
    "pickle": lambda found: pickle.loads(pickle.dumps(found)),
    "pickle 5": lambda found: pickle.loads(pickle.dumps(found, 5)),
}
with_each_copy = pytest.mark.parametrize("duplicate", COPIES.values(), ids=COPIES)


def every_form(found):
    converted = found.to_supervision()
    arrays = converted.xyxy, converted.confidence, converted.mask, converted["class_name"], found.mask
    picture = bd.draw(Image.new("RGB", found.image_size), found)
    return [np.asarray(array).tolist() for array in arrays], found.to_coco(1), picture.tobytes(), repr(found)


@pytest.mark.parametrize("count", [9, 1, 0])
def test_selecting_by_name(count):
    found = pets()[:count]
    dogs = found.confidence[found.class_id == 1].tolist()
    names = found.class_name
    for is_dog in (
        names == "dog",
        operator.eq("dog", names),
        names == np.str_("dog"),
        names != "cat",
        ~(names == "cat"),
        names[:] == "dog",
        (names == "dog") & (found.confidence > 0),
        np.isin(names, ["dog", "bird"]),
        pickle.loads(pickle.dumps(names)) == "dog",
    ):
        assert found[is_dog].confidence.tolist() == dogs
    assert len(found[names == "bird"]) == 0


def test_class_name_is_a_list():
    names, plain = pets()[:2].class_name, ["dog", "cat"]
    assert (names == plain, names != plain, names == plain[:1], names != plain[:1]) == (
        True,
        False,
        False,
        True,
    )
    assert json.dumps(names) == json.dumps(plain) and repr(names) == repr(plain)
    assert isinstance(names, list) and list(names) == plain and names[-1] == "cat"
    assert "cat" in names and "bird" not in names


@pytest.mark.parametrize("index", [True, False, np.False_, np.array(True), None, [[0, 1]]], ids=repr)
def test_an_index_that_selects_no_rows_is_refused(index):
    with refused("index"):
        pets()[index]


@with_each_copy
def test_edits_without_masks_hold_everywhere(duplicate):
    found = posed()
    found.xyxy += 100
    found.keypoints[..., :2] += 100
    found.confidence = [0.5]
    found.class_id[0] = 2
    found.image_size, found.names, found.num_classes = [200, 200], {2: "child"}, 3
    assert every_form(duplicate(found)) == every_form(found)
    assert duplicate(found).class_name == ["child"]
    assert duplicate(found).to_supervision_keypoints().xy[0, 0].tolist() == [125, 115]
    (record,) = duplicate(found).to_coco(1)
    assert (record["bbox"], record["keypoints"][:2]) == ([110, 105, 40, 30], [125, 115])
    assert (record["score"], record["category_id"]) == (0.5, 2)


@with_each_copy
def test_an_edit_of_a_copy_stays_in_the_copy(duplicate):
    found = posed()
    edited = duplicate(found)
    for array in (edited.xyxy, edited.confidence, edited.class_id, edited.keypoints):
        array += 1
    assert every_form(found) == every_form(posed()) != every_form(edited)


@pytest.mark.parametrize("duplicate", [lambda found: found, *COPIES.values()], ids=["itself", *COPIES])
def test_an_edit_that_would_not_hold_is_refused(duplicate):
    original = pets()
    before = every_form(original)
    found = duplicate(original)
    for edit in (
        "found.xyxy += 5",
        "found.xyxy[:, 0] = 0",
        "found.xyxy = found.xyxy + 5",
        "found.image_size = (320, 200)",
        "found.mask[0] = False",
        "found.mask = ~found.mask",
        "found.names[0] = 'lion'",
        "found.names.clear()",
        "found.class_name[0] = 'lion'",
        "found.class_name.sort()",
        "found.class_name = ['lion'] * 9",
        "found.tracker_id = range(9)",
    ):
        with pytest.raises(
            (ValueError, TypeError, AttributeError), match=r"read-only|masks|setter|attribute"
        ):
            exec(edit, {"found": found})
    assert every_form(found) == before
    found.confidence[0] = 1
    assert found.to_coco(1)[0]["score"] == 1


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("xyxy", np.zeros((2, 4))),
        ("xyxy", None),
        ("xyxy", [[1, 2, [3]]]),
        ("confidence", 0.5),
        ("class_id", [1.5]),
        ("class_id", ["cat"]),
        ("keypoints", np.zeros((1, 17, 2))),
        ("level", [0, 1]),
        ("image_size", 640),
        ("names", ["cat"]),
        ("names", {"0": "cat"}),
        ("num_classes", 0),
    ],
)
def test_a_value_that_does_not_fit_is_refused(field, value):
    with refused(field):
        setattr(posed(), field, value)


def test_assigned_values_are_copied():
    found, boxes, names = posed(), np.float32([[1, 2, 3, 4]]), {0: "cat"}
    found.xyxy, found.names, found.keypoints = boxes, names, None
    boxes[...], names[0] = 0, "dog"
    assert (found.xyxy.tolist(), found.class_name, found.keypoints) == ([[1, 2, 3, 4]], ["cat"], None)


def test_renaming_leaves_the_decoder_as_it_was():
    outputs = [np.float32([[30, 20, 40, 30, 0.9]])]
    decoder = bd.Decoder.from_outputs(outputs, MODEL, export="ultralytics", axis_order="nhwc", names=["cat"])
    found = decoder(outputs, image_size=MODEL)
    with pytest.raises(TypeError, match="read-only"):
        found.names[0] = "lion"
    found.names = found.names | {0: "lion"}
    assert (found.class_name, decoder(outputs, image_size=MODEL).class_name) == (["lion"], ["cat"])


def test_exports_and_crops_are_copies():
    found = pets()
    converted = found.to_supervision()
    for array in (converted.xyxy, converted.confidence, converted.mask, next(found.mask_crops()).pixels):
        array[...] = 0
    assert every_form(found) == every_form(pets())


def test_a_transform_moves_boxes_and_masks_together():
    tile, _ = segmented(image_size=MODEL)
    whole, _ = segmented(transform=bd.Transform((400, 300), offset=(-100, -80)))
    np.testing.assert_allclose(np.clip(whole.xyxy - [100, 80, 100, 80], 0, MODEL * 2), tile.xyxy, atol=1e-4)
    np.testing.assert_array_equal(whole.mask[:, 80:128, 100:164], tile.mask)


def test_supervision():
    found, _ = segmented(classes=2, names=["cat", "dog"])
    converted = found.to_supervision()
    np.testing.assert_array_equal(converted.area, found.mask.sum(axis=(1, 2)))
    assert converted["class_name"].tolist() == found.class_name
    assert supervision.MaskAnnotator().annotate(np.zeros((100, 160, 3), np.uint8), converted).any()
    assert posed().to_supervision_keypoints().xy[0, 0].tolist() == [25, 15]
    assert len(found[:0].to_supervision()) == len(posed()[:0].to_supervision_keypoints()) == 0


def test_supervision_keypoints_keep_the_score_the_box_and_what_is_visible():
    found = posed()
    found.keypoints[0, :3] = (1, 1, 0.49), (20, 10, 0.5), (30, 20, 1)
    converted = found.to_supervision_keypoints()
    assert converted.visible.tolist() == [[False] + [True] * 16]
    assert converted.keypoint_confidence.tolist() == found.keypoints[..., 2].tolist()
    assert converted.data["xyxy"].tolist() == found.xyxy.tolist()
    assert converted.as_detections().confidence.tolist() == found.confidence.tolist()


@pytest.mark.parametrize("size", [(160, 100), (7, 3), (1500, 1100)])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_run_lengths_are_those_of_pycocotools(size):
    found, _ = segmented(count=30, image_size=size)
    for record, mask in zip(found.to_coco(1), found.mask, strict=True):
        expected = coco_masks.encode(np.asfortranarray(mask))
        assert record["segmentation"]["counts"].encode() == expected["counts"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_run_lengths_of_any_crop():
    rng = np.random.default_rng(0)
    for _ in range(500):
        mask = np.zeros(rng.integers(1, rng.choice([4, 70]), 2), bool, order="F")
        (top, bottom), (left, right) = (np.sort(rng.integers(0, side + 1, 2)) for side in mask.shape)
        window = mask[top:bottom, left:right]
        window[...] = rng.random(window.shape) < rng.choice([0, 0.5, 1])
        encoded = crop_run_lengths(MaskCrop(left, top, window.copy()), mask.shape[::-1])
        assert encoded["counts"].encode() == coco_masks.encode(mask)["counts"]


@pytest.mark.parametrize("kind", ["bbox", "segm", "keypoints"])
def test_records_score_perfectly_against_themselves(kind):
    found = posed() if kind == "keypoints" else segmented(count=4, image_size=(128, 96))[0]
    truth = COCO()
    extras = {"area": 900, "iscrowd": 0, "num_keypoints": 17}
    annotations = [record | extras | {"id": n} for n, record in enumerate(found.to_coco(7), start=1)]
    truth.dataset = {
        "info": {},
        "images": [{"id": 7, "width": 128, "height": 96}],
        "annotations": annotations,
        "categories": [{"id": n} for n in range(91)],
    }
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(found.to_coco(7)), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)


def test_only_cocos_classes_get_cocos_ids():
    def categories(found, *own):
        return [record["category_id"] for record in found.to_coco(1, *own)][:2]

    assert (categories(segmented()[0]), categories(posed())) == ([90, 89], [1])
    assert categories(segmented(names=list(map(str, range(80))))[0]) == [79, 78]
    assert categories(segmented(classes=2)[0], [5, 6]) == [6, 5]


def test_drawing_leaves_the_photo_as_it_was():
    photo = Image.new("RGB", (160, 100))
    assert bd.draw(photo, segmented()[0]).getbbox() and not photo.getbbox()


def test_drawing_shows_masks_and_skeletons():
    found = segmented()[0][:1]
    tinted = np.asarray(bd.draw(np.zeros((100, 160, 3), np.uint8), found)).any(axis=2)
    assert tinted[found.mask[0]].all() and not tinted.all()
    assert bd.draw(np.zeros((48, 64, 3), np.uint8), posed()[:1]).size == MODEL
    person = bd.Detections(np.float32([[0, 0, 199, 199]]), np.float32([1]), np.int32([0]), (200, 200))
    person.keypoints = np.zeros((1, 17, 3))
    person.keypoints[0, 5:7] = (50, 100, 1), (150, 100, 1)
    assert any(bd.draw(np.zeros((200, 200), np.uint8), person).getpixel((100, 100)))
    with refused("image"):
        bd.draw(np.zeros((9, 9, 3), np.uint8), found)


@pytest.mark.parametrize("size", [(1, 1), (37, 23), (256, 256), (900, 700)])
def test_run_lengths_from_logits_are_those_of_the_pixels(size):
    rng = np.random.default_rng(size[0])
    boxes = [[0, 0, 256, 256], [-9, -9, 300, 300], [30, 0, 31, 256], [250, 100, 256, 256], [9, 9, 200, 12]]
    rows = np.hstack([boxes, np.full((5, 1), 0.9), np.ones((5, 1)), rng.normal(size=(5, 32))])
    for basis in (rng.normal(size=(32, 64, 64)), rng.normal(size=(32, 1, 64)).repeat(64, axis=1)):
        outputs = [np.float32(rows[None]), np.float32(basis[None])]
        decoder = bd.Decoder.from_outputs(
            outputs, (256, 256), export="ultralytics", end2end=True, num_classes=2
        )
        found = decoder(outputs, transform=bd.Transform.fit(size, (256, 256), "stretch"))
        expected = coco_masks.encode(np.asfortranarray(found.mask.transpose(1, 2, 0)))
        counts = [record["segmentation"]["counts"].encode() for record in found.to_coco(0)]
        assert len(counts) == 5 and counts == [one["counts"] for one in expected]
