"""`boxdecode compare`, on saved results with known differences and on quantized models."""

import json
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import boxdecode as bd
from boxdecode.results.detections import corners_of
from boxdecode.results.overlap import mask_iou, polygon_iou
from boxdecode.results.stored_masks import StoredMasks, run_ends
from tests.support.decoding_graphs import write_anchor_free
from tests.support.models import quantize, take_off_last_nodes, write_model
from tests.support.shared import shared_path


def thing(x, score=0.9, label=0, **more):
    return {"class_id": label, "confidence": score, "xyxy": [x, 0, x + 30, 40], **more}


def save(path, images, folder="photos"):
    records = [
        {"image": f"{folder}/{name}", "image_size": [400, 50], "detections": rows}
        for name, rows in images.items()
    ]
    Path(path).write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


@pytest.fixture
def compare(command):
    def run(*arguments):
        status, output, errors = command("compare", *arguments, "--json")
        assert status in (0, 1), errors
        comparison = json.loads(output)
        assert comparison["within"] == (status == 0)
        return comparison

    return run


def counted(comparison):
    return [comparison[name] for name in ("matched", "missed", "added", "borderline")]


def test_objects_are_matched_missed_and_added(compare, command):
    same, near = [thing(0), thing(100)], [thing(0), thing(100, label=1), thing(200, 0.27)]
    save("a.jsonl", {"same.png": same, "moved.png": same, "lost.png": near, "empty.png": []})
    others = {"lost.png": [thing(0), thing(100), thing(300)], "moved.png": [thing(106, 0.7), thing(0)]}
    save("b.jsonl", others | {"same.png": same, "empty.png": []}, folder="D:\\device\\photos")
    comparison = compare("a.jsonl", "b.jsonl")
    assert counted(comparison) == [5, 1, 2, 1] and not comparison["within"]
    values = {name: loss["value"] for name, loss in comparison["losses"].items()}
    assert values == pytest.approx(
        {"missed": 1 / 6, "added": 2 / 7, "box_drift": 1 / 15, "score_drift": 0.04}
    )
    assert [one["image"] for one in comparison["worst"]] == ["photos/lost.png", "photos/moved.png"]
    lenient = ["a.jsonl", "b.jsonl", "--max-missed", 0.17, "--max-added", 0.3]
    assert compare(*lenient)["within"]
    for flag in ("--max-box-drift", "--max-score-drift", "--margin"):
        assert not compare(*lenient, flag, 0.01)["within"]
    assert counted(compare("a.jsonl", "b.jsonl", "--match-iou", 0.7)) == [4, 2, 3, 1]
    assert counted(compare("a.jsonl", "b.jsonl", "--confidence", 0.8)) == [4, 2, 2, 0]
    status, report, _ = command("compare", "a.jsonl", "b.jsonl")
    assert status == 1 and "5 matched, 1 missed, 2 added" in report and "photos/lost.png" in report
    assert report.endswith("Not within tolerance: missed, added\n")


def test_the_references_threshold_holds_for_both(compare):
    save("usual.jsonl", {"1.png": [thing(0)]})
    save("low.jsonl", {"1.png": [thing(0), thing(100, 0.2), thing(200, 0.02)]})
    assert counted(compare("usual.jsonl", "low.jsonl")) == [1, 0, 0, 0]
    assert counted(compare("low.jsonl", "usual.jsonl")) == [1, 1, 0, 1]

    Image.new("RGB", (400, 50)).save("1.png")
    flags = [write_model("m.onnx"), "low.jsonl", "1.png", "--class-confidence"]
    assert counted(compare(*flags, "0=0.1")) == [0, 1, 2, 0]
    assert counted(compare(*flags, "0=0.18")) == [0, 1, 1, 1]
    flags[1:] = save("two.jsonl", {"1.png": [thing(0), thing(0, label=1)]}), "1.png"
    assert [compare(*flags, *more)["added"] for more in ([], ["--classes", 0])] == [2, 1]


def test_what_a_device_has_garbled_is_a_loss(compare):
    save("a.jsonl", {"1.png": [thing(0, keypoints=[[5, 5, 1]])]})
    save("nan.jsonl", {"1.png": [thing(0, keypoints=[[5, 5, float("nan")]])]})
    assert compare("a.jsonl", "nan.jsonl")["losses"]["keypoint_drift"]["value"] == 1
    save("turned.jsonl", {"1.png": [thing(0, keypoints=[[5, 5, 1]], xyxy=[30, 40, 0, 0])]})
    assert counted(compare("a.jsonl", "turned.jsonl")) == [0, 1, 1, 0]
    assert compare("turned.jsonl", "turned.jsonl")["within"]


def test_a_class_id_must_mean_one_thing(compare, complaint):
    for name in ("cat", "Cat", "dog", "0"):
        save(f"{name}-{name.islower()}.jsonl", {"1.png": [thing(0, class_name=name)]})
    assert compare("cat-True.jsonl", "Cat-False.jsonl")["within"]
    assert compare("cat-True.jsonl", "0-False.jsonl")["within"]
    assert "'dog'" in complaint("compare", "cat-True.jsonl", "dog-True.jsonl")
    Path("labels.txt").write_text("pet")
    assert compare("cat-True.jsonl", "dog-True.jsonl", "--labels", "labels.txt")["within"]


@pytest.mark.parametrize("is_oriented", [False, True])
def test_a_crowd_is_paired_as_by_trying_every_pair(compare, is_oriented):
    random, outlines = np.random.default_rng(0), []
    for name in "ab":
        boxes = random.uniform([0, 0, 15, 15, 0], [400, 50, 40, 40, 3 * is_oriented], (150, 5)).round(2)
        outlines.append(corners := corners_of(boxes))
        rows = [
            thing(0, label=n % 2, xyxy=[*points.min(0).tolist(), *points.max(0).tolist()])
            | ({"xywhr": box} if is_oriented else {})
            for n, (box, points) in enumerate(zip(boxes.tolist(), corners, strict=True))
        ]
        save(f"{name}.jsonl", {"1.png": rows})
    pairs = [(n, m) for n in range(150) for m in range(n % 2, 150, 2)]
    ious, kept = {pair: polygon_iou(outlines[0][pair[0]], outlines[1][pair[1]]) for pair in pairs}, []
    for n, m in sorted(pairs, key=ious.get, reverse=True):
        if ious[n, m] >= 0.3 and all(n != row and m != other for row, other in kept):
            kept.append((n, m))
    comparison = compare("a.jsonl", "b.jsonl", "--match-iou", 0.3)
    assert 50 < comparison["matched"] == len(kept) < 150
    drift = comparison["losses"]["box_drift"]["value"]
    assert drift == pytest.approx(1 - np.mean([ious[pair] for pair in kept]), abs=1e-5)


def test_a_heap_of_boxes_is_refused(complaint):
    heap = save("heap.jsonl", {"a.png": [thing(0)] * 20_000})
    assert "millions of pairs" in complaint("compare", heap, heap)


def test_photos_of_one_name_go_by_their_folders(compare, complaint):
    images = {f"{n}/0.png": [thing(40 * n)] for n in range(3)}
    save("a.jsonl", images), save("b.jsonl", images, folder="/data")
    assert counted(compare("a.jsonl", "b.jsonl")) == [3, 0, 0, 0]
    assert "lists 3 images" in complaint("compare", save("c.jsonl", {"9/0.png": []}), "b.jsonl")


def encoded(pixels):
    return {"counts": coco_mask.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode()}


def test_keypoints_masks_and_angles_drift(compare, complaint):
    masks = np.zeros((2, 50, 400), bool)
    masks[0, :40, :30] = masks[1, 10:40, :30] = True
    points = [[[5, 5, 0.9], [9, 9, 0.1]], [[8, 9, 0.9], [300, 9, 0.1]]]
    for name, mask, own, angle in zip("ab", masks, points, (0, np.pi / 2), strict=True):
        save(
            f"{name}.jsonl",
            {"1.png": [thing(0, keypoints=own, mask=encoded(mask), xywhr=[15, 20, 30, 40, angle])]},
        )
    lost = compare("a.jsonl", "b.jsonl")["losses"]
    drifts = [lost[f"{name}_drift"] for name in ("keypoint", "mask", "box")]
    assert [one["value"] for one in drifts] == pytest.approx([0.1, 0.25, 0.4])
    assert not any(one["within"] for one in drifts)
    assert "lacks" in complaint("compare", "a.jsonl", save("c.jsonl", {"1.png": [thing(0)]}))


def test_overlaps_against_other_libraries():
    random = np.random.default_rng(0)
    for density in [0, 1, *random.uniform(0, 1, 60)]:
        masks = random.random((2, 9, 7)) < density
        masks[0, : random.integers(4)] = masks[1, :, : random.integers(4)] = False
        crop = StoredMasks([run_ends(encoded(mask)["counts"], (7, 9)) for mask in masks], (7, 9)).cropper()
        expected = (masks[0] & masks[1]).sum() / masks.any(axis=0).sum() if masks.any() else 1
        assert mask_iou(crop(0), crop(1)) == pytest.approx(expected)
        boxes = random.uniform(1, 9, (2, 5))
        one, other = corners_of(boxes).astype(np.float32)
        shared = cv2.intersectConvexConvex(one, other)[0]
        expected = shared / (boxes[:, 2:4].prod(axis=1).sum() - shared)
        assert polygon_iou(one, other) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_results_saved_on_windows(compare, encoding):
    text = Path(save("a.jsonl", {"1.png": [thing(0)], "2.png": [thing(9)]})).read_text()
    Path("b.jsonl").write_text(f"{text}\n", encoding, newline="\r\n")
    assert compare("a.jsonl", "b.jsonl") == compare("a.jsonl", "a.jsonl")


def test_frames_of_a_video(compare):
    frames = [
        {"video": "clip.mp4", "frame": n, "image_size": [400, 50], "detections": [thing(n)]} for n in (0, 1)
    ]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, frames)))
    Path("b.jsonl").write_text("\n".join(map(json.dumps, [frames[0], frames[1] | {"detections": []}])))
    assert [one["image"] for one in compare("a.jsonl", "b.jsonl")["worst"]] == ["clip.mp4#1"]


def test_nothing_passes_without_evidence(complaint, command):
    good = save("a.jsonl", {"1.png": [thing(0)], "2.png": []})
    assert "no images" in complaint("compare", good, save("b.jsonl", {"1.png": [thing(0)]}))
    assert "proves nothing" in complaint("compare", save("b.jsonl", {"2.png": []}), good)
    assert "proves nothing" in complaint("compare", save("b.jsonl", {}), good)
    for rows in ([thing(float("nan"))], [{}], [thing(0, label=-1)], [thing(0, mask={"counts": "1"})], 7):
        assert "line 2" in complaint("compare", good, save("b.jsonl", {"2.png": [], "1.png": rows}))
    Path("b.jsonl").write_text(Path(good).read_text() * 2)
    assert "came before" in complaint("compare", good, "b.jsonl")
    Path("b.jsonl").write_text(Path(good).read_text().replace("400", "200"))
    assert "(200, 50)" in complaint("compare", good, "b.jsonl")
    for text, words in [('[{"image_id": 1}]', "COCO"), ('{"image": "1.png", "descriptors": []}', "points")]:
        Path("b.jsonl").write_text(text)
        assert words in complaint("compare", good, "b.jsonl")
    for flag in ("--max-missed", "--confidence"):
        assert "0 to 1" in complaint("compare", good, good, flag, "nan")
    assert "for a model" in complaint("compare", good, good, "--iou", 0.5)
    assert "needs the photos" in complaint("compare", good, good, "--draw", "pictures")
    assert "needs photos" in complaint("compare", write_model("m.onnx"), good)
    status, _, errors = command("compare", "m.onnx", "m.onnx", "missing.png")
    assert status == 2 and "missing.png" in errors


@pytest.mark.parametrize("name", ["yolov8n-seg_int8", "yolo11n-pose", "yolov8n-obb-tuned"])
def test_a_model_equals_its_saved_results(compare, command, name):
    model = shared_path(f"models/{name}.onnx")
    photo = shared_path("photos/junction-a.jpg" if "obb" in name else "photos/astronaut.png")
    assert command("run", model, photo, "--out", "device.jsonl")[0] == 0
    comparison = compare(model, "device.jsonl", photo, "--draw", "pictures")
    assert comparison["matched"] and counted(comparison)[1:] == [0, 0, 0] and not comparison["worst"]
    assert ("mask_drift" in comparison["losses"]) == ("seg" in name)
    picture = np.asarray(Image.open(f"pictures/{photo.stem}.detections.png"))
    width = Image.open(photo).width
    np.testing.assert_array_equal(picture[:, :width], picture[:, -width:])
    assert (picture[:, :width] != np.asarray(Image.open(photo).convert("RGB"))).any()


def test_the_tensor_at_fault_is_named(compare, command):
    """This model sees colours, so photos without any calibrate it to negative logits."""
    model, photo = write_anchor_free("model.onnx"), "photo.png"
    uncut = onnx.load(model)
    for tensor in uncut.graph.initializer:
        if tensor.dims == [3, 3, 1, 1]:
            tensor.raw_data = np.float32([[9, -9.5, 0], [0, 9, -9], [-9, 0, 8]]).tobytes()
    onnx.save(uncut, model)
    image = Image.new("RGB", (128, 128))
    image.paste("red", (32, 32, 64, 64))
    image.save(photo)
    done, feed = bd.cut(model, "heads.onnx"), bd.Detector(model).input
    assert compare(model, "heads.onnx", photo, "--max-box-drift", 1e-5, "--export", "ultralytics")["within"]

    quantize(
        "heads.onnx", "blank.onnx", [feed(Image.new("RGB", (64, 64), name)) for name in ("white", "black")]
    )
    scores = {one.name for one in done.outputs if one.roles == ["scores"]}
    comparison = compare("heads.onnx", "blank.onnx", photo)
    assert not comparison["within"]
    assert {one["tensor"] for one in comparison["tensors"] if "cannot exceed 0.5;" in one["detail"]} == scores
    report = command("compare", model, take_off_last_nodes("blank.onnx"), photo)[1]
    assert report.count("(scores) is clipped: its scores cannot exceed 0.5") == 3

    quantize(model, "whole.onnx", [feed(photo)])
    assert uncut.graph.output[0].name in compare(model, "whole.onnx", photo)["refusal"]


def test_coarse_and_clipped_ports(compare):
    scores, boxes = np.full((1, 1, 4, 4), -20, np.int8), np.ones((1, 4, 4, 4), np.int8)
    scores[0, 0, 1, 1], boxes[0, :, 3] = 5, 127
    write_model("m.onnx", outputs={"boxes": boxes, "scores": scores})
    Path("m.toml").write_text("""version = 1
        pixels = "unit"
        profile = "yolo26_v1"
        model_input_size = [32, 32]
        num_classes = 1
        heads = [{ boxes_input = 0, scores_input = 1 }]
        outputs = [{ name = "boxes", shape = [1, 4, 4, 4], dtype = "float32" },
                   { name = "scores", shape = [1, 1, 4, 4], dtype = "float32" }]
        inputs = [{ output = "boxes", axes = "NCHW" }, { output = "scores", axes = "NCHW" }]""")
    Image.new("RGB", (400, 50)).save("1.png")
    flags = ["--decoder", "m.toml", "--quantization", "boxes=1,0", "--quantization", "scores=0.8,0"]
    faults = compare(save("a.jsonl", {"1.png": [thing(0)]}), "m.onnx", "1.png", *flags)["tensors"]
    expected = [("boxes", "clipped", "25%"), ("boxes", "too coarse", "8 px"), ("scores", "too coarse", "0.2")]
    for fault, (tensor, kind, words) in zip(faults, expected, strict=True):
        assert (fault["tensor"], fault["fault"]) == (tensor, kind) and words in fault["detail"]
