"""Split YOLO heads: detection, pose and masks."""

import numpy as np

import boxdecode as bd
from benchmarks import edgefirst_peer
from benchmarks.frames import Frame
from benchmarks.numpy_peer import SEARCHES, Peer, by_bits, full_size_masks
from benchmarks.optional import peer_module
from benchmarks.race import Race, check_same_objects
from tests.support.shared import capture, heads_of

MODEL = (640, 640)
CAPACITIES = {"detection": 300, "pose": 32, "segmentation": 32}
_COMMON = {"box": "boxes", "cls": "scores", "pro": "basis"}
_ROLES = {
    "detection": _COMMON,
    "pose": _COMMON | {"aux": "keypoints"},
    "segmentation": _COMMON | {"aux": "coefficients"},
}


def checked(name, found, peers, model_size):
    """The peers that are installed, once each has found the same objects."""
    peers = {peer: call for peer, call in peers.items() if call}
    for peer, call in peers.items():
        boxes, *rest = call()
        boxes = np.reshape(boxes, (-1, 4)) * (model_size * 2 if peer == "edgefirst" else 1)
        check_same_objects(f"{name}, {peer}", found, (boxes.clip(0, model_size * 2), *rest))
    return peers


def numpy_peers(method, *arguments, searches=SEARCHES, **settings):
    return {name: getattr(Peer(search, *arguments, **settings), method) for name, search in searches.items()}


def race_of(name, frame, heads, options, peers, target=None, read=("cls", ...), **params):
    """Peers get the dense form of a padded or blocked frame. `read` names what every frame must scan."""
    ours, found = frame.contenders(heads, options, **params)
    peers = checked(name, found, peers, params["model_input_size"])
    return Race(name, ours, peers, target, {"one read": frame.reader(*read, found[0])})


def split_race(name, frame, threshold, target=None, task="detection", model_size=MODEL, multi_label=False):
    (boxes, _), (scores, _) = frame.pairs("box")[0], frame.pairs("cls")[0]
    capacity, classes = CAPACITIES[task], scores.shape[2]
    arguments = (threshold, model_size, frame.rows("box"), frame.rows("cls"), frame.grids("box"))
    settings = {"auxiliary": frame.rows("aux"), "basis": frame.basis(), "capacity": capacity}
    peers = numpy_peers("distances", *arguments, **settings, multi_label=multi_label)
    # edgefirst tells tensors apart by their shapes.
    is_distinct = (
        classes not in (boxes.shape[2], 32) and boxes.flags.c_contiguous == scores.flags.c_contiguous
    )
    if scores.dtype.name in edgefirst_peer.DTYPES and is_distinct and task != "pose" and not multi_label:
        roles = [frame.pairs(prefix) for prefix in ("box", "cls", "aux") if frame.named(prefix)]
        basis = frame.pairs("proto")[0] if task == "segmentation" else None
        peers["edgefirst"] = edgefirst_peer.split(roles, basis, model_size, threshold, capacity)
    roles = [_ROLES[task][name[:3]] for name in frame.arrays]
    race = race_of(
        name,
        frame,
        ("box", "cls", None, None if task == "detection" else "aux"),
        {"export": "split", "num_classes": classes, "roles": roles, "multi_label": multi_label},
        peers,
        target,
        profile="yolo_dfl_v1" if boxes.shape[2] == 64 else "yolo26_v1",
        task=task,
        model_input_size=model_size,
        num_classes=classes,
        detection_threshold=threshold,
        max_detections=capacity,
        multi_label=multi_label,
    )
    if scores.dtype.name == "bfloat16" and 0 < threshold < 0.5 and target:
        bits = numpy_peers("distances", *arguments, searches={"numpy bits": by_bits}, **settings)
        corners, *rest = peers["numpy max"]()
        race.others |= checked(name, (corners.clip(0, model_size * 2), *rest), bits, model_size)
    return race


def detection():
    tensors = heads_of(capture("yolov8n__bus"))
    for dtype, layout, threshold, target in [
        ("int8", "nhwc", 0.25, 5),
        ("int8", "blocked", 0.25, 5),
        ("int8", "nhwc", 0.001, 5),
        ("bfloat16", "nhwc", 0.25, 20),
        ("bfloat16", "blocked", 0.25, 20),
        ("float32", "nhwc", 0.25, 3),
        ("float32", "nchw", 0.25, 3),
    ]:
        yield split_race(
            f"YOLOv8n {dtype} {layout} at {threshold}", Frame(tensors, dtype, layout), threshold, target
        )


def pose():
    tensors = heads_of(capture("yolo11n-pose__bus"))
    for dtype, layout in [("int8", "nhwc"), ("int8", "blocked"), ("bfloat16", "nhwc"), ("float32", "nhwc")]:
        yield split_race(f"YOLO11n pose {dtype} {layout}", Frame(tensors, dtype, layout), 0.25, 10, "pose")


def masks():
    tensors = heads_of(capture("yolov8n-seg__bus"))
    model = "YOLOv8n" if tensors["box0"].shape[2] == 64 else "YOLO26n"  # Only the second is shipped.
    for dtype, layout, target in [
        ("int8", "nhwc", 8),
        ("bfloat16", "nhwc", 10),
        ("bfloat16", "blocked", 10),
        ("float32", "nhwc", 3),
    ]:
        frame = Frame(tensors, dtype, layout)
        yield split_race(f"{model} masks {dtype} {layout}", frame, 0.25, target, "segmentation")
    yield _full_size_race(model, Frame(tensors, "float32"))
    if coco_masks := peer_module("pycocotools.mask"):
        yield _run_length_race(model, Frame(tensors, "float32"), coco_masks)


def _run_length_race(model, frame, coco_masks):
    """pycocotools is handed finished masks, already in the column order that it needs."""
    found = frame.decoder(MODEL, export="split")(frame.outputs(), image_size=(810, 1080))
    masks = np.asfortranarray(found.mask.transpose(1, 2, 0))
    ours = [record["segmentation"]["counts"].encode() for record in found.to_coco(0)]
    if ours != [encoded["counts"] for encoded in coco_masks.encode(masks)]:
        raise SystemExit("pycocotools made other run lengths")
    peers = {"pycocotools": lambda: coco_masks.encode(masks)}
    return Race(f"{model} masks to COCO records", {"Decoder": lambda: found.to_coco(0)}, peers, 5)


def _full_size_race(model, frame):
    outputs, transform = frame.outputs(), bd.Transform.fit((1920, 1080), MODEL, "stretch")
    decoder = frame.decoder(MODEL, export="split")

    class FullSize(Peer):
        def masks(self, boxes, coefficients):
            pixels = (boxes / np.tile(transform.scale, 2)).clip(0, transform.image_size * 2)
            return full_size_masks(pixels, coefficients, self.basis, transform)

    def ours():
        return decoder(outputs, transform=transform).mask

    tensors = (frame.rows("box"), frame.rows("cls"), frame.grids("box"))
    settings = {"auxiliary": frame.rows("aux"), "basis": frame.basis()}
    peers = {
        name: FullSize(search, 0.25, MODEL, *tensors, **settings).distances
        for name, search in SEARCHES.items()
    }
    expected = ours()
    for name, peer in peers.items():
        if (peer()[3] & expected).sum() < 0.97 * (peer()[3] | expected).sum():
            raise SystemExit(f"{name} made other full-size masks")
    others = {
        "zeroed array alone": lambda: np.zeros(expected.shape, bool).view(np.uint8).ravel()[::4096].fill(1)
    }
    return Race(f"{model} masks at 1080p", {"Decoder": ours}, peers, 4, others)
