"""Thresholds by class, classes by name, COCO's names and the masks' threshold."""

import pickle

import numpy as np
import pytest

import boxdecode as bd
from tests.support.forms import MODEL, example, list_forms
from tests.support.shared import capture, heads_of
from tests.support.small import detect, refused

PETS = bd.Export("pets", [bd.Rows("x1 y1 x2 y2, classes", iou=0.5)])


def pets(**options):
    """A cat and a dog in one place, and two fainter ones apart."""
    boxes = np.float32([[[10, 10, 50, 50], [11, 10, 50, 50], [100, 10, 150, 50], [200, 10, 250, 50]]])
    scores = np.float32([[[0.9, 0], [0, 0.8], [0.1, 0], [0, 0.3]]])
    found = detect([boxes, scores], export=PETS, **{"names": ["cat", "dog"]} | options)
    return [f"{name} {score:.1f}" for name, score in zip(found.class_name, found.confidence, strict=True)]


def test_a_class_has_its_own_threshold_higher_or_lower():
    assert pets() == ["cat 0.9", "dog 0.8", "dog 0.3"]
    assert pets(class_confidence={"cat": 0.1, 1: 0.5}) == ["cat 0.9", "dog 0.8", "cat 0.1"]
    assert pets(confidence=1, class_confidence={"dog": 0.3}) == ["dog 0.8", "dog 0.3"]


def test_a_box_under_its_threshold_neither_suppresses_nor_takes_a_slot():
    assert pets(class_agnostic=True, max_detections=1) == ["cat 0.9"]
    assert pets(class_agnostic=True, max_detections=1, class_confidence={"cat": 0.95}) == ["dog 0.8"]


def test_classes_by_name():
    assert pets(classes=["dog"]) == pets(classes=[1]) == ["dog 0.8", "dog 0.3"]
    assert pets(classes=["pet"], names=["pet", "pet"]) == ["pet 0.9", "pet 0.8", "pet 0.3"]
    assert pets(classes=["0"], names=["1", "0"]) == ["0 0.8", "0 0.3"]


@pytest.mark.parametrize(
    ("options", "field", "words"),
    [
        ({"classes": ["dgo"]}, "classes", "'dog'"),
        ({"classes": "dog"}, "classes", "a list"),
        ({"classes": ["dog"], "names": None}, "classes", "no names"),
        ({"class_confidence": {"dog": 0.5, 1: 0.6}}, "class_confidence", "once"),
        ({"class_confidence": {2: 0.5}}, "class_confidence", "0 to 1"),
        ({"class_confidence": {0: 50}}, "class_confidence", "0 to 1"),
        ({"class_confidence": [0.5, 0.5]}, "class_confidence", "a dict"),
        ({"names": "coco"}, "names", "2 classes"),
        ({"names": "voc"}, "names", "coco"),
        ({"mask_threshold": 0.7}, "mask_threshold", "no such setting"),
        ({"mask_threshold": 1}, "mask_threshold", "below 1"),
    ],
)
def test_refusals(options, field, words):
    with refused(field, words):
        pets(**options)


def test_a_decoder_shows_its_size_and_names():
    decoder = bd.Decoder.from_outputs(example().heads, MODEL, names="coco", class_confidence={"cup": 0.5})
    for one in (decoder, pickle.loads(pickle.dumps(decoder))):
        assert (one.model_size, len(one.names), one.names[41]) == (MODEL, 80, "cup")
        assert "class_confidence={41: 0.5}" in repr(one)
    with pytest.raises(TypeError):
        decoder.names[0] = "someone"
    assert bd.Decoder.from_outputs(example().heads, MODEL).names is None


def test_coco_with_gaps():
    detr, ssd = capture("detr-resnet-50__bus"), capture("ssd-mobilenet-v1__bus")
    flat = {name: ssd[name] for name in ("box_flat", "cls_flat")}
    scales = {name: tuple(ssd[f"{name}_quant"]) for name in flat}
    for found in (
        detect(
            heads_of(detr),
            tuple(detr["model_size"]),
            box_format="logits",
            export="detr",
            names="coco",
            confidence=0.9,
        ),
        detect(flat, (300, 300), export="ssd", names="coco", quantization=scales, confidence=0.5),
    ):
        assert set(found.class_name[:3]) <= {"person", "bus"} <= set(found.class_name)
        assert found.names[90] == "toothbrush"
    with refused("class_confidence", "background"):
        detect(flat, (300, 300), export="ssd", quantization=scales, class_confidence={0: 0.5})


def test_coco_for_rows_that_do_not_show_their_classes():
    forms = list_forms(example().found.xyxy, example().found.confidence, np.array([46, 60]))

    def first_name(form, **options):
        outputs, export = forms[form]
        return detect(outputs, export=export, names="coco", **options).class_name[0]

    assert (first_name("end to end"), first_name("TFLite's operator")) == ("banana", "cup")
    by_count = [first_name("TensorRT", num_classes=count) for count in (80, 90, 91)]
    assert by_count == ["banana", "cup", "wine glass"]
    with refused("names", "num_classes"):
        first_name("TensorRT")


def test_the_mask_threshold_moves_the_logits():
    """One more channel of the basis can add the same to every logit."""
    heads = {name: np.float32(head) for name, head in heads_of(capture("yolov8n-seg__bus")).items()}
    areas = []
    for threshold in (0.1, 0.5, 0.9):
        fills = {"aux": -np.log(threshold / (1 - threshold)), "pro": 1}
        shifted = {
            name: np.dstack([head, np.full(head.shape[:2], fills[name[:3]], np.float32)])
            if name[:3] in fills
            else head
            for name, head in heads.items()
        }
        masks = detect(heads, export="split", mask_threshold=threshold).mask
        assert np.count_nonzero(masks != detect(shifted, export="split").mask) <= 2
        areas.append(masks.sum())
    assert areas[0] > areas[1] > areas[2] > 0
