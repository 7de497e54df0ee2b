"""Stand-ins for a trained model: whatever they are fed, they give the heads of the shipped capture."""

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

from tests.support.decoding_graphs import Builder
from tests.support.exports import fused_tensor, nchw
from tests.support.forms import example
from tests.support.shared import ROOT

SIDE, COEFFICIENTS = 640, 32


def _layer(op, values):
    """A last layer with weights, which gives these (H, W, C) values."""
    step, depth = SIDE // len(values), values.shape[2]
    pooled = op("MaxPool", "image", kernel_shape=[1, 1], strides=[step] * 2)
    replayed = op("Add", op("Conv", pooled, np.zeros((1, 3, 1, 1))), nchw(values))
    return op("Conv", replayed, np.eye(depth)[..., None, None], np.zeros(depth))


def write_replaying_onnx(path, *, has_masks=False):
    """As Ultralytics exports YOLOv8, with the decode left in. The masks are made up, and fill their boxes."""
    op, frame = Builder(), example()

    def listed(levels):
        rows = [op("Reshape", _layer(op, level), [1, level.shape[2], -1]) for level in levels]
        return op("Concat", *rows, axis=2)

    bins, logits = (listed([frame.heads[f"{role}{n}"] for n in range(3)]) for role in ("box", "cls"))
    shares = op("Softmax", op("Transpose", op("Reshape", bins, [1, 4, 16, -1]), perm=[0, 1, 3, 2]))
    sides = op("MatMul", shares, np.arange(16.0))
    near, far = op.take(sides, 0, 2, 1), op.take(sides, 2, 4, 1)
    centres = op("Add", op("Mul", op("Sub", far, near), 0.5), frame.cells.T + 0.5)
    boxes = op("Mul", op("Concat", centres, op("Add", near, far), axis=1), frame.strides.T)
    columns, basis = [boxes, op("Sigmoid", logits)], []
    if has_masks:
        columns.append(listed([op.random.random((side, side, COEFFICIENTS)) for side in frame.sides]))
        basis.append(_layer(op, op.random.normal(0.5, 0.5, (SIDE // 4, SIDE // 4, COEFFICIENTS))))
    with np.load(ROOT / "examples/coffee_yolov8n_int8.npz") as saved:
        names = str(dict(enumerate(saved["names"].tolist())))
    outputs = [op("Concat", *columns, axis=1), *basis]
    model = onnx.load(
        op.save(path, outputs, side=SIDE, task="segment" if has_masks else "detect", names=names)
    )
    renamed = {"image": "images"} | {name: f"output{index}" for index, name in enumerate(outputs)}
    for end in (*model.graph.input, *model.graph.output):
        end.name = renamed[end.name]
    for node in model.graph.node:
        for ends in (node.input, node.output):
            ends[:] = [renamed.get(name, name) for name in ends]
    onnx.save(model, path)
    return path


def write_replaying_tflite(path):
    """One operator, which adds zero to Ultralytics' fused and normalised tensor."""
    fused = fused_tensor(example().heads, normalized=True)
    tensors = [
        schema.TensorT(name=name, shape=shape, type=schema.TensorType.FLOAT32, buffer=buffer)
        for name, shape, buffer in [
            ("images", [1, SIDE, SIDE, 3], 0),
            ("fused", fused.shape, 1),
            ("zero", [1], 2),
            ("output0", fused.shape, 0),
        ]
    ]
    adding = schema.OperatorT(inputs=[1, 2], outputs=[3])
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(builtinCode=schema.BuiltinOperator.ADD)],
        subgraphs=[schema.SubGraphT(tensors=tensors, inputs=[0], outputs=[3], operators=[adding])],
        buffers=[schema.BufferT(data=data) for data in (None, fused.view(np.uint8).ravel(), [0] * 4)],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    return path
