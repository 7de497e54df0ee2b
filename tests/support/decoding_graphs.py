"""Small networks with seeded weights, each followed by a decode that is written out in ONNX operators."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

SIZE, STRIDES = 128, (8, 16, 32)


class Builder:
    """Its tensors are numbered and its nodes have no names, so only the structure says anything."""

    def __init__(self):
        self.nodes, self.weights, self.random = [], [], np.random.default_rng(1)

    def constant(self, value):
        value = np.asarray(value)
        value = value.astype(np.float32 if value.dtype.kind == "f" else np.int64)
        self.weights.append(numpy_helper.from_array(value, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def __call__(self, operator, *inputs, results=1, **attributes):
        names = [f"t{len(self.nodes)}.{n}" for n in range(results)]
        inputs = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0] if results == 1 else names

    def head(self, stride, bias):
        pooled = self("AveragePool", "image", kernel_shape=[stride] * 2, strides=[stride] * 2)
        return self("Conv", pooled, self.random.normal(0, 0.2, (len(bias), 3, 1, 1)), np.float32(bias))

    def take(self, tensor, start, end, axis):
        return self("Slice", tensor, [start], [end], [axis])

    def save(self, path, outputs, batch=1, side=SIZE, **metadata):
        image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [batch, 3, side, side])
        results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "detector", [image], results, self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        helper.set_model_props(model, metadata)
        onnx.save(model, path)
        return path


def _cells(stride):
    """(cells, 2) of x and y."""
    return np.indices((SIZE // stride,) * 2, float).reshape(2, -1)[::-1].T


def _names(classes):
    return str({n: f"class {n}" for n in range(classes)})


def write_yolov5(path, anchors, classes=3, power=2.0, batch=1, side=SIZE):
    """`anchors` are (levels, anchors, 2), in pixels. YOLOv5's sizes go with the `power` 2."""
    op, rows = Builder(), []
    for stride, sizes in zip(STRIDES, np.float32(anchors), strict=True):
        head = op.head(stride, [0, 0, 0, 0, -7, *[0] * classes] * len(sizes))
        values = op("Reshape", head, [0, len(sizes), 5 + classes, -1])
        values = op("Sigmoid", op("Transpose", values, perm=[0, 1, 3, 2]))
        doubled = op("Mul", values, 2.0)
        centres = op("Mul", op("Add", op.take(doubled, 0, 2, 3), _cells(stride) - 0.5), float(stride))
        sides = op("Mul", op("Pow", op.take(doubled, 2, 4, 3), power), sizes[:, None])
        joined = op("Concat", centres, sides, op.take(values, 4, 5 + classes, 3), axis=3)
        rows.append(op("Reshape", joined, [0, -1, 5 + classes]))
    return op.save(path, [op("Concat", *rows, axis=1)], batch, side, names=_names(classes), stride="32")


def _turned_centres(op, near, far, angles):
    shift = op("Mul", op("Sub", far, near), 0.5)
    x, y, cos, sin = op.take(shift, 0, 1, 1), op.take(shift, 1, 2, 1), op("Cos", angles), op("Sin", angles)
    across = op("Sub", op("Mul", x, cos), op("Mul", y, sin))
    return op("Concat", across, op("Add", op("Mul", x, sin), op("Mul", y, cos)), axis=1)


def _selected(op, corners, scores, classes, how):
    """Rows of corners, score and class. `how` is "best" or "all" for the top 100, or an IoU for NMS."""
    corners, best = op("Transpose", corners, perm=[0, 2, 1]), op("ReduceMax", scores, axes=[1])
    ids = op("Cast", op("Reshape", op("ArgMax", scores, axis=1), [-1]), to=onnx.TensorProto.FLOAT)
    if how == "all":
        flat = op("Reshape", op("Transpose", scores, perm=[0, 2, 1]), [-1])
        top, picks = op("TopK", flat, [100], results=2)
        rows, ids = (
            op("Div", picks, classes),
            op("Cast", op("Mod", picks, classes), to=onnx.TensorProto.FLOAT),
        )
    else:
        if how == "best":
            rows = op("TopK", op("Reshape", best, [-1]), [100], results=2)[1]
        else:  # Each class is moved to a place of its own.
            apart = op("Add", corners, op("Mul", op("Reshape", ids, [1, -1, 1]), 1024.0))
            kept = op("NonMaxSuppression", apart, best, [100], [how], [0.0])
            rows = op("Reshape", op.take(kept, 2, 3, 1), [-1])
        top, ids = op("Gather", op("Reshape", best, [-1]), rows), op("Gather", ids, rows)
    columns = [op("Reshape", column, [1, -1, 1]) for column in (top, ids)]
    return op("Concat", op("Gather", corners, rows, axis=1), *columns, axis=2)


def write_anchor_free(
    path,
    classes=3,
    *,
    bins=1,
    offset=0.5,
    angle=None,
    keypoint_gain=None,
    selection=None,
    is_activated_early=False,
):
    """With Ultralytics' metadata, which says nothing of the rules that are chosen here."""
    op = Builder()

    def listed(bias, is_activated=False):
        heads = [op.head(stride, bias) for stride in STRIDES]
        heads = [op("Sigmoid", head) for head in heads] if is_activated else heads
        return op("Concat", *(op("Reshape", head, [1, len(bias), -1]) for head in heads), axis=2)

    cells = np.concatenate([_cells(stride) for stride in STRIDES]).T
    strides = np.concatenate([np.full((SIZE // stride) ** 2, float(stride)) for stride in STRIDES])
    sides = listed([2] * 4 if bins == 1 else [*-np.arange(bins) / 2] * 4)
    if bins > 1:
        shares = op("Softmax", op("Transpose", op("Reshape", sides, [1, 4, bins, -1]), perm=[0, 1, 3, 2]))
        sides = op("MatMul", shares, np.arange(bins, dtype=float))
    near, far = op.take(sides, 0, 2, 1), op.take(sides, 2, 4, 1)
    scores = listed([-6] * classes, is_activated_early)
    scores = scores if is_activated_early else op("Sigmoid", scores)
    metadata, extras, centres = (
        {"task": "detect", "names": _names(classes)},
        [],
        op("Mul", op("Sub", far, near), 0.5),
    )
    if selection:
        corners = op("Concat", op("Sub", cells + offset, near), op("Add", cells + offset, far), axis=1)
        rows = _selected(op, op("Mul", corners, strides), scores, classes, selection)
        return op.save(path, [rows], end2end="True", **metadata)
    if angle:
        raw = listed([0.3])
        extras = [raw if angle == "raw" else op("Mul", op("Sub", op("Sigmoid", raw), 0.25), np.pi)]
        centres, metadata["task"] = _turned_centres(op, near, far, extras[0]), "obb"
    if keypoint_gain:
        points = op("Reshape", listed([0] * 15), [1, 5, 3, -1])
        places = op(
            "Add", op("Mul", op.take(points, 0, 2, 2), keypoint_gain), cells + 0.5 * (keypoint_gain == 1)
        )
        points = op("Concat", op("Mul", places, strides), op("Sigmoid", op.take(points, 2, 3, 2)), axis=2)
        extras, metadata = (
            [op("Reshape", points, [1, 15, -1])],
            metadata | {"task": "pose", "kpt_shape": "[5, 3]"},
        )
    boxes = op("Mul", op("Concat", op("Add", centres, cells + offset), op("Add", near, far), axis=1), strides)
    return op.save(path, [op("Concat", boxes, scores, *extras, axis=1)], **metadata)
