"""Tiny ONNX models whose outputs ignore their input, and what toolchains do to a model."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
from onnx import helper, numpy_helper

BOX = (16, 16, 8, 8, 0.9)


def _constant(name, array):
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array))


def write_model(path, size=(32, 32), outputs=None, **metadata):
    """By default: one fused output with one detection, `BOX`."""
    if outputs is None:
        outputs = {"output0": np.zeros((1, 5, 21), np.float32)}
        outputs["output0"][0, :, 0] = BOX
    nodes = [_constant(name, array) for name, array in outputs.items()]
    image = helper.make_tensor_value_info(
        "images", onnx.TensorProto.FLOAT, [1, int(metadata.get("channels", 3)), *size[::-1]]
    )
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "detector", [image], results)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, {"task": "detect", "names": "{0: 'thing'}"} | metadata)
    onnx.save(model, path)
    return path


def quantize(source, target, feeds, **settings):
    """With ONNX Runtime's static quantizer."""
    from onnxruntime.quantization import quantize_static

    reader = SimpleNamespace(get_next=partial(next, iter(feeds), None))
    quantize_static(source, target, reader, **settings)
    return target


def take_off_last_nodes(path):
    """As a toolchain does that wants the codes themselves, where the quantizer has left floats."""
    model = onnx.load(path)
    last = {node.output[0]: node for node in model.graph.node if node.op_type == "DequantizeLinear"}
    codes = [last[output.name].input[0] for output in model.graph.output]
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, reversed(codes)))
    onnx.save(model, path)
    return path
