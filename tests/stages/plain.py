"""Plain decoders of R-CNN's stages, CenterNet and SuperPoint. Tensors are H, W, C; results, model pixels."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import boxdecode as bd
from tests.support.shared import shared_path
from tests.support.storage import encode, guarded_like, store


def saved(name):
    frame = dict(np.load(shared_path(f"families/{name}.npz")))
    return frame, tuple(frame["model_size"].tolist())


def as_stored(tensors, dtype):
    """The arrays in that dtype, their quantization, and the values that they then hold."""
    arrays, scales = zip(*(encode(np.asarray(tensor), dtype) for tensor in tensors), strict=True)
    values = [
        (array.astype(np.float32) - scale.zero_point) * np.float32(scale.scale) if scale else array
        for array, scale in zip(arrays, scales, strict=True)
    ]
    return list(arrays), list(scales), [one.astype(float) for one in values]


def executed(tensors, dtype, layout, rng, **settings):
    """The used rows of the lifecycle's outputs, and the values that it was given."""
    arrays, scales, values = as_stored(tensors, dtype)
    inputs, specs = zip(*(store(array, layout, rng) for array in arrays), strict=True)
    quantization = {port: scale for port, scale in enumerate(scales) if scale}
    size = settings["model_input_size"]
    params = bd.Params(mode="general", quantization=quantization, original_image_size=size, **settings)
    plan = bd.check_inference(specs, None, params)
    context, outputs = bd.ExecutionContext(plan), [guarded_like(spec, rng) for spec in plan.outputs]
    for _ in range(2):  # One frame leaves nothing for the next.
        count = context.execute(inputs, outputs)
    assert outputs[3] == count and not any(output[count:].any() for output in outputs[:3])
    return [output[:count] for output in outputs[:3]], values


def assert_same_boxes(outputs, expected):
    (xywh, scores, labels), (boxes, expected_scores, expected_labels) = outputs, expected
    np.testing.assert_array_equal(labels, expected_labels)
    np.testing.assert_allclose(scores, expected_scores, rtol=1e-5)
    np.testing.assert_allclose(np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]), boxes, atol=0.01)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def softmax(logits):
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / np.sort(weights, axis=-1).sum(axis=-1, keepdims=True)


def best_first(scores):
    return np.argsort(-scores, kind="stable")


def _selected(boxes, scores, groups, is_valid, iou, capacity):
    kept, areas = [], (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    for index in best_first(scores):
        rivals = [other for other in kept if groups[other] == groups[index]] if iou else []
        sides = np.minimum(boxes[rivals, 2:], boxes[index, 2:]) - np.maximum(
            boxes[rivals, :2], boxes[index, :2]
        )
        shared = sides.clip(0).prod(axis=1)
        if is_valid[index] and not (shared > (iou or 0) * (areas[rivals] + areas[index] - shared)).any():
            kept.append(index)
    return kept[:capacity]


def _moved(centres, sizes, deltas, size, least_side):
    centres, sizes = centres + deltas[:, :2] * sizes, np.exp(deltas[:, 2:].clip(max=np.log(62.5))) * sizes
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, size * 2)
    return boxes, (boxes[:, 2:] - boxes[:, :2] >= least_side).all(axis=1)


def proposals(levels, anchors, size, quota, threshold, capacity):
    found = []
    for level, ((deltas, logits), sizes) in enumerate(zip(levels, anchors, strict=True)):
        best = np.sort(best_first(logits.ravel())[:quota])
        y, x, anchor = np.unravel_index(best, logits.shape)
        centres = np.column_stack([x, y]) * (np.array(size) // logits.shape[1::-1])
        boxes, is_valid = _moved(centres, sizes[anchor], deltas.reshape(-1, 4)[best], size, 0.001)
        found.append((boxes, sigmoid(logits.ravel()[best]), np.full(len(best), level), is_valid))
    boxes, scores, groups, is_valid = map(np.concatenate, zip(*found, strict=True))
    kept = _selected(boxes, scores, groups, is_valid & (scores >= threshold), 0.7, capacity)
    return boxes[kept], scores[kept], np.zeros(len(kept))


def _pairs(scores, passes, multi_label):
    is_best = np.arange(scores.shape[-1]) == scores.argmax(axis=-1)[..., None]
    return np.nonzero(passes & (is_best | multi_label))


def refined(deltas, logits, corners, size, floors, capacity, multi_label=True, class_agnostic=False):
    scores = softmax(logits)
    scores[:, 0] = -1
    rows, labels = _pairs(scores, scores > floors, multi_label)
    own, sizes = deltas.reshape(len(logits), -1, 4)[rows, labels], corners[rows, 2:] - corners[rows, :2]
    boxes, is_valid = _moved(corners[rows, :2] + sizes / 2, sizes, own / (10, 10, 5, 5), size, 0.01)
    kept = _selected(boxes, scores[rows, labels], labels * (not class_agnostic), is_valid, 0.5, capacity)
    return boxes[kept], scores[rows, labels][kept], labels[kept]


def _pooled(values, radius):
    padded = np.pad(values, [(radius, radius)] * 2 + [(0, 0)] * (values.ndim - 2), constant_values=-np.inf)
    return sliding_window_view(padded, (2 * radius + 1,) * 2, axis=(0, 1)).max(axis=(-2, -1))


def centres(heat, terms, stride, threshold, capacity, multi_label=True, iou=None):
    """`terms` is the distances alone, or the offsets and the sizes."""
    y, x, labels = _pairs(heat, (heat == _pooled(heat, 1)) & (heat >= np.float32(threshold)), multi_label)
    cells, own = np.column_stack([x, y]), [tensor[y, x] for tensor in terms]
    if len(own) == 1:
        boxes = np.tile(cells * stride, 2) + own[0] * (-1, -1, 1, 1)
    else:
        boxes = np.hstack([cells + own[0] - own[1] / 2, cells + own[0] + own[1] / 2]) * stride
    sides, scores = boxes[:, 2:] - boxes[:, :2], heat[y, x, labels]
    kept = _selected(
        boxes, scores, labels, (sides > 0).all(axis=1) & (sides.prod(axis=1) >= 0.5), iou, capacity
    )
    return boxes[kept].clip(0, stride * np.tile(heat.shape[1::-1], 2)), scores[kept], labels[kept]


def _unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def points(logits, descriptors, threshold, radius, border):
    """In raster order."""
    rows, columns = logits.shape[:2]
    heat = softmax(logits)[..., :64].reshape(rows, columns, 8, 8).swapaxes(1, 2).reshape(8 * rows, -1)
    is_kept = heat == _pooled(heat, radius)
    for _ in range(2):
        is_closed = _pooled(is_kept.astype(float), radius) > 0
        rest = np.where(is_closed, 0, heat)
        is_kept |= (rest == _pooled(rest, radius)) & ~is_closed
    xy = np.argwhere(is_kept & (heat > threshold))[:, ::-1]
    xy = xy[((xy >= border) & (xy < np.subtract(heat.shape[::-1], border))).all(axis=1)]
    places = (xy - 3.5) / (np.array(heat.shape[::-1]) - 4.5) * (columns - 1, rows - 1)
    across, down = (
        (1 - abs(places[:, [axis]] - np.arange(n))).clip(0) for axis, n in enumerate((columns, rows))
    )
    return xy, heat[xy[:, 1], xy[:, 0]], _unit(np.einsum("ny,nx,yxd->nd", down, across, _unit(descriptors)))


def pasted(planes, boxes, size):
    """Probabilities (N, height, width), from (N, M, M) of them."""
    side, masks = planes.shape[1] + 2, np.zeros((len(planes), *size[::-1]))
    for mask, plane, box in zip(masks, np.pad(planes, ((0, 0), (1, 1), (1, 1))), boxes, strict=True):
        centre, half = (box[2:] + box[:2]) / 2, (box[2:] - box[:2]) / 2 * (side / (side - 2))
        weights = []
        for first, last, length in zip(
            (centre - half).astype(int), (centre + half).astype(int), size, strict=True
        ):
            pixels = np.arange(length)[:, None]
            places = ((pixels - first + 0.5) * side / (last - first + 1) - 0.5).clip(0, side - 1)
            weights.append(
                (1 - abs(places - np.arange(side))).clip(0) * ((pixels >= first) & (pixels <= last))
            )
        mask[:] = weights[1] @ plane @ weights[0].T
    return masks
