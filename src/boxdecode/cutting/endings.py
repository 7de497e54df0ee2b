"""The form that a toolchain wants: scores after their sigmoid, and channels first or last."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from onnx import ModelProto, helper

from boxdecode.cutting.graphs import Graph
from boxdecode.decoder.described import described_decoder
from boxdecode.decoder.holdings import output_roles
from boxdecode.enums import ScoreActivation
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.declared_outputs import RuntimePorts
from boxdecode.exports.excerpts import Excerpt
from boxdecode.options import CHANNELS_FIRST, CHANNELS_LAST, PROBABILITIES
from boxdecode.sources.descriptions import Description

# By rank. A convolution has its channels first, and a list of queries last.
_TRANSPOSES = {(4, CHANNELS_LAST): (0, 2, 3, 1), (3, CHANNELS_FIRST): (0, 2, 1)}


def _transposed(excerpt: Excerpt, order: Sequence[int]) -> Excerpt:
    take = excerpt.take and ", ".join(excerpt.take.split(", ")[axis] for axis in order)
    return replace(excerpt, axes="".join(excerpt.axes[axis] for axis in order), take=take)


def _activated(description: Description) -> tuple[Description, set[Any]]:
    """With the outputs that get a sigmoid."""
    if (activation := description.params.score_activation) != ScoreActivation.SIGMOID:
        raise BoxDecodeError("scores", f"this model's activation is {activation}, not a sigmoid; give logits")
    roles = output_roles(described_decoder(description, None, {}))
    params = replace(description.params, score_activation=ScoreActivation.IDENTITY)
    return replace(description, params=params), {
        key for key in roles if {"scores", "objectness"} & {*roles[key]}
    }


def with_ending(
    graph: Graph, description: Description, scores: str, axis_order: str | None
) -> tuple[Any, Description]:
    """The model with nodes added after the heads that the description names, and the description of those."""
    description, activated = _activated(description) if scores == PROBABILITIES else (description, set())
    ports, model = description.ports, ModelProto()
    assert isinstance(ports, RuntimePorts)
    model.CopyFrom(graph.model)

    def after(name: str, operator: str, ending: str, **attributes: Any) -> str:
        result = f"{name}_{ending}"
        while result in graph.writers:
            result += "_"
        model.graph.node.append(helper.make_node(operator, [name], [result], result, **attributes))
        return result

    outputs, orders = [], {}
    for index, output in enumerate(ports.outputs):
        assert output.shape and isinstance(output.key, str)
        name, shape = (
            after(output.key, "Sigmoid", "sigmoid") if output.key in activated else output.key,
            output.shape,
        )
        if order := _TRANSPOSES.get((len(shape), axis_order or "")):
            name, shape = (
                after(name, "Transpose", str(axis_order), perm=order),
                tuple(shape[axis] for axis in order),
            )
            orders[index] = order
        outputs.append(replace(output, key=name, shape=shape))
    excerpts = [
        _transposed(one, orders[one.output]) if one and one.output in orders else one
        for one in ports.excerpts
    ]
    return model, replace(description, ports=replace(ports, outputs=outputs, excerpts=excerpts))
