"""The other families, and the forms that exporters emit."""

import numpy as np

from benchmarks import edgefirst_peer
from benchmarks.frames import Frame
from benchmarks.heads import MODEL, checked, numpy_peers
from benchmarks.numpy_peer import Tensor
from benchmarks.race import Race
from boxdecode.profiles.ssd_recipes import SSD_RECIPES
from tests.support.exports import fused_tensor, with_probabilities
from tests.support.shared import capture, heads_of

TARGETS = {"int8": 5, "float32": 3}
# Calibrated on one frame, a level with no object could not reach the threshold, and would be skipped.
PROBABILITY_RANGES = {f"{name}{level}": (0, 1) for name in ("cls", "prob") for level in range(4)}
ONE_SEARCH = {"numpy": None}


def _race(name, frame, heads, read, peers, target, threshold, **params):
    execute, found = frame.executor(heads, detection_threshold=threshold, **params)
    peers = checked(name, found, peers, params["model_input_size"])
    return Race(name, {"execute": execute}, peers, target, {"one read": frame.reader(read)})


def _with_objectness(name, model, profile, anchors, dtype, layout, threshold, target):
    data = capture(model)
    frame, size = Frame(heads_of(data), dtype, layout), tuple(data["model_size"].tolist())
    dense = Frame(heads_of(data), dtype) if layout == "nchw" and anchors > 1 else frame
    boxes, objectness, scores = (
        dense.rows("head", slice(*ends), anchors) for ends in ((0, 4), (4, 5), (5, None))
    )
    arguments = (threshold, size, boxes, scores, frame.grids("head"), objectness)
    peers = numpy_peers(profile[:-3], *arguments, searches=ONE_SEARCH, priors=data.get("anchors"))
    return _race(
        name,
        frame,
        ("head", "head"),
        "head",
        peers,
        target,
        threshold,
        profile=profile,
        model_input_size=size,
        num_classes=80,
    )


def _yolov6(name, photo, dtype, layout, threshold, target):
    frame = Frame(heads_of(capture(f"yolov6-lite-s__{photo}")), dtype, layout, PROBABILITY_RANGES)
    arguments = (threshold, (320, 320), frame.rows("box"), frame.rows("prob"), frame.grids("box"))
    params = {
        "profile": "yolov6_v1",
        "model_input_size": (320, 320),
        "num_classes": 80,
        "score_activation": "identity",
    }
    peers = numpy_peers("distances", *arguments, has_logits=False)
    return _race(name, frame, ("box", "prob"), "prob", peers, target, threshold, **params)


def _ssd(name, photo, dtype, layout, threshold, target, activation):
    """No trained softmax SSD is at hand, so that one is MobileNet's frame with a background logit of -1."""
    data = capture(f"ssd-mobilenet-v1__{photo}")
    tensors = {
        f"{role}0": (data[key].astype(np.float32)[None] - data[f"{key}_quant"][1]) * data[f"{key}_quant"][0]
        for role, key in (("box", "box_flat"), ("cls", "cls_flat"))
    }
    if activation == "softmax":
        tensors["box0"], tensors["cls0"][..., 0] = tensors["box0"][..., [1, 0, 3, 2]].copy(), -1
    frame, priors = Frame(tensors, dtype, layout), SSD_RECIPES["mobilenet300"].priors(flat=True)
    is_sigmoid = activation == "sigmoid"
    arguments = (threshold, (300, 300), frame.rows("box"), frame.rows("cls", slice(int(is_sigmoid), None)))
    peers = numpy_peers(
        f"ssd_{activation}", *arguments, priors=priors, **{} if is_sigmoid else {"searches": ONE_SEARCH}
    )
    params = {
        "profile": "ssd_v1",
        "model_input_size": (300, 300),
        "num_classes": 91,
        "score_activation": activation,
    }
    params |= {
        "nms_iou_threshold": 0.45,
        "class_agnostic": is_sigmoid,
        "box_format": None if is_sigmoid else "cxcywh",
    }
    return _race(name, frame, ("box", "cls"), "cls", peers, target, threshold, **params)


def _detr(name, photo, dtype, layout, threshold, target):
    frame = Frame(
        {key: value[None] for key, value in heads_of(capture(f"detr-resnet-50__{photo}")).items()},
        dtype,
        layout,
    )
    peers = numpy_peers(
        "detr", threshold, (800, 800), frame.rows("box"), frame.rows("cls"), searches=ONE_SEARCH
    )
    params = {"profile": "detr_v1", "model_input_size": (800, 800), "num_classes": 91}
    return _race(name, frame, ("box", "cls"), "cls", peers, target, threshold, **params)


def family_races(dtype, layout="nhwc", threshold=0.25, target=None, photo="bus"):
    suffix, settings = f"{dtype} {layout} at {threshold}", (dtype, layout, threshold, target)
    yield _with_objectness(
        f"YOLOv5n {suffix}",
        f"yolov5n__{photo}",
        "yolov5_v1",
        3,
        *settings[:3],
        target if dtype == "int8" else None,
    )
    yield _with_objectness(f"YOLOX-nano {suffix}", f"yolox-nano__{photo}", "yolox_v1", 1, *settings)
    yield _yolov6(f"YOLOv6-lite {suffix}", photo, *settings)
    yield _ssd(f"SSD sigmoid {suffix}", photo, *settings, "sigmoid")
    yield _ssd(f"SSD softmax {suffix}", photo, *settings, "softmax")
    yield _detr(f"DETR {suffix}", photo, *settings)


def families():
    for dtype, target in TARGETS.items():
        yield from family_races(dtype, target=target)


def _decoder_race(name, frame, read, peers, target, **options):
    decode = frame.decoder(MODEL, **options)
    found = decode()
    peers = checked(name, (found.xyxy, found.confidence, found.class_id), peers, MODEL)
    return Race(name, {"Decoder": decode}, peers, target, {"one read": frame.reader(read)})


def exports():
    heads = heads_of(capture("yolov8n__bus"))
    for dtype, threshold, target in [("float32", 0.25, 2), ("float32", 0.001, 3), ("int8", 0.25, 3)]:
        frame = Frame({"fused": fused_tensor(heads, normalized=True)}, dtype)
        array, quantization = frame.pairs("fused")[0]
        tensors = ([Tensor(array[0, :4].T, quantization)], [Tensor(array[0, 4:].T, quantization)])
        peers = {
            name: lambda call=call: call(640)
            for name, call in numpy_peers("decoded", threshold, MODEL, *tensors, has_logits=False).items()
        }
        peers["edgefirst"] = edgefirst_peer.fused(array, quantization, threshold)
        yield _decoder_race(
            f"Fused {dtype} at {threshold}",
            frame,
            "fused",
            peers,
            target,
            export="ultralytics",
            confidence=threshold,
        )
    frame = Frame(with_probabilities(heads), "int8", "nchw", PROBABILITY_RANGES)
    peers = numpy_peers(
        "distances", 0.25, MODEL, frame.rows("box"), frame.rows("cls"), frame.grids("box"), has_logits=False
    )
    peers["edgefirst"] = edgefirst_peer.split(
        [frame.pairs("box"), frame.pairs("cls")], None, MODEL, 0.25, 300, has_logits=False
    )
    yield _decoder_race("Rockchip int8 nchw at 0.25", frame, "cls", peers, 5, export="rknn")
