"""An ONNX graph, and the models that are parts of it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import helper, numpy_helper
from onnx.external_data_helper import ExternalDataInfo

from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.sources.model_files import onnx_session

Tensors = dict[str, Array]
Runner = Callable[[Tensors], Tensors]
_MEASURES = ("Shape", "Size")  # These do not read a tensor's values.


def reads(node: Any) -> Iterator[str]:
    """With what the branches of an `If` or the body of a `Loop` take from outside."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from reads(inner)
        yield from (output.name for output in attribute.g.output)


def declared(name: str, like: Array) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(like.dtype), like.shape)


def _keep(entries: Any, kept: Iterable[Any]) -> None:
    kept = list(kept)
    del entries[:]
    entries.extend(kept)


def _unfused(node: Any) -> Iterator[Any]:
    """ONNX Runtime's optimiser may have put a head's sigmoid inside its convolution."""
    attributes = {one.name: one for one in node.attribute}
    if node.op_type == "FusedConv" and len(node.input) <= 3 and attributes.pop("activation").s == b"Sigmoid":
        layer = helper.make_node("Conv", node.input, [f"{node.output[0]}_logits"], node.name)
        layer.attribute.extend(attributes.values())
        yield from (layer, helper.make_node("Sigmoid", layer.output, node.output))
    else:
        yield node


def _check_size(size: int) -> None:
    if size > onnx.checker.MAXIMUM_PROTOBUF:
        raise ValueError(f"it has {size:,} bytes, and the limit is {onnx.checker.MAXIMUM_PROTOBUF:,}")


def load_model(path: Path) -> Any:
    """With any weights that lie in other files, since the cut model is one file."""
    try:
        _check_size(size := path.stat().st_size)
        model = onnx.load(path, format="protobuf", load_external_data=False)
        _check_size(size + sum(ExternalDataInfo(one).length or 0 for one in model.graph.initializer))
        onnx.load_external_data_for_model(model, str(path.parent))
        _keep(model.graph.node, (one for node in model.graph.node for one in _unfused(node)))
    except Exception as error:  # Protobuf's errors and ONNX's share no base class.
        raise BoxDecodeError("model", f"{path} cannot be read as an ONNX file: {error}") from error
    if any(node.domain == "com.microsoft.nchwc" for node in model.graph.node):
        reason = "ONNX Runtime has laid its tensors out for one CPU, and no accelerator takes those"
        raise BoxDecodeError("model", f"{reason}; cut the model that it was made from")
    return model


def runner(model: Any) -> Runner:
    """It takes tensors by name, and leaves aside those that the model has no input for."""
    session = onnx_session(model.SerializeToString(), "a part of the model")
    inputs, outputs = ([one.name for one in side] for side in (session.get_inputs(), session.get_outputs()))

    def run(tensors: Tensors) -> Tensors:
        try:
            return dict(
                zip(outputs, session.run(None, {name: tensors[name] for name in inputs}), strict=True)
            )
        except Exception as error:
            raise BoxDecodeError("model", f"ONNX Runtime cannot run a part of it: {error}") from error

    return run


class Graph:
    """Tensors go by their names, but nothing is read into those."""

    def __init__(self, model: Any, image: str) -> None:
        self.model, self.outputs = model, [output.name for output in model.graph.output]
        self.writers = {name: node for node in model.graph.node for name in node.output if name}
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self._live, known = {image}, 0  # those whose values depend on the image's
        while known < len(self._live):  # ONNX Runtime's quantizer leaves nodes out of order.
            known = len(self._live)
            for node in model.graph.node:
                if node.op_type not in _MEASURES and not self._live.isdisjoint(reads(node)):
                    self._live.update(node.output)

    def operator(self, name: str) -> str:
        return str(self.writers[name].op_type) if name in self.writers else ""

    def sources(self, name: str) -> list[str]:
        """What it is computed from, apart from constants and shapes."""
        inputs = reads(self.writers[name]) if name in self.writers else ()
        return [one for one in dict.fromkeys(inputs) if one in self._live]

    def constant(self, name: str) -> Array | None:
        is_node = self.operator(name) == "Constant"
        tensor = self.writers[name].attribute[0].t if is_node else self._constants.get(name)
        return numpy_helper.to_array(tensor) if tensor and tensor.data_type else None

    def behind(self, ends: Sequence[str], stops: Callable[[str], bool], *, is_all: bool = False) -> list[str]:
        """The tensors on the way back from the ends to the stops, with both, depth first.

        With `is_all`, constants and shapes are followed too.
        """
        seen: dict[str, None] = {}
        pending = list(ends[::-1])
        while pending:
            if (name := pending.pop()) not in seen:
                seen[name] = None
                if name in self.writers and not stops(name):
                    pending += (list(reads(self.writers[name])) if is_all else self.sources(name))[::-1]
        return list(seen)

    def part(self, outputs: Sequence[str], given: Mapping[str, Array]) -> Any:
        """The model that computes just these outputs. Tensors like those `given` are its inputs."""
        needed: Collection[str] = set(self.behind(outputs, given.__contains__, is_all=True))
        computed = set(needed) - set(given)
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        graph, own = model.graph, self.model.graph
        _keep(graph.node, (node for node in own.node if not computed.isdisjoint(node.output)))
        _keep(graph.initializer, (one for one in own.initializer if one.name in computed))
        _keep(graph.input, (declared(name, like) for name, like in given.items() if name in needed))
        graph.input.extend(one for one in own.input if one.name in computed)  # Old files list weights here.
        _keep(graph.output, map(helper.make_empty_tensor_value_info, outputs))
        del graph.value_info[:]
        return model
