"""Where a network ends and its decode begins, by the structure of the graph."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice, product

import numpy as np

from boxdecode.cutting.graphs import Graph, Tensors, runner

_LAYERS = {"Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "FusedConv"}
_LAYERS |= {"Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"}
_ACTIVATIONS = ("Sigmoid", "Softmax")
ROUNDING = {"QuantizeLinear", "DynamicQuantizeLinear"}
_MOVES = {"Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Cast", "DequantizeLinear"}
# What may complete a layer: its bias, its scale, its rounding and its activation
_FINISHES = {"Add", "Mul", "Cast", "Identity", "BatchNormalization", "QuantizeLinear", "DequantizeLinear"}
_FINISHES |= {"Relu", "LeakyRelu", "HardSwish", "Clip", "Sigmoid", "HardSigmoid"}
_FINISHES |= {"QuickGelu", "Gelu", "Mish", "PRelu", "Elu"}  # ONNX Runtime makes the first of a SiLU.
_MOST_PAIRS = 8


def _is_layer(graph: Graph, name: str) -> bool:
    """One that reads a softmax only takes the mean of a box's bins, and so belongs to the decode."""
    if graph.operator(name) not in _LAYERS:
        return False
    read = name
    while (sources := graph.sources(read)) and graph.operator(read := sources[0]) in _MOVES | ROUNDING:
        pass
    return graph.operator(read) != "Softmax"


class Tail:
    """All that lies between the last layers and the outputs, with its values for one frame."""

    def __init__(self, graph: Graph, feed: Tensors) -> None:
        self._graph, self._feed = graph, feed
        names = graph.behind(graph.outputs, lambda name: _is_layer(graph, name) or self._is_rounding(name))
        ran = runner(graph.part([name for name in names if name in graph.writers], feed))(feed)
        self.values = {name: value for name, value in ran.items() if isinstance(value, np.ndarray)}
        self._layer_of = cache(self._layer_behind)

    def _is_rounding(self, name: str) -> bool:
        """The scale with which a layer's input is quantized as the model runs. It leads into the network."""
        node = self._graph.writers[name]
        return bool(node.op_type == "DynamicQuantizeLinear" and name != node.output[0])

    def _layer_behind(self, name: str) -> str | None:
        """The layer of which this is the result, element by element."""
        graph = self._graph
        if _is_layer(graph, name):
            return name
        if graph.operator(name) not in _FINISHES or name not in self.values:
            return None
        sources = [one for one in graph.sources(name) if one not in self.values or self.values[one].ndim]
        layers = {self._layer_of(one) for one in sources}
        layer = layers.pop() if len(layers) == 1 else None
        return layer if layer and self.values[layer].shape == self.values[name].shape else None

    def _is_result(self, name: str) -> bool:
        """A sigmoid that ends a layer is the decode's. One that gates it, as in SiLU, is the layer's."""
        is_float = name in self.values and self.values[name].dtype.kind == "f"
        return is_float and bool(self._layer_of(name)) and not self._is_activated(name)

    def _is_activated(self, name: str) -> bool:
        sources = self._graph.sources(name)
        if self._graph.operator(name) in _ACTIVATIONS:
            return True
        return len(sources) == 1 and not _is_layer(self._graph, name) and self._is_activated(sources[0])

    def _separates(self, heads: Sequence[str]) -> bool:
        """Whether the outputs depend on the image through these alone, and these on no other input."""
        graph = self._graph
        after = graph.behind(graph.outputs, heads.__contains__)
        before = graph.behind(heads, lambda _: False, is_all=True)
        is_closed = self._feed.keys().isdisjoint(after) and set(heads) <= set(after)
        return is_closed and len(self._feed.keys() & before) == 1

    def _query_pairs(self) -> Iterator[list[str]]:
        """A transformer refines its boxes over several layers, so its heads are no single layer's results."""
        graph, values = self._graph, self.values
        lists = [name for name, value in values.items() if value.ndim == 3 and value.dtype.kind == "f"]
        activated = [graph.sources(name)[:1] for name in values if graph.operator(name) in _ACTIVATIONS]
        logits = [name for name in lists if [name] in activated or name in graph.outputs]
        for scores, boxes in product(logits, lists):
            if scores != boxes and values[boxes].shape == (*values[scores].shape[:2], 4):
                yield [boxes, scores]

    def cuts(self) -> Iterator[list[str]]:
        """The sets of tensors that may be the raw heads, the likeliest first."""
        graph = self._graph
        results = [name for name in graph.behind(graph.outputs, self._is_result) if self._is_result(name)]
        if results and self._separates(results):
            yield results
        yield from islice(filter(self._separates, self._query_pairs()), _MOST_PAIRS)
