"""The families other than split YOLO heads."""

from dataclasses import dataclass

import numpy as np

from benchmarks.frames import Frame
from benchmarks.heads import CAPACITIES, MODEL, numpy_peers, race_of
from boxdecode.conventions import PUBLISHED_ANCHORS
from boxdecode.families.ssd_recipes import SSD_RECIPES
from tests.support.exports import fused_tensor
from tests.support.shared import capture, heads_of

THRESHOLD = 0.25
# Calibrated on one frame, a level with no object could not reach the threshold, and would be skipped.
PROBABILITY_RANGES = {f"{name}{level}": (0, 1) for name in ("cls", "prob") for level in range(4)}
_ONE_SEARCH = {"numpy": None}
_TASK_MODELS = {"detection": "yolov8n", "pose": "yolo11n-pose", "segmentation": "yolov8n-seg"}


@dataclass(frozen=True)
class Form:
    dtype: str
    layout: str
    photo: str
    target: float | None = None

    def capture(self, model):
        return capture(f"{model}__{self.photo}")

    def frame(self, tensors, limits=None):
        return Frame(tensors, self.dtype, self.layout, limits)

    def race(self, name, *arguments, **params):
        return race_of(f"{name} {self.dtype} {self.layout}", *arguments, target=self.target, **params)


def _with_objectness(form, name, model, export):
    """No trained YOLOv7 is at hand, so that one is YOLOv5's frame with its own anchors."""
    data = form.capture(model)
    frame, size = form.frame(heads_of(data)), tuple(data["model_size"].tolist())
    anchors, task = 1 if export == "yolox" else 3, "segmentation" if "proto" in data else "detection"
    width = data["head0"].shape[2] // anchors
    boxes, objectness, scores, coefficients = (
        frame.anchor_rows("head", width, slice(*ends)) for ends in ((0, 4), (4, 5), (5, 85), (85, None))
    )
    peers = numpy_peers(
        "yolox" if export == "yolox" else "yolov5",
        *(THRESHOLD, size, boxes, scores, frame.grids("head"), objectness),
        auxiliary=coefficients if "proto" in data else (),
        basis=frame.basis(),
        priors=np.float32(PUBLISHED_ANCHORS["yolov7"]) if export == "yolov7" else data.get("anchors"),
        capacity=CAPACITIES[task],
        searches=_ONE_SEARCH,
    )
    params = {"profile": f"{export}_v1", "model_input_size": size, "num_classes": 80, "task": task}
    params["max_detections"] = CAPACITIES[task]
    read = ("head", np.s_[..., 4::width])
    return form.race(name, frame, ("head", "head"), {"export": export}, peers, read=read, **params)


def _yolov6(form):
    frame, size = form.frame(heads_of(form.capture("yolov6-lite-s")), PROBABILITY_RANGES), (320, 320)
    tensors = (frame.rows("box"), frame.rows("prob"), frame.grids("box"))
    return form.race(
        "YOLOv6-lite",
        frame,
        ("box", "prob"),
        {"export": "yolov6", "scores": "probabilities"},
        numpy_peers("distances", THRESHOLD, size, *tensors, has_logits=False),
        read=("prob", ...),
        profile="yolov6_v1",
        model_input_size=size,
        num_classes=80,
        score_activation="identity",
    )


def _ssd(form, activation, is_flat=True):
    """No trained softmax SSD is at hand, so that one is MobileNet's frame with a background logit of -1."""
    data, is_sigmoid, size = form.capture("ssd-mobilenet-v1"), activation == "sigmoid", (300, 300)
    tensors = {}
    for level, suffix in enumerate(["_flat"] if is_flat else range(6)):
        for role, width in (("box", 4), ("cls", 91)):
            codes, (scale, zero_point) = data[f"{role}{suffix}"], data[f"{role}{suffix}_quant"]
            values = (codes.astype(np.float32).reshape(-1, width) - zero_point) * scale
            if not is_sigmoid and role == "box":
                values = values[:, [1, 0, 3, 2]]
            elif not is_sigmoid:
                values[:, 0] = -1
            tensors[f"{role}{level}"] = values.reshape((1, *codes.shape)[-3:])
    frame, priors = form.frame(tensors), SSD_RECIPES["mobilenet300"].priors(flat=is_flat)
    boxes, scores = frame.anchor_rows("box", 4), frame.anchor_rows("cls", 91, slice(int(is_sigmoid), None))
    arguments = (THRESHOLD, size, boxes, scores)
    searches = {} if is_sigmoid else {"searches": _ONE_SEARCH}
    stated = {"class_agnostic": True} if is_sigmoid else {"box_format": "cxcywh"}
    return form.race(
        f"SSD {activation}" + ("" if is_flat else " by level"),
        frame,
        ("box", "cls"),
        {"export": "ssd", "activation": activation, "iou": 0.45, **stated},
        numpy_peers(f"ssd_{activation}", *arguments, priors=priors, **searches),
        profile="ssd_v1",
        model_input_size=size,
        num_classes=91,
        score_activation=activation,
        nms_iou_threshold=0.45,
        **stated,
    )


def _detr(form, name, export):
    """RT-DETR is DETR's frame without the background, lowered so that a sigmoid passes as few."""
    data, size, is_sigmoid = form.capture("detr-resnet-50"), (800, 800), export == "rtdetr"
    logits = data["cls0"][:, :-1] - data["cls0"][:, -1:] if is_sigmoid else data["cls0"]
    frame = form.frame({"box0": data["box0"][None], "cls0": logits[None]})
    searches = {} if is_sigmoid else {"searches": _ONE_SEARCH}
    return form.race(
        name,
        frame,
        ("box", "cls"),
        {"export": export, "box_format": "logits"},
        numpy_peers(export, THRESHOLD, size, frame.rows("box"), frame.rows("cls"), **searches),
        profile="detr_v1",
        model_input_size=size,
        num_classes=91,
        score_activation="sigmoid" if is_sigmoid else "softmax",
        multi_label=is_sigmoid,
    )


def _selected_rows(fused, classes):
    """The 300 best anchors as corners, score, class and the rest, as an end-to-end model gives them."""
    scores = fused[:, 4 : 4 + classes]
    best = np.argsort(-scores.max(axis=1), kind="stable")[:300]
    centres, sizes, scores = fused[best, :2], fused[best, 2:4], scores[best]
    columns = [centres - sizes / 2, centres + sizes / 2, scores.max(axis=1), scores.argmax(axis=1)]
    return np.column_stack([*columns, fused[best, 4 + classes :]])


def _one_tensor(form, task, is_selected):
    heads = heads_of(form.capture(_TASK_MODELS[task]))
    rows, classes = fused_tensor(heads, normalized=True)[0].T, heads["cls0"].shape[2]
    rows, end = (_selected_rows(rows, classes), 6) if is_selected else (rows, 4 + classes)
    if is_selected and np.dtype(form.dtype).itemsize == 1:
        rows[:, 5] = 0  # Eight bits cannot hold class ids beside fractions.
    frame = form.frame({"rows0": rows[None]} | ({"proto": heads["proto"]} if "proto" in heads else {}))
    peers = numpy_peers(
        "selected" if is_selected else "decoded",
        *(THRESHOLD, MODEL, frame.rows("rows", slice(6 if is_selected else 4))),
        frame.rows("rows", slice(4, end)),
        auxiliary=() if task == "detection" else frame.rows("rows", slice(end, None)),
        basis=frame.basis(),
        has_logits=False,
        capacity=CAPACITIES[task],
        **({"searches": _ONE_SEARCH} if is_selected else {}),
    )
    stated = {"task": task, "num_classes": classes, "normalized": True}
    return form.race(
        f"{'Selected' if is_selected else 'Decoded'} {task}",
        frame,
        ("rows", "rows"),
        {"export": "ultralytics", "end2end": is_selected, **stated},
        peers,
        read=("rows", np.s_[..., 4 : 5 if is_selected else end]),
        profile="selected_v1" if is_selected else "decoded_v1",
        model_input_size=MODEL,
        max_detections=CAPACITIES[task],
        **stated,
    )


def family_races(form):
    yield _with_objectness(form, "YOLOv5n", "yolov5n", "yolov5")
    yield _with_objectness(form, "YOLOX-nano", "yolox-nano", "yolox")
    yield _yolov6(form)
    yield _ssd(form, "sigmoid")
    yield _ssd(form, "softmax")
    yield _detr(form, "DETR", "detr")


def variant_races(form):
    """The profiles and tasks that neither `family_races` nor the split heads cover."""
    yield _with_objectness(form, "YOLOv5n masks", "yolov5n-seg", "yolov5")
    yield _with_objectness(form, "YOLOv7", "yolov5n", "yolov7")
    yield _with_objectness(form, "YOLOv7 masks", "yolov5n-seg", "yolov7")
    yield _ssd(form, "sigmoid", is_flat=False)
    yield _ssd(form, "softmax", is_flat=False)
    yield _detr(form, "RT-DETR", "rtdetr")
    for is_selected in (False, True):
        yield from (_one_tensor(form, task, is_selected) for task in _TASK_MODELS)


def families():
    yield from family_races(Form("int8", "nhwc", "bus", target=5))
    yield from family_races(Form("float32", "nhwc", "bus", target=3))
