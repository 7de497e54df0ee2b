"""Both R-CNN stages, CenterNet and SuperPoint, against careful NumPy and OpenCV scripts."""

from functools import cache, partial
from itertools import product

import cv2
import numpy as np
import onnx.parser
import onnxruntime

import boxdecode as bd
from benchmarks.numpy_peer import Tensor, corners, f32, sigmoid
from benchmarks.one_read import one_read
from benchmarks.race import Race, check_same_objects
from tests.support.shared import shared_path
from tests.support.storage import encode

DTYPES, TARGET = ("float32", "int8"), 5
_CLAMP, _WINDOW = f32(np.log(62.5)), np.ones((9, 9), np.uint8)
_NMS_MODEL = """<ir_version: 8, opset_import: ["" : 13]>
nms (float[1, N, 4] boxes, float[1, 1, N] scores, int64[1] most, float[1] iou) => (int64[K, 3] kept) {
    kept = NonMaxSuppression(boxes, scores, most, iou)
}"""


def _saved(name):
    saved = dict(np.load(shared_path(f"families/{name}.npz")))
    return saved, tuple(saved["model_size"].tolist())


def _stored(arrays, dtype, size, **options):
    """The outputs, their decoder, and the peers' view of them."""
    pairs = [encode(np.ascontiguousarray(array), dtype) for array in arrays]
    outputs, scales = map(list, zip(*pairs, strict=True))
    decoder = bd.Decoder.from_outputs(outputs, size, quantization=scales, **options)
    return outputs, decoder, [Tensor(*pair) for pair in pairs]


def _race(name, decode, peers, *must_read):
    found = decode()
    for label, peer in peers.items():
        check_same_objects(f"{name}, {label}", (found.xyxy, found.confidence, found.class_id), peer())
    floor = one_read([(array, np.ones_like(array)) for array in must_read])
    return Race(name, {"Decoder": decode}, peers, TARGET, {"one read": floor})


def _refined(centres, sizes, deltas, size):
    boxes = corners(centres + deltas[:, :2] * sizes, np.exp(np.minimum(deltas[:, 2:], _CLAMP)) * sizes)
    return np.minimum(np.maximum(boxes, 0, out=boxes), f32(size * 2), out=boxes)


def _by_opencv(boxes, scores, iou, capacity):
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    return np.asarray(cv2.dnn.NMSBoxes(sized, scores, 0, iou), int)[:capacity]


@cache
def _nms_session():
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(onnx.parser.parse_model(_NMS_MODEL).SerializeToString(), settings)


def _by_onnx_runtime(boxes, scores, iou, capacity):
    feed = {
        "boxes": boxes[None],
        "scores": scores[None, None],
        "most": np.array([capacity]),
        "iou": f32([iou]),
    }
    return _nms_session().run(None, feed)[0][:, 2]


SUPPRESSORS = {"NumPy + OpenCV": _by_opencv, "NumPy + ONNX Runtime": _by_onnx_runtime}


def _proposals(levels, anchors, size, suppress):
    kept = []
    for (logits, deltas), sizes in zip(levels, anchors, strict=True):
        (rows, columns), flat = logits.rows.shape[2:], logits.rows.ravel()
        best = np.argpartition(flat, -1000)[-1000:] if flat.size > 1000 else np.arange(flat.size)
        anchor, cell = np.divmod(best, rows * columns)
        centres = np.column_stack(
            [cell % columns * (size[0] // columns), cell // columns * (size[1] // rows)]
        )
        terms = deltas.values(deltas.rows.reshape(3, 4, -1)[anchor, :, cell])
        boxes, scores = (
            _refined(centres.astype(f32), sizes[anchor], terms, size),
            sigmoid(logits.values(flat[best])),
        )
        picks = suppress(boxes, scores, 0.7, 1000)
        kept.append((boxes[picks], scores[picks]))
    boxes, scores = map(np.concatenate, zip(*kept, strict=True))
    order = np.argsort(-scores)[:1000]
    return boxes[order], scores[order], np.zeros(len(order))


def _rpn(scene, dtype):
    saved, size = _saved(f"maskrcnn-tuned__scene-{scene}")
    arrays = [saved[f"{role}{level}"] for role in ("objectness", "deltas") for level in range(5)]
    outputs, decoder, tensors = _stored(arrays, dtype, size, export="rpn")
    levels, anchors = list(zip(tensors[:5], tensors[5:], strict=True)), 2 * saved["cell_anchors"][..., 2:]
    peers = {name: partial(_proposals, levels, anchors, size, call) for name, call in SUPPRESSORS.items()}
    return _race(
        f"RPN {dtype}, scene-{scene}", partial(decoder, outputs, image_size=size), peers, *outputs[:5]
    )


def _detections(logits, deltas, proposals, size, suppress):
    values = np.ascontiguousarray(logits[:].T)  # NumPy reduces short rows slowly.
    weights = np.exp(values - values.max(axis=0))
    weights /= weights.sum(axis=0)
    labels, rows = np.divmod(np.flatnonzero(weights[1:] > 0.05) + len(proposals), len(proposals))
    terms = deltas.values(deltas.rows.reshape(len(proposals), -1, 4)[rows, labels]) * f32(
        [0.1, 0.1, 0.2, 0.2]
    )
    priors, scores = proposals[rows], weights[labels, rows]
    sizes = priors[:, 2:] - priors[:, :2]
    boxes = _refined(priors[:, :2] + sizes / 2, sizes, terms, size)
    picks = suppress(boxes + (2 * max(size) * labels).astype(f32)[:, None], scores, 0.5, 100)
    return boxes[picks], scores[picks], labels[picks]


def _roi_heads(scene, dtype, classes):
    """More classes than the model's own 6 are ones that it never sees."""
    saved, size = _saved(f"maskrcnn-tuned__scene-{scene}")
    logits = np.pad(saved["class_logits"], ((0, 0), (0, classes - 6)), constant_values=-15)
    arrays, proposals = (
        [logits, np.resize(saved["box_deltas"].T, (4 * classes, 1000)).T],
        saved["ref_proposals"],
    )
    outputs, decoder, tensors = _stored(
        arrays, dtype, size, export="roi_heads", confidence=0.05, max_detections=100
    )
    peers = {
        name: partial(_detections, *tensors, proposals, size, call) for name, call in SUPPRESSORS.items()
    }
    decode = partial(decoder, outputs, proposals=proposals, image_size=size)
    return _race(f"RoI heads {dtype}, scene-{scene}, {classes} classes", decode, peers, outputs[0])


def _pasted(logits, found):
    (width, height), masks = found.image_size, np.zeros((len(found), *found.image_size[::-1]), bool)
    planes = np.pad(sigmoid(logits[np.arange(len(found)), found.class_id]), ((0, 0), (1, 1), (1, 1)))
    centres, sizes = (found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2, found.xyxy[:, 2:] - found.xyxy[:, :2]
    boxes = corners(centres, sizes * f32(30 / 28)).astype(int).tolist()
    for mask, plane, (x1, y1, x2, y2) in zip(masks, planes, boxes, strict=True):
        pixels = cv2.resize(plane, (x2 - x1 + 1, y2 - y1 + 1))[
            max(-y1, 0) : height - y1, max(-x1, 0) : width - x1
        ]
        np.greater(pixels, 0.5, out=mask[max(y1, 0) : y2 + 1, max(x1, 0) : x2 + 1])
    return masks


def _roi_masks(scene):
    saved, _ = _saved(f"maskrcnn-tuned__scene-{scene}")
    arrays = (saved[f"ref_{name}"] for name in ("boxes_xyxy", "scores", "classes"))
    found, logits = (
        bd.Detections(*arrays, tuple(saved["original_size"].tolist())),
        saved["mask_logits"].astype(f32),
    )
    if (found.with_roi_masks(logits).mask != _pasted(logits, found)).sum() > len(found):
        raise SystemExit(f"scene-{scene}: the masks differ")
    ours = {"mask": lambda: found.with_roi_masks(logits).mask, "lazy": partial(found.with_roi_masks, logits)}
    return Race(f"RoI masks, scene-{scene}", ours, {"OpenCV": partial(_pasted, logits, found)})


def _sparse_peaks(heat, threshold):
    """Only what passes is compared with its neighbours."""
    (rows, columns, classes), flat = heat.rows.shape[1:], heat.rows.ravel()
    hits = np.flatnonzero(flat >= heat.raw_cutoff(threshold))
    y, x = np.divmod(hits // classes, columns)
    down = np.clip(y[:, None] + [-1, 0, 1], 0, rows - 1) - y[:, None]
    across = np.clip(x[:, None] + [-1, 0, 1], 0, columns - 1) - x[:, None]
    around = hits[:, None, None] + (down[:, :, None] * columns + across[:, None]) * classes
    return hits[flat[around].max(axis=(1, 2), initial=flat[0].dtype.type(-128)) == flat[hits]]


def _pooled_peaks(heat, threshold):
    values = heat.rows[0] if heat.quantization is None else heat.rows[0].view(np.uint8) ^ 128
    is_peak = cv2.dilate(values, _WINDOW[:3, :3]) == values
    return np.flatnonzero(is_peak & (heat.rows[0] >= heat.raw_cutoff(threshold or 1e-9)))


def _centres(search, distances, heat, threshold):
    hits, (_, _, columns, classes) = search(heat, threshold), heat.rows.shape
    scores = heat.values(heat.rows.ravel()[hits])
    order = np.argpartition(-scores, 100)[:100] if len(hits) > 100 else np.arange(len(hits))
    order = order[np.argsort(-scores[order])]
    cells, labels = np.divmod(hits[order], classes)
    places, sides = (
        4 * np.column_stack([cells % columns, cells // columns]),
        distances[0, cells // columns, cells % columns],
    )
    return (
        np.hstack([places - sides[:, :2], places + sides[:, 2:]]).clip(0, 4 * columns),
        scores[order],
        labels,
    )


def _centernet(photo, dtype, threshold):
    saved, size = _saved(f"centernet-mbv3__{photo}")
    options = {"export": "centernet", "confidence": threshold, "max_detections": 100}
    outputs, decoder, tensors = _stored([saved["out0"], saved["out1"]], dtype, size, **options)
    searches = {"pooled": _pooled_peaks} | ({"sparse": _sparse_peaks} if threshold else {})
    peers = {name: partial(_centres, search, *tensors, threshold) for name, search in searches.items()}
    decode = partial(decoder, outputs, image_size=size)
    return _race(f"CenterNet {dtype}, {photo} at {threshold}", decode, peers, outputs[1])


def _points(logits, descriptors, planes_first):
    values = logits[0] if planes_first else np.ascontiguousarray(logits[0].transpose(2, 0, 1))
    weights, (rows, columns) = np.exp(values - values.max(axis=0)), values.shape[1:]
    heat = (weights[:64] / weights.sum(axis=0)).reshape(8, 8, rows, columns).transpose(2, 0, 3, 1)
    heat = heat.reshape(8 * rows, 8 * columns)
    kept = (cv2.dilate(heat, _WINDOW) == heat) & (heat > 0.005)
    for _ in range(2):
        rest = heat * (cv2.dilate(kept.view(np.uint8), _WINDOW) == 0)
        kept |= (cv2.dilate(rest, _WINDOW) == rest) & (rest > 0.005)
    y, x = np.divmod(np.flatnonzero(kept), 8 * columns)
    order = np.flatnonzero((y >= 4) & (x >= 4) & (y < 8 * rows - 4) & (x < 8 * columns - 4))
    order = order[np.argsort(-heat[y[order], x[order]])]
    xy = np.column_stack([x[order], y[order]])
    places = (xy - 3.5) / (8 * np.array([columns, rows]) - 4.5) * (columns - 1, rows - 1)
    first = np.minimum(places.astype(int), (columns - 2, rows - 2))
    (across, down), cells = (
        (places - first).T.astype(f32),
        (first @ [1, columns])[:, None] + [0, 1, columns, columns + 1],
    )
    grid = descriptors.rows[0]
    grid = cv2.transpose(grid.reshape(len(grid), -1)) if planes_first else grid.reshape(rows * columns, -1)
    near = descriptors.values(grid[cells])
    shares = np.column_stack(
        [(1 - across) * (1 - down), across * (1 - down), (1 - across) * down, across * down]
    )
    blend = np.matmul((shares / np.sqrt(np.einsum("ncd,ncd->nc", near, near)))[:, None], near)[:, 0]
    return xy, blend / np.sqrt(np.einsum("nd,nd->n", blend, blend))[:, None]


def _superpoint(photo, dtype, layout):
    saved, size = _saved(f"superpoint__{photo}")
    arrays = [
        saved[name] if layout == "nchw" else saved[name].transpose(0, 2, 3, 1) for name in ("out0", "out1")
    ]
    outputs, decoder, tensors = _stored(arrays, dtype, size, export="superpoint")
    decode, peer = partial(decoder, outputs, image_size=size), partial(_points, *tensors, layout == "nchw")
    found, (xy, descriptors) = decode(), peer()
    ours, theirs = np.lexsort(found.xy.T), np.lexsort(xy.T)
    np.testing.assert_array_equal(found.xy[ours], xy[theirs])
    np.testing.assert_allclose(found.descriptors[ours], descriptors[theirs], atol=1e-4)
    floor = one_read([(array, np.ones_like(array)) for array in outputs])
    return Race(
        f"SuperPoint {dtype} {layout}, {photo}",
        {"Decoder": decode},
        {"NumPy": peer},
        TARGET,
        {"one read": floor},
    )


def stages():
    photos = ("astronaut", "coffee")
    yield from (_rpn(*case) for case in product("ac", DTYPES))
    yield from (_roi_heads(*case) for case in product("ac", DTYPES, (6, 91)))
    yield from map(_roi_masks, "ac")
    yield from (_centernet(*case) for case in product(photos, DTYPES, (0.25, 0.05, 0)))
    yield from (_superpoint(*case) for case in product(photos, DTYPES, ("nchw", "nhwc")))
