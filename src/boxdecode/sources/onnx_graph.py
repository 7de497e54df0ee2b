"""The scales and zero points of an ONNX model's inputs and outputs, which a session does not show."""

from pathlib import Path
from typing import Any

import numpy as np

from boxdecode.errors import BoxDecodeError

_MOVES = ("Identity", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze")  # These keep the codes.
# Where an operator's scale is among its inputs. Its zero point comes next.
_READS = {"DequantizeLinear": 1, "QLinearConv": 1}
_WRITES = {"QuantizeLinear": 1, "QLinearConv": 6, "QLinearMatMul": 6, "QLinearSigmoid": 3, "QLinearConcat": 0}
_WRITES |= {"QLinearAdd": 6, "QLinearMul": 6, "DequantizeLinear": 1}  # The last gives floats that were codes.


def read_quantization(source: str | bytes) -> dict[str, Any] | None:
    """Each end's (scale, zero point) by name, from a path or its bytes. What cannot be read is None."""
    try:
        import onnx
    except ImportError:
        reason = "its scales need the onnx package: pip install 'boxdecode[onnx]'"
        raise BoxDecodeError("model", reason) from None
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load_from_string(
            source if isinstance(source, bytes) else Path(source).read_bytes()
        ).graph
    except DecodeError, OSError:  # ONNX Runtime also loads a format of its own, and a file may be gone.
        return None
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    writers = {node.output[0]: node for node in graph.node}

    def origin(name: str) -> str:
        while name in writers and writers[name].op_type in _MOVES:
            name = writers[name].input[0]
        return name

    def stated(node: Any, at: int) -> Any:
        tensors = [constants.get(name) for name in node.input[at : at + 2] if name]
        known = [one for one in tensors if one and one.data_type and one.data_location != one.EXTERNAL]
        if len(known) < len(tensors):
            return None
        return (*map(onnx.numpy_helper.to_array, known), np.uint8(0))[:2]

    found = {
        origin(node.input[0]): stated(node, _READS[node.op_type])
        for node in graph.node
        if node.op_type in _READS
    }
    found = {tensor.name: found[tensor.name] for tensor in graph.input if tensor.name in found}
    for output in graph.output:
        if (node := writers.get(origin(output.name))) and node.op_type in _WRITES:
            found[output.name] = stated(node, _WRITES[node.op_type])
    return found
