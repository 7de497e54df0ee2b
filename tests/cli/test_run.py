import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support.models import write_model
from tests.support.shared import ROOT, shared_path


def records(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("model", ["yolov8n_384x640", "yolo26n-seg_end2end", "yolox_nano"])
def test_photos_as_cameras_and_editors_save_them(command, model):
    photo, sideways = Image.open(ROOT / "examples/coffee.png"), Image.Exif()
    sideways[0x0112] = 6
    photo.rotate(90, expand=True).save("sideways.jpg", exif=sideways, quality=95)
    for mode, name in (("RGB", "a.png"), ("RGBA", "b.PNG"), ("CMYK", "c.jpg"), ("L", "d.png")):
        photo.convert(mode).save(name, quality=95)
    Image.fromarray(np.asarray(photo.convert("L")).astype(np.uint16) * 257).save("e.pgm")
    status, output, errors = command("run", shared_path(f"models/{model}.onnx"), ".")
    assert status == 0 and "6/6" in errors
    for record in records(output):
        cup = next(found for found in record["detections"] if found["class_id"] == 41)
        assert record["image_size"] == [600, 400]
        assert cup["xyxy"][:3] == pytest.approx([168, 17, 422], abs=15)


def test_a_model_with_one_channel_is_fed_grey(command):
    Image.new("RGB", (64, 32)).save("a.png")
    status, output, _ = command("run", write_model("m.onnx", channels="1"), "a.png")
    assert status == 0 and len(records(output)[0]["detections"]) == 1


def test_rtdetr_needs_no_flags(command):
    output = command("run", shared_path("models/deimv2-femto.onnx"), ROOT / "examples/coffee.png")[1]
    cup = next(found for found in records(output)[0]["detections"] if found["class_id"] == 41)
    assert cup["xyxy"][:3] == pytest.approx([168, 17, 422], abs=15)


def test_an_unreadable_photo_is_reported_and_the_rest_are_done(command):
    Image.new("RGB", (64, 32)).save("000139.png")
    Path("000001.jpg").write_bytes(b"\xff\xd8\xff")
    flags = ["--format", "coco", "--out", "r.json"]
    status, _, errors = command("run", write_model("m.onnx"), "000001.jpg", "000139.png", *flags)
    assert status == 1 and "000001.jpg: cannot read" in errors
    assert json.loads(Path("r.json").read_text()) == [
        {"image_id": 139, "category_id": 0, "bbox": [24, 8, 16, 16], "score": pytest.approx(0.9)}
    ]


@pytest.mark.parametrize(("confidence", "image_ids"), [(0.5, [1, 2]), (0.95, [])])
def test_coco_results_are_one_list(command, confidence, image_ids):
    for name in ("1.png", "2.png"):
        Image.new("RGB", (64, 32)).save(name)
    _, output, _ = command("run", write_model("m.onnx"), ".", "--format", "coco", "--confidence", confidence)
    assert [record["image_id"] for record in json.loads(output)] == image_ids


def average_precision(truth, results):
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


@pytest.mark.parametrize(
    "names", [["a b.png", "é.jpg", "more/a b.png"], ["1.png", "01.png"], ["9" * 30 + ".png", "3.png"]]
)
def test_coco_loads_whatever_the_photos_are_named(command, names):
    Path("more").mkdir()
    for name in names:
        Image.new("RGB", (64, 32)).save(name)
    for form in ("coco", "coco-dataset"):
        assert (
            command("run", write_model("m.onnx"), *names, "--format", form, "--out", f"{form}.json")[0] == 0
        )
    truth, results = COCO("coco-dataset.json"), json.loads(Path("coco.json").read_text())
    assert [truth.imgs[record["image_id"]]["file_name"] for record in results] == names
    assert all(type(record["image_id"]) is int for record in results) and truth.cats[0]["name"] == "thing"
    assert average_precision(truth, "coco.json") == pytest.approx(1)


@pytest.mark.parametrize("model", ["yolo11n-pose", "yolov8n-seg_int8"])
def test_a_data_set_has_keypoints_and_masks(command, model):
    photo = shared_path("photos/astronaut.png")
    command("run", shared_path(f"models/{model}.onnx"), photo, "--format", "coco-dataset", "--out", "d.json")
    truth = COCO("d.json")
    person = truth.loadAnns(truth.getAnnIds(catIds=truth.getCatIds("person")))[0]
    assert person["num_keypoints"] > 5 if "pose" in model else truth.annToMask(person).mean() > 0.2


def test_ids_come_from_the_annotations(command, complaint):
    names = {7: "left\\a.png", 3: "right/a.png", 5: "e\u0301.png"}
    photos = ["left/a.png", "right/a.png", "\u00e9.png"]
    for name in [*photos, "a.png", "b.png"]:
        Path(name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (64, 32)).save(name)
    box = {"category_id": 12, "bbox": [24, 8, 16, 16], "area": 256, "iscrowd": 0}
    dataset = {
        "info": {},
        "images": [{"id": number, "file_name": name} for number, name in names.items()],
        "annotations": [box | {"id": number, "image_id": number} for number in names],
        "categories": [{"id": 0, "name": "other"}, {"id": 12, "name": "Thing"}],
    }
    Path("truth.json").write_text(json.dumps(dataset))
    Path("saved.json").write_text(json.dumps(dataset), "utf-8-sig")
    Path("labels.txt").write_text("cat")
    run = ["run", write_model("m.onnx"), "--format", "coco", "--annotations"]
    assert "lists 2 images" in complaint(*run, "saved.json", "a.png")
    assert "lists no images" in complaint(*run, "saved.json", "b.png")
    assert "no COCO data set" in complaint(*run, "labels.txt", *photos)
    assert "input" in complaint(*run, "saved.json", *photos, "--out", "saved.json")
    assert "none of the model's classes" in command(*run, "saved.json", *photos, "--labels", "labels.txt")[2]
    assert command(*run, "saved.json", *photos, "--out", "r.json")[0] == 0
    assert [record["image_id"] for record in json.loads(Path("r.json").read_text())] == [7, 3, 5]
    assert average_precision(COCO("truth.json"), "r.json") == pytest.approx(1)


def test_annotations_that_leave_an_id_in_doubt(command, complaint):
    Image.new("RGB", (64, 32)).save("a.png")
    run = ["run", write_model("m.onnx"), "a.png", "--format", "coco", "--annotations", "truth.json"]
    twins = [{"id": 4, "name": "thing"}, {"id": 9, "name": "Thing"}]

    def write(**changes):
        dataset = {"images": [{"id": 1, "file_name": "a.png"}], "categories": twins}
        Path("truth.json").write_text(json.dumps(dataset | changes))

    write(annotations=[{"category_id": 4}])
    assert json.loads(command(*run)[1])[0]["category_id"] == 4
    write()
    status, _, errors = command(*run)
    assert status == 2 and "2 categories are named 'thing'" in errors
    write(images=[{"id": [1], "file_name": "a.png"}])
    assert "an id is [1]" in complaint(*run)
    write(images=[{"id": 1}])
    assert "it lacks 'file_name'" in complaint(*run)


def test_tiles(command, complaint):
    Image.new("RGB", (96, 32)).save("a.png")
    output = command("run", write_model("m.onnx"), "a.png", "--tile", "32", "--overlap", "0", "--draw", ".")[
        1
    ]
    assert [found["xyxy"] for found in records(output)[0]["detections"]] == [
        [x, 12, x + 8, 20] for x in (12, 44, 76)
    ]
    assert "--tile" in complaint("run", "m.onnx", "a.png", "--overlap", "0.3")


def test_inspect_takes_tflite(command):
    model, photo = shared_path("models/yolov8n-seg_int8.tflite"), ROOT / "examples/coffee.png"
    status, report, _ = command("inspect", model, "--image", photo)
    assert (
        status == 0
        and "0.02002, 25" in report
        and "task='segmentation'" in report
        and " 0 kept" not in report
    )


def test_nothing_is_overwritten(command, complaint):
    Path("more").mkdir()
    names = ["a.png", "a.jpg", "more/A.png", "a.detections.png"]
    for name in names:
        Image.new("RGB", (64, 64)).save(name)
    before = [Path(name).read_bytes() for name in names]
    _, output, _ = command("run", write_model("m.onnx"), *names, "--draw", ".")
    pictures = {record["picture"].casefold() for record in records(output)}
    assert len(pictures) == 4 and len(list(Path().glob("*.detections.png"))) == 5
    Path("link").symlink_to("a.jpg")
    for target in ("m.onnx", "link"):
        assert "input" in complaint("run", "m.onnx", "a.jpg", "--out", target)
    assert "photo" in complaint("run", "m.onnx", "--out", "a.png", "a.jpg")
    Path("results.json").write_text("earlier")
    assert command("run", "m.onnx", "missing.jpg", "--out", "results.json")[0] == 2
    assert Path("results.json").read_text() == "earlier"
    assert [Path(name).read_bytes() for name in names] == before


def test_class_names_stay_text(command):
    name = '[red]\x1b[2J"{0}\n'
    Image.new("RGB", (64, 64)).save("a.png")
    _, output, _ = command("run", write_model("m.onnx", names=repr([name])), "a.png", "--draw", "out")
    assert records(output)[0]["detections"][0]["class_name"] == name
    rows = np.float32([[8, 8, 16, 16, 0.9, 0]])
    np.savez("c", out=rows, names=[name], model_size=(32, 32), image_size=(32, 32))
    assert '[red]\\x1b[2J"{0}\\n' in command("decode", "c.npz", "--export", "ultralytics", "--end2end")[1]


def test_inspect_explains_a_model(command, complaint):
    model, photo = shared_path("models/yolo11n-pose.onnx"), shared_path("photos/astronaut.png")
    status, report, _ = command("inspect", model, "--image", photo)
    assert status == 0 and "(1, 56, 8400)" in report and "task='pose'" in report and "1 kept" in report
    Path("cut.onnx").write_bytes(shared_path("models/yolox_nano.onnx").read_bytes()[:9999])
    assert "cut.onnx" in complaint("inspect", "cut.onnx")
