"""`Decoder` on the forms that other runtimes return, against a NumPy script written for each."""

from functools import partial

import numpy as np

import boxdecode as bd
from benchmarks.heads import checked, numpy_peers
from benchmarks.numpy_peer import SEARCHES, Peer, Tensor, corners
from benchmarks.race import Race
from tests.support.forms import MODEL, Y_FIRST, Frame, dense_forms, list_forms
from tests.support.shared import capture, heads_of

THRESHOLD, SIDE = 0.25, np.float32(640)
_GRIDS = [(80, 80), (40, 40), (20, 20)]
_suppress = Peer(None, THRESHOLD, MODEL, [], []).suppress


def _rows(array):
    """Of a level, or of a flat tensor, whose channels come first."""
    return array.reshape(array.shape[1], -1).T


def _distances(levels, box, scores, **settings):
    boxes, classes = ([Tensor(rows[:, part]) for rows in levels] for part in (box, scores))
    return numpy_peers("distances", THRESHOLD, MODEL, boxes, classes, _GRIDS, **settings)


def _apart(boxes, scores, **settings):
    return numpy_peers(
        "distances", THRESHOLD, MODEL, [*map(Tensor, boxes)], [*map(Tensor, scores)], _GRIDS, **settings
    )


def _by_level(rows):
    return np.split(rows, [6400, 8000])


def _best_and_class(boxes, scores, labels, to_corners=np.asarray):
    def decode():
        picks = np.flatnonzero(scores >= THRESHOLD)
        return _suppress(to_corners(boxes[picks]), scores[picks], labels[picks].astype(np.int32))

    return {"numpy": decode}


def _from_centres(boxes):
    return corners(boxes[:, :2], boxes[:, 2:])


def _every_class(boxes, scores, to_corners=np.asarray):
    def decode(search):
        picks = search(scores, np.float32(THRESHOLD))
        rows = scores[picks]
        return _suppress(to_corners(boxes[picks]), rows.max(axis=1), rows.argmax(axis=1))

    return {name: partial(decode, search) for name, search in SEARCHES.items()}


def _columns(rows):
    return rows[:, :4], rows[:, 4], rows[:, 5]


def _luxonis(outputs):
    """Its channel of best scores spares the script the classes."""
    levels = [_rows(level) for level in outputs]
    peer = Peer(
        None,
        THRESHOLD,
        MODEL,
        [Tensor(rows[:, :4]) for rows in levels],
        [Tensor(rows[:, 5:]) for rows in levels],
        _GRIDS,
        has_logits=False,
    )
    best = {id(tensor.rows): rows[:, 4] for tensor, rows in zip(peer.scores, levels, strict=True)}
    peer.search = lambda rows, cutoff: np.flatnonzero(best[id(rows)] >= cutoff)
    return {"numpy": peer.distances}


_DENSE_PEERS = {
    "joined": lambda o: _distances([*map(_rows, o)], np.s_[:64], np.s_[64:]),
    "joined, classes first": lambda o: _distances([*map(_rows, o)], np.s_[80:], np.s_[:80]),
    "joined and flat": lambda o: _distances(_by_level(o[0]), np.s_[:64], np.s_[64:]),
    "a flat pair": lambda o: _apart(_by_level(_rows(o[0])), _by_level(_rows(o[1]))),
    "17 bins": lambda o: _apart(map(_rows, o[:3]), map(_rows, o[3:]), has_logits=False),
    "Luxonis": _luxonis,
    "before the last concat": lambda o: _every_class(_rows(o[0]), _rows(o[1]), _from_centres),
    "YOLO-NAS": lambda o: _every_class(o[0][0], o[1][0]),
    "DeepStream": lambda o: _best_and_class(*_columns(o[0][0])),
    "Qualcomm": lambda o: _best_and_class(o[0][0], o[1][0], o[2][0]),
}


def _kept(boxes, scores, labels):
    keep = scores >= THRESHOLD
    return boxes[keep], scores[keep], labels[keep].astype(np.int32)


def _counted(count, boxes, scores, labels):
    count = int(count.item())
    return _kept(boxes[0, :count], scores[0, :count], labels[0, :count])


def _from_y_first_fractions(boxes, scores, labels):
    return boxes[:, Y_FIRST] * SIDE, scores, labels


def _hailo_lists(lists):
    filled = [(label, rows) for label, rows in enumerate(lists) if len(rows)]
    rows = np.concatenate([rows for _, rows in filled])
    labels = np.repeat([label for label, _ in filled], [len(rows) for _, rows in filled])
    return _from_y_first_fractions(*_kept(rows[:, :4], rows[:, 4], labels))


def _hailo_planes(outputs):
    labels, places = np.divmod(np.flatnonzero(outputs[0][0, :, 4] >= THRESHOLD), 100)
    rows = outputs[0][0, labels, :, places]
    return _from_y_first_fractions(rows[:, :4], rows[:, 4], labels)


def _openvino(outputs):
    rows = outputs[0][0, 0]
    rows = rows[: (rows[:, 0] < 0).argmax()]
    return _kept(rows[:, 3:] * SIDE, rows[:, 2], rows[:, 1])


def _coreml(outputs):
    scores = outputs["confidence"]
    return _kept(_from_centres(outputs["coordinates"] * SIDE), scores.max(axis=1), scores.argmax(axis=1))


_LIST_PEERS = {
    "Hailo's lists": _hailo_lists,
    "Hailo's planes": _hailo_planes,
    "TensorRT": lambda o: _counted(*o.values()),
    "IMX500": lambda o: _counted(o[3], *o[:3]),
    "TFLite's operator": lambda o: _from_y_first_fractions(*_counted(o[2], o[1], o[0], o[3])),
    "OpenVINO": _openvino,
    "YOLOv7's rows": lambda o: _kept(o[0][:, 1:5], o[0][:, 6], o[0][:, 5]),
    "CoreML": _coreml,
    "RT-DETR": lambda o: _kept(o[1][0], o[2][0], o[0][0]),
}


def _race(name, outputs, options, peers, target):
    decode = partial(bd.Decoder.from_outputs(outputs, MODEL, **options), outputs, image_size=MODEL)
    found = decode()
    peers = checked(name, (found.xyxy, found.confidence, found.class_id), peers, MODEL)
    return Race(name, {"Decoder": decode}, peers, target)


def _unsettled(name, outputs, options):
    """Against the same frame, once another has settled the reading."""
    decoder, settled = (bd.Decoder.from_outputs(sample, MODEL, **options) for sample in outputs)
    calls = [partial(one, outputs[0], image_size=MODEL) for one in (decoder, settled)]
    return Race(f"Unsettled, {name}", {"Decoder": calls[0]}, {"settled": calls[1]})


def forms():
    frame = Frame(heads_of(capture("yolov8n__bus")))
    dense, found = dense_forms(frame), frame.found
    for name, peers in _DENSE_PEERS.items():
        outputs, options = dense[name]
        options = options | {"iou": 0.45, "skip_cells": name == "Luxonis"}  # as its peer does
        yield _race(name, outputs, options, peers(outputs), 3)
    lists = list_forms(found.xyxy, found.confidence, found.class_id)
    for name, peer in _LIST_PEERS.items():
        outputs, export = lists[name]
        yield _race(name, outputs, {"export": export}, {"numpy": partial(peer, outputs)}, None)
    boxes, fused = frame.levels(frame.bins[::-1]), dense["fused"][0]
    scenes = [boxes + frame.levels(0 * frame.scores), frame.levels(frame.bins) + frame.levels(frame.scores)]
    yield _unsettled("an empty Rockchip scene", scenes, {"export": "rknn"})
    yield _unsettled("a fused tensor of zeros", [[0 * fused[0]], fused], {"export": "ultralytics"})
    rows = lists["end to end"][0]
    yield _unsettled("rows of zeros", [[0 * rows[0]], rows], {"export": "ultralytics"})
