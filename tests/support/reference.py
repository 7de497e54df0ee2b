"""A plain, slow decoder, written from the documented rules. It shares no code with the package.

It takes dense H, W, C arrays and a `Params`, and returns what `execute` must write.
"""

import ctypes
import math
import sys
from dataclasses import dataclass, replace

import numpy as np

f32 = np.float32
_libm = ctypes.CDLL({"win32": "ucrtbase", "darwin": "libm.dylib"}.get(sys.platform, "libm.so.6"))
_expf, _cosf, _sinf = _libm.expf, _libm.cosf, _libm.sinf
for _function in (_expf, _cosf, _sinf):
    _function.restype, _function.argtypes = ctypes.c_float, [ctypes.c_float]

ANCHORS = {
    "yolov5_v1": [
        [(10, 13), (16, 30), (33, 23)],
        [(30, 61), (62, 45), (59, 119)],
        [(116, 90), (156, 198), (373, 326)],
    ],
    "yolov7_v1": [
        [(12, 16), (19, 36), (40, 28)],
        [(36, 75), (76, 55), (72, 146)],
        [(142, 110), (192, 243), (459, 401)],
    ],
}


# By profile: each variant's anchors a cell, by stride
DESIGNS = {
    "efficientdet_v1": [dict.fromkeys([8, 16, 32, 64, 128], 9)],
    "scrfd_v1": [{8: 2, 16: 2, 32: 2}, dict.fromkeys([8, 16, 32, 64, 128], 1)],
    "yunet_v1": [{8: 1, 16: 1, 32: 1}],
    "retinaface_v1": [{8: 2, 16: 2, 32: 2}],
    "blazeface_v1": [{8: 2, 16: 6}, {4: 1}],
    "nanodet_v1": [dict.fromkeys([8, 16, 32, 64], 1)],
    "picodet_v1": [dict.fromkeys([8, 16, 32, 64], 1)],
}
EIGHT_BINS = ("nanodet_v1", "picodet_v1")


def exp(values):
    distinct, inverse = np.unique(np.asarray(values, f32), return_inverse=True)
    return np.array([_expf(value) for value in distinct.tolist()], f32)[inverse].reshape(np.shape(values))[()]


def sigmoid(values):
    with np.errstate(all="ignore"):
        return f32(1) / (f32(1) + exp(-np.asarray(values, f32)))


def softmax_exp(values):
    """The polynomial that docs/numerics.md gives for the terms of a softmax."""
    power = np.where(values < -80, f32(-80), values) * f32(1.4426950408889634)
    whole = np.rint(power)
    result = f32(0.0013264709)
    for coefficient in (0.009671511, 0.05550734, 0.24022242, 0.693147, 1):
        result = result * (power - whole) + f32(coefficient)
    return result * np.exp2(whole.astype(float)).astype(f32)


def halving_sum(terms):
    while terms.shape[-1] > 1:
        half = terms.shape[-1] // 2
        terms = terms[..., :half] + terms[..., half:]
    return terms[..., 0]


def interleaved_sum(terms, ways):
    terms = np.concatenate([terms, np.zeros((*terms.shape[:-1], -terms.shape[-1] % ways), f32)], axis=-1)
    return halving_sum(sum(terms[..., start : start + ways] for start in range(0, terms.shape[-1], ways)))


def lround(value):
    whole = int(value)
    return whole + int(math.copysign(1, value)) * (abs(float(value) - whole) >= 0.5)


def level_of(area):
    return min(max(math.floor(float(f32(math.log2(math.sqrt(area) / 224.0))) + 4.0 + 1e-6), 2), 5) - 2


def real_values(arrays, params, port):
    values = arrays[port].astype(f32)
    if port in params.quantization:
        quantization = params.quantization[port]
        values = (values - f32(quantization.zero_point)) * f32(quantization.scale)
    return values


def centred_codes(arrays, params, port):
    if port not in params.quantization:
        return arrays[port]
    return arrays[port].astype(np.int64) - params.quantization[port].zero_point


@dataclass
class Head:
    """Each role as (row, column, anchor, value)."""

    index: int
    box: np.ndarray
    classes: np.ndarray
    extra: np.ndarray | None
    auxiliary: np.ndarray | None
    auxiliary_port: int
    first_anchor: int
    priors: np.ndarray | None = None  # of all heads, in model pixels


def prior_size(params, level, anchor, step):
    if params.profile == "efficientdet_v1":
        base, root = 2 ** (anchor // 3 / 3), math.sqrt((1, 2, 0.5)[anchor % 3])
        return params.anchor_scale * step * (base * root, base / root)
    if params.profile == "retinaface_v1":
        sides = [(16, 32), (64, 128), (256, 512)] if params.anchors == "retinaface" else params.anchors
        return [sides[level][anchor]] * 2
    return (1, 1) if params.profile == "blazeface_v1" else step


def designed_priors(params, variant):
    priors, size = [], np.array(params.model_input_size)
    offset = 0 if params.profile in ("scrfd_v1", "yunet_v1", "nanodet_v1") else 0.5
    for level, (stride, anchors) in enumerate(variant.items()):
        columns, rows = cells = np.ceil(size / stride).astype(int)
        step = size / cells if params.profile == "efficientdet_v1" else np.full(2, stride)
        sizes = [prior_size(params, level, anchor, step) for anchor in range(anchors)]
        for y, x, anchor in np.ndindex(rows, columns, anchors):
            priors.append([(x + offset) * step[0], (y + offset) * step[1], *sizes[anchor]])
    return f32(priors)


def prior_of(head, y, x, anchor):
    return head.priors[head.first_anchor + np.ravel_multi_index((y, x, anchor), head.box.shape[:3])]


def split_head(arrays, params, index, first_anchor, values=real_values):
    head, profile, count = params.heads[index], params.profile, params.num_classes
    anchors = {"yolov5_v1": 3, "yolov7_v1": 3, "darknet_v1": 3, "rcnn_proposals_v1": 3}.get(profile, 1)
    if profile in ("efficientdet_v1", "scrfd_v1", "retinaface_v1", "blazeface_v1"):
        count += profile == "retinaface_v1"
        is_joined = head.boxes_input == head.scores_input
        anchors = arrays[head.scores_input].shape[2] // (count + 4 * is_joined)
    elif profile == "ssd_v1":
        anchors = arrays[head.boxes_input].shape[2] // 4
    elif profile == "selected_v1":
        count = 1
    elif profile == "detr_v1" and params.score_activation == "softmax":
        count += 1
    box_channels = 4 * (params.bins or 16) if profile == "yolo_dfl_v1" else 4
    roles = [("box", head.boxes_input, box_channels), ("classes", head.scores_input, count)]
    if profile in EIGHT_BINS:
        roles = [roles[1], ("box", head.boxes_input, 32)]
    if profile in ("yolov5_v1", "yolov7_v1", "yolox_v1", "selected_v1") or head.extra_input is not None:
        port = head.scores_input if head.extra_input is None else head.extra_input
        roles.insert(2 if profile == "selected_v1" else 1, ("extra", port, 1))
    auxiliary_port = head.scores_input if head.auxiliary_input is None else head.auxiliary_input
    if params.task != "detection":
        roles.append(("auxiliary", auxiliary_port, 10**6))
    parts, taken = {"extra": None, "auxiliary": None}, {}
    for role, port, width in roles:
        tensor = values(arrays, params, port)
        start = taken.get(port, 0)
        parts[role] = tensor.reshape(*tensor.shape[:2], anchors, -1)[..., start : start + width]
        taken[port] = start + width
    if profile == "retinaface_v1":  # Its background comes first, but has no id.
        parts["classes"] = parts["classes"][..., ::-1]
    return Head(index, **parts, auxiliary_port=auxiliary_port, first_anchor=first_anchor)


def floor_of(params, label):
    return f32((params.class_confidence or {}).get(label, params.detection_threshold))


def candidates(head, params):
    """(score, row, column, anchor, class) of all that pass."""
    threshold = f32(min([params.detection_threshold, *(params.class_confidence or {}).values()]))
    activation, logits = params.score_activation, head.classes
    activate = sigmoid if activation == "sigmoid" else np.asarray
    if activation == "softmax":
        shifted = logits - np.fmax.reduce(logits, axis=-1, keepdims=True)
        scores = exp(shifted) / interleaved_sum(softmax_exp(shifted), 8)[..., None]
    else:
        scores = activate(logits)
    competes = ~np.isnan(logits)
    if params.profile in ("ssd_v1", "retinaface_v1") or activation == "softmax":
        competes[..., 0 if params.profile == "ssd_v1" else -1] = False
    if not params.multi_label:
        best = competes & (logits == np.where(competes, logits, -np.inf).max(axis=-1, keepdims=True))
        competes = best & (best.cumsum(axis=-1) == 1)
    if (params.profile, params.num_classes, params.mode) == ("yolov7_v1", 1, "general"):
        scores, competes = activate(head.extra), np.ones_like(competes)
    elif params.profile == "yunet_v1":
        scores = np.sqrt(activate(head.extra) * scores)
        least = min([params.detection_threshold, *(params.class_confidence or {}).values()])
        competes &= activate(head.extra) >= f32(least**2 * (1 - 2**-20))
    elif head.extra is not None and params.profile != "selected_v1":
        scores = activate(head.extra) * scores
        competes &= activate(head.extra) >= threshold
    for y, x, anchor, label in np.argwhere(competes & np.isfinite(scores) & (scores >= threshold)).tolist():
        score = scores[y, x, anchor, label]
        if params.profile == "selected_v1":
            listed = float(head.extra[y, x, anchor, 0]) + 0.5
            if not 0 <= listed < params.num_classes:
                continue
            label = int(listed)
        if score >= floor_of(params, label) and (params.classes is None or label in params.classes):
            yield score, y, x, anchor, label


def strides(head, params):
    size = np.array(params.model_input_size, float)
    if params.profile == "rcnn_proposals_v1":
        return np.full(2, (4, 8, 16, 32, 60)[head.index], f32)
    if params.profile in ("decoded_v1", "selected_v1"):
        return size.astype(f32) if params.normalized else np.ones(2, f32)
    return (size if params.profile in ("ssd_v1", "detr_v1") else size / head.box.shape[1::-1]).astype(f32)


def model_box(head, params, y, x, anchor):
    """Two corners and the size, each an (x, y) pair."""
    profile, terms, cell, stride = params.profile, head.box[y, x, anchor], f32([x, y]), strides(head, params)
    if profile in ("yolo_dfl_v1", *EIGHT_BINS):
        bins = terms.reshape(4, -1)
        weights = softmax_exp(bins - bins.max(axis=1, keepdims=True))
        total = halving_sum if bins.size == 64 or profile in EIGHT_BINS else lambda rows: sum(rows.T)
        terms = total(weights * np.arange(bins.shape[1], dtype=f32)) / total(weights)
    if profile in ("yolo_dfl_v1", "yolo26_v1", "yolov6_v1"):
        point = cell + f32(0.5 if params.cell_offset is None else params.cell_offset)
        low, high = (point - terms[:2]) * stride, (point + terms[2:]) * stride
        return low, high, high - low
    if profile in ("scrfd_v1", *EIGHT_BINS):
        prior = prior_of(head, y, x, anchor)
        low, high = prior[:2] - terms[:2] * prior[2:], prior[:2] + terms[2:] * prior[2:]
        if profile == "nanodet_v1":
            low, high = np.maximum(low, 0), np.minimum(high, f32(params.model_input_size))
        return low, high, high - low
    if profile in ("selected_v1", "decoded_v1"):
        has_corners = profile == "selected_v1" and params.task != "oriented"
        box_format = params.box_format or ("xyxy" if has_corners else "cxcywh")
        terms = terms[{"yxyx": [1, 0, 3, 2], "x1 x2 y1 y2": [0, 2, 1, 3]}.get(box_format, slice(4))]
        if box_format != "cxcywh":
            low, high = (
                terms[:2] * stride,
                (terms[:2] + terms[2:] if box_format == "xywh" else terms[2:]) * stride,
            )
            return low, high, high - low
    if profile in ANCHORS:
        doubled = f32(2) * (sigmoid(terms) if params.score_activation == "sigmoid" else terms)
        centre = (doubled[:2] - f32(0.5) + cell) * stride
        size = doubled[2:] * doubled[2:] * f32(ANCHORS[profile][head.index][anchor])
    elif profile == "darknet_v1":
        fraction = sigmoid(terms[:2]) if params.score_activation == "sigmoid" else terms[:2]
        centre = ((fraction - f32(0.5)) * f32(params.scale_xy[head.index]) + f32(0.5) + cell) * stride
        size = exp(terms[2:]) * f32(params.anchors[head.index][anchor])
    elif profile == "blazeface_v1":
        centre, size = prior_of(head, y, x, anchor)[:2] + terms[:2], terms[2:]
    elif profile in DESIGNS:
        prior = prior_of(head, y, x, anchor)
        terms = terms[[1, 0, 3, 2]] if profile == "efficientdet_v1" else terms
        terms = terms * f32([0.1, 0.1, 0.2, 0.2]) if profile == "retinaface_v1" else terms
        centre, size = terms[:2] * prior[2:] + prior[:2], exp(terms[2:]) * prior[2:]
    elif profile == "yolox_v1":
        centre, size = (cell + terms[:2]) * stride, exp(terms[2:]) * stride
    elif profile == "rcnn_proposals_v1":
        root = np.sqrt(f32(2))
        bases = [f32(16) * root, f32(16), f32(16) / root]
        prior = f32([lround(base * f32(2**head.index)) * 2 for base in (bases[anchor], bases[2 - anchor])])
        centre, size = cell * stride + terms[:2] * prior, prior * exp(terms[2:])
    elif profile == "ssd_v1":
        number = head.first_anchor + np.ravel_multi_index((y, x, anchor), head.box.shape[:3])
        prior = f32(params.priors[number])
        terms = terms[[1, 0, 3, 2]] if params.box_format == "cycxhw" else terms
        centre = (terms[:2] * f32(0.1) * prior[2:] + prior[:2]) * stride
        size = exp(terms[2:] * f32(0.2)) * prior[2:] * stride
    else:
        terms = sigmoid(terms) if profile == "detr_v1" else terms
        centre, size = terms[:2] * stride, terms[2:] * stride
    return centre - size * f32(0.5), centre + size * f32(0.5), size


def is_valid_box(low, high, size):
    return (np.abs([low, high]) <= 2**24).all() and (size > 0).all() and 0.5 <= size[0] * size[1] < 2**31


def to_image(params, point):
    pad, factor = way_back(params)
    return np.clip((point.astype(float) - pad) * factor, 0, params.original_image_size)


def way_back(params):
    image, model = np.array(params.original_image_size), np.array(params.model_input_size)
    usual = dict.fromkeys(["ssd_v1", "detr_v1", "darknet_v1", "efficientdet_v1", *EIGHT_BINS], "stretch")
    usual |= {"scrfd_v1": "top_left", "yunet_v1": "pad", "retinaface_v1": "pad", "blazeface_v1": "warp"}
    resize = params.resize or usual.get(params.profile, "letterbox")
    gain = min(*model / image, 1 if resize == "pad" else np.inf)
    if resize == "warp":
        return (model - image * gain) / 2, image / (image * gain)
    content = model if resize == "stretch" else np.maximum(1, np.rint(image * gain))
    pad = (model - content) // 2 if resize == "letterbox" else 0
    return pad, image / content


def suppressed(rows, row, threshold, is_device):
    """Rows are left, top, right, bottom, area and class, in float64."""
    sides = np.minimum(rows[:, 2:4], row[2:4]) - np.maximum(rows[:, :2], row[:2])
    overlap = np.maximum(sides, 0).prod(axis=1)
    union = rows[:, 4] + row[4] - overlap
    if is_device:
        too_much = overlap > float(f32(threshold)) * union
    else:
        too_much = (overlap / union).astype(f32) > f32(threshold)
    return (too_much & (overlap > 0) & (rows[:, 5] == row[5])).any()


def landmarks(head, params, y, x, anchor):
    """In model pixels."""
    prior, gain = prior_of(head, y, x, anchor), f32(0.1 if params.profile == "retinaface_v1" else 1)
    return prior[:2] + head.auxiliary[y, x, anchor].reshape(-1, 2) * gain * prior[2:]


def seen_landmarks(params, model):
    points = np.where(np.isfinite(model), to_image(params, model), 0)
    return np.column_stack([points, np.ones(len(points))]) * (params.pose_classes != [])


def blended(heads, params, order):
    """MediaPipe's way: the best box that is left takes all that overlap it, and gives their mean."""
    left, results = [], ([], [], [], [])
    for negated, index, *place, _label in order:
        low, high, size = model_box(heads[index], params, *place)
        if is_valid_box(low, high, size):
            points = landmarks(heads[index], params, *place) if params.task == "pose" else None
            row = np.array([*low, *high, np.prod(high.astype(float) - low), 0])
            left.append((max(-float(negated), 1e-60), row, points, -negated))
    while left and len(results[0]) < params.max_detections:
        iou, best = params.nms_iou_threshold, left[0]
        joins = [one is best or suppressed(best[1][None], one[1], iou, False) for one in left]
        group, left = ([one for one, join in zip(left, joins, strict=True) if join == n] for n in (1, 0))
        total = sum(one[0] for one in group)
        low, high = f32(sum(one[0] * one[1][:4] for one in group) / total).reshape(2, 2)
        box = [*to_image(params, low), *to_image(params, high) - to_image(params, low)]
        row = [list(map(lround, box)) if params.mode == "device" else box, best[3], 0]
        if params.task == "pose":
            row.append(seen_landmarks(params, sum(f32(one[0] / total) * one[2] for one in group)))
        for column, value in zip(results, row, strict=False):
            column.append(value)
    return results


def keypoints(head, params, y, x, anchor):
    if params.profile in DESIGNS:
        return seen_landmarks(params, landmarks(head, params, y, x, anchor))
    raw, cell = head.auxiliary[y, x, 0].reshape(params.keypoints, -1), f32([x, y])
    offsets = {"yolo_dfl_v1": cell + f32(2) * raw[:, :2], "yolo26_v1": cell + f32(0.5) + raw[:, :2]}
    offsets["yolox_v1"] = offsets["yolo_dfl_v1"]
    model = offsets.get(params.profile, raw[:, :2]) * strides(head, params)
    points = np.where(np.isfinite(model), to_image(params, model), 0)
    if raw.shape[1] == 2:
        visibility = np.ones(len(raw))
    else:
        visibility = sigmoid(raw[:, 2]) if params.profile in offsets else raw[:, 2]
    points = np.vectorize(lround)(points) if params.mode == "device" else points
    return np.column_stack([points, np.where(np.isfinite(visibility), visibility, 0)])


def mask_logits(arrays, params, head, y, x, anchor):
    port, basis_port = head.auxiliary_port, params.mask_basis_input
    if arrays[port].itemsize > 1 or arrays[basis_port].itemsize > 1:
        return interleaved_sum(real_values(arrays, params, basis_port) * head.auxiliary[y, x, anchor], 4)
    selector = split_head(arrays, params, head.index, 0, centred_codes).auxiliary[y, x, anchor]
    scale = f32(params.quantization[port].scale) * f32(params.quantization[basis_port].scale)
    return (centred_codes(arrays, params, basis_port) @ selector).astype(f32) * scale


def mask_bytes(params, logits, low, high):
    scale = (np.array(logits.shape[::-1]) / params.model_input_size).astype(f32)
    edge = lround if params.mode == "device" else math.ceil
    left, top, right, bottom = (max(edge(value), 0) for value in (*low * scale, *high * scale))
    mask = np.zeros(logits.shape, np.uint8)
    mask[top:bottom, left:right] = np.nan_to_num(sigmoid(logits[top:bottom, left:right]) * f32(255))
    return mask


def probiou(one, other):
    """Of rows of centre, size and angle."""

    def gaussian(box):
        x, y, width, height, angle = np.moveaxis(np.asarray(box, float), -1, 0)
        a, b, cos, sin = width**2 / 12, height**2 / 12, np.cos(angle), np.sin(angle)
        return x, y, a * cos**2 + b * sin**2, a * sin**2 + b * cos**2, (a - b) * cos * sin, a * b

    first, second = gaussian(one), gaussian(other)
    x, y, xx, yy, xy = first[0] - second[0], first[1] - second[1], *(first[n] + second[n] for n in (2, 3, 4))
    determinant = xx * yy - xy**2
    distance = (yy * x**2 + xx * y**2 - 2 * xy * x * y) / (determinant + 1e-7) / 4
    distance += np.log(determinant / (4 * np.sqrt(first[5] * second[5]) + 1e-7) + 1e-7) / 2
    return 1 - np.sqrt(1 - np.exp(-distance.clip(1e-7, 100)) + 1e-7)


def turn(head, params, y, x, low, high, size):
    """Centre, size and angle; and the two corners of their upright hull."""
    angle, centre = head.auxiliary[y, x, 0, 0], (low + high) * f32(0.5)
    if (params.angle or ("sigmoid" if params.profile == "yolo_dfl_v1" else "raw")) == "sigmoid":
        angle = (sigmoid(angle) - f32(0.25)) * f32(np.pi)
    cos, sin = f32(_cosf(angle)), f32(_sinf(angle))
    if params.profile in ("yolo_dfl_v1", "yolo26_v1"):
        cell = (f32([x, y]) + f32(0.5 if params.cell_offset is None else params.cell_offset)) * strides(
            head, params
        )
        u, v = centre - cell
        centre = cell + f32([u * cos - v * sin, u * sin + v * cos])
    half = (np.abs(size * f32([cos, cos])) + np.abs(size[::-1] * sin)) * f32(0.5)
    return f32([*centre, *size, angle]), centre - half, centre + half


def decode_masks_and_pose(arrays, params):
    """Each task as if it were alone."""

    def alone(task, place, **changes):
        heads = [replace(head, auxiliary_input=head.auxiliary_input[place]) for head in params.heads]
        return decode(arrays, replace(params, task=task, heads=heads, **changes))

    return *alone("segmentation", 0), alone("pose", 1)[3]


@np.errstate(all="ignore")
def decode(arrays, params):
    """Boxes, scores, class ids and the fifth output, for the kept boxes only."""
    is_device, quota, iou = params.mode == "device", params.rcnn_per_level_topk, params.nms_iou_threshold
    if is_device and (params.profile == "detr_v1" or (params.profile == "yolo26_v1" and iou == 0)):
        iou = None
    is_vendors_yolo26 = is_device and (params.profile, params.task) == ("yolo26_v1", "oriented")
    if is_vendors_yolo26:
        params, iou = replace(params, multi_label=True), None
    heads, seen = [], []
    for index in range(len(params.heads)):
        heads.append(split_head(arrays, params, index, sum(head.box[..., 0].size for head in heads)))
    for variant in DESIGNS.get(params.profile, ()):
        if len(priors := designed_priors(params, variant)) == sum(head.box[..., 0].size for head in heads):
            heads = [replace(head, priors=priors) for head in heads]
    order = sorted((-score, head.index, *rest) for head in heads for score, *rest in candidates(head, params))
    if params.profile == "blazeface_v1" and iou not in (None, 1):
        return blended(heads, params, order)
    boxes, scores, labels, fifth = [], [], [], []
    rows, row_count = np.empty((len(order), 6)), 0
    for negated, index, y, x, anchor, label in order:
        if len(boxes) == params.max_detections:
            break
        low, high, size = model_box(heads[index], params, y, x, anchor)
        corners, area = [*low.tolist(), *high.tolist()], size[0] * size[1]
        if not (-negated > floor_of(params, label) if is_vendors_yolo26 else is_valid_box(low, high, size)):
            continue
        group = 0 if params.class_agnostic else label
        if params.task == "oriented":
            turned, low, high = turn(heads[index], params, y, x, low, high, size)
            if not (np.isfinite(turned).all() and np.abs(turned[:4]).sum() < 2**30):
                continue
            seen.append((group, turned))
            others = [box for other, box in seen[:-1] if other == group]
            if iou is not None and others and (probiou(others, turned) > iou).any():
                continue
            pad, factor = way_back(params)
            fifth.append([*(turned[:2].astype(float) - pad) * factor, *turned[2:4] * factor, turned[4]])
        else:
            exact_area = (corners[2] - corners[0]) * (corners[3] - corners[1])
            row = [*map(lround, corners), lround(area)] if is_device else [*corners, exact_area]
            rows[row_count] = [*row, group]
            if iou is not None and suppressed(rows[:row_count], rows[row_count], iou, is_device):
                continue
            row_count += 1
        if params.profile == "rcnn_proposals_v1":
            if quota and fifth.count(level_of(lround(area))) == quota:
                continue
            fifth.append(level_of(lround(area)))
        elif params.task == "pose":
            is_posed = params.pose_classes is None or label in params.pose_classes
            fifth.append(np.where(is_posed, keypoints(heads[index], params, y, x, anchor), 0))
        elif params.task == "segmentation":
            logits = mask_logits(arrays, params, heads[index], y, x, anchor)
            fifth.append(mask_bytes(params, logits, low, high))
        box = [*to_image(params, low), *to_image(params, high) - to_image(params, low)]
        boxes.append(list(map(lround, box)) if is_device and not quota else box)
        scores.append(-negated)
        labels.append(label)
    return boxes, scores, labels, fifth


@np.errstate(all="ignore")
def greedy_nms(boxes, scores, iou, labels=None):
    rows = np.column_stack([boxes, (boxes[:, 2:].astype(float) - boxes[:, :2]).prod(axis=1), scores * 0])
    rows[:, 5] = 0 if labels is None else labels
    kept = []
    for index in np.argsort(-scores, kind="stable"):
        has_area = (boxes[index, 2:] > boxes[index, :2]).all()
        if has_area and not suppressed(rows[kept], rows[index], iou, is_device=False):
            kept.append(index)
    return kept
